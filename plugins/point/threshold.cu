#include "../common/colour.cuh"

__device__ float4 threshold(float4 p, float level)
{
    float white = jitsvc::full_scale();
    return jitsvc_map_colours(p, [=](float v) { return v > level ? white : 0.0f; });
}
