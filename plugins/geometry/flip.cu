enum { HORIZONTAL, VERTICAL, BOTH };

__device__ float4 flip(const auto &src, int x, int y, int direction)
{
    return src.at(direction == VERTICAL ? x : src.width - 1 - x,
                  direction == HORIZONTAL ? y : src.height - 1 - y);
}
