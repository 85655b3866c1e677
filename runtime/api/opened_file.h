/* Opening the files and bytes that a host program names. */
#ifndef API_OPENED_FILE_H
#define API_OPENED_FILE_H

#include "api/destination.h"
#include "api/runtime.h"

/* A jitsvc_read_options, worked out. */
typedef struct {
    read_options options;
    int64_t page; /* -1 for all */
    int device;
    bool colour_is_chosen; /* by a key or a pipeline, so a lost profile needs no warning */
    arena memory;
} file_reading;

/* `runtime` and `given` may be NULL. The caller frees `out->memory` whatever the result. */
jitsvc_status file_reading_from(jitsvc_runtime *runtime, const jitsvc_read_options *given,
                                file_reading *out, jitsvc_error *err);

typedef struct {
    image_reader *reader;
    stack_info stack; /* of the planes that are to be read */
    image_page page;
} opened_file;

/* Leaves it on its first plane. The caller closes `reader` whatever the result. */
jitsvc_status opened_file_open(const jitsvc_file *file, const file_reading *how, opened_file *out,
                               jitsvc_error *err);
/* Moves on to a later plane, which must be like the one before. */
jitsvc_status opened_file_seek(opened_file *source, int64_t plane, jitsvc_error *err);
result_form opened_file_form(const opened_file *source);

/* A file that lives in memory, so that every reader, writer and codec takes it as any other. */
jitsvc_status memory_file_open(const char *name, int *fd, jitsvc_error *err);

#endif
