#include "plan/fuse.h"

#include <assert.h>

/* A kernel's compile time grows with the square of its steps, which starts to show about here.
 * Bundles depend on this number. */
enum { LONGEST_CHAIN = 32 };

int fuse_add_value(scheduler *s, value_origin origin)
{
    *PUSH(&s->out->memory, s->out->values, s->out->value_count) =
        (value_info){.origin = origin,
                     .made_in = NO_STAGE,
                     .last_used_in = NO_STAGE,
                     .output = NO_OUTPUT,
                     .clips_for = NO_OUTPUT};
    return (int)s->out->value_count - 1;
}

stage *fuse_add_stage(scheduler *s, stage_kind kind, const plan_step *step, size_t port_count)
{
    stage *added = PUSH(&s->out->memory, s->out->stages, s->out->stage_count);
    *added = (stage){.kind = kind, .step = step, .port_count = port_count};
    added->ports = arena_alloc(&s->out->memory, port_count * sizeof *added->ports);
    return added;
}

static void set_format(const scheduler *s, port *p, dtype type, bool bgr)
{
    p->layout.type = type;
    p->native = scheduler_native(s) && type != DT_F32;
    p->bgr = bgr && p->layout.shape[2] > 2;
}

void fuse_read(scheduler *s, port *p, const node *n)
{
    assert(n->value != NO_VALUE);
    *p = (port){.value = n->value,
                .layout = n->stored,
                .channels = (int)n->stored.shape[2],
                .steps = n->waiting,
                .step_count = n->waiting_count};
    set_format(s, p, n->stored.type, n->bgr);
    int *last = &s->out->values[n->value].last_used_in, now = (int)s->out->stage_count - 1;
    *last = *last > now ? *last : now; /* it may be an earlier output, which outlasts the stages */
}

node fuse_write(scheduler *s, port *p, const layout *l)
{
    int value = fuse_add_value(s, VALUE_MADE);
    value_info *info = &s->out->values[value];
    info->made_in = info->last_used_in = (int)s->out->stage_count - 1;
    *p = (port){.value = value, .layout = *l, .writes = true, .channels = (int)l->shape[2]};
    return (node){.value = value, .stored = *l, .open = l->is_image ? p : NULL};
}

void fuse_rewrite(scheduler *s, port *p, const layout *l, node *n)
{
    *n = (node){.value = fuse_write(s, p, l).value,
                .stored = *l,
                .place = n->place,
                .full_scale = n->full_scale};
}

void layout_follow_channels(layout *made, const layout *given)
{
    int64_t before = layout_channels(given), after = made->shape[2];
    layout usual = layout_image(made->type, 1, 1, after);
    /* A second or fourth channel that is not alpha travels in alpha's place, and stays a channel.
     */
    bool plain_last = before % 2 == 0 && given->alpha != before - 1;
    made->colours = before == after ? given->colours : usual.colours;
    made->alpha = before == after ? given->alpha : plain_last ? 0 : usual.alpha;
}

static void set_channels(layout *l, int channels)
{
    layout before = *l;
    l->shape[2] = channels;
    layout_follow_channels(l, &before);
}

layout node_layout(const node *n)
{
    layout seen = n->stored;
    if (n->waiting_count > 0) {
        seen.type = DT_F32;
        set_channels(&seen, n->waiting[n->waiting_count - 1].channels);
    }
    return seen;
}

/* Adds a stage that applies the waiting steps, and returns its port, still open. */
static port *copy_pixels(scheduler *s, node *n)
{
    stage *copying = fuse_add_stage(s, STAGE_PIXELS, NULL, 2);
    layout result = node_layout(n);
    result.type = DT_F32;
    port *from = &copying->ports[0], *to = &copying->ports[1];
    fuse_read(s, from, n);
    fuse_rewrite(s, to, &result, n);
    n->open = to;
    to->flat = s->request->backend == RUNS_ON_CUDA && !s->out->values[from->value].strided;
    to->channels = from->channels;
    to->steps = from->steps;
    to->step_count = from->step_count;
    from->step_count = 0;
    return to;
}

void node_close(scheduler *s, node *n)
{
    if (n->open && n->open->step_count == 0 && n->lossless != DT_NONE) {
        set_format(s, n->open, n->lossless, false);
        n->stored.type = n->lossless;
    }
    n->open = NULL;
}

void node_settle(scheduler *s, node *n)
{
    if (n->waiting_count > 0)
        copy_pixels(s, n);
    node_close(s, n);
}

void node_add_step(scheduler *s, node *n, fused_step step, int after_stage)
{
    fusion how = s->request->plan->fusion;
    size_t chain = n->open ? n->open->step_count : n->waiting_count;
    if (chain == LONGEST_CHAIN && how != FUSE_WHOLE_CHAINS) {
        node_settle(s, n);
        s->out->has_cut_chain = true;
    }
    int made_in = s->out->values[n->value].made_in;
    if (how == FUSE_PIXELS_APART && n->open && s->out->stages[made_in].kind != STAGE_PIXELS)
        node_close(s, n);
    if (n->open && after_stage < made_in) {
        *PUSH(&s->out->memory, n->open->steps, n->open->step_count) = step;
        set_channels(&n->open->layout, step.channels);
        set_channels(&n->stored, step.channels);
        return;
    }
    n->open = NULL;
    *PUSH(&s->out->memory, n->waiting, n->waiting_count) = step;
    if (how == FUSE_PIXELS_APART)
        copy_pixels(s, n);
}

void node_store_pixels(scheduler *s, node *n, dtype type, const sink_spec *sink)
{
    bool bgr = sink && sink->bgr, strided = sink && sink->strided;
    bool as_wanted = n->waiting_count == 0 && n->stored.type == type && !n->bgr && !bgr &&
                     !strided && !s->out->values[n->value].strided;
    if (!as_wanted) {
        port *store = n->open ? n->open : copy_pixels(s, n);
        set_format(s, store, type, bgr);
        store->flat &= !strided;
        n->stored.type = type;
        n->bgr = store->bgr;
    }
    n->open = NULL;
}
