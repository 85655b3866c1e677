#include "batch/across/common_form.h"

#include <math.h>
#include <string.h>

static dtype wider_type(dtype a, dtype b)
{
    return (dtype_bytes(a) != dtype_bytes(b) ? dtype_bytes(a) > dtype_bytes(b) : a > b) ? a : b;
}

/* Steps turn files of any bit depth into floats. The result is stored in the widest type. */
static void widen_types(layout *own, const layout *other)
{
    dtype own_read = layout_read_type(own), other_read = layout_read_type(other);
    sample_source *source = &own->source;
    if (own_read == other_read && source->stored_type == other->source.stored_type)
        return;
    source->stored_type =
        wider_type(source->stored_type != DT_NONE ? source->stored_type : own_read,
                   other->source.stored_type != DT_NONE ? other->source.stored_type : other_read);
    if (own_read != other_read)
        source->read_type = wider_type(own_read, other_read);
}

/* Forms can differ here only if both have NaN for no-data. The result is saved with the least of
 * the files' values, or else with a mask. */
static void choose_no_data(sample_source *own, const sample_source *other)
{
    no_data_form mine = no_data_as_nan(own->no_data), theirs = no_data_as_nan(other->no_data);
    if (theirs == NO_DATA_NAN_FOR_VALUE)
        own->no_data_value =
            mine == theirs ? fmin(own->no_data_value, other->no_data_value) : other->no_data_value;
    if (own->no_data != other->no_data)
        own->no_data = mine == NO_DATA_NONE || theirs == NO_DATA_NAN_FOR_VALUE ? theirs : mine;
}

static bool same_place(const placement *a, const placement *b)
{
    bool same = a->kind == b->kind;
    for (int i = 0; i < 2 && a->kind == PLACEMENT_MAPPED; i++)
        same &= a->origin[i] == b->origin[i] && a->across[i] == b->across[i] &&
                a->down[i] == b->down[i];
    return same;
}

static int64_t source_channel(const stack_info *stack, int64_t c)
{
    return stack->picked[AXIS_C] ? stack->picked[AXIS_C][c] : c;
}

static const char *channel_name(const stack_info *stack, int64_t c)
{
    return c < stack->channel_name_count ? stack->channel_names[c] : NULL;
}

/* A channel whose name or origin differs between files is no longer any one file's channel. */
static void keep_common_channels(arena *memory, value_form *own, const stack_info *other)
{
    stack_info *stack = &own->stack;
    const stack_info before = *stack;
    int64_t count = axes_size(&stack->axes, AXIS_C) * layout_channels(&own->layout);
    int64_t *picked = NULL;
    const char **names = NULL;
    for (int64_t c = 0; c < count; c++) {
        const char *mine = channel_name(&before, c), *theirs = channel_name(other, c);
        bool loses_name = mine && (!theirs || strcmp(mine, theirs) != 0);
        bool loses_origin = source_channel(&before, c) >= 0 &&
                            (loses_name || (theirs && !mine) ||
                             source_channel(&before, c) != source_channel(other, c));
        if (loses_name && !names)
            stack->channel_names = names = arena_copy(
                memory, before.channel_names, (size_t)before.channel_name_count * sizeof *names);
        if (loses_name)
            names[c] = NULL;
        if (loses_origin && !picked) {
            stack->picked[AXIS_C] = picked = arena_alloc(memory, (size_t)count * sizeof *picked);
            for (int64_t i = 0; i < count; i++)
                picked[i] = source_channel(&before, i);
        }
        if (loses_origin)
            picked[c] = -1;
    }
}

void form_keep_common(arena *memory, value_form *own, const value_form *other)
{
    layout *l = &own->layout;
    widen_types(l, &other->layout);
    choose_no_data(&l->source, &other->layout.source);
    l->source.counts &= other->layout.source.counts;
    l->colours = other->layout.colours == l->colours ? l->colours : 1;
    own->stack.single_axes &= other->stack.single_axes;
    keep_common_channels(memory, own, &other->stack);
    if (!same_place(&own->place, &other->place))
        own->place = (placement){.kind = PLACEMENT_LOST};
}
