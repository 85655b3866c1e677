/* xxhash.h picks its instructions by the macros that this sets, which Clang's pragma does not. */
#if defined(__x86_64__) && !defined(__clang__)
#pragma GCC target("avx2")
#endif

#include "base/file_hash_avx2.h"

void file_hash_update_avx2(XXH3_state_t *state, const void *data, size_t bytes)
{
    XXH3_128bits_update(state, data, bytes);
}
