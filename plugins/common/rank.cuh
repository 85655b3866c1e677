/* Samples as integers that sort as they do, for filters that pick a sample by its rank. */
#pragma once
#include "window.cuh"

/* Cells for window.cuh. NaN comes last, whether the rest are in rising or in falling order. */
template <bool Falling = false>
struct jitsvc_keys {
    using cell = int;
    static constexpr int bits = 32, first = -0x7fffffff - 1;

    static __device__ int from_sample(float v, int)
    {
        return v != v ? 0x7fffffff : mirror(jitsvc::bits_as<int>(Falling ? -v : v));
    }
    static __device__ float to_sample(int key, int)
    {
        float v = jitsvc::bits_as<float>(mirror(key));
        return Falling ? -v : v;
    }
    /* A negative float's other bits count away from zero, and a negative integer's towards it. */
    static __device__ int mirror(int bits)
    {
        return bits ^ (bits >> 31 & 0x7fffffff);
    }
};

/* Stores the first of the samples within `reach` of each pixel, channel by channel. */
template <bool Falling, bool Near = false, class Source>
__device__ __forceinline__ void jitsvc_take_first(const Source &src, const auto &dst, int2 reach)
{
    reach = make_int2(min(reach.x, src.width - 1), min(reach.y, src.height - 1));
    jitsvc_filter_windows<jitsvc_keys<Falling>, Near>(
        src, dst, reach, [=](const auto &window, auto &first) {
            for (int dy = -reach.y; dy <= reach.y; dy++)
                for (int dx = -reach.x; dx <= reach.x; dx++)
#pragma unroll
                    for (int c = 0; c < Source::channels; c++)
                        first[c] = jitsvc_lesser(first[c], window(dx, dy, c));
        });
}

/* The passes of erode and, with `Falling`, of dilate. */
template <bool Falling>
__global__ void jitsvc_first_in_square(const auto &src, const auto &dst, int radius)
{
    jitsvc_take_first<Falling, true>(src, dst, make_int2(radius, radius));
}

template <bool Falling>
__global__ void jitsvc_first_in_row(const auto &src, const auto &dst, int radius)
{
    jitsvc_take_first<Falling>(src, dst, make_int2(radius, 0));
}

template <bool Falling>
__global__ void jitsvc_first_in_column(const auto &src, const auto &dst, int radius)
{
    jitsvc_take_first<Falling>(src, dst, make_int2(0, radius));
}
