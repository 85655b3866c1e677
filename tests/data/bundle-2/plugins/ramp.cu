__device__ float4 ramp(const auto &src, int x, int y)
{
    return make_float4(src.at(x, y).x + x, 0, 0, 1);
}
