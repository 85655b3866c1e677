/* The schedules that tiles are cut from. tile_size.c weighs them. */
#include "plan/tiling.h"

#include <stdlib.h>
#include <string.h>

/* The schedule that was last asked for, and what it was built from. */
struct phase_tiling {
    tiled_schedule tiled;
    bool built;
    strbuf inputs, measured, pixel_sizes;
};

tiling tiling_like(const tiling *t)
{
    tiling like = *t;
    size_t bytes = t->shapes->plan->graph->node_count * sizeof *t->reach_z;
    like.reach_z = memcpy(mem_alloc(bytes), t->reach_z, bytes);
    like.phases = NULL;
    return like;
}

void tiling_free(tiling *t)
{
    for (size_t i = 0; t->phases && i < t->shapes->plan->graph->node_count; i++) {
        schedule_free(&t->phases[i].tiled.schedule);
        strbuf_free(&t->phases[i].inputs);
        strbuf_free(&t->phases[i].measured);
        strbuf_free(&t->phases[i].pixel_sizes);
    }
    free(t->phases);
    free(t->reach_z);
    *t = (tiling){0};
}

slab_span tiling_slab(const tiling *t, size_t node, int64_t z)
{
    if (t->reach_z[node] < 0)
        return (slab_span){0};
    int64_t depth = t->shapes->nodes[node].operands->volume.size[AXIS_Z], reach = t->reach_z[node];
    int64_t first = z % depth / t->slab * t->slab;
    int64_t end = first + t->slab < depth ? first + t->slab : depth;
    int64_t from = first > reach ? first - reach : 0,
            to = end + reach < depth ? end + reach : depth;
    return (slab_span){first, end - first, from, to - from};
}

static array input_at_depth(const tiling *t, size_t node, size_t operand, int64_t depth)
{
    const node_shape *shape = &t->shapes->nodes[node];
    array input =
        operand == 0 && !t->shapes->plan->graph->has_cuts ? t->page : shape->inputs[operand];
    plane_axes planes = shape->operands[operand].volume;
    if (depth > 0 && axes_have(&planes, AXIS_Z)) {
        layout plane = layout_of_plane(&input.layout);
        axes_set(&planes, AXIS_Z, depth);
        input.layout = layout_of_volume(&plane, &planes);
    }
    return input;
}

jitsvc_status tiling_schedule(tiling *t, size_t node, int64_t depth, const double *measured,
                              const tiled_schedule **out, jitsvc_error *err)
{
    const plan_graph *graph = t->shapes->plan->graph;
    const graph_node *n = &graph->nodes[node];
    if (!t->phases)
        t->phases = mem_alloc(graph->node_count * sizeof *t->phases);
    phase_tiling *known = &t->phases[node];
    if (known->inputs.size == 0)
        strbuf_zeroed(&known->inputs, n->operand_count * sizeof(array));
    array *inputs = (array *)known->inputs.data;
    for (size_t i = 0; i < n->operand_count; i++) {
        array input = input_at_depth(t, node, i, depth);
        known->built &= layout_identical(&input.layout, &inputs[i].layout);
        inputs[i] = input;
    }
    size_t feeds = known->tiled.schedule.feed_count;
    size_t bytes = (feeds + known->tiled.schedule.reading_count) * sizeof *measured;
    if (measured && bytes > 0 &&
        (known->measured.size != bytes || memcmp(known->measured.data, measured, bytes) != 0)) {
        memcpy(strbuf_zeroed(&known->measured, bytes), measured, bytes);
        known->built = false;
    }
    *out = &known->tiled;
    if (known->built)
        return JITSVC_OK;
    pixel_size *sizes = strbuf_zeroed(&known->pixel_sizes, n->operand_count * sizeof *sizes);
    for (size_t i = 0; t->pixel.x > 0 && i < n->operand_count; i++)
        sizes[i] =
            operand_pixel_size(&t->shapes->nodes[node].operands[i], t->pixel, &inputs[i].place);
    measured = (const double *)known->measured.data;
    schedule_request request = {.plan = &n->phase,
                                .backend = t->backend,
                                .sinks = t->shapes->nodes[node].sinks,
                                .measured = measured,
                                .readings = measured ? measured + feeds : NULL,
                                .pixel_sizes = sizes,
                                .unfused = t->unfused};
    schedule_free(&known->tiled.schedule);
    jitsvc_status status = tiled_schedule_build(request, inputs, &known->tiled, err);
    known->built = status == JITSVC_OK;
    return status;
}

int tiling_result_value(const tiling *t, size_t node, const tiled_schedule *ts, size_t result)
{
    size_t outputs = t->shapes->plan->graph->nodes[node].phase.output_count;
    return (result < outputs ? &ts->schedule.outputs[result]
                             : &ts->schedule.columns[result - outputs])
        ->value;
}

jitsvc_status tiling_extent(tiling *t, const tile_target *target, value_extent *out,
                            jitsvc_error *err)
{
    size_t node = target->result ? target->result->ref->node : target->node;
    const tiled_schedule *ts;
    jitsvc_status status = tiling_schedule(t, node, tiling_slab(t, node, 0).taken, NULL, &ts, err);
    if (status != JITSVC_OK)
        return status;
    int value = target->value;
    if (target->result)
        value = tiling_result_value(t, node, ts,
                                    graph_result(t->shapes->plan->graph, target->result->ref));
    else if (value == NO_VALUE)
        value = ts->schedule.stages[target->passes.stage].ports[0].value;
    *out = ts->extents[value];
    return JITSVC_OK;
}

pass_run tiling_next_passes(const tiled_schedule *ts, size_t index, size_t first)
{
    const stage *s = &ts->schedule.stages[index];
    const pass_spec *passes = s->step->service->passes;
    size_t last = ts->stages[index].first_label_pass;
    while (first < last && s->bound.passes[first].repeat == 0)
        first++;
    size_t end = first + (first < last);
    /* Each round of a pass that repeats must see all tiles before the next begins, and a pass must
     * wait for the readings that it is the first to need. */
    while (end < last && !passes[first].repeat &&
           !(passes[end].readings & ~passes[first].readings) &&
           (s->bound.passes[end].repeat == 0 ||
            (passes[end].gathers == passes[first].gathers && !passes[end].repeat)))
        end++;
    return (pass_run){index, first, end, -1};
}
