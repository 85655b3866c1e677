/* Services from a .cu file that has no manifest. */
#ifndef PLUGIN_BARE_H
#define PLUGIN_BARE_H

#include "infer/infer.h"
#include "plugin/registry.h"

/* Fills in `entry`, which has its `name` and the source's `path`. `keys` is by infer_key, or NULL.
 * A failure is also kept as the entry's problem. */
jitsvc_status bare_load(arena *memory, registry_entry *entry, const char *const *keys,
                        bool sanitize, jitsvc_error *err);

/* Removes from `sources` those that one of the manifests uses, as its source or in an #include. */
void bare_drop_used(const registry_entry *manifests, size_t manifest_count, registry_entry *sources,
                    size_t *source_count);

#endif
