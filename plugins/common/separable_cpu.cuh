/* The CPU form of separable.cuh. It makes a tile of 256 x 16 outputs from 128 input columns at a
 * time. Vectors lie along the rows while it sums down the columns; then the sums are transposed, so
 * that the same loop serves for summing along the rows. */
#pragma once

constexpr int jitsvc_tile_rows = 16, jitsvc_chunk_columns = 128, jitsvc_held_rows = 48;

/* Rows are padded for whole vectors, and so as not to fall on the same cache sets. */
struct alignas(64) jitsvc_separable_memory {
    static constexpr int chunk_pitch = 4 * jitsvc_chunk_columns + 48;
    static constexpr int tile_pitch = 4 * jitsvc::tile_size + 16;
    float inputs[jitsvc_held_rows][chunk_pitch];
    float sums_down[jitsvc_tile_rows][chunk_pitch];
    float columns[4 * jitsvc_chunk_columns][jitsvc_tile_rows];
    float sums_across[4 * jitsvc::tile_size][jitsvc_tile_rows];
    float outputs[jitsvc_lane_count][tile_pitch];
    unsigned char levels[jitsvc_held_rows][chunk_pitch];
};

inline jitsvc_separable_memory &jitsvc_own_separable_memory()
{
    __shared__ jitsvc_separable_memory memory;
    return memory;
}

/* Adds those taps of a band that lie in first..end-1. Each tap and each of the four sums is a line
 * of `length` samples, taken `Vectors` vectors at a time. `lines` is the line of tap `first`. */
template <int Vectors, int Pitch, class Source, class Sample>
__noinline__ void jitsvc_add_lines(const Source &src, jitsvc_bands bands, int band, int first,
                                   int end, const Sample *lines, int length, float *sum_lines)
{
    using vector = jitsvc_widest_floats;
    constexpr int lanes = sizeof(vector) / sizeof(float);
    jitsvc_taps all = bands.taps(band), taps = all.within(first, end);
    if (taps.count() <= 0)
        return;

    for (int at = 0; at < length; at += Vectors * lanes) {
        vector sums[4][Vectors], values[Vectors];
        auto sum_at = [&](int i) { return sum_lines + i % 4 * Pitch + at + i / 4 * lanes; };
#pragma GCC unroll 12
        for (int i = 0; i < 4 * Vectors; i++)
            sums[i % 4][i / 4] =
                taps.first > all.first ? jitsvc_load_lanes<vector>(sum_at(i)) : vector{};
        const float4 *weights = bands.weights(band, taps.first - all.first);
        const Sample *line = lines + (long)(taps.first - first) * Pitch + at;
        auto add = [&]<class Batch>(Batch) __attribute__((always_inline))
        {
#pragma GCC unroll 4
            for (int tap = 0; tap < Batch::count; tap++, line += Pitch) {
                for (int i = 0; i < Vectors; i++)
                    values[i] = jitsvc_load_widest(line + i * lanes);
                Batch::add(src, tap, *weights++, values, sums);
            }
        };
        jitsvc_in_batches<1, jitsvc_finite<Source>>(taps, add);
#pragma GCC unroll 12
        for (int i = 0; i < 4 * Vectors; i++)
            jitsvc_store_lanes(sum_at(i), sums[i % 4][i / 4]);
    }
}

template <int Channels>
void jitsvc_map_interleaved(float *samples, long count, const auto &map)
{
    using pixels = jitsvc::floats<Channels>;
    for (long i = 0; i < count; i++)
        pixels::encode(map(pixels::decode(samples + i * Channels), i), samples + i * Channels);
}

/* Copies `count` pixels from x, y, as floats with premultiplied alpha or else as stored. */
template <class Source, class Sample>
void jitsvc_hold_line(const Source &src, int x, int y, int count, Sample *line)
{
    /* The processor does not foresee this many streams. */
    int bytes = count * Source::stored::pixel_bytes;
    for (int byte = 0; byte < bytes; byte += 64)
        __builtin_prefetch((const char *)src.address(x, y) + bytes + byte, 0, 2);

    if constexpr (jitsvc_sums_levels<Source>) {
        memcpy(line, src.address(x, y), bytes);
    } else {
        jitsvc::read_samples(src, x, y, count, line);
        if constexpr (Source::channels % 2 == 0)
            jitsvc_map_interleaved<Source::channels>(
                line, count, [](float4 p, long) { return jitsvc_premultiply(p); });
    }
}

/* Filters `count` columns from x down to the rows of bands first..end-1, into memory.columns. */
template <class Source>
void jitsvc_filter_down(const Source &src, jitsvc_bands down, int first, int end, int x, int count,
                        jitsvc_separable_memory &memory)
{
    constexpr int pitch = jitsvc_separable_memory::chunk_pitch, lanes = jitsvc_lane_count;
    auto *lines = [&] {
        if constexpr (jitsvc_sums_levels<Source>)
            return memory.levels[0];
        else
            return memory.inputs[0];
    }();
    int length = count * Source::channels, bottom = down.taps(end - 1).end;
    for (int top = down.taps(first).first; top < bottom; top += jitsvc_held_rows) {
        int held = min(jitsvc_held_rows, bottom - top);
        for (int i = 0; i < held; i++)
            jitsvc_hold_line(src, x, top + i, count, lines + i * pitch);
        for (int band = first; band < end; band++)
            jitsvc_add_lines<3, pitch>(src, down, band, top, top + held, lines, length,
                                       memory.sums_down[4 * (band - first)]);
    }
    for (int row = 0; row < jitsvc_tile_rows; row += lanes)
        for (int at = 0; at < length; at += lanes)
            jitsvc_transpose(&memory.sums_down[row][at], pitch, &memory.columns[at][row],
                             jitsvc_tile_rows);
}

/* Stores memory.sums_across, which is the tile at x, y. */
template <class Source, class Target, class Combine>
void jitsvc_store_sums(const Source &src, const Target &dst, int x, int y,
                       jitsvc_separable_memory &memory, const Combine &combine)
{
    constexpr int channels = Source::channels, lanes = jitsvc_lane_count;
    int count = min(jitsvc::tile_size, dst.width - x);
    for (int row = 0; row < min(jitsvc_tile_rows, dst.height - y); row++) {
        for (int at = 0; row % lanes == 0 && at < count * channels; at += lanes)
            jitsvc_transpose(&memory.sums_across[at][row], jitsvc_tile_rows, &memory.outputs[0][at],
                             memory.tile_pitch);
        float *samples = memory.outputs[row % lanes];
        if constexpr (channels % 2 == 0)
            jitsvc_map_interleaved<channels>(
                samples, count, [](float4 p, long) { return jitsvc_unpremultiply(p); });
        if constexpr (!jitsvc::same<Combine, jitsvc_no_combine>) {
            float originals[channels * jitsvc::tile_size];
            jitsvc::read_samples(src, x, y + row, count, originals);
            jitsvc_map_interleaved<channels>(samples, count, [&](float4 p, long i) {
                return combine(jitsvc::floats<channels>::decode(originals + i * channels), p);
            });
        }
        jitsvc::write_samples(dst, x, y + row, count, samples);
    }
}

template <int Chunk, class Source, class Target, class Combine = jitsvc_no_combine>
void jitsvc_separable(const Source &src, const Target &dst, jitsvc_bands across, jitsvc_bands down,
                      const Combine &combine = {})
{
    constexpr int channels = Source::channels, line = channels * jitsvc_tile_rows;
    constexpr int vectors = line * sizeof(float) / sizeof(jitsvc_widest_floats);
    jitsvc_separable_memory &memory = jitsvc_own_separable_memory();

    for (long y = (long)blockIdx.x * jitsvc_tile_rows; y < dst.height;
         y += (long)gridDim.x * jitsvc_tile_rows) {
        int end_row_band = (y + min(jitsvc_tile_rows, dst.height - (int)y) + 3) / 4;
        for (long x = 0; x < dst.width; x += jitsvc::tile_size) {
            int first = x / 4, end = (x + min(jitsvc::tile_size, dst.width - (int)x) + 3) / 4;
            int stop = across.taps(end - 1).end;
            for (int left = across.taps(first).first; left < stop; left += jitsvc_chunk_columns) {
                int count = min(jitsvc_chunk_columns, stop - left);
                jitsvc_filter_down(src, down, y / 4, end_row_band, left, count, memory);
                for (int band = first; band < end; band++)
                    jitsvc_add_lines<vectors % 3 == 0 ? 3 : 2 - vectors % 2, line>(
                        src, across, band, left, left + count, memory.columns[0], line,
                        memory.sums_across[4 * (band - first) * channels]);
            }
            jitsvc_store_sums(src, dst, x, y, memory, combine);
        }
    }
}
