__device__ float4 toned(float4 p, float gain, int levels, bool swapped, int mode, float2 two,
                        float3 three, float4 four, const float *list, int count, float fixed,
                        auto extra)
{
    float r = p.x * three.x + two.x * mode + four.x + list[count - 1];
    float g = p.y * three.y + two.y * levels + four.y * four.w + fixed;
    float b = p.z * three.z + four.z + list[0] + extra(p);
    return make_float4(gain * (swapped ? b : r), gain * g, gain * (swapped ? r : b), p.w);
}
