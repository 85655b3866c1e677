#include "array/axes.h"

#include <assert.h>
#include <stdio.h>
#include <string.h>

const char *const axis_names[] = {"t", "z", "c", NULL};

void axes_set(plane_axes *axes, axis_id name, int64_t size)
{
    assert(name > AXIS_NONE && name < AXIS_COUNT && size >= 0);
    plane_axes out = {0};
    for (int i = 0; i < axes->count; i++)
        if (axes->order[i] != name || size > 0)
            out.order[out.count++] = axes->order[i];
    if (!axes_have(axes, name) && size > 0)
        out.order[out.count++] = name;
    memcpy(out.size, axes->size, sizeof out.size);
    out.size[name] = size;
    *axes = out;
}

bool axes_equal(const plane_axes *a, const plane_axes *b)
{
    if (a->count == 0 || b->count == 0)
        return a->count == b->count;
    return a->count == b->count && memcmp(a->order, b->order, a->count * sizeof *a->order) == 0 &&
           memcmp(a->size, b->size, sizeof a->size) == 0;
}

int64_t axes_plane_count(const plane_axes *axes)
{
    int64_t count = 1;
    for (int i = 0; i < axes->count; i++)
        if (__builtin_mul_overflow(count, axes->size[axes->order[i]], &count))
            return INT64_MAX;
    return count;
}

int64_t axes_plane_at(const plane_axes *axes, position where)
{
    int64_t plane = 0;
    for (int i = 0; i < axes->count; i++) {
        int64_t size = axes->size[axes->order[i]], index = where.at[axes->order[i]];
        assert(index >= 0 && (index < size || size == 1));
        plane = plane * size + (size == 1 ? 0 : index); /* a single plane is broadcast */
    }
    return plane;
}

position axes_position_of(const plane_axes *axes, int64_t plane)
{
    position where = {0};
    for (int i = axes->count; i-- > 0;) {
        where.at[axes->order[i]] = plane % axes->size[axes->order[i]];
        plane /= axes->size[axes->order[i]];
    }
    return where;
}

int64_t picked_stride(const int64_t *picked, int64_t count)
{
    if (!picked || count == 1)
        return 1;
    int64_t step = picked[1] - picked[0];
    for (int64_t i = 0; i < count; i++)
        if (picked[i] < 0 || picked[i] != picked[0] + i * step)
            return 0;
    return step < 0 ? -step : step;
}

axes_text axes_describe(const plane_axes *axes)
{
    axes_text out = {""};
    size_t used = 0;
    for (int i = 0; i < axes->count; i++)
        used += snprintf(out.text + used, sizeof out.text - used, "%s%s=%lld", i ? ", " : "",
                         axis_names[axes->order[i]], (long long)axes->size[axes->order[i]]);
    return out;
}
