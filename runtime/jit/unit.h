/* Private to jit/: one plugin's translation unit in a module. */
#ifndef JIT_UNIT_H
#define JIT_UNIT_H

#include "jit/module.h"

#include <pthread.h>

/* The __constant__ that a parameter fills. */
typedef struct {
    const param_spec *spec;
    const char *qualified, *symbol; /* in C++, and for the linker */
} unit_variable;

typedef struct {
    const plugin_source *source; /* NULL for the runtime's unit, which defines the constants */
    const fragment **fragments;
    size_t fragment_count;
    shared_constant *constants; /* the runtime's unit: those of every other */
    size_t constant_count;
    bool quick; /* JITSVC_QUICK is 1 */

    pthread_mutex_t lock; /* held while it compiles */
    bool compiled;

    /* What compiling it gives. */
    arena memory;
    name_set c_names; /* extern "C" definitions that are not exports, and so get renamed */
    name_set state;   /* its writable __device__ variables, with their namespaces */
    unit_variable *variables;
    size_t variable_count;
    strbuf signatures; /* "\nKEY TYPE\n" for its exports and function parameters */
    strbuf imports;    /* the same for the exports of others that it uses */
    strbuf object;
    jitsvc_status status;
    jitsvc_error error;
} unit;

/* Writes the source. With `probe`, it also defines symbols whose names encode its types. */
void unit_write(const unit *u, bool probe, strbuf *out);
/* unit_macros.c: the manifest's macros, before the plugin's text; the check that it has left them
 * alone, after it; and their removal. */
typedef enum { MACROS_DEFINE, MACROS_CHECK, MACROS_REMOVE } macro_action;
void unit_write_macros(const plugin_source *source, macro_action action, strbuf *out);
/* Most plugins link nothing but their entry, and need no second compile. */
bool unit_needs_probe(const unit *u);
jitsvc_status unit_probe(compiler *c, unit *u);
/* Sets the unit's `status`, and its `error` or `object`. Of several callers, the first does the
 * work. */
void unit_compile(compiler *c, unit *u);
void unit_free(unit *u);

/* Rewrites the compiler's message in `error` to refer to the plugin's own files and names. */
jitsvc_status unit_explain(unit *u);
/* The same for the linker's, in `err`. The units are the plugins'. */
jitsvc_status units_explain_link(compiler *c, unit *units, size_t count, jitsvc_error *err);

/* Checks what the toolchain listed for the probe, and fills in what it shows. */
jitsvc_status unit_read_symbols(unit *u, const char *list);

#endif
