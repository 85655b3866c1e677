extern "C" __device__ float square(float v)
{
    return v * v;
}
