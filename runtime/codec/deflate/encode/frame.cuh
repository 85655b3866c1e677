/* The second kernel: wraps each deflate block as its file needs, and packs them end to end. */
#pragma once
#include "codec/deflate/encode/crc.cuh"

namespace jitsvc::codec
{

constexpr u32 IDAT = 0x49444154;

__device__ inline void put_big_endian(u8 *to, u32 value)
{
    for (u32 i = 0; i < 4; i++)
        to[i] = (u8)(value >> (24 - 8 * i));
}

__device__ inline void put_little_endian(u8 *to, u32 value)
{
    for (u32 i = 0; i < 4; i++)
        to[i] = (u8)(value >> 8 * i);
}

/* The CRC-32 of the stream that `seg` closes, whose bytes are the samples as they lie. Parts count
 * back from the end, so that only the first can be short. */
__device__ inline u32 stream_crc(const encode_job &job, const segment &seg)
{
    static_assert(SEGMENT_BYTES / CRC_PIECE_BYTES < CRC_MAX_PIECES, "CRC_POWERS reaches so far");
    const u8 *samples = job.samples + seg.strip_row * job.row_bytes;
    u32 crc = 0, bytes = seg.bytes;
#pragma unroll 1
    for (u64 at = 0; at < seg.strip_bytes; at += bytes, bytes = SEGMENT_BYTES) {
        crc = crc_product(crc, CRC_POWERS.after_pieces[SEGMENT_BYTES / CRC_PIECE_BYTES]) ^
              block_crc(samples + at, bytes);
        __syncthreads(); /* the next call overwrites the sum */
    }
    return crc;
}

/* The Adler-32 of the stream that `seg` closes. */
__device__ inline u32 stream_adler(const encode_job &job, const segment &seg)
{
    u32 low = 0, high = 0;
    for (u64 i = seg.index - seg.offset / SEGMENT_BYTES + threadIdx.x; i <= seg.index;
         i += FRAME_THREADS) {
        low = (low + job.records[i].adler_low) % ADLER_MODULUS;
        high = (high + job.records[i].adler_high) % ADLER_MODULUS;
    }
    /* The low sum starts at 1, which the high sum takes in once per byte. */
    low = (block_sum<FRAME_THREADS>(low).total + 1) % ADLER_MODULUS;
    high = (u32)((block_sum<FRAME_THREADS>(high).total + seg.strip_bytes) % ADLER_MODULUS);
    return high << 16 | low;
}

__device__ inline u32 output_offset(const encode_job &job)
{
    u32 bytes = 0;
    for (u32 i = threadIdx.x; i < blockIdx.x; i += FRAME_THREADS)
        bytes += job.records[job.first_segment + i].bytes;
    return block_sum<FRAME_THREADS>(bytes).total;
}

/* Stores whole words, since `to` may lie across the bus. */
__device__ inline void block_copy(u8 *to, const u8 *from, u32 bytes)
{
    const u32 t = threadIdx.x;
    u32 head = min((u32)(-(u64)to % 4), bytes), words = (bytes - head) / 4, tail = head + 4 * words;
    if (t < head)
        to[t] = from[t];
    if (tail + t < bytes)
        to[tail + t] = from[tail + t];
#pragma unroll 4
    for (u32 i = t; i < words; i += FRAME_THREADS)
        ((u32 *)(to + head))[i] = load_word(from + head + 4 * i);
}

__device__ inline void frame_segment(const encode_job &job)
{
    const segment seg(job);
    u32 bytes = job.records[seg.index].bytes, offset = output_offset(job);
    u32 checksum = !seg.closes_stream() ? 0
                   : job.gzip           ? stream_crc(job, seg)
                                        : stream_adler(job, seg);
    u8 *data = slot_data(job), *start = data - seg.bytes_before(job), *end = start + bytes;
    if (threadIdx.x == 0 && job.gzip) {
        if (seg.opens_stream()) {
            put_big_endian(start, 0x1f8b0800); /* deflate, with no flags */
            put_big_endian(start + 4, 0);      /* no time */
            start[8] = 4, start[9] = 0xff;     /* the fastest level, on an unknown system */
        }
        if (seg.closes_stream()) {
            put_little_endian(end - GZIP_TRAILER_BYTES, checksum);
            put_little_endian(end - 4, (u32)seg.strip_bytes);
        }
    } else if (threadIdx.x == 0) {
        if (seg.opens_stream()) /* deflate with a 32 KB window, at its fastest level */
            data[-2] = 0x78, data[-1] = 0x01;
        if (seg.closes_stream())
            put_big_endian(end - seg.bytes_after(job), checksum);
        if (job.png) {
            put_big_endian(start, bytes - IDAT_HEADER_BYTES - CHECKSUM_BYTES);
            put_big_endian(start + 4, IDAT);
        }
    }
    if (job.png) {
        u32 crc = block_crc(start + 4, bytes - 4 - CHECKSUM_BYTES);
        if (threadIdx.x == 0)
            put_big_endian(end - CHECKSUM_BYTES, crc);
    }
    __syncthreads();
    block_copy(job.output + offset, start, bytes);
}

} // namespace jitsvc::codec
