/* The form in which a phase takes its operands, and the axes of its results. */
#include "plan/shapes_internal.h"

#include "plugin/bind.h"

#include <assert.h>

/* Whether a step's input has this operand's channels one at a time. */
static bool takes_one_channel(const graph_node *n, size_t operand)
{
    const buffer_spec *taker = n->takers ? n->takers[operand] : NULL;
    if (taker && n->takes_volumes)
        return taker->names_axes && !taker->interleaved;
    /* Labels have no channels, so what is measured in each channel is the image beside them. */
    return taker && (operand == 0 || (n->takers[0] && n->takers[0]->labels));
}

/* Interleaved channels cannot each be given a measure of their own, so they are taken apart. */
static const operand_shape *measure_of_each_channel(const graph_node *n, const node_shape *shape)
{
    for (const operand_shape *o = shape->operands; o < shape->operands + n->operand_count; o++)
        if (!layout_is_plane(&o->value->plane.layout) && value_channels(o->value) > 1)
            return o;
    return NULL;
}

static jitsvc_status check_per_channel(const shape_binder *b, const graph_node *n,
                                       const operand_shape *first, const operand_shape *measure)
{
    const char *obstacle = first->value->plane.layout.alpha ? "it has alpha" : NULL;
    for (size_t i = 0; i < n->phase.step_count; i++) {
        const plugin *service = n->phase.steps[i].service;
        if (!service_is_per_channel(service, n->phase.steps[i].params) &&
            service->buffers[service->input_count].type == DT_NONE)
            obstacle = arena_format(b->memory, "%s needs them together", service->name);
    }
    if (!obstacle)
        return JITSVC_OK;
    return error_set(b->err, JITSVC_ERR_SHAPE,
                     "%s: %s has a value for each channel, but the channels of %s cannot be taken "
                     "apart, since %s",
                     n->name, measure->ref->text, first->ref->text, obstacle);
}

/* Channels are one axis whether they are interleaved or planes, so a further operand takes the
 * first one's form where their counts agree. A colour picture may also lie over any stack. */
static jitsvc_status samples_to_take(const shape_binder *b, const graph_node *n,
                                     const operand_shape *first, const operand_shape *other,
                                     int64_t *out)
{
    const layout *plane = &other->value->plane.layout;
    int64_t channels = value_channels(other->value);
    bool either_has_planes =
        axes_size(&first->axes, AXIS_C) > 1 || axes_size(&other->value->stack.axes, AXIS_C) > 1;
    *out = other->value->samples;
    if (*out == first->samples || channels == 1 || value_channels(first->value) == 1 ||
        !either_has_planes || !layout_is_plane(plane) || plane->alpha)
        return JITSVC_OK;
    if (channels == value_channels(first->value))
        *out = first->samples;
    else if (*out != 3 || plane->colours == 1)
        return operands_disagree(b, n, first, other, "number of channels");
    return JITSVC_OK;
}

static jitsvc_status choose_channels(const shape_binder *b, const graph_node *n, node_shape *shape)
{
    operand_shape *first = shape->operands;
    const operand_shape *measure =
        first->value->samples > 1 && !n->takers ? measure_of_each_channel(n, shape) : NULL;
    jitsvc_status status = measure ? check_per_channel(b, n, first, measure) : JITSVC_OK;
    for (size_t i = 0; i < n->operand_count && status == JITSVC_OK; i++) {
        operand_shape *operand = &shape->operands[i];
        const buffer_spec *taker = n->takers && n->takes_volumes ? n->takers[i] : NULL;
        int64_t samples = operand->value->samples;
        if (takes_one_channel(n, i) || (i == 0 && measure))
            samples = 1;
        else if (taker && taker->type != DT_NONE && taker->interleaved)
            samples = value_channels(operand->value);
        else if (i > 0)
            status = samples_to_take(b, n, first, operand, &samples);
        shape->inputs[i] = operand_take(b, operand, samples);
    }
    return status;
}

/* The first operand must have its taker's axes; the others are repeated along those they lack. */
static jitsvc_status choose_volume(const shape_binder *b, const graph_node *n, node_shape *shape,
                                   size_t index)
{
    operand_shape *operand = &shape->operands[index], *first = shape->operands;
    const plane_axes *wanted = n->takers[index] ? &n->takers[index]->axes : &(plane_axes){0};
    layout *given = &shape->inputs[index].layout;
    for (int i = 0; index > 0 && i < first->volume.count; i++) {
        axis_id a = first->volume.order[i];
        if (axes_size(&operand->axes, a) > 1 && !axes_have(wanted, a))
            return error_set(b->err, JITSVC_ERR_SHAPE,
                             "%s: %s has %s, but the step takes all of %s at once, and only one "
                             "plane of this input; select or project it along %s",
                             n->name, operand->ref->text, value_text(b, operand->value),
                             axis_names[a], axis_names[a]);
    }
    /* An array whose dimensions have no names is the volume, if it has as many. */
    bool unnamed = given->colours == 0 && operand->axes.count == 0;
    if (wanted->count == 0 ||
        (unnamed && n->takers[index]->type != DT_NONE &&
         (given->rank < 0 || given->rank == wanted->count + 2 + n->takers[index]->interleaved)))
        return JITSVC_OK;
    jitsvc_status status = JITSVC_OK;
    for (int i = 0; i < wanted->count && status == JITSVC_OK; i++) {
        axis_id a = wanted->order[i];
        bool repeated = index > 0 && axes_size(&operand->axes, a) == 1;
        status = index > 0 ? JITSVC_OK : operand_need_axis(b, n, operand, a);
        axes_set(&operand->volume, a, axes_size(repeated ? &first->volume : &operand->axes, a));
    }
    if (status == JITSVC_OK && !layout_is_plane(given))
        return error_set(b->err, JITSVC_ERR_SHAPE, "%s: %s has %s, expected images", n->name,
                         operand->ref->text, value_text(b, operand->value));
    layout plane = layout_without_mask(given);
    shape->inputs[index] = (array){.layout = layout_of_volume(&plane, &operand->volume),
                                   .place = shape->inputs[index].place};
    return status;
}

/* What is said of the root's indices stays true along each axis that has kept its size. */
static void inherit_indices(const shape_binder *b, const value_shape *root, value_shape *v)
{
    for (axis_id a = 0; a < AXIS_COUNT; a++) {
        int64_t size = a == AXIS_C ? value_channels(v) : axes_size(&v->stack.axes, a);
        if (size == (a == AXIS_C ? value_channels(root) : axes_size(&root->stack.axes, a)))
            continue;
        v->stack.picked[a] = picked_from_none(b, size);
        if (a == AXIS_C) {
            v->stack.channel_names = NULL;
            v->stack.channel_name_count = 0;
        }
    }
}

static jitsvc_status shape_result(const shape_binder *b, const graph_node *n, node_shape *shape,
                                  size_t index, const array *made)
{
    const result_origin *origin = &n->origins[index];
    const operand_shape *root = &shape->operands[origin->root];
    const plane_axes *planes = &made->layout.planes;
    value_shape *v = &shape->results[index];
    *v = (value_shape){root->value->stack, *made, 1,
                       .change = value_change_of_both(origin->change, root->value->change)};
    v->plane.layout = layout_of_plane(&made->layout);
    v->plane.place = placement_then(&root->value->plane.place, &made->place);
    jitsvc_status status =
        operands_broadcast(b, n, shape->operands, origin->any, AXIS_NONE, &v->stack.axes);
    for (int i = 0; i < planes->count; i++) {
        axis_id a = planes->order[i];
        if (planes->size[a] > 1 || axes_have(&root->axes, a))
            v->stack.axes = with_axis(b, v->stack.axes, a, planes->size[a]);
    }
    if (index < n->phase.output_count && layout_is_plane(&v->plane.layout)) {
        v->samples = layout_channels(&v->plane.layout);
        int64_t channels = axes_size(&v->stack.axes, AXIS_C);
        /* Channels that were taken apart go together again. */
        if (root->samples < root->value->samples && v->samples == 1 && channels > 1) {
            const layout *before = &root->value->plane.layout;
            array channel = v->plane;
            value_set_channels(b, v, &channel, channels, true);
            if (channels == root->value->samples && before->colours > 0) {
                v->plane.layout.colours = before->colours;
                v->plane.layout.alpha = before->alpha;
            }
        }
    }
    inherit_indices(b, root->value, v);
    return status;
}

jitsvc_status bind_phase(const shape_binder *b, size_t node)
{
    const graph_node *n = &b->graph->nodes[node];
    node_shape *shape = &b->out->nodes[node];
    const shapes_request *request = b->request;
    jitsvc_status status = choose_channels(b, n, shape);
    for (size_t i = 0; n->takes_volumes && i < n->operand_count && status == JITSVC_OK; i++)
        status = choose_volume(b, n, shape, i);
    if (status == JITSVC_OK)
        status = operands_broadcast(b, n, shape->operands, NULL, AXIS_NONE, &shape->axes);
    for (size_t i = 0; i < n->phase.output_count; i++) {
        int number = n->phase.outputs[i].number;
        shape->sinks[i] = number != NO_OUTPUT && request->sinks
                              ? request->sinks[number]
                              : (sink_spec){.intermediate = number == NO_OUTPUT};
    }
    array *made = b->out->described;
    if (status == JITSVC_OK)
        status = request->describe(request->user, node, shape->inputs, shape->sinks, made,
                                   &shape->peak_bytes, b->err);
    for (size_t i = 0; i < node_result_count(n) && status == JITSVC_OK; i++)
        status = shape_result(b, n, shape, i, &made[i]);
    return status;
}
