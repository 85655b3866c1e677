#include "engine/sanitize.h"

#include "backend/sanitize.h"
#include "engine/reach_trial.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

struct stage_checks {
    bool trial;        /* only bounds are checked, to keep the run safe */
    bool had_nan;      /* in an input */
    uint8_t **written; /* by port; each is made by the first launch that has its memory */
    strbuf first_nan;
};

typedef struct {
    checked_buffer *items;
    size_t count;
} buffer_list;

static bool has_own_buffers(const stage *s)
{
    return s->kind == STAGE_SAMPLE || s->kind == STAGE_KERNEL;
}

static bool has_memory(const lane *l, const port *p)
{
    return p->value != NO_VALUE && p->layout.type != DT_NONE && lane_slots(l)[p->value].data;
}

static bool holds_nan(const lane *l, const port *p)
{
    dtype type = p->layout.type == DT_C64 ? DT_F32 : p->layout.type;
    if (!has_memory(l, p) || (type != DT_F32 && type != DT_F64 && type != DT_F16))
        return false;
    const void *data = lane_slots(l)[p->value].data;
    for (size_t i = 0, count = layout_bytes(&p->layout) / dtype_bytes(type); i < count; i++)
        if (type == DT_F32 ? isnan(((const float *)data)[i]) : isnan(dtype_number(type, data, i)))
            return true;
    return false;
}

/* Whether the service's kernels must write every element of it. */
static bool must_be_filled(const stage *s, size_t index)
{
    const plugin *service = s->kind == STAGE_KERNEL ? s->step->service : NULL;
    const buffer_spec *spec = service ? &service->buffers[index] : NULL;
    if (!spec || spec->role != BUFFER_OUTPUT || spec->zero || spec->starts_from ||
        spec->counted_by || !box_is_empty(s->ports[index].whole))
        return false;
    for (const pass_spec *pass = service->passes; pass < service->passes + service->pass_count;
         pass++)
        if (pass->gathers || (pass->until && pass->until == index) ||
            (pass->kind != PASS_KERNEL && pass->args[1].index == index))
            return false;
    return true;
}

static checked_buffer describe_port(const lane *l, const stage *s, size_t index)
{
    const port *p = &s->ports[index];
    const slot *at = &lane_slots(l)[p->value];
    const buffer_spec *spec = has_own_buffers(s) ? &s->step->service->buffers[index] : NULL;
    checked_buffer b = {.name = spec        ? spec->name
                                : p->writes ? "the result"
                                            : "the input",
                        .data = at->data,
                        .bytes = layout_bytes(&p->layout),
                        .element_bytes = dtype_bytes(p->layout.type)};
    if (p->layout.is_image && (!spec || spec->type == DT_NONE)) {
        b.pixel_bytes = b.element_bytes * (size_t)p->layout.shape[2];
        b.pitch_bytes = at->pitch_bytes ? at->pitch_bytes : b.pixel_bytes * p->layout.shape[1];
        b.bytes = b.pitch_bytes * (size_t)p->layout.shape[0];
    }
    return b;
}

/* An input may be written only through a pointer that the kernel does not declare const. */
static bool may_write(const stage_call *sc, size_t index, const void *data, const word *words)
{
    const call *c = &sc->call;
    for (const call_arg *arg = c->args; arg < c->args + c->arg_count; arg++)
        if (arg->kind == ARG_POINTER && (arg->index == index || words[arg->at].pointer == data) &&
            sc->item->unconst_inputs >> arg->at % 64 & 1)
            return true;
    return c->stage->ports[index].writes;
}

static jitsvc_status add_port(lane *l, const stage_call *sc, size_t index, buffer_list *list,
                              jitsvc_error *err)
{
    struct stage_checks *checks = l->checks;
    const stage *s = sc->call.stage;
    const port *p = &s->ports[index];
    checked_buffer b = describe_port(l, s, index);
    b.read_only = !may_write(sc, index, b.data, (const word *)l->words.data);
    if (!checks->trial) {
        bool is_scratch =
            has_own_buffers(s) && s->step->service->buffers[index].role == BUFFER_SCRATCH;
        b.may_race = !b.read_only && s->kind == STAGE_KERNEL;
        b.watch_for_nan = p->writes && !is_scratch && !checks->had_nan ? p->layout.type : DT_NONE;
        b.has_reach = s->kind == STAGE_SAMPLE && !p->writes && b.pitch_bytes &&
                      port_has_reach(l, s, index, b.reach);
        if (!checks->written[index] && must_be_filled(s, index) &&
            !(checks->written[index] = mem_prefer_huge(calloc(b.bytes + 1, 1), b.bytes)))
            return error_memory(err, "--sanitize");
        b.written = checks->written[index];
    }
    /* One image may be given twice, and a read does not show which input it is for. */
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i].data == b.data)
            b.has_reach = list->items[i].has_reach &= b.has_reach;
    *PUSH(NULL, list->items, list->count) = b;
    const uint8_t *flags = lane_slots(l)[p->value].clip_flags;
    if (flags)
        *PUSH(NULL, list->items, list->count) =
            (checked_buffer){.data = (const char *)flags, .bytes = CLIP_FLAGS};
    return JITSVC_OK;
}

static jitsvc_status add_lists(lane *l, const plugin *service, const param_value *values,
                               buffer_list *list, jitsvc_error *err)
{
    jitsvc_status status = JITSVC_OK;
    for (size_t i = 0; i < service->param_count && status == JITSVC_OK; i++) {
        const param_spec *spec = &service->params[i];
        if (spec->type != PARAM_FLOATS || !param_is_argument(spec) || param_is_compiled_in(spec))
            continue;
        size_t bytes = values[i].count * sizeof(float);
        void *data = NULL;
        status = program_device_copy(l->program, l, values[i].list, bytes, &data, err);
        *PUSH(NULL, list->items, list->count) =
            (checked_buffer){spec->name, data, bytes, sizeof(float), .read_only = true};
    }
    return status;
}

jitsvc_status sanitize_launch(lane *l, size_t call_index, launch_desc *launch, jitsvc_error *err)
{
    const stage_call *sc = &l->active->code.calls[call_index];
    const call *c = &sc->call;
    const stage *s = c->stage;
    const word *words = (const word *)l->words.data;
    buffer_list list = {0};
    jitsvc_status status = JITSVC_OK;
    for (size_t i = 0; i < s->port_count && status == JITSVC_OK; i++) {
        const port *p = &s->ports[i];
        if (has_memory(l, p))
            status = add_port(l, sc, i, &list, err);
        for (size_t k = 0; k < p->step_count && status == JITSVC_OK; k++)
            status = add_lists(l, p->steps[k].step->service, p->steps[k].params, &list, err);
    }
    if (status == JITSVC_OK && has_own_buffers(s))
        status = add_lists(l, s->step->service, s->bound.params, &list, err);
    /* The runtime's own: a conversion's counter, or the flag of the iteration before. */
    const void *own = s->kind == STAGE_CONVERT    ? words[4].pointer
                      : c->pass && c->pass->until ? words[c->flag_at].pointer
                                                  : NULL;
    if (own)
        *PUSH(NULL, list.items, list.count) = (checked_buffer){.data = own, .bytes = sizeof(word)};
    launch->checks = &(struct launch_checks){l->context->module, list.items, list.count,
                                             .by_pixel = !c->pass, &l->checks->first_nan};
    if (status == JITSVC_OK)
        status = l->device->ops->launch(l->device, l->queue, launch, err);
    launch->checks = NULL;
    free(list.items);
    return status;
}

/* An element with any byte written counts, so that a struct's padding does not. */
static jitsvc_status check_filled(const lane *l, const stage *s, size_t index, jitsvc_error *err)
{
    const buffer_spec *spec = &s->step->service->buffers[index];
    const uint8_t *written = l->checks->written[index];
    checked_buffer b = describe_port(l, s, index);
    size_t step = b.element_bytes, first = 0, missed = 0;
    if (!memchr(written, 0, b.bytes))
        return JITSVC_OK;
    for (size_t at = 0; at < b.bytes; at += step)
        if (!memchr(written + at, 1, step) && missed++ == 0)
            first = at;
    if (missed == 0)
        return JITSVC_OK;
    strbuf where = {0};
    checked_buffer_name_place(&b, (int64_t)first, &where);
    error_write(err, JITSVC_ERR_RANGE, spec->at,
                "left %s unwritten, and %zu of its %zu values in all; if they are meant to be 0, "
                "say `zero = true`",
                where.data, missed, b.bytes / step);
    strbuf_free(&where);
    return JITSVC_ERR_RANGE;
}

jitsvc_status sanitize_stage(lane *l, size_t index, launch_options options, stage_runner *run,
                             jitsvc_error *err)
{
    const stage *s = &l->active->schedule.stages[index];
    struct stage_checks checks = {.written = mem_alloc(s->port_count * sizeof *checks.written)};
    slot *tried = mem_alloc(s->port_count * sizeof *tried);
    for (const port *p = s->ports; p < s->ports + s->port_count; p++)
        checks.had_nan = checks.had_nan || (!p->writes && holds_nan(l, p));
    l->checks = &checks;

    int64_t reach[2];
    bool judged = checks.trial = s->kind == STAGE_KERNEL && port_has_reach(l, s, 0, reach);
    jitsvc_status status = judged ? reach_trial_begin(l, s, tried, err) : JITSVC_OK;
    if (judged && status == JITSVC_OK) { /* a mistake is left for the true run to report */
        judged = run(l, index, (launch_options){0}, &(jitsvc_error){0}) == JITSVC_OK;
        reach_trial_end(l, s, tried);
    }
    checks.trial = false;
    if (status == JITSVC_OK)
        status = run(l, index, options, err);

    s = &l->active->schedule.stages[index]; /* a reading makes it anew */
    for (size_t i = 0; i < s->port_count; i++) {
        if (status == JITSVC_OK && checks.written[i])
            status = check_filled(l, s, i, err);
        free(checks.written[i]);
    }
    if (status == JITSVC_OK && judged)
        status = reach_trial_judge(l, s, tried, err);
    reach_trial_free(l, s, tried);
    const plan_step *step = stage_named_step(s);
    if (status == JITSVC_OK && step && checks.first_nan.size > 0 && l->first_nan.size == 0)
        strbuf_printf(&l->first_nan, "the step %s made the first NaN: %s", step->name,
                      checks.first_nan.data);
    l->checks = NULL;
    strbuf_free(&checks.first_nan);
    free((void *)checks.written);
    free(tried);
    return status;
}

void lane_report_nan(lane *l, const char *input, const reporter *to)
{
    if (l->first_nan.size > 0)
        report_warning(to, "%s: %s", input, l->first_nan.data);
    strbuf_free(&l->first_nan);
}
