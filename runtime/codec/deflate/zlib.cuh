/* The numbers of zlib (RFC 1950), deflate (RFC 1951) and gzip (RFC 1952). */
#pragma once
#include "codec/common.cuh"

namespace jitsvc::codec
{

constexpr u32 ZLIB_HEADER_BYTES = 2, CHECKSUM_BYTES = 4, ADLER_MODULUS = 65521;
constexpr u32 GZIP_HEADER_BYTES = 10, GZIP_TRAILER_BYTES = 8;

constexpr u32 END_OF_BLOCK = 256, FIRST_LENGTH_SYMBOL = 257, MAX_SYMBOLS = 286;
constexpr u32 DISTANCE_SYMBOLS = 30, MAX_CODE_BITS = 15, MIN_MATCH = 3, MAX_MATCH = 258;

/* A block header's own alphabet: the lengths 0 to 15, and three kinds of run. */
constexpr u32 REPEAT_LENGTH = 16, FEW_ZEROS = 17, MANY_ZEROS = 18, HEADER_SYMBOLS = 19;
constexpr u32 HEADER_CODE_BITS = 7;

/* The header lists the lengths of its own code in the order 16, 17, 18, 0, 8, 7, 9 ... 1, 15. */
__device__ inline u32 listed_header_symbol(u32 place)
{
    if (place < 4)
        return (REPEAT_LENGTH + place) % HEADER_SYMBOLS;
    return place % 2 ? 9 - place / 2 : 6 + place / 2;
}

} // namespace jitsvc::codec
