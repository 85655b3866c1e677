#include "api/arguments.h"

#include "base/file.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LARGEST_STRUCT_BYTES = 4096 };

jitsvc_status api_read_struct(const void *given, const char *name, void *out, size_t bytes,
                              jitsvc_error *err)
{
    if (!given) {
        memset(out, 0, bytes);
        return JITSVC_OK;
    }
    /* No struct has grown yet. Once one has, its earlier sizes must be accepted here too. A
     * new member must lie beyond the old size, not in the padding that ends jitsvc_save_options. */
    size_t size = *(const size_t *)given;
    if (size < bytes || size > LARGEST_STRUCT_BYTES)
        return error_set(err, JITSVC_ERR_USAGE, "a %s has the size %zu, expected sizeof(%s), %zu",
                         name, size, name, bytes);
    for (size_t at = bytes; at < size; at++)
        if (((const char *)given)[at] != 0)
            return error_set(err, JITSVC_ERR_UNSUPPORTED,
                             "a %s sets a member that libjitsvc " JITSVC_VERSION " does not have",
                             name);
    memcpy(out, given, bytes);
    return JITSVC_OK;
}

jitsvc_status api_null_argument(const char *function, jitsvc_error *err)
{
    return error_set(err, JITSVC_ERR_USAGE, "%s: an argument that it needs is NULL", function);
}

jitsvc_status api_answer(jitsvc_status status, const jitsvc_error *cause, jitsvc_error *err)
{
    return status == JITSVC_OK ? status : error_set(err, status, "%s", cause->message);
}

text_list text_list_copy(arena *memory, const char *const *texts)
{
    text_list list = {0};
    for (; texts && *texts; texts++)
        *PUSH(memory, list.items, list.count) = arena_string(memory, *texts);
    return list;
}

const char *api_absolute_path(arena *memory, const char *path)
{
    char *here = getcwd(NULL, 0), *joined = path_join(here, path);
    const char *kept = arena_string(memory, joined);
    free(joined);
    free(here);
    return kept;
}
