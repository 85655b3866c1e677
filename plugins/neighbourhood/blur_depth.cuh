/* The blur along z of a volume whose planes lie one below another.
 *
 * As along y, a band of four outputs shares each input that is fetched (see bands.cuh). Here the
 * outputs are the same run of pixels in four neighbouring planes. Consecutive blocks take
 * consecutive bands, so the taps that those share are still in the cache. */
#pragma once
#include "../common/gaussian.cuh"

/* One thread for each plane, and for each spare place in the last band. */
__global__ void weigh_depth(float *through, int slots, int depth, float sigma, int radius)
{
    int plane = blockIdx.x * blockDim.x + threadIdx.x;
    if (plane / 4 > (depth - 1) / 4)
        return;
    jitsvc_bands bands = jitsvc_bands::down(through, slots);
    jitsvc_gaussian_axis axis = {depth, radius, sigma};
    jitsvc_taps taps = jitsvc_find_taps(axis, plane / 4);
    if (plane % 4 == 0)
        bands.stored_taps(plane / 4) = taps;
    jitsvc_fill_output(bands, axis, taps, plane, 1);
}

/* The pixels that a thread takes from a row: on a GPU, as many as jitsvc_add_rows() sums. */
constexpr int run_length = JITSVC_CPU ? jitsvc::tile_size : JITSVC_QUICK ? 1 : 4;

/* Sums a band's taps for the run at x, y. `slice` is that row of every plane, as an image. */
template <class Source>
__device__ __forceinline__ void sum_run(const Source &slice, int x, jitsvc_taps taps,
                                        const float4 *weights,
                                        float (&sums)[4][run_length * Source::channels])
{
#if JITSVC_CUDA
    jitsvc_add_rows(slice, x, taps, weights, sums);
#else
    float line[run_length * Source::channels] = {};
    for (int z = taps.first; z < taps.end; z++) {
        jitsvc_hold_line(slice, x, z, min(run_length, slice.width - x), line);
        jitsvc_batch<1>::add(slice, 0, *weights++, line, sums);
    }
#endif
}

template <class Target>
__device__ __forceinline__ void store_run(const Target &dst, int x, int y, const float *sums)
{
    constexpr int channels = Target::channels;
#if JITSVC_CUDA
    float4 pixels[run_length];
#pragma unroll
    for (int i = 0; i < run_length; i++)
        pixels[i] = jitsvc_pixel_of_sums<channels>(sums + i * channels);
    jitsvc::write(dst, x, y, pixels);
#else
    jitsvc::tile pixels;
    for (int i = 0; i < run_length; i++)
        jitsvc::set_pixel(pixels, i, jitsvc_pixel_of_sums<channels>(sums + i * channels));
    jitsvc::write(dst, x, y, min(run_length, dst.width - x), pixels);
#endif
}

/* The grid's x counts the bands, and its y strides over the runs of a plane. */
template <class Source>
__global__ void blur_depth(const Source &src, const auto &dst, int depth, float *through, int slots)
{
    jitsvc_bands bands = jitsvc_bands::down(through, slots);
    int band = blockIdx.x, height = src.height / depth;
    long long across = (src.width - 1) / run_length + 1;

    for (long long run = (long long)blockIdx.y * blockDim.x + threadIdx.x; run < across * height;
         run += (long long)gridDim.y * blockDim.x) {
        int y = run / across, x = (run - y * across) * run_length;
        Source slice = src;
        slice.data = src.row(y), slice.pitch = height * src.pitch, slice.height = depth;

        float sums[4][run_length * Source::channels] = {};
        sum_run(slice, x, bands.taps(band), bands.weights(band, 0), sums);
#pragma unroll
        for (int i = 0; i < 4; i++)
            if (4 * band + i < depth)
                store_run(dst, x, (4 * band + i) * height + y, sums[i]);
    }
}
