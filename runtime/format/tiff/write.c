/* Writing TIFF. One of tiles is put together by assemble.c.
 *
 * One of strips has all the pages' pixels back to back, then all their directories, then the
 * header.
 *
 * That takes few writes, leaves the choice of BigTIFF and the stack's description until all pages
 * are known, and suits ImageJ, which finds the pages of a stack by counting on from the first.
 *
 * ImageJ reads no BigTIFF. Its own stacks of over 4 GB are classic TIFFs with one directory, which
 * comes before the pixels, and so are ours. */
#include "format/stack/describe.h"
#include "format/tiff/assemble.h"
#include "format/tiff/compress.h"
#include "format/tiff/jpeg_chunk.h"
#include "format/tiff/write_tags.h"

#include <assert.h>

/* Room for either header. Strips of this size are small enough to share among cores. */
enum { HEADER_BYTES = 16, STRIP_BYTES = 256 << 10 };

typedef struct {
    arena memory;
    tiff_directory *directories;
    size_t directory_count;
    size_t chain_length; /* those of them that are no further levels */
    stack_output stack;
    bool described;     /* the first directory has the stack's description */
    bool one_directory; /* and is written already, as the only one */
    bool is_cog;
    chunk_spool tiles;

    /* Of the page being written: its directories by level, and its mask's strips. */
    size_t images[IMAGE_MAX_LEVELS], masks[IMAGE_MAX_LEVELS];
    int mask_levels;
    strbuf mask_strips;
} tiff_output;

static bool is_tiled(const image_writer *writer)
{
    return write_options_tiled(&writer->options);
}

/* A chain of pages must hold nothing else for OME's readers, or for any that counts them. */
static bool has_subifds(const image_writer *writer)
{
    const tiff_output *output = writer->state;
    return output->stack.kind == STACK_OME || writer->options.page_count > 1;
}

/* `l` may have a mask. */
static int64_t usual_strip_rows(const image_writer *writer, const layout *l)
{
    const size_t row_bytes = l->shape[1] * layout_channels(l) * dtype_bytes(l->type);
    const int64_t unit = writer->options.compression == COMPRESS_JPEG ? JPEG_CHUNK_ROWS : 1;
    /* Programs that put a fax into a PDF as it is need it in one strip, and a page then fits. */
    const size_t bytes = writer->options.compression == COMPRESS_GROUP4 ? 64 << 20 : STRIP_BYTES;
    return unit * (int64_t)divide_up(bytes, unit * row_bytes);
}

/* Adds a directory for a level of the page being written, with room for its strips or tiles. */
static jitsvc_status add_directory(image_writer *writer, int level, bool is_mask, jitsvc_error *err)
{
    tiff_output *output = writer->state;
    arena *memory = &output->memory;
    const pixel_box size = image_level_box(&writer->meta.layout, level);
    const chunking chunk =
        is_tiled(writer) ? writer->grid.chunks : (chunking){size.width, writer->strip_rows, true};
    const pixel_box cells = box_cells(size, chunk.width, chunk.height);
    const size_t count = cells.width * cells.height;
    (is_mask ? output->masks : output->images)[level] = output->directory_count;
    output->chain_length += level == 0;
    tiff_directory *dir = PUSH(memory, output->directories, output->directory_count);
    *dir = (tiff_directory){.level = level, .is_mask = is_mask};
    tags_add_long(&dir->tags, memory, TIFFTAG_IMAGEWIDTH, (uint32_t)size.width);
    tags_add_long(&dir->tags, memory, TIFFTAG_IMAGELENGTH, (uint32_t)size.height);
    tags_add_long(&dir->tags, memory, is_tiled(writer) ? TIFFTAG_TILELENGTH : TIFFTAG_ROWSPERSTRIP,
                  (uint32_t)chunk.height);
    if (is_tiled(writer)) {
        tags_add_long(&dir->tags, memory, TIFFTAG_TILEWIDTH, (uint32_t)chunk.width);
        dir->across = cells.width;
    }
    if (is_mask)
        tiff_add_mask_tags(level, &dir->tags, memory);
    else if (level > 0)
        tiff_add_level_tags(writer, level, &output->directories[output->images[0]].tags, &dir->tags,
                            memory);
    else
        tiff_add_page_tags(writer, &dir->tags, &dir->exif, memory);
    if (!arena_reserve(memory, 2 * (count + 1) * sizeof(uint64_t)))
        return error_memory(err, writer->path);
    dir->offsets = arena_alloc(memory, count * sizeof *dir->offsets);
    dir->sizes = arena_alloc(memory, count * sizeof *dir->sizes);
    dir->chunk_count = count;
    return JITSVC_OK;
}

/* In the order that tiff_assemble() wants. */
static jitsvc_status add_directories(image_writer *writer, jitsvc_error *err)
{
    tiff_output *output = writer->state;
    const meta_target target = writer_target(writer);
    const int levels = is_tiled(writer) ? writer->grid.levels : 1;
    output->mask_levels = !writer->masked ? 0 : has_subifds(writer) ? 1 : levels;
    if (writer->masked && output->mask_levels < levels)
        meta_warn_dropped(&target, "no-data mask of the pyramid's smaller levels",
                          "only a plain TIFF of one page can store it");
    jitsvc_status status = add_directory(writer, 0, false, err);
    if (status == JITSVC_OK && writer->masked)
        status = add_directory(writer, 0, true, err);
    for (int level = 1; level < levels && status == JITSVC_OK; level++)
        status = add_directory(writer, level, false, err);
    for (int level = 1; level < output->mask_levels && status == JITSVC_OK; level++)
        status = add_directory(writer, level, true, err);
    return status;
}

static size_t rows_in_strip(const image_writer *writer, size_t strip)
{
    return smaller(writer->strip_rows, writer->meta.layout.shape[0] - strip * writer->strip_rows);
}

/* Lays the strips one after another, and returns where they end. NULL sizes are uncompressed. */
static uint64_t place_strips(const image_writer *writer, tiff_directory *dir, uint64_t offset,
                             const uint64_t *strip_bytes)
{
    const layout *l = &writer->meta.layout;
    assert(dir->sizes);
    for (size_t i = 0; i < dir->chunk_count; offset += dir->sizes[i++]) {
        dir->offsets[i] = offset;
        dir->sizes[i] = strip_bytes
                            ? strip_bytes[i]
                            : rows_in_strip(writer, i) * l->shape[1] * layout_pixel_bytes(l);
    }
    return offset;
}

static void add_strip_tag(tiff_directory *dir, arena *memory, uint16_t id, const uint64_t *values,
                          bool big)
{
    tiff_set_words(tiff_add_words(&dir->tags, memory, id, dir->chunk_count, big), values,
                   dir->chunk_count, big);
}

static void describe_stack(tiff_output *output)
{
    tiff_directory *first = &output->directories[0];
    if (output->described)
        return;
    const stack_tags stack = stack_describe(&output->stack);
    first->description = stack.text ? stack.text : first->description;
    for (size_t i = 0; i < stack.tags.count; i++)
        tags_add(&first->tags, &output->memory, stack.tags.items[i]);
    for (size_t i = 1; stack.text && output->stack.kind == STACK_TIFFFILE &&
                       i < output->directory_count && (first[i].level > 0 || first[i].is_mask);
         i++)
        if (!first[i].is_mask)
            first[i].description = tifffile_describe_level(&output->stack, first[i].level);
    output->described = true;
}

/* Writes the first `count` directories at the file's end, and then the header. */
static jitsvc_status write_directories(image_writer *writer, size_t count, bool big,
                                       jitsvc_error *err)
{
    tiff_output *output = writer->state;
    const uint64_t first = writer->size += writer->size % 2;
    jitsvc_status status = JITSVC_OK;
    strbuf text = {0};
    for (size_t i = 0; i < count && status == JITSVC_OK; i++) {
        tiff_directory *dir = &output->directories[i];
        const bool last = i + 1 == count;
        tags_add_text(&dir->tags, &output->memory, TIFFTAG_IMAGEDESCRIPTION, dir->description);
        add_strip_tag(dir, &output->memory, TIFFTAG_STRIPOFFSETS, dir->offsets, big);
        add_strip_tag(dir, &output->memory, TIFFTAG_STRIPBYTECOUNTS, dir->sizes, big);
        ifd_write(&text, big, writer->size + text.size, &dir->tags, &dir->exif, last);
        if (last || text.size >= STRIP_BYTES) {
            status = image_stored_add(writer, text.data, text.size, err);
            strbuf_truncate(&text, 0);
        }
    }
    ifd_write_header(&text, big, first);
    if (status == JITSVC_OK)
        status = writer_put(writer, text.data, text.size, 0, err);
    strbuf_free(&text);
    return status;
}

/* Called as the first page begins. Gives an ImageJ stack one directory if it would pass 4 GB. */
static jitsvc_status start_large_stack(image_writer *writer, jitsvc_error *err)
{
    enum { ROOM_FOR_LABEL = 1024 };
    tiff_output *output = writer->state;
    tiff_directory *first = &output->directories[0];
    const uint64_t page_bytes = layout_bytes(&writer->meta.layout);
    const double most = (double)(page_bytes + tiff_directory_bound(first) + ROOM_FOR_LABEL) *
                        (double)writer->options.page_count;
    if (output->stack.kind != STACK_IMAGEJ || most <= UINT32_MAX ||
        writer->options.page_count == 1 || writer->options.compression != COMPRESS_NONE ||
        !imagej_counts_pages(&output->stack.pages[0]))
        return JITSVC_OK;
    describe_stack(output);
    const uint64_t data_start = HEADER_BYTES + tiff_directory_bound(first);
    if (place_strips(writer, first, data_start, NULL) > UINT32_MAX)
        return JITSVC_OK;
    output->one_directory = true;
    jitsvc_status status = write_directories(writer, 1, false, err);
    assert(writer->size <= data_start);
    writer->size = data_start;
    report_warning(&writer->options.warnings,
                   "%s: an ImageJ TIFF over 4 GB lists only its first page, so some programs will "
                   "see only that page; for a BigTIFF, end the name in .ome.tif",
                   writer->path);
    return status;
}

static jitsvc_status check_jpeg(image_writer *writer, jitsvc_error *err)
{
    const layout *l = &writer->meta.layout;
    const char *why = l->type != DT_U8                 ? "it holds only u8 samples (see --type)"
                      : writer->meta.palette.count > 0 ? "it would change a palette's indices"
                      : l->source.labels || writer->options.labels ? "it would change the labels"
                      : l->shape[2] != l->colours
                          ? "it holds only grey or RGB; flatten or select can make that"
                      : !is_tiled(writer) && l->shape[1] > JPEG_CHUNK_MAX_SIDE
                          ? "a strip has at most 65500 pixels in a row; set tile = 512"
                          : NULL;
    if (why)
        return error_set(err, JITSVC_ERR_SHAPE, "%s: compression = jpeg cannot store the %s: %s",
                         writer->path, layout_describe(l).text, why);
    if (l->source.no_data == NO_DATA_VALUE && writer->pages_done == 0)
        report_warning(&writer->options.warnings,
                       "%s: compression = jpeg changes samples, so the no-data value marks the "
                       "gaps only roughly",
                       writer->path);
    return JITSVC_OK;
}

static jitsvc_status tiff_begin(image_writer *writer, jitsvc_error *err)
{
    tiff_output *output = writer->state;
    const layout *l = &writer->meta.layout;
    const meta_target target = writer_target(writer);
    const stack_output *stack = &output->stack;
    assert(!is_tiled(writer) || writer->grid.levels > 0); /* tiles come as chunks */
    if (writer->pages_done == 0 && is_tiled(writer))
        chunk_spool_open(&output->tiles, writer->path);
    else if (writer->pages_done == 0)
        writer->size = HEADER_BYTES;
    if (writer->strip_rows <= 0)
        writer->strip_rows = usual_strip_rows(writer, l);
    writer->strip_rows = (int64_t)smaller(writer->strip_rows, l->shape[0]);

    jitsvc_status status =
        writer->options.compression == COMPRESS_JPEG ? check_jpeg(writer, err) : JITSVC_OK;
    if (status == JITSVC_OK)
        status = stack_add_page(&output->stack, writer->source, &target, output->chain_length, err);
    if (status != JITSVC_OK)
        return status;
    if (output->described &&
        (writer->masked || !stack_pages_alike(stack->pages, &stack->pages[writer->pages_done])))
        return error_set(err, JITSVC_ERR_SHAPE,
                         "%s: the pages of an ImageJ stack must be alike, and page %zu is a %s",
                         writer->path, writer->pages_done, layout_describe(l).text);
    status = add_directories(writer, err);
    if (status != JITSVC_OK)
        return status;
    const char *description = writer->meta.texts[TEXT_DESCRIPTION];
    output->directories[output->images[0]].description =
        description ? arena_string(&output->memory, description) : NULL;
    output->is_cog = writer->meta.geo_place.count > 0 && !has_subifds(writer);
    return writer->pages_done == 0 && !is_tiled(writer) ? start_large_stack(writer, err)
                                                        : JITSVC_OK;
}

/* `rows` are whole strips. Those of a mask wait until the page's own are all in the file. */
static jitsvc_status add_strips(image_writer *writer, pixel_box rows, const void *samples,
                                const uint8_t *mask, jitsvc_error *err)
{
    tiff_output *output = writer->state;
    const layout l = layout_of_box(&writer->meta.layout, rows);
    const size_t first = rows.top / writer->strip_rows;
    uint64_t *sizes = output->directories[output->images[0]].sizes + first;
    jitsvc_status status = writer->options.compression == COMPRESS_NONE
                               ? image_stored_add(writer, samples, layout_bytes(&l), err)
                               : tiff_compress_strips(writer, samples, rows.height, sizes, err);
    for (size_t i = 0; mask && i < divide_up(rows.height, writer->strip_rows) && !status; i++) {
        const pixel_box size = {0, 0, rows.width, (int64_t)rows_in_strip(writer, first + i)};
        const size_t before = output->mask_strips.size;
        status = tiff_compress_mask(writer, size,
                                    mask + i * writer->strip_rows * divide_up(rows.width, 8),
                                    &output->mask_strips, err);
        output->directories[output->masks[0]].sizes[first + i] = output->mask_strips.size - before;
    }
    return status;
}

static jitsvc_status tiff_encode(image_writer *writer, const void *samples,
                                 const uint64_t **strip_bytes, jitsvc_error *err)
{
    (void)strip_bytes;
    return add_strips(writer, box_of_plane(&writer->meta.layout), samples, writer->mask, err);
}

static jitsvc_status keep_tile(tiff_output *output, size_t directory, chunk_id id, byte_span tile,
                               jitsvc_error *err)
{
    const tiff_directory *dir = &output->directories[directory];
    const size_t index = id.row * dir->across + id.column;
    assert(index < dir->chunk_count && dir->sizes[index] == 0);
    dir->sizes[index] = tile.size;
    return chunk_spool_add(&output->tiles, tile, &dir->offsets[index], err);
}

static jitsvc_status tiff_store_chunk(image_writer *writer, chunk_id id, int plane,
                                      byte_span encoded, jitsvc_error *err)
{
    tiff_output *output = writer->state;
    (void)plane;
    return keep_tile(output, output->images[id.level], id, encoded, err);
}

static jitsvc_status tiff_encode_chunk(image_writer *writer, chunk_id id, const void *samples,
                                       const uint8_t *mask, jitsvc_error *err)
{
    tiff_output *output = writer->state;
    const pixel_box size = writer_chunk_box(writer, id);
    if (!is_tiled(writer))
        return add_strips(writer, size, samples, mask, err);
    const layout l = layout_of_box(&writer->meta.layout, size);
    const bool plain = writer->options.compression == COMPRESS_NONE;
    strbuf packed = {0};
    jitsvc_status status =
        plain ? JITSVC_OK : tiff_compress_chunk(writer, size, samples, &packed, err);
    if (status == JITSVC_OK)
        status = tiff_store_chunk(writer, id, 0,
                                  plain ? (byte_span){samples, layout_bytes(&l)}
                                        : (byte_span){packed.data, packed.size},
                                  err);
    if (status == JITSVC_OK && id.level < output->mask_levels) {
        strbuf_truncate(&packed, 0);
        status = tiff_compress_mask(writer, size, mask, &packed, err);
        if (status == JITSVC_OK)
            status = keep_tile(output, output->masks[id.level], id,
                               (byte_span){packed.data, packed.size}, err);
    }
    strbuf_free(&packed);
    return status;
}

static jitsvc_status tiff_end(image_writer *writer, const uint64_t *strip_bytes, jitsvc_error *err)
{
    tiff_output *output = writer->state;
    tiff_directory *dir = &output->directories[output->images[0]];
    if (is_tiled(writer))
        return JITSVC_OK;
    if (!strip_bytes && writer->options.compression != COMPRESS_NONE)
        strip_bytes = dir->sizes;
    if (place_strips(writer, dir, writer->data_start, strip_bytes) != writer->size)
        return error_set(err, JITSVC_ERR_USAGE, "%s: the strips do not add up to the data given",
                         writer->path);
    if (!writer->masked)
        return JITSVC_OK;
    tiff_directory *mask = &output->directories[output->masks[0]];
    place_strips(writer, mask, writer->size, mask->sizes);
    jitsvc_status status =
        image_stored_add(writer, output->mask_strips.data, output->mask_strips.size, err);
    strbuf_free(&output->mask_strips);
    return status;
}

static jitsvc_status tiff_finish(image_writer *writer, jitsvc_error *err)
{
    tiff_output *output = writer->state;
    if (output->one_directory)
        return JITSVC_OK;
    describe_stack(output);
    if (is_tiled(writer))
        return tiff_assemble(writer,
                             &(tiled_file){.directories = output->directories,
                                           .count = output->directory_count,
                                           .tiles = &output->tiles,
                                           .in_subifds = has_subifds(writer),
                                           .is_cog = output->is_cog,
                                           .memory = &output->memory},
                             err);
    uint64_t end = writer->size + 1;
    for (size_t i = 0; i < output->directory_count; i++)
        end += tiff_directory_bound(&output->directories[i]);
    const bool big = end > UINT32_MAX;
    if (big && output->stack.kind == STACK_IMAGEJ)
        report_warning(&writer->options.warnings,
                       "%s: this is a BigTIFF, which ImageJ opens only through Bio-Formats; over "
                       "4 GB it needs an uncompressed stack that is not of 16-bit colour",
                       writer->path);
    return write_directories(writer, output->directory_count, big, err);
}

static void tiff_close(image_writer *writer)
{
    tiff_output *output = writer->state;
    chunk_spool_close(&output->tiles);
    strbuf_free(&output->mask_strips);
    arena_free(&output->stack.memory);
    arena_free(&output->memory);
}

static codec_id tiff_codec(const image_writer *writer, const layout *l, const image_meta *source)
{
    const image_compression compression = writer->options.compression;
    (void)l, (void)source;
    if (compression == COMPRESS_DEFLATE)
        return CODEC_DEFLATE;
    if (compression == COMPRESS_JPEG && is_tiled(writer))
        return CODEC_JPEG;
    return compression == COMPRESS_NONE ? CODEC_RAW : CODEC_NONE;
}

static void tiff_grid(const image_writer *writer, const layout *l, const image_meta *source,
                      chunk_grid *grid)
{
    const int side = writer->options.tile ? writer->options.tile : IMAGE_DEFAULT_TILE;
    (void)source;
    grid->chunks = is_tiled(writer) ? (chunking){side, side, false}
                                    : writer_bands(l, usual_strip_rows(writer, l));
    grid->holds_labels |= writer->options.compression == COMPRESS_GROUP4; /* it has no grey */
    grid->levels = writer_level_count(writer, l, grid->chunks);
}

const writer_ops tiff_writer_ops = {.codec = tiff_codec,
                                    .uses_predictor = tiff_uses_predictor,
                                    .state_bytes = sizeof(tiff_output),
                                    .holds_masks = true,
                                    .begin = tiff_begin,
                                    .encode = tiff_encode,
                                    .end = tiff_end,
                                    .grid = tiff_grid,
                                    .encode_chunk = tiff_encode_chunk,
                                    .store_chunk = tiff_store_chunk,
                                    .finish = tiff_finish,
                                    .close = tiff_close};
