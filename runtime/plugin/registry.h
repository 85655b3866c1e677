/* The plugins found in a list of folders. A broken manifest is remembered, not fatal: only a lookup
 * of that plugin fails. Any number of threads may read a registry. */
#ifndef PLUGIN_REGISTRY_H
#define PLUGIN_REGISTRY_H

#include "plugin/plugin.h"

typedef struct registry registry;

/* A plugin given as text. `source` may be NULL. */
typedef struct {
    const char *name, *manifest, *source;
} plugin_text;

typedef struct {
    const plugin_text *texts; /* these come first, */
    size_t text_count;
    const char *const *dirs; /* then these, */
    size_t dir_count;
    bool defaults; /* then JITSVC_PLUGIN_PATH and the shipped plugins */
    bool sanitize; /* for the manifests that are inferred: see infer_request */
} registry_options;

jitsvc_status registry_open(const registry_options *options, registry **out, jitsvc_error *err);
void registry_free(registry *plugins);
/* Infers a service from a source, under a name that ends in .cu. `keys` is by infer_key, or NULL.
 * No other thread may be using the registry. */
jitsvc_status registry_add_source(registry *plugins, const char *path, const char *const *keys,
                                  const plugin **out, jitsvc_error *err);

/* The plugin, with all that it requires present, sound and free of cycles. `asked_at` is where the
 * name was written. `gray` finds `grey` unless a plugin has that very name, and an unknown name
 * suggests the nearest. */
jitsvc_status registry_find(const registry *plugins, const char *name, place asked_at,
                            const plugin **out, jitsvc_error *err);
/* The one plugin that exports `function`. Two that do is an error that names both. */
jitsvc_status registry_find_export(const registry *plugins, const char *function, place asked_at,
                                   const plugin **out, jitsvc_error *err);
/* JITSVC_ERR_NOT_FOUND for an unknown name, cheaply when `err` is NULL. One that two manifests
 * declare is JITSVC_ERR_PLUGIN, naming both. */
jitsvc_status registry_find_constant(const registry *plugins, const char *name, place asked_at,
                                     const constant_spec **out, jitsvc_error *err);

/* A manifest that was found, or a source that none uses. */
typedef struct {
    const char *name, *path;
    const plugin *loaded;    /* NULL if it is broken, */
    const char *problem;     /* and then why */
    const char *shadowed_by; /* the path of an earlier one of the same name, or NULL */
    bool by_default;         /* from JITSVC_PLUGIN_PATH or shipped, not from `texts` or `dirs` */
    bool is_shipped;
    bool inferred; /* `path` is a source; with a problem it is not broken, just no service yet */
    const char *unread; /* the registry's own: the text of a manifest that nothing has asked for */
} registry_entry;

/* The first of that name, or NULL. */
const registry_entry *registry_entry_of(const registry *plugins, const char *name);

/* All of them, by name and then in the order of the search. */
const registry_entry *registry_entries(const registry *plugins, size_t *count);
/* The folders that were searched, in order. */
const char *const *registry_dirs(const registry *plugins, size_t *count);

#endif
