/* A plugin's code as it was when read, with what it takes from other plugins. */
#ifndef JIT_SOURCE_H
#define JIT_SOURCE_H

#include "base/hash.h"
#include "jit/includes.h"
#include "plugin/registry.h"

typedef struct {
    const constant_spec *spec;
    const char *space;  /* its namespace, which spells its type so that an edit makes a new one */
    const char *symbol; /* the linker's name for it */
} shared_constant;

/* Where the text seems to write to a shared constant. It may mean a local of the same name. */
typedef struct {
    const constant_spec *spec;
    place at;
} constant_write;

typedef struct plugin_source plugin_source;

struct plugin_source {
    const plugin *plugin;
    digest id; /* of all that its unit is made from, and of what it requires */
    /* Part of `id` in hex. Its namespace and the link names of its exports carry this, so two
     * versions of a plugin can share a module. */
    char tag[17];
    shared_constant *constants; /* those that it or its snippets mention */
    size_t constant_count;
    const plugin_source **required;
    bool stateful;              /* has kernels, and __device__ variables that they may write */
    bool reads_block_registers; /* in assembly */
    int turned_axis;            /* see source_set_moved() */
    bool shifted, for_many;
    const param_value *macros; /* one per parameter; see source_set_for_step() */
    constant_write *writes;
    size_t write_count;
    plugin_files text;
};

/* What a bundle keeps in place of a plugin's source. */
typedef struct {
    const char *plugin;
    digest id;
    bool stateful;
    name_set constants;
} source_record;

/* A `code` parameter's text, which is compiled inside its plugin. */
typedef struct {
    const plugin *plugin;
    const char *text;
} source_snippet;

/* Start one zeroed, with `plugins` and perhaps the next three set. */
typedef struct {
    const registry *plugins;
    strbuf *paths;                /* gets each file read, followed by a NUL */
    const source_record *records; /* if not NULL, no file is read */
    size_t record_count;
    arena memory;
    source_snippet *snippets;
    size_t snippet_count;
    plugin_source **items;
    size_t count;
} source_set;

/* Lets `text` read shared constants inside `p`, which the set must not have read yet. */
void source_set_expect(source_set *set, const plugin *p, const char *text);
/* Reads `p` and all that it requires, unless the set has them. */
jitsvc_status source_set_add(source_set *set, const plugin *p, const plugin_source **out,
                             jitsvc_error *err);
const plugin_source *source_set_get(const source_set *set, const plugin *p);
/* The set's source that exports `function`, or NULL. */
const plugin_source *source_set_exporter(const source_set *set, const char *function);
/* The set's source of `service`, or a copy for the values of its `macro` parameters. A pixel step
 * with `variable` parameters has a copy to itself, since two may be fused into one kernel. */
const plugin_source *source_set_for_step(source_set *set, const plugin *service,
                                         const char *step_name, const param_value *params);
/* A copy of `source` in whose kernels blockIdx and gridDim have x and `axis` (1 or 2) swapped.
 * If `shifted`, they are moved as jitsvc/placed.cuh says, and if `for_many` they start as
 * jitsvc/many.cuh says. With none of these it is `source` itself. */
const plugin_source *source_set_moved(source_set *set, const plugin_source *source, int axis,
                                      bool shifted, bool for_many);
/* False if such a copy could miss state, or another way to the block's index. */
bool source_can_move_blocks(const plugin_source *source);
void source_set_free(source_set *set);

shared_constant shared_constant_of(arena *memory, const constant_spec *spec);
bool source_has_variables(const plugin_source *source); /* with `variable = true` */
bool source_tests_quick(const plugin_source *source);   /* its text names JITSVC_QUICK */
bool source_exports(const plugin_source *source, const char *name);
/* Whether `source` mentions `name`, which a plugin that it requires exports. */
bool source_imports(const plugin_source *source, const char *name);
/* Where it declares `name`, or else just its file. */
place source_place_of(const plugin_source *source, const char *name, bool is_function);
/* Its declaration of a function as written, or else just the name. */
const char *source_declaration_of(const plugin_source *source, const char *name);

/* The function that a manifest names, perhaps with a namespace or template arguments; or NULL. */
const declaration *source_find_kernel(const plugin_source *source, const char *name);
/* That function's plain __launch_bounds__(...), if all of its name have the same; else NULL. */
const char *source_launch_bounds(const plugin_source *source, const char *name);
/* A function that the plugin's parameter is passed to, or NULL. */
const declaration *source_find_consumer(const plugin_source *source, size_t param);

/* Errors that are reported both from the text and from the compiler's symbols. */
jitsvc_status source_error_redeclared(place at, const constant_spec *spec, jitsvc_error *err);
jitsvc_status source_error_undefined(place at, const char *name, jitsvc_error *err);
jitsvc_status source_error_not_exported(const plugin_source *source, const char *name,
                                        jitsvc_error *err);

#endif
