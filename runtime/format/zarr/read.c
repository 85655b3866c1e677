/* Reading a Zarr array, or one level of an OME-Zarr image.
 *
 * If the dimensions have names, each plane is a page. Otherwise the array is one page, as a .npy
 * file is, unless `[input] axes` names them. Either way a page is a block of the array, whose
 * dimensions `order` lists after those that the pages lie along. */
#include "base/text.h"
#include "format/metadata/units.h"
#include "format/npy/common.h"
#include "format/reader.h"
#include "format/stack/planes.h"
#include "format/zarr/chunks.h"
#include "format/zarr/no_data.h"

#include <string.h>

typedef struct {
    zarr_node root, level; /* the second is empty unless the first is a group */
    const char *key;       /* of the array */
    zarr_array array;
    zarr_chunks *chunks;
    char names[ZARR_MAX_RANK + 1]; /* of t, z, c, y and x, by dimension; or empty */
    int order[ZARR_MAX_RANK], outer;
    layout page;
    image_scale scale;
    zarr_block block; /* of the current page */
} zarr_file;

static char letter_of(const json_t *axis)
{
    static const char *const names[] = {"t",    "z",       "c",    "y",     "x",
                                        "time", "channel", "band", "depth", NULL};
    const char *name = json_is_object(axis) ? zarr_member_text(axis, "name") : zarr_text(axis);
    int found = text_index(name, names);
    if (found < 0)
        found = text_index(zarr_member_text(axis, "type"), names);
    return "\0tzcyxtccz"[found + 1];
}

/* Leaves the names empty unless all are known and differ, and y and x are among them. */
static void name_dimensions(zarr_file *z, const json_t *axes)
{
    bool valid = json_array_size(axes) == (size_t)z->array.rank;
    for (int d = 0; valid && d < z->array.rank; d++) {
        const char letter = letter_of(json_array_get(axes, d));
        valid = !strchr(z->names, letter);
        z->names[d] = letter;
    }
    if (!valid || !strchr(z->names, 'y') || !strchr(z->names, 'x'))
        memset(z->names, 0, sizeof z->names);
}

static int dimension(const zarr_file *z, char name)
{
    const char *at = strchr(z->names, name);
    return at ? (int)(at - z->names) : -1;
}

static jitsvc_status open_level(image_reader *reader, const json_t *dataset, jitsvc_error *err)
{
    zarr_file *z = reader->state;
    const char *path = zarr_member_text(dataset, "path");
    if (!zarr_stays_inside(path))
        return error_set(err, JITSVC_ERR_FORMAT,
                         "a level's path is '%s', expected one inside the store", path);
    z->key = arena_format(&reader->memory, "%s/", path);
    zarr_node_free(&z->level);
    jitsvc_status status = zarr_node_read(reader->source.fd, z->key, &z->level, err);
    if (status == JITSVC_OK && !z->level.array)
        return error_set(err, JITSVC_ERR_FORMAT, "damaged Zarr: its level '%s' is missing", path);
    return status == JITSVC_OK ? zarr_array_parse(&z->level, &z->array, err) : status;
}

static double scale_along(const json_t *owner, int d)
{
    const json_t *list = json_object_get(owner, "coordinateTransformations");
    const json_t *size = json_array_get(json_object_get(json_array_get(list, 0), "scale"), d);
    return json_is_number(size) ? json_number_value(size) : 1;
}

/* A scale of 1 with no unit is what is written when none is known. */
static axis_spacing spacing_of(const zarr_file *z, const json_t *image, size_t level, char name)
{
    const int d = dimension(z, name);
    if (d < 0)
        return (axis_spacing){0};
    const json_t *datasets = json_object_get(image, "datasets");
    const char *unit = zarr_member_text(json_array_get(json_object_get(image, "axes"), d), "unit");
    const double common = scale_along(image, d);
    const double size = common * scale_along(json_array_get(datasets, level), d);
    if (size <= 0 || (!*unit && common * scale_along(json_array_get(datasets, 0), d) == 1))
        return (axis_spacing){0};
    const known_unit *known = unit_named(unit);
    return (axis_spacing){size, known ? known->symbol : *unit ? unit : NULL};
}

static jitsvc_status open_multiscale(image_reader *reader, const json_t *image, jitsvc_error *err)
{
    zarr_file *z = reader->state;
    const json_t *datasets = json_object_get(image, "datasets");
    const json_t *axes = json_object_get(image, "axes");
    const size_t count = json_array_size(datasets);
    if (count == 0 || count > IMAGE_MAX_LEVELS)
        return error_set(err, JITSVC_ERR_FORMAT, "it has %zu levels, expected 1..%d", count,
                         IMAGE_MAX_LEVELS);
    pixel_box *sizes = arena_alloc(&reader->memory, count * sizeof *sizes);
    const size_t wanted = smaller(reader->options.keys.level, count - 1);
    for (size_t i = 1; i <= count; i++) { /* the wanted one last, so that it stays open */
        const size_t level = (wanted + i) % count;
        jitsvc_status status = open_level(reader, json_array_get(datasets, level), err);
        if (status != JITSVC_OK)
            return status;
        memset(z->names, 0, sizeof z->names);
        if (axes)
            name_dimensions(z, axes);
        else if (z->array.rank == 5) /* before OME-Zarr 0.3 */
            memcpy(z->names, "tczyx", 5);
        if (!*z->names)
            return error_set(err, JITSVC_ERR_UNSUPPORTED,
                             "its axes are not y, x and any of t, c and z, one for each dimension");
        sizes[level] =
            (pixel_box){0, 0, z->array.shape[dimension(z, 'x')], z->array.shape[dimension(z, 'y')]};
    }
    reader->levels = count;
    reader->level_sizes = sizes;
    z->scale = (image_scale){spacing_of(z, image, wanted, 'x'), spacing_of(z, image, wanted, 'y'),
                             spacing_of(z, image, wanted, 'z'), spacing_of(z, image, wanted, 't')};
    return JITSVC_OK;
}

static jitsvc_status open_array(image_reader *reader, jitsvc_error *err)
{
    zarr_file *z = reader->state;
    z->key = "";
    jitsvc_status status = zarr_node_read(reader->source.fd, "", &z->root, err);
    if (status != JITSVC_OK)
        return status;
    if (!z->root.array && zarr_node_multiscale(&z->root))
        return open_multiscale(reader, zarr_node_multiscale(&z->root), err);
    if (!z->root.array)
        return error_set(err, JITSVC_ERR_UNSUPPORTED,
                         "a Zarr %s, expected one of the images or arrays in its folder",
                         json_object_get(zarr_node_ome(&z->root), "plate") ? "plate" : "group");
    status = zarr_array_parse(&z->root, &z->array, err);
    const json_t *names = json_object_get(z->root.array, "dimension_names");
    if (status == JITSVC_OK)
        name_dimensions(z,
                        names ? names : json_object_get(z->root.attributes, "_ARRAY_DIMENSIONS"));
    return status;
}

static text_list channel_names(image_reader *reader)
{
    const zarr_file *z = reader->state;
    const json_t *list =
        json_object_get(json_object_get(zarr_node_ome(&z->root), "omero"), "channels");
    if (!list)
        list = json_object_get(z->root.attributes, "channel_names");
    text_list names = {0};
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *item = json_array_get(list, i);
        const char *name = json_is_object(item) ? zarr_member_text(item, "label") : zarr_text(item);
        *PUSH(&reader->memory, names.items, names.count) = *name ? name : NULL;
    }
    return names;
}

/* Whether the names are those of a pixel's colours, with or without alpha. */
static bool are_colours(text_list names, int64_t channels)
{
    static const char *const rgba[] = {"red", "green", "blue", "alpha"};
    static const char *const grey[] = {"grey", "alpha"};
    bool same = (int64_t)names.count == channels && channels >= 2 && channels <= 4;
    for (size_t i = 0; same && i < names.count; i++)
        same = names.items[i] && text_same(names.items[i], channels == 2 ? grey[i] : rgba[i]);
    return same;
}

static jitsvc_status split_by_names(image_reader *reader, jitsvc_error *err)
{
    zarr_file *z = reader->state;
    const zarr_array *a = &z->array;
    const int y = dimension(z, 'y'), x = dimension(z, 'x'), c = dimension(z, 'c');
    const text_list names = channel_names(reader);
    const bool coloured = c >= 0 && are_colours(names, a->shape[c]);
    const bool interleaved = coloured || (c > x && c > y);
    stack_description stack = {.channel_names = coloured ? (text_list){0} : names};
    uint64_t pages = 1;
    for (int d = 0; d < a->rank; d++)
        if (d != y && d != x && !(d == c && interleaved)) {
            z->order[z->outer++] = d;
            stack.axes[stack.axis_count++] = (stack_axis){z->names[d], a->shape[d]};
            pages *= a->shape[d];
        }
    z->order[z->outer] = y;
    z->order[z->outer + 1] = x;
    z->order[z->outer + 2] = c;
    const int64_t channels = interleaved ? a->shape[c] : 1;
    if (pages == 0 || channels == 0)
        return reader_damaged(reader, err, "it has no pixels");
    z->page = layout_image(a->type, a->shape[x], a->shape[y], channels);
    if (!coloured && (channels != 3 || names.count > 0)) {
        z->page.colours = 1;
        z->page.alpha = 0;
    }
    z->page.is_image = reader->options.keys.wide_as_floats ? DTYPES_IMAGE & DTYPE_BIT(a->type)
                                                           : !strchr("bc", *type_codes[a->type]);
    z->page.rank = z->page.is_image || channels > 1 ? 3 : 2;
    reader_set_pages(reader, pages);
    planes_from_description(reader, &stack, channels);
    return JITSVC_OK;
}

static jitsvc_status split_by_key(image_reader *reader, jitsvc_error *err)
{
    zarr_file *z = reader->state;
    layout whole = {.type = z->array.type, .rank = z->array.rank};
    for (int d = 0; d < whole.rank; d++) {
        whole.shape[d] = z->array.shape[d];
        z->order[d] = d;
    }
    z->page = whole;
    jitsvc_status status =
        reader->axes.count ? planes_of_array(reader, &whole, &z->page, err) : JITSVC_OK;
    z->outer = whole.rank - z->page.rank;
    return status;
}

static jitsvc_status zarr_open(image_reader *reader, jitsvc_error *err)
{
    zarr_file *z = reader->state;
    jitsvc_status status = open_array(reader, err);
    if (status != JITSVC_OK) {
        error_prefix(err, "%s", reader->source.path);
        return status;
    }
    status = *z->names ? split_by_names(reader, err) : split_by_key(reader, err);
    if (status != JITSVC_OK)
        return status;
    const char kind = *type_codes[z->array.type];
    sample_source *source = &z->page.source;
    source->labels = strchr("iu", kind) && json_object_get(zarr_node_ome(&z->root), "image-label");
    source->counts =
        source->labels || kind == 'i' || (kind == 'u' && dtype_bytes(z->array.type) > 2);
    if (reader->options.keys.no_data == NO_DATA_AUTO &&
        zarr_no_data_read(z->root.array ? &z->root : &z->level, &z->array, !z->root.array,
                          &source->no_data_value))
        source->no_data = NO_DATA_VALUE;
    else
        source->no_data_value = 0;
    z->chunks =
        zarr_chunks_open(reader->source.fd, z->key, &z->array, reader->options.window_bytes);
    return reader_check_page_count(reader, reader->page_count, err);
}

static jitsvc_status zarr_seek(image_reader *reader, size_t index, jitsvc_error *err)
{
    zarr_file *z = reader->state;
    const zarr_array *a = &z->array;
    for (int i = a->rank - 1; i >= 0; i--) {
        const int d = z->order[i];
        z->block.size[d] = i < z->outer ? 1 : a->shape[d];
        if (i < z->outer) {
            z->block.start[d] = (int64_t)(index % a->shape[d]);
            index /= a->shape[d];
        }
    }
    /* No file's size bounds an array whose chunks are all missing. */
    if (!z->page.colours && layout_count(&z->page) > reader->options.max_pixels)
        return error_set(err, JITSVC_ERR_LIMIT,
                         "%s: a %s is over the limit of %llu elements (--max-pixels raises it)",
                         reader->source.path, layout_describe(&z->page).text,
                         (unsigned long long)reader->options.max_pixels);
    if (z->page.colours && layout_channels(&z->page) > UINT16_MAX)
        return error_set(err, JITSVC_ERR_LIMIT, "%s: more than the limit of %d channels in a pixel",
                         reader->source.path, UINT16_MAX);
    if (z->page.rank >= 2 && layout_count(&z->page) > 0) {
        const int y = z->order[z->outer], x = z->order[z->outer + 1];
        reader->chunking = (chunking){(int64_t)smaller(a->chunk[x], a->shape[x]),
                                      (int64_t)smaller(a->chunk[y], a->shape[y]), false};
    }
    reader->meta.scale = z->scale;
    reader->meta.colours = z->page.colours;
    reader->meta.alpha = z->page.alpha;
    return reader_accept(reader, z->page, err);
}

static jitsvc_status read_block(image_reader *reader, zarr_block block, void *samples,
                                jitsvc_error *err)
{
    const zarr_file *z = reader->state;
    block.data = samples;
    zarr_block_pack(&z->array, z->order, &block);
    jitsvc_status status = zarr_chunks_read(z->chunks, &block, err);
    if (status != JITSVC_OK)
        error_prefix(err, "%s", reader->source.path);
    return status;
}

static jitsvc_status zarr_read(image_reader *reader, void *samples, jitsvc_error *err)
{
    return read_block(reader, ((zarr_file *)reader->state)->block, samples, err);
}

static jitsvc_status zarr_read_box(image_reader *reader, pixel_box b, void *samples,
                                   jitsvc_error *err)
{
    const zarr_file *z = reader->state;
    const int y = z->order[z->outer], x = z->order[z->outer + 1];
    zarr_block block = z->block;
    block.start[y] = b.top, block.size[y] = b.height;
    block.start[x] = b.left, block.size[x] = b.width;
    return read_block(reader, block, samples, err);
}

static void zarr_close(image_reader *reader)
{
    zarr_file *z = reader->state;
    zarr_chunks_close(z->chunks);
    zarr_node_free(&z->level);
    zarr_node_free(&z->root);
}

const reader_ops zarr_reader_ops = {.state_bytes = sizeof(zarr_file),
                                    .open = zarr_open,
                                    .seek = zarr_seek,
                                    .read = zarr_read,
                                    .read_box = zarr_read_box,
                                    .close = zarr_close};
