/* Where a block's segment lies. */
#pragma once
#include "codec/deflate/encode/job.cuh"
#include "codec/deflate/zlib.cuh"

namespace jitsvc::codec
{

constexpr u32 IDAT_HEADER_BYTES = 8;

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
        return job.png * IDAT_HEADER_BYTES +
               opens_stream() * (job.gzip ? GZIP_HEADER_BYTES : ZLIB_HEADER_BYTES);
    }
    __device__ u32 bytes_after(const encode_job &job) const
    {
        return job.png * CHECKSUM_BYTES +
               closes_stream() * (job.gzip ? GZIP_TRAILER_BYTES : CHECKSUM_BYTES);
    }
};

template <void Kernel(const encode_job &)>
__device__ void for_own_page(const encode_launch &launch)
{
    const encode_job &job = launch.pages[blockIdx.y];
    if (blockIdx.x < job.block_count)
        Kernel(job);
}

/* Where the block's deflate data starts. */
__device__ inline u8 *slot_data(const encode_job &job)
{
    return job.slots + (u64)blockIdx.x * SLOT_BYTES + SLOT_HEADROOM;
}

} // namespace jitsvc::codec
