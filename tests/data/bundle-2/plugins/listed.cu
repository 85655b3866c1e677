__global__ void gather(cudaTextureObject_t src, int w, int h, double level, float *value,
                       int *found)
{
    for (int i = 0; i < w * h; i++)
        if (float v = tex2D<float>(src, i % w, i / w); v > level)
            value[(*found)++] = v;
}

/* Counts each value's binary digits, one in each pass. */
__global__ void halve(const float *value, int found, int *halvings, int *changed)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < found && (int)value[i] >> halvings[i])
        halvings[i]++, *changed = 1;
}
