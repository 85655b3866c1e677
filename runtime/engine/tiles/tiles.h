/* Runs a program in tiles, when an image or a volume does not fit in memory. The results are those
 * of the executor, bit for bit. Call executor_begin() first: a tiled run uses its shapes and
 * frames.
 *
 * The caller's lane is the leader. More lanes are requested through `hire` when there are several
 * tiles. Each lane reads, computes and delivers its own tile, so reading, computing and writing
 * overlap. */
#ifndef ENGINE_TILES_TILES_H
#define ENGINE_TILES_TILES_H

#include "engine/executor.h"
#include "plan/tiling.h"

typedef struct tile_run tile_run;

/* A lane with its own readers of the input and the reference files, as in a run_request. */
typedef struct {
    lane *lane;
    const plane_source *input, *const *files;
    void *user;
} tile_worker;

typedef struct {
    size_t memory_bytes;   /* for all lanes together, since each passes tiles through the host */
    size_t capacity_bytes; /* as in a tiling */
    size_t lanes;          /* at most, on all devices together */
    bool source_by_rows;   /* the input is decoded in whole rows */
    tile_worker leader;
    /* Gives a further worker, which must last until tiles_close(). */
    jitsvc_status (*hire)(void *user, size_t device_index, tile_worker *out, jitsvc_error *err);
    /* Any worker calls this after each tile, with the share of this sweep that is done. */
    void (*progress)(void *user, double share);
    void *user;
} tile_options;

tile_run *tiles_open(const executor *e, program *prog, const run_options *run,
                     const tile_options *options);
void tiles_close(tile_run *t); /* accepts NULL */

/* Starts a frame. It reads no pixels, and fails if some step cannot fit. */
jitsvc_status tiles_plan(tile_run *t, position at, tiling_survey *out, jitsvc_error *err);
/* Lowers the limits on memory and lanes for the current frame. */
void tiles_restrict(tile_run *t, size_t memory_bytes, size_t lanes);

/* Gives an output of the frame. If it fits in one tile, `out` is the whole output, dense and on the
 * leader's lane, and the caller releases it with array_release(). Otherwise `out` has no data, and
 * tiles_each() computes the output. */
jitsvc_status tiles_output(tile_run *t, size_t output, array *out, jitsvc_error *err);

/* Receives one box of an output on a worker's lane. `part` may have gaps between its rows. */
typedef jitsvc_status tile_taker(void *user, const tile_worker *worker, const array *part,
                                 pixel_box box, jitsvc_error *err);

typedef struct {
    int64_t unit[2]; /* as in tile_wishes */
    bool unit_is_least;
    size_t row_bytes;
    int64_t overlap[2]; /* extra pixels right of and below each tile, within the output */
    tile_taker *take;
    void *user;
} tile_delivery;

jitsvc_status tiles_each(tile_run *t, size_t output, const tile_delivery *to, jitsvc_error *err);
/* As lane_clips(), for the output that was last made. */
clip_report tiles_clips(const tile_run *t);

/* One of the frame's columns, in host memory, for array_release(). */
jitsvc_status tiles_column(tile_run *t, size_t column, array *out, jitsvc_error *err);

#endif
