/* The manifests, copied out for a host program. */
#include "api/handles.h"
#include "plugin/manifest.h"
#include "plugin/param.h"

#include <stdlib.h>

typedef struct {
    jitsvc_catalog public;
    arena memory;
} catalog_store;

static const char *keep(arena *memory, const char *text)
{
    return arena_string(memory, text ? text : "");
}

/* Zeroed, so that the last is NULL. */
static void *list_of(arena *memory, size_t count)
{
    return arena_alloc(memory, (count + 1) * sizeof(void *));
}

static const jitsvc_param *copy_param(arena *memory, const param_spec *spec)
{
    const char **choices = list_of(memory, spec->choice_count);
    for (size_t i = 0; i < spec->choice_count; i++)
        choices[i] = keep(memory, spec->choices[i]);
    jitsvc_param param = {.name = keep(memory, spec->name),
                          .type = param_type_names[spec->type],
                          .help = keep(memory, spec->help),
                          .default_text =
                              spec->default_text ? keep(memory, spec->default_text) : NULL,
                          .min = spec->min,
                          .max = spec->max,
                          .choices = choices};
    return arena_copy(memory, &param, sizeof param);
}

static const char *const *buffer_names(arena *memory, const plugin *p, size_t first, size_t count)
{
    const char **names = list_of(memory, count);
    for (size_t i = 0; i < count; i++)
        names[i] = keep(memory, p->buffers[first + i].name);
    return names;
}

static const jitsvc_service *copy_service(arena *memory, const registry_entry *entry)
{
    static const plugin broken;
    const plugin *p = entry->loaded ? entry->loaded : &broken;
    const jitsvc_param **params = list_of(memory, p->param_count);
    for (size_t i = 0; i < p->param_count; i++)
        params[i] = copy_param(memory, &p->params[i]);
    jitsvc_service service = {.name = keep(memory, entry->name),
                              .kind = entry->loaded ? plugin_kind_names[p->kind] : "",
                              .description = keep(memory, p->description),
                              .problem = entry->loaded ? NULL : keep(memory, entry->problem),
                              .inputs = buffer_names(memory, p, 0, p->input_count),
                              .outputs = buffer_names(memory, p, p->input_count, p->output_count),
                              .params = params};
    return arena_copy(memory, &service, sizeof service);
}

static const jitsvc_constant *copy_constant(arena *memory, const constant_spec *spec)
{
    strbuf type = {0};
    constant_describe_type(spec, &type);
    jitsvc_constant constant = {keep(memory, spec->name), keep(memory, type.data),
                                keep(memory, spec->help), spec->bytes};
    strbuf_free(&type);
    return arena_copy(memory, &constant, sizeof constant);
}

static jitsvc_catalog copy_catalog(arena *memory, const registry *plugins)
{
    const jitsvc_service **services = NULL;
    const jitsvc_constant **constants = NULL;
    size_t count, service_count = 0, constant_count = 0;
    const registry_entry *entries = registry_entries(plugins, &count);
    for (size_t i = 0; i < count; i++) {
        if (entries[i].shadowed_by)
            continue;
        const plugin *p = entries[i].loaded;
        *PUSH(memory, services, service_count) = copy_service(memory, &entries[i]);
        for (size_t k = 0; p && k < p->constant_count; k++)
            *PUSH(memory, constants, constant_count) = copy_constant(memory, &p->constants[k]);
    }
    *PUSH(memory, services, service_count) = NULL;
    *PUSH(memory, constants, constant_count) = NULL;
    return (jitsvc_catalog){services, constants};
}

jitsvc_status jitsvc_catalog_get(jitsvc_runtime *runtime, jitsvc_catalog **out, jitsvc_error *err)
{
    if (out)
        *out = NULL;
    if (!runtime || !out)
        return API_NULL_ARGUMENT(err);
    jitsvc_status status = runtime_health(runtime, err);
    if (status != JITSVC_OK)
        return status;
    catalog_store *store = mem_alloc(sizeof *store);
    edition *e = edition_hold(runtime);
    store->public = copy_catalog(&store->memory, e->plugins);
    edition_release(e);
    *out = &store->public;
    return JITSVC_OK;
}

void jitsvc_catalog_free(jitsvc_catalog *catalog)
{
    if (catalog)
        arena_free(&((catalog_store *)catalog)->memory);
    free(catalog);
}
