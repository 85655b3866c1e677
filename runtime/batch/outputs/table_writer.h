/* Writing a table or a report: a text file that appears whole, or else a stream. */
#ifndef BATCH_OUTPUTS_TABLE_WRITER_H
#define BATCH_OUTPUTS_TABLE_WRITER_H

#include "base/file.h"
#include "base/file_hash.h"
#include "batch/inputs/shard.h"
#include "batch/outputs/seal.h"

typedef struct {
    strbuf text;      /* the caller adds to this, and calls table_writer_flush() now and then */
    const char *path; /* NULL in one that was not opened, whose text stays in memory */
    staged_file file;
    int fd;
    seal seal;
    file_hash *hash; /* NULL for a file that gets no seal */
    uint64_t written_bytes;
    const char *tag;
    const reporter *warnings;
} table_writer;

/* "-" for standard output, a pipe or a device: what a rename would destroy. */
bool table_is_stream(const char *path);
/* Refuses to put text in place of an image, which a slip such as `--report *.tif` would ask for. */
jitsvc_status table_check_not_image(const char *path, const char *what, jitsvc_error *err);
/* Where a shard writes its part of `path`, which may be NULL. */
const char *table_shard_name(arena *a, shard part, const char *path);

/* `tag` is as for staged_open(). The caller calls table_writer_close() whatever the result. */
jitsvc_status table_writer_open(table_writer *out, const char *path, const char *tag,
                                jitsvc_error *err);
jitsvc_status table_writer_flush(table_writer *l, jitsvc_error *err);
/* Completes the file if `status` is JITSVC_OK, and otherwise removes it. */
jitsvc_status table_writer_close(table_writer *l, jitsvc_status status, bool sync,
                                 jitsvc_error *err);

/* Adds a CSV cell, in quotes where it needs them. */
void csv_add_cell(strbuf *out, const char *text);
/* Adds the titles of a column of `width` cells: the title itself, or title[0], title[1], ... */
void csv_add_titles(strbuf *out, const char *title, size_t width);

#endif
