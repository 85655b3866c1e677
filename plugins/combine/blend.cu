__device__ float4 blend(const auto &src, const auto &other, int x, int y, float amount)
{
    float4 p = src.at(x, y), q = other.at(x, y);
    auto mix = [=](float a, float b) { return (1 - amount) * a + amount * b; };
    return make_float4(mix(p.x, q.x), mix(p.y, q.y), mix(p.z, q.z), mix(p.w, q.w));
}
