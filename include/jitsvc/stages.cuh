/* The bodies of the kernels for pixel and sample services. The host may launch any grid: each body
 * covers its image by striding. A block has 256 threads on a GPU and one on the CPU. */
#pragma once
#include "jitsvc/image.cuh"

namespace jitsvc
{

/* Loads, applies the steps fused into `dst`, and stores. The sizes are equal. The host launches a
 * one-dimensional grid with a block for every 4096 pixels on a GPU and 65536 on the CPU. */
template <class Source, class Target>
__device__ __forceinline__ void run_pixels(const Source &src, const Target &dst)
{
    long long count = (long long)dst.width * dst.height;
    for (long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x; i < count;
         i += (long long)gridDim.x * blockDim.x) {
        int x = (int)(i % dst.width), y = (int)(i / dst.width);
        dst.put(x, y, src.inside(x, y));
    }
}

/* Stores pixel(x, y) all over `dst`. The host launches a one-dimensional grid with a block for
 * every 128 x 8 pixels on a GPU, and for every 8 rows on the CPU. */
template <class Target, class Pixel>
__device__ __forceinline__ void run_samples(const Target &dst, const Pixel &pixel)
{
    long long count = (long long)dst.width * dst.height;
    for (long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x; i < count;
         i += (long long)gridDim.x * blockDim.x) {
        int x = (int)(i % dst.width), y = (int)(i / dst.width);
        dst.put(x, y, pixel(x, y));
    }
}

#if JITSVC_CPU
/* One pixel service over a tile: the loop that the compiler vectorises. */
template <class Pixel>
__device__ __forceinline__ void run_tile(tile &__restrict__ t, int count, const Pixel &pixel)
{
    for (int i = 0; i < count; i++) {
        float4 p = pixel(make_float4(t.x[i], t.y[i], t.z[i], t.w[i]));
        t.x[i] = p.x, t.y[i] = p.y, t.z[i] = p.z, t.w[i] = p.w;
    }
}
#endif

} // namespace jitsvc
