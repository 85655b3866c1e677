#include "engine/reach_trial.h"

#include "plan/footprint.h"

#include <math.h>
#include <string.h>

enum { SQUARE = 4, GAP = 5 };

bool port_has_reach(const lane *l, const stage *s, size_t index, int64_t reach[2])
{
    if (s->kind != STAGE_SAMPLE && s->kind != STAGE_KERNEL)
        return false;
    const plugin *service = s->step->service;
    if (!service->reach[0] || service->origin[0] || service->spacing[0] || service->reading_count ||
        service->components || service->buffers[0].reads[0] || service->buffers[index].reads[0] ||
        service->buffers[index].role == BUFFER_SCRATCH)
        return false;
    for (size_t i = 0; i < service->pass_count; i++)
        if (service->passes[i].gathers || service->passes[i].until ||
            (service->passes[i].kind != PASS_KERNEL && s->bound.passes[i].repeat != 0))
            return false;
    for (int axis = 0; axis < 2; axis++) {
        if (!(s->bound.reach[axis] >= 0 && s->bound.reach[axis] < INT32_MAX))
            return false;
        reach[axis] = (int64_t)ceil(s->bound.reach[axis]);
    }
    value_extent first = extent_of(&s->ports[0].layout);
    const size_t compared[] = {0, service->input_count, index};
    for (size_t i = 0; i < COUNT_OF(compared); i++) {
        const port *p = &s->ports[compared[i]];
        value_extent e = extent_of(&p->layout);
        if (p->value == NO_VALUE || p->layout.type == DT_NONE || layout_bytes(&p->layout) == 0 ||
            !box_is_empty(p->whole) || lane_slots(l)[p->value].pitch_bytes || !e.divisible ||
            e.layers > 1 || e.width != first.width || e.height != first.height)
            return false;
    }
    return true;
}

/* Whether a row or column is within `margin` of a square. */
static bool near_square(int64_t at, int64_t reach, int64_t margin)
{
    return (at + margin) % (SQUARE + 2 * reach + GAP) < SQUARE + 2 * margin;
}

/* The other pixels come from elsewhere in the image, so that they are values that the kernel takes.
 */
static void disturb(const port *p, const int64_t reach[2], const char *from, char *to)
{
    value_extent e = extent_of(&p->layout);
    size_t count = (size_t)(e.width * e.height), step = layout_bytes(&p->layout) / count;
    size_t shift = count / 2 + (size_t)e.width / 3;
    for (int64_t y = 0, i = 0; y < e.height; y++)
        for (int64_t x = 0; x < e.width; x++, i++)
            if (!near_square(y, reach[1], reach[1]) || !near_square(x, reach[0], reach[0]))
                memcpy(to + i * step, from + (i + shift) % count * step, step);
}

/* One value may be at several ports. */
static bool is_first_use(const stage *s, size_t index)
{
    for (size_t i = 0; i < index; i++)
        if (s->ports[i].value == s->ports[index].value)
            return false;
    return s->ports[index].value != NO_VALUE && s->ports[index].layout.type != DT_NONE;
}

jitsvc_status reach_trial_begin(lane *l, const stage *s, slot *own, jitsvc_error *err)
{
    jitsvc_status status = JITSVC_OK;
    for (size_t i = 0; i < s->port_count && status == JITSVC_OK; i++) {
        const port *p = &s->ports[i];
        const slot *at = is_first_use(s, i) ? &lane_slots(l)[p->value] : NULL;
        if (!at || !at->data || at->pitch_bytes)
            continue;
        own[i] = (slot){.pooled = p->writes, .started = at->started};
        status = lane_alloc(l, layout_bytes(&p->layout), &own[i].data, err);
        if (status == JITSVC_OK)
            memcpy(own[i].data, at->data, layout_bytes(&p->layout));
        int64_t reach[2];
        if (status == JITSVC_OK && !p->writes && port_has_reach(l, s, i, reach))
            disturb(p, reach, at->data, own[i].data);
    }
    if (status == JITSVC_OK)
        reach_trial_end(l, s, own);
    return status;
}

void reach_trial_end(lane *l, const stage *s, slot *own)
{
    for (size_t i = 0; i < s->port_count; i++)
        if (own[i].data) {
            slot other = lane_slots(l)[s->ports[i].value];
            lane_slots(l)[s->ports[i].value] = own[i];
            own[i] = other;
        }
}

jitsvc_status reach_trial_judge(const lane *l, const stage *s, const slot *tried, jitsvc_error *err)
{
    const plugin *service = s->step->service;
    for (size_t i = service->input_count; i < s->port_count; i++) {
        int64_t reach[2];
        if (!tried[i].data || !port_has_reach(l, s, i, reach))
            continue;
        const port *p = &s->ports[i];
        value_extent e = extent_of(&p->layout);
        size_t step = layout_bytes(&p->layout) / (size_t)(e.width * e.height);
        const char *made = lane_slots(l)[p->value].data, *other = tried[i].data;
        for (int64_t y = 0; y < e.height; y++)
            for (int64_t x = 0; x < e.width && near_square(y, reach[1], 0); x++) {
                size_t at = (size_t)(y * e.width + x) * step;
                if (near_square(x, reach[0], 0) && memcmp(made + at, other + at, step) != 0)
                    return error_at(err, JITSVC_ERR_RANGE, service->at,
                                    "%s at x %lld, y %lld depends on input beyond the reach of "
                                    "%lld, %lld",
                                    service->buffers[i].name, (long long)x, (long long)y,
                                    (long long)reach[0], (long long)reach[1]);
            }
    }
    return JITSVC_OK;
}

void reach_trial_free(lane *l, const stage *s, slot *tried)
{
    for (size_t i = 0; i < s->port_count; i++)
        if (tried[i].data)
            lane_release(l, tried[i].data);
}
