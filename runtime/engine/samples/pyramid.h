/* A pyramid's levels and tiles. Each call enqueues its work, and gives a dense plane for
 * array_release(). */
#ifndef ENGINE_SAMPLES_PYRAMID_H
#define ENGINE_SAMPLES_PYRAMID_H

#include "engine/engine.h"

extern const runtime_code pyramid_code;

/* Half the size, rounded up. A sample is the mean of those of four that have data or, with `picks`,
 * the commonest of them. */
jitsvc_status pyramid_halve(lane *l, const array *from, bool picks, array *out, jitsvc_error *err);
/* An image of the tiles of `from`, in reading order and one below another. They are filled up with
 * zeros or, with `repeats_edge`, the nearest pixel. `planes` is 1, or the number of channels if a
 * tile is to have those one below another too. */
jitsvc_status pyramid_cut_tiles(lane *l, const array *from, int64_t tile_width, int64_t tile_height,
                                int planes, bool repeats_edge, array *out, jitsvc_error *err);

#endif
