/* The hash of a file's content, which can be taken while the file is written. Journals store it, so
 * it is the same in every release: the XXH3-128 of all but the head, followed by the head. */
#ifndef BASE_FILE_HASH_H
#define BASE_FILE_HASH_H

#include "base/hash.h"

enum { FILE_HEAD_BYTES = 16 }; /* a TIFF's header is written last */

typedef struct file_hash file_hash;

file_hash *file_hash_begin(void);
/* Pieces come in order, but for those within the head. What they pass over counts as zeros. */
void file_hash_add(file_hash *hash, uint64_t offset, const void *data, size_t bytes);
/* Releases `hash`. NULL gives zero. */
digest file_hash_end(file_hash *hash);

#endif
