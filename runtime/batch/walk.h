/* Finding the files in a folder, or those that a glob matches. */
#ifndef BATCH_WALK_H
#define BATCH_WALK_H

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    const char *path;
    int error;       /* errno for a folder that cannot be read or a link that leads nowhere */
    bool is_link;    /* a symbolic one */
    bool is_special; /* a pipe, socket or device */
} walk_entry;

typedef struct {
    void (*found)(void *user, const walk_entry *entry);
    void *user;
} walk_visitor;

/* Visits, in no order, what `pattern` matches under `dir` ("", or ending in a slash). A folder that
 * matches stands for all that is under it, so "" matches everything. Links are followed, but not in
 * circles; the program's own state and temporary files are never visited. */
void walk(const char *dir, const char *pattern, const walk_visitor *visitor);

/* How much of `glob` is its fixed part: the folders before the first wildcard, the last slash
 * included. The first `known` bytes, and folders that exist as spelled, hold no wildcard. */
size_t walk_fixed_bytes(const char *glob, size_t known);
bool walk_has_wildcard(const char *text);

#endif
