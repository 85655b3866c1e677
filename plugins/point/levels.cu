#include "../common/colour.cuh"
#include "../common/tone.cuh"

__device__ float4 levels(float4 p, float low, float high, float gamma, float out_low,
                         float out_high)
{
    return jitsvc_map_colours(p, [=](float v) {
        float t = jitsvc_clamp(jitsvc_fraction(v, low, high), 0, 1);
        return out_low + (out_high - out_low) * jitsvc_power(t, 1 / gamma);
    });
}
