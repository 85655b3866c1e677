/* Some results cannot be computed from one tile: a reduction, a measured parameter, or the result
 * of a step that needs the whole image. A tile that reaches a phase with such a result is
 * *blocked*. The phase is then *settled*: those results are computed for that position, stage by
 * stage, and the tile is tried again. Settling also computes tiles, which an earlier phase may
 * block in turn.
 *
 * For a reduction, each pass with `gathers` runs on every tile. Each lane accumulates into its own
 * copy of the stage's buffers, and the copies are merged by rules that do not depend on order. The
 * other passes run once. Connected components are labelled in each tile separately, and joined in a
 * label_store. For a step that needs the whole image, the inputs are assembled from tiles. */
#include "engine/tiles/settle.h"

#include "engine/run.h"
#include "plugin/rules.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    crew *crew;
    settled_phase *phase;
    position at;
    jitsvc_error *err;
} settler;

static crew_member *leader_of(const settler *s)
{
    return s->crew->members[0];
}

/* The schedule is valid until this is called again after more values have been measured. */
static jitsvc_status current_schedule(const settler *s, const tiled_schedule **out)
{
    tile_work w;
    jitsvc_status status =
        tile_work_begin(&leader_of(s)->tiles, s->phase->node, s->at, true, &w, s->err);
    *out = w.tiled;
    tile_work_end(&w);
    return status;
}

static jitsvc_status new_host_array(const layout *l, array *out, jitsvc_error *err)
{
    *out = (array){*l, .data = layout_known(l) ? calloc(1, layout_bytes(l) + 1) : NULL};
    return out->data ? JITSVC_OK : error_memory(err, layout_describe(l).text);
}

static jitsvc_status fetch_all(lane *l, const array *from, void *to, jitsvc_error *err)
{
    return tile_fetch(l, from, (value_extent){1, 1, 1, false}, (pixel_box){0, 0, 1, 1}, to, err);
}

static void drop_value(settled_phase *phase, int value)
{
    free(phase->values[value].data);
    phase->values[value] = (array){0};
}

typedef struct {
    const settler *settler;
    int value;
    array all;
} assembly;

static jitsvc_status assemble_tile(void *user, crew_member *m, pixel_box box, jitsvc_error *err)
{
    const assembly *a = user;
    tile_work w;
    array part = {0};
    jitsvc_status status =
        tile_work_begin(&m->tiles, a->settler->phase->node, a->settler->at, true, &w, err);
    if (status == JITSVC_OK)
        status = boxes_for_value(w.tiled, a->value, box, &w.boxes, err);
    if (status == JITSVC_OK)
        status = pull_tile(&m->pull, a->settler->at, &w, err);
    if (status == JITSVC_OK)
        status = tile_work_take(&w, a->value, &a->all.layout, box, false, &part, err);
    if (status == JITSVC_OK)
        status =
            tile_fetch(m->worker.lane, &part, w.tiled->extents[a->value], box, a->all.data, err);
    array_release(&part);
    tile_work_end(&w);
    return status;
}

static jitsvc_status assemble(const settler *s, int value, const layout *l)
{
    if (s->phase->values[value].data)
        return JITSVC_OK;
    assembly a = {s, .value = value};
    jitsvc_status status = new_host_array(l, &a.all, s->err);
    if (status == JITSVC_OK)
        status = crew_sweep(s->crew, &(tile_target){.node = s->phase->node, .value = value},
                            (tile_wishes){.unit = {16, 16}}, NULL, assemble_tile, &a, s->err);
    if (status == JITSVC_OK)
        s->phase->values[value] = a.all;
    else
        free(a.all.data);
    return status;
}

static jitsvc_status run_whole(const settler *s, size_t index)
{
    const node_shape *shape = &s->crew->shapes->nodes[s->phase->node];
    lane *l = leader_of(s)->worker.lane;
    tile_work w;
    jitsvc_status status =
        tile_work_begin(&leader_of(s)->tiles, s->phase->node, s->at, true, &w, s->err);
    const stage *whole = status == JITSVC_OK ? &w.tiled->schedule.stages[index] : NULL;
    for (size_t i = 0; status == JITSVC_OK && i < whole->port_count; i++) {
        const port *p = &whole->ports[i];
        if (!p->writes && p->value != NO_VALUE && !w.held[p->value].data)
            status =
                tile_work_take(&w, p->value, &p->layout, extent_box(w.tiled->extents[p->value]),
                               false, &w.held[p->value], s->err);
    }
    run_options options = s->crew->run;
    options.watch_clips = false;
    phase_request request = {s->phase->node, w.tiled->inputs, shape->sinks, .options = &options,
                             .operands = shape->operands};
    if (status == JITSVC_OK)
        status = phase_run_stage(l, &request, index, s->phase->measured, w.held, s->err);
    for (size_t i = 0; status == JITSVC_OK && i < whole->port_count; i++) {
        int value = whole->ports[i].value;
        if (!whole->ports[i].writes || !w.held[value].data)
            continue;
        status = new_host_array(&w.held[value].layout, &s->phase->values[value], s->err);
        if (status == JITSVC_OK)
            status = fetch_all(l, &w.held[value], s->phase->values[value].data, s->err);
    }
    tile_work_end(&w);
    return status;
}

static jitsvc_status settle_whole(const settler *s, const tiled_schedule *ts, size_t index)
{
    const stage *whole = &ts->schedule.stages[index];
    const port *end = whole->ports + whole->port_count;
    jitsvc_status status = JITSVC_OK;
    for (const port *p = whole->ports; p < end && status == JITSVC_OK; p++)
        if (!p->writes && p->value != NO_VALUE)
            status = assemble(s, p->value, &p->layout);
    if (status == JITSVC_OK)
        status = run_whole(s, index);
    for (const port *p = whole->ports; p < end && status == JITSVC_OK; p++)
        if (!p->writes && p->value != NO_VALUE && !value_is_settled(ts, p->value))
            drop_value(s->phase, p->value);
    return status;
}

typedef struct {
    const settler *settler;
    pass_run passes;
    bool gathers;
} gathering;

static jitsvc_status gather_tile(void *user, crew_member *m, pixel_box box, jitsvc_error *err)
{
    const gathering *g = user;
    tile_work w;
    jitsvc_status status =
        tile_work_begin(&m->tiles, g->settler->phase->node, g->settler->at, true, &w, err);
    if (status == JITSVC_OK)
        status = boxes_for_passes(w.tiled, g->passes, box, &w.boxes, err);
    if (status != JITSVC_OK) {
        tile_work_end(&w);
        return status;
    }
    const stage *s = &w.tiled->schedule.stages[g->passes.stage];
    if (!m->state)
        m->state = mem_alloc(s->port_count * sizeof *m->state);
    for (size_t i = 0; i < s->port_count; i++)
        if (m->state[i].data)
            tile_work_give(&w, s->ports[i].value, &m->state[i], (pixel_box){0, 0, 1, 1});
    status = pull_tile(&m->pull, g->settler->at, &w, err);
    for (size_t i = 0; i < s->port_count; i++)
        if (port_is_state(w.tiled, g->passes.stage, i))
            m->state[i] = array_hold(&w.held[s->ports[i].value]);
    tile_work_end(&w);
    /* Wait, or lanes would run ahead of their device and a tile that hangs would seem done. */
    device *dev = lane_device(m->worker.lane);
    return status == JITSVC_OK ? dev->ops->wait(dev, lane_queue(m->worker.lane), err) : status;
}

static jitsvc_status merge_buffer(const settler *s, size_t buffer, array *start, merge_rule rule)
{
    array total, own = {0};
    jitsvc_status status = new_host_array(&start->layout, &total, s->err);
    if (status == JITSVC_OK) {
        memcpy(total.data, start->data, layout_bytes(&start->layout));
        status = new_host_array(&start->layout, &own, s->err);
    }
    for (size_t i = 0; i < s->crew->member_count && status == JITSVC_OK; i++) {
        const crew_member *m = s->crew->members[i];
        if (!m->state || !m->state[buffer].data)
            continue;
        status = fetch_all(m->worker.lane, &m->state[buffer], own.data, s->err);
        if (status == JITSVC_OK)
            merge_changes(rule, &total, start->data, own.data);
    }
    free(own.data);
    free(status == JITSVC_OK ? start->data : total.data);
    if (status == JITSVC_OK)
        *start = total;
    return status;
}

static jitsvc_status run_passes(const settler *s, const stage *whole, pass_run passes)
{
    const plugin *service = whole->step->service;
    gathering g = {s, passes, service->passes[passes.first].gathers};
    tile_wishes wishes = {.unit_is_least = true};
    for (int i = 0; i < 2; i++)
        wishes.unit[i] = (int64_t)fmax(whole->bound.cell[i], 1);
    jitsvc_status status =
        g.gathers ? crew_sweep(s->crew, &(tile_target){NULL, s->phase->node, NO_VALUE, passes},
                               wishes, NULL, gather_tile, &g, s->err)
                  : gather_tile(&g, leader_of(s), (pixel_box){0}, s->err);
    for (size_t i = service->input_count; i < whole->port_count && status == JITSVC_OK; i++) {
        array *start = &s->phase->values[whole->ports[i].value];
        merge_rule rule = g.gathers ? service->buffers[i].merge : MERGE_ONCE;
        if (start->data && rule != MERGE_NONE)
            status = merge_buffer(s, i, start, rule);
    }
    for (size_t i = 0; i < s->crew->member_count; i++) {
        crew_member *m = s->crew->members[i];
        for (size_t k = 0; m->state && k < whole->port_count; k++)
            array_release(&m->state[k]);
        free(m->state);
        m->state = NULL;
    }
    return status;
}

/* Takes the stage's `wanted` readings that are still missing, then makes the buffers whose sizes
 * are now known. This changes the schedule, so `*ts` is updated. */
static jitsvc_status catch_up(const settler *s, size_t index, uint32_t wanted,
                              const tiled_schedule **ts)
{
    const stage *whole = &(*ts)->schedule.stages[index];
    const plugin *service = whole->step->service;
    double *readings = s->phase->measured + (*ts)->schedule.feed_count + whole->first_reading;
    for (size_t i = 0; i < service->reading_count; i++) {
        const array *from = &s->phase->values[whole->ports[service->readings[i]].value];
        if (wanted >> i & 1 && isnan(readings[i]) && from->data)
            readings[i] = dtype_number(from->layout.type, from->data, 0);
    }
    jitsvc_status status = current_schedule(s, ts);
    whole = status == JITSVC_OK ? &(*ts)->schedule.stages[index] : NULL;
    size_t bytes = 0;
    for (size_t i = 0; status == JITSVC_OK && i < whole->port_count; i++) {
        const port *p = &whole->ports[i];
        if (!port_is_state(*ts, index, i) || p->layout.type == DT_NONE || !layout_known(&p->layout))
            continue;
        bytes += layout_bytes(&p->layout);
        if (bytes > s->crew->memory_bytes && service->reading_count > 0)
            return error_set(s->err, JITSVC_ERR_LIMIT,
                             "%s: found so many objects that they need more than the %zu MiB of "
                             "memory that the run may use",
                             whole->step->name, s->crew->memory_bytes >> 20);
        if (!s->phase->values[p->value].data)
            status = new_host_array(&p->layout, &s->phase->values[p->value], s->err);
    }
    return status;
}

static jitsvc_status settle_reduction(const settler *s, const tiled_schedule *ts, size_t index)
{
    const stage *whole = &ts->schedule.stages[index];
    const plugin *service = whole->step->service;
    for (size_t i = 0; i < whole->port_count; i++)
        if (port_is_state(ts, index, i))
            drop_value(s->phase, whole->ports[i].value);
    jitsvc_status status = JITSVC_OK;
    for (pass_run run = {0}; status == JITSVC_OK;) {
        run = tiling_next_passes(ts, index, run.end);
        bool done = run.first >= run.end;
        status = catch_up(s, index, done ? UINT32_MAX : service->passes[run.first].readings, &ts);
        if (status != JITSVC_OK)
            return status;
        whole = &ts->schedule.stages[index];
        if (done)
            break;
        for (int64_t i = 0; i < whole->bound.passes[run.first].repeat && status == JITSVC_OK; i++) {
            run.iteration = i;
            status = run_passes(s, whole, run);
        }
    }
    for (size_t i = service->input_count + service->output_count; i < whole->port_count; i++) {
        bool mapped = false;
        for (size_t k = ts->stages[index].first_label_pass; k < service->pass_count; k++)
            mapped |= pass_uses_buffer(&service->passes[k], i);
        if (!mapped)
            drop_value(s->phase, whole->ports[i].value);
    }
    return status;
}

typedef struct {
    const settler *settler;
    pass_run passes;
    label_store *store;
    const char *step_name;
} labelling;

static jitsvc_status label_tile(void *user, crew_member *m, pixel_box box, jitsvc_error *err)
{
    const labelling *job = user;
    tile_work w;
    array made = {0}, labels = {0};
    jitsvc_status status =
        tile_work_begin(&m->tiles, job->settler->phase->node, job->settler->at, true, &w, err);
    if (status == JITSVC_OK)
        status = boxes_for_passes(w.tiled, job->passes, box, &w.boxes, err);
    if (status == JITSVC_OK)
        status = pull_tile(&m->pull, job->settler->at, &w, err);
    if (status == JITSVC_OK)
        status = tile_work_labels(&w, job->passes.stage, &made, err);
    if (status == JITSVC_OK)
        status = new_host_array(&made.layout, &labels, err);
    if (status == JITSVC_OK)
        status = fetch_all(m->worker.lane, &made, labels.data, err);
    array_release(&made);
    tile_work_end(&w);
    if (status == JITSVC_OK &&
        (status = label_store_add(job->store, box, labels.data, err)) != JITSVC_OK)
        error_prefix(err, "%s", job->step_name);
    free(labels.data);
    return status;
}

static jitsvc_status settle_components(const settler *s, const tiled_schedule *ts, size_t index)
{
    const stage *whole = &ts->schedule.stages[index];
    const plugin *service = whole->step->service;
    const stage_footprint *f = &ts->stages[index];
    const label_rules rules = {(int)whole->bound.connectivity, (int64_t)whole->bound.separation,
                               .is_output = service->labels_buffer == service->input_count};
    tile_target target = {
        NULL, s->phase->node, NO_VALUE, {index, f->first_label_pass, f->first_map_pass, -1}};
    tile_wishes wishes = {.unit = {32, 32}};
    label_store **store = &s->phase->labels[whole->ports[service->labels_buffer].value];
    label_store_close(*store);
    *store = NULL;
    tile_choice tile;
    int32_t count = 0;
    jitsvc_status status = crew_choose(s->crew, &target, wishes, &tile, s->err);
    if (status == JITSVC_OK)
        status = label_store_open(ts->extents[whole->ports[0].value], rules, tile.width,
                                  tile.height, s->crew->memory_bytes / 2, store, s->err);
    if (status == JITSVC_OK)
        status = crew_sweep(s->crew, &target, wishes, NULL, label_tile,
                            &(labelling){s, target.passes, *store, whole->step->name}, s->err);
    if (status == JITSVC_OK)
        status = label_store_join(*store, &count, s->err);
    if (status != JITSVC_OK || !rules.is_output || service->output_count < 2)
        return status;
    drop_value(s->phase, whole->ports[2].value);
    array *counted = &s->phase->values[whole->ports[2].value];
    status = new_host_array(&whole->ports[2].layout, counted, s->err);
    if (status == JITSVC_OK && layout_count(&counted->layout) > 0)
        *(int32_t *)counted->data = count;
    return status;
}

/* Reads what a stage, or at NO_STAGE an earlier phase, measures for later steps. */
static jitsvc_status settle_feeds(const settler *s, const tiled_schedule *ts, int index)
{
    const schedule *all = &ts->schedule;
    jitsvc_status status = JITSVC_OK;
    for (size_t i = 0; i < all->feed_count && status == JITSVC_OK; i++)
        if (all->values[all->feeds[i].from.value].made_in == index)
            status = assemble(s, all->feeds[i].from.value, &all->feeds[i].from.layout);
    for (size_t i = 0; i < all->feed_count && status == JITSVC_OK; i++) {
        const scheduled_feed *feed = &all->feeds[i];
        int64_t element = feed->step->feeds[feed->param].element;
        if (all->values[feed->from.value].made_in != index)
            continue;
        s->phase->measured[i] =
            dtype_number(feed->from.layout.type, s->phase->values[feed->from.value].data,
                         element < 0 ? 0 : (size_t)element);
        status = feed_check(feed, s->phase->measured[i], s->err);
    }
    return status;
}

static jitsvc_status settle_phase(crew *c, void *user, jitsvc_error *err)
{
    (void)c;
    settler *s = user;
    settled_phase *phase = s->phase;
    s->err = err;
    for (;; phase->next_stage++) {
        const tiled_schedule *ts;
        jitsvc_status status = current_schedule(s, &ts);
        if (status != JITSVC_OK || phase->next_stage == (int)ts->schedule.stage_count) {
            phase->ready = status == JITSVC_OK;
            return status;
        }
        size_t index = (size_t)phase->next_stage;
        stage_footprint f =
            phase->next_stage != NO_STAGE ? ts->stages[index] : (stage_footprint){0};
        if (f.kind == FOOTPRINT_WHOLE)
            status = settle_whole(s, ts, index);
        else if (f.gathers)
            status = settle_reduction(s, ts, index);
        if (status == JITSVC_OK) /* with what that has read */
            status = current_schedule(s, &ts);
        if (status == JITSVC_OK && f.joins)
            status = settle_components(s, ts, index);
        if (status == JITSVC_OK)
            status = settle_feeds(s, ts, phase->next_stage);
        if (status != JITSVC_OK)
            return status;
    }
}

static jitsvc_status add_phase(crew *c, size_t node, position at, settled_phase **out,
                               jitsvc_error *err)
{
    tiling *t = &c->members[0]->tiles.tiling;
    const tiled_schedule *ts;
    jitsvc_status status = tiling_schedule(t, node, tiling_slab(t, node, 0).taken, NULL, &ts, err);
    if (status != JITSVC_OK)
        return status;
    const schedule *all = &ts->schedule;
    size_t measures = all->feed_count + all->reading_count;
    *out = *PUSH(NULL, c->store.phases, c->store.count) = mem_alloc(sizeof **out);
    **out = (settled_phase){node,
                            axes_plane_at(&c->shapes->nodes[node].axes, at),
                            .next_stage = NO_STAGE,
                            .measured = mem_alloc(measures * sizeof(double)),
                            .values = mem_alloc(all->value_count * sizeof(array)),
                            .labels = mem_alloc(all->value_count * sizeof(label_store *)),
                            .value_count = all->value_count};
    for (size_t i = 0; i < measures; i++)
        (*out)->measured[i] = NAN;
    return JITSVC_OK;
}

static jitsvc_status check_room(const crew *c, jitsvc_error *err)
{
    size_t bytes = 0;
    for (size_t i = 0; i < c->store.count; i++)
        for (size_t k = 0; k < c->store.phases[i]->value_count; k++)
            bytes += layout_bytes(&c->store.phases[i]->values[k].layout);
    if (bytes <= c->options.memory_bytes)
        return JITSVC_OK;
    return error_set(err, JITSVC_ERR_LIMIT,
                     "the results of steps that take whole planes need more than the %zu MiB of "
                     "memory that the run may use",
                     c->options.memory_bytes >> 20);
}

jitsvc_status settle_for(crew *c, crew_task *task, void *user, jitsvc_error *err)
{
    for (;;) {
        settler s = {.crew = c};
        size_t node;
        jitsvc_status status = task(c, user, err);
        if (!crew_take_block(c, &node, &s.at))
            return status;
        status = add_phase(c, node, s.at, &s.phase, err);
        if (status == JITSVC_OK)
            status = settle_for(c, settle_phase, &s, err);
        if (status == JITSVC_OK)
            status = check_room(c, err);
        if (status != JITSVC_OK)
            return status;
    }
}

static bool holds_plane(const settled_phase *phase)
{
    for (size_t i = 0; i < phase->value_count; i++)
        if (phase->labels[i] ||
            (phase->values[i].data && layout_bytes(&phase->values[i].layout) > 1 << 16))
            return true;
    return false;
}

void settle_forget(crew *c, bool all)
{
    size_t kept = 0;
    for (size_t i = 0; i < c->store.count; i++) {
        settled_phase *phase = c->store.phases[i];
        bool one_of_many = axes_plane_count(&c->shapes->nodes[phase->node].axes) > 1;
        if (!all && phase->ready &&
            !(one_of_many && (holds_plane(phase) || !c->shapes->plan->graph->has_cuts))) {
            c->store.phases[kept++] = phase;
            continue;
        }
        for (size_t k = 0; k < phase->value_count; k++) {
            drop_value(phase, (int)k);
            label_store_close(phase->labels[k]);
        }
        free(phase->labels);
        free(phase->values);
        free(phase->measured);
        free(phase);
    }
    c->store.count = kept;
    if (all)
        free(c->store.phases);
}
