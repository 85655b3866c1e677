__device__ float4 halved(const auto &src, const auto &other, int x, int y, int first)
{
    return other.width > 0 ? other.at(x, y) : src.at(2 * x + first, y);
}
