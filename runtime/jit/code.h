/* The code that a schedule needs, as named items: a kernel, or the addresses of a plugin's exports.
 * A module is a set of items. A name depends only on what the item does and on its plugins'
 * sources, never on the generator or the compiler, because bundles are searched by name. */
#ifndef JIT_CODE_H
#define JIT_CODE_H

#include "jit/call.h"
#include "jit/source.h"

/* What to say if a function disagrees with its manifest. */
typedef struct {
    const char *message;
    const char **arguments; /* to add, for each that the compiler may blame */
    size_t argument_count;
    const char *otherwise; /* to add if it blames none, or NULL */
} mismatch;

/* Generated text for one plugin's unit. */
typedef struct {
    const char *name;
    const plugin_source *owner; /* NULL for the runtime's unit */
    const char *before;         /* the plugin's text */
    const char *inside;         /* its namespace, where its macros still hold */
    const char *after;
    const char *function; /* the plugin's that it calls, or NULL */
    mismatch mismatch;
    bool lacks_function; /* its text declares none of that name */
    bool takes_function;
} fragment;

typedef struct {
    const char *name;
    bool is_kernel;
    _Atomic bool linked; /* it has been in a module, so it cannot break a successor's link */
    fragment *fragments;
    size_t fragment_count;
    name_set variables; /* that the host may read */
    _Atomic bool unconst_known;
    uint64_t unconst_inputs; /* the engine's copy of that variable of the module */
    uint32_t *declared;      /* likewise, or NULL: what jitsvc/signature.cuh says of each word */
} code_item;

/* The items of one plan. Start it zeroed but for `sources.plugins`. */
typedef struct {
    source_set sources;
    code_item **items;
    size_t item_count;
} code_set;

/* A `function` parameter with its value. */
typedef struct {
    const char *fragment_name;
    const plan_step *step;
    size_t param;
    const param_value *value;
} function_use;

/* A parameter with `variable = true`, which is written before its stage runs. */
typedef struct {
    size_t stage;
    const plugin_source *source;
    const plan_step *step;
    const param_spec *spec;
    const param_value *value;
} variable_use;

typedef struct {
    call call;
    code_item *item; /* NULL for an FFT */
} stage_call;

/* A schedule's calls, stage by stage, and what a module must hold for them. */
typedef struct {
    stage_call *calls;
    size_t call_count;
    size_t *first_call; /* for each stage, and one past the last */
    bool *stateful;     /* for each stage: it, or its kernels, may write variables */
    code_item **items;
    size_t item_count;
    function_use *uses;
    size_t use_count;
    variable_use *variables;
    size_t variable_count;
} schedule_code;

/* Reads every plugin that the plan may run. */
jitsvc_status code_set_read(code_set *set, const plan *p, jitsvc_error *err);
void code_set_free(code_set *set);

/* Adds items to `set` as needed. The result lives in the schedule's memory. */
void code_for_schedule(code_set *set, schedule *s, schedule_code *out);
/* The same calls, each for many images at once. One that has no such form has no item. */
void code_for_many(code_set *set, schedule *s, schedule_code *out);
code_item *code_for_exports(code_set *set, const plugin_source *source);

/* Names that the generator and the host share. The caller frees them. */
char *code_export_symbol(const plugin_source *source, const char *name);
char *code_address_symbol(const plugin_source *source, const char *name);
char *code_declared_symbol(const char *kernel);
char *code_narrow_symbol(const char *kernel); /* what bundles of 0.1.0 have in its place */
char *code_variable_symbol(const plugin_source *source, const char *name);
char *code_unconst_symbol(const char *kernel);
char *code_param_key(const char *fragment_name, size_t param);

#endif
