#include "format/metadata/summary.h"

#include "base/text.h"
#include "format/metadata/units.h"

#include <math.h>
#include <string.h>

enum { TAG_GEO_SCALE = 33550, TAG_GEO_MATRIX = 34264, TAG_GEO_KEYS = 34735 };
enum { KEY_MODEL = 1024, KEY_ANGULAR_UNIT = 2054, KEY_LINEAR_UNIT = 3076, MODEL_GEOGRAPHIC = 2 };

static const ifd_tag *find_tag(const tag_list *tags, uint16_t id, uint16_t type, size_t least)
{
    for (size_t i = 0; i < tags->count; i++)
        if (tags->items[i].id == id && tags->items[i].type == type && tags->items[i].count >= least)
            return &tags->items[i];
    return NULL;
}

/* After a header, each key has four numbers: its id, 0 for a plain value, a count, the value. */
static int geo_key(const tag_list *tags, int id)
{
    const ifd_tag *tag = find_tag(tags, TAG_GEO_KEYS, TIFF_SHORT, 4);
    const uint16_t *keys = tag ? tag->data : NULL;
    for (size_t at = 4; tag && at + 4 <= tag->count; at += 4)
        if (keys[at] == id && keys[at + 1] == 0)
            return keys[at + 3];
    return 0;
}

static const char *ground_unit(const tag_list *tags)
{
    const bool angular = geo_key(tags, KEY_MODEL) == MODEL_GEOGRAPHIC;
    switch (geo_key(tags, angular ? KEY_ANGULAR_UNIT : KEY_LINEAR_UNIT)) { /* EPSG's codes */
    case 9001:
        return "m";
    case 9002:
        return "ft";
    case 9003:
        return "US survey ft";
    case 9102:
        return "degree";
    default:
        return NULL;
    }
}

image_scale summary_scale(const image_meta *meta)
{
    const tag_list *tags = &meta->geo_place;
    const ifd_tag *sizes = find_tag(tags, TAG_GEO_SCALE, TIFF_DOUBLE, 2);
    const ifd_tag *matrix = find_tag(tags, TAG_GEO_MATRIX, TIFF_DOUBLE, 16);
    image_scale scale = meta->scale;
    if (sizes || matrix) {
        const double *v = (sizes ? sizes : matrix)->data;
        scale.x = (axis_spacing){sizes ? fabs(v[0]) : hypot(v[0], v[4]), ground_unit(tags)};
        scale.y = (axis_spacing){sizes ? fabs(v[1]) : hypot(v[1], v[5]), ground_unit(tags)};
    }
    return scale;
}

static double size_in(axis_spacing spacing, const char *unit)
{
    if (!spacing.unit || !unit || strcmp(spacing.unit, unit) == 0)
        return spacing.size;
    const known_unit *from = unit_named(spacing.unit), *to = unit_named(unit);
    return from && to && to->picometres > 0 ? spacing.size * (from->picometres / to->picometres)
                                            : 0;
}

pixel_size summary_pixel_size(const image_meta *meta)
{
    const image_scale s = meta ? summary_scale(meta) : (image_scale){0};
    return (pixel_size){s.x.size, size_in(s.y, s.x.unit), size_in(s.z, s.x.unit)};
}

static byte_span profile_tag(byte_span profile, const char *signature)
{
    enum { HEADER_BYTES = 128, ENTRY_BYTES = 12 };
    uint64_t left = span_number(profile, HEADER_BYTES, 4);
    for (size_t at = HEADER_BYTES + 4; left > 0 && at + ENTRY_BYTES <= profile.size;
         at += ENTRY_BYTES, left--)
        if (memcmp(span_part(profile, at, 4).data, signature, 4) == 0)
            return span_part(profile, span_number(profile, at + 4, 4),
                             span_number(profile, at + 8, 4));
    return (byte_span){0};
}

/* Version 2 stores ASCII after a length. Version 4 lists translations, in big-endian UTF-16. */
const char *summary_profile_name(const image_meta *meta, arena *memory)
{
    if (meta->icc.size == 0)
        return NULL;
    const byte_span tag = profile_tag(meta->icc, "desc");
    const bool wide = tag.size >= 4 && memcmp(tag.data, "mluc", 4) == 0;
    const byte_span stored = wide ? span_part(tag, span_number(tag, 24, 4), span_number(tag, 20, 4))
                                  : span_part(tag, 12, span_number(tag, 8, 4));
    const size_t unit = wide ? 2 : 1;
    strbuf marked = {0}, text = {0};
    strbuf_puts(&marked, wide ? "\xfe\xff" : "");
    const uint8_t *letters = stored.data;
    for (size_t at = 0; at + unit <= stored.size && bytes_get(letters + at, unit, true); at += unit)
        strbuf_add(&marked, letters + at, unit);
    const bool decoded =
        text_decode(strbuf_text(&marked), marked.size, "", &text, NULL) == JITSVC_OK;
    const char *name = decoded ? text_trim(memory, strbuf_text(&text), text.size) : "";
    strbuf_free(&marked);
    strbuf_free(&text);
    return name;
}
