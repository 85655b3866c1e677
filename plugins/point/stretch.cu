#include "../common/colour.cuh"
#include "../common/tone.cuh"

__device__ float4 stretch(float4 p, float low, float high, bool clip, float out_high)
{
    float least = clip ? 0 : -INFINITY, most = clip ? 1 : INFINITY;
    return jitsvc_map_colours(p, [=](float v) {
        return out_high * jitsvc_clamp(jitsvc_fraction(v, low, high), least, most);
    });
}
