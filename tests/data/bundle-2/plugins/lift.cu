__device__ float4 lift(float4 p, float by)
{
    return {p.x + by, p.y + by, p.z + by, p.w};
}
