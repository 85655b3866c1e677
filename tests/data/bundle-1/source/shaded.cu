__global__ void shaded(auto src, const float *shade, auto dst, int columns)
{
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= src.width || y >= src.height)
        return;
    float4 p = src.at(x, y);
    float k = shade[y * columns + x];
    dst.put(x, y, make_float4(p.x * k, p.y * k, p.z * k, p.w));
}
