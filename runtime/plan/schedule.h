/* A plan worked out for one input layout: which stages run, what is fused into each, and the
 * values that pass between them. The stages and values depend on formats alone, so a schedule built
 * again with more measured values known lines up with the one before. */
#ifndef PLAN_SCHEDULE_H
#define PLAN_SCHEDULE_H

#include "array/array.h"
#include "base/strbuf.h"
#include "plan/plan.h"
#include "plan/sink.h"
#include "plugin/bind.h"

enum { NO_VALUE = -1, NO_STAGE = -1 };

/* A pixel step inside a load or a store. */
typedef struct {
    const plan_step *step;
    const param_value *params;
    int channels; /* of its result */
} fused_step;

/* Where a stage reads or writes a value. */
typedef struct {
    int value;     /* NO_VALUE for an optional input left out */
    layout layout; /* as stored; DT_NONE for scratch that is not needed */
    bool writes, zero, bgr, native;
    bool flat;    /* a GPU's pixel stage writes it, with no gaps between rows on either side */
    int channels; /* of an image's pixels before the fused steps */
    fused_step *steps;
    size_t step_count;
    /* In a tile, `layout` is that of a part of the value: where that lies, and all of the plane. */
    pixel_box part, whole;
} port;

typedef enum {
    STAGE_PIXELS,  /* two image ports; the steps are in the second */
    STAGE_CONVERT, /* two ports of any type, element by element */
    STAGE_SAMPLE,  /* these two have a port for each of the service's buffers */
    STAGE_KERNEL,
    STAGE_BUILTIN /* the kernels of engine/samples/, with no generated code */
} stage_kind;

/* What a built-in stage does, and its ports. */
typedef enum {
    BUILTIN_COPY,    /* any number of sources, then the target: makes the stage's moves */
    BUILTIN_CONVERT, /* the source, a guide that may be left out, the target */
    BUILTIN_NUMBER,  /* the codes that number a plane's pixels */
    BUILTIN_RANK,    /* a plane, the table of its sorted samples, the codes of their ranks */
    BUILTIN_LOOK_UP  /* codes, the plane or table that they refer to, the target */
} builtin_op;

/* Copies `count` channels from one of the stage's ports. A target may have several layers, one
 * below another, each as high as the source. */
typedef struct {
    size_t port;
    int64_t first, count, to_first, to_layer;
} channel_move;

/* The samples that stand for full scale, on one side of a conversion. */
typedef struct {
    double colour, alpha;
} sample_range;

typedef struct {
    builtin_op op;
    channel_move *moves;
    size_t move_count;
    sample_range from, to; /* of a conversion */
    bool by_value;         /* it stores counts, of which even one that is clamped is reported */
    bool exact;            /* they are labels, and even one that changes fails the run */
    bool any_channel;      /* with other channels than the guide's: one without data is enough */
} builtin_work;

typedef struct {
    stage_kind kind;
    const plan_step *step; /* the service that it runs, or the step that it converts for, or NULL */
    bind_request request;  /* of a service: what `bound` answers */
    binding bound;
    port *ports;
    size_t port_count;
    double scale; /* STAGE_CONVERT multiplies by this and clamps; at 0, values must fit exactly */
    builtin_work builtin;
    size_t first_reading; /* where its service's readings start among the schedule's */
} stage;

typedef enum { VALUE_INPUT, VALUE_FILE, VALUE_MADE } value_origin;

typedef struct {
    value_origin origin;
    size_t file;
    int made_in, last_used_in; /* stages; a result is last used after them all */
    int output;                /* the plan's output that it is made for, or NO_OUTPUT */
    int clips_for;             /* the output that its clipped samples end up in, or NO_OUTPUT */
    bool strided;
    int64_t layers; /* channels that were laid one below another for a measure; 0 counts as 1 */
    bool pooled;    /* it cannot be made in a caller's buffer: it is cut, or may change places */
} value_info;

typedef struct {
    int value;
    layout layout;
    placement place; /* in the input */
} scheduled_result;

/* A parameter that takes a measured value. */
typedef struct {
    const plan_step *step;
    size_t param;
    scheduled_result from;
} scheduled_feed;

typedef struct {
    arena memory;
    stage *stages;
    size_t stage_count;
    value_info *values;
    size_t value_count;
    scheduled_result *outputs, *columns; /* as many as the plan has */
    scheduled_feed *feeds;
    size_t feed_count, reading_count;
    float full_scale;
    size_t peak_bytes;
    bool has_cut_chain;
} schedule;

typedef struct {
    const plan *plan;
    unsigned backend; /* RUNS_ON_CUDA or RUNS_ON_CPU */
    layout input;     /* a rank of -1 stands for whatever its taker asks for */
    bool input_bgr, input_strided;
    const layout *files;    /* one per reference file */
    const sink_spec *sinks; /* one per output, or NULL for ones that take anything */
    const double *measured; /* one per feed, NaN until known; or NULL */
    const double *readings; /* likewise, for those of each stage's service in turn */
    /* Of the input and then each file. NULL while the input is only a typical one. */
    const pixel_size *pixel_sizes;
    param_overrides overrides;
    bool unfused;
    bool unchecked, tiled; /* as in bind_request */
} schedule_request;

/* On failure too, the caller releases `out` with schedule_free(). */
jitsvc_status schedule_build(const schedule_request *request, schedule *out, jitsvc_error *err);
/* The same with the input and then each file given as arrays, in place of those of `request`. */
jitsvc_status schedule_for_inputs(schedule_request request, const array *inputs, schedule *out,
                                  jitsvc_error *err);
/* Describes the plan's outputs and then its columns, without data. */
void schedule_results(const schedule *s, const plan *p, array *results);
void schedule_free(schedule *s);

/* The one step that a stage of an unfused schedule runs, or NULL. */
static inline const plan_step *stage_named_step(const stage *s)
{
    const port *last = &s->ports[s->port_count - 1];
    return s->kind == STAGE_PIXELS && last->step_count ? last->steps->step : s->step;
}

/* The steps that a stage runs, in order: "dim + blur + gamma". */
void stage_label(const stage *s, strbuf *out);
size_t stage_kernel_count(const stage *s);
/* A line for each stage, with what it reads and writes. */
void schedule_describe(const schedule *s, strbuf *out);

#endif
