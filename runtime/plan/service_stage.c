#include "plan/service_stage.h"

#include "plan/convert.h"

#include <math.h>

/* Of the phase's operand that a step's chain of first inputs starts at. */
static pixel_size root_pixel_size(const scheduler *s, const plan_step *step)
{
    if (!s->request->pixel_sizes)
        return (pixel_size){NAN, NAN, NAN};
    while (step->inputs->kind == REF_STEP)
        step = &s->request->plan->steps[step->inputs->index];
    return s->request->pixel_sizes[step->inputs->kind == REF_FILE ? 1 + step->inputs->index : 0];
}

static bind_request request_for(const scheduler *s, const plan_step *step,
                                const param_value *params, const layout *inputs)
{
    return (bind_request){.service = step->service,
                          .step_name = step->name,
                          .backend = s->request->backend,
                          .params = params,
                          .inputs = inputs,
                          .unchecked = s->request->unchecked,
                          .tiled = s->request->tiled,
                          .full_scale = s->out->full_scale};
}

static bool copies(scheduler *s, const plan_step *step, const layout *inputs)
{
    if (!step->service->copies_when)
        return step->service->copies_samples;
    bind_request request = request_for(s, step, step->params, inputs);
    binding bound;
    return service_bind(&s->out->memory, &request, &bound, NULL) == JITSVC_OK && bound.copies;
}

bool service_stage_copies(scheduler *s, const plan_step *step, const layout *first)
{
    return step->service->input_count == 1 && copies(s, step, first);
}

/* Stores an input in the form that the service declares. `seen` is its layout before any conversion
 * to a typed buffer. */
static void take_input(scheduler *s, const plan_step *step, size_t index, node *n, layout *seen)
{
    const plugin *service = step->service;
    dtype type = service->buffers[index].type;
    if (type != DT_NONE) {
        *seen = node_layout(n);
        if (service->buffers[index].labels)
            node_to_labels(s, n, type, step);
        node_to_buffer(s, n, type, step);
        if (seen->source.no_data == NO_DATA_MASK)
            *seen = n->stored;
        return;
    }
    if (n->stored.type != DT_F32 && scales_wrong_channel(s, &n->stored))
        node_scale(s, n, 1);
    /* A sample service reads each pixel many times, so nothing fuses into its loads. */
    if (service->kind == PLUGIN_SAMPLE)
        node_settle(s, n);
    else if (service->kind == PLUGIN_KERNEL)
        node_close(s, n);
    *seen = node_layout(n);
}

/* What is still true of the samples after the step. */
static sample_source source_after(scheduler *s, const plan_step *step, const layout *seen)
{
    sample_source source = seen[0].source;
    if (source.read_type == DT_NONE)
        source.read_type = layout_read_type(&s->request->input);
    source.counts = source.counts && copies(s, step, seen);
    for (size_t i = 1; i < step->service->input_count && source.no_data == NO_DATA_NONE; i++) {
        source.no_data = seen[i].source.no_data;
        source.no_data_value = seen[i].source.no_data_value;
    }
    source.no_data = no_data_as_nan(source.no_data);
    return source;
}

/* Labels and quantities leave the input's type, and a picture made of them returns to it. Under
 * `range = native` that type says what white is, so `stored_type` keeps it for later phases. */
static void follow_meaning(const scheduler *s, const buffer_spec *spec, dtype type,
                           sample_source *source)
{
    float white = s->out->full_scale;
    dtype counted = white == 1 ? DT_NONE : white == dtype_full_scale(DT_U8) ? DT_U8 : DT_U16;
    if (spec->labels)
        *source =
            (sample_source){.stored_type = source->labels ? source->stored_type : source->read_type,
                            .read_type = type,
                            .counts = true,
                            .labels = true};
    if (spec->quantity)
        source->stored_type = source->read_type = type;
    if (counted != DT_NONE && (spec->labels || spec->quantity))
        source->stored_type = counted;
    if (counted != DT_NONE && spec->picture && dtype_full_scale(source->read_type) == 1) {
        source->read_type = counted;
        source->labels = false;
    }
}

static bool same_plane_size(const layout *a, const layout *b)
{
    layout x = layout_of_plane(a), y = layout_of_plane(b);
    return (x.rank == 2 || x.rank == 3) && (y.rank == 2 || y.rank == 3) &&
           x.shape[0] == y.shape[0] && x.shape[1] == y.shape[1];
}

/* Tells an array that the service makes what it has in common with the first input. */
static void describe_array(const scheduler *s, layout *made, const layout *first, bool is_plane)
{
    layout plane = layout_of_plane(made), given = layout_of_plane(first);
    const layout *input = &s->request->input;
    if (!is_plane || (made->type != DT_F32 && made->type != DT_F64))
        made->source.no_data = NO_DATA_NONE;
    if (plane.rank != 3)
        return;
    if (given.colours > 0 && given.rank == 3 && plane.shape[2] == given.shape[2]) {
        made->colours = given.colours;
        made->alpha = given.alpha;
    } else if (input->is_image && input->shape[2] > 4 && plane.shape[2] > 4) {
        made->colours = 1; /* made from bands, it holds bands */
    }
}

static layout describe_output(const scheduler *s, const plan_step *step, const binding *bound,
                              size_t buffer, const layout *first, sample_source source)
{
    const plugin *service = step->service;
    layout made = bound->buffers[buffer];
    made.source = source;
    made.source.counts &= buffer == service->input_count;
    follow_meaning(s, &service->buffers[buffer], made.type, &made.source);
    /* What is worked out across channels, such as an index, is no sample of the input. */
    if (axes_have(&first->planes, AXIS_C) && !axes_have(&made.planes, AXIS_C)) {
        if (source.stored_type == DT_NONE)
            made.source.stored_type = source.read_type;
        made.source.read_type = DT_F32;
    }
    if (!made.is_image)
        describe_array(s, &made, first,
                       made.colours > 0 || service->origin[0] || service->spacing[0] ||
                           same_plane_size(&made, first));
    else if (first->is_image && service->buffers[0].type == DT_NONE)
        layout_follow_channels(&made, first);
    return made;
}

static bool changes_places(const plugin *service, size_t buffer)
{
    for (const pass_spec *p = service->passes; p < service->passes + service->pass_count; p++)
        if (p->until && p->swaps && (p->swap[0] == buffer || p->swap[1] == buffer))
            return true;
    return false;
}

static void add_stage(scheduler *s, const plan_step *step, const binding *bound, const node *inputs,
                      const layout *seen, node *outputs)
{
    const plugin *service = step->service;
    sample_source source = source_after(s, step, seen);
    stage *added = fuse_add_stage(s, service->kind == PLUGIN_SAMPLE ? STAGE_SAMPLE : STAGE_KERNEL,
                                  step, service->buffer_count);
    added->bound = *bound;
    added->first_reading = s->out->reading_count;
    s->out->reading_count += service->reading_count;
    port *ports = added->ports;
    for (size_t i = 0; i < service->input_count; i++) {
        if (inputs[i].value == NO_VALUE)
            ports[i].value = NO_VALUE;
        else
            fuse_read(s, &ports[i], &inputs[i]);
    }
    for (size_t i = service->input_count; i < service->buffer_count; i++) {
        bool is_output = service->buffers[i].role == BUFFER_OUTPUT;
        layout l = is_output ? describe_output(s, step, bound, i, seen, source) : bound->buffers[i];
        node made = fuse_write(s, &ports[i], &l);
        made.place = placement_then(&inputs[0].place, &bound->place);
        made.full_scale = inputs[0].full_scale;
        ports[i].zero = service->buffers[i].zero;
        if (service->buffers[i].counted_by)
            made.stored.shape[0] = bound->lengths[i];
        s->out->values[made.value].pooled =
            service->buffers[i].counted_by || changes_places(service, i);
        /* Pixels that the kernel never puts would miss the steps fused into its stores. */
        if (ports[i].zero)
            made.open = NULL;
        if (is_output)
            outputs[i - service->input_count] = made;
    }
    bool has_no_data = source.no_data != NO_DATA_NONE;
    if (service->copies_samples && inputs[0].stored.is_image && !has_no_data &&
        (DTYPE_BIT(inputs[0].stored.type) & DTYPES_IMAGE))
        outputs[0].lossless = node_layout(&inputs[0]).type;
}

/* A service that keeps its geometry may still make a number of NaN, as a threshold does. */
static void keep_no_data(scheduler *s, const plugin *service, const node *guide, node *outputs)
{
    const layout *given = &guide->stored;
    for (node *made = outputs; made < outputs + service->output_count; made++) {
        int64_t depth = axes_plane_count(&made->stored.planes);
        const buffer_spec *spec = &service->buffers[service->input_count + (made - outputs)];
        if (spec->varies || spec->labels || made->stored.type == DT_NONE)
            continue;
        if (made->stored.type != DT_C64 && same_plane_size(&made->stored, given) &&
            (depth == 1 || depth == axes_plane_count(&given->planes)))
            node_keep_no_data(s, made, guide, service->buffers[0].type == DT_NONE);
    }
}

jitsvc_status service_stage_add(scheduler *s, const step_call *call, node *inputs, node *outputs)
{
    const plan_step *step = call->step;
    const plugin *service = step->service;
    bool guided = service->keeps_geometry && inputs[0].stored.source.no_data != NO_DATA_NONE;
    if (guided)
        node_settle(s, &inputs[0]);
    node guide = inputs[0];
    layout *seen = arena_alloc(&s->out->memory, service->input_count * sizeof *seen);
    for (size_t i = 0; i < service->input_count; i++)
        if (inputs[i].value != NO_VALUE)
            take_input(s, step, i, &inputs[i], &seen[i]);
    bind_request request = request_for(s, step, call->params, seen);
    request.layers = s->out->values[inputs[0].value].layers;
    request.pixel = pixel_size_at(root_pixel_size(s, step), &inputs[0].place);
    request.readings = s->request->readings ? s->request->readings + s->out->reading_count : NULL;
    binding bound;
    jitsvc_status status = service_bind(&s->out->memory, &request, &bound, s->err);
    if (status != JITSVC_OK)
        return status;
    if (service->kind == PLUGIN_PIXEL) {
        fused_step fused = {step, bound.params, (int)bound.buffers[1].shape[2]};
        outputs[0] = inputs[0];
        outputs[0].stored.source = source_after(s, step, seen);
        follow_meaning(s, &service->buffers[1], DT_F32, &outputs[0].stored.source);
        node_add_step(s, &outputs[0], fused, call->after_stage);
    } else {
        add_stage(s, step, &bound, inputs, seen, outputs);
        s->out->stages[s->out->stage_count - 1].request = request;
    }
    for (size_t i = 0; i < service->output_count; i++)
        if (outputs[i].stored.type == DT_BF16)
            node_store(s, &outputs[i], DT_F32, NULL, NULL);
    if (guided)
        keep_no_data(s, service, &guide, outputs);
    return JITSVC_OK;
}
