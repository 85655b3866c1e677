/* An ordinary CUDA kernel. Its parameters are the `args` of its pass in the manifest. */
__global__ void NAME(auto src, auto dst, float gain)
{
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= src.width || y >= src.height)
        return;
    float4 p = src.at(x, y);
    dst.put(x, y, make_float4(p.x * gain, p.y * gain, p.z * gain, p.w));
}
