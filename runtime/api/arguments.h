/* Taking what a host program passes in, and answering it. */
#ifndef API_ARGUMENTS_H
#define API_ARGUMENTS_H

#include "base/text.h"

/* Copies a struct that starts with its size. One from a later release is taken if it leaves what is
 * new at zero. NULL counts as all zero. */
jitsvc_status api_read_struct(const void *given, const char *name, void *out, size_t bytes,
                              jitsvc_error *err);

jitsvc_status api_unknown_member(const char *name, jitsvc_error *err);
jitsvc_status api_null_argument(const char *function, jitsvc_error *err);
#define API_NULL_ARGUMENT(err) (api_null_argument(__func__, err), error_pass(JITSVC_ERR_USAGE))

/* The runtime's own functions may write to an error and then recover, so they get a private one. */
jitsvc_status api_answer(jitsvc_status status, const jitsvc_error *cause, jitsvc_error *err);

/* `texts` ends with NULL, or is NULL. */
text_list text_list_copy(arena *memory, const char *const *texts);

#endif
