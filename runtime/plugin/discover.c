#include "plugin/discover.h"

#include "base/file.h"
#include "plugin/bare.h"
#include "plugin/manifest.h"
#include "plugin/shipped.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { MAX_FOLDER_DEPTH = 64 };

typedef struct {
    dev_t device;
    ino_t inode;
} folder_id;

typedef struct {
    arena *memory;
    discovery *out;
    registry_entry origin; /* fields shared by all entries of the current folder */
    folder_id *visited;
    size_t visited_count;
    registry_entry *sources; /* every .cu */
    size_t source_count;
} search;

static bool has_section(const ini_file *file, const char *const *types)
{
    for (size_t i = 0; i < file->section_count; i++)
        if (text_index(file->sections[i].type, types) >= 0)
            return true;
    return false;
}

/* Pipelines and other programs' settings may lie among plugins. A manifest with a mistake in it,
 * even in its [plugin] line, should still be reported as one. */
static bool is_meant_as_manifest(search *s, const ini_file *file, const char *path)
{
    static const char *const manifests[] = {"plugin", "param", "constant", "pass", NULL};
    static const char *const pipelines[] = {"pipeline", "step", "table", "constants", NULL};
    if (has_section(file, (const char *const[]){"plugin", NULL}))
        return true;
    const char *source =
        arena_format(s->memory, "%.*s.cu", (int)(path_extension(path) - path), path);
    return !has_section(file, pipelines) && (has_section(file, manifests) || file_exists(source));
}

static registry_entry *new_entry(search *s, const manifest_origin *origin)
{
    registry_entry *entry = PUSH(s->memory, s->out->entries, s->out->entry_count);
    *entry = s->origin;
    entry->name = origin->name;
    entry->path = origin->path;
    return entry;
}

/* `status` and `err` are the result of reading `file`. */
static void add_entry(search *s, const ini_file *file, const manifest_origin *origin,
                      jitsvc_status status, jitsvc_error *err)
{
    registry_entry *entry = new_entry(s, origin);
    if (status == JITSVC_OK)
        status = manifest_read(s->memory, file, origin, &entry->loaded, err);
    if (status != JITSVC_OK)
        entry->problem = arena_string(s->memory, err->message);
}

/* Most runs use a few of the many shipped plugins. One that can share no name with the others is
 * of no concern until it is asked for, so only its text is kept. */
static bool keep_unread(search *s, const manifest_origin *origin)
{
    strbuf text = {0};
    bool kept = text_read(origin->path, &text, NULL) == JITSVC_OK &&
                strstr(text.data, "[plugin]") && !strcasestr(text.data, "exports") &&
                !strcasestr(text.data, "constant");
    if (kept)
        new_entry(s, origin)->unread = arena_string(s->memory, text.data);
    strbuf_free(&text);
    return kept;
}

void discover_read_entry(arena *memory, registry_entry *entry)
{
    ini_file file;
    jitsvc_error err;
    manifest_origin origin = {.name = entry->name, .path = entry->path};
    if (ini_decode(memory, entry->unread, strlen(entry->unread), entry->path, &file, &err) !=
            JITSVC_OK ||
        manifest_read(memory, &file, &origin, &entry->loaded, &err) != JITSVC_OK)
        entry->problem = arena_string(memory, err.message);
    entry->unread = NULL;
}

static void add_file(search *s, const char *found_path)
{
    const char *path = arena_string(s->memory, found_path), *name = path_name(path);
    manifest_origin origin = {.name = arena_copy(s->memory, name, path_extension(path) - name),
                              .path = path};
    if (s->origin.is_shipped && keep_unread(s, &origin))
        return;
    ini_file file;
    jitsvc_error err;
    jitsvc_status status = ini_load(s->memory, path, &file, &err);
    if (is_meant_as_manifest(s, &file, path))
        add_entry(s, &file, &origin, status, &err);
}

static void add_source(search *s, const char *path)
{
    registry_entry *entry = PUSH(s->memory, s->sources, s->source_count);
    *entry = s->origin;
    entry->path = arena_string(s->memory, path);
    entry->name = text_label_of_file(s->memory, path_name(path));
}

/* They come after every manifest, so that none is shadowed by one. */
static void add_bare_sources(search *s, bool sanitize)
{
    bare_drop_used(s->out->entries, s->out->entry_count, s->sources, &s->source_count);
    for (size_t i = 0; i < s->source_count; i++) {
        bare_load(s->memory, &s->sources[i], NULL, sanitize, NULL);
        *PUSH(s->memory, s->out->entries, s->out->entry_count) = s->sources[i];
    }
}

static void add_text(search *s, const plugin_text *text)
{
    manifest_origin origin = {.name = arena_string(s->memory, text->name),
                              .path = arena_format(s->memory, "%s.ini", text->name),
                              .in_memory = true,
                              .source =
                                  text->source ? arena_string(s->memory, text->source) : NULL};
    ini_file file;
    jitsvc_error err;
    jitsvc_status status =
        ini_decode(s->memory, text->manifest, strlen(text->manifest), origin.path, &file, &err);
    add_entry(s, &file, &origin, status, &err);
}

/* A folder may be reached twice, through a link or by being named again. */
static bool first_visit(search *s, const struct stat *info)
{
    for (size_t i = 0; i < s->visited_count; i++)
        if (s->visited[i].device == info->st_dev && s->visited[i].inode == info->st_ino)
            return false;
    *PUSH(NULL, s->visited, s->visited_count) = (folder_id){info->st_dev, info->st_ino};
    return true;
}

static int may_matter(const struct dirent *entry)
{
    return entry->d_name[0] != '.' &&
           (entry->d_type != DT_REG || text_same(path_extension(entry->d_name), ".ini") ||
            strcmp(path_extension(entry->d_name), ".cu") == 0);
}

static int by_bytes(const struct dirent **a, const struct dirent **b)
{
    return strcmp((*a)->d_name, (*b)->d_name);
}

/* Returns false, with errno set, if the folder cannot be read. */
static bool search_folder(search *s, const char *dir, int depth)
{
    struct stat info;
    struct dirent **names;
    if (stat(dir, &info) != 0)
        return false;
    if (depth > MAX_FOLDER_DEPTH || !first_visit(s, &info))
        return true;
    int count = scandir(dir, &names, may_matter, by_bytes);
    if (count < 0)
        return false;
    for (int i = 0; i < count; i++) {
        char *path = path_join(dir, names[i]->d_name);
        info.st_mode = S_IFREG;
        bool found = names[i]->d_type == DT_REG || stat(path, &info) == 0;
        if (found && S_ISDIR(info.st_mode))
            search_folder(s, path, depth + 1);
        else if (found && S_ISREG(info.st_mode) && text_same(path_extension(path), ".ini"))
            add_file(s, path);
        else if (found && S_ISREG(info.st_mode) && strcmp(path_extension(path), ".cu") == 0)
            add_source(s, path);
        free(path);
        free(names[i]);
    }
    free(names);
    return true;
}

static bool search_root(search *s, const char *dir)
{
    if (!search_folder(s, dir, 0))
        return false;
    *PUSH(s->memory, s->out->dirs, s->out->dir_count) = arena_string(s->memory, dir);
    return true;
}

static void search_defaults(search *s)
{
    s->origin.by_default = true;
    for (const char *at = getenv("JITSVC_PLUGIN_PATH"); at && *at;) {
        const char *end = strchrnul(at, ':');
        search_root(s, arena_copy(s->memory, at, end - at));
        at = end + (*end != '\0');
    }
    char *shipped = shipped_plugin_dir();
    s->origin.is_shipped = true;
    if (shipped)
        search_root(s, shipped);
    free(shipped);
}

jitsvc_status discover_plugins(arena *memory, const registry_options *options, discovery *out,
                               jitsvc_error *err)
{
    *out = (discovery){0};
    search s = {.memory = memory, .out = out};
    jitsvc_status status = JITSVC_OK;
    for (size_t i = 0; i < options->text_count; i++)
        add_text(&s, &options->texts[i]);
    for (size_t i = 0; i < options->dir_count && status == JITSVC_OK; i++)
        if (!search_root(&s, options->dirs[i]))
            status = error_errno(err, "%s: cannot read the plugin folder", options->dirs[i]);
    if (status == JITSVC_OK && options->defaults)
        search_defaults(&s);
    if (status == JITSVC_OK)
        add_bare_sources(&s, options->sanitize);
    free(s.visited);
    return status;
}
