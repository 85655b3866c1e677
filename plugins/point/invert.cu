__device__ float4 invert(float4 p)
{
    float white = jitsvc::full_scale();
    return make_float4(white - p.x, white - p.y, white - p.z, p.w);
}
