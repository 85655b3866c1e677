#include "../common/colour.cuh"
#include "../common/tone.cuh"

__device__ float encode(float v)
{
    float curved = 1.055f * jitsvc_power(v, 1 / 2.4f) - 0.055f;
    return v <= 0.0031308f ? v * 12.92f : curved;
}

__device__ float4 linear_to_srgb(float4 p)
{
    float white = jitsvc::full_scale(), per_white = 1 / white;
    return jitsvc_map_colours(p, [=](float v) { return white * encode(v * per_white); });
}
