/* Reads a plugin once, after the plugins that it requires. Its text shows which shared constants it
 * mentions and whether it has writable variables, and reveals some mistakes that the compilers
 * accept. The digest of the text, the constants, the exports and the requirements identifies the
 * plugin in generated names. A bundle stores that digest, so its plugins need no source. */
#include "jit/source.h"

#include "jit/variables.h"
#include "plugin/param.h"
#include "plugin/rules.h"

#include <stdio.h>
#include <string.h>

shared_constant shared_constant_of(arena *memory, const constant_spec *spec)
{
    char *space = arena_format(memory, "jitsvc_c_%s_%zu", spec->element_type, spec->length);
    for (char *blank; (blank = strchr(space, ' '));)
        *blank = '_';
    return (shared_constant){spec, space,
                             arena_format(memory, "_ZN%zu%s%zu%sE", strlen(space), space,
                                          strlen(spec->name), spec->name)};
}

bool source_has_variables(const plugin_source *source)
{
    for (size_t i = 0; i < source->plugin->param_count; i++)
        if (source->plugin->params[i].variable)
            return true;
    return false;
}

bool source_tests_quick(const plugin_source *source)
{
    return name_set_has(&source->text.outline.names, "JITSVC_QUICK");
}

bool source_exports(const plugin_source *source, const char *name)
{
    for (size_t i = 0; i < source->plugin->export_count; i++)
        if (strcmp(source->plugin->exports[i], name) == 0)
            return true;
    return false;
}

bool source_imports(const plugin_source *source, const char *name)
{
    for (size_t i = 0; i < source->plugin->require_count; i++)
        if (source_exports(source->required[i], name))
            return name_set_has(&source->text.outline.names, name);
    return false;
}

place source_place_of(const plugin_source *source, const char *name, bool is_function)
{
    const declaration *found = outline_find(&source->text.outline, name, is_function);
    if (!found)
        found = outline_find(&source->text.outline, name, !is_function);
    const plugin *p = source->plugin;
    return found ? found->at : (place){p->source_path ? p->source_path : p->at.file, 0};
}

const char *source_declaration_of(const plugin_source *source, const char *name)
{
    const declaration *found = outline_find(&source->text.outline, name, true);
    return found ? found->text : name;
}

const declaration *source_find_kernel(const plugin_source *source, const char *name)
{
    const char *end = name + strcspn(name, "< "), *colon = memrchr(name, ':', end - name);
    const char *start = colon ? colon + 1 : name;
    char bare[256];
    snprintf(bare, sizeof bare, "%.*s", (int)(end - start), start);
    return outline_find(&source->text.outline, bare, true);
}

/* Only the compiler knows which of several is meant: they may lie in namespaces or under #if. */
const char *source_launch_bounds(const plugin_source *source, const char *name)
{
    const outline *o = &source->text.outline;
    const declaration *first = source_find_kernel(source, name);
    if (!first || !first->bounds)
        return NULL;
    for (const declaration *d = first; d < o->declarations + o->declaration_count; d++)
        if (d->is_function && strcmp(d->name, first->name) == 0 &&
            (!d->bounds || strcmp(d->bounds, first->bounds) != 0))
            return NULL;
    return first->bounds;
}

const declaration *source_find_consumer(const plugin_source *source, size_t param)
{
    const plugin *p = source->plugin;
    for (const pass_spec *pass = p->passes; pass < p->passes + p->pass_count; pass++)
        for (size_t i = 0; i < pass->arg_count; i++)
            if (pass->args[i].kind == PASS_ARG_PARAM && pass->args[i].index == param)
                return source_find_kernel(source, pass->kernel);
    return p->entry ? source_find_kernel(source, p->entry) : NULL;
}

jitsvc_status source_error_not_exported(const plugin_source *source, const char *name,
                                        jitsvc_error *err)
{
    return error_at(err, JITSVC_ERR_PLUGIN, source->plugin->at,
                    "%s is in `exports`, but %s does not define it, expected `extern \"C\" "
                    "__device__` before its definition, and neither inline nor static",
                    name, source_place_of(source, name, true).file);
}

jitsvc_status source_error_redeclared(place at, const constant_spec *spec, jitsvc_error *err)
{
    return error_at(err, JITSVC_ERR_PLUGIN, at,
                    "%s is declared again: it is the shared constant of %s:%d, which every plugin "
                    "reads without declaring it",
                    spec->name, spec->at.file, spec->at.line);
}

jitsvc_status source_error_undefined(place at, const char *name, jitsvc_error *err)
{
    return error_at(err, JITSVC_ERR_PLUGIN, at,
                    "%s is declared extern, but nothing defines it, so it would read 0; to share a "
                    "constant, put [constant %s] in a manifest and declare it in no source",
                    name, name);
}

static jitsvc_status add_constants(source_set *set, plugin_source *source, const name_set *names,
                                   jitsvc_error *err)
{
    const plugin *p = source->plugin;
    const constant_spec *spec;
    for (size_t i = 0; i < p->constant_count; i++) {
        jitsvc_status status =
            registry_find_constant(set->plugins, p->constants[i].name, NOWHERE, &spec, err);
        if (status != JITSVC_OK)
            return status;
    }
    for (size_t i = 0; i < names->count; i++) {
        jitsvc_status status =
            registry_find_constant(set->plugins, names->items[i], NOWHERE, &spec, NULL);
        if (status == JITSVC_OK)
            *PUSH(&set->memory, source->constants, source->constant_count) =
                shared_constant_of(&set->memory, spec);
        else if (status != JITSVC_ERR_NOT_FOUND)
            return registry_find_constant(set->plugins, names->items[i], NOWHERE, &spec, err);
    }
    return JITSVC_OK;
}

static bool defines_variable(const outline *o, const char *name)
{
    for (const declaration *d = o->declarations; d < o->declarations + o->declaration_count; d++)
        if (!d->is_function && !d->is_extern && strcmp(d->name, name) == 0)
            return true;
    return false;
}

/* The compiler drops unused variables, so these are found in the text. Those under an #if are
 * checked later, in the compiler's symbols. */
static jitsvc_status check_variable(const plugin_source *source, const declaration *d,
                                    jitsvc_error *err)
{
    if (d->conditional)
        return JITSVC_OK;
    for (size_t i = 0; i < source->constant_count; i++)
        if (strcmp(source->constants[i].spec->name, d->name) == 0)
            return source_error_redeclared(d->at, source->constants[i].spec, err);
    if (d->is_extern && !defines_variable(&source->text.outline, d->name) &&
        !source_imports(source, d->name))
        return source_error_undefined(d->at, d->name, err);
    return JITSVC_OK;
}

/* The compilers only warn of a missing `return`, and the pixels would be undefined. */
static jitsvc_status check_entry_returns(const plugin_source *source, jitsvc_error *err)
{
    const char *entry = source->plugin->entry;
    const declaration *d = entry ? source_find_kernel(source, entry) : NULL;
    if (!d || !d->lacks_return || d->conditional || source->text.outline.macro_returns)
        return JITSVC_OK;
    return error_at(err, JITSVC_ERR_PLUGIN, d->at,
                    "%s has no `return`, expected it to return a pixel", d->name);
}

/* CUDA's own would take the handle, and give nonsense. */
static jitsvc_status check_fetches(const plugin_source *source, jitsvc_error *err)
{
    static const char *const others[] = {"tex1Dfetch",   "tex3D",    "texCubemap", "tex1DLayered",
                                         "tex2DLayered", "tex2DLod", "tex2DGrad",  "tex2Dgather"};
    const plugin *p = source->plugin;
    for (size_t i = 0; p->pass_count > 0 && pass_fills_texture(p->passes) && i < COUNT_OF(others);
         i++)
        if (name_set_has(&source->text.outline.names, others[i]))
            return error_at(err, JITSVC_ERR_PLUGIN, (place){p->source_path, 0},
                            "it uses %s, expected tex2D or tex1D: a texture here is one image",
                            others[i]);
    return JITSVC_OK;
}

static digest source_digest(const plugin_source *source)
{
    const plugin *p = source->plugin;
    digest id = {0};
    hash_add_text(&id, p->name);
    for (size_t i = 0; i < source->text.file_count; i++)
        hash_add_text(&id, source->text.files[i].text);
    hash_add_text(&id, source->text.preamble);
    for (size_t i = 0; i < source->constant_count; i++)
        hash_add_text(&id, source->constants[i].symbol);
    for (size_t i = 0; i < p->export_count; i++)
        hash_add_text(&id, p->exports[i]);
    for (size_t i = 0; i < p->require_count; i++)
        hash_add_digest(&id, source->required[i]->id);
    for (size_t i = 0; i < p->define_count; i++)
        hash_add_text(&id, p->defines[i]);
    for (const param_spec *spec = p->params; spec < p->params + p->param_count; spec++)
        if (spec->macro || spec->variable) {
            hash_add_text(&id, spec->name);
            hash_add_text(&id, param_type_names[spec->type]);
        }
    return id;
}

/* Adds the constants that the source or a snippet of its manifest mentions. */
static jitsvc_status add_mentioned_constants(source_set *set, plugin_source *source,
                                             jitsvc_error *err)
{
    const name_set *own = &source->text.outline.names;
    outline all = {0};
    for (size_t i = 0; i < own->count; i++) {
        if (!RESERVE_PUSH(&set->memory, all.names.items, all.names.count))
            return error_memory(err, source->plugin->name);
        *PUSH(&set->memory, all.names.items, all.names.count) = own->items[i];
    }
    for (size_t i = 0; i < set->snippet_count; i++) {
        if (set->snippets[i].plugin != source->plugin)
            continue;
        const token *tokens = lex(&set->memory, set->snippets[i].text);
        if (!tokens || !outline_add(&set->memory, &all, tokens, ""))
            return error_memory(err, source->plugin->name);
    }
    outline_finish(&all);
    return add_constants(set, source, &all.names, err);
}

static void find_constant_writes(source_set *set, plugin_source *source)
{
    const outline *o = &source->text.outline;
    for (size_t i = 0; i < source->constant_count; i++)
        for (const declaration *d = o->writes; d < o->writes + o->write_count; d++)
            if (strcmp(d->name, source->constants[i].spec->name) == 0)
                *PUSH(&set->memory, source->writes, source->write_count) =
                    (constant_write){source->constants[i].spec, d->at};
}

/* All that generated code may name in the plugin. */
static const char *names_in_use(source_set *set, const plugin *p)
{
    strbuf names = {0};
    strbuf_puts(&names, p->entry ? p->entry : "");
    for (size_t i = 0; i < p->pass_count; i++)
        strbuf_printf(&names, "\n%s", p->passes[i].kernel ? p->passes[i].kernel : "");
    for (size_t i = 0; i < p->export_count; i++)
        strbuf_printf(&names, "\n%s", p->exports[i]);
    for (const param_spec *spec = p->params; spec && spec < p->params + p->param_count; spec++)
        if (spec->variable || spec->arguments)
            strbuf_printf(&names, "\n%s", spec->variable ? spec->name : spec->arguments);
    for (size_t i = 0; i < p->buffer_count; i++)
        strbuf_printf(&names, "\n%s", p->buffers[i].as ? p->buffers[i].as : "");
    for (size_t i = 0; i < set->snippet_count; i++)
        if (set->snippets[i].plugin == p)
            strbuf_printf(&names, "\n%s", set->snippets[i].text);
    return arena_take(&set->memory, names.data);
}

static jitsvc_status read_source(source_set *set, plugin_source *source, jitsvc_error *err)
{
    const outline *o = &source->text.outline;
    jitsvc_status status =
        includes_gather(&set->memory, source->plugin, names_in_use(set, source->plugin),
                        &source->text, set->paths, err);
    if (status == JITSVC_OK)
        status = add_mentioned_constants(set, source, err);
    if (status == JITSVC_OK)
        status = variables_expose(&set->memory, source->plugin, &source->text, err);
    if (status == JITSVC_OK)
        status = check_fetches(source, err);
    find_constant_writes(set, source);
    for (size_t i = 0; i < o->declaration_count && status == JITSVC_OK; i++) {
        if (o->declarations[i].is_function)
            continue;
        source->stateful |= o->declarations[i].writable && source->plugin->kind == PLUGIN_KERNEL;
        status = check_variable(source, &o->declarations[i], err);
    }
    const plugin *p = source->plugin;
    for (size_t i = 0; i < p->export_count && status == JITSVC_OK; i++)
        if (!name_set_has(&o->names, p->exports[i]))
            status = source_error_not_exported(source, p->exports[i], err);
    for (size_t i = 0; i < source->text.file_count; i++)
        source->reads_block_registers |= strstr(source->text.files[i].text, "ctaid") != NULL;
    source->id = source_digest(source);
    return status == JITSVC_OK ? check_entry_returns(source, err) : status;
}

static jitsvc_status source_from_record(source_set *set, plugin_source *source, jitsvc_error *err)
{
    for (const source_record *r = set->records; r < set->records + set->record_count; r++)
        if (strcmp(r->plugin, source->plugin->name) == 0) {
            source->id = r->id;
            source->stateful = r->stateful;
            return add_constants(set, source, &r->constants, err);
        }
    return error_set(err, JITSVC_ERR_PLUGIN, "the bundle holds no code of %s",
                     source->plugin->name);
}

static const plugin_source *add_to_set(source_set *set, plugin_source *source)
{
    snprintf(source->tag, sizeof source->tag, "%.16s", digest_hex(source->id).text);
    return *PUSH(&set->memory, set->items, set->count) = source;
}

void source_set_expect(source_set *set, const plugin *p, const char *text)
{
    *PUSH(&set->memory, set->snippets, set->snippet_count) = (source_snippet){p, text};
}

jitsvc_status source_set_add(source_set *set, const plugin *p, const plugin_source **out,
                             jitsvc_error *err)
{
    *out = source_set_get(set, p);
    if (*out)
        return JITSVC_OK;
    plugin_source *source = arena_alloc(&set->memory, sizeof *source);
    source->plugin = p;
    source->required = arena_alloc(&set->memory, p->require_count * sizeof *source->required);
    jitsvc_status status = JITSVC_OK;
    for (size_t i = 0; i < p->require_count && status == JITSVC_OK; i++) {
        const plugin *required;
        status = registry_find(set->plugins, p->requires[i], p -> at, &required, err);
        if (status == JITSVC_OK)
            status = source_set_add(set, required, &source->required[i], err);
    }
    if (status == JITSVC_OK)
        status =
            set->records ? source_from_record(set, source, err) : read_source(set, source, err);
    if (status != JITSVC_OK)
        return status;
    *out = add_to_set(set, source);
    return JITSVC_OK;
}

const plugin_source *source_set_get(const source_set *set, const plugin *p)
{
    for (size_t i = 0; i < set->count; i++)
        if (set->items[i]->plugin == p)
            return set->items[i];
    return NULL;
}

const plugin_source *source_set_exporter(const source_set *set, const char *function)
{
    for (size_t i = 0; i < set->count; i++)
        if (source_exports(set->items[i], function))
            return set->items[i];
    return NULL;
}

static const plugin_source *find_or_copy(source_set *set, const plugin_source *changed)
{
    for (size_t i = 0; i < set->count; i++)
        if (digest_equal(set->items[i]->id, changed->id))
            return set->items[i];
    plugin_source *copy = arena_copy(&set->memory, changed, sizeof *changed);
    if (copy->macros)
        copy->macros = arena_copy(&set->memory, copy->macros,
                                  copy->plugin->param_count * sizeof *copy->macros);
    return add_to_set(set, copy);
}

const plugin_source *source_set_for_step(source_set *set, const plugin *service,
                                         const char *step_name, const param_value *params)
{
    plugin_source own = *source_set_get(set, service);
    for (size_t i = 0; i < service->param_count; i++)
        if (service->params[i].macro) {
            own.macros = params;
            hash_add_doubles(&own.id, params[i].numbers, 1);
        }
    if (service->kind == PLUGIN_PIXEL && source_has_variables(&own))
        hash_add_text(&own.id, step_name);
    return find_or_copy(set, &own);
}

const plugin_source *source_set_moved(source_set *set, const plugin_source *source, int axis,
                                      bool shifted, bool for_many)
{
    plugin_source moved = *source;
    moved.turned_axis = axis;
    moved.shifted = shifted;
    moved.for_many = for_many;
    if (axis > 0)
        hash_add_text(&moved.id, axis == 1 ? "y" : "z");
    if (shifted)
        hash_add_text(&moved.id, "shifted");
    if (for_many)
        hash_add_text(&moved.id, "many");
    return find_or_copy(set, &moved);
}

bool source_can_move_blocks(const plugin_source *source)
{
    const name_set *names = &source->text.outline.names;
    return !source->stateful && !source_has_variables(source) && !source->reads_block_registers &&
           source->plugin->require_count == 0 && !name_set_has(names, "group_index") &&
           !name_set_has(names, "this_grid");
}

void source_set_free(source_set *set)
{
    arena_free(&set->memory);
    set->snippets = NULL;
    set->items = NULL;
    set->snippet_count = set->count = 0;
}
