#include "../common/colour.cuh"

/* An enum parameter arrives as the index of its choice. */
enum { MEAN, BT601, BT709 };

__device__ float4 grey(float4 p, int weights)
{
    float red = weights == BT601 ? 0.299f : weights == BT709 ? 0.2126f : 1.0f / 3;
    float green = weights == BT601 ? 0.587f : weights == BT709 ? 0.7152f : 1.0f / 3;
    float blue = weights == BT601 ? 0.114f : weights == BT709 ? 0.0722f : 1.0f / 3;
    float v = jitsvc_weigh_colours(p, red, green, blue);
    return make_float4(v, v, v, p.w);
}
