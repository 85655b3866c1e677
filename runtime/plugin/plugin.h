/* A plugin as its manifest describes it. Everything here is read-only once loaded, and lives as
 * long as the registry that holds it. */
#ifndef PLUGIN_PLUGIN_H
#define PLUGIN_PLUGIN_H

#include "array/layout.h"
#include "base/error.h"
#include "plugin/merge.h"

typedef struct plugin plugin;
typedef struct plugin_rules plugin_rules;

typedef enum {
    PLUGIN_PIXEL,
    PLUGIN_SAMPLE,
    PLUGIN_KERNEL,
    PLUGIN_LIBRARY,
    PLUGIN_AXES
} plugin_kind;
/* What the executor does for a service of `kind = axes`. */
typedef enum {
    OPERATION_SELECT,
    OPERATION_PROJECT,
    OPERATION_JOIN,
    OPERATION_PATCHES
} axis_operation;
extern const char *const projection_names[]; /* the choices of a projection's `op`, then NULL */
typedef enum {
    CHANNELS_SAME,
    CHANNELS_GREY,
    CHANNELS_RGB,
    CHANNELS_RGBA,
    CHANNELS_WIDEST /* as CHANNELS_RGB if any image input has colour; never for a pixel service */
} channel_rule;
enum { RUNS_ON_CUDA = 1, RUNS_ON_CPU = 2, RUNS_ON_BOTH = 3 };

typedef enum {
    PARAM_FLOAT,
    PARAM_INT,
    PARAM_BOOL,
    PARAM_FLOAT2,
    PARAM_FLOAT3,
    PARAM_FLOAT4,
    PARAM_ENUM,
    PARAM_FUNCTION,
    PARAM_FLOATS,
    PARAM_CODE,
    PARAM_INDICES,
    PARAM_DOUBLE,
    PARAM_UNSIGNED,
    PARAM_I64,
    PARAM_VECTORS /* from here on: int2 and the like, in the order of param_type_names */
} param_type;

typedef struct {
    bool given;        /* set by the user, not by a default */
    double numbers[4]; /* scalars, vectors, and an enum's index; NaN while not yet known */
    const float *list; /* PARAM_FLOATS */
    size_t count;
    size_t columns;   /* if the list was given as a matrix, else 0 */
    const char *text; /* PARAM_FUNCTION: the export. PARAM_CODE, PARAM_INDICES: checked text */
    const char *file; /* the file that `list` came from, or NULL */
    place at;
} param_value;

typedef struct {
    const char *name, *help, *unit; /* "" where the manifest has no text, here and below */
    param_type type;
    bool constant;            /* compiled in */
    bool macro, variable;     /* the source has it by its name, as one of these */
    const char *default_text; /* NULL: required */
    const expr *default_expr; /* when the default is not a plain value; a vector's first */
    param_value default_value;
    double min, max;      /* infinite without a bound */
    const char **choices; /* followed by a NULL */
    size_t choice_count;
    const char *arguments; /* PARAM_CODE: what the expression sees; "float4 p" by default */
    bool cube;             /* PARAM_FLOATS: `format = cube` */
    bool size;             /* PARAM_FLOAT2: `format = size` */
    place at;
} param_spec;

/* A shared constant: `__constant__ element_type name[length]`, or without brackets at length 0. */
typedef struct {
    const char *name, *help;
    const char *element_type; /* as CUDA spells it: "float", "int", "float4" */
    dtype scalar;
    size_t length, bytes;
    const void *default_value; /* `bytes` bytes, as the device holds them */
    place at;
} constant_spec;

typedef enum { BUFFER_INPUT, BUFFER_OUTPUT, BUFFER_SCRATCH } buffer_role;

/* How an input is read through a cudaTextureObject_t. The numbers are CUDA's own. */
typedef struct {
    size_t texels; /* the scratch that a first pass copies it to, which has this too; or 0 */
    int filter, address;
    bool normalized;
} texture_spec;

typedef struct {
    const char *name, *help;
    buffer_role role;
    dtype type; /* DT_NONE for `type = image` */
    bool optional, zero;
    channel_rule channels; /* of an image that the service makes, from its first input's */
    const expr **shape;
    size_t rank;
    bool any_shape; /* `shape = *` or none: an input takes any, and the others follow an input's */
    /* `axes =`, or for what the service makes those of its first input: the axes before y and x,
     * each of size 1 here, and whether c follows x. Without any it is one plane. */
    plane_axes axes;
    bool names_axes, interleaved;
    bool picture; /* a further input that is on the first one's scale under `range = native` */
    const expr *reads[4]; /* of an input, for a tile: left, top, right and bottom; or NULL */
    merge_rule merge;
    const expr *when;  /* the condition under which the service has this output, or NULL */
    size_t counted_by; /* `count =`: the buffer that holds its length, or 0 */
    bool varies;       /* a kernel decides its first size: it has an element for each object */
    bool of_tile;      /* scratch with no `merge`, whose shape follows the tile's */
    bool labels;
    bool quantity;    /* its numbers are on a scale of their own, not the input's */
    const char *as;   /* the C++ type that kernels point to, or NULL */
    bool starts_from; /* it starts as a copy of the input `from` */
    size_t from;
    texture_spec texture;
    place at;
} buffer_spec;

/* Whether the manifest alone says that it has rows and columns: the last two sizes of an array. */
static inline bool buffer_is_plane(const buffer_spec *spec)
{
    return spec->type == DT_NONE || (spec->names_axes && !spec->interleaved && !spec->any_shape);
}

/* A number, or a list of them; not a plane. */
static inline bool buffer_is_measure(const buffer_spec *spec)
{
    return spec->type != DT_NONE && !spec->any_shape && (spec->rank < 2 || spec->varies);
}

typedef enum { PASS_KERNEL, PASS_FFT_FORWARD, PASS_FFT_INVERSE } pass_kind;
typedef enum {
    PASS_ARG_BUFFER,
    PASS_ARG_PARAM,
    PASS_ARG_SIZE,     /* a size's name, or any whole-number expression */
    PASS_ARG_ITERATION /* `iteration`: counts a repeated pass from 0 */
} pass_arg_kind;

typedef struct {
    pass_arg_kind kind;
    size_t index; /* into the plugin's buffers or params */
    const expr *size;
    bool is_dimension; /* the size of a buffer, which only an integer may take */
    const char *text;  /* as written */
    int opens, closes; /* the braces before and after it, which group the members of a struct */
} pass_arg;

typedef struct {
    const char *name;
    pass_kind kind;
    const char *kernel; /* a C++ name, perhaps qualified or with template arguments */
    unsigned backends;
    pass_arg *args;
    size_t arg_count;
    int struct_count; /* the pairs of braces in `args` */
    const expr *block[3], *grid[3], *cover[3], *shared, *repeat, *when;
    bool gathers;   /* it runs on each tile in turn, adding to buffers that have a `merge` */
    bool swaps;     /* `swap = a, b`: on odd iterations these two buffers change places */
    size_t swap[2]; /* typed buffers of one layout */
    int axes[LAYOUT_MAX_RANK]; /* of an FFT, as written: -1 is the last. None means all */
    size_t axis_count;
    size_t until;      /* the flag that ends its repeat, or 0 */
    bool until_set;    /* by being set, not by being left at 0 */
    uint32_t readings; /* bit i: it cannot be launched before the host has reading i */
    place at, args_at;
} pass_spec;

enum { MAX_READINGS = 32 };

struct plugin {
    const char *name, *description, *help;
    plugin_kind kind;
    axis_operation operation;
    unsigned backends;
    bool keeps_geometry;          /* each output pixel lies where the first input's does */
    bool copies_samples;          /* each sample of the first output is one of the first input's */
    bool per_channel;             /* it treats every channel alike, and so takes any number */
    const expr *per_channel_when; /* `per_channel` where that is a condition; else NULL */
    const expr *copies_when;      /* `copies_samples` where that is a condition; else NULL */
    const expr *volume_when;      /* the condition under which inputs have their `axes`, or NULL */
    const expr *origin[2], *spacing[4]; /* each NULL where the manifest has none */
    const expr *reach[3], *cell[2];     /* likewise: along x, y and z */
    const expr *components; /* the connectivity of the objects that it numbers, or NULL */
    size_t labels_buffer;   /* that it numbers them in: its first output, or a scratch */
    const expr *separation; /* the least distance between their first pixels, or NULL */
    const expr *wraps;      /* the condition under which its input repeats without end, or NULL */
    /* It has a reach, and is given its images as they lie in the whole (jitsvc/placed.cuh). */
    bool placed;
    bool follows_tile; /* its grids are worked out from the tile's size, not the image's */
    bool clear;        /* its kernels may leave part of an output or scratch unwritten */
    place at;          /* the manifest's [plugin] */
    const char *manifest_text;
    const char *source_path;   /* NULL without a source; else what messages call it */
    const char *source_text;   /* when it came from memory, not from that path */
    const char **include_dirs; /* paths */
    const char **defines;      /* each as after #define */
    size_t include_dir_count, define_count;
    const expr *repeat; /* of all passes together, or NULL */
    bool generates;     /* its one input is implied, and no kernel reads it */
    const char *entry;  /* pixel and sample: the function */
    /* Inputs, then outputs, then scratch, each in manifest order. Pixel and sample services have
     * them too: at least one image in, and one image out. */
    buffer_spec *buffers;
    size_t buffer_count, input_count, output_count;
    param_spec *params;
    size_t param_count;
    constant_spec *constants;
    size_t constant_count;
    pass_spec *passes;
    size_t pass_count;
    size_t *readings; /* the buffers whose one number the host reads, for `count` and value() */
    size_t reading_count;
    const merged_output *merges; /* one per output; NULL unless all can be merged across files */
    const expr *each_channel;    /* the condition under which it measures each channel, or NULL */
    const char **exports, **requires;
    size_t export_count, require_count;
    const char *split;         /* the size along which an array may be cut, or NULL */
    const plugin_rules *rules; /* for service_bind() */
};

#endif
