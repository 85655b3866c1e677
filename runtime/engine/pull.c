/* A taker asks for a plane at a position, and that request travels back through the graph to the
 * sources: a selection changes the position, a projection asks for a whole axis in turn, and a
 * phase asks for one plane of each operand and runs its kernels. So only what is needed is read,
 * and memory holds only the planes on the way. Each node keeps its latest results, which lets
 * several takers share them. In tiles a request also has a box, which only a phase changes. */
#include "engine/pull.h"

#include "array/region.h"
#include "engine/run.h"
#include "engine/samples/project.h"

#include <assert.h>

puller pull_open(arena *memory, lane *l, const plan *p, const shapes *s)
{
    const plan_graph *graph = p->graph;
    puller out = {.lane = l,
                  .plan = p,
                  .shapes = s,
                  .sources = arena_alloc(memory, (1 + p->file_count) * sizeof *out.sources),
                  .nodes = arena_alloc(memory, graph->node_count * sizeof(node_state)),
                  .into = arena_alloc(memory, p->output_count * sizeof(array))};
    for (size_t i = 0; i < graph->node_count; i++)
        out.nodes[i].inputs = arena_alloc(memory, graph->nodes[i].operand_count * sizeof(array));
    return out;
}

void pull_make_slots(arena *memory, const puller *p)
{
    for (size_t node = 0; node < p->plan->graph->node_count; node++) {
        node_state *state = &p->nodes[node];
        const node_shape *shape = &p->shapes->nodes[node];
        state->slot_count = shape->known ? (size_t)axes_plane_count(&shape->kept) : 0;
        size_t result_bytes = node_result_count(&p->plan->graph->nodes[node]) * sizeof(array);
        while (state->slot_capacity < state->slot_count)
            PUSH(memory, state->slots, state->slot_capacity)->results =
                arena_alloc(memory, result_bytes);
    }
}

static jitsvc_status evaluate(const puller *p, size_t node, size_t result, position at,
                              const kept_results **out, jitsvc_error *err);

/* The result as its node makes it. */
static jitsvc_status pull_as_made(const puller *p, const graph_ref *ref, position at, array *out,
                                  jitsvc_error *err)
{
    const kept_results *kept;
    size_t result = graph_result(p->plan->graph, ref);
    jitsvc_status status = evaluate(p, ref->node, result, at, &kept, err);
    if (status != JITSVC_OK) {
        *out = (array){0};
        return status;
    }
    const array *made = &kept->results[result];
    at.at[AXIS_Z] -= kept->slab.first_taken;
    const plane_axes *planes = &made->layout.planes;
    if (planes->count > 0)
        *out = array_plane(made, axes_plane_at(planes, at));
    else
        array_share(out, made);
    return JITSVC_OK;
}

static const value_shape *made_value(const puller *p, const graph_ref *ref)
{
    return &p->shapes->nodes[ref->node].results[graph_result(p->plan->graph, ref)];
}

static jitsvc_status make_floats(const puller *p, array *plane, bool native, jitsvc_error *err)
{
    array floats;
    jitsvc_status status = samples_to_floats(p->lane, plane, native, &floats, err);
    array_release(plane);
    *plane = floats;
    return status;
}

/* A mask belongs to all channels, so a plane that is cut up or stacked shows it by NaN instead. */
static jitsvc_status drop_mask(const puller *p, array *plane, jitsvc_error *err)
{
    return plane->layout.source.no_data == NO_DATA_MASK
               ? make_floats(p, plane, p->plan->keys.native, err)
               : JITSVC_OK;
}

/* Here `at` counts c in channels. */
static jitsvc_status pull_channel(const puller *p, const graph_ref *ref, position at, array *out,
                                  jitsvc_error *err)
{
    const value_shape *v = made_value(p, ref);
    if (v->by_channel || v->samples == 1)
        return pull_as_made(p, ref, at, out, err);
    int64_t sample = at.at[AXIS_C] % v->samples;
    at.at[AXIS_C] /= v->samples;
    array plane = {0};
    jitsvc_status status = pull_as_made(p, ref, at, &plane, err);
    if (status == JITSVC_OK && layout_channels(&plane.layout) != v->samples)
        status = layout_refuse_unlike(ref->text, &v->plane.layout, &plane.layout, err);
    if (status == JITSVC_OK)
        status = drop_mask(p, &plane, err);
    if (status == JITSVC_OK) {
        *out = array_channels(&plane, sample, 1);
        out->layout = layout_with_channels(&plane.layout, 1);
    }
    array_release(&plane);
    return status;
}

/* Copies a channel, and any mask that it has, into the plane. */
static jitsvc_status put_channel(const puller *p, const array *plane, int64_t index,
                                 const array *channel, jitsvc_error *err)
{
    jitsvc_status status = JITSVC_OK;
    int64_t samples = channel->layout.source.no_data == NO_DATA_MASK ? 2 : 1;
    for (int64_t i = 0; i < samples && status == JITSVC_OK; i++) {
        array to = array_channels(plane, i == 0 ? index : plane->layout.shape[2] - 1, 1);
        array from = array_channels(channel, i, 1);
        to.layout.source = from.layout.source = (sample_source){0};
        status = samples_copy(p->lane, &to, &from, err);
        array_release(&to);
        array_release(&from);
    }
    return status;
}

/* An output's channels arrive in their stored form, mask and all; others have lost their mask. */
static jitsvc_status interleave(const puller *p, const operand_shape *from, position at, array *out,
                                jitsvc_error *err)
{
    const value_shape *v = made_value(p, from->ref);
    const graph_node *n = &p->plan->graph->nodes[from->ref->node];
    bool is_output =
        n->kind == NODE_PHASE && n->phase.outputs[from->ref->result].number != NO_OUTPUT;
    jitsvc_status status = JITSVC_OK;
    layout first = {0};
    at.at[AXIS_C] = axes_size(&from->axes, AXIS_C) > 1 ? at.at[AXIS_C] * from->samples : 0;
    for (int64_t i = 0; i < from->samples && status == JITSVC_OK; i++, at.at[AXIS_C]++) {
        array channel = {0};
        status = pull_channel(p, from->ref, at, &channel, err);
        if (status == JITSVC_OK && !is_output)
            status = drop_mask(p, &channel, err);
        if (status == JITSVC_OK && i == 0) {
            first = channel.layout;
            layout whole = layout_with_channels(&first, from->samples);
            if (v->samples == from->samples) {
                whole.colours = v->plane.layout.colours;
                whole.alpha = v->plane.layout.alpha;
            }
            if (first.source.no_data == NO_DATA_MASK) {
                whole.type = first.type;
                whole.source = first.source;
                whole.shape[2]++;
            }
            status = lane_new_array(p->lane, &whole, out, err);
            out->place = channel.place;
        }
        if (status == JITSVC_OK)
            status = (layout_channels(&first) == 1 ? layout_check_alike : layout_refuse_unlike)(
                from->ref->text, &first, &channel.layout, err);
        if (status == JITSVC_OK)
            status = put_channel(p, out, i, &channel, err);
        array_release(&channel);
    }
    if (status != JITSVC_OK)
        array_release(out);
    return status;
}

jitsvc_status pull_plane(const puller *p, const operand_shape *from, position at, array *out,
                         jitsvc_error *err)
{
    const value_shape *v = made_value(p, from->ref);
    if (from->samples == v->samples && !v->by_channel)
        return pull_as_made(p, from->ref, at, out, err);
    *out = (array){0};
    if (from->samples > 1)
        return interleave(p, from, at, out, err);
    return pull_channel(p, from->ref, at, out, err);
}

/* Calls take(plane, i) for the operand's plane at each position along `axes`, in order, with z
 * counted from `first_z`. They have no mask, and are all alike. */
typedef jitsvc_status plane_taker(const puller *p, void *user, const array *plane, int64_t index,
                                  jitsvc_error *err);

static jitsvc_status pull_each(const puller *p, const operand_shape *from, position at,
                               const plane_axes *axes, int64_t first_z, int64_t skipped,
                               plane_taker *take, void *user, jitsvc_error *err)
{
    jitsvc_status status = JITSVC_OK;
    layout first = {0};
    for (int64_t i = 0, count = axes_plane_count(axes); i < count && status == JITSVC_OK; i++) {
        if (i == skipped)
            continue;
        position within = axes_position_of(axes, i);
        within.at[AXIS_Z] += first_z;
        for (int k = 0; k < axes->count; k++)
            at.at[axes->order[k]] = within.at[axes->order[k]];
        array plane;
        status = pull_plane(p, from, at, &plane, err);
        if (status == JITSVC_OK)
            status = drop_mask(p, &plane, err);
        if (i == 0)
            first = plane.layout;
        if (status == JITSVC_OK)
            status = layout_check_alike(from->ref->text, &first, &plane.layout, err);
        if (status == JITSVC_OK)
            status = take(p, user, &plane, i, err);
        array_release(&plane);
    }
    return status;
}

typedef struct {
    const plane_axes *axes;
    array *volume;
} gathering;

static jitsvc_status put_plane(const puller *p, void *user, const array *plane, int64_t index,
                               jitsvc_error *err)
{
    const gathering *g = user;
    if (index == 0) {
        layout whole = layout_of_volume(&plane->layout, g->axes);
        jitsvc_status status = lane_new_array(p->lane, &whole, g->volume, err);
        if (status != JITSVC_OK)
            return status;
        g->volume->bgr = plane->bgr;
        g->volume->place = plane->place;
    }
    array to = array_plane(g->volume, index);
    jitsvc_status status = samples_copy(p->lane, &to, plane, err);
    array_release(&to);
    return status;
}

/* A phase's input may have gaps between its rows if the pipeline's has; all else is dense. */
static jitsvc_status pull_operand(const puller *p, const operand_shape *from, bool is_first,
                                  position at, int64_t first_z, array *out, jitsvc_error *err)
{
    if (from->volume.count > 0)
        return pull_each(p, from, at, &from->volume, first_z, -1, put_plane,
                         &(gathering){&from->volume, out}, err);
    jitsvc_status status = pull_plane(p, from, at, out, err);
    bool as_given = is_first && from->ref->node == 0 && from->samples == from->value->samples;
    if (status != JITSVC_OK || as_given)
        return status;
    array plane = *out;
    status = samples_dense(p->lane, &plane, out, err);
    array_release(&plane);
    return status;
}

static jitsvc_status evaluate_phase(const puller *p, size_t node, position at, array *results,
                                    jitsvc_error *err)
{
    const graph_node *n = &p->plan->graph->nodes[node];
    const node_shape *shape = &p->shapes->nodes[node];
    array *inputs = p->nodes[node].inputs;
    jitsvc_status status = JITSVC_OK;
    for (size_t i = 0; i < n->operand_count && status == JITSVC_OK; i++)
        status = pull_operand(p, &shape->operands[i], i == 0, at, 0, &inputs[i], err);
    phase_request request = {node,           inputs, shape->sinks, p->into, &p->request->options,
                             shape->operands};
    if (status == JITSVC_OK)
        status = phase_run(p->lane, &request, results, err);
    for (size_t i = 0; i < n->phase.output_count && status == JITSVC_OK; i++)
        results[i].place = placement_then(&inputs[n->origins[i].root].place, &results[i].place);
    for (size_t i = 0; i < n->operand_count; i++)
        array_release(&inputs[i]);
    return status;
}

static jitsvc_status pull_pieces(const puller *p, position at, tile_work *w, jitsvc_error *err)
{
    jitsvc_status status = JITSVC_OK;
    for (size_t index = 0; index < w->tiled->schedule.stage_count; index++)
        for (size_t i = 0; i < w->boxes.stages[index].piece_count && status == JITSVC_OK; i++) {
            tile_work piece;
            status = tile_work_begin_piece(w, index, i, &piece, err);
            if (status == JITSVC_OK)
                status = pull_tile(p, at, &piece, err);
            if (status == JITSVC_OK)
                status = tile_work_add_piece(w, index, &piece, err);
            tile_work_end(&piece);
        }
    return status;
}

jitsvc_status pull_tile(const puller *p, position at, tile_work *w, jitsvc_error *err)
{
    jitsvc_status status = pull_pieces(p, at, w, err);
    for (size_t i = 0; i < p->plan->graph->nodes[w->node].operand_count && status == JITSVC_OK;
         i++) {
        operand_shape from = p->shapes->nodes[w->node].operands[i];
        const layout *whole = &w->tiled->inputs[i].layout;
        puller within = *p;
        within.area = tile_work_wants(w, i);
        if (box_is_empty(within.area))
            continue;
        if (!layout_known(whole))
            return error_set(err, JITSVC_ERR_UNSUPPORTED,
                             "the size of %s depends on a measure, so it cannot be taken along an "
                             "axis in tiles",
                             from.ref->text);
        if (w->slab.taken > 0 && axes_have(&from.volume, AXIS_Z))
            axes_set(&from.volume, AXIS_Z, w->slab.taken);
        array part = {0};
        status = pull_operand(&within, &from, false, at, w->slab.first_taken, &part, err);
        layout wanted = layout_within(whole, w->tiled->extents[i], within.area);
        if (status == JITSVC_OK && (wanted.type != part.layout.type ||
                                    layout_count(&wanted) != layout_count(&part.layout)))
            status = layout_refuse_unlike(from.ref->text, &wanted, &part.layout, err);
        tile_work_give(w, (int)i, &part, within.area);
    }
    return status == JITSVC_OK ? tile_work_run(w, err) : status;
}

/* A column that is an earlier phase's list, whose length that phase decided. */
static jitsvc_status pass_list_on(const puller *p, const operand_shape *from,
                                  const plan_column *column, position at, array *out,
                                  jitsvc_error *err)
{
    array list = {0};
    jitsvc_status status = pull_plane(p, from, at, &list, err);
    *out = (array){.layout =
                       column->from.element < 0 ? list.layout : (layout){.type = list.layout.type}};
    if (status == JITSVC_OK && column->from.element >= (int64_t)layout_count(&list.layout))
        status = error_at(err, JITSVC_ERR_RANGE, column->from.at, "%s is past the end of the %s",
                          column->from.text, layout_describe(&list.layout).text);
    if (status == JITSVC_OK)
        status = column_fetch(p->lane, column, &list.layout, list.data, out, err);
    array_release(&list);
    return status;
}

static jitsvc_status evaluate_tile(const puller *p, size_t node, size_t result, position at,
                                   array *results, jitsvc_error *err)
{
    const graph_node *n = &p->plan->graph->nodes[node];
    const operand_shape *root = &p->shapes->nodes[node].operands[n->origins[result].root];
    if (result >= n->phase.output_count && !layout_known(&root->value->plane.layout)) {
        const plan_column *column = &n->phase.columns[result - n->phase.output_count];
        if (column->from.kind != REF_STEP && root->value->plane.layout.rank == 1)
            return pass_list_on(p, root, column, at, &results[result], err);
    }
    tile_work w;
    jitsvc_status status = tile_work_begin(p->tiles, node, at, false, &w, err);
    if (status == JITSVC_OK)
        status = tile_work_aim(&w, result, p->area, err);
    if (status == JITSVC_OK)
        status = pull_tile(p, at, &w, err);
    if (status == JITSVC_OK)
        status = tile_work_result(&w, result, p->area, &results[result], err);
    tile_work_end(&w);
    return status;
}

static jitsvc_status load_box(const puller *p, size_t node, int64_t plane, array *out,
                              jitsvc_error *err)
{
    const plane_source *source = p->sources[node];
    const layout *planned =
        node == 0 ? &p->tiles->tiling.page.layout : &p->shapes->nodes[node].results->plane.layout;
    array whole;
    jitsvc_status status = source->describe(source, plane, &whole, err);
    if (status != JITSVC_OK)
        return status;
    value_extent e = extent_of(&whole.layout);
    status =
        layout_check_alike(node ? "a reference file" : "the input", planned, &whole.layout, err);
    if (status != JITSVC_OK)
        return status;
    if (!e.divisible || box_equal(p->area, extent_box(e)))
        return source->load(source, plane, out, err);
    if (source->load_box)
        return source->load_box(source, plane, p->area, out, err);
    status = source->load(source, plane, &whole, err);
    if (status == JITSVC_OK)
        status =
            tile_crop(p->lane, &whole, extent_box(e), e, &whole.layout, p->area, false, out, err);
    array_release(&whole);
    return status;
}

static jitsvc_status evaluate_select(const puller *p, size_t node, position at, array *result,
                                     jitsvc_error *err)
{
    const node_shape *shape = &p->shapes->nodes[node];
    for (axis_id a = 0; a < AXIS_COUNT; a++)
        if (shape->chosen[a])
            at.at[a] = shape->chosen[a][at.at[a]];
    return pull_plane(p, shape->operands, at, result, err);
}

static jitsvc_status evaluate_join(const puller *p, size_t node, position at, array *result,
                                   jitsvc_error *err)
{
    const node_shape *shape = &p->shapes->nodes[node];
    axis_id along = p->plan->graph->nodes[node].along;
    const operand_shape *from = shape->operands;
    if (at.at[along] >= axes_size(&from->axes, along))
        at.at[along] -= axes_size(&from++->axes, along);
    const layout *whole = &from->value->plane.layout, *joined = &shape->results->plane.layout;
    bool is_alpha = along == AXIS_C && layout_alpha(whole) > 0 &&
                    at.at[along] % from->value->samples == layout_alpha(whole);
    jitsvc_status status = pull_plane(p, from, at, result, err);
    if (status == JITSVC_OK && shape->as_floats)
        status = make_floats(p, result, p->plan->keys.native && !is_alpha, err);
    /* A later plane of a file may mark no-data otherwise than its first, which `joined` follows. */
    sample_source own = result->layout.source;
    result->layout.source = joined->source;
    if (own.no_data == NO_DATA_VALUE || joined->source.no_data == NO_DATA_VALUE ||
        joined->source.no_data == NO_DATA_NONE) {
        result->layout.source.no_data = own.no_data;
        result->layout.source.no_data_value = own.no_data_value;
    }
    if (result->layout.rank == 2 && joined->is_image) /* an array beside an image */
        result->layout.shape[result->layout.rank++] = 1;
    if (result->layout.rank == 3 && !joined->is_image && from->samples == 1)
        result->layout.rank = 2;
    result->layout.is_image = joined->is_image;
    return status;
}

static jitsvc_status add_to_projection(const puller *p, void *user, const array *plane,
                                       int64_t index, jitsvc_error *err)
{
    (void)p, (void)index;
    return projector_add(user, plane, err);
}

static jitsvc_status evaluate_project(const puller *p, size_t node, position at, array *result,
                                      jitsvc_error *err)
{
    const graph_node *n = &p->plan->graph->nodes[node];
    const operand_shape *from = p->shapes->nodes[node].operands;
    plane_axes along = {0};
    axes_set(&along, n->along, axes_size(&from->axes, n->along));
    int alpha = n->along == AXIS_C ? layout_alpha(&from->value->plane.layout) : 0;
    projector projecting = {p->lane, n->op, p->plan->keys.native,
                            .most_planes = along.size[n->along]};
    jitsvc_status status = pull_each(p, from, at, &along, 0, alpha > 0 ? alpha : -1,
                                     add_to_projection, &projecting, err);
    if (status == JITSVC_OK)
        status = projector_finish(&projecting, result, err);
    array_release(&projecting.state);
    return status;
}

static jitsvc_status evaluate_source(const puller *p, size_t node, position at, array *result,
                                     jitsvc_error *err)
{
    const plane_source *source = p->sources[node];
    int64_t plane = axes_plane_at(&source->stack.axes, at);
    return p->tiles ? load_box(p, node, plane, result, err)
                    : source->load(source, plane, result, err);
}

static void forget_slot(kept_results *slot, const graph_node *n)
{
    if (!slot->filled)
        return;
    for (size_t i = 0, count = node_result_count(n); i < count; i++)
        array_release(&slot->results[i]);
    slot->filled = false;
}

void pull_forget(const puller *p, size_t node)
{
    const node_state *state = &p->nodes[node];
    for (size_t i = 0; i < state->slot_count; i++)
        forget_slot(&state->slots[i], &p->plan->graph->nodes[node]);
}

/* The results stay the node's, and valid until it is evaluated again. */
static jitsvc_status evaluate(const puller *p, size_t node, size_t result, position at,
                              const kept_results **out, jitsvc_error *err)
{
    static jitsvc_status (*const evaluators[])(const puller *, size_t, position, array *,
                                               jitsvc_error *) = {[NODE_SOURCE] = evaluate_source,
                                                                  [NODE_PHASE] = evaluate_phase,
                                                                  [NODE_SELECT] = evaluate_select,
                                                                  [NODE_PROJECT] = evaluate_project,
                                                                  [NODE_JOIN] = evaluate_join};
    const graph_node *n = &p->plan->graph->nodes[node];
    const node_shape *shape = &p->shapes->nodes[node];
    assert(shape->known);
    slab_span slab =
        p->tiles ? tiling_slab(&p->tiles->tiling, node, at.at[AXIS_Z]) : (slab_span){0};
    for (axis_id a = 0; a < AXIS_COUNT; a++) /* it is the same all along an axis that it lacks */
        at.at[a] = axes_size(&shape->axes, a) > 1 ? at.at[a] : 0;
    int64_t plane = axes_plane_at(&shape->axes, at);
    kept_results *slot = &p->nodes[node].slots[axes_plane_at(&shape->kept, at)];
    *out = slot;
    if (slot->filled && slot->plane == plane &&
        (!p->tiles || (slot->result == result && box_equal(slot->area, p->area) &&
                       slot->slab.first == slab.first && slot->slab.count == slab.count)))
        return JITSVC_OK;
    forget_slot(slot, n);
    at.at[AXIS_Z] += slab.first;
    jitsvc_status status = p->tiles && n->kind == NODE_PHASE
                               ? evaluate_tile(p, node, result, at, slot->results, err)
                               : evaluators[n->kind](p, node, at, slot->results, err);
    *slot = (kept_results){true, plane, slot->results, result, p->area, slab};
    if (status != JITSVC_OK)
        forget_slot(slot, n);
    return status;
}
