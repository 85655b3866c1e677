/* The type, shape and meaning of an image or an array. */
#ifndef ARRAY_LAYOUT_H
#define ARRAY_LAYOUT_H

#include "array/axes.h"
#include "base/error.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum {
    DT_NONE,
    DT_U8,
    DT_U16,
    DT_I16,
    DT_I32,
    DT_U32,
    DT_I64,
    DT_F32,
    DT_F64,
    DT_C64,
    DT_BOOL,
    DT_I8,
    DT_U64,
    DT_F16,
    DT_C128,
    DT_BF16, /* only in a kernel's buffers: no file or caller has it */
    DT_COUNT
} dtype;

#define DTYPE_BIT(type) (1u << (type))
#define DTYPES_IMAGE (DTYPE_BIT(DT_U8) | DTYPE_BIT(DT_U16) | DTYPE_BIT(DT_F32))

size_t dtype_bytes(dtype type);
const char *dtype_name(dtype type);      /* "u8" */
const char *dtype_cuda_name(dtype type); /* "unsigned char" */
dtype dtype_named(const char *name);     /* in any letter case; else DT_NONE */
double dtype_full_scale(dtype type);     /* 255 for u8, 65535 for u16, and otherwise 1 */
bool dtype_holds_counts(dtype type);     /* signed, 32-bit and 64-bit integers */
bool dtype_is_wide(dtype type);          /* real, with values that f32 would round */
/* Element `i` of an array of a real type; else NaN. */
double dtype_number(dtype type, const void *elements, size_t i);
/* Sets element `i` of an array of integers, f32 or f64. False if the number does not fit. */
bool dtype_store(dtype type, double number, void *elements, size_t i);

enum { LAYOUT_MAX_RANK = 8, SIZE_UNKNOWN = -1 };

/* How a plane shows where it has no data. */
typedef enum {
    NO_DATA_NONE,
    NO_DATA_VALUE,         /* by samples that equal `no_data_value` */
    NO_DATA_MASK,          /* by 0 in a further, last sample of each pixel, which is no channel */
    NO_DATA_NAN_FOR_VALUE, /* by NaN, where the input had one of those two */
    NO_DATA_NAN_FOR_MASK
} no_data_form;

/* What the file said of its samples. It follows them through a pipeline, and decides how a result
 * is stored. Zeroed, the samples are just what their type says. */
typedef struct {
    dtype stored_type; /* in the file, where reading changed that; else DT_NONE */
    dtype read_type;   /* as the pipeline's input had it, where steps changed that; else DT_NONE */
    bool counts;       /* signed or wide integers, or labels, that no step has computed on */
    bool labels;       /* with `counts`: they name objects, so none may be clamped or rounded */
    no_data_form no_data;
    double no_data_value;
} sample_source;

/* What steps did to an input's values, from least to most. */
typedef enum {
    VALUES_UNTOUCHED, /* at most, planes or channels were picked */
    VALUES_RESAMPLED, /* copied or interpolated, so they are still in the input's units */
    VALUES_COMPUTED
} value_change;

static inline value_change value_change_of_both(value_change a, value_change b)
{
    return a > b ? a : b;
}

/* The type and sizes of an array, slowest first. An image has the shape h, w, c, and its unsigned
 * 8- and 16-bit samples stand for fractions of full scale; an array's numbers stand for themselves.
 * While a pipeline is only being checked, a size may be SIZE_UNKNOWN. */
typedef struct {
    dtype type;
    bool is_image;
    int rank;
    int64_t shape[LAYOUT_MAX_RANK];
    /* 3 if the first three channels are red, green and blue, and otherwise 1. An array has 0,
     * unless its last dimensions are known to be y, x or y, x, c. */
    int colours;
    int alpha; /* which channel, or 0 for none */
    /* Of a volume: the planes that it holds. An image has them one below another, so its height is
     * that of all together. An array has a leading dimension for each axis. */
    plane_axes planes;
    sample_source source;
} layout;

typedef struct {
    char text[208];
} layout_text;

/* One to four channels are grey, grey and alpha, RGB or RGBA; more are just channels. */
layout layout_image(dtype type, int64_t width, int64_t height, int64_t channels);
/* A volume of such planes, and the reverse. */
layout layout_of_volume(const layout *plane, const plane_axes *planes);
layout layout_of_plane(const layout *volume);
/* Of a plane, not counting a mask. */
int64_t layout_channels(const layout *l);
/* Which channel of a plane is alpha, or 0. An array has it where an image of its shape would. */
int layout_alpha(const layout *l);
/* A plane of so many channels like this one's, none of them alpha. */
layout layout_with_channels(const layout *plane, int64_t count);
/* The plane as a step sees it: f32, with NaN for no data. */
layout layout_as_floats(const layout *plane);
/* That, if the plane has a mask; otherwise itself. */
layout layout_without_mask(const layout *plane);
/* Whether its channels are just what their number says, as for layout_image(), and at most four. */
bool layout_is_pixel(const layout *l);
/* The type that the pipeline's input had. */
dtype layout_read_type(const layout *l);
no_data_form no_data_as_nan(no_data_form form);
/* The sample that stands for no data, rounded as the plane's floats are; NaN if there is none. */
double layout_no_data_sample(const layout *l);
/* Fails unless two planes of the value `what` can share one layout: in type, size and no-data. */
jitsvc_status layout_check_alike(const char *what, const layout *first, const layout *other,
                                 jitsvc_error *err);
/* The error of that for planes that differ in type or size. */
jitsvc_status layout_refuse_unlike(const char *what, const layout *first, const layout *other,
                                   jitsvc_error *err);

bool layout_equal(const layout *a, const layout *b);     /* in type and shape */
bool layout_identical(const layout *a, const layout *b); /* in all that they say */
bool layout_known(const layout *l);
/* These saturate at SIZE_MAX, so an absurd shape fails as an allocation. */
size_t layout_count(const layout *l);
size_t layout_bytes(const layout *l);
layout_text layout_describe(const layout *l); /* "640x480 RGB u8 image", "f32 array (10, 3)" */

#endif
