#include "engine/tiles/tiles.h"

#include "array/region.h"
#include "engine/run.h"
#include "engine/tiles/settle.h"

#include <stdatomic.h>
#include <stdlib.h>

enum { CLIP_STEPS = 1024 }; /* a tile's clipped share is counted in these */

struct tile_run {
    crew crew;
    position at;
    _Atomic int64_t pixels, clipped, moved;
    atomic_bool clamped;
};

tile_run *tiles_open(const executor *e, program *prog, const run_options *run,
                     const tile_options *options)
{
    tile_run *t = mem_alloc(sizeof *t);
    t->crew = (crew){prog, executor_shapes(e), *run, .options = *options};
    t->crew.run.split = false;
    crew_open(&t->crew);
    return t;
}

void tiles_close(tile_run *t)
{
    if (!t)
        return;
    settle_forget(&t->crew, true);
    crew_close(&t->crew);
    free(t);
}

static crew_member *leader_of(const tile_run *t)
{
    return t->crew.members[0];
}

jitsvc_status tiles_plan(tile_run *t, position at, tiling_survey *out, jitsvc_error *err)
{
    crew *c = &t->crew;
    tiling *planned = &leader_of(t)->tiles.tiling;
    const plane_source *input = c->options.leader.input;
    t->at = at;
    settle_forget(c, false);
    tiles_restrict(t, c->options.memory_bytes, c->options.lanes);
    planned->page = c->shapes->nodes[0].results->plane;
    jitsvc_status status =
        c->shapes->plan->graph->has_cuts
            ? JITSVC_OK
            : input->describe(input, axes_plane_at(&input->stack.axes, at), &planned->page, err);
    return status == JITSVC_OK ? tiling_check(planned, c->memory_bytes, out, err) : status;
}

void tiles_restrict(tile_run *t, size_t memory_bytes, size_t lanes)
{
    t->crew.memory_bytes = memory_bytes;
    t->crew.lanes = t->crew.run.on_step ? 1 : lanes;
}

static jitsvc_status pull_box(const tile_run *t, const crew_member *m, const operand_shape *from,
                              pixel_box box, array *out, jitsvc_error *err)
{
    puller p = m->pull;
    p.area = box;
    *out = (array){0};
    jitsvc_status status = phases_watch_clips(m->worker.lane, t->crew.run.watch_clips, err);
    return status == JITSVC_OK ? pull_plane(&p, from, t->at, out, err) : status;
}

typedef struct {
    tile_run *run;
    const operand_shape *from;
    pixel_box box;
    array *out;
} lone_tile;

static jitsvc_status pull_alone(crew *c, void *user, jitsvc_error *err)
{
    const lone_tile *tile = user;
    return pull_box(tile->run, c->members[0], tile->from, tile->box, tile->out, err);
}

/* Makes one pixel, which settles all that the result needs and shows what its planes are like. */
static jitsvc_status sample(tile_run *t, const operand_shape *from, array *out, jitsvc_error *err)
{
    array pixel = {0};
    jitsvc_status status =
        settle_for(&t->crew, pull_alone, &(lone_tile){t, from, {0, 0, 1, 1}, &pixel}, err);
    *out = (array){pixel.layout, .bgr = pixel.bgr, .place = pixel.place};
    array_release(&pixel);
    device *dev = lane_device(leader_of(t)->worker.lane);
    return status == JITSVC_OK ? dev->ops->wait(dev, lane_queue(leader_of(t)->worker.lane), err)
                               : status;
}

static jitsvc_status is_one_tile(tile_run *t, const operand_shape *from, value_extent *extent,
                                 bool *out, jitsvc_error *err)
{
    tile_target target = {.result = from};
    tile_choice tile = {0};
    jitsvc_status status = tiling_extent(&leader_of(t)->tiles.tiling, &target, extent, err);
    if (status == JITSVC_OK)
        status = crew_choose(&t->crew, &target, (tile_wishes){.unit = {16, 16}}, &tile, err);
    *out = status == JITSVC_OK && tile.width == extent->width && tile.height == extent->height;
    return status;
}

/* Whether a step's parameter is measured, so that sizes and reaches may not be known yet. */
static bool has_feeds(const plan *p)
{
    for (const plan_step *step = p->steps; step < p->steps + p->step_count; step++)
        for (size_t i = 0; i < step->service->param_count; i++)
            if (step->feeds[i].kind != REF_NONE)
                return true;
    return false;
}

jitsvc_status tiles_output(tile_run *t, size_t output, array *out, jitsvc_error *err)
{
    const operand_shape *from = &t->crew.shapes->outputs[output];
    bool sampled = has_feeds(t->crew.shapes->plan), at_once = false;
    value_extent e;
    *out = (array){0};
    t->pixels = t->clipped = t->moved = 0;
    t->clamped = false;
    jitsvc_status status = sampled ? sample(t, from, out, err) : JITSVC_OK;
    if (status == JITSVC_OK)
        status = is_one_tile(t, from, &e, &at_once, err);
    if (status == JITSVC_OK && !at_once && !sampled)
        status = sample(t, from, out, err);
    if (status != JITSVC_OK)
        return status;
    if (!at_once) {
        out->layout.shape[0] = e.height;
        out->layout.shape[1] = e.width;
        return JITSVC_OK;
    }
    array made = {0};
    status = settle_for(&t->crew, pull_alone, &(lone_tile){t, from, extent_box(e), &made}, err);
    if (status == JITSVC_OK)
        status = samples_dense(leader_of(t)->worker.lane, &made, out, err);
    array_release(&made);
    return status;
}

typedef struct {
    tile_run *run;
    size_t output;
    const tile_delivery *to;
} delivery;

static jitsvc_status deliver_tile(void *user, crew_member *m, pixel_box box, jitsvc_error *err)
{
    const delivery *d = user;
    tile_run *t = d->run;
    lane *l = m->worker.lane;
    array part, rows = {0};
    jitsvc_status status = pull_box(t, m, &t->crew.shapes->outputs[d->output], box, &part, err);
    /* One channel of several has gaps between its pixels too. */
    if (status == JITSVC_OK &&
        array_stride_bytes(&part, 1) != (int64_t)layout_pixel_bytes(&part.layout))
        status = samples_dense(l, &part, &rows, err);
    if (status == JITSVC_OK)
        status = d->to->take(d->to->user, &m->worker, rows.data ? &rows : &part, box, err);
    array_release(&rows);
    array_release(&part);
    if (status == JITSVC_OK)
        status = lane_device(l)->ops->wait(lane_device(l), lane_queue(l), err);
    if (status != JITSVC_OK)
        return status;
    t->pixels += box.width * box.height;
    clip_report own = lane_clips(l, d->output);
    t->clipped += (int64_t)(own.clipped * CLIP_STEPS) * box.width * box.height;
    t->moved += (int64_t)(own.moved_off_no_data * CLIP_STEPS) * box.width * box.height;
    if (own.clamped)
        t->clamped = true;
    return JITSVC_OK;
}

jitsvc_status tiles_each(tile_run *t, size_t output, const tile_delivery *to, jitsvc_error *err)
{
    tile_wishes wishes = {.unit = {to->unit[0], to->unit[1]},
                          .unit_is_least = to->unit_is_least,
                          .row_bytes = to->row_bytes};
    return crew_sweep(&t->crew, &(tile_target){.result = &t->crew.shapes->outputs[output]}, wishes,
                      to->overlap, deliver_tile, &(delivery){t, output, to}, err);
}

clip_report tiles_clips(const tile_run *t)
{
    double all = t->pixels > 0 ? (double)t->pixels * CLIP_STEPS : 1;
    return (clip_report){(double)t->clipped / all, (double)t->moved / all, t->clamped};
}

jitsvc_status tiles_column(tile_run *t, size_t column, array *out, jitsvc_error *err)
{
    const operand_shape *from = &t->crew.shapes->columns[column];
    *out = (array){0};
    return settle_for(&t->crew, pull_alone, &(lone_tile){t, from, {0, 0, 1, 1}, out}, err);
}
