/* Called once for each pixel. x, y, z and w are red, green, blue and alpha, with full scale at 1.
 * There is no need to clamp: that happens once, when an integer image is written. */
__device__ float4 NAME(float4 p, float amount)
{
    return make_float4(p.x * (1.0f + amount), p.y, p.z * (1.0f - amount), p.w);
}
