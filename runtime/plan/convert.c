/* There are three ways to convert. An image of u8, u16 or f32 with up to four channels is converted
 * by the generated code that loads or stores it, so that the conversion fuses. Other arrays have a
 * generated stage that goes element by element. A built-in stage does whatever needs to know more:
 * no-data, counts, wide images, and which channel is alpha. Bundles hold the generated code by
 * name, so what takes one of the first two ways must go on doing so. */
#include "plan/convert.h"

#include <assert.h>
#include <float.h>
#include <limits.h>
#include <math.h>

static bool is_pixel_type(dtype type)
{
    return DTYPE_BIT(type) & DTYPES_IMAGE;
}

static bool is_integer(dtype type)
{
    return dtype_holds_counts(type) || type == DT_U8 || type == DT_U16 || type == DT_BOOL;
}

static double highest_value(dtype type)
{
    static const double maxima[DT_COUNT] = {
        [DT_U8] = UINT8_MAX,  [DT_U16] = UINT16_MAX,        [DT_I8] = INT8_MAX,
        [DT_I16] = INT16_MAX, [DT_I32] = INT32_MAX,         [DT_U32] = UINT32_MAX,
        [DT_BOOL] = 1,        [DT_I64] = (double)INT64_MAX, [DT_U64] = (double)UINT64_MAX,
        [DT_F16] = 65504,     [DT_F32] = FLT_MAX,           [DT_F64] = DBL_MAX};
    return maxima[type];
}

double no_data_for_type(double value, dtype type)
{
    double highest = highest_value(type);
    if (is_integer(type)) {
        double lowest = *dtype_name(type) == 'i' ? -highest - 1 : 0;
        return fmin(fmax(nearbyint(value), lowest), highest); /* NaN gives the lowest */
    }
    if (!isfinite(value) || type == DT_F64)
        return value;
    value = fmin(fmax(value, -highest), highest);
    if (type == DT_F32)
        return (float)value;
    double step = fabs(value) < 0x1p-14 ? 0x1p-24 : ldexp(1, ilogb(value) - 10);
    return nearbyint(value / step) * step;
}

bool layout_is_image_shaped(const layout *l)
{
    if (l->type == DT_C64 || l->type == DT_C128 || layout_count(l) == 0)
        return false;
    if (l->is_image)
        return true;
    int rank = l->rank - l->planes.count;
    return rank == 2 || (rank == 3 && (l->shape[l->rank - 1] <= 4 || l->colours > 0));
}

bool layout_has_stored_no_data(const layout *l)
{
    bool is_nan = l->type == DT_F32 && isnan(l->source.no_data_value);
    return l->source.no_data == NO_DATA_MASK || (l->source.no_data == NO_DATA_VALUE && !is_nan);
}

bool scales_wrong_channel(const scheduler *s, const layout *l)
{
    int64_t channels = layout_channels(l);
    int64_t scaled = channels == 2 || channels == 4 ? channels - 1 : 0;
    return scheduler_native(s) && l->is_image && l->alpha != scaled &&
           !s->request->plan->keys.wide_as_floats;
}

sample_range image_range(const scheduler *s, dtype type)
{
    double top = dtype_full_scale(type);
    return (sample_range){scheduler_native(s) ? 1 : top, top};
}

stage *node_add_builtin(scheduler *s, node *n, builtin_op op, size_t port_count)
{
    node_settle(s, n);
    if (n->bgr)
        node_store_pixels(s, n, n->stored.type, NULL);
    stage *added = fuse_add_stage(s, STAGE_BUILTIN, NULL, port_count);
    added->builtin.op = op;
    fuse_read(s, &added->ports[0], n);
    return added;
}

stage *node_convert(scheduler *s, node *n, const layout *to, sample_range from_range,
                    sample_range to_range)
{
    dtype before = node_layout(n).type;
    stage *added = node_add_builtin(s, n, BUILTIN_CONVERT, 3);
    if (n->stored.type != before) { /* settling has stored the floats in their lossless type */
        sample_range lossless = image_range(s, n->stored.type);
        from_range.colour *= lossless.colour;
        from_range.alpha *= lossless.alpha;
    }
    added->builtin.from = from_range;
    added->builtin.to = to_range;
    added->ports[1].value = NO_VALUE;
    fuse_rewrite(s, &added->ports[2], to, n);
    return added;
}

void node_keep_no_data(scheduler *s, node *n, const node *guide, bool any_channel)
{
    assert(guide->waiting_count == 0 && !guide->open);
    layout kept = node_layout(n);
    if (is_integer(kept.type)) {
        kept.source.no_data = NO_DATA_VALUE;
        kept.source.no_data_value = no_data_for_type(
            guide->stored.source.no_data == NO_DATA_NAN_FOR_MASK ? INFINITY
                                                                 : kept.source.no_data_value,
            kept.type);
    }
    stage *added = node_convert(s, n, &kept, BY_VALUE, BY_VALUE);
    added->builtin.any_channel = any_channel;
    fuse_read(s, &added->ports[1], guide);
}

/* The node's layout in another type, with NaN for no data. */
static layout marked_by_nan(const node *n, dtype type)
{
    layout l = node_layout(n);
    l.shape[l.rank > 0 ? l.rank - 1 : 0] -= l.source.no_data == NO_DATA_MASK;
    l.source.no_data = no_data_as_nan(l.source.no_data);
    l.source.read_type = layout_read_type(&l);
    l.type = type;
    return l;
}

static void convert_to_floats(scheduler *s, node *n, dtype type, double factor)
{
    layout own = node_layout(n), floats = marked_by_nan(n, type);
    node_convert(s, n, &floats, own.is_image ? image_range(s, own.type) : BY_VALUE,
                 (sample_range){factor, 1});
}

void node_scale(scheduler *s, node *n, double factor)
{
    convert_to_floats(s, n, DT_F32, factor);
}

/* At a `scale` of 0, the values must fit. */
static void convert_elements(scheduler *s, node *n, dtype type, double scale,
                             const plan_step *consumer)
{
    stage *converting = fuse_add_stage(s, STAGE_CONVERT, consumer, 2);
    converting->scale = scale;
    fuse_read(s, &converting->ports[0], n);
    layout converted = n->stored;
    converted.type = type;
    converted.is_image = converted.is_image && is_pixel_type(type);
    fuse_rewrite(s, &converting->ports[1], &converted, n);
}

jitsvc_status node_view_as_image(scheduler *s, node *n, const char *consumer)
{
    layout *l = &n->stored;
    if (l->rank < 0)
        *l = layout_image(DT_F32, SIZE_UNKNOWN, SIZE_UNKNOWN, 3);
    if (!layout_is_image_shaped(l))
        return error_set(s->err, JITSVC_ERR_SHAPE,
                         "%s: got the %s, expected an image: real numbers in the shape (h, w) or "
                         "(h, w, c), with c at most 4 and no size 0",
                         consumer, layout_describe(l).text);
    layout plane = layout_of_plane(l);
    bool known = plane.rank == 2 || plane.shape[2] != SIZE_UNKNOWN;
    int64_t channels = plane.rank == 2 ? 1 : known ? plane.shape[2] : 3;
    layout image = layout_image(l->type, plane.shape[1], plane.shape[0], channels);
    if (l->colours > 0 && known) {
        image.colours = l->colours;
        image.alpha = l->alpha;
    }
    image.source = l->source;
    image = layout_of_volume(&image, &l->planes);
    if (image.shape[0] > INT_MAX || image.shape[1] > INT_MAX)
        return error_set(s->err, JITSVC_ERR_LIMIT, "%s: got the %s, expected sides of at most %d",
                         consumer, layout_describe(l).text, INT_MAX);
    *l = image;
    return JITSVC_OK;
}

jitsvc_status node_to_image(scheduler *s, node *n, const char *consumer)
{
    const layout *l = &n->stored;
    if (!l->is_image && l->rank >= 0 && layout_is_image_shaped(l) && !is_pixel_type(l->type) &&
        !layout_has_stored_no_data(l))
        convert_elements(s, n, DT_F32, 0, NULL);
    jitsvc_status status = node_view_as_image(s, n, consumer);
    if (status == JITSVC_OK && (layout_has_stored_no_data(l) || !is_pixel_type(l->type)))
        convert_to_floats(s, n, DT_F32, 1);
    return status;
}

/* A typed buffer has an image's samples as fractions of its own type's range. */
static double full_range(dtype type)
{
    return is_integer(type) ? highest_value(type) : 1;
}

void node_store(scheduler *s, node *n, dtype type, const sink_spec *sink, const plan_step *consumer)
{
    layout own = node_layout(n), to = own;
    to.type = type;
    bool is_pixel = own.is_image && own.shape[2] <= 4;
    bool needs_builtin = is_pixel_type(own.type)
                             ? is_pixel_type(type) && scales_wrong_channel(s, &own)
                             : type != DT_C64;
    if (own.is_image && own.type != type && needs_builtin) {
        sample_range range = {scheduler_native(s) ? 1 : full_range(type), dtype_full_scale(type)};
        node_convert(s, n, &to, image_range(s, own.type), range);
        own = to;
    }
    if (is_pixel && is_pixel_type(own.type))
        node_store_pixels(s, n, is_pixel_type(type) ? type : own.type, sink);
    else if (own.is_image && (s->out->values[n->value].strided || (sink && sink->strided)))
        node_convert(s, n, &own, BY_VALUE, BY_VALUE);
    if (n->stored.type == type)
        return;
    double scale = scheduler_native(s) ? 1 : full_range(type) / dtype_full_scale(n->stored.type);
    convert_elements(s, n, type, n->stored.is_image ? scale : 0, consumer);
}

void node_to_labels(scheduler *s, node *n, dtype type, const plan_step *consumer)
{
    layout own = node_layout(n), labels = marked_by_nan(n, type);
    if (own.source.no_data == NO_DATA_NONE && (!own.is_image || own.type == type))
        return;
    /* Floats that were made from an 8- or 16-bit image stand for its counts. */
    dtype counted = own.type == DT_F32 ? layout_read_type(&own) : own.type;
    labels.source = (sample_source){.read_type = type, .counts = true, .labels = true};
    stage *added = node_convert(s, n, &labels, image_range(s, own.type), image_range(s, counted));
    added->step = consumer;
    added->builtin.exact = own.type == DT_F32 || dtype_full_scale(counted) == 1;
}

void node_to_buffer(scheduler *s, node *n, dtype type, const plan_step *consumer)
{
    layout own = node_layout(n);
    bool counts =
        own.is_image && own.source.counts && dtype_full_scale(layout_read_type(&own)) == 1;
    /* Integers have no NaN, so there a no-data value stays as it is. */
    if (layout_has_stored_no_data(&own) &&
        (!is_integer(type) || own.source.no_data == NO_DATA_MASK))
        convert_to_floats(s, n, type == DT_F64 || counts ? DT_F64 : DT_F32, 1);
    own = node_layout(n);
    if (counts && is_integer(type) && own.type != type) {
        own.type = type;
        node_convert(s, n, &own, BY_VALUE, BY_VALUE);
    }
    node_store(s, n, type == DT_BF16 && own.is_image ? DT_F32 : type, NULL, consumer);
    if (n->stored.type != type)
        convert_elements(s, n, type, 0, consumer);
}
