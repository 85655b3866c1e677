/* Private to engine/: runs one phase for one tile, on one lane. */
#ifndef ENGINE_TILES_WORK_H
#define ENGINE_TILES_WORK_H

#include "engine/tiles/crop.h"
#include "engine/tiles/label_store.h"
#include "plan/tiling.h"

/* A phase's settled results (settle.h) at one position. The arrays are in host memory. */
typedef struct {
    size_t node;
    int64_t plane;
    bool ready;
    int next_stage;   /* to be settled; NO_STAGE before the parameters that earlier phases feed */
    double *measured; /* its feeds, and then its readings */
    array *values;    /* by value; those with data are settled */
    label_store **labels; /* by value: those that are too large for that; or NULL */
    size_t value_count;
} settled_phase;

/* All lanes read it. It changes only while none is making a tile. */
typedef struct {
    settled_phase **phases;
    size_t count;
} settled_store;

/* One lane's state in a tiled run. */
typedef struct {
    lane *lane;
    tiling tiling;
    const settled_store *store;
    const run_options *options;
    /* Set when a tile fails only because it reached a phase that is not yet settled. */
    bool blocked;
    size_t blocking_node;
    position blocking_at;
} tile_lane;

typedef struct {
    tile_lane *on;
    size_t node;
    const settled_phase *settled; /* or NULL */
    const tiled_schedule *tiled;
    slab_span slab;
    tile_boxes boxes;
    array *held;           /* by value */
    pixel_box *held_boxes; /* likewise */
} tile_work;

settled_phase *settled_find(const settled_store *store, size_t node, int64_t plane);

/* Finds the phase's schedule. Unless `settling`, all of it must be settled. The caller then fills
 * in `boxes`, and calls tile_work_end() whatever the result. */
jitsvc_status tile_work_begin(tile_lane *on, size_t node, position at, bool settling,
                              tile_work *out, jitsvc_error *err);
/* The box of an operand that the caller is to give, which may be empty. */
pixel_box tile_work_wants(const tile_work *w, size_t operand);
/* Takes over an array that holds a box of a value. */
void tile_work_give(tile_work *w, int value, const array *part, pixel_box box);
jitsvc_status tile_work_run(tile_work *w, jitsvc_error *err);
/* A box of a value, for array_release(). `whole` describes all of that value. */
jitsvc_status tile_work_take(tile_work *w, int value, const layout *whole, pixel_box box,
                             bool with_gaps, array *out, jitsvc_error *err);
/* Likewise the tile's own labels, once a stage's passes have numbered its objects. */
jitsvc_status tile_work_labels(tile_work *w, size_t index, array *out, jitsvc_error *err);
void tile_work_end(tile_work *w);

/* For a stage that is computed in pieces. tile_work_begin_piece() starts one piece, as
 * tile_work_begin() does, and fills in its boxes. After the piece has run, tile_work_add_piece()
 * copies it into the stage's result. */
jitsvc_status tile_work_begin_piece(const tile_work *w, size_t index, size_t piece, tile_work *out,
                                    jitsvc_error *err);
jitsvc_status tile_work_add_piece(tile_work *w, size_t index, const tile_work *piece,
                                  jitsvc_error *err);

/* tile_work_aim() fills in `boxes` for a box of one of the phase's results. tile_work_result()
 * returns that box, as phase_run() would. */
jitsvc_status tile_work_aim(tile_work *w, size_t result, pixel_box box, jitsvc_error *err);
jitsvc_status tile_work_result(tile_work *w, size_t result, pixel_box box, array *out,
                               jitsvc_error *err);

#endif
