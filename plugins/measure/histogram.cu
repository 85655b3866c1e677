/* count_samples, at the end, suits any image. count_bytes is a faster way for plain 8-bit ones. */
#include "../common/samples.cuh"

/* Which bin a value falls in. Levels are binned as the whole numbers that they are, since a float
 * could not tell on which side of an edge the highest of 65536 lie. */
struct binning {
    int bins;
    double low, high, per_width;

    /* The nudge keeps a value that is exactly on an edge from being rounded into the bin below. */
    __device__ binning(int bins, double low, double high, double per_unit)
        : bins(bins), low(low * per_unit), high(high * per_unit),
          per_width(bins / (this->high - this->low) * (1 + 0x1p-50))
    {
    }
    __device__ void place(double v, const auto &count_in) const
    {
        if (v >= low && v <= high)
            count_in(min((int)((v - low) * per_width), bins - 1));
    }
};

__device__ void add_to(long long *count, unsigned long long more)
{
    if (more > 0)
        atomicAdd((unsigned long long *)count, more);
}

/* Copies of a tally of levels. On a GPU each lane's copy lies in a bank of its own, so no image can
 * slow the adds down. On the CPU neighbouring bytes take turns, so equal ones do not wait. */
constexpr int copies = JITSVC_CPU ? 4 : 32, byte_threads = JITSVC_CPU ? 1 : 1024;
using level_tally = unsigned[256][copies];

__device__ __forceinline__ void tally_bytes(const unsigned char *bytes, int count,
                                            level_tally tally)
{
    auto add = [&](unsigned level, int turn) {
        jitsvc_increment(&tally[level][(JITSVC_CPU ? turn : threadIdx.x) % copies]);
    };
    int head = min((int)(-(size_t)bytes % 16), count), vectors = (count - head) / 16;
    for (int i = threadIdx.x; i < count - 16 * vectors; i += byte_threads)
        add(bytes[i < head ? i : i + 16 * vectors], 0);

    constexpr int batch = JITSVC_CPU ? 1 : 4;
    for (int first = threadIdx.x; first < vectors; first += batch * byte_threads) {
        uint4 loaded[batch];
#pragma unroll
        for (int k = 0; k < batch; k++)
            loaded[k] = ((const uint4 *)(bytes + head))[min(first + k * byte_threads, vectors - 1)];
#pragma unroll
        for (int k = 0; k < batch; k++) {
            if (first + k * byte_threads >= vectors)
                break;
            const unsigned words[] = {loaded[k].x, loaded[k].y, loaded[k].z, loaded[k].w};
#pragma unroll
            for (int i = 0; i < 16; i++)
                add(words[i / 4] >> 8 * (i % 4) & 0xff, i);
        }
    }
}

template <class Image>
__global__ void __launch_bounds__(byte_threads, 2)
    count_bytes(const Image &src, long long *counts, int bins, float low, float high)
{
    __shared__ level_tally tally;
    for (int i = threadIdx.x; i < 256 * copies; i += byte_threads)
        tally[i / copies][i % copies] = 0;
    __syncthreads();

    /* A dense image is one long row. */
    constexpr long long piece = 65536;
    long long rows = src.dense() ? 1 : src.height;
    long long row_bytes = (long long)src.width * Image::channels * (src.dense() ? src.height : 1);
    long long across = (row_bytes - 1) / piece + 1;
    for (long long index = blockIdx.x; index < across * rows; index += gridDim.x) {
        long long row = rows == 1 ? 0 : index / across, start = (index - row * across) * piece;
        tally_bytes((const unsigned char *)src.row((int)row) + start,
                    (int)min(piece, row_bytes - start), tally);
    }
    __syncthreads();

    binning scheme(bins, low, high, jitsvc_levels<Image>(jitsvc_all).per_unit);
    for (int level = threadIdx.x; level < 256; level += byte_threads) {
        unsigned long long total = 0;
        for (int copy = 0; copy < copies; copy++)
            total += tally[level][(copy + level) % copies];
        scheme.place(level, [&](int bin) { add_to(&counts[bin], total); });
    }
}

template <class Image>
__global__ void count_samples(const Image &src, const auto &mask, int channel, long long *counts,
                              int bins, float low, float high)
{
    jitsvc_levels<Image> levels(channel);
    binning scheme(bins, low, high, levels.exist ? levels.per_unit : 1);

    /* A block counts on its own where the bins fit in shared memory, as all do on the CPU. */
    constexpr int most_own_bins = JITSVC_CPU ? 65536 : 4096;
    __shared__ unsigned tally[most_own_bins];
    int own_bins = bins <= most_own_bins ? bins : 0;
    for (int bin = threadIdx.x; bin < own_bins; bin += jitsvc_block_size)
        tally[bin] = 0;
    __syncthreads();
    jitsvc_for_each_sample(src, mask, channel, [&](float v) {
        scheme.place(levels.exist ? (double)levels.level_of(v) : v, [&](int bin) {
            if (own_bins > 0)
                jitsvc_increment(&tally[bin]);
            else
                add_to(&counts[bin], 1);
        });
    });
    __syncthreads();
    for (int bin = threadIdx.x; bin < own_bins; bin += jitsvc_block_size)
        add_to(&counts[bin], tally[bin]);
}
