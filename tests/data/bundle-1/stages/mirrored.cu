__global__ void left_to_right(auto src, auto turned)
{
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x < src.width && y < src.height)
        turned.put(x, y, src.at(src.width - 1 - x, y));
}

__global__ void top_to_bottom(auto turned, auto dst)
{
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x < dst.width && y < dst.height)
        dst.put(x, y, turned.at(x, dst.height - 1 - y));
}
