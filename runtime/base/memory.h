/* Memory for bookkeeping: names, lists and generated text. These calls abort when memory runs out.
 * Where a size comes from a user's data, use malloc() or reserve the memory first, and return
 * JITSVC_ERR_MEMORY. */
#ifndef BASE_MEMORY_H
#define BASE_MEMORY_H

#include "base/error.h"

#include <stdbool.h>
#include <stddef.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* Release these with free(). */
void *mem_alloc(size_t bytes) __attribute__((returns_nonnull)); /* zeroed */
void *mem_resize(void *old, size_t bytes) __attribute__((returns_nonnull));
char *mem_string(const char *text) __attribute__((returns_nonnull));
char *mem_format(const char *format, ...) PRINTF_LIKE(1) __attribute__((returns_nonnull));

enum { MEM_HUGE_PAGE_BYTES = 2 << 20 };

/* Asks for huge pages if the block is large, since a page fault for every 4 KB costs more than a
 * step does. Linux keeps only those that are written before they are read. Returns `memory`, which
 * may be NULL. */
void *mem_prefer_huge(void *memory, size_t bytes);

/* Many allocations with one lifetime. Starts zeroed; for one thread at a time. */
typedef struct {
    struct arena_block *newest;
    bool ran_out; /* an arena_reserve() has failed */
} arena;

/* Makes sure that the next allocation can have `bytes`. Returns false if memory has run out. */
bool arena_reserve(arena *a, size_t bytes);
void *arena_alloc(arena *a, size_t bytes) __attribute__((returns_nonnull)); /* zeroed */
void *arena_copy(arena *a, const void *data, size_t bytes);                 /* followed by a NUL */
char *arena_string(arena *a, const char *text);
char *arena_format(arena *a, const char *format, ...) PRINTF_LIKE(2);
/* Moves a malloc'd string into the arena; NULL gives "". */
char *arena_take(arena *a, char *text);
void arena_free(arena *a); /* leaves it empty and usable */

/* Appends a zeroed element to the array `items` of `count` elements and yields its address. The
 * array starts as NULL, may move, and must grow only this way. With a NULL arena it is on the heap
 * and the caller frees it. */
#define PUSH(a, items, count)                                                                      \
    ((items) = array_grow(a, (void *)(items), count, sizeof *(items)), &(items)[(count)++])
/* Makes sure that the arena's next PUSH() to this array succeeds, or yields false. */
#define RESERVE_PUSH(a, items, count)                                                              \
    (((count) & ((count)-1)) != 0 || arena_reserve(a, 2 * (count) * sizeof *(items)))
void *array_grow(arena *a, void *items, size_t count, size_t item_bytes)
    __attribute__((returns_nonnull));

#endif
