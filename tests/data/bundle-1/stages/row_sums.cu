__global__ void row_sums(const short *src, int *sums, long long length)
{
    extern __shared__ int part[];
    part[threadIdx.x] = 0;
    for (long long i = threadIdx.x; i < length; i += 32)
        part[threadIdx.x] += src[blockIdx.x * length + i];
    __syncthreads();
    atomicAdd(&sums[blockIdx.x], part[31 - threadIdx.x]);
}
