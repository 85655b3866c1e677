#include "format/zarr/describe.h"

#include "base/file.h"
#include "format/metadata/units.h"
#include "format/npy/common.h"
#include "format/zarr/no_data.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

jitsvc_status zarr_put(const image_writer *writer, const char *key, byte_span content,
                       jitsvc_error *err)
{
    const int flags = O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC;
    int fd = openat(writer->fd, key, flags, 0666);
    if (fd < 0 && errno == ENOENT) {
        char *folder = mem_string(key);
        for (char *slash = folder; (slash = strchr(slash, '/')); *slash++ = '/') {
            *slash = '\0';
            mkdirat(writer->fd, folder, 0777);
        }
        free(folder);
        fd = openat(writer->fd, key, flags, 0666);
    }
    if (fd < 0)
        return error_errno(err, "%s: cannot write", writer->path);
    jitsvc_status status = fd_write_at(fd, writer->path, content.data, content.size, 0, err);
    if (close(fd) != 0 && status == JITSVC_OK)
        return error_errno(err, "%s: cannot write", writer->path);
    return status;
}

/* Takes `value` over. */
static jitsvc_status put_json(image_writer *writer, const char *key, const char *leaf,
                              json_t *value, jitsvc_error *err)
{
    /* A fill value must keep every bit, and a scale should read as it was typed. */
    const int digits = json_object_get(value, "fill_value") ? 17 : 15;
    char *text =
        json_dumps(value, JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(digits));
    json_decref(value);
    jitsvc_status status =
        text ? zarr_put(writer, arena_format(&writer->page_memory, "%s%s", key, leaf),
                        (byte_span){text, strlen(text)}, err)
             : error_memory(err, writer->path);
    free(text);
    return status;
}

static json_t *list_of(const int64_t *sizes, int rank)
{
    json_t *list = json_array();
    for (int d = 0; d < rank; d++)
        json_array_append_new(list, json_integer(sizes[d]));
    return list;
}

static json_t *fill_of(const zarr_output *z)
{
    const char kind = *type_codes[z->array.type];
    if (!z->fills_with_zeros)
        return zarr_holds_no_data(&z->page) ? zarr_no_data_fill(&z->page) : json_null();
    return kind == 'b'   ? json_false()
           : kind == 'c' ? json_pack("[f,f]", 0.0, 0.0)
                         : json_integer(0);
}

static json_t *array_of_version_2(const write_options *options, const zarr_array *a, json_t *fill)
{
    const char *order = dtype_bytes(a->type) == 1 ? "|" : HOST_IS_BIG_ENDIAN ? ">" : "<";
    json_t *compressor =
        options->compression == COMPRESS_NONE
            ? json_null()
            : json_pack("{s:s, s:i}", "id", options->compression == COMPRESS_ZSTD ? "zstd" : "gzip",
                        "level", zarr_compression_level(options));
    return json_pack("{s:i, s:o, s:o, s:s+, s:o, s:o, s:s, s:n, s:s}", "zarr_format", 2, "shape",
                     list_of(a->shape, a->rank), "chunks", list_of(a->chunk, a->rank), "dtype",
                     order, type_codes[a->type], "compressor", compressor, "fill_value", fill,
                     "order", "C", "filters", "dimension_separator", "/");
}

static json_t *array_of_version_3(const write_options *options, const zarr_array *a, json_t *fill)
{
    const int level = zarr_compression_level(options);
    json_t *codecs = json_pack("[{s:s, s:{s:s}}]", "name", "bytes", "configuration", "endian",
                               HOST_IS_BIG_ENDIAN ? "big" : "little");
    if (options->compression == COMPRESS_ZSTD)
        json_array_append_new(codecs, json_pack("{s:s, s:{s:i, s:b}}", "name", "zstd",
                                                "configuration", "level", level, "checksum", 1));
    else if (options->compression == COMPRESS_DEFLATE)
        json_array_append_new(
            codecs, json_pack("{s:s, s:{s:i}}", "name", "gzip", "configuration", "level", level));
    return json_pack("{s:i, s:s, s:o, s:s, s:{s:s, s:{s:o}}, s:{s:s, s:{s:s}}, s:o, s:o}",
                     "zarr_format", 3, "node_type", "array", "shape", list_of(a->shape, a->rank),
                     "data_type", zarr_type_name(a->type), "chunk_grid", "name", "regular",
                     "configuration", "chunk_shape", list_of(a->chunk, a->rank),
                     "chunk_key_encoding", "name", "default", "configuration", "separator", "/",
                     "fill_value", fill, "codecs", codecs);
}

static int64_t channel_count(const zarr_output *z)
{
    const char *c = strchr(z->names, 'c');
    return c ? z->array.shape[c - z->names] : 1;
}

/* Colours are named, since nothing else in a store says that its channels are a pixel's. */
static const char *channel_name(const zarr_output *z, int64_t c)
{
    static const char *const rgb[] = {"red", "green", "blue"};
    const layout *l = &z->page;
    if (z->stack.channel_name_count == channel_count(z))
        return z->stack.channel_names[c];
    const bool is_pixel = channel_count(z) == layout_channels(l);
    return !is_pixel                   ? NULL
           : l->alpha && c == l->alpha ? "alpha"
           : l->colours == 3 && c < 3  ? rgb[c]
           : l->alpha == 1 && c == 0   ? "grey"
                                       : NULL;
}

/* A name for each channel, or NULL if there is nothing to say. Three with no list are colours. */
static json_t *channel_list(const zarr_output *z)
{
    json_t *list = json_array();
    bool needed = !z->is_ome && channel_count(z) == 3;
    for (int64_t c = 0; *z->names && c < channel_count(z); c++) {
        json_t *name = json_string(channel_name(z, c));
        needed |= name != NULL;
        json_array_append_new(list, name ? name : json_string(""));
    }
    if (needed)
        return list;
    json_decref(list);
    return NULL;
}

static jitsvc_status put_array(image_writer *writer, const zarr_output *z, int level,
                               jitsvc_error *err)
{
    const char *key = z->is_ome ? arena_format(&writer->page_memory, "%d/", level) : "";
    zarr_array a = z->array;
    json_t *names = *z->names ? json_array() : NULL;
    for (int d = 0; z->names[d]; d++) {
        json_array_append_new(names, json_stringn(&z->names[d], 1));
        if (strchr("yx", z->names[d]))
            a.shape[d] = (int64_t)divide_up(a.shape[d], UINT64_C(1) << level);
    }
    json_t *attributes = json_pack("{s:o*}", "channel_names", z->is_ome ? NULL : channel_list(z));
    if (zarr_holds_no_data(&z->page))
        json_object_set_new(attributes, "_FillValue", zarr_no_data_attribute(&z->page));
    if (z->version == 3) {
        json_t *root = array_of_version_3(&writer->options, &a, fill_of(z));
        json_object_set_new(root, "attributes", attributes);
        if (names)
            json_object_set_new(root, "dimension_names", names);
        return put_json(writer, key, "zarr.json", root, err);
    }
    if (names)
        json_object_set_new(attributes, "_ARRAY_DIMENSIONS", names);
    jitsvc_status status = put_json(writer, key, ".zattrs", attributes, err);
    return status == JITSVC_OK ? put_json(writer, key, ".zarray",
                                          array_of_version_2(&writer->options, &a, fill_of(z)), err)
                               : status;
}

/* The spacing of the planes that were picked along an axis, if that is even. */
static axis_spacing picked_spacing(const stack_info *stack, axis_id axis, axis_spacing spacing)
{
    spacing.size *= (double)picked_stride(stack->picked[axis], axes_size(&stack->axes, axis));
    return spacing;
}

static axis_spacing spacing_of(const image_writer *writer, const zarr_output *z, char name)
{
    const image_scale scale = scale_placed(writer->source->scale, &writer->place);
    const axis_spacing spacing = name == 'x'   ? scale.x
                                 : name == 'y' ? scale.y
                                 : name == 'z' ? picked_spacing(&z->stack, AXIS_Z, scale.z)
                                 : name == 't' ? picked_spacing(&z->stack, AXIS_T, scale.t)
                                               : (axis_spacing){0};
    return spacing.size > 0 && isfinite(spacing.size) ? spacing : (axis_spacing){1, NULL};
}

/* Coordinates are those of pixels' centres, so a level's first lies further in than the last's. */
static json_t *dataset_of(image_writer *writer, const zarr_output *z, int level)
{
    json_t *scale = json_array(), *shift = json_array();
    for (const char *name = z->names; *name; name++) {
        const double size = spacing_of(writer, z, *name).size;
        const double factor = strchr("yx", *name) ? ldexp(1, level) : 1;
        json_array_append_new(scale, json_real(size * factor));
        json_array_append_new(shift, json_real(size * (factor - 1) / 2));
    }
    return json_pack("{s:s, s:[{s:s, s:o}, {s:s, s:o}]}", "path",
                     arena_format(&writer->page_memory, "%d", level), "coordinateTransformations",
                     "type", "scale", "scale", scale, "type", "translation", "translation", shift);
}

static json_t *multiscale_of(image_writer *writer, const zarr_output *z)
{
    json_t *axes = json_array(), *datasets = json_array();
    for (const char *name = z->names; *name; name++) {
        const known_unit *unit = unit_named(spacing_of(writer, z, *name).unit);
        const char *type = *name == 't' ? "time" : *name == 'c' ? "channel" : "space";
        json_array_append_new(axes, json_pack("{s:s#, s:s, s:s*}", "name", name, 1, "type", type,
                                              "unit", unit ? unit->name : NULL));
    }
    for (int level = 0; level < z->levels; level++)
        json_array_append_new(datasets, dataset_of(writer, z, level));
    return json_pack("{s:s*, s:o, s:o}", "version", z->version == 2 ? "0.4" : NULL, "axes", axes,
                     "datasets", datasets);
}

/* OME requires a colour and a range beside each name. */
static json_t *omero_of(const zarr_output *z)
{
    static const char *const colours[] = {"FF0000", "00FF00", "0000FF"};
    json_t *names = channel_list(z);
    if (!names)
        return NULL;
    json_t *channels = json_array();
    const double most = dtype_holds_counts(z->page.type) ? 255 : dtype_full_scale(z->page.type);
    for (size_t c = 0; c < json_array_size(names); c++)
        json_array_append_new(
            channels,
            json_pack("{s:O, s:s, s:b, s:{s:f, s:f, s:f, s:f}}", "label", json_array_get(names, c),
                      "color", z->page.colours == 3 && c < 3 ? colours[c] : "FFFFFF", "active",
                      !z->page.alpha || (int)c != z->page.alpha, "window", "min", 0.0, "max", most,
                      "start", 0.0, "end", most));
    json_decref(names);
    return json_pack("{s:o}", "channels", channels);
}

static jitsvc_status put_group(image_writer *writer, const zarr_output *z, jitsvc_error *err)
{
    const bool labels = (writer->options.labels || z->page.source.labels) &&
                        strchr("iu", *type_codes[z->page.type]);
    json_t *ome = json_pack("{s:s*, s:[o], s:o*, s:o*}", "version", z->version == 3 ? "0.5" : NULL,
                            "multiscales", multiscale_of(writer, z), "omero", omero_of(z),
                            "image-label", labels ? json_object() : NULL);
    if (z->version == 3)
        return put_json(writer, "", "zarr.json",
                        json_pack("{s:i, s:s, s:{s:o}}", "zarr_format", 3, "node_type", "group",
                                  "attributes", "ome", ome),
                        err);
    jitsvc_status status = put_json(writer, "", ".zattrs", ome, err);
    return status == JITSVC_OK
               ? put_json(writer, "", ".zgroup", json_pack("{s:i}", "zarr_format", 2), err)
               : status;
}

static void warn_of_losses(image_writer *writer, const zarr_output *z)
{
    static const char why[] = "Zarr cannot store that";
    const meta_target to = writer_target(writer);
    const image_meta *from = writer->source;
    if (z->page.source.no_data == NO_DATA_VALUE && !zarr_holds_no_data(&z->page))
        meta_warn_dropped(&to, "no-data value", "it is 2^63 or more");
    if (from->palette.count > 0)
        meta_warn_dropped(&to, "palette", why);
    if (from->geo_place.count > 0)
        meta_warn_dropped(&to, "GeoTIFF georeferencing", why);
    if (from->scale.x.size > 0 && (!z->is_ome || writer->place.kind == PLACEMENT_LOST))
        meta_warn_dropped(&to, "pixel size",
                          z->is_ome ? WHY_PLACE_LOST
                                    : "only a name that ends in .ome.zarr keeps it");
}

jitsvc_status zarr_describe(image_writer *writer, const zarr_output *z, jitsvc_error *err)
{
    warn_of_losses(writer, z);
    jitsvc_status status = z->is_ome ? put_group(writer, z, err) : JITSVC_OK;
    for (int level = 0; level < z->levels && status == JITSVC_OK; level++)
        status = put_array(writer, z, level, err);
    return status;
}
