/* Admits work while it fits in a budget of memory, in order of arrival. Work that exceeds the whole
 * budget is admitted alone. */
#ifndef BATCH_GATE_H
#define BATCH_GATE_H

#include <pthread.h>
#include <stdint.h>

typedef struct {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    uint64_t budget_bytes, used_bytes;
    uint64_t arrived, admitted;
} gate;

gate gate_of(uint64_t budget_bytes);
void gate_enter(gate *g, uint64_t bytes);
void gate_leave(gate *g, uint64_t bytes);

#endif
