/* How an image's samples lie in a file: a list of chunks, and the codec that undoes them. This is
 * all that a format tells a codec, so one codec serves every format that uses it. */
#ifndef CODEC_STORED_H
#define CODEC_STORED_H

#include "array/layout.h"
#include "base/bytes.h"

typedef enum {
    CODEC_NONE,    /* only the format's own reader or writer can handle the samples */
    CODEC_RAW,     /* the samples as they lie in memory */
    CODEC_DEFLATE, /* each chunk is a zlib stream */
    /* The chunks are the data of consecutive IDATs, each followed by its CRC. Together they are one
     * zlib stream of filtered rows. The encoder makes whole IDATs, with their length and type. */
    CODEC_PNG,
    CODEC_LZW, /* each chunk is a stream of TIFF's LZW */
    /* Each chunk is a JPEG stream, from its SOI marker on. The encoder makes one of a whole image.
     */
    CODEC_JPEG,
    CODEC_GZIP, /* each chunk is a gzip member; it has no predictor */
    CODEC_COUNT
} codec_id;

/* A strip, a tile, or a piece of a stream. */
typedef struct {
    uint64_t offset, bytes; /* in the file */
    int32_t x, y, channel;  /* of its first sample */
    int32_t rows;           /* that a strip or tile holds */
} stored_chunk;

typedef enum {
    PREDICT_NONE,
    PREDICT_HORIZONTAL, /* each sample less the one a pixel to its left */
    PREDICT_FLOAT       /* a row's high bytes, then the next and so on, differenced as bytes */
} chunk_predictor;

/* What an image's strips or tiles have in common. Together they cover it, and what lies outside it
 * on any side is dropped. Zeroed where the chunks are one stream. */
typedef struct {
    int32_t width;
    int32_t channels; /* interleaved in each: 1 if the image is planar */
    chunk_predictor predictor;
    bool big_endian;
    byte_span jpeg_tables; /* a JPEG stream of only tables, which comes before each; may be empty */
    bool jpeg_is_ycbcr;    /* to be converted to RGB; else the components stay as they are */
} chunk_format;

typedef struct {
    codec_id codec;
    layout layout;   /* before the orientation is applied */
    int orientation; /* as in TIFF and EXIF; 0 and 1 are upright */
    int fd;
    const stored_chunk *chunks; /* they lie within the file, but their content is unchecked */
    size_t chunk_count;
    chunk_format format;
} stored_image;

/* How an image is to be stored. */
typedef struct {
    codec_id codec;
    bool small;                /* effort = small */
    int quality;               /* of a lossy codec; 0 for the default */
    bool jpeg_is_started;      /* the format writes the SOI marker, and its own after that */
    chunk_predictor predictor; /* of deflate: none, or the horizontal one for up to four bytes */
    int64_t chunk_rows; /* of a codec that cuts an image into strips; 0 leaves it to the codec */
} encode_options;

#endif
