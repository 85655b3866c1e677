/* Kernels as people write them for nvcc. One is bound by memory, one by shared memory, and one by
 * division and the maths library. */

extern "C" __global__ void scale(const float *in, float *out, int width, int height, float gain)
{
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x < width && y < height)
        out[y * width + x] = gain * in[y * width + x] + 1;
}

/* A square matrix times itself. Its side is a multiple of 16. */
extern "C" __global__ void product(const float *in, float *out, int width, int height, float gain)
{
    __shared__ float rows[16][16], columns[16][16];
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    float sum = 0;
    for (int at = 0; at < height; at += 16) {
        rows[threadIdx.y][threadIdx.x] = in[y * width + at + threadIdx.x];
        columns[threadIdx.y][threadIdx.x] = in[(at + threadIdx.y) * width + x];
        __syncthreads();
        for (int k = 0; k < 16; k++)
            sum += rows[threadIdx.y][k] * columns[k][threadIdx.x];
        __syncthreads();
    }
    out[y * width + x] = gain * sum;
}

extern "C" __global__ void series(const float *in, float *out, int width, int height, float gain)
{
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height)
        return;
    float v = in[y * width + x], sum = 0;
    for (int k = 1; k <= 16; k++)
        sum += expf(-v * k) / sqrtf(v + k) + logf(v + k);
    out[y * width + x] = gain * sum;
}
