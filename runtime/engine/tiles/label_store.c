/* An object that crosses seams is labelled as several pieces, one or more in each tile. Pieces are
 * numbered in whatever order their tiles come, and each tile goes to a temporary file as runs of
 * its pieces. The seams are then read back, to join the pieces that touch. The objects are numbered
 * by their first pixels, so neither the tiles' size nor their order shows in the result.
 *
 * In the file, a tile is the index of each row's first run, the number of runs, and the runs. */
#include "engine/tiles/label_store.h"

#include "base/file.h"

#include <assert.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

static const char FILE_NAME[] = "a temporary file of labels";

typedef struct {
    int32_t left, length, label; /* all within the tile */
} label_run;

typedef struct {
    pixel_box box;
    uint64_t offset_bytes;
    int32_t pieces_before;
} stored_tile;

typedef struct {
    int64_t first; /* pixel, in raster order of the whole */
    int32_t number;
    bool marked;
} piece;

struct label_store {
    value_extent whole;
    label_rules rules;
    int64_t tile_width, tile_height, across, tile_count;
    stored_tile *tiles;
    FILE *file;
    size_t memory_bytes;
    int32_t *objects; /* by piece, once they are joined; piece 0 is the background */

    pthread_mutex_t lock; /* for these: */
    uint64_t file_bytes;
    strbuf pieces; /* from piece 1 on */
};

jitsvc_status label_store_open(value_extent whole, label_rules rules, int64_t tile_width,
                               int64_t tile_height, size_t memory_bytes, label_store **out,
                               jitsvc_error *err)
{
    label_store *s = *out = mem_alloc(sizeof *s);
    *s = (label_store){whole,
                       rules,
                       tile_width,
                       tile_height,
                       (whole.width - 1) / tile_width + 1,
                       .memory_bytes = memory_bytes,
                       .lock = PTHREAD_MUTEX_INITIALIZER};
    s->tile_count = s->across * ((whole.height - 1) / tile_height + 1);
    s->tiles = calloc((size_t)s->tile_count, sizeof *s->tiles);
    if (!s->tiles)
        return error_memory(err, "a list of tiles");
    s->file = file_open_temporary();
    return s->file ? JITSVC_OK
                   : error_errno(err, "cannot make %s in %s", FILE_NAME, dir_temporary());
}

void label_store_close(label_store *s)
{
    if (!s)
        return;
    if (s->file)
        fclose(s->file);
    strbuf_free(&s->pieces);
    free(s->objects);
    free(s->tiles);
    free(s);
}

static stored_tile *tile_at(const label_store *s, int64_t x, int64_t y)
{
    return &s->tiles[y / s->tile_height * s->across + x / s->tile_width];
}

static uint64_t index_bytes(const label_store *s, pixel_box tile)
{
    return (uint64_t)(tile.height * s->whole.layers + 1) * sizeof(uint32_t);
}

/* Fills `record`, which has room, and returns its size in bytes. */
static size_t encode(const label_store *s, pixel_box tile, const int32_t *labels, char *record)
{
    uint32_t *index = (uint32_t *)record, count = 0;
    label_run *runs = (label_run *)(record + index_bytes(s, tile));
    for (int64_t row = 0; row < tile.height * s->whole.layers; row++, labels += tile.width) {
        *index++ = count;
        for (int32_t x = 0, end; x < tile.width; x = end) {
            for (end = x + 1; end < tile.width && labels[end] == labels[x];)
                end++;
            if (labels[x] != 0)
                runs[count++] = (label_run){x, end - x, labels[x]};
        }
    }
    *index = count;
    return (size_t)((char *)(runs + count) - record);
}

static int by_size(const void *a, const void *b)
{
    return (*(const int32_t *)a > *(const int32_t *)b) -
           (*(const int32_t *)a < *(const int32_t *)b);
}

/* Makes the labels of the runs consecutive, and keeps their signs. One that is out of order becomes
 * 0, which add_pieces() refuses. */
static jitsvc_status close_gaps(label_run *runs, size_t count, jitsvc_error *err)
{
    int32_t *seen = malloc((count + 1) * sizeof *seen);
    if (!seen)
        return error_memory(err, "a tile of labels");
    size_t seen_count = 0;
    for (label_run *r = runs; r < runs + count; r++) {
        int32_t label = (int32_t)llabs(r->label);
        if (seen_count == 0 || label > seen[seen_count - 1])
            seen[seen_count++] = label;
        const int32_t *found = bsearch(&label, seen, seen_count, sizeof *seen, by_size);
        r->label = !found ? 0 : (int32_t)(found - seen + 1) * (r->label < 0 ? -1 : 1);
    }
    free(seen);
    return JITSVC_OK;
}

/* Takes the marks off the runs. The caller holds the lock. */
static jitsvc_status add_pieces(label_store *s, pixel_box tile, char *record, jitsvc_error *err)
{
    const uint32_t *index = (const uint32_t *)record;
    label_run *runs = (label_run *)(record + index_bytes(s, tile));
    int32_t seen = 0;
    for (int64_t row = 0; row < tile.height * s->whole.layers; row++)
        for (label_run *r = runs + index[row]; r < runs + index[row + 1]; r++) {
            bool marked = !s->rules.is_output && r->label < 0;
            r->label = marked ? -r->label : r->label;
            if (r->label > 0 && r->label <= seen)
                continue;
            if (r->label != ++seen)
                return error_set(err, JITSVC_ERR_RANGE,
                                 "a tile has the label %d before %d, expected raster order, since "
                                 "the manifest says `components`",
                                 r->label, seen);
            size_t count = s->pieces.size / sizeof(piece) + 1;
            if (count >= INT32_MAX || count * (sizeof(piece) + sizeof(int32_t)) > s->memory_bytes)
                return error_set(err, JITSVC_ERR_LIMIT,
                                 "there are more than %zu objects, which is all that the run's "
                                 "memory (--memory) and 32-bit labels allow",
                                 count - 1);
            if (!strbuf_reserve(&s->pieces, sizeof(piece)))
                return error_memory(err, "a list of objects");
            int64_t y = row / tile.height * s->whole.height + tile.top + row % tile.height;
            piece added = {y * s->whole.width + tile.left + r->left, (int32_t)count, marked};
            strbuf_add(&s->pieces, &added, sizeof added);
        }
    return JITSVC_OK;
}

jitsvc_status label_store_add(label_store *s, pixel_box tile, const int32_t *labels,
                              jitsvc_error *err)
{
    stored_tile *stored = tile_at(s, tile.left, tile.top);
    assert(box_is_empty(stored->box));
    size_t pixels = (size_t)(tile.width * tile.height * s->whole.layers), runs = 0;
    for (size_t i = 0; i < pixels; i++)
        runs += labels[i] != 0 && (i == 0 || labels[i] != labels[i - 1]);
    runs += (size_t)(tile.height * s->whole.layers); /* one may go on from the row before */
    char *record = calloc(1, index_bytes(s, tile) + runs * sizeof(label_run));
    if (!record)
        return error_memory(err, "a tile of labels");
    size_t bytes = encode(s, tile, labels, record);
    size_t head = index_bytes(s, tile);
    jitsvc_status status = s->rules.is_output ? JITSVC_OK
                                              : close_gaps((label_run *)(record + head),
                                                           (bytes - head) / sizeof(label_run), err);
    pthread_mutex_lock(&s->lock);
    *stored = (stored_tile){tile, s->file_bytes, (int32_t)(s->pieces.size / sizeof(piece))};
    s->file_bytes += bytes;
    if (status == JITSVC_OK)
        status = add_pieces(s, tile, record, err);
    pthread_mutex_unlock(&s->lock);
    if (status == JITSVC_OK)
        status = fd_write_at(fileno(s->file), FILE_NAME, record, bytes, stored->offset_bytes, err);
    free(record);
    return status;
}

/* Paints what one layer of a tile has of the box. */
static jitsvc_status paint(const label_store *s, const stored_tile *tile, int64_t layer,
                           pixel_box box, int32_t *out, jitsvc_error *err)
{
    pixel_box part = box_shared(box, tile->box);
    int64_t first_row = layer * tile->box.height + part.top - tile->box.top;
    uint32_t *index = mem_alloc((size_t)(part.height + 1) * sizeof *index);
    jitsvc_status status =
        fd_read_at(fileno(s->file), FILE_NAME, index, (size_t)(part.height + 1) * sizeof *index,
                   tile->offset_bytes + (uint64_t)first_row * sizeof *index, err);
    size_t bytes = status == JITSVC_OK ? (index[part.height] - index[0]) * sizeof(label_run) : 0;
    label_run *runs = malloc(bytes + 1);
    if (!runs)
        status = error_memory(err, "a tile of labels");
    if (status == JITSVC_OK)
        status = fd_read_at(
            fileno(s->file), FILE_NAME, runs, bytes,
            tile->offset_bytes + index_bytes(s, tile->box) + index[0] * sizeof *runs, err);
    for (int64_t y = 0; y < part.height && status == JITSVC_OK; y++) {
        int32_t *row = out + (layer * box.height + part.top - box.top + y) * box.width;
        for (uint32_t i = index[y] - index[0]; i < index[y + 1] - index[0]; i++) {
            int32_t number = tile->pieces_before + runs[i].label;
            int32_t label = s->objects ? s->objects[number] : number;
            int64_t left = tile->box.left + runs[i].left - box.left, end = left + runs[i].length;
            for (int64_t x = left > 0 ? left : 0; x < end && x < box.width; x++)
                row[x] = label;
        }
    }
    free(runs);
    free(index);
    return status;
}

jitsvc_status label_store_read(const label_store *s, pixel_box box, int32_t **out,
                               jitsvc_error *err)
{
    *out = calloc((size_t)(box.width * box.height * s->whole.layers), sizeof **out);
    jitsvc_status status = *out ? JITSVC_OK : error_memory(err, "a tile of labels");
    for (int64_t y = box.top; y < box.top + box.height; y += s->tile_height - y % s->tile_height)
        for (int64_t x = box.left; x < box.left + box.width; x += s->tile_width - x % s->tile_width)
            for (int64_t layer = 0; layer < s->whole.layers && status == JITSVC_OK; layer++)
                status = paint(s, tile_at(s, x, y), layer, box, *out, err);
    return status;
}

static int32_t root_of(int32_t *parents, int32_t number)
{
    while (parents[number] != number)
        number = parents[number] = parents[parents[number]];
    return number;
}

/* An object's root is the piece that has its first pixel. */
static void unite(const label_store *s, int32_t *parents, int32_t a, int32_t b)
{
    const piece *pieces = (const piece *)s->pieces.data;
    a = root_of(parents, a), b = root_of(parents, b);
    if (pieces[a - 1].first < pieces[b - 1].first)
        parents[b] = a;
    else
        parents[a] = b;
}

static jitsvc_status join_within(const label_store *s, pixel_box box, int32_t *parents,
                                 jitsvc_error *err)
{
    box = box_shared(box, extent_box(s->whole));
    int32_t *numbers;
    jitsvc_status status = label_store_read(s, box, &numbers, err);
    int64_t area = box.width * box.height;
    for (int64_t i = 0; i < area * s->whole.layers && status == JITSVC_OK; i++)
        for (int earlier = 0; numbers[i] != 0 && earlier < 13; earlier++) {
            int dx = earlier % 3 - 1, dy = earlier / 3 % 3 - 1, dz = earlier / 9 - 1;
            int64_t x = i % box.width + dx, y = i % area / box.width + dy, z = i / area + dz;
            if (abs(dx) + abs(dy) + abs(dz) > s->rules.connectivity || x < 0 || x >= box.width ||
                y < 0 || y >= box.height || z < 0)
                continue;
            int32_t other = numbers[z * area + y * box.width + x];
            if (other != 0 && other != numbers[i])
                unite(s, parents, numbers[i], other);
        }
    free(numbers);
    return status;
}

static int by_first_pixel(const void *a, const void *b)
{
    int64_t x = ((const piece *)a)->first, y = ((const piece *)b)->first;
    return (x > y) - (x < y);
}

static bool are_near(const label_store *s, int64_t a, int64_t b)
{
    const int64_t w = s->whole.width, h = s->whole.height, limit = s->rules.separation;
    return llabs(a % w - b % w) < limit && llabs(a / w % h - b / w % h) < limit &&
           llabs(a / w / h - b / w / h) < limit;
}

/* One of the `kept`, which are in order, that starts too near to a later pixel; or NULL. */
static const piece *find_rival(const label_store *s, const piece *kept, size_t count, int64_t pixel)
{
    const int64_t w = s->whole.width, h = s->whole.height, reach = s->rules.separation - 1;
    const int64_t x = pixel % w, y = pixel / w % h, z = pixel / w / h;
    for (int64_t k = z; k >= 0 && k >= z - reach; k--)
        for (int64_t j = k == z ? y : (int64_t)smaller(y + reach, h - 1); j >= 0 && j >= y - reach;
             j--) {
            const int64_t last = (k * h + j) * w + (int64_t)smaller(x + reach, w - 1);
            for (size_t low = 0; low < count;) { /* drops those that lie after it */
                const size_t middle = low + (count - low) / 2;
                if (kept[middle].first > last)
                    count = middle;
                else
                    low = middle + 1;
            }
            if (count == 0)
                return NULL;
            if (are_near(s, kept[count - 1].first, pixel))
                return &kept[count - 1];
        }
    return NULL;
}

/* Replaces each piece's parent with its object's number. The pieces are sorted, so a parent comes
 * before its children. Those that start a kept object move to the front. */
static int32_t number_objects(const label_store *s, piece *pieces, size_t piece_count,
                              int32_t *parents)
{
    int32_t count = 0;
    const piece *rival = NULL; /* the last one tends to be the next one's too */
    for (size_t i = 0; i < piece_count; i++) {
        const piece p = pieces[i];
        if (parents[p.number] != p.number) {
            parents[p.number] = parents[parents[p.number]];
            continue;
        }
        if (s->rules.separation > 1 && !(rival && are_near(s, rival->first, p.first)))
            rival = find_rival(s, pieces, (size_t)count, p.first);
        if (!rival)
            pieces[count++] = p;
        parents[p.number] = rival ? 0 : p.marked ? -count : count;
    }
    return count;
}

jitsvc_status label_store_join(label_store *s, int32_t *count, jitsvc_error *err)
{
    piece *pieces = (piece *)s->pieces.data;
    size_t piece_count = s->pieces.size / sizeof *pieces;
    int32_t *parents = malloc((piece_count + 1) * sizeof *parents);
    if (!parents)
        return error_memory(err, "a list of objects");
    for (size_t i = 0; i <= piece_count; i++)
        parents[i] = (int32_t)i;
    jitsvc_status status = JITSVC_OK;
    for (int64_t i = 0; i < s->tile_count && s->rules.connectivity > 0 && status == JITSVC_OK;
         i++) {
        pixel_box b = s->tiles[i].box;
        if (b.left > 0)
            status =
                join_within(s, (pixel_box){b.left - 1, b.top - 1, 2, b.height + 1}, parents, err);
        if (b.top > 0 && status == JITSVC_OK)
            status = join_within(s, (pixel_box){b.left, b.top - 1, b.width, 2}, parents, err);
    }
    for (size_t i = 0; i < piece_count; i++)
        if (pieces[i].marked)
            pieces[root_of(parents, pieces[i].number) - 1].marked = true;
    if (piece_count > 0)
        qsort(pieces, piece_count, sizeof *pieces, by_first_pixel);
    *count = number_objects(s, pieces, piece_count, parents);
    s->objects = parents;
    strbuf_free(&s->pieces);
    return status;
}
