/* PNG's five row filters, on four bytes at a time. */
#pragma once
#include "codec/common.cuh"

namespace jitsvc::codec
{

enum png_filter : u32 { NONE, SUB, UP, AVERAGE, PAETH, FILTER_COUNT };

__device__ inline u32 select_bytes(u32 mask, u32 where_set, u32 elsewhere)
{
    return (where_set & mask) | (elsewhere & ~mask);
}

/* Of the three, the nearest to left + above - corner. The corner can be that only if it lies
 * between the other two, and its distance is then the difference of theirs. */
__device__ inline u32 paeth(u32 left, u32 above, u32 corner)
{
    u32 off_left = __vabsdiffu4(above, corner), off_above = __vabsdiffu4(left, corner);
    u32 off_corner = __vabsdiffu4(off_left, off_above);
    u32 left_wins = __vcmpleu4(off_left, off_above);
    u32 corner_loses = __vcmpleu4(__vabsdiffu4(left, above), off_corner) |
                       __vcmpleu4(select_bytes(left_wins, off_left, off_above), off_corner);
    return select_bytes(corner_loses, select_bytes(left_wins, left, above), corner);
}

__device__ inline u32 predict(u32 filter, u32 left, u32 above, u32 corner)
{
    u32 guess = paeth(left, above, corner);
    guess = filter == AVERAGE ? __vhaddu4(left, above) : guess;
    guess = filter == UP ? above : guess;
    guess = filter == SUB ? left : guess;
    return filter == NONE ? 0 : guess;
}

} // namespace jitsvc::codec
