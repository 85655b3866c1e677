/* Writing a Zarr array or an OME-Zarr image. Each tile of a page is a block of the array that
 * covers whole chunks, so threads write their files independently. */
#include "base/file.h"
#include "base/first_error.h"
#include "base/text.h"
#include "base/threads.h"
#include "format/zarr/describe.h"
#include "format/zarr/no_data.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

enum { TILE_UNIT = 16, ARRAY_CHUNK_BYTES = 4 << 20 };

static bool is_plane(const layout *l)
{
    return layout_count(l) > 0 &&
           (l->rank == 2 || (l->rank == 3 && (l->is_image || l->colours || l->shape[2] <= 4)));
}

/* The fields of a plate have no extension, and a plain array has no levels. */
static bool wants_ome(const image_writer *writer)
{
    const char *extension = path_extension(writer->path);
    return writer->options.overviews || !text_same(extension, ".zarr") ||
           (extension - writer->path >= 4 && text_same(extension - 4, ".ome.zarr"));
}

static chunking tile_of(const image_writer *writer, const layout *l)
{
    const int side = writer->options.tile ? writer->options.tile : IMAGE_DEFAULT_TILE;
    return (chunking){(int64_t)smaller(side, divide_up(l->shape[1], TILE_UNIT) * TILE_UNIT),
                      (int64_t)smaller(side, divide_up(l->shape[0], TILE_UNIT) * TILE_UNIT), false};
}

static codec_id zarr_stored_codec(const image_writer *writer, const layout *l,
                                  const image_meta *source)
{
    (void)source;
    return writer->options.compression == COMPRESS_DEFLATE && is_plane(l) ? CODEC_GZIP : CODEC_NONE;
}

static void zarr_grid(const image_writer *writer, const layout *l, const image_meta *source,
                      chunk_grid *grid)
{
    (void)source;
    if (!is_plane(l))
        return;
    grid->chunks = tile_of(writer, l);
    grid->levels = writer_level_count(writer, l, grid->chunks);
    const stack_info *stack = writer->options.stack;
    if (wants_ome(writer) || (stack && axes_have(&stack->axes, AXIS_C))) /* see lay_out_planes() */
        grid->planes = (int)layout_channels(l);
}

static void add_dimension(zarr_output *z, char name, int64_t size, int64_t chunk)
{
    const int d = z->array.rank++;
    z->names[d] = name;
    z->array.shape[d] = size;
    z->array.chunk[d] = chunk;
    z->array.order[d] = z->order[d] = d;
}

/* OME's order is t, c, z, y, x. A plain array has the stack's, and a pixel's samples last. */
static void lay_out_planes(zarr_output *z, chunking tile)
{
    static const axis_id ome_order[] = {AXIS_T, AXIS_C, AXIS_Z};
    const plane_axes *axes = &z->stack.axes;
    const int64_t samples = z->page.rank == 3 ? z->page.shape[2] : 1;
    for (int i = 0; i < (z->is_ome ? AXIS_COUNT : axes->count); i++) {
        const axis_id axis = z->is_ome ? ome_order[i] : axes->order[i];
        const int64_t size = axes_size(axes, axis) * (axis == AXIS_C ? samples : 1);
        if (size > 1 || axes_have(axes, axis) || z->stack.single_axes & AXIS_BIT(axis))
            add_dimension(z, *axis_names[axis], size, 1);
    }
    add_dimension(z, 'y', z->page.shape[0], tile.height);
    add_dimension(z, 'x', z->page.shape[1], tile.width);
    if (!strchr(z->names, 'c') && z->page.rank == 3 &&
        (samples > 1 || (!z->page.is_image && !z->is_ome)))
        add_dimension(z, 'c', samples, samples);
    int count = 0;
    for (const char *name = "tzyxc"; *name; name++) {
        const char *at = strchr(z->names, *name);
        if (*name == 'y')
            z->outer = count;
        if (at)
            z->order[count++] = (int)(at - z->names);
    }
}

static void lay_out_array(zarr_output *z)
{
    const plane_axes *axes = &z->stack.axes;
    for (; z->outer < axes->count; z->outer++)
        add_dimension(z, '\0', axes->size[axes->order[z->outer]], 1);
    for (int i = 0; i < z->page.rank; i++)
        add_dimension(z, '\0', z->page.shape[i], z->page.shape[i] ? z->page.shape[i] : 1);
    for (int d = z->outer; d < z->array.rank; d++)
        while (z->array.chunk[d] > 1 && zarr_chunk_bytes(&z->array) > ARRAY_CHUNK_BYTES)
            z->array.chunk[d] = (int64_t)divide_up(z->array.chunk[d], 2);
}

static jitsvc_status zarr_begin(image_writer *writer, jitsvc_error *err)
{
    zarr_output *z = writer->state;
    const layout *l = &writer->meta.layout;
    if (writer->pages_done > 0)
        return layout_equal(&z->page, l)
                   ? JITSVC_OK
                   : error_set(err, JITSVC_ERR_SHAPE,
                               "%s: a Zarr store holds one array, but page 0 is a %s and page %zu "
                               "a %s: write a TIFF, or put {page} in the name",
                               writer->path, layout_describe(&z->page).text, writer->pages_done,
                               layout_describe(l).text);
    const int version = writer->options.zarr_version ? writer->options.zarr_version : 3;
    *z =
        (zarr_output){.version = version,
                      .is_ome = wants_ome(writer) && (is_plane(l) || *path_extension(writer->path)),
                      .levels = writer->grid.levels ? writer->grid.levels : 1,
                      .page = *l,
                      .array = {l->type, .keys_start_with_c = version == 3, .separator = '/'}};
    if (writer->options.stack)
        z->stack = *writer->options.stack;
    else if (writer->options.page_count > 1)
        axes_set(&z->stack.axes, AXIS_Z, (int64_t)writer->options.page_count);
    if (is_plane(l))
        lay_out_planes(z, tile_of(writer, l));
    else if (z->is_ome)
        return error_set(err, JITSVC_ERR_SHAPE,
                         "%s: OME-Zarr cannot hold the %s: name its axes with [input] axes, or "
                         "write a plain .zarr with no overviews",
                         writer->path, layout_describe(l).text);
    else
        lay_out_array(z);
    /* GDAL and xarray take the fill value of an array of version 2 for no-data. */
    z->fills_with_zeros = !zarr_holds_no_data(l) && (version == 3 || z->is_ome || !*z->names);
    return zarr_describe(writer, z, err);
}

/* The page being written, with no strides. */
static zarr_block page_block(const image_writer *writer, const void *samples)
{
    const zarr_output *z = writer->state;
    const position where = axes_position_of(&z->stack.axes, (int64_t)writer->pages_done);
    zarr_block block = {.data = (char *)samples};
    for (int d = 0; d < z->array.rank; d++) {
        const axis_id axis = *z->names      ? text_index((char[]){z->names[d], '\0'}, axis_names)
                             : d < z->outer ? z->stack.axes.order[d]
                                            : AXIS_NONE;
        const bool shared = axis != AXIS_NONE && axes_have(&z->stack.axes, axis);
        block.size[d] = z->array.shape[d] / (shared ? z->stack.axes.size[axis] : 1);
        block.start[d] = shared ? where.at[axis] * block.size[d] : 0;
    }
    return block;
}

typedef struct {
    const image_writer *writer;
    int level;
    zarr_block from;
    first_error failure;
} block_job;

static bool is_zeros(byte_span bytes)
{
    const char *data = bytes.data;
    return !*data && memcmp(data, data + 1, bytes.size - 1) == 0;
}

static jitsvc_status put_encoded(const image_writer *writer, int level, const zarr_block *chunk,
                                 byte_span content, jitsvc_error *err)
{
    const zarr_output *z = writer->state;
    int64_t index[ZARR_MAX_RANK] = {0};
    for (int d = 0; d < z->array.rank; d++)
        index[d] = chunk->start[d] / chunk->size[d];
    strbuf key = {0};
    if (z->is_ome)
        strbuf_printf(&key, "%d/", level);
    zarr_add_key(&z->array, index, &key);
    jitsvc_status status = zarr_put(writer, key.data, content, err);
    strbuf_free(&key);
    return status;
}

static jitsvc_status put_chunk(const block_job *job, const zarr_block *chunk, jitsvc_error *err)
{
    const image_writer *writer = job->writer;
    const zarr_output *z = writer->state;
    byte_span content = {chunk->data, zarr_chunk_bytes(&z->array)};
    if (z->fills_with_zeros && is_zeros(content))
        return JITSVC_OK;
    zarr_bytes packed = {0};
    if (writer->options.compression != COMPRESS_NONE) {
        packed = zarr_compress(&writer->options, content);
        if (!packed.data)
            return error_memory(err, writer->path);
        content = (byte_span){packed.data, packed.size};
    }
    jitsvc_status status = put_encoded(writer, job->level, chunk, content, err);
    free(packed.data);
    return status;
}

static void write_chunk(void *user, size_t n)
{
    block_job *job = user;
    const zarr_array *a = &((const zarr_output *)job->writer->state)->array;
    if (job->failure.status != JITSVC_OK)
        return;
    zarr_block chunk = zarr_touched_chunk(a, &job->from, n);
    chunk.data = calloc(zarr_chunk_bytes(a), 1);
    jitsvc_error err;
    if (chunk.data)
        zarr_block_copy(a, &chunk, &job->from);
    if ((chunk.data ? put_chunk(job, &chunk, &err) : error_memory(&err, job->writer->path)) !=
        JITSVC_OK)
        first_error_note(&job->failure, &err);
    free(chunk.data);
}

static jitsvc_status write_block(const image_writer *writer, int level, zarr_block from,
                                 jitsvc_error *err)
{
    const zarr_output *z = writer->state;
    zarr_block_pack(&z->array, z->order, &from);
    block_job job = {writer, level, from, .failure.err = err};
    parallel_for(zarr_chunks_touched(&z->array, &from), write_chunk, &job);
    return job.failure.status;
}

static jitsvc_status zarr_encode(image_writer *writer, const void *samples,
                                 const uint64_t **strip_bytes, jitsvc_error *err)
{
    (void)strip_bytes;
    return write_block(writer, 0, page_block(writer, samples), err);
}

static zarr_block tile_block(const image_writer *writer, chunk_id id, const void *samples)
{
    const zarr_output *z = writer->state;
    const int y = z->order[z->outer], x = z->order[z->outer + 1];
    const pixel_box b = writer_chunk_box(writer, id);
    zarr_block block = page_block(writer, samples);
    block.start[y] = b.top, block.size[y] = b.height;
    block.start[x] = b.left, block.size[x] = b.width;
    return block;
}

static jitsvc_status zarr_encode_chunk(image_writer *writer, chunk_id id, const void *samples,
                                       const uint8_t *mask, jitsvc_error *err)
{
    (void)mask;
    return write_block(writer, id.level, tile_block(writer, id, samples), err);
}

/* Only a chunk that has shrunk as zeros do is decoded. Without memory for that, it is just kept. */
static bool is_gzip_of_zeros(byte_span encoded, size_t bytes)
{
    if (encoded.size > bytes / 128 + 64)
        return false;
    zarr_bytes chunk = {malloc(encoded.size), encoded.size};
    if (!chunk.data)
        return false;
    memcpy(chunk.data, encoded.data, encoded.size);
    const bool zeros =
        zarr_decode(&(zarr_codecs){1, {ZARR_GZIP}}, &chunk, bytes, NULL) == JITSVC_OK &&
        is_zeros((byte_span){chunk.data, bytes});
    free(chunk.data);
    return zeros;
}

static jitsvc_status zarr_store_chunk(image_writer *writer, chunk_id id, int plane,
                                      byte_span encoded, jitsvc_error *err)
{
    const zarr_output *z = writer->state;
    const zarr_block tile = tile_block(writer, id, NULL);
    assert(zarr_chunks_touched(&z->array, &tile) == (size_t)writer->grid.planes);
    if (z->fills_with_zeros && is_gzip_of_zeros(encoded, zarr_chunk_bytes(&z->array)))
        return JITSVC_OK;
    const zarr_block chunk = zarr_touched_chunk(&z->array, &tile, (size_t)plane);
    return put_encoded(writer, id.level, &chunk, encoded, err);
}

const writer_ops zarr_writer_ops = {.state_bytes = sizeof(zarr_output),
                                    .codec = zarr_stored_codec,
                                    .begin = zarr_begin,
                                    .encode = zarr_encode,
                                    .grid = zarr_grid,
                                    .encode_chunk = zarr_encode_chunk,
                                    .store_chunk = zarr_store_chunk};
