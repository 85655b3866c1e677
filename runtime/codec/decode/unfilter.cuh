/* The last kernel: undoes the row filters in place. A pixel needs the one to its left and those
 * above, so the work moves as a wave. A warp takes a band of rows, each lane one pixel behind the
 * lane above, and each band follows the one above it. Pixels of over four bytes are two halves that
 * have nothing to do with each other, and get a warp each. */
#pragma once
#include "codec/decode/job.cuh"
#include "codec/predict.cuh"

namespace jitsvc::codec
{

static_assert(BAND_ROWS == WARP, "a lane takes a row");

class band
{
  public:
    /* Tickets go out in the order that warps start, so the one waited for is always running. */
    __device__ band(const decode_job &job, u32 ticket) : job(job), ticket(ticket)
    {
        halves = job.pixel_bytes > 4 ? 2 : 1;
        top = ticket / halves * BAND_ROWS;
        first_byte = ticket % halves * 4;
        bytes = min(job.pixel_bytes - first_byte, 4u);
    }

    __device__ void unfilter()
    {
        /* Row r of tile k starts at pixel WARP * k - r. The extra column avoids bank conflicts. */
        __shared__ u32 tile[BAND_ROWS][WARP + 1], row_above[WARP];
        const u32 lane = threadIdx.x, tiles = (job.width + 2 * WARP - 2) / WARP;
        const u32 filter = top + lane < job.height ? job.filters[top + lane] : (u32)NONE;
        u32 left = 0, corner = 0;
        for (u32 k = 0; k < tiles; k++) {
#pragma unroll 16
            for (u32 r = 0; r < BAND_ROWS; r++) {
                const u8 *from = pixel(WARP * k - r + lane, top + r);
                tile[r][lane] = from ? load_word(from) : 0;
            }
            row_above[lane] = top ? await_above(min(k + 2, tiles), WARP * k + lane) : 0;
            __syncwarp();
            /* Left of the image everything is zero, and stays so. */
#pragma unroll 4
            for (u32 i = 0; i < WARP; i++) {
                u32 above = __shfl_up_sync(ALL_LANES, left, 1);
                above = lane == 0 ? row_above[i] : above;
                tile[lane][i] = left = __vadd4(tile[lane][i], predict(filter, left, above, corner));
                corner = above;
            }
            __syncwarp();
#pragma unroll 4
            for (u32 r = 0; r < BAND_ROWS; r++)
                store(pixel(WARP * k - r + lane, top + r), tile[r][lane]);
            __threadfence();
            __syncwarp();
            if (lane == 0)
                atomicExch(&job.progress[1 + ticket], k + 1);
        }
    }

  private:
    const decode_job &job;
    u32 ticket, halves, top, first_byte, bytes;

    /* This warp's half of it, or null outside the image. */
    __device__ u8 *pixel(u32 x, u32 y) const
    {
        bool inside = x < job.width && y < job.height;
        return inside ? job.samples + ((y * job.width + x) * job.pixel_bytes + first_byte)
                      : nullptr;
    }

    __device__ void store(u8 *to, u32 value) const
    {
#pragma unroll
        for (u32 i = 0; i < 4; i++)
            if (to && i < bytes)
                to[i] = (u8)(value >> 8 * i);
    }

    /* Pixel `x` of the last row of the band above, once that band has done `tiles`. */
    __device__ u32 await_above(u32 tiles, u32 x) const
    {
        const volatile u32 *done = &job.progress[1 + ticket - halves];
        while (*done < tiles)
            __nanosleep(100);
        __threadfence();
        const volatile u8 *from = pixel(x, top - 1);
        u32 value = 0;
#pragma unroll
        for (u32 i = 0; i < 4; i++)
            value |= from && i < bytes ? (u32)from[i] << 8 * i : 0;
        return value;
    }
};

__device__ inline void unfilter_band(const decode_job &job)
{
    u32 ticket = threadIdx.x == 0 ? atomicAdd(job.progress, 1u) : 0;
    band(job, __shfl_sync(ALL_LANES, ticket, 0)).unfilter();
}

} // namespace jitsvc::codec
