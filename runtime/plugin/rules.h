/* What a manifest's expressions can name, and where each value lies while they are worked out. */
#ifndef PLUGIN_RULES_H
#define PLUGIN_RULES_H

#include "base/expr.h"
#include "plugin/plugin.h"

#include <string.h>

/* These slots come first, then each parameter's, each buffer's, the dimensions and the sizes. */
enum {
    SLOT_CPU,
    SLOT_CUDA,
    SLOT_FULL_SCALE,
    SLOT_VOLUME,
    SLOT_DEPTH,
    SLOT_NO_DATA,
    SLOT_LAYERS,
    SLOT_TILED,
    SLOT_TILE_LEFT,
    SLOT_TILE_TOP,
    SLOT_TILE_W,
    SLOT_TILE_H,
    SLOT_PART_W,
    SLOT_PART_H,
    SLOT_PIXEL_WIDTH,
    SLOT_PIXEL_HEIGHT,
    SLOT_PIXEL_DEPTH,
    SLOT_CALIBRATED,
    SLOT_CALIBRATED_Z,
    FIXED_SLOTS
};
/* A parameter has its four numbers, and then these. */
enum { PARAM_SLOT_GIVEN = 4, PARAM_SLOT_COUNT, PARAM_SLOT_COLUMNS, PARAM_SLOTS };
enum {
    BUFFER_SLOT_H, /* these three in the order of an image's shape */
    BUFFER_SLOT_W,
    BUFFER_SLOT_C,
    BUFFER_SLOT_BITS,
    BUFFER_SLOT_GIVEN,
    BUFFER_SLOT_COUNT,
    BUFFER_SLOT_RANK,
    BUFFER_SLOT_VALUE,
    BUFFER_SLOTS
};

/* A [size], or one number of a default that is not a plain value. */
typedef struct {
    const char *name;
    size_t slot;
    const param_spec *param; /* NULL for a size */
    const expr *value;
} formula;

/* Text, and then a value unless that is NULL. */
typedef struct {
    const char *text;
    const expr *value;
} message_part;

typedef struct {
    const expr *that;
    message_part *message;
    size_t part_count;
} check_rule;

struct plugin_rules {
    const char **dimensions; /* the names that the inputs' shapes bind */
    size_t dimension_count, slot_count;
    formula *formulas;
    size_t formula_count;
    check_rule *checks;
    size_t check_count;
    size_t split_slot; /* or EXPR_NO_SLOT */
};

static inline size_t param_slot(size_t param)
{
    return FIXED_SLOTS + param * PARAM_SLOTS;
}

static inline size_t buffer_slot(const plugin *p, size_t buffer)
{
    return param_slot(p->param_count) + buffer * BUFFER_SLOTS;
}

static inline size_t dimension_slot(const plugin *p, size_t dimension)
{
    return buffer_slot(p, p->buffer_count) + dimension;
}

/* The index of the first input with `type = image`, or the number of inputs. */
static inline size_t first_image_input(const plugin *p)
{
    size_t i = 0;
    while (i < p->input_count && p->buffers[i].type != DT_NONE)
        i++;
    return i;
}

static inline bool pass_uses_buffer(const pass_spec *pass, size_t buffer)
{
    bool used = pass->swaps && (pass->swap[0] == buffer || pass->swap[1] == buffer);
    for (size_t i = 0; i < pass->arg_count; i++)
        used |= pass->args[i].kind == PASS_ARG_BUFFER && pass->args[i].index == buffer;
    return used;
}

/* As in jitsvc/texture.cuh. The spare floats leave room to align the texels and to describe them.
 */
#define TEXTURE_FILLER "jitsvc_fill_texture"
enum { TEXTURE_PITCH_FLOATS = 32, TEXTURE_ALIGNMENT = 512, TEXTURE_SPARE_FLOATS = 256 };

static inline bool pass_fills_texture(const pass_spec *pass)
{
    return pass->kernel && strcmp(pass->kernel, TEXTURE_FILLER) == 0;
}

#endif
