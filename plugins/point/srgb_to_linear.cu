#include "../common/colour.cuh"
#include "../common/tone.cuh"

__device__ float decode(float v)
{
    float curved = jitsvc_power((v + 0.055f) * (1 / 1.055f), 2.4f);
    return v <= 0.04045f ? v * (1 / 12.92f) : curved;
}

__device__ float4 srgb_to_linear(float4 p)
{
    float white = jitsvc::full_scale(), per_white = 1 / white;
    return jitsvc_map_colours(p, [=](float v) { return white * decode(v * per_white); });
}
