/* Finds races. Each granule of memory, of at most four bytes, remembers its last write and one
 * read: who made it, where, and at what time on the block's clock, which ticks whenever threads
 * meet. Two accesses are in order if they are one thread's, or their threads have met in between.
 * Those of different blocks never are.
 *
 * Blocks on other cores use the same cells, so a record is one word. A record that is lost to such
 * a clash can hide a race, and cannot make one up. */
#ifndef BACKEND_CPU_RACES_H
#define BACKEND_CPU_RACES_H

#include "backend/cpu/block_scheduler.h"

#include <stdatomic.h>

enum { RACE_SITES = 1 << 12, RACE_BLOCKS = 1 << 18, RACE_TIMES = 1 << 18 };

typedef enum {
    ACCESS_PLAIN,
    ACCESS_ATOMIC,
    ACCESS_AGREED /* several threads wrote the same value, so reading it is safe */
} access_manner;

typedef union {
    struct {
        uint64_t bytes : 4; /* a bit for each of the granule's; none if there was no access */
        uint64_t manner : 2, site : 12, rank : 10, block : 18, time : 18;
    };
    uint64_t word;
} access_record;

/* A record for each granule. The two lie apart, so that an output's `reads` take no memory. */
typedef struct {
    _Atomic uint64_t *writes, *reads;
} race_cells;

typedef struct {
    uint32_t now, barrier; /* when the whole block last met */
    uint32_t warps[BLOCK_MAX_THREADS / JITSVC_CPU_WARP_SIZE];
    /* When each thread last met each lane of its warp without the rest; NULL before any have. */
    uint32_t (*lanes)[JITSVC_CPU_WARP_SIZE];
} block_clock;

/* Whether nothing orders `earlier` before `mine`. Past the end of the clock, all is in order. */
static inline bool race_unordered(const block_clock *clock, access_record earlier,
                                  access_record mine)
{
    enum { WARP = JITSVC_CPU_WARP_SIZE };
    if (earlier.block != mine.block)
        return true;
    if (earlier.rank == mine.rank || earlier.time < clock->barrier || clock->now >= RACE_TIMES)
        return false;
    return earlier.rank / WARP != mine.rank / WARP ||
           (earlier.time >= clock->warps[mine.rank / WARP] &&
            (!clock->lanes || earlier.time >= clock->lanes[mine.rank][earlier.rank % WARP]));
}

/* The same, for two that touch the same bytes and are not both atomic. */
static inline bool race_between(const block_clock *clock, access_record earlier, access_record mine)
{
    return (earlier.bytes & mine.bytes) &&
           !(earlier.manner == ACCESS_ATOMIC && mine.manner == ACCESS_ATOMIC) &&
           race_unordered(clock, earlier, mine);
}

/* Keeps the bytes of an access that differed in nothing else that matters. */
static inline uint64_t race_joined(access_record earlier, access_record mine)
{
    if (earlier.rank == mine.rank && earlier.block == mine.block && earlier.time == mine.time &&
        earlier.manner == mine.manner)
        mine.bytes |= earlier.bytes;
    return mine.word;
}

#endif
