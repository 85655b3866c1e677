/* The state of round_dispatch(), which dispatch.c and inquest.c share. */
#ifndef BATCH_DISPATCH_H
#define BATCH_DISPATCH_H

#include "batch/round.h"

typedef struct {
    unsigned turn;
    double seconds;
} lane_clock;

typedef struct {
    round_state *round;
    child *worker;
    jitsvc_error *err;
    batch_ending ending;
    double began, last_tick, limit_seconds;

    size_t cursor, outstanding;
    size_t *alone, alone_count; /* a stack of the items to run one at a time */
    size_t crowded_count, fault_streak, idle_deaths;

    /* Of the worker's present round. */
    bool begun, ready, ending_sent, ended;
    const input_item *solo; /* the item that is running alone */
    bool traced;            /* and service by service */
    double unready_seconds, stopping_seconds;
    lane_clock clocks[MAX_LANES];
    bool killed;      /* by someone else: most likely the kernel, for want of memory */
    char cause[1024]; /* why the worker must go, or "" */
} dispatcher;

/* Starts nothing more. The first reason given stands. */
void dispatch_wind_up(dispatcher *d, batch_ending ending, const char *why);
/* Has a pending item run next, alone. */
void dispatch_alone(dispatcher *d, size_t index);
/* Has it run at the end, with all the memory to itself. */
void dispatch_with_room(dispatcher *d, input_item *item);
/* Once the worker is dead, of `cause`: fails an item that was alone, and otherwise lines up those
 * that were in flight to be. */
void dispatch_inquest(dispatcher *d);

#endif
