/* A filter that runs down the columns and then along the rows, in one pass over the image, with
 * premultiplied alpha. Both back ends give it as
 *
 *     jitsvc_separable<Chunk>(src, dst, across, down, combine)
 *
 * which stores combine(original pixel, filtered pixel), or without `combine` the filtered pixel. It
 * strides, so any one-dimensional grid will do. A block is one thread on the CPU. On a GPU it is
 * 32 by 512 / Chunk threads, where `Chunk`, 128 or 256, is the input columns that a warp holds. */
#pragma once
#include "bands.cuh"
#include "colour.cuh"
#include "volume.cuh"

struct jitsvc_no_combine {
};

/* A pixel as the values that are summed, one for each channel. */
template <class Source>
__device__ __forceinline__ void jitsvc_values_of_pixel(float4 p, float *values)
{
    p = Source::channels % 2 ? p : jitsvc_premultiply<jitsvc_finite<Source>>(p);
    jitsvc::floats<Source::channels>::encode(p, values);
}

template <int Channels>
__device__ __forceinline__ float4 jitsvc_pixel_of_sums(const float *sums)
{
    float4 p = jitsvc::floats<Channels>::decode(sums);
    if constexpr (Channels % 2 == 0)
        p = jitsvc_unpremultiply(p);
    return p;
}

#if JITSVC_CPU
#include "separable_cpu.cuh"
#elif JITSVC_QUICK
#include "separable_quick.cuh"
#else
#include "separable_cuda.cuh"
#endif

/* Filters each plane of a tall image by itself. The grid's y strides over the planes. */
template <int Chunk>
__device__ __forceinline__ void jitsvc_separable_planes(const auto &src, const auto &dst, int count,
                                                        jitsvc_bands across, jitsvc_bands down)
{
    for (int i = blockIdx.y; i < count; i += gridDim.y)
        jitsvc_separable<Chunk>(jitsvc_slice(src, i, count), jitsvc_slice(dst, i, count), across,
                                down);
}
