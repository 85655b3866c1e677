/* Each thread turns its span into literals and matches. A match repeats the byte or the pixel
 * before it: after filtering, a search of the whole window saves only a few per cent of a photo. */
#pragma once
#include "codec/filter.cuh"

namespace jitsvc::codec
{

static_assert(SPAN_BYTES == 64, "a span has one bit of a 64-bit mask per byte");

/* A token is a literal byte, or one of these plus a match's length less one. */
constexpr u32 BYTE_MATCH = 256, PIXEL_MATCH = BYTE_MATCH + SPAN_BYTES;
constexpr u32 TOKEN_COUNT = PIXEL_MATCH + SPAN_BYTES;
/* Neighbouring spans that are all one match merge into the token of the unused length 1. */
constexpr u32 MERGED_SPANS = 4;

__device__ inline u32 match_length(u32 token)
{
    u32 length = token % SPAN_BYTES + 1;
    return length == 1 ? MERGED_SPANS * SPAN_BYTES : length;
}

__device__ inline u64 low_bits(u32 count)
{
    return count < 64 ? (1ull << count) - 1 : ~0ull;
}

/* The place of the lowest set bit, or `otherwise` if there is none. */
__device__ inline u32 lowest_bit(u64 bits, u32 otherwise)
{
    return bits ? __ffsll((long long)bits) - 1 : otherwise;
}

/* One bit for each of the four bytes, set where it is zero. */
__device__ inline u32 zero_bytes(u32 word)
{
    u32 tops = ~(((word & 0x7f7f7f7f) + 0x7f7f7f7f) | word) & 0x80808080;
    return tops * 0x00204081 >> 28;
}

/* Bit i says that byte i of the thread's span equals the one `distance` (1 to 8) before it. */
__device__ inline u64 repeating_bytes(const spans &all, u32 distance)
{
    const u32 t = threadIdx.x;
    u64 before =
        t ? (u64)all.words[t - 1][SPAN_WORDS - 1] << 32 | all.words[t - 1][SPAN_WORDS - 2] : 0;
    u64 mask = 0;
#pragma unroll 4
    for (u32 w = 0; w < SPAN_WORDS; w++) {
        u32 word = all.words[t][w];
        u64 through = (u64)word << 32 | before >> 32;
        u32 earlier = (u32)((distance > 4 ? before : through) >> (64 - 8 * distance) % 32);
        mask |= (u64)zero_bytes(word ^ earlier) << 4 * w;
        before = through;
    }
    return t ? mask : mask & ~low_bits(distance);
}

/* Where at least four bits in a row start. Shorter matches cost more than their literals. */
__device__ inline u64 match_starts(u64 repeating)
{
    repeating &= repeating >> 1;
    return repeating & repeating >> 2;
}

class span_tokens
{
  public:
    const u8 *bytes;
    u32 size;

    /* The whole block must do this together. */
    __device__ span_tokens(const spans &all, const segment &seg, u32 pixel_bytes)
    {
        bytes = (const u8 *)all.words[threadIdx.x];
        size = min(seg.bytes - min(seg.bytes, threadIdx.x * SPAN_BYTES), SPAN_BYTES);
        starts = low_bits(size);
        u64 same_byte = repeating_bytes(all, 1) & starts;
        u64 same_pixel = pixel_bytes > 1 ? repeating_bytes(all, pixel_bytes) & starts : 0;
        bool all_bytes = whole_group(same_byte), all_pixels = whole_group(same_pixel);
        if (all_bytes || all_pixels) {
            merged = true;
            starts = threadIdx.x % MERGED_SPANS == 0;
            of_pixels = !all_bytes;
        } else {
            take_matches(same_byte, same_pixel);
        }
    }

    template <class Visit>
    __device__ void each(Visit visit) const
    {
        u32 at = 0;
        for (u64 left = starts; left;) {
            left &= left - 1;
            u32 next = lowest_bit(left, size), length = next - at;
            u32 match =
                (of_pixels >> at & 1 ? PIXEL_MATCH : BYTE_MATCH) + (merged ? 0 : length - 1);
            visit(length == 1 ? bytes[at] : match);
            at = next;
        }
    }

  private:
    u64 starts;        /* of tokens; each lasts until the next */
    u64 of_pixels = 0; /* the starts of those matches that repeat a pixel */
    bool merged = false;

    static __device__ bool whole_group(u64 repeating)
    {
        u32 whole = __ballot_sync(ALL_LANES, repeating == ~0ull);
        u32 first_lane = threadIdx.x % WARP / MERGED_SPANS * MERGED_SPANS;
        return (~whole >> first_lane & low_bits(MERGED_SPANS)) == 0;
    }

    /* Greedily, the longer of the two kinds. */
    __device__ void take_matches(u64 same_byte, u64 same_pixel)
    {
        for (u64 possible = match_starts(same_byte) | match_starts(same_pixel); possible;) {
            u32 at = lowest_bit(possible, 0);
            u32 byte_length = lowest_bit(~(same_byte >> at), SPAN_BYTES);
            u32 pixel_length = lowest_bit(~(same_pixel >> at), SPAN_BYTES);
            u64 through = low_bits(at + max(byte_length, pixel_length));
            of_pixels |= (u64)(pixel_length > byte_length) << at;
            starts &= ~through | low_bits(at + 1);
            possible &= ~through;
        }
    }
};

} // namespace jitsvc::codec
