/* XXH3 compiled a second time, for processors on which it then runs twice as fast. */
#ifndef BASE_FILE_HASH_AVX2_H
#define BASE_FILE_HASH_AVX2_H

#ifndef __clang_analyzer__
#define XXH_INLINE_ALL /* no library to ship */
#endif
#define XXH_STATIC_LINKING_ONLY
#include <xxhash.h>

/* On x86-64, only for a processor that has AVX2. */
void file_hash_update_avx2(XXH3_state_t *state, const void *data, size_t bytes);

#endif
