/* What each stage of a schedule needs in order to make a box of its result.
 *
 * The schedule is always that of the whole image. A tile is made by asking backwards, from the box
 * that is wanted, which box of each earlier value that takes; each stage is then cut down to its
 * boxes. What cannot be made so, a reduction or a step that needs the whole, is *settled* first:
 * it is worked out once, and tiles read it as they would an input. */
#ifndef PLAN_FOOTPRINT_H
#define PLAN_FOOTPRINT_H

#include "plan/schedule.h"

typedef enum {
    FOOTPRINT_POINT,      /* the same box of its inputs */
    FOOTPRINT_REACH,      /* that box, grown by the service's `reach` */
    FOOTPRINT_WARP,       /* the box that its `origin` and `spacing`, or its `reads`, lead to */
    FOOTPRINT_REDUCTION,  /* every tile in turn, by passes that gather */
    FOOTPRINT_COMPONENTS, /* every tile in turn, by itself; their objects are then joined */
    FOOTPRINT_WHOLE
} footprint_kind;

typedef struct {
    footprint_kind kind;
    /* A reduction gathers and a stage of components joins. So may one that then makes tiles. */
    bool gathers, joins;
    /* Its passes first gather, then label each tile, and then make tiles. Any part may be empty. */
    size_t first_label_pass, first_map_pass;
    const plan_step *step; /* that needs the whole, and why */
    const char *why_whole;
} stage_footprint;

/* A box applies to each layer: the planes of a volume, or channels laid one below another. */
typedef struct {
    int64_t width, height, layers;
    bool divisible; /* if not, it is no plane, and counts as one pixel */
} value_extent;

/* A phase's operand i is value i. */
typedef struct {
    schedule schedule;
    const array *inputs; /* that it was built for, which stay the caller's */
    value_extent *extents;
    stage_footprint *stages;
    bool settles; /* it has a measured parameter, or a stage to settle */
} tiled_schedule;

/* As schedule_for_inputs(). */
jitsvc_status tiled_schedule_build(schedule_request request, const array *inputs,
                                   tiled_schedule *out, jitsvc_error *err);

value_extent extent_of(const layout *l);
static inline pixel_box extent_box(value_extent e)
{
    return (pixel_box){0, 0, e.width, e.height};
}
/* The layout of a box of a value, which `l` describes whole. */
layout layout_within(const layout *l, value_extent whole, pixel_box box);

static inline bool stage_settles(const stage_footprint *f)
{
    return f->gathers || f->joins || f->kind == FOOTPRINT_WHOLE;
}

bool value_is_settled(const tiled_schedule *ts, int value);

/* Passes first..end-1 of a stage; with `iteration` not below 0, only that one of their repeats. */
typedef struct {
    size_t stage, first, end;
    int64_t iteration;
} pass_run;

typedef struct {
    pixel_box *ports; /* NULL if the stage does not run. One is empty if it is given no box. */
    pixel_box tile;   /* what its blocks must cover */
    pass_run passes;
    /* A box that lies across the seams of a stage that `wraps` would take both ends of the input,
     * and so all of it. The stage then does not run: its output is put together from these boxes,
     * each of which is made as a tile of its own. */
    pixel_box pieces[4];
    size_t piece_count;
} stage_boxes;

typedef struct {
    arena memory;
    const tiled_schedule *of;
    pixel_box *wanted; /* by value; empty if nothing reads it */
    stage_boxes *stages;
} tile_boxes;

/* These start a tile: to make a box of a value, or to give a tile (which may be empty) to passes of
 * a stage that gathers. The caller frees `out->memory` whatever the result. */
jitsvc_status boxes_for_value(const tiled_schedule *ts, int value, pixel_box box, tile_boxes *out,
                              jitsvc_error *err);
jitsvc_status boxes_for_passes(const tiled_schedule *ts, pass_run passes, pixel_box tile,
                               tile_boxes *out, jitsvc_error *err);

/* The output of a stage that is made in pieces. */
static inline const port *pieced_port(const tiled_schedule *ts, size_t index)
{
    const stage *s = &ts->schedule.stages[index];
    return &s->ports[s->step->service->input_count];
}

/* The stage as it runs on its boxes. Its ports keep their values. */
jitsvc_status stage_cut(arena *memory, const tile_boxes *boxes, size_t index, stage *out,
                        jitsvc_error *err);
/* Whether a port can read a box of a larger one where it lies, with no copy. */
bool port_takes_gaps(const tiled_schedule *ts, const stage *s, size_t index);

/* Whether it is a buffer that a gathering stage keeps from tile to tile. */
bool port_is_state(const tiled_schedule *ts, size_t stage, size_t index);
bool passes_use_port(const stage *s, pass_run passes, size_t index);
/* The blocks of a pass that make a box of an image. It is empty if the grid is
 * not simply a thread for each pixel or sample. */
pixel_box blocks_over(const stage *s, size_t index, value_extent image, pixel_box box);

#endif
