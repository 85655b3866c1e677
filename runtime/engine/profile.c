/* Time, bandwidth and registers for each stage. */
#include "engine/internal.h"

#include <string.h>

/* Each input read once and each output written once: the least that the stage could move. */
static double bytes_moved(const stage *s)
{
    double bytes = 0;
    for (size_t i = 0; i < s->port_count; i++)
        if (s->kind != STAGE_KERNEL || s->step->service->buffers[i].role != BUFFER_SCRATCH)
            bytes += (double)layout_bytes(&s->ports[i].layout);
    return bytes;
}

void program_add_profile(program *prog, const stage *s, double seconds, int registers)
{
    strbuf label = {0};
    stage_label(s, &label);
    pthread_mutex_lock(&prog->lock);
    size_t at = 0;
    while (at < prog->profile_count && strcmp(prog->profile[at].label, label.data) != 0)
        at++;
    if (at == prog->profile_count)
        PUSH(&prog->memory, prog->profile, prog->profile_count)->label =
            arena_string(&prog->memory, label.data);
    stage_profile *row = &prog->profile[at];
    row->runs++;
    row->seconds += seconds;
    row->bytes += bytes_moved(s);
    row->registers = registers > row->registers ? registers : row->registers;
    pthread_mutex_unlock(&prog->lock);
    strbuf_free(&label);
}

void program_profile(program *prog, strbuf *out)
{
    pthread_mutex_lock(&prog->lock);
    if (prog->profile_count > 0)
        strbuf_printf(out, "%8s %12s %9s %10s  %s\n", "runs", "ms each", "GB/s", "registers",
                      "stage");
    for (const stage_profile *row = prog->profile; row < prog->profile + prog->profile_count;
         row++) {
        strbuf_printf(out, "%8zu %12.3f %9.1f ", row->runs, 1e3 * row->seconds / (double)row->runs,
                      row->seconds > 0 ? row->bytes / row->seconds / 1e9 : 0);
        if (row->registers > 0)
            strbuf_printf(out, "%10d  %s\n", row->registers, row->label);
        else
            strbuf_printf(out, "%10s  %s\n", "-", row->label);
    }
    pthread_mutex_unlock(&prog->lock);
}
