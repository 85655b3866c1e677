__global__ void square(const float2 *spectrum, float *squares, long long count)
{
    long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count)
        squares[i] = spectrum[i].x * spectrum[i].x + spectrum[i].y * spectrum[i].y;
}
