/* Named axes. Every image has y and x, and its interleaved samples lie along c. A stack has many
 * such planes, along any of t, z and c. Where channels are both planes and samples, channel i is
 * sample i % samples of plane i / samples. */
#ifndef ARRAY_AXES_H
#define ARRAY_AXES_H

#include <stdbool.h>
#include <stdint.h>

typedef enum { AXIS_NONE = -1, AXIS_T, AXIS_Z, AXIS_C, AXIS_COUNT } axis_id;

#define AXIS_BIT(name) (1u << (name))

extern const char *const axis_names[]; /* by axis, then NULL */

/* The axes along which planes lie. Zeroed, it is a single plane. */
typedef struct {
    int count;
    axis_id order[AXIS_COUNT]; /* slowest first */
    int64_t size[AXIS_COUNT];  /* by axis; 0 for one that is not among them */
} plane_axes;

/* Which plane: an index for each axis. Those of axes that a stack lacks are ignored. */
typedef struct {
    int64_t at[AXIS_COUNT];
} position;

/* The planes of an input or a result. It owns nothing. */
typedef struct {
    plane_axes axes;
    unsigned single_axes; /* AXIS_BITs that the file names with a size of 1, and `axes` omits */
    /* NULL, or one for each channel, planes and samples together; an item may be NULL. */
    const char *const *channel_names;
    int64_t channel_name_count;
    /* Of a result, by axis: NULL where its indices are the input's. Otherwise each of its indices
     * (for c, its channels) has an element: the input's index that it came from, or -1 for none.
     * An axis that was selected or projected away has one element. */
    const int64_t *picked[AXIS_COUNT];
} stack_info;

static inline bool axes_have(const plane_axes *axes, axis_id name)
{
    return axes->size[name] > 0;
}

/* 1 for an axis that is not among them. */
static inline int64_t axes_size(const plane_axes *axes, axis_id name)
{
    return axes_have(axes, name) ? axes->size[name] : 1;
}

/* Resizes an axis, or adds it as the fastest. A size of 0 removes it. */
void axes_set(plane_axes *axes, axis_id name, int64_t size);
bool axes_equal(const plane_axes *a, const plane_axes *b);
int64_t axes_plane_count(const plane_axes *axes);
/* Planes are numbered from 0, with the last axis changing fastest. */
int64_t axes_plane_at(const plane_axes *axes, position where);
position axes_position_of(const plane_axes *axes, int64_t plane);

/* How many of the input's planes lie from each of `count` picked indices to the next, or 0 if that
 * is uneven. `picked` is as in stack_info. */
int64_t picked_stride(const int64_t *picked, int64_t count);

typedef struct {
    char text[96];
} axes_text;

axes_text axes_describe(const plane_axes *axes); /* "t=3, z=5"; "" for a single plane */

#endif
