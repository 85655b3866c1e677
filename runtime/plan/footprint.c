/* Sorts a schedule's stages by their footprints. */
#include "plan/footprint.h"

#include "plugin/rules.h"

value_extent extent_of(const layout *l)
{
    layout plane = layout_of_plane(l);
    if ((plane.rank != 2 && plane.rank != 3) || !layout_known(l) || layout_count(l) == 0)
        return (value_extent){1, 1, 1, false};
    return (value_extent){plane.shape[1], plane.shape[0], axes_plane_count(&l->planes), true};
}

layout layout_within(const layout *l, value_extent whole, pixel_box box)
{
    layout part = *l;
    if (!whole.divisible)
        return part;
    bool tall = l->shape[0] == whole.height * whole.layers && l->shape[1] == whole.width;
    int rows = tall ? 0 : l->planes.count;
    part.shape[rows] = box.height * (tall ? whole.layers : 1);
    part.shape[rows + 1] = box.width;
    return part;
}

static bool is_service(const stage *s)
{
    return s->kind == STAGE_SAMPLE || s->kind == STAGE_KERNEL;
}

bool port_is_state(const tiled_schedule *ts, size_t index, size_t buffer)
{
    if (!ts->stages[index].gathers)
        return false;
    const buffer_spec *spec = &ts->schedule.stages[index].step->service->buffers[buffer];
    return spec->role == BUFFER_SCRATCH ? spec->type != DT_NONE && !spec->of_tile
                                        : spec->role == BUFFER_OUTPUT && !buffer_is_plane(spec);
}

bool value_is_settled(const tiled_schedule *ts, int value)
{
    int index = ts->schedule.values[value].made_in;
    if (index == NO_STAGE)
        return false;
    const stage *s = &ts->schedule.stages[index];
    size_t buffer = 0;
    while (s->ports[buffer].value != value)
        buffer++;
    footprint_kind kind = ts->stages[index].kind;
    return kind == FOOTPRINT_WHOLE || kind == FOOTPRINT_COMPONENTS ||
           port_is_state(ts, (size_t)index, buffer);
}

bool port_takes_gaps(const tiled_schedule *ts, const stage *s, size_t index)
{
    const port *p = &s->ports[index];
    if (ts->extents[p->value].layers > 1 || !p->layout.is_image)
        return false;
    if (is_service(s))
        return s->step->service->buffers[index].type == DT_NONE;
    return s->kind == STAGE_BUILTIN || (s->kind == STAGE_PIXELS && !s->ports[1].flat);
}

bool passes_use_port(const stage *s, pass_run passes, size_t index)
{
    for (size_t i = passes.first; i < passes.end; i++)
        if (s->bound.passes[i].repeat != 0 && pass_uses_buffer(&s->step->service->passes[i], index))
            return true;
    return false;
}

static int64_t blocks_for(int64_t threads, int64_t block)
{
    return (threads + block - 1) / block;
}

pixel_box blocks_over(const stage *s, size_t index, value_extent image, pixel_box box)
{
    const pass_spec *pass = &s->step->service->passes[index];
    const int64_t *grid = s->bound.passes[index].grid, *block = s->bound.passes[index].block;
    const layout *made = &s->bound.buffers[s->step->service->input_count];
    if (block[0] < 1 || block[1] < 1)
        return (pixel_box){0};
    bool flat = pass->cover[0] && !pass->cover[1] && block[1] == 1;
    const int64_t per_pixel[] = {1, layout_channels(made)};
    for (size_t i = 0; i < COUNT_OF(per_pixel); i++) {
        int64_t row = image.width * per_pixel[i];
        if (flat && grid[0] == blocks_for(row * image.height, block[0])) {
            int64_t first = box.top * row / block[0];
            return (pixel_box){first, 0, blocks_for((box.top + box.height) * row, block[0]) - first,
                               1};
        }
        if ((pass->cover[1] || pass->grid[1]) && grid[0] == blocks_for(row, block[0]) &&
            grid[1] == blocks_for(image.height, block[1])) {
            int64_t left = box.left * per_pixel[i] / block[0], top = box.top / block[1];
            return (pixel_box){left, top,
                               blocks_for((box.left + box.width) * per_pixel[i], block[0]) - left,
                               blocks_for(box.top + box.height, block[1]) - top};
        }
    }
    return (pixel_box){0};
}

static bool same_size(value_extent a, value_extent b)
{
    return a.divisible && b.divisible && a.width == b.width && a.height == b.height;
}

static bool has_reads(const plugin *service)
{
    return service->buffers[0].reads[0] || service->origin[0] || service->spacing[0];
}

/* A kernel that is given pointers into a part of an image must stay within its own blocks' rows. */
static const char *obstacle_to_pointers(const tiled_schedule *ts, const stage *s)
{
    const plugin *service = s->step->service;
    value_extent image = ts->extents[s->ports[0].value];
    bool typed = false;
    for (size_t i = 0; i < s->port_count; i++)
        typed |= service->buffers[i].type != DT_NONE && s->ports[i].layout.type != DT_NONE &&
                 (service->buffers[i].role == BUFFER_OUTPUT ||
                  (!service->follows_tile && same_size(ts->extents[s->ports[i].value], image)));
    if (typed && (has_reads(service) || service->follows_tile))
        return "it moves pixels, or sizes its grid by the tile, and has typed buffers";
    for (size_t i = 0; typed && i < service->pass_count; i++)
        if (s->bound.passes[i].repeat != 0 &&
            box_is_empty(blocks_over(s, i, image, extent_box(image))))
            return "it takes pointers, and has neither `cover = w, h` nor `uses_position = false`";
    return NULL;
}

static bool repeats_until(const stage *s)
{
    const plugin *service = s->step->service;
    for (size_t i = 0; i < service->pass_count; i++)
        if (service->passes[i].until && s->bound.passes[i].repeat != 0)
            return true;
    return false;
}

static const char *obstacle_to_reach(const tiled_schedule *ts, const stage *s)
{
    const plugin *service = s->step->service;
    for (size_t i = 0; i < service->pass_count; i++)
        if (service->passes[i].kind != PASS_KERNEL && s->bound.passes[i].repeat != 0)
            return "it takes a Fourier transform";
    size_t index = (size_t)(s - ts->schedule.stages);
    if (repeats_until(s) ||
        (service->reading_count > 0 && (!ts->stages[index].gathers || service->components)))
        return "its kernels decide a length or a number of repeats";
    if (!service->reach[0])
        return "its manifest has no `reach`";
    if (s->bound.reach[0] < 0 || s->bound.reach[1] < 0)
        return "with these parameters it may read anywhere";
    value_extent given = ts->extents[s->ports[0].value];
    value_extent made = ts->extents[s->ports[service->input_count].value];
    for (size_t i = 0; i < service->output_count; i++) {
        size_t buffer = service->input_count + i;
        if (s->ports[buffer].layout.type != DT_NONE &&
            !same_size(ts->extents[s->ports[buffer].value], made) &&
            !port_is_state(ts, index, buffer))
            return "its outputs are not all planes of one size";
    }
    if (has_reads(service) ? !service->placed : !same_size(given, made))
        return "it moves pixels, and does not say where with `origin` and `spacing`";
    if (!service->placed)
        return NULL;
    if (given.layers > 1)
        return "it takes a volume, and does not have `uses_position = false`";
    return s->kind == STAGE_KERNEL ? obstacle_to_pointers(ts, s) : NULL;
}

static bool uses_image_output(const plugin *service, const pass_spec *pass)
{
    for (size_t i = 0; i < service->output_count; i++)
        if (buffer_is_plane(&service->buffers[service->input_count + i]) &&
            pass_uses_buffer(pass, service->input_count + i))
            return true;
    return false;
}

static bool prepares_tile(const plugin *service, const pass_spec *pass)
{
    for (size_t i = 0; i < service->buffer_count; i++)
        if (service->buffers[i].of_tile && pass_uses_buffer(pass, i))
            return !pass->gathers;
    return false;
}

static void divide_passes(const tiled_schedule *ts, const stage *s, stage_footprint *f)
{
    const plugin *service = s->step->service;
    const pass_spec *passes = service->passes;
    size_t pass = 0, count = service->pass_count, labels = service->labels_buffer;
    for (; pass < count && !uses_image_output(service, &passes[pass]); pass++)
        f->gathers |= passes[pass].gathers && !repeats_until(s);
    if (!f->gathers)
        pass = 0;
    while (pass > 0 && pass < count && prepares_tile(service, &passes[pass - 1]))
        pass--;
    f->first_label_pass = f->first_map_pass = pass;
    if (!service->components || service->reading_count > 0 || repeats_until(s))
        return;
    if (service->buffers[labels].role == BUFFER_SCRATCH) {
        while (pass < count && !pass_uses_buffer(&passes[pass], labels))
            pass++;
        f->joins = pass < count;
        f->first_map_pass = f->joins ? pass + 1 : f->first_map_pass;
    } else if (same_size(ts->extents[s->ports[0].value], ts->extents[s->ports[labels].value])) {
        f->joins = true;
        f->first_map_pass = count;
    }
}

static void classify_service(tiled_schedule *ts, size_t index)
{
    const stage *s = &ts->schedule.stages[index];
    const plugin *service = s->step->service;
    stage_footprint *f = &ts->stages[index];
    divide_passes(ts, s, f);
    for (size_t i = 0; i < s->port_count; i++)
        if (port_is_state(ts, index, i) ||
            (i >= service->input_count && service->buffers[i].varies))
            ts->extents[s->ports[i].value] = (value_extent){1, 1, 1, false};
    if (stage_settles(f) && f->first_map_pass == service->pass_count) {
        f->kind = f->joins ? FOOTPRINT_COMPONENTS : FOOTPRINT_REDUCTION;
        return;
    }
    f->kind = has_reads(service) ? FOOTPRINT_WARP : FOOTPRINT_REACH;
    const char *obstacle = obstacle_to_reach(ts, s);
    if (obstacle)
        *f = (stage_footprint){FOOTPRINT_WHOLE, .step = s->step, .why_whole = obstacle};
}

/* Codes mean something only within the box that they were given out in, so a step that needs all of
 * them, or would be made in pieces, has them given out, and looked up, all at once. */
static void keep_codes_together(tiled_schedule *ts)
{
    const stage *stages = ts->schedule.stages;
    size_t first = 0;
    bool coded = false;
    const stage_footprint *whole = NULL;
    for (size_t i = 0; i < ts->schedule.stage_count; i++) {
        builtin_op op = stages[i].kind == STAGE_BUILTIN ? stages[i].builtin.op : BUILTIN_COPY;
        if (op == BUILTIN_NUMBER || op == BUILTIN_RANK)
            first = i, whole = NULL, coded = true;
        coded &= op != BUILTIN_LOOK_UP;
        if (coded && ts->stages[i].kind == FOOTPRINT_WARP && stages[i].bound.wraps)
            ts->stages[i] = (stage_footprint){
                FOOTPRINT_WHOLE, .step = stages[i].step,
                .why_whole = "it wraps around the edges of an image whose samples f32 cannot hold"};
        if (ts->stages[i].kind == FOOTPRINT_WHOLE)
            whole = &ts->stages[i];
        if (op == BUILTIN_LOOK_UP && whole)
            ts->stages[first] = ts->stages[i] = *whole;
    }
}

static void measure_values(tiled_schedule *ts, const array *inputs, size_t input_count)
{
    const schedule *all = &ts->schedule;
    for (size_t i = 0; i < input_count; i++)
        ts->extents[i] = extent_of(&inputs[i].layout);
    for (const stage *s = all->stages; s < all->stages + all->stage_count; s++)
        for (const port *p = s->ports; p < s->ports + s->port_count; p++) {
            if (!p->writes)
                continue;
            value_extent *e = &ts->extents[p->value];
            int64_t layers = all->values[p->value].layers;
            *e = s->kind == STAGE_CONVERT ? ts->extents[s->ports[0].value] : extent_of(&p->layout);
            if (layers > 1 && e->divisible)
                e->height /= layers, e->layers *= layers;
        }
}

jitsvc_status tiled_schedule_build(schedule_request request, const array *inputs,
                                   tiled_schedule *out, jitsvc_error *err)
{
    *out = (tiled_schedule){.inputs = inputs};
    schedule *s = &out->schedule;
    request.tiled = true;
    jitsvc_status status = schedule_for_inputs(request, inputs, s, err);
    if (status != JITSVC_OK)
        return status;
    out->extents = arena_alloc(&s->memory, s->value_count * sizeof *out->extents);
    out->stages = arena_alloc(&s->memory, s->stage_count * sizeof *out->stages);
    measure_values(out, inputs, 1 + request.plan->file_count);
    out->settles = s->feed_count > 0;
    for (size_t i = 0; i < s->stage_count; i++) {
        if (is_service(&s->stages[i]))
            classify_service(out, i);
        out->settles |= stage_settles(&out->stages[i]);
    }
    keep_codes_together(out);
    return JITSVC_OK;
}
