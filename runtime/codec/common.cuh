/* What all the kernels of codec/ use. */
#pragma once
#include "jitsvc/prelude.cuh"

namespace jitsvc::codec
{

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;

constexpr u32 WARP = 32, ALL_LANES = ~0u;

/* Four bytes from any address, in the order that `selector` gives as for __byte_perm(). */
__device__ inline u32 load_word(const u8 *at, u32 selector = 0x3210)
{
    u32 skew = (u32)((u64)at % 4);
    const u32 *words = (const u32 *)(at - skew);
    return __byte_perm(words[0], words[1], selector + 0x1111 * skew);
}

/* The place of the lowest set bit, or `otherwise` if there is none. */
__device__ inline u32 lowest_bit(u64 bits, u32 otherwise)
{
    return bits ? __ffsll((long long)bits) - 1 : otherwise;
}

/* The last of `count` items whose key is at most `value`, or else the first. Keys never fall. */
template <class KeyOf>
__device__ u32 last_at_most(u32 count, u32 value, KeyOf key_of)
{
    u32 first = 0;
    while (count > 1) {
        u32 half = count / 2;
        first += key_of(first + half) <= value ? half : 0;
        count -= half;
    }
    return first;
}

/* The sum of one value from each lane of the warp, up to and with this one. */
template <class T>
__device__ T warp_sum_through(T value)
{
    for (u32 reach = 1; reach < WARP; reach *= 2) {
        T lower = __shfl_up_sync(ALL_LANES, value, reach);
        value += threadIdx.x % WARP >= reach ? lower : 0;
    }
    return value;
}

struct running_sum {
    u32 before, total;
};

/* Adds up one value from each thread of the block, in thread order. It may have fewer than
 * `Threads`. */
template <u32 Threads>
__device__ running_sum block_sum(u32 value, u32 threads = Threads)
{
    __shared__ u32 warp_totals[Threads / WARP];
    u32 lane = threadIdx.x % WARP, warp = threadIdx.x / WARP, through = warp_sum_through(value);
    if (lane == WARP - 1)
        warp_totals[warp] = through;
    __syncthreads();
    running_sum sum = {through - value, 0};
    for (u32 w = 0; w < threads / WARP; w++) {
        sum.before += w < warp ? warp_totals[w] : 0;
        sum.total += warp_totals[w];
    }
    __syncthreads();
    return sum;
}

} // namespace jitsvc::codec
