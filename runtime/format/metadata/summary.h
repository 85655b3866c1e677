/* Facts for people to read, out of metadata that is otherwise only carried. */
#ifndef FORMAT_METADATA_SUMMARY_H
#define FORMAT_METADATA_SUMMARY_H

#include "array/pixel_size.h"
#include "format/metadata/meta.h"

/* `meta->scale`, with GeoTIFF's pixel size on the ground where it has one. */
image_scale summary_scale(const image_meta *meta);
/* Those sizes, all in the unit of x. One that cannot be converted is unknown. `meta` may be NULL.
 */
pixel_size summary_pixel_size(const image_meta *meta);
/* What the ICC profile calls itself, in UTF-8; "" if it does not say, and NULL without one. */
const char *summary_profile_name(const image_meta *meta, arena *memory);

#endif
