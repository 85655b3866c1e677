#include "transfer/tiles.h"

#include "base/first_error.h"
#include "base/threads.h"
#include "codec/table.h"
#include "engine/samples/pyramid.h"
#include "transfer/download.h"

#include <stdlib.h>
#include <string.h>

/* Tiles are taken this many bytes at a time, which bounds their copies on the device and the host.
 */
enum { ROUND_BYTES = 48 << 20 };

typedef struct {
    tile_output *to;
    array from;
    chunk_id first;
    size_t across, count;
    strbuf encoded;      /* what the device has made of the current request */
    first_error failure; /* on the host */
} tile_round;

static chunk_id id_of_tile(const tile_round *round, size_t tile)
{
    return (chunk_id){round->first.level, round->first.column + (int64_t)(tile % round->across),
                      round->first.row + (int64_t)(tile / round->across)};
}

/* Tiles that the device encodes as one image, with a chunk for each of their planes. */
typedef struct {
    tile_round *round;
    size_t first, count;
    array samples;
} tile_run;

static jitsvc_status begin_run(void *user, int64_t chunk_rows, jitsvc_error *err)
{
    (void)chunk_rows, (void)err;
    strbuf_truncate(&((tile_run *)user)->round->encoded, 0);
    return JITSVC_OK;
}

static jitsvc_status add_to_run(void *user, const void *data, size_t bytes, jitsvc_error *err)
{
    strbuf *encoded = &((tile_run *)user)->round->encoded;
    if (!strbuf_reserve(encoded, bytes))
        return error_memory(err, "an output's tiles");
    strbuf_add(encoded, data, bytes);
    return JITSVC_OK;
}

static jitsvc_status end_run(void *user, const uint64_t *chunk_bytes, jitsvc_error *err)
{
    const tile_run *run = user;
    const char *data = run->round->encoded.data;
    const tile_output *to = run->round->to;
    const size_t planes = to->grid.planes;
    jitsvc_status status = JITSVC_OK;
    for (size_t i = 0; i < run->count * planes && status == JITSVC_OK; data += chunk_bytes[i++])
        status = image_chunk_store(to->writer, id_of_tile(run->round, run->first + i / planes),
                                   (int)(i % planes), (byte_span){data, chunk_bytes[i]}, err);
    return status;
}

/* A JPEG is one chunk, so each tile is a request. Other codecs cut one image into chunks. */
static jitsvc_status encode_on_device(codec_lane *cl, tile_round *round, bool *done,
                                      jitsvc_error *err)
{
    const chunk_grid *grid = &round->to->grid;
    const chunking size = grid->chunks;
    const bool is_jpeg = grid->encoding.codec == CODEC_JPEG;
    const size_t count = is_jpeg ? round->count : 1, each = round->count / count;
    array column;
    jitsvc_status status = pyramid_cut_tiles(cl->lane, &round->from, size.width, size.height,
                                             grid->planes, is_jpeg, &column, err);
    if (status != JITSVC_OK)
        return status;
    tile_run *runs = mem_alloc(count * sizeof *runs);
    encode_request *requests = mem_alloc(count * sizeof *requests);
    const int64_t rows = (int64_t)each * grid->planes * size.height;
    for (size_t i = 0; i < count; i++) {
        runs[i] =
            (tile_run){round, i * each, each,
                       array_box(&column, (pixel_box){0, (int64_t)i * rows, size.width, rows})};
        requests[i] = (encode_request){.from = &runs[i].samples,
                                       .options = grid->encoding,
                                       .sink = {begin_run, add_to_run, end_run, &runs[i]}};
        requests[i].options.chunk_rows = size.height;
    }
    status = codec_encode(cl, requests, count, err);
    *done = requests[0].done; /* they are all alike */
    for (size_t i = 0; i < count; i++)
        array_release(&runs[i].samples);
    free(requests);
    free(runs);
    array_release(&column);
    return status;
}

/* As pyramid_cut_tiles() does on the device. */
static void cut_tile(const tile_round *round, size_t tile, char *out)
{
    const chunk_grid *grid = &round->to->grid;
    const chunking size = grid->chunks;
    const pixel_box b = box_shared((pixel_box){(int64_t)(tile % round->across) * size.width,
                                               (int64_t)(tile / round->across) * size.height,
                                               size.width, size.height},
                                   box_of_plane(&round->from.layout));
    const size_t pixel_bytes = layout_pixel_bytes(&round->from.layout);
    const size_t row_bytes = size.width * pixel_bytes, bytes = b.width * pixel_bytes;
    const int64_t pitch = array_stride_bytes(&round->from, 0);
    const char *from = (char *)round->from.data + b.top * pitch + b.left * pixel_bytes;
    const bool repeats_edge = grid->encoding.codec == CODEC_JPEG;
    for (int64_t y = 0; y < size.height; y++, out += row_bytes) {
        const size_t copied = y < b.height || repeats_edge ? bytes : 0;
        memcpy(out, from + smaller(y, b.height - 1) * pitch, copied);
        for (size_t at = copied; at < row_bytes; at++)
            out[at] = repeats_edge ? out[at - pixel_bytes] : 0;
    }
}

static void write_tile(void *user, size_t tile)
{
    tile_round *round = user;
    const chunking size = round->to->grid.chunks;
    if (round->failure.status != JITSVC_OK)
        return;
    char *samples = malloc(size.width * size.height * layout_pixel_bytes(&round->from.layout));
    jitsvc_error err;
    if (samples)
        cut_tile(round, tile, samples);
    if ((samples ? image_chunk_write(round->to->writer, id_of_tile(round, tile), samples, &err)
                 : error_memory(&err, "an output's tiles")) != JITSVC_OK)
        first_error_note(&round->failure, &err);
    free(samples);
}

static jitsvc_status encode_on_host(codec_lane *cl, tile_round *round, jitsvc_error *err)
{
    const double began = clock_seconds();
    const layout l = round->from.layout;
    void *samples = NULL;
    jitsvc_status status =
        cl->local ? ring_wait(cl->ring, err) : codec_samples(cl, layout_bytes(&l), &samples, err);
    if (status == JITSVC_OK && samples) {
        status = transfer_download(cl, &round->from, samples, layout_bytes(&l) / l.shape[0], err);
        array_release(&round->from);
        round->from = (array){.layout = l, .data = samples};
    }
    if (status == JITSVC_OK) {
        parallel_for(round->count, write_tile, round);
        status = round->failure.status;
    }
    codec_samples_done(cl);
    cl->times.encode += clock_seconds() - began;
    return status;
}

static jitsvc_status save_round(codec_lane *cl, tile_round *round, jitsvc_error *err)
{
    bool done = false;
    jitsvc_status status = codec_may_encode(cl, round->to->grid.encoding.codec)
                               ? encode_on_device(cl, round, &done, err)
                               : JITSVC_OK;
    if (done)
        round->to->used_device = true;
    return status != JITSVC_OK || done ? status : encode_on_host(cl, round, err);
}

jitsvc_status tiles_save(codec_lane *cl, tile_output *to, const array *from, chunk_id first,
                         jitsvc_error *err)
{
    const chunking size = to->grid.chunks;
    const pixel_box whole = box_of_plane(&from->layout);
    const pixel_box tiles = box_cells(whole, size.width, size.height);
    const size_t most =
        divide_up(ROUND_BYTES, size.width * size.height * layout_pixel_bytes(&from->layout));
    const int64_t columns = (int64_t)smaller(most, tiles.width), rows = (int64_t)most / columns;
    jitsvc_status status = JITSVC_OK;
    for (int64_t row = 0; row < tiles.height; row += rows)
        for (int64_t column = 0; column < tiles.width && status == JITSVC_OK; column += columns) {
            const pixel_box b =
                box_shared(whole, (pixel_box){column * size.width, row * size.height,
                                              columns * size.width, rows * size.height});
            const pixel_box cells = box_cells(b, size.width, size.height);
            tile_round round = {.to = to,
                                .from = array_box(from, b),
                                .first = {first.level, first.column + column, first.row + row},
                                .across = cells.width,
                                .count = cells.width * cells.height,
                                .failure.err = err};
            status = save_round(cl, &round, err);
            array_release(&round.from);
            strbuf_free(&round.encoded);
        }
    return status;
}
