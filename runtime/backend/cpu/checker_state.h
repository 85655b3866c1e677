/* Private to checker*.c: checker.c follows threads, and checker_access.c memory. */
#ifndef BACKEND_CPU_CHECKER_STATE_H
#define BACKEND_CPU_CHECKER_STATE_H

#include "backend/cpu/checker.h"

/* An instruction, and the region that it used last. */
typedef struct {
    const char *code;
    memory_region *region;
    unsigned number; /* among the launch's sites */
} known_site;

/* A hook runs before its store, so what needs the value waits until the next one. */
typedef struct {
    memory_region *region; /* NULL if there is none */
    size_t offset, bytes;
    const char *code;
    access_record record;
    /* If it races, which matters only if it changes these bytes of this granule. */
    access_record rival;
    bool rival_wrote;
    size_t contested;
    char before[4];
} pending_write;

typedef struct {
    jitsvc_cpu_checker hooks; /* first, so that a pointer to it can be cast to the whole */
    checked_launch *launch;
    memory_region *regions; /* the launch's, with this thread's shared memory, and one more */
    size_t region_count;
    bool placed; /* those that are per thread */
    known_site sites[JITSVC_CPU_SITES];
    pending_write pending;

    uint64_t block;
    unsigned rank;
    block_clock clock;
    const char *stack_tops[BLOCK_MAX_THREADS];
    /* The last store of each thread since the block met, or NULL. */
    const char *last_store[BLOCK_MAX_THREADS];
    /* Since then too: the first thread to reach a barrier, and the first to work and end. */
    struct {
        unsigned rank, line;
        call_trace trace;
    } waiting;
    int ended;

    finding mistake, nan;
} checker_state;

/* checker_report.c */
call_trace checker_trace(const checker_state *c, const jitsvc_cpu_frame *frame);
/* Makes `f` a finding about the running thread, and returns true. */
bool checker_find(checker_state *c, finding *f, call_trace trace, const char *format, ...)
    PRINTF_LIKE(4);
/* Adds what another thread did to the mistake. */
void checker_find_other(checker_state *c, uint64_t block, unsigned rank, const char *did,
                        call_trace trace);

/* checker_access.c */
void checker_watch_memory(checker_state *c);
/* Makes shared memory uninitialised, for a new block. */
void checker_clear_shared(checker_state *c);
/* Completes the pending write. Returns whether it was a mistake. */
bool checker_settle(checker_state *c);

#endif
