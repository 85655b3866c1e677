/* One launch under --sanitize: the memory that its kernel may use, and what has been found. */
#ifndef BACKEND_CPU_CHECKED_LAUNCH_H
#define BACKEND_CPU_CHECKED_LAUNCH_H

#include "backend/cpu/module_map.h"
#include "backend/cpu/races.h"
#include "backend/sanitize.h"

#include <pthread.h>

/* A buffer or a variable. */
typedef struct {
    checked_buffer is; /* a variable's `element_bytes` is 0, since each access has its own */
    bool constant, shared;
    bool holds_nan;  /* it is watched for NaN, and has a type that can store one */
    bool unwatched;  /* only its bounds matter */
    bool per_thread; /* `is.data` is still to be found, this far from dynamic shared memory */
    int64_t offset;
    race_cells cells; /* one allocation, or NULLs */
    int granule_shift;
    uintptr_t
        touched_pages[2]; /* the huge pages of reads and of writes that this thread used last */
} memory_region;

static inline size_t region_cell_bytes(const memory_region *r)
{
    return 2 * ((r->is.bytes >> r->granule_shift) + 1) * sizeof *r->cells.writes;
}

/* Gives it `region_cell_bytes()` of zeros as its cells, and returns false if those are NULL. */
static inline bool region_set_cells(memory_region *r, void *zeros)
{
    r->cells.writes = zeros;
    r->cells.reads = zeros ? r->cells.writes + (r->is.bytes >> r->granule_shift) + 1 : NULL;
    return zeros;
}

typedef struct {
    bool made;
    uint64_t block;
    unsigned rank;
    int pixel[2];
    call_trace trace;
    char what[256];
    /* What another thread did, and where; or "". */
    char other[128];
    call_trace other_trace;
} finding;

typedef struct checked_launch {
    const launch_desc *launch;
    const module_map *map;
    memory_region *regions;
    size_t region_count;
    _Atomic(const char *) sites[RACE_SITES]; /* the code that records refer to; 0 is not used */
    /* With both, threads hand data over in ways that are not followed, and races go unreported. */
    atomic_bool has_fence, has_atomic;

    pthread_mutex_t lock;
    finding mistake, nan; /* each of the lowest block that has one */
} checked_launch;

jitsvc_status checked_launch_open(const launch_desc *launch, const module_map *map,
                                  checked_launch **out, jitsvc_error *err);
/* Frees it, and returns the mistake that was found, if any, as JITSVC_ERR_RANGE. */
jitsvc_status checked_launch_close(checked_launch *l, jitsvc_error *err);

/* `kept` is one of the launch's two. */
void checked_launch_keep(checked_launch *l, finding *kept, const finding *found);
bool checked_launch_failed_before(checked_launch *l, uint64_t block);
unsigned checked_launch_site(checked_launch *l, const char *code);
/* Appends "block 3, thread 232", with (x, y) in place of a number where there are more axes. */
void checked_launch_name_thread(const checked_launch *l, uint64_t block, unsigned rank,
                                strbuf *out);

#endif
