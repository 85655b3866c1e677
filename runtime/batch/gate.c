#include "batch/gate.h"

gate gate_of(uint64_t budget_bytes)
{
    return (gate){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER,
                  .budget_bytes = budget_bytes};
}

static uint64_t capped(const gate *g, uint64_t bytes)
{
    return bytes < g->budget_bytes ? bytes : g->budget_bytes;
}

void gate_enter(gate *g, uint64_t bytes)
{
    pthread_mutex_lock(&g->lock);
    uint64_t ticket = g->arrived++;
    while (ticket != g->admitted || g->used_bytes + capped(g, bytes) > g->budget_bytes)
        pthread_cond_wait(&g->changed, &g->lock);
    g->admitted++;
    g->used_bytes += capped(g, bytes);
    pthread_cond_broadcast(&g->changed);
    pthread_mutex_unlock(&g->lock);
}

void gate_leave(gate *g, uint64_t bytes)
{
    pthread_mutex_lock(&g->lock);
    g->used_bytes -= capped(g, bytes);
    pthread_cond_broadcast(&g->changed);
    pthread_mutex_unlock(&g->lock);
}
