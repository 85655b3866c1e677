/* The form of separable.cuh for a quick compile. It adds the same taps in the same order as
 * separable_cuda.cuh, in a fraction of the code: a block works on four output rows, and each of its
 * threads on one column. */
#pragma once

/* Adds a band's rows of column x: sums[output row][channel]. */
template <class Source>
__device__ __forceinline__ void jitsvc_add_rows(const Source &src, int x, jitsvc_taps rows,
                                                const float4 *weights,
                                                float (&sums)[4][Source::channels])
{
    constexpr int channels = Source::channels;
#pragma unroll 1
    for (int y = rows.first; y < rows.end; y++) {
        float values[channels];
        if constexpr (jitsvc_sums_levels<Source>) {
#pragma unroll
            for (int c = 0; c < channels; c++)
                values[c] = __uint_as_float(src.address(x, y)[c]);
        } else {
            jitsvc_values_of_pixel<Source>(src.inside(x, y), values);
        }
        jitsvc_batch<1>::add(src, 0, *weights++, values, sums);
    }
}

template <int Chunk, class Source, class Target, class Combine = jitsvc_no_combine>
__device__ __forceinline__ void jitsvc_separable(const Source &src, const Target &dst,
                                                 jitsvc_bands across, jitsvc_bands down,
                                                 const Combine &combine = {})
{
    constexpr int channels = Source::channels, threads = 32 * 512 / Chunk;
    __shared__ float columns[4 * channels][threads];
    int thread = threadIdx.y * 32 + threadIdx.x, bands = (dst.width + 3) / 4;
    /* When shrinking, a block takes the bands of about 256 input columns. */
    int taken = max(1, min(bands / (src.width / 256 + 1), threads / 4));
    unsigned tiles_across = (bands - 1) / taken + 1, tiles_down = (dst.height - 1) / 4 + 1;

    for (unsigned tile = blockIdx.x; tile < tiles_across * tiles_down; tile += gridDim.x) {
        int row_band = tile / tiles_across, first_band = tile % tiles_across * taken;
        int last_band = min(first_band + taken, bands) - 1;
        int band = min(first_band + thread / 4, last_band), stop = across.taps(last_band).end;
        jitsvc_taps taps = across.taps(band);
        float sums[4 * channels] = {};
#pragma unroll 1
        for (int left = across.taps(first_band).first, right; left < stop; left = right) {
            right = left + min(threads, stop - left);
            float column[4][channels] = {};
            if (thread < right - left)
                jitsvc_add_rows(src, left + thread, down.taps(row_band), down.weights(row_band, 0),
                                column);
            __syncthreads();
#pragma unroll
            for (int i = 0; i < 4 * channels; i++)
                columns[i][thread] = column[i / channels][i % channels];
            __syncthreads();
#pragma unroll 1
            for (int x = max(taps.first, left); x < min(taps.end, right); x++) {
                float weight = (&across.weights(band, x - taps.first)->x)[thread % 4];
                if (!jitsvc_finite<Source> && weight == 0)
                    continue;
#pragma unroll
                for (int i = 0; i < 4 * channels; i++)
                    sums[i] = jitsvc_mad(weight, columns[i][x - left], sums[i]);
            }
        }
        if (first_band + thread / 4 > last_band)
            continue;
#pragma unroll 1
        for (int row = 0; row < 4; row++) {
            int x = 4 * first_band + thread, y = 4 * row_band + row;
            float4 p = jitsvc_pixel_of_sums<channels>(sums + row * channels);
            if constexpr (!jitsvc::same<Combine, jitsvc_no_combine>)
                p = combine(src.at(x, y), p);
            dst.put(x, y, p);
        }
    }
}
