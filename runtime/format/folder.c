#include "format/folder.h"

#include "base/bytes.h"
#include "base/strbuf.h"
#include "base/text.h"
#include "format/zarr/store.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

bool folder_is_image(const char *path)
{
    const int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return false;
    zarr_node node = {0};
    const bool is_image = zarr_is_node(fd) && (zarr_node_read(fd, "", &node, NULL) != JITSVC_OK ||
                                               node.array || zarr_node_multiscale(&node));
    zarr_node_free(&node);
    close(fd);
    return is_image;
}

bool folder_is_coordinate(const char *path)
{
    char *key = mem_format("%s/", path);
    zarr_node node;
    zarr_node_read(AT_FDCWD, key, &node, NULL);
    const json_t *names = node.version == 3 ? json_object_get(node.array, "dimension_names")
                                            : json_object_get(node.attributes, "_ARRAY_DIMENSIONS");
    const size_t rank = json_array_size(json_object_get(node.array, "shape"));
    const bool is = rank == 1 ? !strcmp(zarr_text(json_array_get(names, 0)), path_name(path))
                              : rank == 0 && json_object_get(node.attributes, "crs_wkt");
    zarr_node_free(&node);
    free(key);
    return is;
}

bool folder_is_metadata(const char *name)
{
    return word_listed(" zarr.json .zgroup .zattrs .zmetadata ", name, strlen(name));
}

static bool hash_content(int folder, const char *name, uint64_t bytes, digest *sum)
{
    enum { PIECE_BYTES = 64 << 10 };
    char *piece = mem_alloc(PIECE_BYTES);
    const int fd = openat(folder, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    bool readable = fd >= 0;
    for (uint64_t at = 0; readable && at < bytes; at += PIECE_BYTES) {
        const size_t count = smaller(PIECE_BYTES, bytes - at);
        readable = fd_read_at(fd, name, piece, count, at, NULL) == JITSVC_OK;
        hash_add(sum, piece, count);
    }
    if (fd >= 0)
        close(fd);
    free(piece);
    return readable;
}

/* `where` stands for the folder's path within the store. Links are followed only to files. */
static void add_folder(int parent, const char *name, digest where, folder_sum *sum)
{
    const int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *dir = fd < 0 ? NULL : fdopendir(fd);
    if (!dir) {
        sum->hashed = false;
        return;
    }
    for (const struct dirent *entry; (entry = readdir(dir));) {
        const char *leaf = entry->d_name;
        struct stat info;
        if (!strcmp(leaf, ".") || !strcmp(leaf, "..") || text_starts_with(leaf, ".jitsvc") ||
            fstatat(fd, leaf, &info, AT_SYMLINK_NOFOLLOW) != 0)
            continue;
        digest key = where;
        hash_add_text(&key, leaf);
        if (S_ISDIR(info.st_mode))
            add_folder(fd, leaf, key, sum);
        if ((S_ISLNK(info.st_mode) && fstatat(fd, leaf, &info, 0) != 0) || !S_ISREG(info.st_mode))
            continue;
        digest version = key;
        hash_add_integer(&version, info.st_size, 8);
        hash_add_integer(&version, info.st_mtim.tv_sec, 8);
        hash_add_integer(&version, info.st_mtim.tv_nsec, 4);
        sum->bytes += info.st_size;
        sum->version ^= version.low;
        sum->hashed = sum->hashed && hash_content(fd, leaf, info.st_size, &key);
        if (sum->hashed)
            sum->hash = (digest){sum->hash.low ^ key.low, sum->hash.high ^ key.high};
    }
    closedir(dir);
}

folder_sum folder_sum_up(int parent, const char *name, bool hashed)
{
    folder_sum sum = {.hashed = hashed};
    add_folder(parent, name, (digest){0}, &sum);
    return sum;
}

static bool is_chunk_key(const char *path)
{
    return !path[strspn(path, "c./0123456789")];
}

/* Whether a path within a store is a chunk's, or leads to some. */
static bool is_of_pixels(const zarr_node *node, const char *path)
{
    const json_t *levels = json_object_get(zarr_node_multiscale(node), "datasets");
    bool found = node->array && is_chunk_key(path);
    for (size_t i = 0; i < json_array_size(levels) && !node->array; i++) {
        const char *level = zarr_member_text(json_array_get(levels, i), "path");
        const size_t shared = smaller(strlen(level), strlen(path));
        const char *rest = level[shared] ? level + shared : path + shared;
        found |= strncmp(level, path, shared) == 0 && (!*rest || *rest == '/') &&
                 is_chunk_key(path + shared);
    }
    return found;
}

/* Looks in a folder for what is neither the description nor the pixels of the store `node`, or with
 * NULL for anything. Hidden files count as description, but hidden folders do not. `path` is the
 * folder's within the store, and becomes that of what is found. Closes `dir`. */
static bool holds_more(const zarr_node *node, DIR *dir, strbuf *path)
{
    const size_t start = path->size;
    bool found = false;
    for (const struct dirent *entry; !found && (entry = readdir(dir));) {
        const char *name = entry->d_name;
        if (!strcmp(name, ".") || !strcmp(name, "..") ||
            (node && text_starts_with(name, ".jitsvc")))
            continue;
        strbuf_truncate(path, start);
        strbuf_printf(path, "%s%s", start ? "/" : "", name);
        const int fd =
            entry->d_type == DT_REG
                ? -1
                : openat(dirfd(dir), name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        DIR *inner = fd < 0 ? NULL : fdopendir(fd);
        const bool describes = !inner && (*name == '.' || folder_is_metadata(name));
        found = !node || !(describes || is_of_pixels(node, path->data));
        if (inner && found)
            closedir(inner);
        else if (inner)
            found = holds_more(node, inner, path);
    }
    closedir(dir);
    return found;
}

/* Replacing a folder deletes all that is in it, and people keep labels and tables inside an image.
 * A file that merely has the name of a store's description is no reason to delete anything. */
jitsvc_status image_check_replaceable(const char *path, jitsvc_error *err)
{
    if (access(path, F_OK) != 0)
        return JITSVC_OK;
    DIR *dir = opendir(path);
    zarr_node node = {0};
    const bool sound = dir && zarr_node_read(dirfd(dir), "", &node, NULL) == JITSVC_OK &&
                       (json_object_get(node.array, "zarr_format") || zarr_node_multiscale(&node));
    strbuf more = {0};
    const bool refused = !dir || holds_more(sound ? &node : NULL, dir, &more);
    jitsvc_status status = JITSVC_OK;
    if (refused && sound)
        status = error_set(err, JITSVC_ERR_IO,
                           "%s: holds '%s' beside its pixels, so it is not replaced; move that "
                           "out, or write elsewhere",
                           path, more.data);
    else if (refused)
        status = error_set(err, JITSVC_ERR_IO,
                           "%s: exists and is not a Zarr array or image, so it is not replaced; "
                           "remove it, or write elsewhere",
                           path);
    strbuf_free(&more);
    zarr_node_free(&node);
    return status;
}

jitsvc_status image_stage(staged_file *file, const char *path, image_format format, const char *tag,
                          jitsvc_error *err)
{
    if (!image_format_info(format)->probe_folder)
        return staged_open(file, path, tag, err);
    *file = (staged_file){0};
    jitsvc_status status = image_check_replaceable(path, err);
    if (status == JITSVC_OK)
        status = staged_open(file, path, tag, err); /* for its name, and the folders above it */
    if (status != JITSVC_OK)
        return status;
    close(file->fd);
    file->is_folder = true;
    file->fd = unlink(file->temporary_path) == 0 && mkdir(file->temporary_path, 0777) == 0
                   ? open(file->temporary_path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)
                   : -1;
    if (file->fd < 0) {
        status = error_errno(err, "%s: cannot write", path);
        staged_abort(file);
    }
    return status;
}

jitsvc_status image_commit(staged_file *file, bool sync, jitsvc_error *err)
{
    jitsvc_status status = file->is_folder ? image_check_replaceable(file->path, err) : JITSVC_OK;
    if (status == JITSVC_OK)
        return staged_commit(file, sync, err);
    staged_abort(file);
    return status;
}
