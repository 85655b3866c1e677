/* Running one step by its text, through the pipelines of those used most recently. */
#include "api/handles.h"

#include <string.h>

/* Puts `p` first, over the place `from`, and returns what was there. */
static jitsvc_pipeline *move_to_front(jitsvc_runtime *runtime, size_t from, jitsvc_pipeline *p)
{
    jitsvc_pipeline *displaced = runtime->recent[from];
    memmove((void *)(runtime->recent + 1), (void *)runtime->recent, from * sizeof *runtime->recent);
    runtime->recent[0] = p;
    p->users++;
    return displaced;
}

static jitsvc_pipeline *hold_recent(jitsvc_runtime *runtime, const char *step)
{
    jitsvc_pipeline *found = NULL;
    pthread_mutex_lock(&runtime->lock);
    for (size_t i = 0; i < RECENT_STEPS && runtime->recent[i] && !found; i++)
        if (strcmp(runtime->recent[i]->steps.items[0], step) == 0)
            found = move_to_front(runtime, i, runtime->recent[i]);
    pthread_mutex_unlock(&runtime->lock);
    return found;
}

static jitsvc_status hold_new(jitsvc_runtime *runtime, const char *step, jitsvc_pipeline **out,
                              jitsvc_error *err)
{
    const char *steps[] = {step, NULL};
    jitsvc_pipeline_options options = {.size = sizeof options, .steps = steps};
    jitsvc_status status = jitsvc_pipeline_open(runtime, &options, out, err);
    if (status != JITSVC_OK)
        return status;
    pthread_mutex_lock(&runtime->lock);
    jitsvc_pipeline *oldest = move_to_front(runtime, RECENT_STEPS - 1, *out);
    pthread_mutex_unlock(&runtime->lock);
    jitsvc_pipeline_close(oldest);
    return JITSVC_OK;
}

jitsvc_status jitsvc_service_run(jitsvc_runtime *runtime, const char *step, const jitsvc_job *job,
                                 jitsvc_error *err)
{
    if (!runtime || !step || !job)
        return API_NULL_ARGUMENT(err);
    jitsvc_pipeline *p = hold_recent(runtime, step);
    jitsvc_status status = p ? JITSVC_OK : hold_new(runtime, step, &p, err);
    if (status == JITSVC_OK)
        status = jitsvc_pipeline_run(p, job, err);
    jitsvc_pipeline_close(p);
    return status;
}
