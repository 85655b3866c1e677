/* Wraps a plugin so that its names, macros and kernels are its own. */
#include "backend/toolchain.h"
#include "base/file.h"
#include "base/text.h"
#include "jit/generate.h"
#include "jit/unit.h"

#include <stdlib.h>
#include <string.h>

/* A constant is const only where the text may write to it, since a plugin may read one through a
 * pointer that is not. */
static bool may_write(const plugin_source *user, const constant_spec *spec)
{
    for (size_t i = 0; i < user->write_count; i++)
        if (user->writes[i].spec == spec)
            return true;
    return false;
}

/* Declares them for `user`, or without one defines them. */
static void add_constants(strbuf *out, const shared_constant *constants, size_t count,
                          const plugin_source *user)
{
    for (const shared_constant *c = constants; c < constants + count; c++) {
        strbuf_printf(out, "namespace %s { %s__constant__ %s %s", c->space,
                      !user                      ? ""
                      : may_write(user, c->spec) ? "extern const "
                                                 : "extern ",
                      c->spec->element_type, c->spec->name);
        if (c->spec->length > 0)
            strbuf_printf(out, "[%zu]", c->spec->length);
        strbuf_puts(out, "; }\n");
        if (user)
            strbuf_printf(out, "namespace jitsvc_shared { using %s::%s; }\n", c->space,
                          c->spec->name);
    }
}

typedef struct {
    const char *name, *symbol;
    bool checked; /* the probe shows its type */
} alias;

typedef struct {
    arena memory;
    alias *items;
    size_t count;
} alias_list;

static void add_exports(alias_list *list, const plugin_source *user, const plugin_source *exporter)
{
    const outline *o = &user->text.outline;
    for (size_t i = 0; i < exporter->plugin->export_count; i++) {
        const char *name = exporter->plugin->exports[i];
        bool declared = outline_find(o, name, true) || outline_find(o, name, false);
        if (user == exporter || name_set_has(&o->names, name))
            *PUSH(&list->memory, list->items, list->count) =
                (alias){name, arena_take(&list->memory, code_export_symbol(exporter, name)),
                        user == exporter || declared};
    }
}

/* extern "C" names ignore namespaces, so macros give them link names that nothing else has: not
 * another plugin, and not the C library. */
static alias_list list_aliases(const unit *u)
{
    alias_list list = {0};
    const plugin_source *source = u->source;
    add_exports(&list, source, source);
    for (size_t i = 0; i < source->plugin->require_count; i++)
        add_exports(&list, source, source->required[i]);
    for (size_t i = 0; i < u->c_names.count; i++) {
        const char *name = u->c_names.items[i];
        *PUSH(&list.memory, list.items, list.count) =
            (alias){name, arena_take(&list.memory, code_export_symbol(source, name)), false};
    }
    return list;
}

static bool is_alias(const alias_list *list, const char *name)
{
    for (size_t i = 0; i < list->count; i++)
        if (strcmp(list->items[i].name, name) == 0)
            return true;
    return false;
}

static void open_namespace(strbuf *out, const plugin_source *source, const alias_list *aliases)
{
    /* A kernel becomes a function that the generated entry point inlines. */
    strbuf_puts(out, "#if JITSVC_CUDA\n"
                     "#undef __global__\n#define __global__ __device__ JITSVC_INLINED\n"
                     "#undef __launch_bounds__\n#define __launch_bounds__(...)\n"
                     "#undef __maxnreg__\n#define __maxnreg__(...)\n"
                     "#undef __grid_constant__\n#define __grid_constant__\n"
                     "#endif\n");
    /* Without these, headers such as helper_math.h define CUDA's functions again, or host code. */
    strbuf_puts(out, "#if JITSVC_CPU\n#define __CUDACC__ 1\n#define __CUDACC_RTC__ 1\n#endif\n");
    if (source->turned_axis > 0 || source->shifted)
        strbuf_printf(out,
                      "static __device__ __forceinline__ uint3 jitsvc_block() { return "
                      "%s(jitsvc::glue::turned<%d>(uint3(blockIdx))); }\n"
                      "static __device__ __forceinline__ dim3 jitsvc_grid() { return "
                      "%s(jitsvc::glue::turned<%d>(dim3(gridDim))); }\n"
                      "#undef blockIdx\n#define blockIdx jitsvc_block()\n"
                      "#undef gridDim\n#define gridDim jitsvc_grid()\n",
                      source->shifted ? "jitsvc::shifted_block" : "", source->turned_axis,
                      source->shifted ? "jitsvc::shifted_grid" : "", source->turned_axis);
    for (size_t i = 0; i < aliases->count; i++)
        strbuf_printf(out, "#undef %s\n#define %s %s\n", aliases->items[i].name,
                      aliases->items[i].name, aliases->items[i].symbol);
    strbuf_printf(out,
                  "namespace jitsvc_shared::jitsvc_p%s {}\n"
                  "namespace jitsvc_plugin = jitsvc_shared::jitsvc_p%s;\n"
                  "using namespace jitsvc_plugin;\n"
                  "namespace jitsvc_shared::jitsvc_p%s {\n",
                  source->tag, source->tag, source->tag);
    if (source->text.outline.extends_std)
        strbuf_puts(out, "namespace std { using namespace ::std; }\n");
    /* Without these, a plugin's own overload of max() would hide all of CUDA's. */
    const name_set *called = &source->text.outline.called;
    for (size_t i = 0; i < called->count; i++)
        if (toolchain_is_builtin(called->items[i]) && !is_alias(aliases, called->items[i]) &&
            !outline_find(&source->text.outline, called->items[i], false))
            strbuf_printf(out, "using ::%s;\n", called->items[i]);
}

static void close_namespace(strbuf *out, const plugin_source *source, const alias_list *aliases)
{
    strbuf_puts(out, "}\n");
    unit_write_macros(source, MACROS_REMOVE, out);
    const name_set *macros = &source->text.outline.macros;
    for (size_t i = 0; i < macros->count; i++)
        if (!text_starts_with(macros->items[i], "__") &&
            !text_starts_with(macros->items[i], "JITSVC_"))
            strbuf_printf(out, "#undef %s\n", macros->items[i]);
    for (size_t i = 0; i < aliases->count; i++)
        strbuf_printf(out, "#undef %s\n", aliases->items[i].name);
    includes_add_line_mark(out, 1, "generated");
}

static void add_probes(strbuf *out, const plugin_source *source, const alias_list *aliases)
{
    for (const alias *a = aliases->items; a < aliases->items + aliases->count; a++) {
        if (!a->checked)
            continue;
        generate_export_alias(out, source, "jitsvc_probed", a->name);
        strbuf_printf(out,
                      "__device__ void jitsvc_probe_%s() { "
                      "::jitsvc_signature<jitsvc_is_%s>(&jitsvc_probed::%s); }\n",
                      a->symbol, a->symbol, a->name);
    }
}

/* These come before the plugin's macros. A typedef can hide a `const` from the outline, and such a
 * variable may lie in read-only memory. */
static void add_state_helpers(strbuf *out)
{
    strbuf_puts(out, "template <class, int, class T> __device__ void jitsvc_reset(const T &) {}\n"
                     "template <class Owner, int I, class T> __device__ void jitsvc_reset(T &v) "
                     "{ jitsvc::glue::restore<Owner, I>(v); }\n");
}

static void add_state(strbuf *out, const name_set *variables)
{
    strbuf_puts(out, "struct jitsvc_state { static __device__ void jitsvc_restore() {\n");
    for (size_t i = 0; i < variables->count; i++)
        strbuf_printf(out, "::jitsvc_reset<jitsvc_state, %zu>(%s);\n", i, variables->items[i]);
    strbuf_puts(out, "} };\n");
}

/* Leaves the type and length of a parameter's variable in the module, for the host to read. */
static void add_variable(strbuf *out, const plugin_source *source, const unit_variable *v)
{
    int width = param_width(v->spec->type);
    char *symbol = code_variable_symbol(source, v->spec->name);
    includes_add_line_mark(out, v->spec->at.line, path_name(v->spec->at.file));
    strbuf_printf(out,
                  "static_assert(::jitsvc::glue::can_fill<decltype(%s), %d>, \"the __constant__ %s "
                  "cannot hold a parameter of the type %s\"); extern \"C\" { __device__ unsigned "
                  "long long %s "
                  "= ::jitsvc::glue::contents<decltype(%s)>; }\n",
                  v->qualified, width, v->spec->name, param_type_names[v->spec->type], symbol,
                  v->qualified);
    free(symbol);
}

/* A file may have a kernel that takes a texture beside the one that is used. */
static bool uses_textures(const plugin_source *source)
{
    const plugin *p = source->plugin;
    return (p->pass_count > 0 && pass_fills_texture(p->passes)) ||
           name_set_has(&source->text.outline.names, "cudaTextureObject_t");
}

static void add_plugin(strbuf *out, const unit *u, bool probe)
{
    const plugin_source *source = u->source;
    alias_list aliases = list_aliases(u);
    for (size_t i = 0; probe && i < aliases.count; i++)
        strbuf_printf(out, "struct jitsvc_is_%s;\n", aliases.items[i].symbol);
    add_constants(out, source->constants, source->constant_count, source);
    if (source->stateful)
        add_state_helpers(out);
    bool textures = uses_textures(source);
    strbuf_puts(out, textures ? "#include \"jitsvc/texture.cuh\"\n" : "");
    open_namespace(out, source, &aliases);
    strbuf_puts(out, textures ? "using jitsvc::textures::jitsvc_fill_texture;\n" : "");
    unit_write_macros(source, MACROS_DEFINE, out);
    if (source->text.file_count > 0) {
        strbuf_printf(out, "#include \"%s\"\n", source->text.files[0].name);
        /* A declaration that the text leaves unfinished then fails at its end. */
        includes_add_line_mark(out, source->text.last_line, source->text.labels.items[0]);
        strbuf_puts(out, "static_assert(true);\n");
    }
    unit_write_macros(source, MACROS_CHECK, out);
    for (size_t i = 0; i < u->variable_count; i++)
        add_variable(out, source, &u->variables[i]);
    if (source->stateful)
        add_state(out, &u->state);
    for (size_t i = 0; i < u->fragment_count; i++)
        strbuf_puts(out, u->fragments[i]->inside);
    if (probe)
        add_probes(out, source, &aliases);
    close_namespace(out, source, &aliases);
    arena_free(&aliases.memory);
}

void unit_write(const unit *u, bool probe, strbuf *out)
{
    if (u->quick)
        strbuf_puts(out, "#define JITSVC_QUICK 1\n");
    strbuf_puts(out, "#include \"jitsvc/prelude.cuh\"\n");
    if (probe)
        strbuf_puts(out, "#define JITSVC_PROBE\n");
    if (u->source && u->source->for_many) /* for the prelude's loops too */
        strbuf_puts(out, "#define JITSVC_OWN_GRID\n#include \"jitsvc/many.cuh\"\n");
    if (u->source || u->fragment_count > 0)
        strbuf_puts(out, "#include \"jitsvc/glue.cuh\"\n");
    if (u->source && u->source->text.preamble)
        strbuf_puts(out, u->source->text.preamble);
    for (size_t i = 0; i < u->fragment_count; i++)
        strbuf_puts(out, u->fragments[i]->before);
    if (u->source) {
        add_plugin(out, u, probe);
    } else {
        strbuf_puts(out, "extern \"C\" { __constant__ float " FULL_SCALE_SYMBOL " = 1; }\n");
        add_constants(out, u->constants, u->constant_count, NULL);
    }
    for (size_t i = 0; i < u->fragment_count; i++)
        strbuf_puts(out, u->fragments[i]->after);
}
