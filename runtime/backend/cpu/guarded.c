#include "backend/cpu/guarded.h"

#include "base/memory.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { GUARD_BYTES = 4 << 20 };

typedef struct mapping {
    struct mapping *next;
    char *start;
    size_t bytes;
} mapping;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static mapping *mappings;

void *guarded_alloc(size_t bytes)
{
    size_t all = bytes + (size_t)2 * GUARD_BYTES;
    char *start = mmap(NULL, all, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED)
        return NULL;
    if (mprotect(start + GUARD_BYTES, bytes, PROT_READ | PROT_WRITE) != 0) {
        munmap(start, all);
        return NULL;
    }
    mapping *made = mem_alloc(sizeof *made);
    pthread_mutex_lock(&lock);
    *made = (mapping){mappings, start, all};
    mappings = made;
    pthread_mutex_unlock(&lock);
    char *memory = mem_prefer_huge(start + GUARD_BYTES, bytes);
    for (size_t at = 0; at < bytes; at += MEM_HUGE_PAGE_BYTES)
        memory[at] = 0;
    return memory;
}

bool guarded_free(void *memory)
{
    pthread_mutex_lock(&lock);
    mapping **link = &mappings;
    while (*link && (*link)->start + GUARD_BYTES != memory)
        link = &(*link)->next;
    mapping *found = *link;
    if (found)
        *link = found->next;
    pthread_mutex_unlock(&lock);
    if (!found)
        return false;
    munmap(found->start, found->bytes);
    free(found);
    return true;
}
