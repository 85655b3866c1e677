#include "batch/walk.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

typedef struct ancestor {
    const struct ancestor *parent;
    dev_t device;
    ino_t inode;
} ancestor;

typedef struct {
    strbuf path;
    const walk_visitor *visitor;
} walker;

static void walk_folder(walker *w, const char *pattern, const ancestor *parent);

static void visit(walker *w, walk_entry entry)
{
    entry.path = w->path.size ? w->path.data : ".";
    w->visitor->found(w->visitor->user, &entry);
}

static bool is_left_out(const char *name)
{
    return strcmp(name, ".") == 0 || strcmp(name, "..") == 0 || strcmp(name, ".jitsvc") == 0 ||
           text_starts_with(name, ".jitsvc-");
}

/* Goes on from the entry `name`, of which `type` is what readdir() knew. */
static void walk_into(walker *w, const char *name, unsigned char type, const char *rest,
                      const ancestor *parent)
{
    size_t before = w->path.size;
    strbuf_puts(&w->path, name);
    struct stat info;
    if (type == DT_UNKNOWN && lstat(w->path.data, &info) == 0)
        type = IFTODT(info.st_mode);
    walk_entry entry = {.is_link = type == DT_LNK};
    if (entry.is_link && stat(w->path.data, &info) == 0)
        type = IFTODT(info.st_mode);
    else if (entry.is_link)
        entry.error = errno;
    entry.is_special = type != DT_REG && !entry.error;

    if (type == DT_DIR) {
        strbuf_puts(&w->path, "/");
        walk_folder(w, rest, parent);
    } else if (type != DT_UNKNOWN && !*rest) {
        visit(w, entry);
    }
    strbuf_truncate(&w->path, before);
}

static bool may_be_folder(unsigned char type)
{
    return type == DT_DIR || type == DT_LNK || type == DT_UNKNOWN;
}

static void match_entries(walker *w, DIR *dir, const char *pattern, const ancestor *self)
{
    bool any_depth = false;
    for (; text_starts_with(pattern, "**/"); pattern += 2 + strspn(pattern + 2, "/"))
        any_depth = true;
    const char *end = strchrnul(pattern, '/'), *rest = end + strspn(end, "/");
    char *part = mem_format("%.*s", (int)(end - pattern), pattern);
    char *deeper = mem_format("**/%s", pattern);
    if (strcmp(part, ".") == 0 || strcmp(part, "..") == 0)
        walk_into(w, part, DT_DIR, rest, NULL);
    for (const struct dirent *entry; (entry = readdir(dir));) {
        const char *name = entry->d_name;
        if (is_left_out(name))
            continue;
        bool matches = !*part || strcmp(part, name) == 0 || fnmatch(part, name, FNM_PERIOD) == 0;
        if (matches)
            walk_into(w, name, entry->d_type, rest, self);
        bool all_visited = matches && !*rest;
        if (any_depth && !all_visited && *name != '.' && may_be_folder(entry->d_type))
            walk_into(w, name, entry->d_type, deeper, self);
    }
    free(deeper);
    free(part);
}

static void walk_folder(walker *w, const char *pattern, const ancestor *parent)
{
    DIR *dir = opendir(w->path.size ? w->path.data : ".");
    struct stat info;
    if (!dir || fstat(dirfd(dir), &info) != 0) {
        if (errno != ENOENT)
            visit(w, (walk_entry){.error = errno});
    } else {
        const ancestor self = {parent, info.st_dev, info.st_ino}, *same = parent;
        while (same && (same->device != self.device || same->inode != self.inode))
            same = same->parent;
        if (!same)
            match_entries(w, dir, pattern, &self);
    }
    if (dir)
        closedir(dir);
}

void walk(const char *dir, const char *pattern, const walk_visitor *visitor)
{
    walker w = {.visitor = visitor};
    strbuf_puts(&w.path, dir);
    walk_folder(&w, pattern, NULL);
    strbuf_free(&w.path);
}

bool walk_has_wildcard(const char *text)
{
    return strpbrk(text, "*?[") != NULL;
}

size_t walk_fixed_bytes(const char *glob, size_t known)
{
    for (const char *slash; (slash = strchr(glob + known, '/'));) {
        char *prefix = mem_format("%.*s", (int)(slash - glob + 1), glob);
        bool fixed = !walk_has_wildcard(prefix + known) || dir_exists(prefix);
        free(prefix);
        if (!fixed)
            break;
        known = slash - glob + 1;
    }
    return known;
}
