#include "plugin/binder.h"

#include "base/text.h"
#include "plugin/param.h"

#include <limits.h>
#include <math.h>
#include <string.h>

enum { RANK_UNKNOWN = -1, GUESSED_RANK = 2 };

static double size_value(int64_t size)
{
    return size == SIZE_UNKNOWN ? NAN : (double)size;
}

/* How many of an array's `axes` it lacks, because the first input's `when` is false. */
static int absent_axes(const binder *b, const buffer_spec *spec)
{
    const expr *when = b->service->volume_when;
    bool has_sizes = spec->type != DT_NONE && spec->names_axes && !spec->any_shape;
    return has_sizes && when && expr_eval(when, b->slots) == 0 ? spec->axes.count : 0;
}

static const char *shape_text(const binder *b, const buffer_spec *spec)
{
    const char *text = "";
    for (size_t i = absent_axes(b, spec); i < spec->rank; i++)
        text =
            arena_format(b->memory, "%s%s%s", text, *text ? ", " : "", expr_text(spec->shape[i]));
    return text;
}

static jitsvc_status take_params(binder *b)
{
    const plugin *p = b->service;
    for (size_t i = 0; i < p->param_count; i++) {
        const param_spec *spec = &p->params[i];
        const param_value *given = &b->request->params[i];
        if (!given->given && !spec->default_text)
            return error_set(b->err, JITSVC_ERR_USAGE, "%s is required", spec->name);
        param_value *value = &b->out->params[i];
        *value = given->given || b->request->defaults_known ? *given : spec->default_value;
        jitsvc_status status = param_check(spec, value, b->err);
        if (status != JITSVC_OK)
            return status;
        double *slots = &b->slots[param_slot(i)];
        for (int k = 0; k < param_width(spec->type); k++) {
            slots[k] = value->numbers[k];
            b->complete &= !(value->given && isnan(slots[k]));
        }
        for (size_t k = 0; k < 4 && spec->type == PARAM_FLOATS; k++)
            slots[k] = k < value->count ? value->list[k] : 0;
        if (spec->type == PARAM_CODE)
            slots[0] = param_arguments_needed(spec, value);
        slots[PARAM_SLOT_GIVEN] = value->given;
        slots[PARAM_SLOT_COUNT] =
            spec->type == PARAM_CODE ? param_subscript_count(value) : (double)value->count;
        slots[PARAM_SLOT_COLUMNS] = (double)value->columns;
    }
    return JITSVC_OK;
}

static layout unknown_input(binder *b, const buffer_spec *spec)
{
    bool any_device = b->request->backend == RUNS_ON_BOTH;
    if (spec->type == DT_NONE)
        return layout_image(DT_F32, SIZE_UNKNOWN, SIZE_UNKNOWN, any_device ? SIZE_UNKNOWN : 3);
    layout l = {.type = spec->type, .rank = spec->any_shape ? GUESSED_RANK : (int)spec->rank};
    b->ranks_guessed |= spec->any_shape;
    for (int i = 0; i < l.rank; i++)
        l.shape[i] = SIZE_UNKNOWN;
    return l;
}

static jitsvc_status take_image(const binder *b, const buffer_spec *spec, const layout *given,
                                layout *out)
{
    int64_t channels = given->rank == 3 ? given->shape[2] : 1;
    if ((given->rank != 2 && given->rank != 3) || channels == 0 || channels > 4)
        return error_set(b->err, JITSVC_ERR_SHAPE,
                         "%s is the %s, expected an image: the shape (h, w) or (h, w, c), with at "
                         "most 4 channels, since a pixel is red, green, blue and alpha",
                         spec->name, layout_describe(given).text);
    dtype type = DTYPE_BIT(given->type) & DTYPES_IMAGE ? given->type : DT_F32;
    layout plane = layout_of_plane(given);
    *out = layout_image(type, plane.shape[1], plane.shape[0], channels);
    return JITSVC_OK;
}

static jitsvc_status take_array(const binder *b, const buffer_spec *spec, const layout *given,
                                layout *out)
{
    layout plane = layout_of_plane(given);
    bool keeps_c = spec->names_axes ? spec->interleaved : spec->rank == 3;
    *out = (layout){.type = spec->type, .rank = plane.rank};
    if ((given->is_image || given->planes.count > 0) && plane.rank == 3 && plane.shape[2] == 1 &&
        !keeps_c)
        out->rank = 2;
    memcpy(out->shape, plane.shape, out->rank * sizeof *out->shape);
    if (given->planes.count > 0 && out->rank == 2 && keeps_c)
        out->shape[out->rank++] = 1;
    *out = layout_of_volume(out, &given->planes);
    /* A grey image saved as an array has lost its last axis. */
    if (out->rank == 2 && spec->rank == 3 && strcmp(shape_text(b, spec), "h, w, c") == 0)
        out->shape[out->rank++] = 1;
    int absent = absent_axes(b, spec), rank = (int)spec->rank - absent;
    if (!spec->any_shape && out->rank != rank)
        return error_set(b->err, JITSVC_ERR_SHAPE, "%s is the %s, expected %d dimension%s: (%s)",
                         spec->name, layout_describe(given).text, rank, rank == 1 ? "" : "s",
                         shape_text(b, spec));
    memmove(out->shape + absent, out->shape, out->rank * sizeof *out->shape);
    for (int i = 0; i < absent; i++, out->rank++)
        out->shape[i] = 1;
    return JITSVC_OK;
}

static bool is_dimension(const plugin *p, size_t slot)
{
    return slot >= dimension_slot(p, 0) && slot < dimension_slot(p, p->rules->dimension_count);
}

static void note_input(binder *b, size_t index)
{
    const buffer_spec *spec = &b->service->buffers[index];
    const layout *l = &b->out->buffers[index];
    double *slots = &b->slots[buffer_slot(b->service, index)];
    bool guessed = b->request->inputs[index].rank == RANK_UNKNOWN;
    slots[BUFFER_SLOT_GIVEN] = slots[BUFFER_SLOT_COUNT] = 1;
    slots[BUFFER_SLOT_RANK] = guessed && spec->any_shape ? NAN : (double)l->rank;
    slots[BUFFER_SLOT_BITS] = guessed ? NAN : 8.0 * (double)dtype_bytes(l->type);
    for (int i = 0; i < l->rank; i++) {
        slots[BUFFER_SLOT_COUNT] *= size_value(l->shape[i]);
        if (l->is_image)
            slots[BUFFER_SLOT_H + i] = size_value(l->shape[i]);
    }
    if (spec->type != DT_NONE)
        slots[BUFFER_SLOT_C] = l->rank > 0 ? size_value(l->shape[l->rank - 1]) : 1;
    for (size_t i = 0; i < spec->rank; i++) {
        size_t slot = expr_slot(spec->shape[i]);
        if (is_dimension(b->service, slot) && isnan(b->slots[slot]))
            b->slots[slot] = size_value(l->shape[i]);
    }
    b->complete &= layout_known(l);
}

static jitsvc_status take_input(binder *b, size_t index)
{
    const buffer_spec *spec = &b->service->buffers[index];
    const layout *given = &b->request->inputs[index];
    layout *taken = &b->out->buffers[index];
    jitsvc_status status = JITSVC_OK;
    if (given->rank == RANK_UNKNOWN) {
        *taken = unknown_input(b, spec);
    } else if (given->type != DT_NONE) {
        status = (spec->type == DT_NONE ? take_image : take_array)(b, spec, given, taken);
    } else {
        memset(&b->slots[buffer_slot(b->service, index)], 0, BUFFER_SLOTS * sizeof *b->slots);
        return spec->optional ? JITSVC_OK
                              : error_set(b->err, JITSVC_ERR_USAGE, "%s is required", spec->name);
    }
    if (status == JITSVC_OK)
        note_input(b, index);
    return status;
}

/* The first input that is there and has the dimension, or NULL. */
static const buffer_spec *input_binding(const binder *b, size_t slot)
{
    const plugin *p = b->service;
    for (size_t i = 0; i < p->input_count; i++)
        for (size_t k = 0; k < p->buffers[i].rank && b->out->buffers[i].type != DT_NONE; k++)
            if (expr_slot(p->buffers[i].shape[k]) == slot)
                return &p->buffers[i];
    return NULL;
}

static jitsvc_status take_inputs(binder *b)
{
    const plugin *p = b->service;
    const layout *first = &b->request->inputs[0];
    if (b->request->backend != RUNS_ON_BOTH) {
        b->slots[SLOT_VOLUME] = first->planes.count > 0;
        b->slots[SLOT_DEPTH] = (double)axes_plane_count(&first->planes);
        b->slots[SLOT_NO_DATA] = first->source.no_data != NO_DATA_NONE;
    }
    jitsvc_status status = JITSVC_OK;
    for (size_t i = 0; i < p->input_count && status == JITSVC_OK; i++)
        status = take_input(b, i);
    for (size_t i = 0; i < p->rules->dimension_count; i++)
        if (!input_binding(b, dimension_slot(p, i)))
            b->slots[dimension_slot(p, i)] = 0;
    if (status == JITSVC_OK)
        bind_settle(b, b->slots, false);
    return status;
}

static jitsvc_status check_input_axis(const binder *b, size_t index, size_t axis)
{
    const buffer_spec *spec = &b->service->buffers[index];
    const expr *e = spec->shape[axis];
    int64_t size = b->out->buffers[index].shape[axis];
    double wanted = expr_eval(e, b->slots);
    if (size == SIZE_UNKNOWN || isnan(wanted) || wanted == (double)size)
        return JITSVC_OK;
    const buffer_spec *source =
        is_dimension(b->service, expr_slot(e)) ? input_binding(b, expr_slot(e)) : NULL;
    const char *where = "";
    if (!text_is_digit(*expr_text(e)))
        where =
            arena_format(b->memory, " with %s = %s%s%s", expr_text(e), text_of_number(wanted).text,
                         source ? " as in " : "", source ? source->name : "");
    return error_set(b->err, JITSVC_ERR_SHAPE, "%s is the %s, expected the shape (%s)%s",
                     spec->name, layout_describe(&b->request->inputs[index]).text,
                     shape_text(b, spec), where);
}

static jitsvc_status check_input_shapes(binder *b)
{
    const plugin *p = b->service;
    jitsvc_status status = JITSVC_OK;
    for (size_t i = 0; i < p->input_count; i++)
        for (size_t axis = 0; axis < p->buffers[i].rank && status == JITSVC_OK; axis++)
            if (b->out->buffers[i].type != DT_NONE)
                status = check_input_axis(b, i, axis);
    return status;
}

/* An enum shows as its choice. */
static const char *value_text(const binder *b, const expr *e)
{
    double value = expr_eval(e, b->slots);
    for (size_t i = 0; i < b->service->param_count; i++) {
        const param_spec *spec = &b->service->params[i];
        if (expr_slot(e) == param_slot(i) && value >= 0 && value < (double)spec->choice_count)
            return spec->choices[(size_t)value];
    }
    return isnan(value) ? "?" : arena_string(b->memory, text_of_number(value).text);
}

static jitsvc_status run_checks(binder *b)
{
    const plugin_rules *rules = b->service->rules;
    for (size_t i = 0; i < rules->check_count && !b->request->unchecked; i++) {
        const check_rule *check = &rules->checks[i];
        double holds = expr_eval(check->that, b->slots);
        if (isnan(holds) ? !b->complete : holds != 0)
            continue;
        strbuf message = {0};
        if (check->part_count == 0)
            strbuf_printf(&message, "expected %s", expr_text(check->that));
        for (size_t k = 0; k < check->part_count; k++)
            strbuf_printf(&message, "%s%s", check->message[k].text,
                          check->message[k].value ? value_text(b, check->message[k].value) : "");
        error_write(b->err, JITSVC_ERR_RANGE, NOWHERE, "%s", strbuf_text(&message));
        strbuf_free(&message);
        return JITSVC_ERR_RANGE;
    }
    return JITSVC_OK;
}

static jitsvc_status take_computed_defaults(binder *b)
{
    const plugin *p = b->service;
    for (size_t i = 0; i < p->param_count; i++) {
        const param_spec *spec = &p->params[i];
        param_value *value = &b->out->params[i];
        if (value->given || !spec->default_expr)
            continue;
        for (int k = 0; k < param_width(spec->type); k++) {
            value->numbers[k] = b->slots[param_slot(i) + k];
            if (isnan(value->numbers[k]) && b->complete)
                return error_at(
                    b->err, JITSVC_ERR_RANGE, value->at,
                    "the default of %s, '%s', is not a number here; expected a value for it",
                    spec->name, spec->default_text);
        }
        jitsvc_status status = param_check(spec, value, b->err);
        if (status != JITSVC_OK)
            return error_set(b->err, status, "%s (its default is %s)",
                             b->err ? b->err->message : "", spec->default_text);
    }
    return JITSVC_OK;
}

static bool is_used(const binder *b, size_t buffer)
{
    const buffer_spec *spec = &b->service->buffers[buffer];
    if (spec->when && expr_eval(spec->when, b->slots) == 0)
        return false;
    bool used = spec->role == BUFFER_OUTPUT;
    for (size_t i = 0; i < b->service->pass_count && !used; i++)
        used = b->out->passes[i].repeat != 0 && pass_uses_buffer(&b->service->passes[i], buffer);
    return used;
}

/* Gives what the service makes its colour model and, if it is a volume, its planes. */
static void name_made_axes(const binder *b, const buffer_spec *spec, layout *made)
{
    const plane_axes *given = &b->request->inputs[0].planes;
    plane_axes planes = given->count > 0 ? spec->axes : (plane_axes){0};
    for (int i = 0; i < planes.count; i++) {
        int64_t size = made->is_image || made->shape[i] < 1 ? axes_size(given, planes.order[i])
                                                            : made->shape[i];
        planes.size[planes.order[i]] = size;
    }
    if (made->is_image) {
        layout plane = layout_image(made->type, made->shape[1], made->shape[0], made->shape[2]);
        *made = layout_of_volume(&plane, &planes);
    } else if (made->rank >= planes.count + 2 && layout_count(made) > 0) {
        made->planes = planes;
        made->colours = planes.count > 0 || spec->names_axes;
    }
}

static jitsvc_status make_layout(const binder *b, size_t buffer, layout *out)
{
    static const char *const image_axes[] = {"the height", "the width", "the number of channels"};
    const buffer_spec *spec = &b->service->buffers[buffer];
    double shape[LAYOUT_MAX_RANK];
    bool image = spec->type == DT_NONE, used = is_used(b, buffer);
    *out = (layout){.type = !used   ? DT_NONE
                            : image ? DT_F32
                                    : spec->type,
                    .is_image = image,
                    .rank = bind_made_shape(b, buffer, b->slots, shape)};
    jitsvc_status status = JITSVC_OK;
    for (int i = 0; i < out->rank && status == JITSVC_OK; i++)
        if (used || (image && i == 2))
            status = bind_whole(b, shape[i], (size_t)i < spec->rank ? spec->shape[i] : NULL,
                                image && i < 3 ? image_axes[i] : "a size", spec->name,
                                image && spec->rank > 0, &out->shape[i]);
    int absent = absent_axes(b, spec);
    out->rank -= absent;
    memmove(out->shape, out->shape + absent, out->rank * sizeof *out->shape);
    memset(out->shape + out->rank, 0, absent * sizeof *out->shape);
    if (status == JITSVC_OK)
        name_made_axes(b, spec, out);
    if (status == JITSVC_OK && image &&
        (out->shape[0] > INT_MAX || out->shape[1] > INT_MAX || out->shape[2] > 4))
        return error_at(b->err, JITSVC_ERR_SHAPE, spec->at,
                        "%s would be the %s, expected at most %d pixels a side and 4 channels",
                        spec->name, layout_describe(out).text, INT_MAX);
    return status;
}

static jitsvc_status make_layouts(binder *b)
{
    const plugin *p = b->service;
    jitsvc_status status = JITSVC_OK;
    for (size_t i = 0; i < p->buffer_count && status == JITSVC_OK; i++) {
        b->out->split_axes[i] = -1;
        for (size_t axis = 0; axis < p->buffers[i].rank && p->split; axis++)
            if (expr_slot(p->buffers[i].shape[axis]) == p->rules->split_slot)
                b->out->split_axes[i] = (int)axis;
        if (i >= p->input_count)
            status = make_layout(b, i, &b->out->buffers[i]);
    }
    return status;
}

static double value_or(const binder *b, const expr *e, double otherwise)
{
    return e ? expr_eval(e, b->slots) : otherwise;
}

static jitsvc_status describe_result(binder *b)
{
    const plugin *p = b->service;
    placement mapped = {.kind = PLACEMENT_MAPPED,
                        .origin = {value_or(b, p->origin[0], 0), value_or(b, p->origin[1], 0)},
                        .across = {value_or(b, p->spacing[0], 1), value_or(b, p->spacing[3], 0)},
                        .down = {value_or(b, p->spacing[2], 0), value_or(b, p->spacing[1], 1)}};
    double area = mapped.across[0] * mapped.down[1] - mapped.across[1] * mapped.down[0];
    bool known = (p->origin[0] || p->spacing[0]) && area != 0 &&
                 isfinite(area + mapped.origin[0] + mapped.origin[1]);
    b->out->place =
        known ? mapped : (placement){.kind = p->keeps_geometry ? PLACEMENT_SAME : PLACEMENT_LOST};
    double copies = value_or(b, p->copies_when, p->copies_samples);
    b->out->copies = copies != 0 && !isnan(copies);
    return JITSVC_OK;
}

static jitsvc_status describe_footprint(binder *b)
{
    const plugin *p = b->service;
    binding *out = b->out;
    out->connectivity = value_or(b, p->components, 0);
    out->separation = value_or(b, p->separation, 1);
    out->wraps = value_or(b, p->wraps, 0) != 0;
    out->reach[0] = value_or(b, p->reach[0], -1);
    out->reach[1] = value_or(b, p->reach[1], out->reach[0]);
    out->reach[2] = value_or(b, p->reach[2], -1);
    for (int i = 0; i < 2; i++)
        out->cell[i] = value_or(b, p->cell[i], 1);
    if (!p->placed)
        return JITSVC_OK;
    out->reads = arena_alloc(b->memory, p->input_count * sizeof *out->reads);
    for (size_t i = 0; i < p->input_count; i++)
        for (int side = 0; side < 4; side++)
            out->reads[i][side] = value_or(b, p->buffers[i].reads[side], NAN);
    return JITSVC_OK;
}

static void take_tile(binder *b)
{
    pixel_box tile = b->request->tile, part = b->request->part;
    b->slots[SLOT_LAYERS] = b->request->layers ? (double)b->request->layers : 1;
    b->slots[SLOT_TILED] = b->request->tiled;
    b->slots[SLOT_TILE_LEFT] = (double)tile.left;
    b->slots[SLOT_TILE_TOP] = (double)tile.top;
    if (!box_is_empty(tile))
        b->slots[SLOT_TILE_W] = (double)tile.width, b->slots[SLOT_TILE_H] = (double)tile.height;
    if (!box_is_empty(part))
        b->slots[SLOT_PART_W] = (double)part.width, b->slots[SLOT_PART_H] = (double)part.height;
}

/* A binder in which only what the request states outright is known. */
static binder binder_for(arena *memory, const bind_request *request, binding *out,
                         jitsvc_error *err)
{
    const plugin *p = request->service;
    *out = (binding){.params = arena_alloc(memory, p->param_count * sizeof *out->params),
                     .buffers = arena_alloc(memory, p->buffer_count * sizeof *out->buffers),
                     .split_axes = arena_alloc(memory, p->buffer_count * sizeof *out->split_axes),
                     .lengths = arena_alloc(memory, p->buffer_count * sizeof *out->lengths),
                     .passes = arena_alloc(memory, p->pass_count * sizeof *out->passes)};
    binder b = {.memory = memory, .request = request, .service = p, .out = out, .err = err};
    b.slots = arena_alloc(memory, p->rules->slot_count * sizeof *b.slots);
    for (size_t i = 0; i < p->rules->slot_count; i++)
        b.slots[i] = NAN;
    b.slots[SLOT_FULL_SCALE] = request->full_scale == 0 ? 1 : request->full_scale;
    take_tile(&b);
    b.complete = request->backend != RUNS_ON_BOTH && !isnan(request->full_scale);
    if (request->backend != RUNS_ON_BOTH) {
        b.slots[SLOT_CPU] = request->backend == RUNS_ON_CPU;
        b.slots[SLOT_CUDA] = request->backend == RUNS_ON_CUDA;
    }
    return b;
}

jitsvc_status service_bind(arena *memory, const bind_request *request, binding *out,
                           jitsvc_error *err)
{
    /* A manifest's own checks come before the sizes, since they explain a bad one better. */
    static jitsvc_status (*const stages[])(binder *) = {
        take_params,       bind_take_readings,     take_inputs,     check_input_shapes,
        run_checks,        take_computed_defaults, bind_passes,     make_layouts,
        bind_pass_buffers, bind_lengths,           describe_result, describe_footprint};
    const plugin *p = request->service;
    binder b = binder_for(memory, request, out, err);
    jitsvc_status status = JITSVC_OK;
    for (size_t i = 0; i < COUNT_OF(stages) && status == JITSVC_OK; i++)
        status = stages[i](&b);
    if (status != JITSVC_OK && request->step_name && strcmp(request->step_name, p->name) != 0)
        error_prefix(err, "%s (%s)", request->step_name, p->name);
    else if (status != JITSVC_OK)
        error_prefix(err, "%s", p->name);
    return status;
}

/* The value of an expression of the parameters alone, and perhaps of which inputs are given; NaN if
 * it is not known yet. */
static double value_for_step(const plugin *service, const param_value *params,
                             const bool *inputs_given, const expr *e)
{
    arena memory = {0};
    binding unused;
    bind_request request = {
        .service = service, .backend = RUNS_ON_BOTH, .params = params, .full_scale = NAN};
    binder b = binder_for(&memory, &request, &unused, NULL);
    take_params(&b);
    for (size_t i = 0; inputs_given && i < service->input_count; i++)
        b.slots[buffer_slot(service, i) + BUFFER_SLOT_GIVEN] = inputs_given[i];
    if (inputs_given)
        bind_settle(&b, b.slots, false);
    double value = expr_eval(e, b.slots);
    arena_free(&memory);
    return value;
}

bool service_takes_volumes(const plugin *service, const param_value *params)
{
    bool named = false;
    for (size_t i = 0; i < service->input_count; i++)
        named |= service->buffers[i].axes.count > 0;
    if (!named || !service->volume_when)
        return named;
    return value_for_step(service, params, NULL, service->volume_when) != 0; /* also if unknown */
}

bool service_is_per_channel(const plugin *service, const param_value *params)
{
    if (!service->per_channel_when)
        return service->per_channel;
    return fabs(value_for_step(service, params, NULL, service->per_channel_when)) > 0;
}

bool service_measures_each_channel(const plugin *service, const param_value *params)
{
    return service->each_channel &&
           fabs(value_for_step(service, params, NULL, service->each_channel)) > 0;
}

bool service_has_output(const plugin *service, const param_value *params, const bool *inputs_given,
                        size_t output)
{
    const expr *when = service->buffers[service->input_count + output].when;
    return !when || value_for_step(service, params, inputs_given, when) != 0;
}

jitsvc_status service_check_params(const plugin *service, const char *step_name,
                                   const param_value *params, const bool *inputs_given,
                                   jitsvc_error *err)
{
    arena memory = {0};
    layout *inputs = arena_alloc(&memory, service->input_count * sizeof *inputs);
    for (size_t i = 0; i < service->input_count; i++)
        inputs[i].rank = inputs_given[i] ? RANK_UNKNOWN : 0;
    bind_request request = {.service = service,
                            .step_name = step_name,
                            .backend = RUNS_ON_BOTH,
                            .params = params,
                            .inputs = inputs,
                            .full_scale = NAN};
    binding unused;
    jitsvc_status status = service_bind(&memory, &request, &unused, err);
    arena_free(&memory);
    return status;
}
