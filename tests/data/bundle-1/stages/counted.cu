__device__ int calls = 10;

__global__ void start(const double *sums, double *total, int count)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count)
        total[i] = sums[i] / 1e7;
    if (i == 0)
        calls++;
}

__global__ void advance(double *from, double *to, int count, int iteration)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count)
        to[i] = from[i] / 2 + (double)iteration / calls;
}
