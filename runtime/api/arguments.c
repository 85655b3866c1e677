#include "api/arguments.h"

#include <string.h>

enum { LARGEST_STRUCT_BYTES = 4096 };

jitsvc_status api_unknown_member(const char *name, jitsvc_error *err)
{
    return error_set(err, JITSVC_ERR_UNSUPPORTED,
                     "a %s sets a member that libjitsvc " JITSVC_VERSION " does not have", name);
}

jitsvc_status api_read_struct(const void *given, const char *name, void *out, size_t bytes,
                              jitsvc_error *err)
{
    if (!given) {
        memset(out, 0, bytes);
        return JITSVC_OK;
    }
    /* No struct has grown yet. Once one has, its earlier sizes must be accepted here too. None
     * may end in padding, where a new member would leave its size as it was. */
    size_t size = *(const size_t *)given;
    if (size < bytes || size > LARGEST_STRUCT_BYTES)
        return error_set(err, JITSVC_ERR_USAGE, "a %s has the size %zu, expected sizeof(%s), %zu",
                         name, size, name, bytes);
    for (size_t at = bytes; at < size; at++)
        if (((const char *)given)[at] != 0)
            return api_unknown_member(name, err);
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
