__device__ float4 dim(float4 p, float factor)
{
    return make_float4(p.x * factor, p.y * factor, p.z * factor, p.w);
}
