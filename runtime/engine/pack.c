/* Lays a call's arguments out as the words that jitsvc/arguments.cuh and jitsvc/image.cuh read. */
#include "base/bytes.h"
#include "engine/internal.h"

#include <string.h>

/* As in jitsvc/image.cuh. */
enum { CLIP_LATTICE_SIDE = 32 };

const port *call_port(const call *c, size_t index, int64_t iteration)
{
    if (c->pass && c->pass->swaps && iteration % 2 == 1)
        index = index == c->pass->swap[0]   ? c->pass->swap[1]
                : index == c->pass->swap[1] ? c->pass->swap[0]
                                            : index;
    return &c->stage->ports[index];
}

int clip_shift(int64_t side)
{
    int shift = 0;
    while ((side - 1) >> shift >= CLIP_LATTICE_SIDE)
        shift++;
    return shift;
}

size_t clip_sample_count(const port *p)
{
    int64_t height = p->layout.shape[0], width = p->layout.shape[1];
    int64_t rows = ((height - 1) >> clip_shift(height)) + 1;
    return (size_t)(rows * (((width - 1) >> clip_shift(width)) + 1));
}

static jitsvc_status pack_param(lane *l, const param_spec *spec, const param_value *value,
                                word *out, jitsvc_error *err)
{
    if (param_is_compiled_in(spec))
        return JITSVC_OK;
    const prepared *p = l->active;
    switch (spec->type) {
    case PARAM_FLOATS:
        out[1].pair[0] = (int32_t)value->count;
        return program_device_copy(l->program, l, value->list, value->count * sizeof(float),
                                   &out[0].pointer, err);
    case PARAM_FUNCTION:
        for (size_t i = 0; i < p->code.use_count; i++)
            if (p->code.uses[i].value == value)
                out->pointer = p->functions[i];
        break;
    default:
        for (int i = 0; i < param_width(spec->type); i++)
            dtype_store(param_scalar(spec->type), value->numbers[i], out, i);
    }
    return JITSVC_OK;
}

static jitsvc_status pack_image(lane *l, const port *p, bool is_target, word *out,
                                jitsvc_error *err)
{
    if (p->layout.type == DT_NONE)
        return JITSVC_OK;
    const slot *at = &lane_slots(l)[p->value];
    int64_t height = p->layout.shape[0], width = p->layout.shape[1];
    out[0].pointer = at->data;
    out[1] = (word){.pair = {(int32_t)width, (int32_t)height}};
    out[2].integer = at->pitch_bytes ? (int64_t)(at->pitch_bytes / dtype_bytes(p->layout.type))
                                     : width * p->layout.shape[2];
    if (is_target) {
        out[3].pointer = at->clip_flags;
        out[4] = (word){.pair = {clip_shift(width), clip_shift(height)}};
    }
    out += is_target ? TARGET_WORDS : SOURCE_WORDS;
    jitsvc_status status = JITSVC_OK;
    for (const fused_step *step = p->steps; step < p->steps + p->step_count; step++) {
        const plugin *service = step->step->service;
        for (size_t i = 0; i < service->param_count && status == JITSVC_OK; i++) {
            if (!param_is_argument(&service->params[i]))
                continue;
            status = pack_param(l, &service->params[i], &step->params[i], out, err);
            out += param_words(&service->params[i]);
        }
    }
    return status;
}

static void pack_place(const port *p, word *out)
{
    pixel_box whole = box_is_empty(p->whole)
                          ? (pixel_box){.width = p->layout.shape[1], .height = p->layout.shape[0]}
                          : p->whole;
    if (p->layout.type == DT_NONE)
        return;
    out[0] = (word){.pair = {(int32_t)p->part.left, (int32_t)p->part.top}};
    out[1] = (word){.pair = {(int32_t)whole.width, (int32_t)whole.height}};
}

/* A kernel that counts rows from the top of the whole gets the address that row 0 would have. */
static void *pointer_for(const lane *l, const call *c, const port *p)
{
    if (p->value == NO_VALUE)
        return NULL;
    char *data = lane_slots(l)[p->value].data;
    if (!c->step || !c->step->service->placed || p->part.top == 0)
        return data;
    size_t row_bytes = layout_bytes(&p->layout) / (size_t)p->part.height;
    uintptr_t address = (uintptr_t)data - (size_t)p->part.top * row_bytes;
    memcpy(&data, &address, sizeof data);
    return data;
}

/* The top bit tells jitsvc/texture.cuh that the one channel is grey. */
static jitsvc_status pack_texture(lane *l, const call *c, size_t input, word *out,
                                  jitsvc_error *err)
{
    const texture_spec *spec = &c->step->service->buffers[input].texture;
    const int64_t *shape = c->stage->bound.buffers[input].shape;
    char *room = lane_slots(l)[c->stage->ports[spec->texels].value].data;
    char *after = room + sizeof(texture_desc);
    int lanes = shape[2] == 1 ? 1 : 4;
    texture_desc texture = {.texels = after + -(uintptr_t)after % TEXTURE_ALIGNMENT,
                            .pitch_floats =
                                (int64_t)divide_up(shape[1] * lanes, TEXTURE_PITCH_FLOATS) *
                                TEXTURE_PITCH_FLOATS,
                            .width = (int)shape[1],
                            .height = (int)shape[0],
                            .lanes = lanes,
                            .filter = spec->filter,
                            .address = spec->address,
                            .normalized = spec->normalized};
    uint64_t handle = 0;
    jitsvc_status status = l->device->ops->texture(l->device, l->queue, &texture, &handle, err);
    out->integer = (int64_t)handle | (lanes == 1 ? INT64_MIN : 0);
    return status;
}

static jitsvc_status pack_shift(const call *c, word *words, jitsvc_error *err)
{
    const bound_pass *bound = c->bound;
    if (c->shifted) {
        word *out = words + c->word_count - SHIFT_WORDS;
        out[0] = (word){.pair = {(int32_t)bound->blocks.left, (int32_t)bound->blocks.top}};
        out[1] = (word){.pair = {(int32_t)bound->grid[0], (int32_t)bound->grid[1]}};
    } else if (!box_is_empty(bound->blocks)) {
        return error_set(
            err, JITSVC_ERR_UNSUPPORTED,
            "%s cannot run in tiles: it uses __device__ variables, `requires`, %%ctaid or "
            "cooperative groups, so its blocks cannot be given their position in the whole image; "
            "if the result does not depend on position, set `uses_position = false`",
            c->step->service->name);
    }
    return JITSVC_OK;
}

jitsvc_status pack_call(lane *l, const stage_call *sc, int64_t iteration, jitsvc_error *err)
{
    const call *c = &sc->call;
    word *words = strbuf_zeroed(&l->words, (c->word_count ? c->word_count : 1) * sizeof *words);
    jitsvc_status status = c->pass ? pack_shift(c, words, err) : JITSVC_OK;
    for (const call_arg *arg = c->args; arg < c->args + c->arg_count && status == JITSVC_OK;
         arg++) {
        word *out = words + arg->at;
        if (call_arg_is_image(arg)) {
            const port *p = call_port(c, arg->index, iteration);
            if (arg->placed)
                pack_place(p, out);
            status = pack_image(l, p, arg->kind == ARG_TARGET,
                                out + (arg->placed ? PLACE_WORDS : 0), err);
        } else if (arg->kind == ARG_POINTER) {
            out->pointer = pointer_for(l, c, call_port(c, arg->index, iteration));
            if (c->pass)
                status = declared_check_pointer(l, sc, arg, out->pointer, err);
        } else if (arg->kind == ARG_TEXTURE) {
            status = pack_texture(l, c, arg->index, out, err);
        } else if (call_arg_is_number(c, arg)) {
            status = declared_pack_number(l, sc, arg, out, err);
        } else if (arg->kind == ARG_PARAM) {
            status = pack_param(l, &c->step->service->params[arg->index], &c->params[arg->index],
                                out, err);
        } else if (arg->kind == ARG_ITERATION) {
            out->pair[0] = (int32_t)iteration;
        }
    }
    return status;
}
