#include "base/memory.h"

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { ARENA_BLOCK_BYTES = 8192, ARENA_ALIGN_BYTES = 16 };

struct arena_block {
    struct arena_block *older;
    size_t used, capacity;
    _Alignas(ARENA_ALIGN_BYTES) char data[];
};

static void *or_abort(void *memory)
{
    if (!memory)
        abort();
    return memory;
}

void *mem_alloc(size_t bytes)
{
    return or_abort(calloc(1, bytes ? bytes : 1));
}

void *mem_prefer_huge(void *memory, size_t bytes)
{
    if (memory && bytes / MEM_HUGE_PAGE_BYTES >= 2) {
        size_t skipped = -(uintptr_t)memory % (size_t)sysconf(_SC_PAGESIZE);
        madvise((char *)memory + skipped, bytes - skipped, MADV_HUGEPAGE);
    }
    return memory;
}

void *mem_resize(void *old, size_t bytes)
{
    return or_abort(realloc(old, bytes ? bytes : 1));
}

char *mem_string(const char *text)
{
    return or_abort(strdup(text));
}

static char *format_list(const char *format, va_list args)
{
    char *text;
    return or_abort(vasprintf(&text, format, args) < 0 ? NULL : text);
}

char *mem_format(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *text = format_list(format, args);
    va_end(args);
    return text;
}

static size_t aligned(size_t bytes)
{
    return (bytes + ARENA_ALIGN_BYTES - 1) / ARENA_ALIGN_BYTES * ARENA_ALIGN_BYTES;
}

/* NULL if memory has run out. */
static struct arena_block *block_with_room(arena *a, size_t bytes)
{
    struct arena_block *block = a->newest;
    if (block && block->capacity - block->used >= bytes)
        return block;
    size_t capacity = bytes > ARENA_BLOCK_BYTES ? bytes : ARENA_BLOCK_BYTES;
    /* Most arenas use little of a block, so one of the usual size is cleared only as it is given
     * out. */
    block = capacity > ARENA_BLOCK_BYTES ? calloc(1, sizeof *block + capacity)
                                         : malloc(sizeof *block + capacity);
    if (block) {
        block->used = 0;
        block->older = a->newest;
        block->capacity = capacity;
        a->newest = block;
    }
    return block;
}

bool arena_reserve(arena *a, size_t bytes)
{
    bool reserved = block_with_room(a, aligned(bytes + 1)); /* with the NUL of a copy */
    a->ran_out |= !reserved;
    return reserved;
}

void *arena_alloc(arena *a, size_t bytes)
{
    bytes = aligned(bytes);
    struct arena_block *block = or_abort(block_with_room(a, bytes));
    block->used += bytes;
    char *start = block->data + block->used - bytes;
    return block->capacity > ARENA_BLOCK_BYTES ? start : memset(start, 0, bytes);
}

void *arena_copy(arena *a, const void *data, size_t bytes)
{
    void *copy = arena_alloc(a, bytes + 1);
    return bytes ? memcpy(copy, data, bytes) : copy;
}

char *arena_string(arena *a, const char *text)
{
    return arena_copy(a, text, strlen(text));
}

char *arena_format(arena *a, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *text = format_list(format, args);
    va_end(args);
    return arena_take(a, text);
}

char *arena_take(arena *a, char *text)
{
    char *copy = arena_string(a, text ? text : "");
    free(text);
    return copy;
}

void arena_free(arena *a)
{
    while (a->newest) {
        struct arena_block *older = a->newest->older;
        free(a->newest);
        a->newest = older;
    }
    a->ran_out = false;
}

/* The capacity is the count rounded up to a power of two, so it need not be stored. */
void *array_grow(arena *a, void *items, size_t count, size_t item_bytes)
{
    if ((count & (count - 1)) == 0) {
        size_t bytes = (count ? 2 * count : 1) * item_bytes;
        if (!a)
            items = mem_resize(items, bytes);
        else if (count)
            items = memcpy(arena_alloc(a, bytes), items, count * item_bytes);
        else
            items = arena_alloc(a, bytes);
    }
    memset((char *)items + count * item_bytes, 0, item_bytes);
    return items;
}
