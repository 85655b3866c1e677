/* Runs the stages that a tile needs, each cut down to its boxes and launched as a schedule of one
 * stage. The kernels are those of the whole image, which the context's module already has. */
#include "engine/tiles/work.h"

#include "engine/internal.h"
#include "engine/run.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

settled_phase *settled_find(const settled_store *store, size_t node, int64_t plane)
{
    for (size_t i = store->count; i-- > 0;)
        if (store->phases[i]->node == node && store->phases[i]->plane == plane)
            return store->phases[i];
    return NULL;
}

jitsvc_status tile_work_begin(tile_lane *on, size_t node, position at, bool settling,
                              tile_work *out, jitsvc_error *err)
{
    const plane_axes *axes = &on->tiling.shapes->nodes[node].axes;
    position own = at;
    for (axis_id a = 0; a < AXIS_COUNT; a++)
        own.at[a] = axes_size(axes, a) > 1 ? at.at[a] : 0;
    *out = (tile_work){on, node, settled_find(on->store, node, axes_plane_at(axes, own)),
                       .slab = tiling_slab(&on->tiling, node, at.at[AXIS_Z])};
    jitsvc_status status =
        tiling_schedule(&on->tiling, node, out->slab.taken, NULL, &out->tiled, err);
    if (status == JITSVC_OK && out->settled)
        status = tiling_schedule(&on->tiling, node, out->slab.taken, out->settled->measured,
                                 &out->tiled, err);
    if (status != JITSVC_OK)
        return status;
    if (out->tiled->settles && !settling && !(out->settled && out->settled->ready)) {
        on->blocked = true, on->blocking_node = node, on->blocking_at = own;
        return error_set(err, JITSVC_ERR_UNSUPPORTED, "a phase is not settled");
    }
    size_t count = out->tiled->schedule.value_count;
    if (out->settled && out->settled->value_count != count)
        return error_set(
            err, JITSVC_ERR_UNSUPPORTED,
            "a measured value decides a number of channels, which must be known before a run");
    out->held = mem_alloc(count * sizeof *out->held);
    out->held_boxes = mem_alloc(count * sizeof *out->held_boxes);
    return JITSVC_OK;
}

jitsvc_status tile_work_begin_piece(const tile_work *w, size_t index, size_t piece, tile_work *out,
                                    jitsvc_error *err)
{
    size_t count = w->tiled->schedule.value_count;
    *out = (tile_work){w->on, w->node, w->settled, w->tiled, .slab = w->slab};
    out->held = mem_alloc(count * sizeof *out->held);
    out->held_boxes = mem_alloc(count * sizeof *out->held_boxes);
    return boxes_for_value(w->tiled, pieced_port(w->tiled, index)->value,
                           w->boxes.stages[index].pieces[piece], &out->boxes, err);
}

jitsvc_status tile_work_add_piece(tile_work *w, size_t index, const tile_work *piece,
                                  jitsvc_error *err)
{
    const port *made = pieced_port(w->tiled, index);
    value_extent e = w->tiled->extents[made->value];
    pixel_box box = w->held_boxes[made->value] = w->boxes.stages[index].tile;
    layout l = layout_within(&made->layout, e, box);
    array *all = &w->held[made->value];
    jitsvc_status status = all->data ? JITSVC_OK : lane_new_array(w->on->lane, &l, all, err);
    return status == JITSVC_OK ? tile_paste(w->on->lane, all, box, e, &piece->held[made->value],
                                            piece->held_boxes[made->value], err)
                               : status;
}

void tile_work_end(tile_work *w)
{
    for (size_t i = 0; w->held && i < w->tiled->schedule.value_count; i++)
        array_release(&w->held[i]);
    free(w->held);
    free(w->held_boxes);
    arena_free(&w->boxes.memory);
}

static const array *settled_value(const tile_work *w, int value)
{
    return w->settled && w->settled->values[value].data ? &w->settled->values[value] : NULL;
}

pixel_box tile_work_wants(const tile_work *w, size_t operand)
{
    return settled_value(w, (int)operand) ? (pixel_box){0} : w->boxes.wanted[operand];
}

void tile_work_give(tile_work *w, int value, const array *part, pixel_box box)
{
    array_release(&w->held[value]);
    w->held[value] = *part;
    w->held_boxes[value] = box;
}

static jitsvc_status take_labels(const tile_work *w, int value, const layout *whole, pixel_box box,
                                 array *out, jitsvc_error *err)
{
    assert(w->settled && w->settled->labels[value]);
    value_extent e = w->tiled->extents[value], own = {box.width, box.height, e.layers, true};
    layout part = layout_within(whole, e, box);
    int32_t *labels;
    jitsvc_status status = label_store_read(w->settled->labels[value], box, &labels, err);
    if (status == JITSVC_OK)
        status = tile_upload(w->on->lane, labels, own, &part, extent_box(own), out, err);
    free(labels);
    return status;
}

jitsvc_status tile_work_take(tile_work *w, int value, const layout *whole, pixel_box box,
                             bool with_gaps, array *out, jitsvc_error *err)
{
    value_extent e = w->tiled->extents[value];
    box = e.divisible ? box : extent_box(e);
    *out = (array){0};
    if (!box_is_empty(w->held_boxes[value]))
        return tile_crop(w->on->lane, &w->held[value], w->held_boxes[value], e, whole, box,
                         with_gaps, out, err);
    if (!settled_value(w, value))
        return take_labels(w, value, whole, box, out, err);
    return tile_upload(w->on->lane, settled_value(w, value)->data, e, whole, box, out, err);
}

static jitsvc_status check_labels_scratch(const tile_work *w, size_t index, const layout *scratch,
                                          jitsvc_error *err)
{
    const stage *s = &w->tiled->schedule.stages[index];
    pixel_box box = w->boxes.stages[index].tile;
    int64_t pixels = box.width * box.height * w->tiled->extents[s->ports[0].value].layers;
    if (layout_count(scratch) == (size_t)pixels)
        return JITSVC_OK;
    return error_set(
        err, JITSVC_ERR_SHAPE,
        "%s: the scratch with `labels` is the %s, expected one for each of the tile's %lld pixels",
        s->step->name, layout_describe(scratch).text, (long long)pixels);
}

jitsvc_status tile_work_labels(tile_work *w, size_t index, array *out, jitsvc_error *err)
{
    const stage *s = &w->tiled->schedule.stages[index];
    const plugin *service = s->step->service;
    const port *p = &s->ports[service->labels_buffer];
    if (service->labels_buffer == service->input_count)
        return tile_work_take(w, p->value, &p->layout, w->boxes.stages[index].tile, false, out,
                              err);
    *out = array_hold(&w->held[p->value]);
    return check_labels_scratch(w, index, &out->layout, err);
}

/* Fills the scratch that a stage labelled its tiles in with the labels as they were joined. */
static jitsvc_status take_joined_labels(const tile_work *w, size_t index, const port *p, array *out,
                                        jitsvc_error *err)
{
    value_extent all = {1, 1, 1, false};
    int32_t *labels = NULL;
    jitsvc_status status = check_labels_scratch(w, index, &p->layout, err);
    if (status == JITSVC_OK)
        status = label_store_read(w->settled->labels[p->value], w->boxes.stages[index].tile,
                                  &labels, err);
    if (status == JITSVC_OK)
        status = tile_upload(w->on->lane, labels, all, &p->layout, extent_box(all), out, err);
    free(labels);
    return status;
}

static const graph_node *node_of(const tile_work *w)
{
    return &w->on->tiling.shapes->plan->graph->nodes[w->node];
}

jitsvc_status tile_work_aim(tile_work *w, size_t result, pixel_box box, jitsvc_error *err)
{
    int value = tiling_result_value(&w->on->tiling, w->node, w->tiled, result);
    if (result >= node_of(w)->phase.output_count)
        box = extent_box(w->tiled->extents[value]);
    return boxes_for_value(w->tiled, value, box, &w->boxes, err);
}

static jitsvc_status take_column(tile_work *w, size_t column, array *out, jitsvc_error *err)
{
    const plan *phase = &node_of(w)->phase;
    const scheduled_result *from = &w->tiled->schedule.columns[column];
    array *described =
              arena_alloc(&w->boxes.memory, node_result_count(node_of(w)) * sizeof *described),
          all;
    schedule_results(&w->tiled->schedule, phase, described);
    *out = described[phase->output_count + column];
    jitsvc_status status =
        tile_work_take(w, from->value, &from->layout, extent_box(w->tiled->extents[from->value]),
                       false, &all, err);
    if (status == JITSVC_OK)
        status =
            column_fetch(w->on->lane, &phase->columns[column], &from->layout, all.data, out, err);
    array_release(&all);
    return status;
}

jitsvc_status tile_work_result(tile_work *w, size_t result, pixel_box box, array *out,
                               jitsvc_error *err)
{
    const graph_node *n = node_of(w);
    if (result >= n->phase.output_count)
        return take_column(w, result - n->phase.output_count, out, err);
    const scheduled_result *from = &w->tiled->schedule.outputs[result];
    bool with_gaps = n->phase.outputs[result].number != NO_OUTPUT && from->layout.planes.count == 0;
    jitsvc_status status = tile_work_take(w, from->value, &from->layout, box, with_gaps, out, err);
    out->place = placement_then(&w->tiled->inputs[n->origins[result].root].place, &from->place);
    return status;
}

static void watch_clips(const tile_work *w, const port *p, slot *at)
{
    lane *l = w->on->lane;
    int output = w->tiled->schedule.values[p->value].clips_for;
    if (output != NO_OUTPUT)
        output = node_of(w)->phase.outputs[output].number;
    if (w->on->options->watch_clips)
        slot_watch_clips(l, at, p, output);
}

/* `given` gets an array for each port, which the stage's slots then point into. */
static jitsvc_status place_ports(tile_work *w, size_t index, stage *cut, array *given,
                                 jitsvc_error *err)
{
    lane *l = w->on->lane;
    const stage *whole = &w->tiled->schedule.stages[index];
    const pixel_box *boxes = w->boxes.stages[index].ports;
    slot *slots = strbuf_zeroed(&l->slots, cut->port_count * sizeof *slots);
    const stage_footprint *f = &w->tiled->stages[index];
    bool joined = f->joins && w->boxes.stages[index].passes.first == f->first_map_pass;
    jitsvc_status status = JITSVC_OK;
    for (size_t i = 0; i < cut->port_count && status == JITSVC_OK; i++) {
        port *p = &cut->ports[i];
        if (p->value == NO_VALUE)
            continue;
        if (p->writes && joined && i == whole->step->service->labels_buffer) {
            status = take_joined_labels(w, index, p, &given[i], err);
            p->writes = false;
        } else if (p->writes && p->layout.type != DT_NONE) {
            status = lane_new_array(l, &p->layout, &given[i], err);
            watch_clips(w, p, &slots[i]);
        } else if (!p->writes && !box_is_empty(boxes[i])) {
            status = tile_work_take(w, p->value, &whole->ports[i].layout, boxes[i],
                                    port_takes_gaps(w->tiled, whole, i), &given[i], err);
        }
        slots[i].data = given[i].data;
        slots[i].pitch_bytes = array_pitch_bytes(&given[i]);
        slots[i].pooled = p->writes; /* so it is cleared, if the service asks */
        p->value = (int)i;
    }
    return status;
}

static jitsvc_status launch_cut(tile_work *w, size_t index, stage *cut, jitsvc_error *err)
{
    lane *l = w->on->lane;
    const run_options *options = w->on->options;
    schedule *s = &l->refined.schedule;
    s->stages = cut;
    s->stage_count = 1;
    s->value_count = cut->port_count;
    s->values = arena_alloc(&s->memory, s->value_count * sizeof *s->values);
    for (size_t i = 0; i < cut->port_count; i++) /* what a kernel may write in is not shielded */
        if (port_is_state(w->tiled, index, i))
            s->values[i].origin = VALUE_MADE;
    memcpy(l->constants.data, &w->tiled->schedule.full_scale, sizeof(float));
    /* What its passes need of these is already in its binding. */
    strbuf_zeroed(&l->readings, w->tiled->schedule.reading_count * sizeof(double));
    l->active = &l->refined;
    program_lower(l->program, l->active);
    const plan_step *step = stage_named_step(cut);
    if (options->on_step && step)
        options->on_step(options->user, step->name, step->service->name);
    jitsvc_status status = launch_stage(l, 0, (launch_options){.profile = options->profile}, err);
    if (options->on_step && status == JITSVC_OK)
        status = l->device->ops->wait(l->device, l->queue, err);
    return status;
}

static jitsvc_status run_stage(tile_work *w, size_t index, jitsvc_error *err)
{
    lane *l = w->on->lane;
    const schedule *all = &w->tiled->schedule;
    const stage *whole = &all->stages[index];
    prepared_free(&l->refined);
    arena *memory = &l->refined.schedule.memory;
    stage *cut = arena_alloc(memory, sizeof *cut);
    array *given = arena_alloc(memory, whole->port_count * sizeof *given);
    jitsvc_status status = stage_cut(memory, &w->boxes, index, cut, err);
    if (status == JITSVC_OK)
        status = place_ports(w, index, cut, given, err);
    if (status == JITSVC_OK)
        status = launch_cut(w, index, cut, err);
    strbuf_truncate(&l->slots, 0);
    for (size_t i = 0; i < whole->port_count; i++) {
        int value = whole->ports[i].value;
        if (value == NO_VALUE)
            continue;
        bool is_state = port_is_state(w->tiled, index, i);
        if (all->values[value].last_used_in == (int)index && !is_state)
            tile_work_give(w, value, &(array){0}, (pixel_box){0});
        bool is_wanted =
            all->values[value].last_used_in != (int)index ||
            (w->tiled->stages[index].joins && i == whole->step->service->labels_buffer);
        bool kept = is_state || (cut->ports[i].writes && is_wanted);
        if (kept && given[i].data)
            tile_work_give(w, value, &given[i], w->boxes.stages[index].ports[i]);
        else
            array_release(&given[i]);
    }
    return status;
}

jitsvc_status tile_work_run(tile_work *w, jitsvc_error *err)
{
    jitsvc_status status = JITSVC_OK;
    for (size_t i = 0; i < w->tiled->schedule.stage_count && status == JITSVC_OK; i++)
        if (w->boxes.stages[i].ports)
            status = run_stage(w, i, err);
    return status;
}
