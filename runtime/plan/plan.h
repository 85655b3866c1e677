/* A pipeline checked against the plugins: every name resolved, every written value parsed. It
 * knows no device and no file format, and is read-only once built. */
#ifndef PLAN_PLAN_H
#define PLAN_PLAN_H

#include "base/text.h"
#include "format/format.h"
#include "plan/match.h"
#include "plugin/registry.h"
#include "plugin/selection.h"

typedef struct pipeline pipeline;
typedef struct plan_graph plan_graph;

enum { NO_OUTPUT = -1 };

typedef enum {
    REF_NONE,  /* an optional input left out, or a parameter that nothing feeds */
    REF_INPUT, /* @input */
    REF_STEP,  /* @step, @step.name, @step.name[i] */
    REF_FILE   /* a reference file */
} ref_kind;

typedef struct {
    ref_kind kind;
    size_t index;    /* of the step, or into the plan's files */
    size_t output;   /* which of the step's outputs, from 0 */
    int64_t element; /* -1 without [i] */
    bool implied;    /* by leaving `in` out */
    const char *text;
    place at;
    const selection *chosen; /* as in @input[c=1]; or NULL */
} plan_ref;

typedef struct {
    const char *name;
    const plugin *service;
    plan_ref *inputs;    /* one per input of the service */
    param_value *params; /* one per parameter; a fed one is `given`, and NaN */
    plan_ref *feeds;     /* one per parameter: REF_STEP where a measured value feeds it */
    place at;
    bool by_channel; /* a table has a row for each channel of it, even of an interleaved image */
    bool over_files; /* it reduces what all the inputs of a batch give */
    bool once;       /* it is the same for all inputs, since it follows from such steps alone */
    int level;       /* the most such steps that lie on one way to it, itself included */
} plan_step;

/* Other numbers for a parameter, in one run. They may not change how the plan is cut into phases.
 */
typedef struct {
    const param_value *replaced; /* among a step's `params` */
    double numbers[4];
} param_override;

typedef struct {
    const param_override *items;
    size_t count;
} param_overrides;

typedef struct {
    const char *name; /* "" for a lone [output] */
    plan_ref from;
    const char *file;     /* a file, folder or template; NULL if none was given */
    size_t literal_bytes; /* the start of `file` that is the pipeline's folder, never a template */
    dtype type;           /* DT_NONE: by the input and the format */
    bool same_type;       /* type = same */
    bool sets_no_data;    /* nodata = NUMBER */
    double no_data_value;
    output_keys keys;
    place at;
    text_list settings; /* "key=value", for each of its keys but `in` and `file` */
    int preview_place;  /* in a preview's sweep: its order among the outputs and tables */
    int number;         /* in a phase: which of the pipeline's outputs it is, or NO_OUTPUT */
} plan_output;

/* The values of an output's `type`, followed by a NULL. */
extern const char *const plan_output_types[];

typedef enum { COLUMN_PATH, COLUMN_PAGE, COLUMN_VALUE, COLUMN_AXIS, COLUMN_FIELD } column_kind;

typedef struct {
    column_kind kind;
    const char *title;
    plan_ref from; /* COLUMN_VALUE */
    axis_id axis;  /* COLUMN_AXIS */
    int field;     /* COLUMN_FIELD: which of the plan's `match` */
    size_t table;
    bool optional;  /* COLUMN_AXIS: it is left out unless some input has several rows along it */
    bool varies;    /* COLUMN_VALUE: a kernel decides its length */
    bool unbounded; /* its values lie along rows, so there may be any number */
} plan_column;

typedef struct {
    const char *name; /* "" for a lone [table] */
    const char *file;
    size_t first_column, column_count; /* among the plan's */
    /* `rows =`: there is a row for each element of `length_column`, which may lie after the rest.
     */
    bool lists_objects;
    size_t length_column;
    int preview_place; /* as in a plan_output */
    place at;
} plan_table;

/* Names a reference file for each input, as in `other = masks/{stem}.png`. */
typedef struct {
    const char *file;
    size_t literal_bytes; /* as in a plan_output */
    place at;
} plan_template;

typedef struct {
    const constant_spec *spec;
    const void *value; /* spec->bytes bytes */
} plan_constant;

/* How far pixel steps fuse. The results are the same. */
typedef enum {
    FUSE_SHORT_CHAINS, /* a long chain is cut, since one kernel for it would be slow to compile */
    FUSE_WHOLE_CHAINS, /* as the kernels in a bundle of format 1 were made */
    FUSE_PIXELS_APART  /* short chains that join no service's kernel, so an edit compiles quickly */
} fusion;

typedef struct {
    arena memory;
    const registry *plugins; /* must outlive the plan */
    input_keys keys;
    bool palette_chosen; /* [input] says how to read a palette */
    name_pattern *match; /* [input] match, or NULL */
    plan_step *steps;
    size_t step_count;
    plan_output *outputs; /* with neither [output] nor [table], one: the last step's result */
    size_t output_count;
    plan_table *tables;
    size_t table_count;
    plan_column *columns;
    size_t column_count;
    const char **files;   /* reference images and arrays, each once */
    size_t *file_buffers; /* for each: N if it is no file but the buffer @N, else 0 */
    size_t file_count;
    /* The file that templates[i] names comes with each run, as the buffer @(i + 1). A pipeline that
     * takes buffers of its own has no templates. */
    plan_template *templates;
    size_t template_count;
    plan_constant *constants; /* set by the pipeline or --const, each once */
    size_t constant_count;
    bool has_selections; /* some reference has `chosen` */
    fusion fusion;
    const plan_graph *graph; /* NULL in a phase */
} plan;

/* The plan copies what it needs from `source`. */
jitsvc_status plan_build(const pipeline *source, const registry *plugins, plan **out,
                         jitsvc_error *err);
void plan_free(plan *p);

/* What the pipeline sets a constant to, or else its default. */
const void *plan_constant_value(const plan *p, const constant_spec *spec);
/* The same for one of a step's parameters. */
const param_value *plan_param_value(const plan_step *step, size_t param);
/* Applies the overrides that are for this step to a copy of its `params`. */
void plan_override_params(const plan_step *step, param_overrides overrides, param_value *params);
/* The word that a step has for an enum of this name, which its service must have. */
const char *plan_step_choice(const plan_step *step, const char *name);
/* Whether each run brings its own data for this reference file. */
static inline bool plan_file_comes_with_run(const plan *p, size_t file)
{
    return p->file_buffers[file] > 0;
}
/* The AXIS_BITs of the columns t, z and c that the table names. */
unsigned plan_table_axes(const plan *p, const plan_table *table);
/* Whether some step makes a number or a list of them, not a plane. */
bool plan_measures(const plan *p);
/* The first service input that takes @input, or NULL. */
const buffer_spec *plan_input_taker(const plan *p);

/* A step's key that names a file: a reference image or array, or a float[] parameter's numbers. */
typedef struct {
    const char *step, *key; /* the key as the manifest spells it */
    const char *path;       /* where it would be read from */
    bool from_option;       /* given by -s or --set, not by the pipeline's text */
} plan_file_use;

typedef struct {
    /* Sees each such key before the file is touched. It returns the path to use in its place, which
     * the plan copies, or NULL to leave it. */
    const char *(*map_file)(void *user, const plan_file_use *use);
    void *user;
    bool wide_as_floats; /* as in input_keys: the plan's code cannot use built-in stages */
    fusion fusion;
} plan_options;

jitsvc_status plan_build_with(const pipeline *source, const registry *plugins,
                              const plan_options *options, plan **out, jitsvc_error *err);

#endif
