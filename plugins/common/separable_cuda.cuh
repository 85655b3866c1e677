/* The GPU form of separable.cuh. A warp works alone on four output rows, and each of its threads
 * keeps 4 x 4 pixels of sums in registers, first down the columns and then along the rows. */
#pragma once

/* A warp's column sums: a float4 holds the four rows. Gaps spread the threads over the banks: they
 * are four columns apart in a blur, and eight when halving. */
template <int Channels, int Chunk>
struct jitsvc_columns {
    float4 cells[Channels][Chunk + 32];

    __device__ float4 &at(int channel, unsigned column)
    {
        return cells[channel][column + column / (Chunk / 32)];
    }
};

/* Fused steps may be long, and wide pixels fill the registers. */
template <class Source>
constexpr int jitsvc_rows_at_once = Source::fused                      ? 1
                                    : Source::stored::pixel_bytes <= 4 ? 4
                                                                       : 2;

template <class Source>
constexpr bool jitsvc_tapers = jitsvc_sums_levels<Source> &&jitsvc_rows_at_once<Source> == 4;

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
            jitsvc_values_of_pixel<Source>(p, values + i * channels);
        }
    }
}

/* Adds a band's rows of the four columns from x. A batch's loads are all under way at once. */
template <class Source>
__device__ __forceinline__ void jitsvc_add_rows(Source src, int x, jitsvc_taps rows,
                                                const float4 *weights,
                                                float (&sums)[4][4 * Source::channels])
{
    bool aligned = jitsvc::aligned<4>(src);
    /* Moving the view along is cheaper than working out each row's address. */
    src.data = src.address(x, rows.first), src.width -= x;
    auto add = [&]<class Batch>(Batch) {
        jitsvc::packet_of<Source, 4> stored[Batch::count];
        if (aligned) {
#pragma unroll
            for (int i = 0; i < Batch::count; i++, src.data += src.pitch)
                stored[i] = jitsvc::load<4, true>(src, 0, 0);
        } else {
#pragma unroll
            for (int i = 0; i < Batch::count; i++, src.data += src.pitch)
                stored[i] = jitsvc::load<4>(src, 0, 0);
        }
#pragma unroll
        for (int i = 0; i < Batch::count; i++) {
            float values[4 * Source::channels];
            jitsvc_unpack(src, stored[i], values);
            Batch::add(src, i, __ldg(weights++), values, sums);
        }
    };
    jitsvc_in_batches<jitsvc_rows_at_once<Source>, jitsvc_tapers<Source>>(rows, add);
}

/* Asks for all the cache lines that a warp is about to read, so that it waits for memory once. */
template <class Source>
__device__ __forceinline__ void jitsvc_prefetch(const Source &src, int left, int right,
                                                jitsvc_taps rows)
{
    int y = rows.first + threadIdx.x, bytes = (right - left) * Source::stored::pixel_bytes;
    if (y >= rows.end)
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
    jitsvc_taps rows = down.taps(band);
    jitsvc_prefetch(src, left, right, rows);
#pragma unroll 1
    for (int x = left + 4 * threadIdx.x; x < right; x += 128) {
        float sums[4][4 * channels] = {};
        jitsvc_add_rows(src, x, rows, down.weights(band, 0), sums);
#pragma unroll
        for (int i = 0; i < 4 * channels; i++)
            (&columns.at(i % channels, x - left))[i / channels] =
                make_float4(sums[0][i], sums[1][i], sums[2][i], sums[3][i]);
        if constexpr (Chunk == 128)
            break;
    }
}

/* Adds those of a band's taps that lie in columns left..right-1: sums[column][channel and row]. */
template <class Source, int Chunk>
__device__ __forceinline__ void
jitsvc_filter_across(const Source &src, jitsvc_columns<Source::channels, Chunk> &columns, int left,
                     int right, jitsvc_bands across, int band, jitsvc_taps taps,
                     float (&sums)[4][4 * Source::channels])
{
    jitsvc_taps held = taps.within(left, right);
    const float4 *weights = across.weights(band, held.first - taps.first);
    int column = held.first - left;
    auto add = [&]<class Batch>(Batch) {
#pragma unroll
        for (int i = 0; i < Batch::count; i++, column++, weights += across.tap_pitch) {
            float values[4 * Source::channels];
#pragma unroll
            for (int c = 0; c < Source::channels; c++)
                jitsvc::floats<4>::encode(columns.at(c, column), values + 4 * c);
            Batch::add(src, i, __ldg(weights), values, sums);
        }
    };
    jitsvc_in_batches<jitsvc_tapers<Source> ? 4 : 2, jitsvc_tapers<Source>>(held, add);
}

/* Works out each thread's 4 x 4 pixels, from as many chunks of columns as the warp's bands span. */
template <class Source, int Chunk>
__device__ __forceinline__ void jitsvc_sum_chunks(const Source &src, jitsvc_bands across, int band,
                                                  jitsvc_bands down, int row_band,
                                                  jitsvc_columns<Source::channels, Chunk> &columns,
                                                  float (&sums)[4][4 * Source::channels])
{
    constexpr int count = 16 * Source::channels;
    jitsvc_taps taps = across.taps(band);
    int start = __shfl_sync(~0u, taps.first, 0) & ~3, stop = __shfl_sync(~0u, taps.end, 31);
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
        jitsvc_filter_across(src, columns, left, right, across, band, taps, sums);
        if (right == stop)
            return;
#pragma unroll
        for (int i = 0; i < count; i++)
            parked[i] = sums[i % 4][i / 4];
    }
}

/* Takes the top row from a thread's 4 x 4 pixels, and moves the others up. */
template <int Channels>
__device__ __forceinline__ void jitsvc_take_row(float (&sums)[4][4 * Channels], float4 (&pixels)[4])
{
#pragma unroll
    for (int i = 0; i < 4; i++) {
        float values[Channels];
#pragma unroll
        for (int c = 0; c < Channels; c++) {
            float *rows = sums[i] + 4 * c;
            values[c] = rows[0], rows[0] = rows[1], rows[1] = rows[2], rows[2] = rows[3];
        }
        pixels[i] = jitsvc_pixel_of_sums<Channels>(values);
    }
}

/* Stores a thread's 4 x 4 pixels. Only the plainest case is short enough to unroll. */
template <class Source, class Target, class Combine>
__device__ __forceinline__ void jitsvc_store_sums(const Source &src, const Target &dst, int x,
                                                  int y, float (&sums)[4][4 * Source::channels],
                                                  const Combine &combine)
{
    constexpr bool combines = !jitsvc::same<Combine, jitsvc_no_combine>;
    float4 pixels[4];
    if constexpr (jitsvc_tapers<Source> && !Target::fused && !combines) {
        if (jitsvc::aligned<4>(dst) && y < dst.height - 3 && !dst.watches(y, y + 3)) {
#pragma unroll
            for (int row = 0; row < 4; row++) {
                jitsvc_take_row<Source::channels>(sums, pixels);
                jitsvc::store<true>(dst, x, y + row,
                                    jitsvc::packet_of<Target, 4>::from_pixels(pixels));
            }
            return;
        }
    }
#pragma unroll 1
    for (int row = 0; row < 4; row++) {
        jitsvc_take_row<Source::channels>(sums, pixels);
        if constexpr (combines) {
            float4 originals[4];
            jitsvc::read(src, x, y + row, originals);
#pragma unroll
            for (int i = 0; i < 4; i++)
                pixels[i] = combine(originals[i], pixels[i]);
        }
        jitsvc::write(dst, x, y + row, pixels);
    }
}

/* How many bands of a row a warp takes: as many as one chunk feeds, unless that is too few. */
template <int Chunk>
__device__ int jitsvc_bands_per_warp(jitsvc_bands across, int bands, int input_width)
{
    jitsvc_taps middle = across.taps(bands / 2);
    int span = ((middle.end + 3) & ~3) - (middle.first & ~3);
    float step = __fdividef((float)input_width, (float)bands);
    /* Unless the step is a multiple of 4, a warp's first column may lie up to 4 further back. */
    int slack = input_width == (int)(step / 4 + 0.5f) * 4 * bands ? 0 : 4;
    int fitting = (int)(__fdividef((float)(Chunk - span - slack), step) + 1.01f);
    return span > Chunk * 3 / 8 && step < 8 ? 32 : max(1, min(fitting, 32));
}

template <int Chunk, class Source, class Target, class Combine = jitsvc_no_combine>
__device__ __forceinline__ void jitsvc_separable(const Source &src, const Target &dst,
                                                 jitsvc_bands across, jitsvc_bands down,
                                                 const Combine &combine = {})
{
    constexpr int channels = Source::channels, warps = 512 / Chunk;
    __shared__ jitsvc_columns<channels, Chunk> all_columns[warps];
    /* The shuffle keeps the compiler from working this address out again in every loop. */
    auto &columns = all_columns[__shfl_sync(~0u, threadIdx.y, 0)];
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
