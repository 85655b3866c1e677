#include "batch/inputs/inputs.h"

#include "base/file.h"
#include "base/text.h"
#include "batch/files/paths.h"
#include "batch/files/walk.h"
#include "format/folder.h"
#include "plan/plan.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define ROOT_UNSET UINT32_MAX

typedef struct {
    input_list *list;
    const batch_options *options;
    const reporter *warnings;
    const atomic_int *stop;
    const char *pattern; /* of the search in hand */
    size_t root_bytes;   /* of the paths that it finds */
} collector;

/* `name` is the part of `path` below its root. */
static bool is_excluded(const batch_options *options, const char *path, const char *name)
{
    for (size_t i = 0; i < options->exclude_count; i++) {
        const char *glob = options->excludes[i];
        bool is_path = strcspn(glob, "/") + 1 < strlen(glob);
        if (walk_matches_within(glob, name) || (is_path && walk_matches_start(glob, path)))
            return true;
    }
    return false;
}

/* Downloads, copies and editors write under these names and then rename. A pattern that spells one
 * out asks for such files. */
static bool is_temporary(const char *name, const char *pattern)
{
    static const char *const globs[] = {".[!.]*",     "*~",     "*.crdownload", "*.download",
                                        "*.filepart", "*.part", "*.partial",    "*.[Tt][Mm][Pp]",
                                        "*.temp"};
    for (size_t i = 0; i < COUNT_OF(globs); i++)
        if (walk_matches_within(globs[i], name) && !walk_matches_within(globs[i], pattern))
            return true;
    return false;
}

static bool excludes_found(void *user, const char *path)
{
    const collector *c = user;
    const char *name = path + c->root_bytes;
    return is_excluded(c->options, path, name) ||
           (c->options->watching && is_temporary(name, c->pattern));
}

/* An image in a format that cannot be read must fail by name, not pass for a note. */
static bool is_named_like_image(const char *path)
{
    // clang-format off
    static const char *const unread[] = {
        ".apng", ".cur", ".dds", ".ico", ".jph", ".jxl", ".jxr", ".mpo", ".pcx", ".psb", ".psd",
        ".qoi", ".ras", ".sgi", ".tga", ".wdp", ".xbm", ".xcf", ".xpm",
        ".cin", ".dpx", ".exr", ".hdr", ".pfm",
        ".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dng", ".iiq", ".nef", ".nrw", ".orf", ".pef",
        ".raf", ".rw2", ".srw", ".x3f",
        ".czi", ".dcm", ".dicom", ".dm3", ".dm4", ".fit", ".fits", ".fts", ".ims", ".lif", ".lsm",
        ".mrc", ".mrcs", ".nd2", ".ndpi", ".nii", ".nrrd", ".oib", ".oir", ".svs", ".vsi", ".zvi",
        NULL};
    // clang-format on
    if (text_starts_with(path_name(path), "._")) /* macOS keeps a file's attributes in these */
        return false;
    return image_format_of_name(path) != FORMAT_NONE ||
           text_index(path_extension(path), unread) >= 0;
}

static batch_input *add_input(input_list *list, const char *path, int error)
{
    batch_input *input = PUSH(NULL, list->all, list->count);
    input->path = arena_string(&list->memory, path);
    input->root = ROOT_UNSET;
    if (error) {
        input->state = INPUT_FAILED;
        input->error = arena_format(&list->memory, "%s: %s", *path ? path : "''", strerror(error));
    }
    return input;
}

static void add_found(void *user, const walk_entry *entry)
{
    collector *c = user;
    batch_input *input = add_input(c->list, entry->path, entry->error);
    input->name = input->path + c->root_bytes;
    input->root = c->list->root_count - 1;
    input->found = true;
    input->is_link = entry->is_link;
    input->is_store = entry->is_store;
    bool unread_folder = entry->error && !entry->is_link;
    if (entry->is_special || (entry->is_store && folder_is_coordinate(input->path)) ||
        !(unread_folder || entry->is_store || is_named_like_image(input->path) ||
          file_starts_like_image(input->path)))
        input->state = INPUT_NOT_IMAGE;
}

static int compare_paths(const void *a, const void *b)
{
    return strcmp(((const batch_input *)a)->path, ((const batch_input *)b)->path);
}

static uint32_t add_root(input_list *list, const char *dir)
{
    char *real = path_real(dir);
    PUSH(&list->memory, list->roots, list->root_count)->real = arena_string(&list->memory, real);
    free(real);
    return list->root_count - 1;
}

/* Returns whether it found anything. */
static bool search(collector *c, const char *dir, const char *pattern)
{
    input_list *list = c->list;
    size_t first = list->count;
    add_root(list, dir);
    c->pattern = pattern;
    c->root_bytes = strlen(dir);
    walk_within(dir, pattern, &(walk_visitor){add_found, c},
                &(walk_limits){excludes_found, c->stop});
    if (list->count > first)
        qsort(list->all + first, list->count - first, sizeof *list->all, compare_paths);
    return list->count > first;
}

/* Neither the first `plain_bytes` nor a name that exists are ever taken for a glob. */
static void add_argument(collector *c, const char *path, size_t plain_bytes)
{
    struct stat info;
    bool is_link = false;
    int error = lstat(path, &info) == 0 ? 0 : errno;
    if (!error && (is_link = S_ISLNK(info.st_mode)))
        error = stat(path, &info) == 0 ? 0 : errno;

    if (!error && S_ISDIR(info.st_mode) && folder_is_image(path)) {
        char *name = mem_string(path); /* a shell completes it with a slash */
        for (size_t end = strlen(name); end > 1 && name[end - 1] == '/'; end--)
            name[end - 1] = '\0';
        add_input(c->list, name, 0)->is_link = lstat(name, &info) == 0 && S_ISLNK(info.st_mode);
        free(name);
    } else if (!error && S_ISDIR(info.st_mode)) {
        char *dir = mem_format("%s%s", path, path[strlen(path) - 1] == '/' ? "" : "/");
        search(c, dir, "");
        free(dir);
    } else if (error && walk_has_wildcard(path + plain_bytes)) {
        size_t fixed = walk_fixed_bytes(path, plain_bytes);
        char *dir = mem_format("%.*s", (int)fixed, path);
        if (!search(c, dir, path + fixed) && !*c->stop)
            report_warning(c->warnings, "%s: matches no file", path);
        free(dir);
    } else {
        add_input(c->list, path, error)->is_link = is_link;
    }
}

static void add_pipeline_inputs(collector *c, const pipeline_paths *paths)
{
    char *prefix = path_join(paths->dir, "");
    for (size_t i = 0; i < paths->input_count; i++) {
        char *path = path_join(paths->dir, paths->inputs[i]);
        add_argument(c, path, strlen(path) - strlen(paths->inputs[i]));
        free(path);
    }
    c->list->prefix = arena_string(&c->list->memory, prefix);
    free(prefix);
}

/* The deepest folder that holds every named file; NULL without any. */
static char *common_folder(const input_list *list, const char *cwd)
{
    char *common = NULL;
    for (size_t i = 0; i < list->count; i++) {
        if (list->all[i].found)
            continue;
        char *path = path_absolute(cwd, list->all[i].path);
        if (!common)
            common = path_dir(path);
        while (!path_below(common, path)) {
            char *parent = path_dir(common);
            free(common);
            common = parent;
        }
        free(path);
    }
    return common;
}

static jitsvc_status name_below(input_list *list, batch_input *input, const char *cwd,
                                const char *root, jitsvc_error *err)
{
    char *path = path_absolute(cwd, input->path);
    const char *name = path_below(root, path);
    if (!name) { /* one of the two may be spelled through a link */
        free(path);
        path = path_join(path_real_folder(&list->folders, input->path), path_name(input->path));
        name = path_below(list->roots[input->root].real, path);
    }
    if (name) {
        size_t bytes = strlen(name), whole = strlen(input->path);
        bool is_tail = bytes <= whole && strcmp(input->path + whole - bytes, name) == 0;
        input->name = is_tail ? input->path + whole - bytes : arena_string(&list->memory, name);
    }
    free(path);
    return name ? JITSVC_OK
                : error_set(err, JITSVC_ERR_USAGE, "%s: is not under --root %s", input->path, root);
}

static jitsvc_status assign_roots(input_list *list, const char *chosen, jitsvc_error *err)
{
    char *cwd = path_real(".");
    char *root = chosen ? path_absolute(cwd, chosen) : common_folder(list, cwd);
    uint32_t index = root ? add_root(list, root) : ROOT_UNSET;
    jitsvc_status status = JITSVC_OK;
    for (size_t i = 0; root && i < list->count && status == JITSVC_OK; i++) {
        batch_input *input = &list->all[i];
        if (chosen || !input->found) {
            input->root = index;
            status = name_below(list, input, cwd, root, err);
        }
    }
    free(root);
    free(cwd);
    return status;
}

static size_t count_linked_folders(const char *path)
{
    size_t count = 0;
    char *prefix = mem_string(path);
    for (char *slash; (slash = strrchr(prefix, '/'));) {
        struct stat info;
        *slash = '\0';
        count += lstat(prefix, &info) == 0 && S_ISLNK(info.st_mode);
    }
    free(prefix);
    return count;
}

static bool has_fewer_links(const char *path, const char *other)
{
    return strcmp(path, other) != 0 && count_linked_folders(path) < count_linked_folders(other);
}

/* Arguments may overlap; a file is still one input, under its path with the fewest links. */
static void drop_repeats(input_list *list)
{
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++) {
        digest identity = path_identity(&list->folders, list->all[i].path);
        size_t earlier = map_get(&list->by_identity, identity);
        if (earlier == MAP_MISSING) {
            map_put(&list->by_identity, identity, kept);
            list->all[kept++] = list->all[i];
        } else if (has_fewer_links(list->all[i].path, list->all[earlier].path)) {
            list->all[earlier] = list->all[i];
        }
    }
    list->count = kept;
}

/* A named file has no root until all are known, so it is excluded last. */
static void drop_excluded(input_list *list, const batch_options *options)
{
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++)
        if (!is_excluded(options, list->all[i].path, list->all[i].name))
            list->all[kept++] = list->all[i];
    if (kept == list->count)
        return;
    list->count = kept;
    map_free(&list->by_identity);
    drop_repeats(list);
}

jitsvc_status inputs_find(const batch_options *options, const batch_job *from, const strbuf *listed,
                          const reporter *warnings, const atomic_int *stop, input_list *out,
                          jitsvc_error *err)
{
    *out = (input_list){.prefix = "", .piped = options->piped_input};
    collector c = {.list = out, .options = options, .warnings = warnings, .stop = stop};
    for (size_t i = 0; i < options->input_count && !*stop; i++)
        add_argument(&c, options->inputs[i], 0);
    for (size_t at = 0; at < listed->size && !*stop; at += strlen(listed->data + at) + 1)
        if (listed->data[at])
            add_argument(&c, listed->data + at, strlen(listed->data + at));
    if (!options->input_count && !options->list_file) {
        if (from->paths->input_count)
            add_pipeline_inputs(&c, from->paths);
        else if (from->plan->keys.unread) /* it runs once, and its code names the result */
            add_argument(&c,
                         options->bundle_file ? options->bundle_file
                                              : from->plan->steps[0].service->source_path,
                         0);
        else
            return error_set(err, JITSVC_ERR_USAGE,
                             "nothing to read: expected a file, a folder, a glob or --list");
    }
    if (*stop)
        return error_set(err, JITSVC_ERR_IO, "interrupted while listing the inputs");
    drop_repeats(out);
    jitsvc_status status = assign_roots(out, options->root, err);
    if (status == JITSVC_OK)
        drop_excluded(out, options);
    return status;
}

void inputs_free(input_list *list)
{
    free(list->all);
    map_free(&list->by_identity);
    folder_cache_free(&list->folders);
    arena_free(&list->memory);
    *list = (input_list){0};
}

const char *inputs_spelling(const input_list *list, const batch_input *input)
{
    if (list->piped)
        return "stdin";
    size_t bytes = strlen(list->prefix);
    return input->path + (strncmp(input->path, list->prefix, bytes) == 0 ? bytes : 0);
}
