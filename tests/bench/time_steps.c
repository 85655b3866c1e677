/* Times steps through the engine, on data that is already on the device. kernel_bench/ loads it. */
#include "engine/executor.h"
#include "plan/pipeline.h"

#include <stdlib.h>

/* Mirrored in kernel_bench/engine.py. */
typedef struct {
    const char *device, *plugin_dir;
    const char *const *steps; /* as -s takes them; with none, a plain copy is timed */
    size_t step_count;
    const char *type;
    int64_t shape[3];
    int rank;       /* 3 for an image */
    int64_t planes; /* of a stack along z; 0 for no stack */
    const void *input;
    void *output;
    size_t output_bytes;
    double *seconds; /* one for each repeat */
    size_t repeats;
} timing;

typedef struct {
    registry *plugins;
    pipeline *source;
    plan *plan;
    engine *engine;
    program *program;
    lane *lane;
    executor *executor;
    array input;
    plane_source planes;
    run_request request;
    void *copy;
    device_event **events; /* before the first repeat and after each */
} rig;

__attribute__((visibility("default"))) jitsvc_status time_steps(const timing *t, jitsvc_error *err);

static jitsvc_status open_program(const timing *t, rig *r, jitsvc_error *err)
{
    registry_options where = {.dirs = &t->plugin_dir, .dir_count = 1};
    jitsvc_status status = registry_open(&where, &r->plugins, err);
    r->source = pipeline_new();
    for (size_t i = 0; i < t->step_count && status == JITSVC_OK; i++)
        status = pipeline_add_step(r->source, t->steps[i], err);
    if (status == JITSVC_OK)
        status = pipeline_adopt_sources(r->source, r->plugins, err);
    if (status == JITSVC_OK)
        status = plan_build(r->source, r->plugins, &r->plan, err);
    if (status == JITSVC_OK)
        status = engine_open(&(engine_options){.devices = t->device}, &r->engine, err);
    if (status == JITSVC_OK)
        status = program_open(r->engine, r->plan, &r->program, err);
    return status == JITSVC_OK ? lane_open(r->engine, 0, NULL, &r->lane, err) : status;
}

static jitsvc_status fill_device(const timing *t, rig *r, jitsvc_error *err)
{
    device *d = lane_device(r->lane);
    r->input.layout = (layout){.type = dtype_named(t->type),
                               .is_image = t->rank == 3,
                               .rank = t->rank,
                               .shape = {t->shape[0], t->shape[1], t->shape[2]}};
    if (t->rank == 3)
        r->input.layout = layout_image(r->input.layout.type, t->shape[1], t->shape[0], t->shape[2]);
    if (t->planes > 0) {
        plane_axes along_z = {0};
        axes_set(&along_z, AXIS_Z, t->planes);
        r->input.layout = layout_of_volume(&r->input.layout, &along_z);
    }
    r->executor = executor_open(r->lane);
    r->planes = source_of_array(&r->input);
    r->request.input = &r->planes;
    size_t bytes = layout_bytes(&r->input.layout);
    jitsvc_status status = lane_alloc(r->lane, bytes, &r->input.data, err);
    if (status == JITSVC_OK && t->step_count == 0)
        status = lane_alloc(r->lane, bytes, &r->copy, err);
    r->events = mem_alloc((t->repeats + 1) * sizeof *r->events);
    for (size_t i = 0; i <= t->repeats && status == JITSVC_OK; i++)
        status = d->ops->event_open(d, true, &r->events[i], err);
    if (status != JITSVC_OK)
        return status;
    return d->ops->upload(d, lane_queue(r->lane), r->input.data, t->input, bytes, err);
}

/* Downloads one of the result's `count` planes. */
static jitsvc_status fetch(const timing *t, rig *r, const array *plane, int64_t index,
                           int64_t count, jitsvc_error *err)
{
    device *d = lane_device(r->lane);
    size_t bytes = layout_bytes(&plane->layout);
    if (bytes * (size_t)count != t->output_bytes)
        return error_set(err, JITSVC_ERR_SHAPE, "the result is a %s, expected %zu bytes",
                         layout_describe(&plane->layout).text, t->output_bytes / (size_t)count);
    char *to = (char *)t->output + (size_t)index * bytes;
    jitsvc_status status = d->ops->download(d, lane_queue(r->lane), to, plane->data, bytes, err);
    return status == JITSVC_OK ? d->ops->wait(d, lane_queue(r->lane), err) : status;
}

static jitsvc_status run_once(const timing *t, rig *r, bool fetches, jitsvc_error *err)
{
    device *d = lane_device(r->lane);
    if (r->copy) {
        array copy = {.layout = r->input.layout, .data = r->copy};
        jitsvc_status status = d->ops->copy(d, lane_queue(r->lane), r->copy, r->input.data,
                                            layout_bytes(&copy.layout), err);
        return status == JITSVC_OK && fetches ? fetch(t, r, &copy, 0, 1, err) : status;
    }
    jitsvc_status status = executor_begin(r->executor, r->program, &r->request, err);
    int64_t count = status == JITSVC_OK ? executor_frame_count(r->executor) : 0;
    for (int64_t i = 0; i < count && status == JITSVC_OK; i++) {
        run_frame frame;
        status = executor_run(r->executor, i, &frame, err);
        if (status == JITSVC_OK && fetches)
            status = fetch(t, r, &frame.outputs[0], i, count, err);
        executor_release(r->executor);
    }
    executor_end(r->executor);
    return status;
}

/* The repeats are enqueued back to back, so the device does not wait for the host between them. */
static jitsvc_status run_repeats(const timing *t, rig *r, jitsvc_error *err)
{
    device *d = lane_device(r->lane);
    device_queue *queue = lane_queue(r->lane);
    jitsvc_status status = run_once(t, r, false, err); /* compiles, and touches the memory */
    for (size_t i = 0; i <= t->repeats && status == JITSVC_OK; i++) {
        status = run_once(t, r, false, err);
        if (status == JITSVC_OK)
            status = d->ops->event_record(d, queue, r->events[i], err);
    }
    if (status == JITSVC_OK)
        status = run_once(t, r, true, err);
    for (size_t i = 0; i < t->repeats && status == JITSVC_OK; i++)
        status = d->ops->event_seconds(d, r->events[i], r->events[i + 1], &t->seconds[i], err);
    return status;
}

static void close_rig(const timing *t, rig *r)
{
    if (r->lane) {
        device *d = lane_device(r->lane);
        for (size_t i = 0; r->events && i <= t->repeats; i++)
            d->ops->event_close(d, r->events[i]);
        executor_close(r->executor);
        lane_release(r->lane, r->input.data);
        lane_release(r->lane, r->copy);
    }
    free(r->events);
    lane_close(r->lane);
    program_close(r->program);
    engine_close(r->engine);
    plan_free(r->plan);
    pipeline_free(r->source);
    registry_free(r->plugins);
}

jitsvc_status time_steps(const timing *t, jitsvc_error *err)
{
    rig r = {0};
    jitsvc_status status = open_program(t, &r, err);
    if (status == JITSVC_OK)
        status = fill_device(t, &r, err);
    if (status == JITSVC_OK)
        status = run_repeats(t, &r, err);
    close_rig(t, &r);
    return status;
}
