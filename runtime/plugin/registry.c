/* The registry holds every manifest that discovery found, sorted by name. Requirements are checked
 * on lookup: each required plugin must exist, have a valid manifest and not lead back to the one
 * that was asked for. */
#include "plugin/registry.h"

#include "base/file.h"
#include "base/strbuf.h"
#include "base/suggest.h"
#include "base/text.h"
#include "plugin/bare.h"
#include "plugin/discover.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

struct registry {
    arena memory;
    discovery found;       /* its entries sorted by name */
    const plugin **active; /* sound and not shadowed; it has all that export a name or a constant */
    size_t active_count;
    bool sanitize;
    pthread_mutex_t lock; /* for reading a manifest late, into `memory` and its entry */
};

/* This changes nothing that a caller has seen, so a registry that is const allows it. */
static const registry_entry *read_entry(const registry *plugins, size_t index)
{
    registry *r = (registry *)plugins;
    registry_entry *entry = &r->found.entries[index];
    pthread_mutex_lock(&r->lock);
    if (entry->unread)
        discover_read_entry(&r->memory, entry);
    pthread_mutex_unlock(&r->lock);
    return entry;
}

/* Insertion keeps the order of the search among equal names, which qsort() need not. */
static void sort_by_name(registry_entry *entries, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        registry_entry moved = entries[i];
        size_t at = i;
        for (; at > 0 && strcmp(entries[at - 1].name, moved.name) > 0; at--)
            entries[at] = entries[at - 1];
        entries[at] = moved;
    }
}

jitsvc_status registry_open(const registry_options *options, registry **out, jitsvc_error *err)
{
    registry *r = mem_alloc(sizeof *r);
    *out = NULL;
    r->sanitize = options->sanitize;
    pthread_mutex_init(&r->lock, NULL);
    jitsvc_status status = discover_plugins(&r->memory, options, &r->found, err);
    if (status != JITSVC_OK) {
        registry_free(r);
        return status;
    }
    registry_entry *entries = r->found.entries;
    sort_by_name(entries, r->found.entry_count);
    for (size_t i = 0, first = 0; i < r->found.entry_count; i++) {
        if (strcmp(entries[i].name, entries[first].name) != 0)
            first = i;
        if (first != i)
            entries[i].shadowed_by = entries[first].path;
        else if (entries[i].loaded)
            *PUSH(&r->memory, r->active, r->active_count) = entries[i].loaded;
    }
    *out = r;
    return JITSVC_OK;
}

void registry_free(registry *plugins)
{
    if (!plugins)
        return;
    pthread_mutex_destroy(&plugins->lock);
    arena_free(&plugins->memory);
    free(plugins);
}

const registry_entry *registry_entries(const registry *plugins, size_t *count)
{
    *count = plugins->found.entry_count;
    for (size_t i = 0; i < *count; i++)
        read_entry(plugins, i);
    return plugins->found.entries;
}

const registry_entry *registry_entry_of(const registry *plugins, const char *name)
{
    for (size_t i = 0; i < plugins->found.entry_count; i++)
        if (strcmp(plugins->found.entries[i].name, name) == 0)
            return read_entry(plugins, i);
    return NULL;
}

/* Steps that say the same of one source share a service, and so a compile. */
jitsvc_status registry_add_source(registry *plugins, const char *path, const char *const *keys,
                                  const plugin **out, jitsvc_error *err)
{
    arena *memory = &plugins->memory;
    const char *stem = text_label_of_file(memory, path_name(path));
    registry_entry made = {.path = arena_string(memory, path)};
    for (int n = 1;; n++) {
        made.name =
            n > 1 ? arena_format(memory, "%s-%d.cu", stem, n) : arena_format(memory, "%s.cu", stem);
        const registry_entry *other = registry_entry_of(plugins, made.name);
        if (other && strcmp(other->path, path) != 0)
            continue;
        jitsvc_status status = bare_load(memory, &made, keys, plugins->sanitize, err);
        *out = other ? other->loaded : made.loaded;
        if (status != JITSVC_OK ||
            (other && strcmp((*out)->manifest_text, made.loaded->manifest_text) == 0))
            return status;
        if (!other)
            break;
    }
    *PUSH(memory, plugins->found.entries, plugins->found.entry_count) = made;
    sort_by_name(plugins->found.entries, plugins->found.entry_count);
    return JITSVC_OK;
}

const char *const *registry_dirs(const registry *plugins, size_t *count)
{
    *count = plugins->found.dir_count;
    return plugins->found.dirs;
}

/* A name that nothing declares may be in a manifest that could not be read. */
static jitsvc_status mention_broken(const registry *r, const char *name, jitsvc_error *err)
{
    for (size_t i = 0; err && i < r->found.entry_count; i++) {
        const registry_entry *entry = read_entry(r, i);
        if (entry->problem && !entry->shadowed_by && !entry->inferred)
            return error_set(err, JITSVC_ERR_NOT_FOUND, "%s\n'%s' may be in this broken plugin: %s",
                             err->message, name, entry->problem);
    }
    return JITSVC_ERR_NOT_FOUND;
}

static jitsvc_status find_exporter(const registry *r, const char *function, place asked_at,
                                   const plugin **out, jitsvc_error *err)
{
    *out = NULL;
    for (size_t i = 0; i < r->active_count; i++) {
        const plugin *p = r->active[i];
        for (size_t k = 0; k < p->export_count; k++) {
            if (strcmp(p->exports[k], function) != 0)
                continue;
            if (*out)
                return error_at(err, JITSVC_ERR_PLUGIN, p->at,
                                "'%s' is exported here and by %s:%d, expected one export of a name",
                                function, (*out)->at.file, (*out)->at.line);
            *out = p;
        }
    }
    if (*out)
        return JITSVC_OK;
    suggestion near = {.wanted = function};
    for (size_t i = 0; err && i < r->active_count; i++)
        for (size_t k = 0; k < r->active[i]->export_count; k++)
            suggest_offer(&near, r->active[i]->exports[k]);
    error_write(err, JITSVC_ERR_NOT_FOUND, asked_at, "no plugin exports '%s'%s", function,
                suggest_text(&near));
    return mention_broken(r, function, err);
}

jitsvc_status registry_find_constant(const registry *plugins, const char *name, place asked_at,
                                     const constant_spec **out, jitsvc_error *err)
{
    const constant_spec *found = NULL;
    suggestion near = {.wanted = name};
    *out = NULL;
    for (size_t i = 0; i < plugins->active_count; i++) {
        const plugin *p = plugins->active[i];
        for (size_t k = 0; k < p->constant_count; k++) {
            if (err)
                suggest_offer(&near, p->constants[k].name);
            if (strcmp(p->constants[k].name, name) != 0)
                continue;
            if (found)
                return error_at(err, JITSVC_ERR_PLUGIN, p->constants[k].at,
                                "the constant '%s' is also declared at %s:%d, expected one "
                                "declaration: every plugin can read it",
                                name, found->at.file, found->at.line);
            found = &p->constants[k];
        }
    }
    *out = found;
    if (found)
        return JITSVC_OK;
    error_write(err, JITSVC_ERR_NOT_FOUND, asked_at, "unknown constant '%s'%s", name,
                near.offered > 0 ? suggest_text(&near) : ": no plugin's manifest has a [constant]");
    return mention_broken(plugins, name, err);
}

/* The plugins that led to the one being checked, innermost first. */
typedef struct chain {
    const plugin *link;
    const struct chain *asker;
} chain;

static void describe_cycle(const chain *from, const plugin *start, strbuf *out)
{
    if (from->link != start && from->asker)
        describe_cycle(from->asker, start, out);
    strbuf_printf(out, "%s -> ", from->link->name);
}

static jitsvc_status check_no_cycle(const plugin *p, const chain *dependents, jitsvc_error *err)
{
    for (const chain *at = dependents; at; at = at->asker) {
        if (at->link != p)
            continue;
        strbuf cycle = {0};
        describe_cycle(dependents, p, &cycle);
        error_write(err, JITSVC_ERR_PLUGIN, dependents->link->at,
                    "`requires` goes in a cycle: %s%s", strbuf_text(&cycle), p->name);
        strbuf_free(&cycle);
        return JITSVC_ERR_PLUGIN;
    }
    return JITSVC_OK;
}

static jitsvc_status check_shared_names(const registry *r, const plugin *p, jitsvc_error *err)
{
    const plugin *exporter;
    const constant_spec *constant;
    jitsvc_status status = JITSVC_OK;
    for (size_t i = 0; i < p->export_count && status == JITSVC_OK; i++)
        status = find_exporter(r, p->exports[i], p->at, &exporter, err);
    for (size_t i = 0; i < p->constant_count && status == JITSVC_OK; i++)
        status = registry_find_constant(r, p->constants[i].name, p->at, &constant, err);
    return status;
}

/* The entry of that very name, or else of another spelling; or the count of entries. */
static size_t index_of(const registry *r, const char *name)
{
    size_t count = r->found.entry_count, respelled = count;
    for (size_t i = 0; i < count; i++) {
        if (strcmp(r->found.entries[i].name, name) == 0)
            return i;
        if (respelled == count && text_respells(r->found.entries[i].name, name))
            respelled = i;
    }
    return respelled;
}

/* The shipped service that other tools know by `name`, or else `name`. It is only suggested, since
 * their parameters differ. */
static const char *shipped_name_for(const char *name)
{
    static const char *const names[][2] = {
        {"sharpen", "unsharp"}, {"gaussian", "blur"},    {"smooth", "blur"},
        {"denoise", "median"},  {"edges", "sobel"},      {"scale", "resize"},
        {"negate", "invert"},   {"thumbnail", "resize"}, {"brightness", "dim"},
        {"mirror", "flip"},     {"grayscale", "grey"},   {"composite", "overlay"}};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (text_same(name, names[i][0]))
            return names[i][1];
    return name;
}

static jitsvc_status find_entry(const registry *r, const char *name, place asked_at, bool required,
                                size_t *out, jitsvc_error *err)
{
    const registry_entry *entries = r->found.entries;
    *out = index_of(r, name);
    if (*out < r->found.entry_count)
        return read_entry(r, *out)->loaded
                   ? JITSVC_OK
                   : error_set(err, JITSVC_ERR_PLUGIN, "%s", entries[*out].problem);
    suggestion near = {.wanted = shipped_name_for(name)};
    for (size_t i = 0; i < r->found.entry_count; i++)
        if (!entries[i].shadowed_by)
            suggest_offer(&near, entries[i].name);
    const char *hint = suggest_text(&near);
    return error_at(err, JITSVC_ERR_NOT_FOUND, asked_at, "%s '%s'%s",
                    required ? "requires the unknown plugin" : "unknown service", name,
                    *hint ? hint : "; `jitsvc list` shows what there is");
}

/* `sound` has one element per entry, so that a plugin that many require is checked once. */
static jitsvc_status find_with_requirements(const registry *r, const char *name, place asked_at,
                                            const chain *dependents, bool *sound,
                                            const plugin **out, jitsvc_error *err)
{
    size_t index;
    jitsvc_status status = find_entry(r, name, asked_at, dependents != NULL, &index, err);
    if (status != JITSVC_OK)
        return status;
    const plugin *p = r->found.entries[index].loaded, *required;
    if (!sound[index])
        status = check_no_cycle(p, dependents, err);
    if (!sound[index] && status == JITSVC_OK)
        status = check_shared_names(r, p, err);
    for (size_t i = 0; !sound[index] && i < p->require_count && status == JITSVC_OK; i++)
        status = find_with_requirements(
            r, p->requires [i], p -> at, &(chain) { p, dependents }, sound, &required, err);
    sound[index] = status == JITSVC_OK;
    *out = sound[index] ? p : NULL;
    return status;
}

jitsvc_status registry_find(const registry *plugins, const char *name, place asked_at,
                            const plugin **out, jitsvc_error *err)
{
    bool *sound = mem_alloc(plugins->found.entry_count);
    *out = NULL;
    jitsvc_status status = find_with_requirements(plugins, name, asked_at, NULL, sound, out, err);
    free(sound);
    return status;
}

jitsvc_status registry_find_export(const registry *plugins, const char *function, place asked_at,
                                   const plugin **out, jitsvc_error *err)
{
    const plugin *exporter;
    *out = NULL;
    jitsvc_status status = find_exporter(plugins, function, asked_at, &exporter, err);
    return status == JITSVC_OK ? registry_find(plugins, exporter->name, asked_at, out, err)
                               : status;
}
