/* From samples to the bytes that deflate sees: PNG's row filters, or TIFF's predictor. */
#pragma once
#include "codec/segment.cuh"

namespace jitsvc::codec
{

constexpr u32 SPAN_BYTES = SEGMENT_BYTES / DEFLATE_THREADS, SPAN_WORDS = SPAN_BYTES / 4;

/* A segment's filtered bytes, as one span per thread. The extra word puts the spans of a warp in
 * different banks. Bytes past the segment's end are zero. */
struct spans {
    u32 words[DEFLATE_THREADS][SPAN_WORDS + 1];
};

enum png_filter : u32 { NONE, SUB, UP, AVERAGE, PAETH, FILTER_COUNT };

/* Short rows share a choice of filter, in bands of at least this many bytes. */
constexpr u32 BAND_BYTES = 512, MAX_BANDS = SEGMENT_BYTES / BAND_BYTES + 2;
/* About as many bytes of a band are tried with each filter. */
constexpr u32 TRIAL_BYTES = 512;

struct neighbours {
    int here, left, above, corner;

    /* Byte `x` of row `y`, counted with the high byte of a sample first as PNG has it. */
    __device__ neighbours(const encode_job &job, u64 y, u32 x, bool inside = true)
    {
        const u8 *at = job.samples + y * job.row_bytes + (x ^ (job.sample_bytes - 1));
        bool has_left = inside && x >= job.pixel_bytes;
        here = inside ? *at : 0;
        left = has_left ? *(at - job.pixel_bytes) : 0;
        above = inside && y ? *(at - job.row_bytes) : 0;
        corner = has_left && y ? *(at - job.row_bytes - job.pixel_bytes) : 0;
    }

    __device__ u8 residual(u32 filter) const
    {
        int off_left = abs(above - corner), off_above = abs(left - corner);
        int off_corner = abs(left + above - 2 * corner);
        int guess = off_above <= off_corner ? above : corner;
        guess = off_left <= min(off_above, off_corner) ? left : guess;
        guess = filter == AVERAGE ? (left + above) >> 1 : guess;
        guess = filter == UP ? above : guess;
        guess = filter == SUB ? left : guess;
        return (u8)(filter == NONE ? here : here - guess);
    }
};

/* The filter with the smallest residuals over a sample of the rows, found by a whole warp. A row
 * that two segments share gets the same answer in both. */
__device__ inline u32 choose_filter(const encode_job &job, u64 first_row, u32 rows)
{
    u32 bytes = rows * job.row_bytes;
    /* No factor in common with any pixel's size, so that every channel has its say. */
    u32 step = (bytes / TRIAL_BYTES + 1) / 6 * 6 + 1;
    u32 costs[FILTER_COUNT] = {};
#pragma unroll 4
    for (u32 i = threadIdx.x % WARP * step; i < bytes; i += WARP * step) {
        neighbours near(job, first_row + i / job.row_bytes, i % job.row_bytes);
#pragma unroll
        for (u32 filter = 0; filter < FILTER_COUNT; filter++)
            costs[filter] += abs((int)(signed char)near.residual(filter));
    }
    u32 best = 0, best_cost = ~0u;
#pragma unroll
    for (u32 filter = 0; filter < FILTER_COUNT; filter++) {
        u32 cost = costs[filter];
        for (u32 reach = 1; reach < WARP; reach *= 2)
            cost += __shfl_xor_sync(ALL_LANES, cost, reach);
        /* Paeth wins a near tie: its residuals make more runs, and rows that are filtered alike
         * share a Huffman code better. */
        cost -= filter == PAETH ? cost / 32 : 0;
        if (cost < best_cost)
            best = filter, best_cost = cost;
    }
    return best;
}

/* Fills `out` with byte_at(row, column, inside), where rows count from the segment's first.
 * Neighbouring threads take neighbouring words, so that their loads coalesce. */
template <class ByteAt>
__device__ void fill_spans(const segment &seg, spans &out, ByteAt byte_at)
{
    u32 first_column = (u32)(seg.offset % seg.stride);
#pragma unroll 2
    for (u32 w = threadIdx.x; w < SEGMENT_BYTES / 4; w += DEFLATE_THREADS) {
        u32 row = (first_column + 4 * w) / seg.stride, column = (first_column + 4 * w) % seg.stride;
        u32 word = 0;
#pragma unroll
        for (u32 i = 0; i < 4; i++) {
            word |= (u32)byte_at(row, column, 4 * w + i < seg.bytes) << 8 * i;
            bool wraps = ++column == seg.stride;
            row += wraps;
            column = wraps ? 0 : column;
        }
        out.words[w / SPAN_WORDS][w % SPAN_WORDS] = word;
    }
}

__device__ inline void filter_png(const encode_job &job, const segment &seg, spans &out)
{
    __shared__ u8 filters[MAX_BANDS];
    u32 band_shift = 0;
    while ((seg.stride << band_shift) < BAND_BYTES)
        band_shift++;
    u64 first_row = seg.offset / seg.stride, last_row = (seg.offset + seg.bytes - 1) / seg.stride;
    u64 first_band = first_row >> band_shift;
    for (u64 band = first_band + threadIdx.x / WARP; band <= last_row >> band_shift;
         band += DEFLATE_THREADS / WARP) {
        u64 top = band << band_shift;
        u32 filter = choose_filter(job, top, (u32)min(job.height - top, 1ull << band_shift));
        if (threadIdx.x % WARP == 0)
            filters[band - first_band] = (u8)filter;
    }
    __syncthreads();

    u32 rows_into_band = (u32)(first_row - (first_band << band_shift));
    fill_spans(seg, out, [&](u32 row, u32 column, bool inside) {
        u8 filter = inside ? filters[(rows_into_band + row) >> band_shift] : (u8)NONE;
        neighbours near(job, first_row + row, column - 1, inside && column > 0);
        return column == 0 ? filter : near.residual(filter);
    });
}

template <class Sample>
__device__ void predict_tiff(const encode_job &job, const segment &seg, spans &out)
{
    const u8 *first_row = job.samples + (seg.strip_row + seg.offset / seg.stride) * job.row_bytes;
    fill_spans(seg, out, [&](u32 row, u32 column, bool inside) {
        u32 part = column % sizeof(Sample);
        const u8 *at = first_row + (u64)row * job.row_bytes + (column - part);
        u32 here = inside ? *(const Sample *)at : 0;
        u32 left =
            inside && column >= job.pixel_bytes ? *(const Sample *)(at - job.pixel_bytes) : 0;
        return (u8)((here - left) >> 8 * part);
    });
}

__device__ inline void filter_segment(const encode_job &job, const segment &seg, spans &out)
{
    if (job.png)
        filter_png(job, seg, out);
    else if (job.sample_bytes == 1)
        predict_tiff<u8>(job, seg, out);
    else
        predict_tiff<u16>(job, seg, out);
    __syncthreads();
}

} // namespace jitsvc::codec
