/* Which samples a measure looks at. */
#pragma once
#include "blocks.cuh"

/* The choices of a measure's `channel`. */
enum { jitsvc_all, jitsvc_red, jitsvc_green, jitsvc_blue, jitsvc_alpha };

/* Calls visit(v) for each sample of the channel that is not NaN or masked out. */
template <class Image>
__device__ __forceinline__ void jitsvc_for_each_sample(const Image &src, const auto &mask,
                                                       int channel, auto visit)
{
    int first = channel == jitsvc_all ? 0 : channel - jitsvc_red;
    int last = channel == jitsvc_all && Image::channels >= 3 ? 2 : first;
    bool masked = mask.width > 0;
#if JITSVC_CPU
    jitsvc::tile pixels, shown;
    const float *planes[] = {pixels.x, pixels.y, pixels.z, pixels.w};
    jitsvc::each_run(src, [&](int x, int y, int count) {
        jitsvc::read(src, x, y, count, pixels);
        if (masked)
            jitsvc::read(mask, x, y, count, shown);
        for (int plane = first; plane <= last; plane++)
            for (int i = 0; i < count; i++)
                if (!isnan(planes[plane][i]) && (!masked || shown.x[i] > 0))
                    visit(planes[plane][i]);
    });
#else
    jitsvc_for_each_pixel(src.width, src.height, [&](int x, int y) {
        if (masked && !(mask.inside(x, y).x > 0))
            return;
        float4 p = src.inside(x, y);
        for (int plane = first; plane <= last; plane++) {
            float v = plane == 0 ? p.x : plane == 1 ? p.y : plane == 2 ? p.z : p.w;
            if (!isnan(v))
                visit(v);
        }
    });
#endif
}

/* Samples that come straight from an 8- or 16-bit image have few possible values, their levels, so
 * a measure can count each one. */
template <class Image>
struct jitsvc_levels {
    using stored = typename Image::stored;
    static constexpr bool exist = stored::integer && !Image::fused;
    float per_unit;

    __device__ explicit jitsvc_levels(int channel)
        : per_unit(stored::native && channel != jitsvc_alpha ? 1 : stored::maximum)
    {
    }
    __device__ unsigned level_of(float v) const
    {
        return (int)(v * per_unit + 0.5f);
    }
    __device__ float value_of(unsigned level) const
    {
        return (float)level / per_unit;
    }
};
