#include "plugin/bare.h"

#include "base/file.h"
#include "jit/includes.h"
#include "plugin/manifest.h"

#include <string.h>

static size_t stem_bytes(const char *path)
{
    return strlen(path) - strlen(path_extension(path));
}

jitsvc_status bare_load(arena *memory, registry_entry *entry, const char *const *keys,
                        bool sanitize, jitsvc_error *err)
{
    infer_request request = {.dir = arena_take(memory, path_dir(entry->path)),
                             .source = path_name(entry->path),
                             .sanitize = sanitize};
    if (keys)
        memcpy((void *)request.keys, (const void *)keys, sizeof request.keys);
    manifest_origin origin = {.name = entry->name,
                              .path = infer_manifest_name(memory, entry->path)};
    inference made;
    ini_file file;
    jitsvc_error cause;
    jitsvc_status status = manifest_infer(memory, &request, &made, &cause);
    if (status == JITSVC_OK)
        status =
            ini_decode(memory, made.manifest, strlen(made.manifest), origin.path, &file, &cause);
    if (status == JITSVC_OK)
        status = manifest_read(memory, &file, &origin, &entry->loaded, &cause);
    entry->inferred = true;
    if (status == JITSVC_OK)
        return JITSVC_OK;
    entry->problem = arena_string(memory, cause.message);
    return error_set(err, status, "%s", cause.message);
}

static bool is_same_file(const char *path, const char *other)
{
    struct stat a, b;
    return stat(path, &a) == 0 && stat(other, &b) == 0 && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}

static bool has_own_manifest(const registry_entry *manifests, size_t count, const char *path)
{
    for (size_t i = 0; i < count; i++)
        if (stem_bytes(manifests[i].path) == stem_bytes(path) &&
            strncmp(manifests[i].path, path, stem_bytes(path)) == 0)
            return true;
    return false;
}

/* Each followed by a NUL. The shipped plugins use nothing but their own files, and are many. */
static void list_used_files(const registry_entry *manifests, size_t count, strbuf *paths)
{
    for (size_t i = 0; i < count; i++) {
        arena memory = {0};
        plugin_files unused;
        if (manifests[i].loaded && !manifests[i].is_shipped)
            includes_gather(&memory, manifests[i].loaded, NULL, &unused, paths, NULL);
        arena_free(&memory);
    }
}

void bare_drop_used(const registry_entry *manifests, size_t manifest_count, registry_entry *sources,
                    size_t *source_count)
{
    strbuf paths = {0};
    bool listed = false;
    size_t kept = 0;
    for (size_t i = 0; i < *source_count; i++) {
        if (has_own_manifest(manifests, manifest_count, sources[i].path))
            continue;
        if (!listed)
            list_used_files(manifests, manifest_count, &paths);
        listed = true;
        bool used = false;
        for (size_t at = 0; at < paths.size && !used; at += strlen(paths.data + at) + 1)
            used = text_same(path_extension(paths.data + at), ".cu") &&
                   is_same_file(paths.data + at, sources[i].path);
        if (!used)
            sources[kept++] = sources[i];
    }
    *source_count = kept;
    strbuf_free(&paths);
}
