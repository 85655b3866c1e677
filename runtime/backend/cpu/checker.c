/* A barrier is divergent if threads wait at different lines, or if one stores something and then
 * ends while others wait. A thread that only returns is no mistake: a GPU does not wait for it, and
 * kernels rely on that for the threads beyond their data. */
#include "backend/cpu/checker_state.h"

#include <stdlib.h>
#include <string.h>

enum { WARP = JITSVC_CPU_WARP_SIZE, NOBODY = -1 };

static size_t thread_count(const checker_state *c)
{
    const int64_t *size = c->launch->launch->block;
    return (size_t)(size[0] * size[1] * size[2]);
}

static void forget_arrivals(checker_state *c)
{
    c->waiting.line = 0;
    c->ended = NOBODY;
    memset((void *)c->last_store, 0, thread_count(c) * sizeof *c->last_store);
}

static void enter(jitsvc_cpu_checker *checker, const char *dynamic_shared)
{
    checker_state *c = (checker_state *)checker;
    for (memory_region *r = c->regions; !c->placed && r < c->regions + c->region_count; r++)
        if (r->per_thread)
            r->is.data = dynamic_shared + r->offset;
    c->placed = true;
}

static void begin_thread(jitsvc_cpu_checker *checker, unsigned rank)
{
    checker_state *c = (checker_state *)checker;
    c->rank = rank;
    c->stack_tops[rank] = checker->stack_top;
}

static bool find_skipped_barrier(checker_state *c)
{
    if (c->ended == NOBODY || c->waiting.line == 0)
        return false;
    c->rank = c->waiting.rank;
    checker_find(c, &c->mistake, c->waiting.trace, "waited at a divergent barrier");
    checker_find_other(c, c->block, (unsigned)c->ended, "ended without it, after a store",
                       (call_trace){{c->last_store[c->ended]}});
    return true;
}

static int end_thread(jitsvc_cpu_checker *checker)
{
    checker_state *c = (checker_state *)checker;
    if (c->ended == NOBODY && c->last_store[c->rank])
        c->ended = (int)c->rank;
    return checker_settle(c) || find_skipped_barrier(c);
}

static int reach_barrier(jitsvc_cpu_checker *checker, unsigned line, const jitsvc_cpu_frame *frame)
{
    checker_state *c = (checker_state *)checker;
    if (c->waiting.line == 0) {
        c->waiting.rank = c->rank;
        c->waiting.line = line;
        c->waiting.trace = checker_trace(c, frame);
    } else if (c->waiting.line != line) {
        checker_find(c, &c->mistake, checker_trace(c, frame), "waited at a divergent barrier");
        checker_find_other(c, c->block, c->waiting.rank, "waits", c->waiting.trace);
        return true;
    }
    return find_skipped_barrier(c);
}

static void pass_fence(jitsvc_cpu_checker *checker)
{
    ((checker_state *)checker)->launch->has_fence = true;
}

jitsvc_cpu_checker *checker_new(checked_launch *launch, const jitsvc_cpu_block *block)
{
    checker_state *c = mem_alloc(sizeof *c);
    c->hooks = (jitsvc_cpu_checker){.pixel = {-1, -1},
                                    .enter = enter,
                                    .begin_thread = begin_thread,
                                    .end_thread = end_thread,
                                    .barrier = reach_barrier,
                                    .fence = pass_fence};
    checker_watch_memory(c);
    c->launch = launch;
    c->region_count = launch->region_count + 1;
    c->regions = mem_alloc(c->region_count * sizeof *c->regions);
    memcpy(c->regions, launch->regions, launch->region_count * sizeof *c->regions);
    c->regions[launch->region_count] = (memory_region){
        .is = {.data = (const char *)block, .bytes = sizeof *block}, .unwatched = true};
    return &c->hooks;
}

void checker_finish(jitsvc_cpu_checker *checker)
{
    checker_state *c = (checker_state *)checker;
    checked_launch_keep(c->launch, &c->launch->mistake, &c->mistake);
    checked_launch_keep(c->launch, &c->launch->nan, &c->nan);
    for (memory_region *r = c->regions; r < c->regions + c->region_count; r++)
        if (r->shared) {
            free((void *)r->cells.writes);
            free(r->is.written);
        }
    free(c->regions);
    free(c->clock.lanes);
    free(c);
}

void checker_begin_block(jitsvc_cpu_checker *checker, uint64_t block)
{
    checker_state *c = (checker_state *)checker;
    c->block = block;
    free(c->clock.lanes);
    c->clock = (block_clock){0};
    checker_clear_shared(c);
    forget_arrivals(c);
}

bool checker_suspend(jitsvc_cpu_checker *checker)
{
    return checker_settle((checker_state *)checker);
}

void checker_resume(jitsvc_cpu_checker *checker, unsigned rank)
{
    checker_state *c = (checker_state *)checker;
    c->rank = rank;
    checker->stack_top = c->stack_tops[rank];
}

static uint32_t tick(block_clock *clock)
{
    return clock->now += clock->now < RACE_TIMES;
}

void checker_block_met(jitsvc_cpu_checker *checker)
{
    checker_state *c = (checker_state *)checker;
    c->clock.barrier = tick(&c->clock);
    forget_arrivals(c);
}

void checker_lanes_met(jitsvc_cpu_checker *checker, unsigned warp, unsigned lanes, bool all)
{
    checker_state *c = (checker_state *)checker;
    uint32_t now = tick(&c->clock);
    if (all) {
        c->clock.warps[warp] = now;
        return;
    }
    if (!c->clock.lanes)
        c->clock.lanes = mem_alloc(thread_count(c) * sizeof *c->clock.lanes);
    for (unsigned one = lanes; one; one &= one - 1)
        for (unsigned other = lanes; other; other &= other - 1)
            c->clock.lanes[warp * WARP + __builtin_ctz(one)][__builtin_ctz(other)] = now;
}

static int allow_access(jitsvc_cpu_checker *checker, const char *at, unsigned long bytes, int how,
                        const jitsvc_cpu_frame *frame)
{
    (void)checker, (void)at, (void)bytes, (void)how, (void)frame;
    return false;
}

void checker_resolve_unchecked(jitsvc_cpu_checker *checker, jitsvc_cpu_resolver *resolve,
                               jitsvc_cpu_exchange *exchange)
{
    checker->access = allow_access;
    resolve(exchange);
    checker_watch_memory((checker_state *)checker);
}

void checker_deadlock(jitsvc_cpu_checker *checker)
{
    checker_state *c = (checker_state *)checker;
    if (c->waiting.line)
        c->rank = c->waiting.rank;
    checker_find(c, &c->mistake, c->waiting.line ? c->waiting.trace : (call_trace){0},
                 "waited at a divergent barrier, shuffle or vote for threads that wait elsewhere");
}
