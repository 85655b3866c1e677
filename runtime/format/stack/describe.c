/* An output is described as its input was, by OME-XML, ImageJ or tifffile, unless its name asks for
 * OME or that kind cannot say what is true of it. Pages from an input with no description get one
 * only if they lie along more than z, which is what readers assume.
 *
 * The input's metadata lasts only while a page is begun, and the description is made when all pages
 * are known, so the first page copies what will be needed. */
#include "format/stack/describe.h"

#include "base/file.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const char *copied(arena *memory, const char *text)
{
    return text ? arena_string(memory, text) : NULL;
}

static plane_axes along_z(size_t page_count)
{
    plane_axes axes = {0};
    if (page_count > 1)
        axes_set(&axes, AXIS_Z, (int64_t)page_count);
    return axes;
}

static void take_source(stack_output *stack, const image_meta *from, const meta_target *to)
{
    arena *memory = &stack->memory;
    stack->source = from->stack;
    stack->source.text = from->stack.kind == STACK_NONE ? NULL : copied(memory, from->stack.text);
    stack->source.tags = (tag_list){0};
    for (size_t i = 0; i < from->stack.tags.count; i++)
        tags_add(&stack->source.tags, memory, from->stack.tags.items[i]);
    stack->source_axes = from->planes ? from->planes->axes : along_z(from->stack.page_count);
    stack->source_samples = layout_channels(&from->layout);
    stack->caption = copied(memory, from->texts[TEXT_DESCRIPTION]);
    stack->unmoved = meta_unmoved(from, to) && !from->stack.reduced;
    stack->turned = from->orientation > ORIENTATION_TOPLEFT;
    stack->why_revalued = meta_why_revalued(from, to);
}

/* The input's index along an axis for the output's `index`, or -1. */
static int64_t picked_index(const stack_output *stack, const stack_info *planes, axis_id axis,
                            int64_t index)
{
    const int64_t size = axes_size(&stack->source_axes, axis);
    if (!planes->picked[axis])
        return axes_size(&stack->axes, axis) == size ? index : -1;
    const bool is_c = axis == AXIS_C;
    int64_t source = planes->picked[axis][index * (is_c ? stack->pages[0].samples : 1)];
    if (is_c && source >= 0)
        source /= stack->source_samples;
    return source < size ? source : -1;
}

/* A plane's name is the one that its samples share. */
static const char *plane_name(const stack_info *planes, int64_t plane_count, int64_t plane)
{
    if (planes->channel_name_count == 0 || planes->channel_name_count % plane_count != 0)
        return NULL;
    const int64_t samples = planes->channel_name_count / plane_count;
    const char *const *names = planes->channel_names + plane * samples;
    for (int64_t i = 1; i < samples && names[0]; i++)
        if (names[i] && strcmp(names[i], names[0]) != 0)
            return NULL;
    return names[0];
}

static void take_planes(stack_output *stack, const stack_info *planes)
{
    arena *memory = &stack->memory;
    stack->axes = planes->axes;
    for (axis_id axis = 0; axis < AXIS_COUNT; axis++) {
        const int64_t size = axes_size(&stack->axes, axis);
        stack->picked[axis] = arena_alloc(memory, size * sizeof(int64_t));
        for (int64_t i = 0; i < size; i++)
            stack->picked[axis][i] = picked_index(stack, planes, axis, i);
    }
    const int64_t channels = axes_size(&stack->axes, AXIS_C);
    stack->channel_names = arena_alloc(memory, channels * sizeof(char *));
    for (int64_t c = 0; c < channels; c++) {
        stack->channel_names[c] = copied(memory, plane_name(planes, channels, c));
        stack->has_names |= stack->channel_names[c] != NULL;
    }
    const int64_t count = axes_plane_count(&stack->axes);
    stack->all_planes = count == axes_plane_count(&stack->source_axes);
    for (int64_t i = 0; i < count && stack->all_planes; i++)
        stack->all_planes = stack_source_plane(stack, i) == i;
}

/* Where the caller names no planes, the output has all of the input's pages or just this one. */
static void take_pages(stack_output *stack, const image_meta *from, size_t page_count)
{
    stack_info planes = {.axes = along_z(page_count)};
    const int64_t source_count = axes_plane_count(&stack->source_axes);
    if ((int64_t)page_count == source_count) {
        planes = from->planes ? *from->planes : planes;
    } else if (page_count == 1 && (int64_t)from->stack.page < source_count) {
        const position where = axes_position_of(&stack->source_axes, (int64_t)from->stack.page);
        for (axis_id axis = 0; axis < AXIS_COUNT; axis++) {
            const int64_t index = where.at[axis] * (axis == AXIS_C ? stack->source_samples : 1);
            planes.picked[axis] = arena_copy(&stack->memory, &index, sizeof index);
        }
        if (from->planes && from->planes->channel_name_count > *planes.picked[AXIS_C]) {
            planes.channel_names = from->planes->channel_names + *planes.picked[AXIS_C];
            planes.channel_name_count = stack->source_samples;
        }
    }
    take_planes(stack, &planes);
}

/* The spacing of the planes that were picked along an axis. */
static axis_spacing picked_spacing(stack_output *stack, axis_id axis, axis_spacing spacing)
{
    const int64_t stride = picked_stride(stack->picked[axis], axes_size(&stack->axes, axis));
    if (stride == 0 && spacing.size > 0)
        meta_warn_dropped(&stack->to, axis == AXIS_Z ? "z spacing" : "time interval",
                          "the planes are not evenly spaced in the input");
    spacing.size *= stack->picked[axis][0] < 0 ? 0 : (double)stride; /* as after a projection */
    return spacing;
}

static void take_scale(stack_output *stack, const image_meta *from, const meta_target *to)
{
    image_scale *scale = &stack->scale;
    *scale = scale_placed(from->scale, &to->place);
    scale->z = picked_spacing(stack, AXIS_Z, scale->z);
    scale->t = picked_spacing(stack, AXIS_T, scale->t);
    axis_spacing *const all[] = {&scale->x, &scale->y, &scale->z, &scale->t};
    for (size_t i = 0; i < COUNT_OF(all); i++)
        all[i]->unit = copied(&stack->memory, all[i]->unit);
    const bool had_size = from->scale.x.size > 0 || from->scale.y.size > 0;
    if (had_size && scale->x.size == 0 && scale->y.size == 0)
        meta_warn_dropped(&stack->to,
                          from->stack.kind == STACK_IMAGEJ ? "ImageJ scale"
                          : from->stack.kind == STACK_OME  ? "OME pixel size"
                                                           : "pixel size",
                          WHY_PLACE_LOST);
}

static bool is_ome_name(const char *path)
{
    const char *extension = path_extension(path);
    return extension - path >= 4 && strncasecmp(extension - 4, ".ome", 4) == 0;
}

/* ImageJ's pages run through channels, then slices, then frames. */
static bool in_imagej_order(const plane_axes *axes)
{
    axis_id before = AXIS_NONE;
    for (int i = 0; i < axes->count; i++) {
        if (axes->size[axes->order[i]] == 1)
            continue;
        if (axes->order[i] < before)
            return false;
        before = axes->order[i];
    }
    return true;
}

static bool only_along_z(const plane_axes *axes)
{
    return axes_plane_count(axes) == axes_size(axes, AXIS_Z);
}

bool stack_may_be_imagej(const char *path, const stack_info *planes, const image_meta *from)
{
    planes = planes ? planes : from->planes;
    const bool needs_one = from->stack.kind == STACK_NONE && planes && !only_along_z(&planes->axes);
    return !is_ome_name(path) && (from->stack.kind == STACK_IMAGEJ || needs_one);
}

static stack_kind choose_kind(const stack_output *stack, bool masked)
{
    const stack_page *page = &stack->pages[0];
    const stack_kind source = stack->source.kind;
    const stack_kind any_order = ome_type_name(page->type) ? STACK_OME : STACK_TIFFFILE;
    if (source == STACK_NONE && only_along_z(&stack->axes))
        return STACK_NONE;
    /* Only OME can say that the directories of masks lie between the pages. */
    if (masked && axes_plane_count(&stack->axes) > 1)
        return any_order == STACK_OME ? STACK_OME : STACK_NONE;
    if (source == STACK_OME || (source == STACK_IMAGEJ && !in_imagej_order(&stack->axes)))
        return any_order;
    if (source != STACK_NONE)
        return source;
    const bool imagej_opens = page->samples == 1 ? DTYPES_IMAGE & DTYPE_BIT(page->type)
                                                 : page->type == DT_U8 && stack->colours == 3;
    return imagej_opens && in_imagej_order(&stack->axes) ? STACK_IMAGEJ : STACK_TIFFFILE;
}

static void begin(stack_output *stack, const image_meta *from, const meta_target *to)
{
    stack->to = (meta_target){.path = to->path, .options = to->options, .memory = &stack->memory};
    stack->colours = to->layout->colours;
    take_source(stack, from, to);
    if (to->options->stack)
        take_planes(stack, to->options->stack);
    else
        take_pages(stack, from, to->options->page_count);
    assert(axes_plane_count(&stack->axes) == (int64_t)to->options->page_count);
    take_scale(stack, from, to);
    stack->kind = is_ome_name(to->path) ? STACK_OME : choose_kind(stack, to->masked);
    if (stack->kind == STACK_IMAGEJ && write_options_tiled(to->options)) /* ImageJ reads no tiles */
        stack->kind = ome_type_name(stack->pages[0].type) ? STACK_OME : STACK_TIFFFILE;
    if (stack->source.kind == STACK_OME && stack->kind != STACK_OME)
        meta_warn_dropped(to, "OME-XML", "OME has no such sample type");
    if (stack->kind == STACK_NONE && !only_along_z(&stack->axes))
        meta_warn_dropped(
            to, "axes",
            "a file with masks needs OME-XML to record them, and OME has no such sample type");
    const stack_info *planes = to->options->stack;
    if (stack->kind == STACK_OME && planes && planes->channel_name_count > 0 && !stack->has_names &&
        stack->pages[0].samples > 1)
        meta_warn_dropped(to, "channel names from the OME-XML",
                          "OME has one name for all the samples of a pixel");
    if (stack->source.tags.count > 0 && stack->kind != STACK_IMAGEJ)
        meta_warn_dropped(to, "ImageJ labels, display ranges and overlays",
                          "this is not an ImageJ file");
}

jitsvc_status stack_add_page(stack_output *stack, const image_meta *from, const meta_target *to,
                             size_t directory, jitsvc_error *err)
{
    const layout *l = to->layout;
    *PUSH(&stack->memory, stack->pages, stack->page_count) =
        (stack_page){l->shape[1], l->shape[0], l->shape[2], l->type, to->place, directory};
    if (stack->page_count == 1)
        begin(stack, from, to);
    if (stack->kind == STACK_OME && !ome_type_name(l->type))
        return error_set(err, JITSVC_ERR_SHAPE,
                         "%s: OME-TIFF has no %s samples: choose another --type, or a name that "
                         "ends in plain .tif",
                         to->path, dtype_name(l->type));
    return JITSVC_OK;
}

stack_tags stack_describe(stack_output *stack)
{
    assert(stack->page_count > 0);
    if (stack->kind == STACK_OME)
        return ome_describe(stack);
    if (stack->kind == STACK_NONE)
        return (stack_tags){0};
    if (stack_is_uniform(stack))
        return stack->kind == STACK_IMAGEJ ? imagej_describe(stack) : tifffile_describe(stack);
    if (stack->kind == STACK_IMAGEJ || stack->has_names || stack->scale.x.size > 0)
        meta_warn_dropped(&stack->to, "axes and scale", "the pages differ in size or type");
    return (stack_tags){0};
}
