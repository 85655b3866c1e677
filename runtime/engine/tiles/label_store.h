/* Private to engine/: the labels of an image that was labelled tile by tile. */
#ifndef ENGINE_TILES_LABEL_STORE_H
#define ENGINE_TILES_LABEL_STORE_H

#include "plan/footprint.h"

typedef struct label_store label_store;

typedef struct {
    int connectivity; /* neighbours differ by a step along at most this many axes */
    /* An object is dropped if its first pixel is nearer than this, along every axis, to that of an
     * earlier one that is kept. */
    int64_t separation;
    /* Otherwise a tile's labels may have gaps, and may be negated to mark an object. An object that
     * is marked in any tile is negated in all. */
    bool is_output;
} label_rules;

/* Tiles are a grid of this size from the top left. What is kept of each object in memory may come
 * to `memory_bytes`. */
jitsvc_status label_store_open(value_extent whole, label_rules rules, int64_t tile_width,
                               int64_t tile_height, size_t memory_bytes, label_store **out,
                               jitsvc_error *err);
void label_store_close(label_store *s); /* accepts NULL */

/* Takes a tile with all its layers, whose objects are numbered from 1 in raster order. Any number
 * of threads may call this at once. */
jitsvc_status label_store_add(label_store *s, pixel_box tile, const int32_t *labels,
                              jitsvc_error *err);
/* Once all tiles are there: joins the objects that touch across seams, and numbers them all in
 * raster order. */
jitsvc_status label_store_join(label_store *s, int32_t *count, jitsvc_error *err);
/* Gives any box with all its layers, for the caller to free. Any number of threads may call it. */
jitsvc_status label_store_read(const label_store *s, pixel_box box, int32_t **out,
                               jitsvc_error *err);

#endif
