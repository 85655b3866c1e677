#include "../common/colour.cuh"

__device__ float4 threshold(float4 p, float level, float out_high)
{
    return jitsvc_map_colours(p, [=](float v) { return v > level ? out_high : 0.0f; });
}
