/* This is a comment in the source. */
__device__ float4 lifted(float4 p, float factor, float (*curve)(float))
{
    return make_float4(curve(p.x * factor + lift), curve(p.y * factor + lift),
                       curve(p.z * factor + lift), p.w);
}
