#include "backend/cpu/runner.h"

#include "backend/cpu/fiber.h"
#include "base/memory.h"

#include <setjmp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum {
    WARP = JITSVC_CPU_WARP_SIZE,
    /* The odd cache lines keep the tops of the stacks out of each other's cache sets. Guard pages
     * would use up the kernel's 65,530 mappings on a big machine, so each wait checks instead. */
    STACK_BYTES = 256 * 1024 + 5 * 64,
    STACK_MARGIN_BYTES = 4096
};

typedef struct {
    jitsvc_cpu_exchange exchange;
    unsigned live, meeting, converging; /* a bit for each lane */
    unsigned awaited[WARP];             /* a meeting lane's mask, or a converging lane's line */
    jitsvc_cpu_resolver *resolve[WARP];
} warp;

struct runner {
    jitsvc_cpu_block block; /* first, so that a kernel's pointer to it leads here */
    cpu_entry *entry;
    const void *args;
    unsigned thread_count, live_count;
    unsigned home;      /* the thread that waited first, and stays on the caller's stack */
    unsigned running;   /* whose turn it is */
    unsigned unstarted; /* threads from this one on have not had a turn */

    uint16_t ready[BLOCK_MAX_THREADS]; /* a ring */
    unsigned ready_head, ready_tail;
    uint16_t at_barrier[BLOCK_MAX_THREADS];
    unsigned barrier_count, votes, counted_votes;
    warp warps[BLOCK_MAX_THREADS / WARP];

    fiber fibers[BLOCK_MAX_THREADS];
    char *stacks;
    size_t stacks_bytes;

    jitsvc_status status;
    jitsvc_error *err;
    jmp_buf escape;
};

static void place_thread(const runner *r, unsigned rank, unsigned out[3])
{
    const unsigned *size = r->block.size;
    out[0] = rank % size[0];
    out[1] = rank / size[0] % size[1];
    out[2] = rank / size[0] / size[1];
}

/* A long jump is safe only on the stack that it returns to. */
SWITCHES_STACKS static _Noreturn void abandon(runner *r)
{
    if (r->block.in_turns && r->running != r->home)
        fiber_switch(&r->fibers[r->running], &r->fibers[r->home]);
    longjmp(r->escape, 1);
}

SWITCHES_STACKS static _Noreturn void fault(jitsvc_cpu_block *block, unsigned rank,
                                            const char *what)
{
    runner *r = (runner *)block;
    unsigned thread[3];
    place_thread(r, rank, thread);
    r->status = error_set(r->err, JITSVC_ERR_FAULT, "%s (block %u, %u, %u, thread %u, %u, %u)",
                          what, block->index[0], block->index[1], block->index[2], thread[0],
                          thread[1], thread[2]);
    abandon(r);
}

static void make_ready(runner *r, unsigned rank)
{
    r->ready[r->ready_tail++ % BLOCK_MAX_THREADS] = (uint16_t)rank;
}

static void wake_lanes(runner *r, const warp *w, unsigned lanes)
{
    for (; lanes; lanes &= lanes - 1)
        make_ready(r, (unsigned)(w - r->warps) * WARP + __builtin_ctz(lanes));
}

/* Those of `lanes` that wait for the same thing as `lane`. */
static unsigned lanes_alike(const warp *w, unsigned lanes, unsigned lane)
{
    unsigned alike = 0;
    for (unsigned other = 0; other < WARP; other++)
        alike |= (unsigned)(w->awaited[other] == w->awaited[lane]) << other;
    return alike & lanes;
}

/* As on a GPU, nobody waits for a thread that has ended. */
static void try_barrier(runner *r)
{
    if (r->barrier_count == 0 || r->barrier_count < r->live_count)
        return;
    for (unsigned i = 0; i < r->barrier_count; i++)
        make_ready(r, r->at_barrier[i]);
    r->counted_votes = r->votes;
    r->barrier_count = r->votes = 0;
}

static void try_meeting(runner *r, warp *w, unsigned lane)
{
    unsigned members = w->awaited[lane] & w->live;
    if ((members & ~w->meeting) || lanes_alike(w, members, lane) != members)
        return;
    w->meeting &= ~members;
    w->exchange.members = members;
    if (w->resolve[lane])
        w->resolve[lane](&w->exchange);
    wake_lanes(r, w, members);
}

static void release_converging(runner *r)
{
    for (warp *w = r->warps; w < r->warps + (r->thread_count + WARP - 1) / WARP; w++) {
        while (w->converging) {
            unsigned group = lanes_alike(w, w->converging, __builtin_ctz(w->converging));
            w->converging &= ~group;
            for (unsigned rest = group; rest; rest &= rest - 1)
                w->exchange.result[__builtin_ctz(rest)] = group;
            wake_lanes(r, w, group);
        }
    }
}

static void thread_main(void *user);

/* Finds the next thread that can run. When all have ended, it is time to go home. */
static bool choose_next(runner *r)
{
    if (r->ready_head == r->ready_tail && r->unstarted < r->thread_count) {
        r->running = r->unstarted++;
        fiber_prepare(&r->fibers[r->running], r->stacks + (size_t)r->running * STACK_BYTES,
                      STACK_BYTES, thread_main, r);
        return true;
    }
    if (r->ready_head == r->ready_tail)
        release_converging(r);
    if (r->ready_head != r->ready_tail)
        r->running = r->ready[r->ready_head++ % BLOCK_MAX_THREADS];
    else if (r->live_count == 0)
        r->running = r->home;
    else
        return false;
    return true;
}

SWITCHES_STACKS static void pass_turn(runner *r)
{
    unsigned rank = r->running;
    uintptr_t depth = (uintptr_t)__builtin_frame_address(0) - STACK_MARGIN_BYTES;
    if (rank != r->home && depth < (uintptr_t)r->stacks + (size_t)rank * STACK_BYTES)
        fault(&r->block, rank, "a thread that waits for others has over 250 KB of local variables");
    if (!choose_next(r))
        fault(
            &r->block, rank,
            "deadlock: threads wait at a barrier, shuffle or vote for others that wait elsewhere");
    if (r->running != rank)
        fiber_switch(&r->fibers[rank], &r->fibers[r->running]);
    if (r->status != JITSVC_OK)
        longjmp(r->escape, 1);
}

static void retire(runner *r)
{
    warp *w = &r->warps[r->running / WARP];
    w->live &= ~(1u << r->running % WARP);
    r->live_count--;
    try_barrier(r);
    for (unsigned rest = w->meeting; rest; rest &= rest - 1)
        if (w->meeting >> __builtin_ctz(rest) & 1)
            try_meeting(r, w, __builtin_ctz(rest));
}

SWITCHES_STACKS static void thread_main(void *user)
{
    runner *r = user;
    place_thread(r, r->running, r->block.first_thread);
    r->entry(&r->block, r->args);
    retire(r);
    pass_turn(r);
}

static void release_stacks(runner *r)
{
    if (r->stacks)
        munmap(r->stacks, r->stacks_bytes);
    r->stacks = NULL;
    r->stacks_bytes = 0;
}

static jitsvc_status reserve_stacks(runner *r)
{
    size_t bytes = (size_t)r->thread_count * STACK_BYTES;
    if (bytes <= r->stacks_bytes)
        return JITSVC_OK;
    release_stacks(r);
    void *stacks = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    if (stacks == MAP_FAILED)
        return error_set(r->err, JITSVC_ERR_MEMORY,
                         "no %zu MiB of address space for the stacks of a block's %u threads",
                         bytes >> 20, r->thread_count);
    madvise(stacks, bytes, MADV_NOHUGEPAGE); /* only a page or two of each is ever touched */
    r->stacks = stacks;
    r->stacks_bytes = bytes;
    return JITSVC_OK;
}

/* The threads before `rank` have already ended. */
static void start_turns(runner *r, unsigned rank)
{
    r->status = reserve_stacks(r);
    if (r->status != JITSVC_OK)
        longjmp(r->escape, 1);
    r->block.in_turns = 1;
    r->home = r->running = rank;
    r->unstarted = rank + 1;
    r->live_count = r->thread_count - rank;
    r->ready_head = r->ready_tail = r->barrier_count = r->votes = 0;
    for (unsigned first = 0; first < r->thread_count; first += WARP) {
        warp *w = &r->warps[first / WARP];
        w->live = w->meeting = w->converging = 0;
    }
    for (unsigned other = rank; other < r->thread_count; other++)
        r->warps[other / WARP].live |= 1u << other % WARP;
}

static runner *about_to_wait(jitsvc_cpu_block *block, unsigned rank)
{
    if (!block->in_turns)
        start_turns((runner *)block, rank);
    return (runner *)block;
}

SWITCHES_STACKS static unsigned sync_block(jitsvc_cpu_block *block, unsigned rank, int vote)
{
    runner *r = about_to_wait(block, rank);
    r->votes += vote != 0;
    r->at_barrier[r->barrier_count++] = (uint16_t)rank;
    try_barrier(r);
    pass_turn(r);
    return r->counted_votes;
}

SWITCHES_STACKS static unsigned long long sync_warp(jitsvc_cpu_block *block, unsigned rank,
                                                    unsigned mask, unsigned long long value,
                                                    unsigned source, jitsvc_cpu_resolver *resolve)
{
    runner *r = about_to_wait(block, rank);
    warp *w = &r->warps[rank / WARP];
    unsigned lane = rank % WARP;
    w->exchange.value[lane] = value;
    w->exchange.source[lane] = source % WARP;
    w->resolve[lane] = resolve;
    w->awaited[lane] = mask | 1u << lane;
    w->meeting |= 1u << lane;
    try_meeting(r, w, lane);
    pass_turn(r);
    return w->exchange.result[lane];
}

SWITCHES_STACKS static unsigned converge(jitsvc_cpu_block *block, unsigned rank, unsigned line)
{
    runner *r = about_to_wait(block, rank);
    warp *w = &r->warps[rank / WARP];
    w->awaited[rank % WARP] = line;
    w->converging |= 1u << rank % WARP;
    pass_turn(r);
    return (unsigned)w->exchange.result[rank % WARP];
}

SWITCHES_STACKS static void run_block(runner *r)
{
    r->block.in_turns = 0;
    memset(r->block.first_thread, 0, sizeof r->block.first_thread);
    r->entry(&r->block, r->args);
    if (r->block.in_turns) {
        retire(r);
        pass_turn(r);
    }
}

static void run_blocks(runner *r, uint64_t first, uint64_t end)
{
    const unsigned *grid = r->block.grid;
    unsigned *index = r->block.index;
    index[0] = (unsigned)(first % grid[0]);
    index[1] = (unsigned)(first / grid[0] % grid[1]);
    index[2] = (unsigned)(first / grid[0] / grid[1]);
    for (; first < end; first++) {
        run_block(r);
        for (int i = 0; i < 3 && ++index[i] == grid[i]; i++)
            index[i] = 0;
    }
}

jitsvc_status runner_run(runner *r, cpu_entry *entry, const launch_desc *launch, uint64_t first,
                         uint64_t end, jitsvc_error *err)
{
    for (int i = 0; i < 3; i++) {
        r->block.grid[i] = (unsigned)launch->grid[i];
        r->block.size[i] = (unsigned)launch->block[i];
    }
    r->thread_count = r->block.size[0] * r->block.size[1] * r->block.size[2];
    r->entry = entry;
    r->args = launch->args;
    r->status = JITSVC_OK;
    r->err = err;
    if (setjmp(r->escape) == 0)
        run_blocks(r, first, end);
    return r->status;
}

runner *runner_new(void)
{
    runner *r = mem_alloc(sizeof *r);
    r->block = (jitsvc_cpu_block){
        .sync_block = sync_block, .sync_warp = sync_warp, .converge = converge, .fault = fault};
    return r;
}

void runner_free(runner *r)
{
    if (r)
        release_stacks(r);
    free(r);
}
