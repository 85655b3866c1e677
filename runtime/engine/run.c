/* One phase through its schedule: memory for each value, measured parameters, and the results. */
#include "engine/run.h"

#include "engine/convoy.h"
#include "engine/internal.h"
#include "engine/samples/convert.cuh"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const plan *phase_plan(const lane *l, const phase_request *request)
{
    return &l->program->plan->graph->nodes[request->node].phase;
}

static void find_pixel_sizes(lane *l, const phase_request *request)
{
    size_t count = 1 + phase_plan(l, request)->file_count;
    pixel_size *sizes = strbuf_zeroed(&l->pixel_sizes, count * sizeof *sizes);
    for (size_t i = 0; request->options->pixel.x > 0 && i < count; i++)
        sizes[i] = operand_pixel_size(&request->operands[i], request->options->pixel,
                                      &request->inputs[i].place);
}

/* With `refined`, it takes what this run has measured and read so far. */
static jitsvc_status build(lane *l, const phase_request *request, bool refined, prepared *out,
                           jitsvc_error *err)
{
    schedule_request wanted = {.plan = phase_plan(l, request),
                               .backend = runs_on(l->device->kind),
                               .sinks = request->sinks,
                               .measured = refined ? (const double *)l->measured.data : NULL,
                               .readings = refined ? (const double *)l->readings.data : NULL,
                               .pixel_sizes = (const pixel_size *)l->pixel_sizes.data,
                               .overrides = request->options->overrides,
                               .unfused = request->options->on_step != NULL};
    prepared_free(out);
    jitsvc_status status = schedule_for_inputs(wanted, request->inputs, &out->schedule, err);
    if (status == JITSVC_OK)
        program_lower(l->program, out);
    return status;
}

static bool answers(const lane *l, const phase_schedule *known, const phase_request *request)
{
    const plan *p = phase_plan(l, request);
    const param_overrides *overrides = &request->options->overrides;
    size_t override_bytes = overrides->count * sizeof *overrides->items;
    bool same =
        known->overrides.size == override_bytes &&
        (!override_bytes || memcmp(known->overrides.data, overrides->items, override_bytes) == 0) &&
        known->program_serial == l->program->serial && known->input_bgr == request->inputs->bgr &&
        known->input_strided == (array_pitch_bytes(request->inputs) != 0) &&
        known->unfused == (request->options->on_step != NULL) &&
        memcmp(known->pixel_sizes.data, l->pixel_sizes.data, l->pixel_sizes.size) == 0;
    for (size_t i = 0; same && i <= p->file_count; i++)
        same =
            layout_identical(&((const layout *)known->layouts.data)[i], &request->inputs[i].layout);
    for (size_t i = 0; same && i < p->output_count; i++)
        same = sink_equal(&((const sink_spec *)known->sinks.data)[i], &request->sinks[i]);
    return same;
}

static void remember_request(const lane *l, phase_schedule *known, const phase_request *request)
{
    const plan *p = phase_plan(l, request);
    known->program_serial = l->program->serial;
    known->input_bgr = request->inputs->bgr;
    known->input_strided = array_pitch_bytes(request->inputs) != 0;
    known->unfused = request->options->on_step != NULL;
    strbuf_truncate(&known->layouts, 0);
    for (size_t i = 0; i <= p->file_count; i++)
        strbuf_add(&known->layouts, &request->inputs[i].layout, sizeof(layout));
    strbuf_truncate(&known->pixel_sizes, 0);
    strbuf_add(&known->pixel_sizes, l->pixel_sizes.data, l->pixel_sizes.size);
    strbuf_truncate(&known->sinks, 0);
    strbuf_add(&known->sinks, request->sinks, p->output_count * sizeof(sink_spec));
    const param_overrides *overrides = &request->options->overrides;
    strbuf_truncate(&known->overrides, 0);
    if (overrides->count > 0)
        strbuf_add(&known->overrides, overrides->items,
                   overrides->count * sizeof *overrides->items);
}

/* Makes the phase's schedule the lane's active one, with its code loaded. */
static jitsvc_status activate(lane *l, const phase_request *request, jitsvc_error *err)
{
    while (l->schedule_count <= request->node)
        *PUSH(NULL, l->schedules, l->schedule_count) = mem_alloc(sizeof(phase_schedule));
    phase_schedule *known = l->schedules[request->node];
    l->active = &known->prepared;
    find_pixel_sizes(l, request);
    if (answers(l, known, request))
        return JITSVC_OK;
    known->program_serial = 0;
    jitsvc_status status = build(l, request, false, l->active, err);
    if (status == JITSVC_OK)
        status = context_enter(l, l->program, l->active, NULL, err);
    if (status == JITSVC_OK) {
        context_leave(l->context);
        remember_request(l, known, request);
    }
    return status;
}

void phases_begin(lane *l, program *prog)
{
    l->program = prog;
    engine_snapshot_constants(l->engine, prog, &l->constants);
}

jitsvc_status phase_prepare(lane *l, const phase_request *request, array *results,
                            size_t *peak_bytes, jitsvc_error *err)
{
    jitsvc_status status = activate(l, request, err);
    if (status != JITSVC_OK)
        return status;
    const plan *p = phase_plan(l, request);
    schedule_results(&l->active->schedule, p, results);
    *peak_bytes = l->active->schedule.peak_bytes;
    return JITSVC_OK;
}

jitsvc_status phases_watch_clips(lane *l, bool watch, jitsvc_error *err)
{
    size_t outputs = l->program->plan->output_count;
    strbuf_zeroed(&l->clip_samples, outputs * sizeof(size_t));
    if (!watch || outputs == 0)
        return JITSVC_OK;
    lane *leader = l->leader;
    size_t bytes = outputs * CLIP_FLAGS, all_bytes = bytes * (l->convoy ? CONVOY_MAX_MEMBERS : 1);
    if (leader->clip_store_bytes < all_bytes) {
        device *dev = l->device;
        void *flags = NULL;
        dev->ops->host_free(dev, leader->clip_store);
        jitsvc_status status = dev->ops->host_alloc(dev, all_bytes, &flags, err);
        leader->clip_store = flags;
        leader->clip_store_bytes = flags ? all_bytes : 0;
        if (!flags)
            return status;
    }
    l->clip_flags = memset(leader->clip_store + l->member * bytes, 0, bytes);
    return JITSVC_OK;
}

clip_report lane_clips(const lane *l, size_t output)
{
    size_t samples = ((const size_t *)l->clip_samples.data)[output];
    if (samples == 0)
        return (clip_report){0};
    const uint8_t *flags = l->clip_flags + output * CLIP_FLAGS;
    uint16_t clipped = 0, moved = 0;
    for (size_t i = 0; i < CLAMPED_FLAG; i++) {
        clipped += flags[i] & SAMPLE_CLIPPED;
        moved += flags[i] == SAMPLE_MOVED_OFF_NO_DATA;
    }
    return (clip_report){clipped / (double)samples, moved / (double)samples, flags[CLAMPED_FLAG]};
}

static void place_inputs(lane *l, const phase_request *request)
{
    const schedule *s = &l->active->schedule;
    memcpy(l->constants.data, &s->full_scale, sizeof s->full_scale);
    double *measured = strbuf_zeroed(&l->measured, s->feed_count * sizeof *measured);
    for (size_t i = 0; i < s->feed_count; i++)
        measured[i] = NAN;
    double *readings = strbuf_zeroed(&l->readings, s->reading_count * sizeof *readings);
    for (size_t i = 0; i < s->reading_count; i++)
        readings[i] = NAN;
    slot *slots = strbuf_zeroed(&l->slots, s->value_count * sizeof *slots);
    for (size_t i = 0; i < s->value_count; i++) {
        if (s->values[i].origin == VALUE_MADE)
            continue;
        const array *given =
            &request->inputs[s->values[i].origin == VALUE_INPUT ? 0 : 1 + s->values[i].file];
        slots[i] = (slot){given->data, array_pitch_bytes(given), .owner = given->owner};
    }
}

/* Which of the pipeline's outputs one of the phase's is, or NO_OUTPUT. */
static int output_number(const lane *l, const phase_request *request, int output)
{
    return output == NO_OUTPUT ? NO_OUTPUT : phase_plan(l, request)->outputs[output].number;
}

static const array *callers_buffer(const phase_request *request, int output)
{
    return output != NO_OUTPUT && request->into && request->into[output].data
               ? &request->into[output]
               : NULL;
}

static jitsvc_status check_callers_buffer(const array *given, const layout *made, jitsvc_error *err)
{
    const layout *room = &given->layout;
    bool rows_fit = !array_pitch_bytes(given) || room->shape[0] == made->shape[0];
    if (room->type == made->type && layout_count(room) == layout_count(made) && rows_fit)
        return JITSVC_OK;
    return error_set(err, JITSVC_ERR_SHAPE, "the output buffer is a %s, expected a %s",
                     layout_describe(room).text, layout_describe(made).text);
}

void slot_watch_clips(lane *l, slot *at, const port *p, int output)
{
    if (output == NO_OUTPUT || !p->layout.is_image || p->layout.type == DT_F32)
        return;
    at->clip_flags = l->clip_flags + (size_t)output * CLIP_FLAGS;
    ((size_t *)l->clip_samples.data)[output] = clip_sample_count(p);
}

static jitsvc_status place_value(lane *l, const phase_request *request, const port *p,
                                 jitsvc_error *err)
{
    slot *at = &lane_slots(l)[p->value];
    const value_info *value = &l->active->schedule.values[p->value];
    if (request->options->watch_clips)
        slot_watch_clips(l, at, p, output_number(l, request, value->clips_for));
    const array *given = callers_buffer(request, output_number(l, request, value->output));
    if (given) {
        at->data = given->data;
        at->pitch_bytes = array_pitch_bytes(given);
        return check_callers_buffer(given, &p->layout, err);
    }
    pool_block *block;
    jitsvc_status status = pool_take(l->pool, layout_bytes(&p->layout), &block, err);
    if (status == JITSVC_OK) {
        at->data = block->data;
        at->owner = &block->owner;
        at->pooled = true;
    }
    return status;
}

static void release_slot(lane *l, slot *at)
{
    if (at->pooled)
        lane_release(l, at->data);
    at->pooled = false;
}

/* Gives memory to those of a stage's values that have none yet, as far as their sizes are known. */
static jitsvc_status place_values(lane *l, const phase_request *request, size_t index,
                                  jitsvc_error *err)
{
    const stage *s = &l->active->schedule.stages[index];
    jitsvc_status status = JITSVC_OK;
    for (const port *p = s->ports; p < s->ports + s->port_count && status == JITSVC_OK; p++)
        if (p->writes && p->layout.type != DT_NONE && layout_known(&p->layout) &&
            !lane_slots(l)[p->value].data)
            status = place_value(l, request, p, err);
    return status;
}

static jitsvc_status rebuild(lane *l, const phase_request *request, jitsvc_error *err)
{
    size_t values = l->active->schedule.value_count, stages = l->active->schedule.stage_count;
    l->active = &l->refined;
    jitsvc_status status = build(l, request, true, &l->refined, err);
    if (status == JITSVC_OK &&
        (l->refined.schedule.value_count != values || l->refined.schedule.stage_count != stages))
        return error_set(
            err, JITSVC_ERR_UNSUPPORTED,
            "a measured value decides a number of channels, which must be known before a run");
    return status;
}

/* Makes those of a stage's `wanted` readings that are still to be made. */
static jitsvc_status take_readings(lane *l, const void *request, size_t index, uint32_t wanted,
                                   jitsvc_error *err)
{
    const stage *s = &l->active->schedule.stages[index];
    const plugin *service = s->step->service;
    bool learned = false;
    jitsvc_status status = JITSVC_OK;
    for (size_t i = 0; i < service->reading_count && status == JITSVC_OK; i++) {
        double *value = (double *)l->readings.data + s->first_reading + i;
        if (!(wanted >> i & 1) || !isnan(*value))
            continue;
        const port *p = &s->ports[service->readings[i]];
        const void *data = lane_slots(l)[p->value].data; /* NULL if no pass that ran has it */
        word raw = {0};
        if (data && p->layout.type != DT_NONE)
            status =
                device_fetch(l->device, l->queue, &raw, data, dtype_bytes(p->layout.type), err);
        *value = dtype_number(service->buffers[service->readings[i]].type, &raw, 0);
        learned = true;
        if (status == JITSVC_OK && isnan(*value))
            return error_set(err, JITSVC_ERR_RANGE, "%s: %s is NaN, expected a number",
                             s->step->name, service->buffers[service->readings[i]].name);
    }
    if (status == JITSVC_OK && learned)
        status = rebuild(l, request, err);
    return status == JITSVC_OK ? place_values(l, request, index, err) : status;
}

static jitsvc_status run_stage(lane *l, const phase_request *request, size_t index,
                               jitsvc_error *err)
{
    const run_options *options = request->options;
    const stage *s = &l->active->schedule.stages[index];
    bool reads = s->kind == STAGE_KERNEL && s->step->service->reading_count > 0;
    jitsvc_status status = place_values(l, request, index, err);
    if (status != JITSVC_OK)
        return status;
    const plan_step *step = stage_named_step(s);
    if (options->on_step && step)
        options->on_step(options->user, step->name, step->service->name);
    status = options->split && stage_can_split(l, s)
                 ? split_stage(l, index, options->profile, err)
                 : launch_stage(l, index,
                                (launch_options){options->profile, take_readings, request}, err);
    if (status == JITSVC_OK && reads)
        status = take_readings(l, request, index, UINT32_MAX, err);
    if (options->on_step && status == JITSVC_OK)
        status = l->device->ops->wait(l->device, l->queue, err);
    if (status != JITSVC_OK)
        return status;
    const schedule *all = &l->active->schedule; /* a reading makes it anew */
    s = &all->stages[index];
    for (const port *p = s->ports; p < s->ports + s->port_count; p++)
        if (p->value != NO_VALUE && all->values[p->value].last_used_in == (int)index)
            release_slot(l, &lane_slots(l)[p->value]);
    return JITSVC_OK;
}

/* Brings a result to the host: the whole of it, or one element. */
static jitsvc_status read_result(lane *l, const layout *whole, const char *data, int64_t element,
                                 void *out, jitsvc_error *err)
{
    size_t step = dtype_bytes(whole->type);
    size_t bytes = element < 0 ? layout_bytes(whole) : step;
    return bytes == 0 ? JITSVC_OK
                      : device_fetch(l->device, l->queue, out,
                                     data + (element < 0 ? 0 : element) * step, bytes, err);
}

jitsvc_status feed_check(const scheduled_feed *feed, double value, jitsvc_error *err)
{
    const plan_ref *ref = &feed->step->feeds[feed->param];
    if (!isnan(value))
        return JITSVC_OK;
    return error_at(err, JITSVC_ERR_RANGE, ref->at, "%s is NaN, expected a number for %s of %s",
                    ref->text, feed->step->service->params[feed->param].name, feed->step->name);
}

static jitsvc_status measure(lane *l, const scheduled_feed *feed, double *out, jitsvc_error *err)
{
    const plan_ref *ref = &feed->step->feeds[feed->param];
    void *raw = strbuf_zeroed(&l->words, sizeof(word)); /* which no launch is using */
    jitsvc_status status = read_result(l, &feed->from.layout, lane_slots(l)[feed->from.value].data,
                                       ref->element < 0 ? 0 : ref->element, raw, err);
    *out = dtype_number(feed->from.layout.type, raw, 0);
    return status == JITSVC_OK ? feed_check(feed, *out, err) : status;
}

/* Reads what the stage (or at NO_STAGE an earlier phase) measured for later steps, and works the
 * schedule out again with it. Only this lane waits: the others keep the device busy. */
static jitsvc_status refine(lane *l, const phase_request *request, int index, jitsvc_error *err)
{
    const schedule *s = &l->active->schedule;
    double *measured = (double *)l->measured.data;
    bool learned = false;
    jitsvc_status status = JITSVC_OK;
    for (size_t i = 0; i < s->feed_count && status == JITSVC_OK; i++)
        if (s->values[s->feeds[i].from.value].made_in == index) {
            status = measure(l, &s->feeds[i], &measured[i], err);
            learned = true;
        }
    return status == JITSVC_OK && learned ? rebuild(l, request, err) : status;
}

static jitsvc_status deliver_output(lane *l, const phase_request *request, size_t index, array *out,
                                    jitsvc_error *err)
{
    const slot *at = &lane_slots(l)[l->active->schedule.outputs[index].value];
    const array *given = callers_buffer(request, output_number(l, request, (int)index));
    out->bgr = request->sinks[index].bgr;
    if (!given) {
        out->data = at->data;
        out->owner = at->owner;
        if (at->owner)
            at->owner->users++;
    } else {
        out->data = given->data;
    }
    if (at->pitch_bytes)
        memcpy(out->strides_bytes, array_pitched(&out->layout, NULL, at->pitch_bytes).strides_bytes,
               sizeof out->strides_bytes);
    if (!given || given->data == at->data)
        return JITSVC_OK;
    size_t bytes = layout_bytes(&out->layout);
    jitsvc_status status = check_callers_buffer(given, &out->layout, err);
    if (status == JITSVC_OK && bytes > 0)
        status = l->device->ops->copy(l->device, l->queue, out->data, at->data, bytes, err);
    return status;
}

static void free_column(array_owner *owner)
{
    free(owner);
}

jitsvc_status column_fetch(lane *l, const plan_column *column, const layout *whole,
                           const void *data, array *out, jitsvc_error *err)
{
    if (!column->unbounded && layout_count(&out->layout) > MAX_COLUMN_VALUES)
        return error_at(err, JITSVC_ERR_LIMIT, column->from.at,
                        "%s is a %s, expected at most %d values for a table", column->from.text,
                        layout_describe(&out->layout).text, MAX_COLUMN_VALUES);
    out->owner = malloc(sizeof *out->owner + layout_bytes(&out->layout));
    if (!out->owner)
        return error_memory(err, column->from.text);
    *out->owner = (array_owner){1, free_column};
    out->data = out->owner + 1;
    return read_result(l, whole, data, column->from.element, out->data, err);
}

jitsvc_status phase_run(lane *l, const phase_request *request, array *results, jitsvc_error *err)
{
    const plan *p = phase_plan(l, request);
    jitsvc_status status = activate(l, request, err);
    if (status != JITSVC_OK)
        return status;
    place_inputs(l, request);
    status = refine(l, request, NO_STAGE, err);
    for (size_t i = 0; status == JITSVC_OK && i < l->active->schedule.stage_count; i++) {
        status = run_stage(l, request, i, err);
        if (status == JITSVC_OK)
            status = refine(l, request, (int)i, err);
    }
    const schedule *s = &l->active->schedule;
    if (status == JITSVC_OK)
        schedule_results(s, p, results);
    for (size_t i = 0; i < p->output_count && status == JITSVC_OK; i++)
        status = deliver_output(l, request, i, &results[i], err);
    for (size_t i = 0; i < p->column_count && status == JITSVC_OK; i++)
        status = column_fetch(l, &p->columns[i], &s->columns[i].layout,
                              lane_slots(l)[s->columns[i].value].data,
                              &results[p->output_count + i], err);
    lane_release_slots(l);
    return status;
}

jitsvc_status phase_run_stage(lane *l, const phase_request *request, size_t index, double *measured,
                              array *values, jitsvc_error *err)
{
    jitsvc_status status = activate(l, request, err);
    if (status != JITSVC_OK)
        return status;
    place_inputs(l, request);
    double *readings = measured + l->active->schedule.feed_count;
    memcpy(l->measured.data, measured, l->measured.size);
    memcpy(l->readings.data, readings, l->readings.size);
    for (size_t i = 0; i < l->active->schedule.value_count; i++)
        lane_slots(l)[i] = (slot){.data = values[i].data};
    status = rebuild(l, request, err);
    if (status == JITSVC_OK)
        status = run_stage(l, request, index, err);
    const stage *s = status == JITSVC_OK ? &l->active->schedule.stages[index] : NULL;
    for (size_t i = 0; s && i < s->port_count; i++) {
        const slot *at = s->ports[i].writes ? &lane_slots(l)[s->ports[i].value] : NULL;
        if (at && at->pooled)
            values[s->ports[i].value] =
                array_hold(&(array){s->ports[i].layout, at->data, .owner = at->owner});
    }
    memcpy(readings, l->readings.data, l->readings.size);
    lane_release_slots(l);
    return status;
}

void lane_release_slots(lane *l)
{
    for (size_t i = 0; i < l->slots.size / sizeof(slot); i++)
        release_slot(l, &lane_slots(l)[i]);
    strbuf_truncate(&l->slots, 0);
}
