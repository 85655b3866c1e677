#include "../common/colour.cuh"
#include "../common/tone.cuh"

__device__ float4 clamp(float4 p, float low, float high)
{
    return jitsvc_map_colours(p, [=](float v) { return jitsvc_clamp(v, low, high); });
}
