#include "base/file_hash.h"

#include "base/file_hash_avx2.h"

#include <stdlib.h>

struct file_hash {
    XXH3_state_t body;
    uint64_t end; /* of what `body` has seen */
    char head[FILE_HEAD_BYTES];
};

file_hash *file_hash_begin(void)
{
    file_hash *hash = aligned_alloc(_Alignof(file_hash), sizeof *hash);
    if (!hash)
        abort(); /* as mem_alloc() does */
    *hash = (file_hash){.end = FILE_HEAD_BYTES};
    XXH3_128bits_reset(&hash->body);
    return hash;
}

static void extend(file_hash *hash, const void *data, size_t bytes)
{
    hash->end += bytes;
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2")) {
        file_hash_update_avx2(&hash->body, data, bytes);
        return;
    }
#endif
    XXH3_128bits_update(&hash->body, data, bytes);
}

void file_hash_add(file_hash *hash, uint64_t offset, const void *data, size_t bytes)
{
    size_t in_head = 0;
    for (; in_head < bytes && offset + in_head < FILE_HEAD_BYTES; in_head++)
        hash->head[offset + in_head] = ((const char *)data)[in_head];
    if (in_head == bytes)
        return;
    while (hash->end < offset)
        extend(hash, "", 1);
    extend(hash, (const char *)data + in_head, bytes - in_head);
}

digest file_hash_end(file_hash *hash)
{
    if (!hash)
        return (digest){0};
    extend(hash, hash->head, sizeof hash->head);
    XXH128_hash_t sum = XXH3_128bits_digest(&hash->body);
    free(hash);
    return (digest){sum.low64, sum.high64};
}
