/* What the formats' writers share. */
#ifndef FORMAT_WRITER_H
#define FORMAT_WRITER_H

#include "format/metadata/target.h"

#include <stdio.h>

struct image_writer {
    int fd;
    FILE *spool;       /* or NULL: holds the file until it is complete, where `fd` cannot seek */
    bool begun;        /* some bytes have been written */
    strbuf held;       /* until then, the file's start: a small file takes one system call */
    size_t first_held; /* the bytes before this one are still to come */
    char *path;
    write_options options; /* `page_count` is at least 1 */
    uint64_t size;         /* of the file so far */
    size_t pages_done;
    void *state; /* the format's own */

    /* The page being written. `source` is the caller's and `meta` may point into it, so only
     * begin() and encode() may read them. */
    arena page_memory;
    const image_meta *source; /* of the input's page; never NULL */
    image_meta allowed;       /* what `source` points to once the page is begun */
    image_meta meta;          /* what is kept of it; `meta.layout` is the page's, without a mask */
    placement place;
    const uint8_t *mask; /* or NULL: rows of whole bytes, whose bits are 0 where there is no data */
    bool masked;         /* it has one, even if that comes in chunks */
    int64_t strip_rows;  /* 0 leaves it to the format */
    uint64_t data_start; /* `size` after begin() */

    /* Of a page that comes in chunks. */
    chunk_grid grid; /* `levels` is 0 for any other page */
    layout given;    /* as the caller has it: with its mask */
};

/* A page is begin(), then encode() or the caller's stored data, then end(). Any may be NULL; a NULL
 * encode() stores the samples as they are. */
typedef struct writer_ops {
    size_t state_bytes; /* zeroed at the start */
    bool holds_masks;
    /* The codec of the stored data that it takes for such a page. */
    codec_id (*codec)(const image_writer *, const layout *, const image_meta *source);
    /* Whether that data has the horizontal predictor. May be NULL. */
    bool (*uses_predictor)(const image_writer *, dtype, const image_meta *source);
    jitsvc_status (*begin)(image_writer *, jitsvc_error *);
    /* May set `*strip_bytes`, for end(). */
    jitsvc_status (*encode)(image_writer *, const void *samples, const uint64_t **strip_bytes,
                            jitsvc_error *);
    jitsvc_status (*end)(image_writer *, const uint64_t *strip_bytes, jitsvc_error *);

    /* Changes the grid, which starts as one band, to the tiles or bands that it takes for such a
     * page. Between begin() and end(), its tiles then go to encode_chunk() or store_chunk(), and
     * its bands to encode_chunk(). A page that is one band goes to encode() instead. */
    void (*grid)(const image_writer *, const layout *, const image_meta *source, chunk_grid *);
    /* `mask` is NULL, or as the writer's but of just the chunk. */
    jitsvc_status (*encode_chunk)(image_writer *, chunk_id, const void *samples,
                                  const uint8_t *mask, jitsvc_error *);
    jitsvc_status (*store_chunk)(image_writer *, chunk_id, int plane, byte_span encoded,
                                 jitsvc_error *);

    jitsvc_status (*finish)(image_writer *, jitsvc_error *);
    void (*close)(image_writer *);
} writer_ops;

static inline const writer_ops *writer_ops_of(const image_writer *writer)
{
    return image_format_info(writer->options.format)->writer;
}

/* Fails unless the format can hold such a page, which has no mask. */
jitsvc_status writer_check_layout(const image_writer *writer, const layout *l, jitsvc_error *err);

/* All of a file's bytes go through this. Only its head may be written out of order. */
jitsvc_status writer_put(image_writer *writer, const void *data, size_t bytes, uint64_t offset,
                         jitsvc_error *err);
/* Once the last has been put. */
jitsvc_status writer_flush(image_writer *writer, jitsvc_error *err);

/* How many levels the options give a page of these tiles. */
int writer_level_count(const image_writer *writer, const layout *l, chunking tiles);
/* Bands of a few megabytes, whose height is a multiple of `rows`. */
chunking writer_bands(const layout *l, int64_t rows);
/* The grid() of a format that takes bands of any height. */
void writer_takes_bands(const image_writer *writer, const layout *l, const image_meta *source,
                        chunk_grid *grid);
/* The pixels that a chunk of the page being written has. */
pixel_box writer_chunk_box(const image_writer *writer, chunk_id id);

/* For a format that takes the last of two or four channels for alpha, and no other. */
jitsvc_status writer_check_alpha(image_writer *writer, jitsvc_error *err);

/* The page being written, as a destination for metadata. */
meta_target writer_target(image_writer *writer);

#endif
