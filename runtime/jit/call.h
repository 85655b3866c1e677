/* The arguments of a generated kernel, and where each lies among its 8-byte words. The generator
 * and the launcher both read this, so they cannot disagree. */
#ifndef JIT_CALL_H
#define JIT_CALL_H

#include "plan/schedule.h"
#include "plugin/param.h"
#include "plugin/rules.h"

/* Starts the name of every generated kernel, and of the variables that describe it. */
#define KERNEL_PREFIX "jitsvc_kernel_"

typedef union {
    void *pointer;
    int64_t integer;
    int32_t pair[2];
    float real[2];
    double wide;
} word;

/* As in jitsvc/image.cuh and jitsvc/convert.cuh. */
enum { SOURCE_WORDS = 3, TARGET_WORDS = 5, CONVERT_WORDS = 5 };
enum { PLACE_WORDS = 2, SHIFT_WORDS = 2 }; /* as in jitsvc/placed.cuh */
/* As in jitsvc/many.cuh. Every GPU takes 4 KB of arguments. */
enum { MANY_ARGUMENT_WORDS = 512, MANY_GRID_WORDS = 2 };

typedef enum {
    ARG_SOURCE, /* these four index the stage's ports */
    ARG_TARGET,
    ARG_CANVAS,
    ARG_POINTER,
    ARG_PARAM,    /* the service's parameters */
    ARG_SIZE,     /* the pass's arguments */
    ARG_POSITION, /* 0 for x, 1 for y */
    ARG_ITERATION,
    ARG_PIXEL,
    ARG_TEXTURE /* indexes the ports */
} arg_kind;

typedef struct {
    arg_kind kind;
    size_t index;
    int at;      /* its first word */
    bool placed; /* an image that starts with PLACE_WORDS */
} call_arg;

static inline bool call_arg_is_image(const call_arg *arg)
{
    return arg->kind == ARG_SOURCE || arg->kind == ARG_TARGET || arg->kind == ARG_CANVAS;
}

typedef struct {
    const stage *stage;    /* NULL for a fused step */
    const plan_step *step; /* whose function it calls, or NULL */
    const param_value *params;
    const pass_spec *pass; /* STAGE_KERNEL only, as are the next two */
    const bound_pass *bound;
    int turned_axis; /* 1 or 2 if that axis of the grid is launched as x, else 0 */
    bool shifted;    /* it ends with SHIFT_WORDS, so that part of its grid can be launched */
    bool for_many;   /* the kernel takes the arguments of many images */
    /* In the function's order. A sample stage's target comes last, and is not passed on. */
    call_arg *args;
    size_t arg_count;
    int word_count;
    int flag_at; /* under `until`: the word that points to the flag of the iteration before */
} call;

call call_of_stage(arena *memory, const stage *s, size_t pass);
call call_of_fused_step(arena *memory, const fused_step *step);

/* How many images' arguments fit in one launch. */
int call_capacity(const call *c);
const char *call_function(const call *c);
dtype call_pointer_type(const call *c, const call_arg *arg);
/* How many parameters the plugin's function has for it; a float[] is two. */
size_t call_parameter_count(const call *c);
const char *element_cuda_type(dtype type); /* as a kernel spells it */
/* Whether the kernel chooses its type, and the host checks that the value fits that. */
bool call_arg_is_number(const call *c, const call_arg *arg);

/* Whether a pixel or sample function takes it. */
static inline bool param_is_argument(const param_spec *spec)
{
    return !spec->macro && !spec->variable;
}

const char *param_cuda_type(const param_spec *spec); /* of a scalar, a vector or code */
bool param_is_compiled_in(const param_spec *spec);
int param_words(const param_spec *spec);
int service_param_words(const plugin *service);

#endif
