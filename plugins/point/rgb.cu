/* Grey already arrives in all three colours: the manifest's `channels` does the work. */
__device__ float4 rgb(float4 p)
{
    return p;
}
