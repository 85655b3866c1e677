/* Handing a page's samples to its format, whole or in chunks, with any mask parted from them. */
#include "format/metadata/carry.h"
#include "format/writer.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

static encode_options encoding_of(const image_writer *writer, const layout *l,
                                  const image_meta *meta)
{
    const writer_ops *ops = writer_ops_of(writer);
    const image_meta allowed = meta_allowed(meta, writer->options.metadata);
    codec_id codec = ops->codec    ? ops->codec(writer, l, &allowed)
                     : ops->encode ? CODEC_NONE
                                   : CODEC_RAW;
    if (l->source.no_data == NO_DATA_MASK)
        codec = CODEC_NONE; /* image_write() takes the mask out first */
    bool predicts = ops->uses_predictor && ops->uses_predictor(writer, l->type, &allowed);
    return (encode_options){.codec = codec,
                            .small = writer->options.small,
                            .quality = writer->options.quality,
                            .jpeg_is_started = writer->options.format == FORMAT_JPEG,
                            .predictor = predicts ? PREDICT_HORIZONTAL : PREDICT_NONE};
}

static jitsvc_status write_page(image_writer *writer, const layout *l, const image_meta *meta,
                                const placement *where, const void *samples, jitsvc_error *err)
{
    const uint64_t *strip_bytes = NULL;
    jitsvc_status status = image_stored_begin(writer, l, meta, where, 0, err);
    if (status != JITSVC_OK)
        return status;
    status = writer_ops_of(writer)->encode
                 ? writer_ops_of(writer)->encode(writer, samples, &strip_bytes, err)
                 : image_stored_add(writer, samples, layout_bytes(l), err);
    return status == JITSVC_OK ? image_stored_end(writer, strip_bytes, err) : status;
}

/* Copies the channels of `masked` to `channels`, and sets the bits of `mask` that have data. */
static void split_mask(const layout *l, const char *masked, char *channels, uint8_t *mask)
{
    const size_t sample_bytes = dtype_bytes(l->type), bytes = layout_channels(l) * sample_bytes;
    for (int64_t y = 0; y < l->shape[0]; y++, mask += divide_up(l->shape[1], 8))
        for (int64_t x = 0; x < l->shape[1]; x++, masked += bytes + sample_bytes) {
            channels = mempcpy(channels, masked, bytes);
            if (dtype_number(l->type, masked + bytes, 0) != 0)
                mask[x / 8] |= 0x80 >> x % 8;
        }
}

/* Samples that have been parted from their mask. */
typedef struct {
    char *channels;
    uint8_t *mask;
} parted_samples;

static layout without_mask(const layout *l)
{
    assert(l->rank == 3 && l->shape[2] > 1);
    layout plain = *l;
    plain.shape[2]--;
    plain.source.no_data = NO_DATA_NONE;
    return plain;
}

/* The caller frees both parts, whatever the result. */
static jitsvc_status part_samples(const image_writer *writer, const layout *l, const void *samples,
                                  parted_samples *out, jitsvc_error *err)
{
    const layout plain = without_mask(l);
    out->channels = malloc(layout_bytes(&plain));
    out->mask = calloc(l->shape[0], divide_up(l->shape[1], 8));
    if (!out->channels || !out->mask)
        return error_memory(err, writer->path);
    split_mask(l, samples, out->channels, out->mask);
    return JITSVC_OK;
}

static void keep_mask_or_warn(image_writer *writer)
{
    const meta_target target = writer_target(writer);
    writer->masked = writer_ops_of(writer)->holds_masks;
    if (!writer->masked)
        meta_warn_dropped(&target, "no-data mask", "only TIFF can hold that");
}

jitsvc_status image_write(image_writer *writer, const layout *l, const image_meta *meta,
                          const placement *where, const void *samples, jitsvc_error *err)
{
    if (l->source.no_data != NO_DATA_MASK)
        return write_page(writer, l, meta, where, samples, err);
    const layout plain = without_mask(l);
    parted_samples parts;
    jitsvc_status status = part_samples(writer, l, samples, &parts, err);
    if (status == JITSVC_OK) {
        keep_mask_or_warn(writer);
        writer->mask = writer->masked ? parts.mask : NULL;
        status = write_page(writer, &plain, meta, where, parts.channels, err);
    }
    writer->mask = NULL;
    writer->masked = false;
    free(parts.mask);
    free(parts.channels);
    return status;
}

pixel_box image_level_box(const layout *l, int level)
{
    return box_cells(box_of_plane(l), INT64_C(1) << level, INT64_C(1) << level);
}

/* `auto` stops at the first level that is one tile, and no level follows one of a single pixel. */
int writer_level_count(const image_writer *writer, const layout *l, chunking tiles)
{
    const int overviews = writer->options.overviews;
    if (overviews != OVERVIEWS_AUTO)
        tiles = (chunking){1, 1, false};
    int level = 0;
    while (level != overviews && (image_level_box(l, level).width > tiles.width ||
                                  image_level_box(l, level).height > tiles.height))
        level++;
    return level + 1;
}

chunking writer_bands(const layout *l, int64_t rows)
{
    enum { BAND_BYTES = 8 << 20 };
    const size_t bytes = rows * l->shape[1] * layout_pixel_bytes(l);
    return (chunking){l->shape[1], rows * (int64_t)divide_up(BAND_BYTES, bytes), true};
}

void writer_takes_bands(const image_writer *writer, const layout *l, const image_meta *source,
                        chunk_grid *grid)
{
    (void)writer, (void)source;
    grid->chunks = writer_bands(l, 1);
}

/* Integers of 32 bits and more number things, also where a step has computed them. */
static bool holds_labels(const layout *l, const image_meta *meta)
{
    return l->source.counts || l->type == DT_BOOL || (meta && meta->palette.count > 0) ||
           (dtype_holds_counts(l->type) && dtype_bytes(l->type) >= 4);
}

chunk_grid image_writer_grid(const image_writer *writer, const layout *l, const image_meta *meta)
{
    chunk_grid grid = {.chunks = {l->shape[1], l->shape[0], true},
                       .levels = 1,
                       .holds_labels = writer->options.labels || holds_labels(l, meta),
                       .encoding = encoding_of(writer, l, meta),
                       .planes = 1};
    const image_meta allowed = meta_allowed(meta, writer->options.metadata);
    if (writer_ops_of(writer)->grid && layout_count(l) > 0)
        writer_ops_of(writer)->grid(writer, l, &allowed, &grid);
    return grid;
}

encode_options image_writer_encoding(const image_writer *writer, const layout *l,
                                     const image_meta *meta)
{
    const bool tiled = l->rank >= 2 && !image_writer_grid(writer, l, meta).chunks.in_order;
    return tiled ? (encode_options){.codec = CODEC_NONE} : encoding_of(writer, l, meta);
}

static bool is_one_band(const chunk_grid *grid, const layout *l)
{
    return grid->chunks.in_order && grid->chunks.height >= l->shape[0];
}

jitsvc_status image_chunks_begin(image_writer *writer, const layout *l, const image_meta *meta,
                                 const placement *where, chunk_grid *out, jitsvc_error *err)
{
    *out = image_writer_grid(writer, l, meta);
    writer->given = *l;
    const bool masked = l->source.no_data == NO_DATA_MASK;
    const layout plain = masked ? without_mask(l) : *l;
    if (is_one_band(out, l)) { /* image_write() will do it all */
        writer->source = meta;
        writer->place = where ? *where : (placement){0};
        return writer_check_layout(writer, &plain, err);
    }
    if (masked)
        keep_mask_or_warn(writer);
    writer->grid = *out;
    return image_stored_begin(writer, &plain, meta, where, 0, err);
}

jitsvc_status image_write_rehearse(image_writer *writer, const layout *l, const image_meta *meta,
                                   const placement *where, jitsvc_error *err)
{
    const bool masked = l->source.no_data == NO_DATA_MASK;
    const layout plain = masked ? without_mask(l) : *l;
    const chunk_grid grid = l->rank >= 2 ? image_writer_grid(writer, l, meta) : (chunk_grid){0};
    writer->given = *l;
    writer->grid = grid.chunks.in_order ? (chunk_grid){0} : grid;
    writer->masked = false;
    if (masked)
        keep_mask_or_warn(writer);
    jitsvc_status status = image_stored_begin(writer, &plain, meta, where, 0, err);
    writer->pages_done++;
    return status == JITSVC_ERR_IO ? JITSVC_OK : status; /* a header had no file to go to */
}

pixel_box writer_chunk_box(const image_writer *writer, chunk_id id)
{
    const chunking size = writer->grid.chunks;
    const pixel_box b = {id.column * size.width, id.row * size.height, size.width, size.height};
    return size.in_order ? box_shared(b, box_of_plane(&writer->given)) : b;
}

jitsvc_status image_chunk_write(image_writer *writer, chunk_id id, const void *samples,
                                jitsvc_error *err)
{
    if (writer->grid.levels == 0)
        return image_write(writer, &writer->given, writer->source, &writer->place, samples, err);
    if (writer->given.source.no_data != NO_DATA_MASK)
        return writer_ops_of(writer)->encode_chunk(writer, id, samples, NULL, err);
    const layout l = layout_of_box(&writer->given, writer_chunk_box(writer, id));
    parted_samples parts;
    jitsvc_status status = part_samples(writer, &l, samples, &parts, err);
    if (status == JITSVC_OK)
        status = writer_ops_of(writer)->encode_chunk(writer, id, parts.channels,
                                                     writer->masked ? parts.mask : NULL, err);
    free(parts.mask);
    free(parts.channels);
    return status;
}

jitsvc_status image_chunk_store(image_writer *writer, chunk_id id, int plane, byte_span encoded,
                                jitsvc_error *err)
{
    assert(writer->grid.levels > 0 && !writer->masked);
    return writer_ops_of(writer)->store_chunk(writer, id, plane, encoded, err);
}

jitsvc_status image_chunks_end(image_writer *writer, jitsvc_error *err)
{
    jitsvc_status status = writer->grid.levels ? image_stored_end(writer, NULL, err) : JITSVC_OK;
    writer->grid = (chunk_grid){0};
    writer->masked = false;
    return status;
}
