/* Image and array files. Samples are in host byte order, dense
 * and interleaved. A reader or writer is for one thread at a time; errors name the file. */
#ifndef FORMAT_FORMAT_H
#define FORMAT_FORMAT_H

#include "array/placement.h"
#include "array/region.h"
#include "base/error.h"
#include "base/file_hash.h"
#include "codec/stored.h"

typedef enum {
    FORMAT_NONE,
    FORMAT_TIFF,
    FORMAT_PNG,
    FORMAT_JPEG,
    FORMAT_NPY,
    FORMAT_WEBP,
    FORMAT_AVIF,
    FORMAT_HEIC,
    FORMAT_JPEG2000,
    FORMAT_GIF,
    FORMAT_BMP,
    FORMAT_PNM,
    FORMAT_ZARR,
    FORMAT_COUNT
} image_format;

typedef enum {
    COMPRESS_NONE,
    COMPRESS_DEFLATE,
    COMPRESS_LZW,
    COMPRESS_ZSTD,
    COMPRESS_PACKBITS,
    COMPRESS_JPEG,
    COMPRESS_GROUP4
} image_compression;

/* A row of the table of formats. Code outside format/ asks it what a format can do. */
typedef struct {
    const char *name;       /* "TIFF" */
    const char *extensions; /* with a space before and after each; the first is the usual one */
    /* Whether a file that starts so is of this format. */
    bool (*probe)(const void *start, size_t bytes);
    /* Instead, for a format that is a folder: whether this open folder is one. A reader's or a
     * writer's `fd` is then the folder's. */
    bool (*probe_folder)(int fd);

    /* Of an optional library: its package, and a check that returns what lacks at run time. */
    const char *package;
    const char *(*lacks)(void);

    /* What it can store; `types` is 0 for one that is only read. */
    unsigned types;                 /* DTYPE_BITs */
    unsigned palette_types;         /* of the indices, with a palette */
    int64_t max_side, max_channels; /* of an image */
    bool holds_arrays;              /* of any shape, and not only images */
    bool holds_pages;               /* more than one, which may differ */
    bool has_quality;               /* it is lossy, and takes `quality` */
    bool has_lossless;              /* and also `lossless` */
    bool has_compression;           /* it takes `compression` */
    bool has_tiles;                 /* it takes `tile` and `overviews` */
    image_compression compression;  /* what it uses when it is not told, unless it is lossy */

    const struct reader_ops *reader;
    const struct writer_ops *writer;
} format_info;

/* FORMAT_NONE has a row too, which can do nothing. */
const format_info *image_format_info(image_format format);
unsigned image_format_types(image_format format);
const char *image_format_name(image_format format);
image_format image_format_of_name(const char *path);  /* by its extension */
image_format image_format_to_write(const char *path); /* likewise, unless that is only read */
#define IMAGE_WRITTEN_EXTENSIONS ".tif, .png, .jpg, .webp, .avif, .zarr or .npy"
/* Fails, naming what to install, if the format's library is missing. */
jitsvc_status image_format_check(image_format format, jitsvc_error *err);
image_format image_format_of_folder(int fd);
/* These go by a file's first bytes, of which IMAGE_START_BYTES are enough. */
enum { IMAGE_START_BYTES = 132 };
image_format image_format_of_content(const void *start, size_t bytes);
/* "a DICOM" and so on for an image in a format that is not read; else NULL. */
const char *image_unread_format(const void *start, size_t bytes);
/* Whether either of those two recognises the file. */
bool file_starts_like_image(const char *path);

/* What a file says beside its pixels, and the layout that it said it of. */
typedef struct image_meta image_meta;

#define IMAGE_DEFAULT_MAX_PIXELS (UINT64_C(1) << 34)
#define IMAGE_DEFAULT_MAX_PAGES UINT64_C(1000000)
#define IMAGE_DEFAULT_MAX_FILE_BYTES (UINT64_C(1) << 40)
#define IMAGE_DEFAULT_WINDOW_BYTES ((size_t)128 << 20)

typedef enum { ALPHA_AUTO, ALPHA_NONE, ALPHA_LAST } alpha_rule;
typedef enum { COLOUR_KEEP, COLOUR_SRGB, COLOUR_LINEAR } colour_rule;
typedef enum { NO_DATA_AUTO, NO_DATA_IGNORED, NO_DATA_GIVEN } no_data_rule;

/* How a file is to be understood: the keys of a pipeline's [input]. Zeroed, it has the defaults. */
typedef struct {
    bool native; /* range = native */
    alpha_rule alpha;
    bool palette_indices;
    colour_rule colour; /* a reader gives sRGB for both conversions; the plan makes that linear */
    no_data_rule no_data;
    double no_data_value;
    const char *axes; /* as written, or NULL */
    /* For takers of only u8, u16 and f32 pixels: wider types are rounded, and no mask is added. */
    bool wide_as_floats;
    int level;              /* of a pyramid; 0 is the full size */
    bool level_is_optional; /* a file that is no pyramid is read as it is */
    bool unread; /* no step reads the file, so it is not opened, and holds one f32 that is 0 */
} input_keys;

typedef struct {
    input_keys keys;
    uint64_t max_pixels;     /* in one page; 0 for the default */
    uint64_t max_pages;      /* likewise */
    uint64_t max_file_bytes; /* likewise */
    size_t window_bytes;     /* likewise: for what image_read_box() keeps */
    size_t most_piece_bytes; /* of a part that it can decode only at once; 0 for no limit */
    reporter warnings;
} read_options;

typedef struct image_reader image_reader;

/* A run of a file's bytes. */
typedef struct {
    uint64_t offset, bytes;
} file_extent;

/* The smallest boxes that a page is decoded or encoded in. They form a grid from its top left. */
typedef struct {
    int64_t width, height;
    bool in_order; /* they are whole rows, and each needs those above it first */
} chunking;

/* Valid until the reader moves to another page or closes. */
typedef struct {
    layout layout;
    const image_meta *meta; /* may be NULL */
    bool from_palette;      /* its colours were looked up from indices */
    int fd;                 /* the reader's */
    /* When the samples lie in the file exactly as they would in memory: where, in order. */
    const file_extent *extents;
    size_t extent_count;
    stored_image stored; /* otherwise its chunks, unless their codec is CODEC_NONE */
    chunking chunks;     /* of a page with y and x; 1x1 where it has extents */
    byte_span to_srgb;   /* empty, or the colour_map that its extents and chunks still need */
} image_page;

/* Recognises the file by its content. `options` may be NULL. */
jitsvc_status image_open(const char *path, const read_options *options, image_reader **out,
                         jitsvc_error *err);
/* The same for an open file, which it takes over whatever the result. `path` is for messages. */
jitsvc_status image_open_fd(int fd, const char *path, const read_options *options,
                            image_reader **out, jitsvc_error *err);
/* Opens files as one stack: `paths` has one for each plane of `axes`, which come before the files'
 * own. The files must agree in their axes and planes, and their pages are numbered one file after
 * another. `channel_names` is NULL, or has a name for each index of the c of `axes`. All are
 * copied. Only one file is open at a time, and image_reader_path() names the one that holds the
 * current page. */
jitsvc_status image_open_group(const char *const *paths, const plane_axes *axes,
                               const char *const *channel_names, const read_options *options,
                               image_reader **out, jitsvc_error *err);
void image_close(image_reader *reader);
image_format image_reader_format(const image_reader *reader);
const char *image_reader_path(const image_reader *reader);
/* Whether reading has passed over images that are not pages, such as an animation's frames. */
bool image_has_unread_images(const image_reader *reader);
size_t image_page_count(const image_reader *reader);
/* The levels of its pyramid; 1 without one. The key `level` chooses the one that is read. */
size_t image_level_count(const image_reader *reader);
/* The size of its first page at one of them, where there are several. */
pixel_box image_level_size(const image_reader *reader, size_t level);
/* The planes that its pages form, and the page that holds one of them. */
const stack_info *image_reader_stack(const image_reader *reader);
size_t image_page_of_plane(const image_reader *reader, int64_t plane);
/* Moves to a page and describes it, reading no pixels. */
jitsvc_status image_seek(image_reader *reader, size_t index, image_page *out, jitsvc_error *err);
/* Decodes that page into layout_bytes() bytes, on all idle cores where the file allows. */
jitsvc_status image_read(image_reader *reader, void *samples, jitsvc_error *err);
/* Likewise a box within it, dense. Any number of threads may read boxes of the one page at once.
 * Where its chunks are whole rows, boxes are quickest in reading order. */
jitsvc_status image_read_box(image_reader *reader, pixel_box b, void *samples, jitsvc_error *err);
/* Fails as image_read_box() would for any box, if the page must be decoded in too large a piece. */
jitsvc_status image_check_boxes(image_reader *reader, jitsvc_error *err);
/* Either of those, for a caller that applies the page's `to_srgb`. `b` is NULL for the whole. */
jitsvc_status image_read_unmapped(image_reader *reader, const pixel_box *b, void *samples,
                                  jitsvc_error *err);
/* The stored chunks that a box touches, as an image of the part that they cover. The caller frees
 * the result, which `out` points to. NULL if only image_read_box() can read the box. */
stored_chunk *image_box_chunks(const image_page *page, pixel_box b, stored_image *out,
                               pixel_box *covered);
/* The whole of a one-page file. The caller frees `*samples`. */
jitsvc_status image_load(const char *path, layout *out, void **samples, jitsvc_error *err);

enum { OVERVIEWS_AUTO = -1, IMAGE_MAX_LEVELS = 32, IMAGE_DEFAULT_TILE = 512 };

typedef enum { METADATA_ALL, METADATA_COLOUR, METADATA_NONE } metadata_rule;
/* What steps did to the tone curve that the input's colour tags describe. */
typedef enum { CURVE_KEPT, CURVE_LINEAR, CURVE_SRGB } curve_change;

typedef struct {
    image_format format;
    image_compression compression; /* TIFF */
    bool small;                    /* effort = small */
    int quality;                   /* 0 for the default */
    bool lossless;
    bool channels_first; /* layout = chw */
    metadata_rule metadata;
    curve_change curve;
    bool labels;             /* the samples are, whatever their layout says */
    int tile;                /* the side of a tile; 0 if none is asked for */
    int overviews;           /* levels after the first, or OVERVIEWS_AUTO */
    int zarr_version;        /* 0 for the default */
    size_t page_count;       /* how many will be written; 0 counts as 1 */
    const stack_info *stack; /* the planes that they are, in order; NULL for just pages */
    value_change change;     /* since the input was read */
    file_hash *hash;         /* or NULL: is given all that is written */
    reporter warnings;
} write_options;

/* The keys of a pipeline's [output] that say how to store it; NULL or 0 where not set. */
typedef struct {
    const char *compression, *effort;
    int quality, tile, overviews, zarr_version;
    bool lossless, labels, channels_first;
    metadata_rule metadata;
    curve_change curve; /* follows from the steps */
} output_keys;

/* Fills `out` from the keys, and refuses any that `format` does not take. */
jitsvc_status write_options_parse(image_format format, const output_keys *keys, place at,
                                  write_options *out, jitsvc_error *err);
/* Those of the keys that it does take. */
output_keys output_keys_for(image_format format, const output_keys *keys);
/* The DTYPE_BITs that such a file can store. */
unsigned write_options_types(const write_options *options);

typedef struct image_writer image_writer;

/* Writes into `fd`, an empty file that stays the caller's. `path` is for messages, and a name such
 * as a.ome.tif asks for OME-XML. `options->stack` must last until the last page is written. */
jitsvc_status image_writer_open(int fd, const char *path, const write_options *options,
                                image_writer **out, jitsvc_error *err);
const write_options *image_writer_options(const image_writer *writer);
/* Adds a page. Of `meta` (which may be NULL) it keeps what is still true of `l`. `where` is its
 * place in the page that `meta` is of, or NULL for the same. */
jitsvc_status image_write(image_writer *writer, const layout *l, const image_meta *meta,
                          const placement *where, const void *samples, jitsvc_error *err);

/* For a writer whose `fd` is -1: fails where image_write() would refuse such a page, and otherwise
 * counts it as written. Only image_writer_close() may follow the last. */
jitsvc_status image_write_rehearse(image_writer *writer, const layout *l, const image_meta *meta,
                                   const placement *where, jitsvc_error *err);

/* How such a page is stored, for those who encode it themselves; CODEC_NONE if it is in tiles,
 * which only image_chunks_begin() takes. `meta` may be NULL. */
encode_options image_writer_encoding(const image_writer *writer, const layout *l,
                                     const image_meta *meta);
/* As image_write(), for data that is already in its stored form, in any number of pieces:
 *   plain TIFF and .npy  the samples
 *   PNG                  whole IDAT chunks: length, type, data and CRC
 *   JPEG                 all that follows the metadata, from the tables to the EOI marker
 *   deflate TIFF         one zlib stream per strip of `strip_rows` rows, with the encoding's
 *                        predictor; image_stored_end() takes their sizes */
jitsvc_status image_stored_begin(image_writer *writer, const layout *l, const image_meta *meta,
                                 const placement *where, int64_t strip_rows, jitsvc_error *err);
jitsvc_status image_stored_add(image_writer *writer, const void *data, size_t bytes,
                               jitsvc_error *err);
jitsvc_status image_stored_end(image_writer *writer, const uint64_t *strip_bytes,
                               jitsvc_error *err);

/* How a page is written piece by piece: as tiles, or as bands of rows that are `in_order`. */
typedef struct {
    chunking chunks;         /* at every level; even, if there are several */
    int levels;              /* each half the size of the last: image_level_box() */
    bool holds_labels;       /* its samples must not be averaged */
    encode_options encoding; /* of a tile, for image_chunk_store() */
    int planes;              /* that a tile is stored as: 1, or one for each channel */
} chunk_grid;

typedef struct {
    int level;
    int64_t column, row;
} chunk_id;

/* For a page whose first dimensions are y and x. A format that takes neither tiles nor rows has one
 * band, which is the whole page. */
chunk_grid image_writer_grid(const image_writer *writer, const layout *l, const image_meta *meta);
pixel_box image_level_box(const layout *l, int level);
/* As image_write(), for a page that is given as every chunk of every level, once each. `meta` must
 * last until the end. Tiles may come in any order, and from any threads at once. */
jitsvc_status image_chunks_begin(image_writer *writer, const layout *l, const image_meta *meta,
                                 const placement *where, chunk_grid *out, jitsvc_error *err);
/* A tile has its full size even at the page's edge. The last band has just the rows that remain. */
jitsvc_status image_chunk_write(image_writer *writer, chunk_id id, const void *samples,
                                jitsvc_error *err);
/* One plane of a tile, encoded already. */
jitsvc_status image_chunk_store(image_writer *writer, chunk_id id, int plane, byte_span encoded,
                                jitsvc_error *err);
jitsvc_status image_chunks_end(image_writer *writer, jitsvc_error *err);

/* Completes the file. Closing without it leaves an incomplete one. */
jitsvc_status image_writer_finish(image_writer *writer, jitsvc_error *err);
void image_writer_close(image_writer *writer);

#endif
