/* Walks a schedule backwards from what a tile is to make, giving each stage its boxes. */
#include "plan/footprint.h"

#include "plugin/rules.h"

#include <math.h>

/* Kernels load this many pixels at once, and filters sum as many outputs together. */
enum { KERNEL_ALIGNMENT = 4 };

/* The pixels that lie between these edges; or if none do, the nearest one. */
static void span_within(double from, double to, int64_t size, int64_t multiple, int64_t *first,
                        int64_t *count)
{
    double step = (double)multiple, last = (double)size - 1;
    from = floor(fmin(fmax(from, 0), last) / step) * step;
    to = fmin(ceil(fmax(to, from + 1) / step) * step, (double)size);
    *first = (int64_t)from;
    *count = (int64_t)(to - from);
}

/* `edges` are left, top, right and bottom. */
static pixel_box box_within(const double edges[4], value_extent e, int64_t multiple)
{
    pixel_box b;
    span_within(edges[0], edges[2], e.width, multiple, &b.left, &b.width);
    span_within(edges[1], edges[3], e.height, multiple, &b.top, &b.height);
    return b;
}

/* A reach that is not yet measured counts as none. */
static pixel_box grown(pixel_box b, double across, double down, value_extent e, int64_t multiple)
{
    across = ceil(fmax(across, 0)), down = ceil(fmax(down, 0));
    return box_within((double[]){(double)b.left - across, (double)b.top - down,
                                 (double)(b.left + b.width) + across,
                                 (double)(b.top + b.height) + down},
                      e, multiple);
}

static pixel_box mapped(pixel_box b, const binding *bound, value_extent e, int64_t multiple)
{
    const placement *map = &bound->place;
    if (map->kind != PLACEMENT_MAPPED)
        return extent_box(e);
    double edges[4] = {INFINITY, INFINITY, -INFINITY, -INFINITY};
    for (int corner = 0; corner < 4; corner++) {
        double x = (double)(b.left + (corner & 1 ? b.width : 0));
        double y = (double)(b.top + (corner & 2 ? b.height : 0));
        for (int i = 0; i < 2; i++) {
            double at = map->origin[i] + x * map->across[i] + y * map->down[i];
            edges[i] = fmin(edges[i], at - ceil(fmax(bound->reach[i], 0)));
            edges[2 + i] = fmax(edges[2 + i], at + ceil(fmax(bound->reach[i], 0)));
        }
    }
    return box_within(edges, e, multiple);
}

static value_extent extent_at(const tile_boxes *t, const port *p)
{
    return t->of->extents[p->value];
}

static bool is_there(const port *p)
{
    return p->value != NO_VALUE && p->layout.type != DT_NONE;
}

static bool is_like(value_extent a, value_extent b)
{
    return a.divisible && a.width == b.width && a.height == b.height;
}

static void want(tile_boxes *t, const port *p, pixel_box box)
{
    t->wanted[p->value] = box_around(t->wanted[p->value], box);
}

static stage_boxes *start_stage(tile_boxes *t, size_t index, pixel_box tile)
{
    const stage *s = &t->of->schedule.stages[index];
    stage_boxes *out = &t->stages[index];
    size_t passes = s->kind == STAGE_KERNEL ? s->step->service->pass_count : 0;
    *out = (stage_boxes){arena_alloc(&t->memory, s->port_count * sizeof *out->ports), tile,
                         .passes = {index, t->of->stages[index].first_map_pass, passes, -1}};
    return out;
}

static void want_inputs(tile_boxes *t, size_t index)
{
    const stage *s = &t->of->schedule.stages[index];
    for (size_t i = 0; i < s->port_count; i++)
        if (is_there(&s->ports[i]) && (!s->ports[i].writes || port_is_state(t->of, index, i)))
            want(t, &s->ports[i], t->stages[index].ports[i]);
}

static bool is_builtin(const stage *s, builtin_op op)
{
    return s->kind == STAGE_BUILTIN && s->builtin.op == op;
}

/* Codes number the pixels of the box that they were made for, so they are looked up in that box. */
static void give_numbered_samples(tile_boxes *t, size_t index, pixel_box box)
{
    const stage *stages = t->of->schedule.stages;
    while (!is_builtin(&stages[index], BUILTIN_LOOK_UP))
        index++;
    t->stages[index].ports[1] = box;
    want(t, &stages[index].ports[1], box);
}

static void trace_point(tile_boxes *t, size_t index, pixel_box box)
{
    const stage *s = &t->of->schedule.stages[index];
    pixel_box *boxes = start_stage(t, index, box)->ports;
    for (size_t i = 0; i < s->port_count; i++) {
        if (!is_there(&s->ports[i]))
            continue;
        value_extent e = extent_at(t, &s->ports[i]);
        if (!e.divisible)
            boxes[i] = extent_box(e);
        else if (i != 1 || !is_builtin(s, BUILTIN_LOOK_UP))
            boxes[i] = box;
    }
    if (is_builtin(s, BUILTIN_NUMBER))
        give_numbered_samples(t, index, box);
}

/* Gives `box` to each input and output of the first input's size, and all of the other inputs. */
static void share_box(tile_boxes *t, size_t index, pixel_box box)
{
    const stage *s = &t->of->schedule.stages[index];
    const plugin *service = s->step->service;
    value_extent image = extent_at(t, s->ports);
    for (size_t i = 0; i < s->port_count; i++) {
        const buffer_spec *spec = &service->buffers[i];
        if (!is_there(&s->ports[i]))
            continue;
        value_extent e = extent_at(t, &s->ports[i]);
        bool follows = spec->role != BUFFER_SCRATCH ||
                       (service->placed && (spec->type != DT_NONE || spec->rank == 0)) ||
                       (t->of->stages[index].gathers && spec->type == DT_NONE && spec->rank == 0);
        if (follows && is_like(e, image))
            t->stages[index].ports[i] = box;
        else if (spec->role == BUFFER_INPUT || port_is_state(t->of, index, i))
            t->stages[index].ports[i] = extent_box(e);
    }
}

/* Of a stage that settles, some passes run at a time, and they are given only what they take. */
static void drop_unused_ports(tile_boxes *t, size_t index)
{
    const stage *s = &t->of->schedule.stages[index];
    stage_boxes *boxes = &t->stages[index];
    for (size_t i = 0; i < s->port_count; i++)
        if (!passes_use_port(s, boxes->passes, i))
            boxes->ports[i] = (pixel_box){0};
}

/* The service runs on an image of its own, whose margin is then thrown away. */
static void trace_alone(tile_boxes *t, size_t index, pixel_box box)
{
    const stage *s = &t->of->schedule.stages[index];
    const double *reach = s->bound.reach;
    if (reach[0] > 0 || reach[1] > 0)
        box = grown(box, reach[0], reach[1], extent_at(t, s->ports), KERNEL_ALIGNMENT);
    start_stage(t, index, box);
    share_box(t, index, box);
    if (stage_settles(&t->of->stages[index]))
        drop_unused_ports(t, index);
}

/* The rows beyond a box that the blocks over it may reach, or 0 if the kernel takes no pointers
 * into the image. */
static int64_t overhang_of_pointers(const tile_boxes *t, const stage *s)
{
    const plugin *service = s->step->service;
    value_extent image = extent_at(t, s->ports);
    bool typed = false;
    for (size_t i = 0; i < s->port_count; i++)
        typed |= service->buffers[i].type != DT_NONE && is_there(&s->ports[i]) &&
                 is_like(extent_at(t, &s->ports[i]), image);
    int64_t rows = 0;
    for (size_t i = 0; typed && i < service->pass_count; i++) {
        const int64_t *block = s->bound.passes[i].block;
        int64_t own = block[1] + block[0] / image.width + 1;
        rows = own > rows ? own : rows;
    }
    return rows;
}

/* A kernel that knows nothing of tiles. All its passes cover the margin, as one may feed another.
 */
static void trace_blocks(tile_boxes *t, size_t index, pixel_box box)
{
    const stage *s = &t->of->schedule.stages[index];
    const double *reach = s->bound.reach;
    value_extent image = extent_at(t, s->ports);
    pixel_box held = box = grown(box, reach[0], reach[1], image, 1);
    int64_t overhang = overhang_of_pointers(t, s);
    if (overhang > 0) /* its rows are as long as the whole's */
        held = grown(box, (double)image.width, fmax(reach[1], 0) + (double)overhang, image, 1);
    start_stage(t, index, box);
    share_box(t, index, held);
}

static jitsvc_status trace_placed(tile_boxes *t, size_t index, pixel_box box, jitsvc_error *err)
{
    const stage *s = &t->of->schedule.stages[index];
    const plugin *service = s->step->service;
    int64_t multiple = s->kind == STAGE_KERNEL ? KERNEL_ALIGNMENT : 1;
    value_extent image = extent_at(t, s->ports);
    box = grown(box, 0, 0, extent_at(t, &s->ports[service->input_count]), multiple);
    bind_request request = s->request;
    request.tile = box;
    binding bound;
    jitsvc_status status = service_bind(&t->memory, &request, &bound, err);
    if (status != JITSVC_OK)
        return status;
    pixel_box *boxes = start_stage(t, index, box)->ports;
    pixel_box first = t->of->stages[index].kind == FOOTPRINT_WARP
                          ? mapped(box, &bound, image, multiple)
                          : grown(box, bound.reach[0], bound.reach[1], image, multiple);
    for (size_t i = 0; i < s->port_count; i++) {
        const buffer_spec *spec = &service->buffers[i];
        if (!is_there(&s->ports[i]))
            continue;
        value_extent e = extent_at(t, &s->ports[i]);
        if (spec->role == BUFFER_OUTPUT)
            boxes[i] = box;
        else if (spec->reads[0])
            boxes[i] = box_within(bound.reads[i], e, multiple);
        else if (spec->type == DT_NONE && spec->role == BUFFER_INPUT && is_like(e, image))
            boxes[i] = i == 0 ? first : boxes[0];
        else if (spec->role == BUFFER_INPUT)
            boxes[i] = extent_box(e);
        else if (spec->type == DT_NONE && spec->rank == 0)
            boxes[i] = boxes[0];
    }
    return JITSVC_OK;
}

static jitsvc_status trace_stage(tile_boxes *t, size_t index, pixel_box box, jitsvc_error *err)
{
    const stage *s = &t->of->schedule.stages[index];
    footprint_kind kind = t->of->stages[index].kind;
    if (kind == FOOTPRINT_POINT)
        trace_point(t, index, box);
    else if (!s->step->service->placed)
        trace_alone(t, index, box);
    else if (kind == FOOTPRINT_REACH && s->kind == STAGE_KERNEL && !s->step->service->follows_tile)
        trace_blocks(t, index, box);
    else
        return trace_placed(t, index, box, err);
    return JITSVC_OK;
}

/* How much of a span lies before the input starts again. One that takes it all is left whole. */
static int64_t before_seam(int64_t first, int64_t count, double origin, int64_t period)
{
    int64_t rest = period - ((first + (int64_t)floor(origin)) % period + period) % period;
    return count < period && rest < count ? rest : count;
}

static bool cut_at_seams(tile_boxes *t, size_t index, pixel_box box)
{
    const stage *s = &t->of->schedule.stages[index];
    if (t->of->stages[index].kind != FOOTPRINT_WARP || !s->bound.wraps)
        return false;
    value_extent image = extent_at(t, s->ports);
    int64_t width = before_seam(box.left, box.width, s->bound.place.origin[0], image.width);
    int64_t height = before_seam(box.top, box.height, s->bound.place.origin[1], image.height);
    if (width == box.width && height == box.height)
        return false;
    stage_boxes *out = &t->stages[index];
    out->tile = box;
    for (int i = 0; i < 4; i++) {
        pixel_box piece = {box.left, box.top, width, height};
        if (i & 1)
            piece.left += width, piece.width = box.width - width;
        if (i & 2)
            piece.top += height, piece.height = box.height - height;
        if (!box_is_empty(piece))
            out->pieces[out->piece_count++] = piece;
    }
    return true;
}

static jitsvc_status trace_before(tile_boxes *t, size_t end, jitsvc_error *err)
{
    jitsvc_status status = JITSVC_OK;
    for (size_t index = end; index-- > 0 && status == JITSVC_OK;) {
        const stage *s = &t->of->schedule.stages[index];
        pixel_box box = {0};
        for (const port *p = s->ports; p < s->ports + s->port_count; p++) {
            bool is_table = is_builtin(s, BUILTIN_RANK) && p == &s->ports[1];
            if (p->writes && !is_table && !value_is_settled(t->of, p->value))
                box = box_around(box, t->wanted[p->value]);
        }
        if (box_is_empty(box) || cut_at_seams(t, index, box))
            continue;
        status = trace_stage(t, index, box, err);
        if (status == JITSVC_OK)
            want_inputs(t, index);
    }
    return status;
}

static void start_tile(const tiled_schedule *ts, tile_boxes *out)
{
    *out = (tile_boxes){.of = ts};
    out->wanted = arena_alloc(&out->memory, ts->schedule.value_count * sizeof *out->wanted);
    out->stages = arena_alloc(&out->memory, ts->schedule.stage_count * sizeof *out->stages);
}

jitsvc_status boxes_for_value(const tiled_schedule *ts, int value, pixel_box box, tile_boxes *out,
                              jitsvc_error *err)
{
    start_tile(ts, out);
    out->wanted[value] = ts->extents[value].divisible ? box : extent_box(ts->extents[value]);
    return trace_before(out, ts->schedule.stage_count, err);
}

jitsvc_status boxes_for_passes(const tiled_schedule *ts, pass_run passes, pixel_box tile,
                               tile_boxes *out, jitsvc_error *err)
{
    start_tile(ts, out);
    start_stage(out, passes.stage, tile)->passes = passes;
    const stage *s = &ts->schedule.stages[passes.stage];
    if (ts->stages[passes.stage].first_map_pass == s->step->service->pass_count &&
        !box_is_empty(tile))
        tile = grown(tile, s->bound.reach[0], s->bound.reach[1], extent_at(out, s->ports), 1);
    share_box(out, passes.stage, tile);
    drop_unused_ports(out, passes.stage);
    want_inputs(out, passes.stage);
    return trace_before(out, passes.stage, err);
}
