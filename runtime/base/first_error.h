/* The first failure among the bodies of a parallel loop. */
#ifndef BASE_FIRST_ERROR_H
#define BASE_FIRST_ERROR_H

#include "base/error.h"

#include <stdatomic.h>

typedef struct {
    _Atomic jitsvc_status status;
    jitsvc_error *err; /* receives it; may be NULL */
} first_error;

static inline void first_error_note(first_error *first, const jitsvc_error *err)
{
    jitsvc_status none = JITSVC_OK;
    if (atomic_compare_exchange_strong(&first->status, &none, err->status) && first->err)
        *first->err = *err;
}

#endif
