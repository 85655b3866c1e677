/* The GPU form of separable.cuh. A warp works alone on four output rows, and each of its threads
 * keeps 4 x 4 pixels of sums in registers, first down the columns and then along the rows. */
#pragma once

/* A warp's column sums: a float4 holds the four rows. A gap after every eighth column spreads
 * threads that are four or eight columns apart over the banks. */
template <int Channels, int Chunk>
struct jitsvc_columns {
    float4 cells[Channels][Chunk + Chunk / 8];

    __device__ float4 &at(int channel, unsigned column)
    {
        return cells[channel][column + column / 8];
    }
};

template <class Source>
__device__ __forceinline__ void jitsvc_unpack(const Source &src,
                                              const jitsvc::packet_of<Source, 4> &stored,
                                              float (&values)[4 * Source::channels])
{
    constexpr int channels = Source::channels;
    if constexpr (jitsvc_sums_levels<Source>) {
#pragma unroll
        for (int i = 0; i < 4 * channels; i++)
            values[i] = __uint_as_float(stored.bits(i));
    } else {
#pragma unroll
        for (int i = 0; i < 4; i++) {
            float4 p = Source::steps::apply(stored.pixel(i), src.params.at);
            jitsvc::floats<channels>::encode(channels % 2 ? p : jitsvc_premultiply(p),
                                             values + i * channels);
        }
    }
}

/* Adds `count` rows of the four columns from x, y. A batch's loads are all under way at once. */
template <bool Aligned, int Batch, class Source>
__device__ __forceinline__ void jitsvc_add_rows(Source src, int x, int y, int count,
                                                const float4 *weights,
                                                float (&sums)[4][4 * Source::channels])
{
    auto add = [&]<int Rows>() {
        jitsvc::packet_of<Source, 4> stored[Rows];
#pragma unroll
        for (int i = 0; i < Rows; i++, src.data += src.pitch)
            stored[i] = jitsvc::load<4, Aligned>(src, 0, 0);
#pragma unroll
        for (int i = 0; i < Rows; i++) {
            float values[4 * Source::channels];
            jitsvc_unpack(src, stored[i], values);
            jitsvc_add_tap<Source>(sums, __ldg(weights++), values);
        }
        count -= Rows;
    };
    /* Moving the view along is cheaper than working out each row's address. */
    src.data = src.address(x, y), src.width -= x;
#pragma unroll 1
    while (count >= Batch)
        add.template operator()<Batch>();
#pragma unroll 1
    while (Batch > 1 && count > 0)
        add.template operator()<1>();
}

/* Asks for all the cache lines that a warp is about to read, so that it waits for memory once. */
template <class Source>
__device__ __forceinline__ void jitsvc_prefetch(const Source &src, int left, int right, int2 rows)
{
    int y = rows.x + threadIdx.x, bytes = (right - left) * Source::stored::pixel_bytes;
    if (y >= rows.y)
        return;
    const char *start = (const char *)src.address(left, y);
#pragma unroll 1
    for (int at = 0; at < bytes + 127; at += 128)
        asm volatile("prefetch.global.L2 [%0];" ::"l"(start + min(at, bytes - 1)));
}

/* Filters columns left..right-1 down to the four rows of a band. `left` is a multiple of 4. */
template <class Source, int Chunk>
__device__ __forceinline__ void jitsvc_filter_down(const Source &src, jitsvc_bands down, int band,
                                                   int left, int right,
                                                   jitsvc_columns<Source::channels, Chunk> &columns)
{
    constexpr int channels = Source::channels;
    constexpr int batch = Source::stored::pixel_bytes <= 4 ? 4 : 2;
    int2 rows = down.range(band);
    const float4 *weights = down.weights(band, 0);
    jitsvc_prefetch(src, left, right, rows);
#pragma unroll 1
    for (int x = left + 4 * threadIdx.x; x < right; x += 128) {
        float sums[4][4 * channels] = {};
        /* Fused steps may be long, so their code is not repeated. */
        if (!Source::fused && jitsvc::aligned<4>(src))
            jitsvc_add_rows<true, batch>(src, x, rows.x, rows.y - rows.x, weights, sums);
        else
            jitsvc_add_rows<false, Source::fused ? 1 : 2>(src, x, rows.x, rows.y - rows.x, weights,
                                                          sums);
#pragma unroll
        for (int i = 0; i < 4 * channels; i++)
            (&columns.at(i % channels, x - left))[i / channels] =
                make_float4(sums[0][i], sums[1][i], sums[2][i], sums[3][i]);
    }
}

/* Adds those of a band's taps that lie in columns left..right-1: sums[column][channel and row]. */
template <class Source, int Chunk>
__device__ __forceinline__ void
jitsvc_filter_across(jitsvc_columns<Source::channels, Chunk> &columns, int left, int right,
                     jitsvc_bands across, int band, int2 taps,
                     float (&sums)[4][4 * Source::channels])
{
    int first = max(taps.x, left), end = min(taps.y, right);
    const float4 *weights = across.weights(band, first - taps.x);
#pragma unroll 4
    for (int column = first - left; column < end - left; column++, weights += across.tap_pitch) {
        float values[4 * Source::channels];
#pragma unroll
        for (int c = 0; c < Source::channels; c++) {
            float4 rows = columns.at(c, column);
            jitsvc::floats<4>::encode(rows, values + 4 * c);
        }
        jitsvc_add_tap<Source>(sums, __ldg(weights), values);
    }
}

/* Works out each thread's 4 x 4 pixels, from as many chunks of columns as the warp's bands span. */
template <class Source, int Chunk>
__device__ __forceinline__ void jitsvc_sum_chunks(const Source &src, jitsvc_bands across, int band,
                                                  jitsvc_bands down, int row_band,
                                                  jitsvc_columns<Source::channels, Chunk> &columns,
                                                  float (&sums)[4][4 * Source::channels])
{
    constexpr int count = 16 * Source::channels;
    int2 taps = across.range(band);
    int start = __shfl_sync(~0u, taps.x, 0) & ~3, stop = __shfl_sync(~0u, taps.y, 31);
    /* Between chunks the sums wait in local memory, to leave the registers free. An offset that
     * the compiler cannot know to be 0 keeps them there. */
    float memory[count], *parked = memory + threadIdx.z;
    for (int left = start;; left += Chunk) {
        int right = left + min(Chunk, stop - left);
        __syncwarp();
        jitsvc_filter_down(src, down, row_band, left, right, columns);
        __syncwarp();
#pragma unroll
        for (int i = 0; i < count; i++)
            sums[i % 4][i / 4] = 0;
        if (left > start) {
#pragma unroll
            for (int i = 0; i < count; i++)
                sums[i % 4][i / 4] = parked[i];
        }
        jitsvc_filter_across<Source>(columns, left, right, across, band, taps, sums);
        if (right == stop)
            return;
#pragma unroll
        for (int i = 0; i < count; i++)
            parked[i] = sums[i % 4][i / 4];
    }
}

/* Stores a thread's 4 x 4 pixels. The rows move up in turn, so that the loop need not be unrolled
 * where fused steps make it long. */
template <class Source, class Target, class Combine>
__device__ __forceinline__ void jitsvc_store_sums(const Source &src, const Target &dst, int x,
                                                  int y, float (&sums)[4][4 * Source::channels],
                                                  const Combine &combine)
{
    constexpr int channels = Source::channels;
    constexpr bool combines = !jitsvc::same<Combine, jitsvc_no_combine>;
    constexpr int copies = Target::fused || combines || channels % 2 == 0 ? 1 : 4;
#pragma unroll copies
    for (int row = 0; row < 4; row++) {
        float4 pixels[4], originals[4];
        if constexpr (combines)
            jitsvc::read(src, x, y + row, originals);
#pragma unroll
        for (int i = 0; i < 4; i++) {
            float values[channels];
#pragma unroll
            for (int c = 0; c < channels; c++) {
                float *rows = sums[i] + 4 * c;
                values[c] = rows[0], rows[0] = rows[1], rows[1] = rows[2], rows[2] = rows[3];
            }
            pixels[i] = jitsvc::floats<channels>::decode(values);
            if constexpr (channels % 2 == 0)
                pixels[i] = jitsvc_unpremultiply(pixels[i]);
            if constexpr (combines)
                pixels[i] = combine(originals[i], pixels[i]);
        }
        jitsvc::write(dst, x, y + row, pixels);
    }
}

/* How many bands of a row a warp takes: as many as one chunk feeds, unless that is too few. */
template <int Chunk>
__device__ int jitsvc_bands_per_warp(jitsvc_bands across, int bands, int input_width)
{
    int2 middle = across.range(bands / 2);
    int span = ((middle.y + 3) & ~3) - (middle.x & ~3);
    float step = (float)input_width / (float)bands;
    int slack = input_width % (4 * bands) == 0 ? 0 : 4;
    int fitting = (int)((float)(Chunk - span - slack) / step) + 1;
    return span > Chunk * 3 / 8 && step < 8 ? 32 : max(1, min(fitting, 32));
}

template <int Chunk, class Source, class Target, class Combine = jitsvc_no_combine>
__device__ __forceinline__ void jitsvc_separable(const Source &src, const Target &dst,
                                                 jitsvc_bands across, jitsvc_bands down,
                                                 const Combine &combine = {})
{
    constexpr int channels = Source::channels, warps = 512 / Chunk;
    __shared__ jitsvc_columns<channels, Chunk> all_columns[warps];
    auto &columns = all_columns[threadIdx.y];
    int bands = (dst.width + 3) / 4, taken = jitsvc_bands_per_warp<Chunk>(across, bands, src.width);
    unsigned tiles_across = (bands - 1) / taken + 1,
             tiles_down = (dst.height - 1) / (4 * warps) + 1;

    for (unsigned tile = blockIdx.x; tile < tiles_across * tiles_down; tile += gridDim.x) {
        int row_band = tile / tiles_across * warps + threadIdx.y;
        if (row_band > (dst.height - 1) / 4)
            continue;
        int first_band = tile % tiles_across * taken, count = min(taken, bands - first_band);
        int band = first_band + min((int)threadIdx.x, count - 1);
        float sums[4][4 * channels];
        jitsvc_sum_chunks(src, across, band, down, row_band, columns, sums);
        if ((int)threadIdx.x < count)
            jitsvc_store_sums(src, dst, 4 * band, 4 * row_band, sums, combine);
    }
}
