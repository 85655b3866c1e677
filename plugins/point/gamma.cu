#include "../common/colour.cuh"
#include "../common/tone.cuh"

__device__ float4 gamma(float4 p, float gamma)
{
    float white = jitsvc::full_scale(), per_white = 1 / white, exponent = 1 / gamma;
    return jitsvc_map_colours(
        p, [=](float v) { return white * jitsvc_power(v * per_white, exponent); });
}
