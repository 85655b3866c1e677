#include "array/layout.h"

#include "base/bytes.h"
#include "base/text.h"

#include <assert.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

static const struct {
    const char *name, *cuda_name;
    size_t bytes;
} dtypes[DT_COUNT] = {
    [DT_NONE] = {"none", "void", 0},
    [DT_U8] = {"u8", "unsigned char", 1},
    [DT_U16] = {"u16", "unsigned short", 2},
    [DT_I16] = {"i16", "short", 2},
    [DT_I32] = {"i32", "int", 4},
    [DT_U32] = {"u32", "unsigned int", 4},
    [DT_I64] = {"i64", "long long", 8},
    [DT_F32] = {"f32", "float", 4},
    [DT_F64] = {"f64", "double", 8},
    [DT_C64] = {"c64", "float2", 8},
    [DT_BOOL] = {"bool", "bool", 1},
    [DT_I8] = {"i8", "signed char", 1},
    [DT_U64] = {"u64", "unsigned long long", 8},
    [DT_F16] = {"f16", "jitsvc::half_bits", 2},
    [DT_C128] = {"c128", "double2", 16},
    [DT_BF16] = {"bf16", "jitsvc::bfloat_bits", 2},
};

size_t dtype_bytes(dtype type)
{
    return dtypes[type].bytes;
}

const char *dtype_name(dtype type)
{
    return dtypes[type].name;
}

const char *dtype_cuda_name(dtype type)
{
    return dtypes[type].cuda_name;
}

dtype dtype_named(const char *name)
{
    for (dtype type = DT_U8; type < DT_COUNT; type++)
        if (strcasecmp(name, dtypes[type].name) == 0)
            return type;
    return DT_NONE;
}

double dtype_full_scale(dtype type)
{
    return type == DT_U8 ? UINT8_MAX : type == DT_U16 ? UINT16_MAX : 1;
}

bool dtype_holds_counts(dtype type)
{
    return type == DT_I8 || type == DT_I16 || (dtype_is_wide(type) && type != DT_F64);
}

bool dtype_is_wide(dtype type)
{
    return type == DT_I32 || type == DT_U32 || type == DT_I64 || type == DT_U64 || type == DT_F64;
}

double dtype_number(dtype type, const void *elements, size_t i)
{
    // clang-format off
    switch (type) {
    case DT_I8:  return ((const int8_t *)elements)[i];
    case DT_U16: return ((const uint16_t *)elements)[i];
    case DT_I16: return ((const int16_t *)elements)[i];
    case DT_U32: return ((const uint32_t *)elements)[i];
    case DT_I32: return ((const int32_t *)elements)[i];
    case DT_U64: return (double)((const uint64_t *)elements)[i];
    case DT_I64: return (double)((const int64_t *)elements)[i];
    case DT_F16: return half_value(((const uint16_t *)elements)[i]);
    case DT_F32: return ((const float *)elements)[i];
    case DT_F64: return ((const double *)elements)[i];
    case DT_BOOL:
    case DT_U8:  return ((const uint8_t *)elements)[i];
    default:     return NAN;
    }
    // clang-format on
}

bool dtype_store(dtype type, double number, void *elements, size_t i)
{
    if (type == DT_F64) {
        ((double *)elements)[i] = number;
        return true;
    }
    if (type == DT_F32) {
        ((float *)elements)[i] = (float)number;
        return isfinite((float)number) || !isfinite(number);
    }
    size_t bytes = dtype_bytes(type);
    bool has_sign = *dtype_name(type) == 'i';
    double beyond = type == DT_BOOL ? 2 : ldexp(1, 8 * (int)bytes - has_sign);
    if (number != floor(number) || number >= beyond || number < (has_sign ? -beyond : 0))
        return false;
    bytes_put((unsigned char *)elements + i * bytes, (int)bytes, HOST_IS_BIG_ENDIAN,
              has_sign ? (uint64_t)(int64_t)number : (uint64_t)number);
    return true;
}

layout layout_image(dtype type, int64_t width, int64_t height, int64_t channels)
{
    return (layout){.type = type,
                    .is_image = true,
                    .rank = 3,
                    .shape = {height, width, channels},
                    .colours = channels == 3 || channels == 4 ? 3 : 1,
                    .alpha = channels == 2 || channels == 4 ? (int)channels - 1 : 0};
}

layout layout_of_volume(const layout *plane, const plane_axes *planes)
{
    assert(plane->planes.count == 0 && plane->rank + planes->count <= LAYOUT_MAX_RANK);
    layout volume = *plane;
    volume.planes = *planes;
    if (plane->is_image) {
        if (plane->shape[0] != SIZE_UNKNOWN &&
            __builtin_mul_overflow(plane->shape[0], axes_plane_count(planes), &volume.shape[0]))
            volume.shape[0] = INT64_MAX;
        return volume;
    }
    for (int i = 0; i < planes->count; i++)
        volume.shape[i] = planes->size[planes->order[i]];
    memcpy(volume.shape + planes->count, plane->shape, plane->rank * sizeof *plane->shape);
    volume.rank += planes->count;
    return volume;
}

layout layout_of_plane(const layout *volume)
{
    layout plane = *volume;
    plane.planes = (plane_axes){0};
    if (volume->rank < 0)
        return plane;
    if (!volume->is_image) {
        plane.rank -= volume->planes.count;
        memset(plane.shape, 0, sizeof plane.shape);
        memcpy(plane.shape, volume->shape + volume->planes.count, plane.rank * sizeof *plane.shape);
    } else if (volume->shape[0] != SIZE_UNKNOWN) {
        plane.shape[0] /= axes_plane_count(&volume->planes);
    }
    return plane;
}

int64_t layout_channels(const layout *l)
{
    return l->rank == 3 ? l->shape[2] - (l->source.no_data == NO_DATA_MASK) : 1;
}

int layout_alpha(const layout *l)
{
    return l->colours > 0 ? l->alpha : layout_image(l->type, 1, 1, layout_channels(l)).alpha;
}

layout layout_with_channels(const layout *plane, int64_t count)
{
    layout out = layout_without_mask(plane);
    out.rank = out.is_image || count > 1 ? 3 : 2;
    out.shape[2] = out.rank == 3 ? count : 0;
    out.colours = count == 3 ? 3 : 1;
    out.alpha = 0;
    return out;
}

layout layout_as_floats(const layout *plane)
{
    layout floats = *plane;
    floats.type = DT_F32;
    floats.source.read_type = layout_read_type(plane);
    if (plane->rank == 3)
        floats.shape[2] = layout_channels(plane);
    floats.source.no_data = no_data_as_nan(plane->source.no_data);
    return floats;
}

layout layout_without_mask(const layout *plane)
{
    return plane->source.no_data == NO_DATA_MASK ? layout_as_floats(plane) : *plane;
}

bool layout_is_pixel(const layout *l)
{
    int64_t channels = layout_channels(l);
    return channels <= 4 &&
           (l->colours == 0 || l->alpha == layout_image(l->type, 1, 1, channels).alpha) &&
           (l->colours != 1 || channels != 4);
}

dtype layout_read_type(const layout *l)
{
    return l->source.read_type != DT_NONE ? l->source.read_type : l->type;
}

no_data_form no_data_as_nan(no_data_form form)
{
    return form == NO_DATA_VALUE  ? NO_DATA_NAN_FOR_VALUE
           : form == NO_DATA_MASK ? NO_DATA_NAN_FOR_MASK
                                  : form;
}

double layout_no_data_sample(const layout *l)
{
    double value = l->source.no_data == NO_DATA_VALUE ? l->source.no_data_value : NAN;
    return l->type == DT_F32 ? (float)value : value;
}

jitsvc_status layout_refuse_unlike(const char *what, const layout *first, const layout *other,
                                   jitsvc_error *err)
{
    return error_set(err, JITSVC_ERR_SHAPE,
                     "the planes of %s differ, so they cannot be taken together: one is a %s, and "
                     "another a %s",
                     what, layout_describe(first).text, layout_describe(other).text);
}

static number_text no_data_text(const sample_source *source)
{
    if (source->no_data == NO_DATA_NONE)
        return (number_text){"none"};
    return no_data_as_nan(source->no_data) == NO_DATA_NAN_FOR_MASK
               ? (number_text){"a mask"}
               : text_of_number(source->no_data_value);
}

jitsvc_status layout_check_alike(const char *what, const layout *first, const layout *other,
                                 jitsvc_error *err)
{
    if (!layout_equal(first, other))
        return layout_refuse_unlike(what, first, other, err);
    double x = layout_no_data_sample(first), y = layout_no_data_sample(other);
    if ((first->source.no_data == NO_DATA_NONE) == (other->source.no_data == NO_DATA_NONE) &&
        (x == y || (isnan(x) && isnan(y))))
        return JITSVC_OK;
    return error_set(err, JITSVC_ERR_SHAPE,
                     "the planes of %s differ in their no-data value, so they cannot be taken "
                     "together: one has %s, and another %s; [input] nodata gives them one value",
                     what, no_data_text(&first->source).text, no_data_text(&other->source).text);
}

bool layout_equal(const layout *a, const layout *b)
{
    return a->type == b->type && a->is_image == b->is_image && a->rank == b->rank &&
           (a->rank < 0 || memcmp(a->shape, b->shape, a->rank * sizeof *a->shape) == 0);
}

bool layout_identical(const layout *a, const layout *b)
{
    const sample_source *x = &a->source, *y = &b->source;
    bool same_value = x->no_data_value == y->no_data_value ||
                      (isnan(x->no_data_value) && isnan(y->no_data_value));
    return layout_equal(a, b) && a->colours == b->colours && a->alpha == b->alpha &&
           axes_equal(&a->planes, &b->planes) && x->stored_type == y->stored_type &&
           x->read_type == y->read_type && x->counts == y->counts && x->labels == y->labels &&
           x->no_data == y->no_data && same_value;
}

bool layout_known(const layout *l)
{
    for (int i = 0; i < l->rank; i++)
        if (l->shape[i] == SIZE_UNKNOWN)
            return false;
    return true;
}

static size_t times(size_t a, size_t b)
{
    size_t product;
    return __builtin_mul_overflow(a, b, &product) ? SIZE_MAX : product;
}

size_t layout_count(const layout *l)
{
    size_t count = 1;
    for (int i = 0; i < l->rank; i++)
        count = times(count, (size_t)l->shape[i]);
    return count;
}

size_t layout_bytes(const layout *l)
{
    return times(layout_count(l), dtype_bytes(l->type));
}

layout_text layout_describe(const layout *l)
{
    static const char *const colours[] = {"grey", "grey+alpha", "RGB", "RGBA"};
    layout_text out;
    char *at = out.text, *end = out.text + sizeof out.text;
    const long long height = l->shape[0], width = l->shape[1], channels = l->shape[2];
    if (l->is_image) {
        if (layout_known(l))
            at +=
                snprintf(at, end - at, "%lldx%lld ", width, height / axes_plane_count(&l->planes));
        if (channels >= 1 && layout_is_pixel(l) && channels == layout_channels(l))
            snprintf(at, end - at, "%s %s image", colours[channels - 1], dtype_name(l->type));
        else
            snprintf(at, end - at, "%lld-channel %s image", (long long)layout_channels(l),
                     dtype_name(l->type));
        return out;
    }
    at += snprintf(at, end - at, "%s array (", dtype_name(l->type));
    for (int i = 0; i < l->rank; i++) {
        const char *comma = i ? ", " : "";
        at += l->shape[i] == SIZE_UNKNOWN
                  ? snprintf(at, end - at, "%s?", comma)
                  : snprintf(at, end - at, "%s%lld", comma, (long long)l->shape[i]);
    }
    snprintf(at, end - at, ")");
    return out;
}
