#include "base/hash.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#ifndef __clang_analyzer__
#define XXH_INLINE_ALL /* no library to ship */
#endif
#include <xxhash.h>

digest hash_bytes(const void *data, size_t bytes)
{
    XXH128_hash_t sum = XXH3_128bits(data, bytes);
    return (digest){sum.low64, sum.high64};
}

void hash_add(digest *sum, const void *data, size_t bytes)
{
    digest pair[2] = {*sum, hash_bytes(data, bytes)};
    *sum = hash_bytes(pair, sizeof pair);
}

void hash_add_text(digest *sum, const char *text)
{
    hash_add(sum, text, text ? strlen(text) : 0);
}

bool digest_equal(digest a, digest b)
{
    return a.low == b.low && a.high == b.high;
}

digest_text digest_hex(digest value)
{
    digest_text hex;
    snprintf(hex.text, sizeof hex.text, "%016" PRIx64 "%016" PRIx64, value.high, value.low);
    return hex;
}
