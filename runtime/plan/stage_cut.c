/* Cuts a stage down to a tile: its ports to their boxes, and its passes to what covers those. */
#include "plan/footprint.h"

/* A service that uses no positions is bound as if its boxes were all there is. Any other keeps the
 * sizes of the whole, and learns of the tile by name. Defaults keep the whole's values. */
static jitsvc_status bind_to_tile(arena *memory, const tile_boxes *boxes, size_t index, stage *cut,
                                  jitsvc_error *err)
{
    const plugin *service = cut->step->service;
    const stage_boxes *own = &boxes->stages[index];
    bind_request request = cut->request;
    request.params = cut->bound.params;
    request.defaults_known = request.unchecked = true;
    if (service->placed || (service->follows_tile && stage_settles(&boxes->of->stages[index]))) {
        request.tile = own->tile;
        request.part = own->ports[0];
    } else {
        layout *inputs = arena_copy(memory, request.inputs, service->input_count * sizeof *inputs);
        for (size_t i = 0; i < service->input_count; i++)
            if (!box_is_empty(own->ports[i]))
                inputs[i] = layout_within(&inputs[i], boxes->of->extents[cut->ports[i].value],
                                          own->ports[i]);
        request.inputs = inputs;
    }
    return service_bind(memory, &request, &cut->bound, err);
}

static void cut_passes(const tile_boxes *boxes, size_t index, stage *cut)
{
    const plugin *service = cut->step->service;
    const stage_boxes *own = &boxes->stages[index];
    bool by_blocks = service->placed && !service->follows_tile &&
                     boxes->of->stages[index].kind == FOOTPRINT_REACH;
    for (size_t i = 0; i < service->pass_count; i++) {
        bound_pass *pass = &cut->bound.passes[i];
        if (i < own->passes.first || i >= own->passes.end)
            pass->repeat = 0;
        if (pass->repeat == 0)
            continue;
        if (own->passes.iteration >= 0) {
            pass->first_iteration = own->passes.iteration;
            pass->repeat = own->passes.iteration + 1;
        }
        if (by_blocks)
            pass->blocks = blocks_over(cut, i, boxes->of->extents[cut->ports[0].value], own->tile);
    }
}

jitsvc_status stage_cut(arena *memory, const tile_boxes *boxes, size_t index, stage *out,
                        jitsvc_error *err)
{
    const tiled_schedule *ts = boxes->of;
    const stage_boxes *own = &boxes->stages[index];
    *out = ts->schedule.stages[index];
    out->ports = arena_copy(memory, out->ports, out->port_count * sizeof *out->ports);
    bool is_service = ts->stages[index].kind != FOOTPRINT_POINT;
    jitsvc_status status = is_service ? bind_to_tile(memory, boxes, index, out, err) : JITSVC_OK;
    if (status != JITSVC_OK)
        return status;
    for (size_t i = 0; i < out->port_count; i++) {
        port *p = &out->ports[i];
        bool is_state = port_is_state(ts, index, i);
        if (!is_state && !box_is_empty(own->ports[i])) {
            p->layout = layout_within(&p->layout, ts->extents[p->value], own->ports[i]);
            p->part = own->ports[i];
            p->whole = extent_box(ts->extents[p->value]);
        } else if (!is_state && is_service &&
                   (!stage_settles(&ts->stages[index]) || passes_use_port(out, own->passes, i)) &&
                   (out->step->service->buffers[i].role == BUFFER_SCRATCH ||
                    ts->stages[index].kind == FOOTPRINT_COMPONENTS)) {
            p->layout = out->bound.buffers[i];
        } else {
            p->writes = false; /* it is given, or none of these passes takes it */
        }
    }
    if (out->kind == STAGE_BUILTIN && out->builtin.op == BUILTIN_RANK) /* a key for each sample */
        out->ports[1].layout.shape[0] -=
            (int64_t)(layout_count(&ts->schedule.stages[index].ports[2].layout) -
                      layout_count(&out->ports[2].layout));
    if (out->kind == STAGE_KERNEL)
        cut_passes(boxes, index, out);
    return JITSVC_OK;
}
