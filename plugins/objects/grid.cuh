/* The pixels of a plane or a volume, and ways to share them among blocks that suit both back ends.
 * A pass that uses these has `block = cpu ? 1 : 256` and a one-dimensional grid of any size.
 *
 * A volume's planes lie one below another, so a `row` counts through all of them. Rows are cut into
 * words of 32 pixels: a mask has one bit for each pixel, and a warp takes a word at a time. */
#pragma once
#include "../common/blocks.cuh"

/* Calls visit(i) for each i below `count`. On the CPU a block takes them in one rising run. */
__device__ __forceinline__ void each_index(int count, auto visit)
{
#if JITSVC_CPU
    int end = (blockIdx.x + 1LL) * count / gridDim.x;
    for (int i = (long long)blockIdx.x * count / gridDim.x; i < end; i++)
        visit(i);
#else
    unsigned threads = gridDim.x * blockDim.x;
    for (unsigned i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += threads)
        visit((int)i);
#endif
}

/* Marks an access that may race with other threads', where either outcome is right. On the CPU it
 * is volatile, which tells --sanitize so; on a GPU it stays plain, and may be served from L1. */
template <class T>
__device__ __forceinline__ auto &racy(T &value)
{
#if JITSVC_CPU
    return (volatile T &)value;
#else
    return value;
#endif
}

struct grid {
    int w, h, depth;

    __device__ int rows() const
    {
        return h * depth;
    }
    __device__ int words_across() const
    {
        return (w + 31u) / 32;
    }
    __device__ int words() const
    {
        return words_across() * rows();
    }
    __device__ long long index(int x, int row) const
    {
        return (long long)row * w + x;
    }
    __device__ int word_at(int x, int row) const
    {
        return row * words_across() + (x >> 5);
    }
    __device__ bool bit(const unsigned *bits, int x, int row) const
    {
        return bits[word_at(x, row)] >> (x & 31) & 1;
    }
    /* The bits that are pixels, in a word that starts at `left`. */
    __device__ unsigned bits_inside(int left) const
    {
        return ~0u >> max(0, 32 - (w - left));
    }
    /* Whether a row is within `margin` of a face. A plane has no faces along z. */
    __device__ bool is_outer(int y, int z, int margin, bool volume) const
    {
        return min(y, h - 1 - y) < margin || (volume && min(z, depth - 1 - z) < margin);
    }

    /* Calls visit(word, left, row), with a thread for each word. */
    __device__ __forceinline__ void each_word(auto visit) const
    {
        unsigned across = words_across();
        each_index(words(), [&](int word) { visit(word, word % across * 32, word / across); });
    }

    /* Calls visit(x, row). With `WholeWords`, a GPU also visits the rest of a row's last word. */
    template <bool WholeWords = false>
    __device__ __forceinline__ void each_pixel(auto visit) const
    {
#if JITSVC_CPU
        each_index(rows(), [&](int row) {
            for (int x = 0; x < w; x++)
                visit(x, row);
        });
#else
        unsigned across = words_across(), end = words(), warps = gridDim.x * (blockDim.x / 32);
        for (unsigned word = blockIdx.x * (blockDim.x / 32) + threadIdx.x / 32; word < end;
             word += warps) {
            int x = word % across * 32 + threadIdx.x % 32;
            if (WholeWords || x < w)
                visit(x, (int)(word / across));
        }
#endif
    }

#if JITSVC_CUDA
    /* The same, down strips, which keeps a thread in one object for long. */
    __device__ __forceinline__ void each_pixel_in_runs(auto visit) const
    {
        constexpr int strip = 32;
        each_index(w * ((rows() - 1) / strip + 1), [&](unsigned i) {
            int x = i % w, top = i / w * strip, end = min(top + strip, rows());
#pragma unroll 1
            for (int row = top; row < end; row++)
                visit(x, row);
        });
    }
#endif

    /* Sets each pixel's bit to test(x, row). */
    __device__ __forceinline__ void fill_bits(unsigned *bits, auto test) const
    {
#if JITSVC_CPU
        each_word([&](int word, int left, int row) {
            unsigned set = 0;
            for (int i = 0; i < min(32, w - left); i++)
                set |= (unsigned)test(left + i, row) << i;
            bits[word] = set;
        });
#else
        each_pixel<true>([&](int x, int row) {
            unsigned set = __ballot_sync(~0u, x < w && test(x, row));
            if (x % 32 == 0)
                bits[word_at(x, row)] = set;
        });
#endif
    }

    /* Calls visit(index) in raster order for the pixels that differ from this one by a step along
     * at most `connectivity` axes, and for itself. */
    __device__ __forceinline__ void each_neighbour(int x, int row, int connectivity,
                                                   auto visit) const
    {
        int z = depth > 1 ? row / h : 0, y = row - z * h;
#pragma unroll 1
        for (int k = max(z - 1, 0); k <= min(z + 1, depth - 1); k++)
#pragma unroll 1
            for (int j = max(y - 1, 0); j <= min(y + 1, h - 1); j++) {
                int spare = min(connectivity - (k != z) - (j != y), 1), start = (k * h + j) * w;
#pragma unroll 1
                for (int i = max(x - spare, 0); i <= min(x + spare, w - 1); i++)
                    visit(start + i);
            }
    }
};

/* Calls visit(place) for each set bit, from the lowest. */
__device__ __forceinline__ void each_bit(unsigned bits, auto visit)
{
    for (; bits; bits &= bits - 1)
        visit(__ffs(bits) - 1);
}

/* A product that a GPU does not fuse with a later sum, so that it rounds as on the CPU. */
__device__ __forceinline__ double times(double a, double b)
{
    return __dmul_rn(a, b);
}
