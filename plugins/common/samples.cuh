/* Which samples a measure looks at. */
#pragma once
#include "blocks.cuh"

/* The choices of a measure's `channel`. */
enum { jitsvc_all, jitsvc_red, jitsvc_green, jitsvc_blue, jitsvc_alpha };

/* Calls visit(v) for each sample of the channel that is not NaN or masked out. */
template <class Image>
__device__ inline void jitsvc_for_each_sample(const Image &src, const auto &mask, int channel,
                                              auto visit)
{
    auto offer = [&](float v) {
        if (!isnan(v))
            visit(v);
    };
    jitsvc_for_each_pixel(src.width, src.height, [&](int x, int y) {
        if (mask.width > 0 && !(mask.inside(x, y).x > 0))
            return;
        float4 p = src.inside(x, y);
        if (channel == jitsvc_all) {
            offer(p.x);
            if constexpr (Image::channels >= 3)
                offer(p.y), offer(p.z);
        } else {
            offer(channel == jitsvc_red     ? p.x
                  : channel == jitsvc_green ? p.y
                  : channel == jitsvc_blue  ? p.z
                                            : p.w);
        }
    });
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
