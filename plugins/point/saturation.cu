__device__ float4 saturation(float4 p, float amount)
{
    /* mean + amount * (v - mean), arranged so that an amount of 1 changes nothing at all. */
    float base = (p.x + p.y + p.z) * ((1 - amount) / 3);
    return make_float4(base + amount * p.x, base + amount * p.y, base + amount * p.z, p.w);
}
