struct volume {
    const float *data;
    int depth, pixels;
};

/* Numbers each pixel by the plane in which it is greatest. */
__global__ void deepest(volume v, int *dst, long long first)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x, best = 0;
    if (i >= v.pixels)
        return;
    for (int z = 1; z < v.depth; z++)
        best = v.data[z * v.pixels + i] > v.data[best * v.pixels + i] ? z : best;
    dst[i] = first + STEP * best;
}
