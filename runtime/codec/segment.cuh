/* Where a block's segment lies, and what all the encoder's kernels use. */
#pragma once
#include "codec/job.cuh"
#include "jitsvc/prelude.cuh"

namespace jitsvc::codec
{

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;

constexpr u32 WARP = 32, ALL_LANES = ~0u;
constexpr u32 ADLER_MODULUS = 65521;
constexpr u32 ZLIB_HEADER_BYTES = 2, CHECKSUM_BYTES = 4, IDAT_HEADER_BYTES = 8;

struct segment {
    u64 index;       /* in the image */
    u64 strip_row;   /* the first row of its strip */
    u64 strip_bytes; /* filtered */
    u64 offset;      /* in the strip */
    u32 bytes;
    u32 stride; /* of filtered rows */

    __device__ explicit segment(const encode_job &job)
    {
        index = job.first_segment + blockIdx.x * job.segment_step;
        stride = job.row_bytes + job.png;
        strip_row = index / job.strip_segments * job.strip_rows;
        strip_bytes = min(job.strip_rows, job.height - strip_row) * stride;
        offset = index % job.strip_segments * SEGMENT_BYTES;
        bytes = (u32)min(strip_bytes - offset, (u64)SEGMENT_BYTES);
    }
    __device__ bool opens_stream() const
    {
        return offset == 0;
    }
    __device__ bool closes_stream() const
    {
        return offset + bytes == strip_bytes;
    }
    __device__ u32 bytes_before(const encode_job &job) const
    {
        return job.png * IDAT_HEADER_BYTES + opens_stream() * ZLIB_HEADER_BYTES;
    }
    __device__ u32 bytes_after(const encode_job &job) const
    {
        return (job.png + closes_stream()) * CHECKSUM_BYTES;
    }
};

/* Where the block's deflate data starts. */
__device__ inline u8 *slot_data(const encode_job &job)
{
    return job.slots + (u64)blockIdx.x * SLOT_BYTES + SLOT_HEADROOM;
}

struct running_sum {
    u32 before, total;
};

/* Adds up one value from each thread of the block, in thread order. */
template <u32 Threads>
__device__ running_sum block_sum(u32 value)
{
    __shared__ u32 warp_totals[Threads / WARP];
    u32 lane = threadIdx.x % WARP, warp = threadIdx.x / WARP, through = value;
    for (u32 reach = 1; reach < WARP; reach *= 2) {
        u32 lower = __shfl_up_sync(ALL_LANES, through, reach);
        through += lane >= reach ? lower : 0;
    }
    if (lane == WARP - 1)
        warp_totals[warp] = through;
    __syncthreads();
    running_sum sum = {through - value, 0};
    for (u32 w = 0; w < Threads / WARP; w++) {
        sum.before += w < warp ? warp_totals[w] : 0;
        sum.total += warp_totals[w];
    }
    __syncthreads();
    return sum;
}

} // namespace jitsvc::codec
