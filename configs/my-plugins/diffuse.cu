__global__ void load(const float *start, float *heat, float *spare, int rows, int columns)
{
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= columns || y >= rows)
        return;
    size_t i = (size_t)y * columns + x;
    heat[i] = spare[i] = start[i];
}

/* Reading neighbours is why `from` and `to` must be different buffers. */
__global__ void flow(float *from, float *to, int rows, int columns, float rate)
{
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= columns || y >= rows)
        return;
    auto at = [=](int right, int down) {
        return from[(size_t)((y + down + rows) % rows) * columns + (x + right + columns) % columns];
    };
    float inflow = at(-1, 0) + at(1, 0) + at(0, -1) + at(0, 1) - 4 * at(0, 0);
    to[(size_t)y * columns + x] = at(0, 0) + rate * inflow;
}
