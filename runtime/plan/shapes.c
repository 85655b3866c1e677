#include "plan/shapes_internal.h"

#include <assert.h>

static jitsvc_status plane_of_array(const plane_source *source, int64_t plane, array *out,
                                    jitsvc_error *err)
{
    (void)err;
    const array *whole = source->user;
    *out = whole->layout.planes.count > 0 ? array_plane(whole, plane) : *whole;
    if (whole->layout.planes.count == 0)
        out->owner = NULL;
    return JITSVC_OK;
}

plane_source source_of_array(const array *whole)
{
    assert(whole->layout.planes.count == 0 || !whole->owner);
    return (plane_source){
        {.axes = whole->layout.planes}, plane_of_array, plane_of_array, .user = (void *)whole};
}

/* Makes room for all that does not depend on the input, so that binding again allocates nothing. */
static void adopt_plan(shapes *s, const plan *p)
{
    const plan_graph *graph = p->graph;
    arena *memory = &s->memory;
    size_t most_results = 0;
    s->plan = p;
    s->nodes = arena_alloc(memory, graph->node_count * sizeof *s->nodes);
    for (size_t i = 0; i < graph->node_count; i++) {
        const graph_node *n = &graph->nodes[i];
        size_t results = node_result_count(n);
        s->nodes[i].operands = arena_alloc(memory, n->operand_count * sizeof(operand_shape));
        s->nodes[i].inputs = arena_alloc(memory, n->operand_count * sizeof(array));
        s->nodes[i].results = arena_alloc(memory, results * sizeof(value_shape));
        s->nodes[i].sinks = arena_alloc(memory, results * sizeof(sink_spec));
        most_results = results > most_results ? results : most_results;
    }
    s->described = arena_alloc(memory, most_results * sizeof *s->described);
    s->outputs = arena_alloc(memory, p->output_count * sizeof *s->outputs);
    s->taken = arena_alloc(memory, p->output_count * sizeof *s->taken);
    s->columns = arena_alloc(memory, p->column_count * sizeof *s->columns);
    s->rows = arena_alloc(memory, p->table_count * sizeof *s->rows);
}

/* The input's order, with an axis that it lacks where t, z, c would have it. */
static plane_axes order_of_axes(const plane_axes *input)
{
    plane_axes order = {0};
    bool z_leads = !axes_have(input, AXIS_Z);
    if (!axes_have(input, AXIS_T) || (z_leads && input->order[0] == AXIS_T))
        order.order[order.count++] = AXIS_T;
    bool t_placed = order.count > 0;
    if (z_leads)
        order.order[order.count++] = AXIS_Z;
    for (int i = 0; i < input->count; i++)
        if (input->order[i] != AXIS_T || !t_placed)
            order.order[order.count++] = input->order[i];
    if (!axes_have(input, AXIS_C))
        order.order[order.count++] = AXIS_C;
    assert(order.count == AXIS_COUNT);
    return order;
}

static jitsvc_status bind_source(const shape_binder *b, size_t node)
{
    const plane_source *source = b->request->sources[node];
    node_shape *shape = &b->out->nodes[node];
    value_shape *v = shape->results;
    v->stack = source->stack;
    v->change = source->change;
    shape->axes = source->stack.axes;
    jitsvc_status status = source->describe(source, 0, &v->plane, b->err);
    v->samples = layout_is_plane(&v->plane.layout) ? layout_channels(&v->plane.layout) : 1;
    /* Without cuts, the one phase counts its input. */
    shape->peak_bytes = b->graph->has_cuts ? 2 * layout_bytes(&v->plane.layout) : 0;
    return status;
}

static jitsvc_status bind_operand(const shape_binder *b, const graph_ref *ref, operand_shape *out);

static jitsvc_status bind_node(const shape_binder *b, size_t node)
{
    static jitsvc_status (*const binders[])(const shape_binder *,
                                            size_t) = {[NODE_SOURCE] = bind_source,
                                                       [NODE_PHASE] = bind_phase,
                                                       [NODE_SELECT] = bind_select,
                                                       [NODE_PROJECT] = bind_project,
                                                       [NODE_JOIN] = bind_join};
    const graph_node *n = &b->graph->nodes[node];
    node_shape *shape = &b->out->nodes[node];
    if (shape->known)
        return JITSVC_OK;
    shape->known = true;
    shape->kept = (plane_axes){0};
    jitsvc_status status = JITSVC_OK;
    for (size_t i = 0; i < n->operand_count && status == JITSVC_OK; i++)
        status = bind_operand(b, &n->operands[i], &shape->operands[i]);
    return status == JITSVC_OK ? binders[n->kind](b, node) : status;
}

static jitsvc_status bind_operand(const shape_binder *b, const graph_ref *ref, operand_shape *out)
{
    jitsvc_status status = bind_node(b, ref->node);
    const value_shape *v = &b->out->nodes[ref->node].results[graph_result(b->graph, ref)];
    *out = (operand_shape){ref, v, v->samples, .axes = v->stack.axes};
    return status;
}

static jitsvc_status bind_output(const shape_binder *b, size_t index)
{
    operand_shape *output = &b->out->outputs[index];
    jitsvc_status status = bind_operand(b, &b->graph->outputs[index], output);
    channel_form form = b->request->forms ? b->request->forms[index] : CHANNELS_AS_MADE;
    const value_shape *made = output->value;
    bool three_planes = output->axes.size[AXIS_C] == 3 && made->samples == 1;
    int64_t samples = form == CHANNELS_APART                    ? 1
                      : form == CHANNELS_AS_RGB && three_planes ? 3
                                                                : made->samples;
    if (status != JITSVC_OK || samples == made->samples)
        return status;
    value_shape *taken = &b->out->taken[index];
    *taken = *made;
    taken->plane = operand_take(b, output, samples);
    taken->samples = samples;
    taken->stack.axes = output->axes;
    output->value = taken;
    return JITSVC_OK;
}

static jitsvc_status bind_table(const shape_binder *b, size_t index)
{
    shapes *s = b->out;
    const plan *p = s->plan;
    size_t first = p->tables[index].first_column, end = first;
    bool measured = false;
    jitsvc_status status = JITSVC_OK;
    for (; end < p->column_count && p->columns[end].table == index && status == JITSVC_OK; end++) {
        s->columns[end] = (operand_shape){0};
        measured |= p->columns[end].kind == COLUMN_VALUE;
        if (p->columns[end].kind == COLUMN_VALUE)
            status = bind_operand(b, &b->graph->columns[end], &s->columns[end]);
    }
    s->rows[index] = s->nodes[0].axes;
    if (status != JITSVC_OK || !measured)
        return status;
    graph_node table = {.name = "the table", .operand_count = end - first};
    return operands_broadcast(b, &table, s->columns + first, NULL, AXIS_NONE, &s->rows[index]);
}

/* A node that reads a whole axis for each result would read it again for every position of a taker
 * that has that axis. So it keeps its results along the axes that change faster. */
static void keep_results(const shape_binder *b, size_t node)
{
    const graph_node *n = &b->graph->nodes[node];
    node_shape *shape = &b->out->nodes[node];
    bool revisited = n->takes_volumes, passed = false;
    for (size_t i = 0; n->kind == NODE_PROJECT && i < b->graph->node_count; i++) {
        const node_shape *other = &b->out->nodes[i];
        for (size_t k = 0; other->known && k < b->graph->nodes[i].operand_count; k++)
            revisited |=
                axes_size(&other->axes, n->along) > axes_size(&other->operands[k].axes, n->along) &&
                b->graph->nodes[i].kind != NODE_SELECT;
    }
    for (size_t i = 0; n->kind == NODE_PROJECT && i < b->out->plan->column_count; i++)
        revisited |= b->out->columns[i].ref &&
                     axes_size(&b->out->rows[b->out->plan->columns[i].table], n->along) >
                         axes_size(&b->out->columns[i].axes, n->along);
    for (int i = 0; revisited && i < AXIS_COUNT; i++) {
        axis_id a = b->order.order[i];
        if (passed && axes_have(&shape->axes, a))
            axes_set(&shape->kept, a, shape->axes.size[a]);
        passed |= n->kind == NODE_PROJECT ? a == n->along : axes_have(&shape->operands->volume, a);
    }
}

static size_t node_bytes(const graph_node *n, const node_shape *shape)
{
    double bytes = (double)shape->peak_bytes, others = (double)axes_plane_count(&shape->kept) - 1;
    for (size_t i = 0; others > 0 && i < node_result_count(n); i++) {
        const value_shape *v = &shape->results[i];
        double planes =
            (double)axes_plane_count(&v->stack.axes) / (double)axes_plane_count(&shape->axes);
        bytes += others * planes * (double)layout_bytes(&v->plane.layout);
    }
    return bytes < 0x1p52 ? (size_t)bytes : (size_t)1 << 52; /* so that sums cannot wrap */
}

jitsvc_status shapes_bind(shapes *s, const plan *p, const shapes_request *request,
                          jitsvc_error *err)
{
    assert(!s->plan || s->plan == p);
    if (!s->plan)
        adopt_plan(s, p);
    arena_free(&s->bound_memory);
    const plan_graph *graph = p->graph;
    shape_binder b = {
        s, request, graph, &s->bound_memory, order_of_axes(&request->sources[0]->stack.axes), err};
    for (size_t i = 0; i < graph->node_count; i++)
        s->nodes[i].known = false;
    jitsvc_status status = bind_node(&b, 0);
    for (size_t i = 0; i < p->output_count && status == JITSVC_OK; i++)
        status = bind_output(&b, i);
    for (size_t i = 0; i < p->table_count && status == JITSVC_OK; i++)
        status = bind_table(&b, i);
    s->peak_bytes = 0;
    for (size_t i = 0; i < graph->node_count && status == JITSVC_OK; i++)
        if (s->nodes[i].known) {
            keep_results(&b, i);
            s->peak_bytes += node_bytes(&graph->nodes[i], &s->nodes[i]);
        }
    return status;
}

void shapes_free(shapes *s)
{
    arena_free(&s->memory);
    arena_free(&s->bound_memory);
    *s = (shapes){0};
}

/* Follows first operands back, with `where` counting c in channels. */
int64_t shapes_input_plane(const shapes *s, const operand_shape *of, position where)
{
    const plan_graph *graph = s->plan->graph;
    const graph_ref *ref = of->ref;
    where.at[AXIS_C] *= of->samples;
    while (ref->node != 0) {
        const graph_node *n = &graph->nodes[ref->node];
        const node_shape *shape = &s->nodes[ref->node];
        if (n->kind == NODE_SOURCE || n->kind == NODE_JOIN || shape->repeats)
            return -1;
        const value_shape *v = &shape->results[graph_result(graph, ref)];
        size_t root = n->kind == NODE_PHASE && graph->has_cuts
                          ? n->origins[graph_result(graph, ref)].root
                          : 0;
        const operand_shape *from = &shape->operands[root];
        if (n->kind == NODE_SELECT) {
            for (axis_id a = 0; a < AXIS_COUNT; a++) {
                int64_t count = a == AXIS_C ? value_channels(v) : axes_size(&v->stack.axes, a);
                where.at[a] =
                    shape->chosen[a] ? shape->chosen[a][where.at[a] % count] : where.at[a];
            }
        } else if (axes_equal(&v->stack.axes, &from->value->stack.axes)) {
            where.at[AXIS_C] = where.at[AXIS_C] / v->samples * from->value->samples;
        } else if (!axes_equal(&v->stack.axes, &from->axes)) {
            return -1;
        }
        ref = from->ref;
    }
    where.at[AXIS_C] /= s->nodes[0].results->samples;
    return axes_plane_at(&s->nodes[0].axes, where);
}

pixel_size operand_pixel_size(const operand_shape *operand, pixel_size input, const placement *at)
{
    pixel_size size = pixel_size_at(input, at);
    const stack_info *stack = &operand->value->stack;
    size.z *= (double)picked_stride(stack->picked[AXIS_Z], axes_size(&stack->axes, AXIS_Z));
    return size;
}
