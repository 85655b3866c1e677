/* The supervisor's hold on a worker process. */
#ifndef BATCH_CHILD_H
#define BATCH_CHILD_H

#include "batch/batch.h"
#include "batch/wire.h"

/* Starts zeroed. The board outlasts each process. */
typedef struct {
    pid_t pid; /* 0 without a process */
    int orders_fd, replies_fd;
    board *board;
    board_key board_key;
    strbuf orders; /* not yet written */
    inbox replies;
    bool at_rest; /* it has ended a round, and will leave by itself when its pipe closes */
} child;

/* Does nothing if one is running. */
jitsvc_status child_start(child *c, const batch_options *options, jitsvc_error *err);
/* Writes orders, waits up to `wait_ms` for replies, and reads them. With `nap` it waits the whole
 * time, so that many replies cost one wake-up. Returns false once the worker is gone. */
bool child_exchange(child *c, int wait_ms, bool nap);
/* Ends the process, and returns its wait status. Replies that it wrote can still be taken. */
int child_kill(child *c);
/* Waits for the process to leave, killing one that has work in hand, and frees everything. */
void child_close(child *c);

#endif
