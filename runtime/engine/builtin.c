/* Enqueues a built-in stage: the kernels of engine/samples/ on the values of a schedule. */
#include "engine/internal.h"
#include "engine/samples/codes.cuh"
#include "engine/samples/samples.h"

#include <stdlib.h>

/* A port's value as one image. A volume's planes lie one below another, and an array that is no
 * plane is a single row. */
static array rows_at(const lane *l, const port *p)
{
    layout rows = layout_of_plane(&p->layout);
    rows.shape[0] *= axes_plane_count(&p->layout.planes);
    if (rows.rank != 2 && rows.rank != 3)
        rows = (layout){.type = rows.type,
                        .shape = {1, (int64_t)layout_count(&p->layout)},
                        .rank = 2,
                        .source = rows.source};
    const slot *at = &lane_slots(l)[p->value];
    return array_pitched(&rows, at->data, at->pitch_bytes);
}

static plane_view view_at(const lane *l, const port *p)
{
    array rows = rows_at(l, p);
    return samples_view(&rows, true);
}

static jitsvc_status launch_over(lane *l, const port *p, const char *kernel, const void *job,
                                 size_t job_bytes, jitsvc_error *err)
{
    array rows = rows_at(l, p);
    return samples_launch(l, &samples_code, kernel, &rows.layout, job, job_bytes, err);
}

static jitsvc_status copy_channels(lane *l, const stage *s, jitsvc_error *err)
{
    array whole = rows_at(l, &s->ports[s->port_count - 1]);
    jitsvc_status status = JITSVC_OK;
    for (size_t i = 0; i < s->builtin.move_count && status == JITSVC_OK; i++) {
        const channel_move *move = &s->builtin.moves[i];
        array source = rows_at(l, &s->ports[move->port]);
        array from = array_channels(&source, move->first, move->count);
        array to = array_channels(&whole, move->to_first, move->count);
        to.layout.shape[0] = from.layout.shape[0];
        to.data = (char *)to.data + move->to_layer * to.layout.shape[0] * to.strides_bytes[0];
        status = samples_copy(l, &to, &from, err);
    }
    return status;
}

static plane_view scaled_view(const lane *l, const port *p, sample_range range)
{
    plane_view view = view_at(l, p);
    view.full_scale = range.colour;
    view.alpha_scale = range.alpha;
    return view;
}

/* This waits to learn whether every label did fit. */
static jitsvc_status convert_labels(lane *l, const stage *s, convert_job job, jitsvc_error *err)
{
    const port *to = &s->ports[2];
    device *dev = l->device;
    void *flag;
    uint8_t changed = 0;
    jitsvc_status status = lane_alloc(l, 1, &flag, err);
    if (status != JITSVC_OK)
        return status;
    job.clamped = flag;
    job.exact = true;
    status = dev->ops->zero(dev, l->queue, flag, 1, err);
    if (status == JITSVC_OK)
        status = launch_over(l, to, "jitsvc_convert_samples", &job, sizeof job, err);
    if (status == JITSVC_OK)
        status = device_fetch(dev, l->queue, &changed, flag, 1, err);
    lane_release(l, flag);
    if (status != JITSVC_OK || !changed)
        return status;
    if (s->step)
        return error_set(err, JITSVC_ERR_RANGE,
                         "%s: expected labels, which are whole numbers that fit in %s; label makes "
                         "them from a mask",
                         s->step->name, dtype_name(to->layout.type));
    if (to->layout.source.no_data == NO_DATA_VALUE && to->layout.source.no_data_value > 0)
        return error_set(err, JITSVC_ERR_RANGE,
                         "some labels equal the output's no-data value, or do not fit in %s; save "
                         "them as i32, with a no-data value of 0 or less",
                         dtype_name(to->layout.type));
    return error_set(err, JITSVC_ERR_RANGE,
                     "some labels do not fit in %s, the output's type; save them as i32, in a TIFF "
                     "or a .npy file",
                     dtype_name(to->layout.type));
}

static jitsvc_status convert(lane *l, const stage *s, jitsvc_error *err)
{
    const port *guide = &s->ports[1], *to = &s->ports[2];
    uint8_t *flags = lane_slots(l)[to->value].clip_flags;
    convert_job job = {
        .to = scaled_view(l, to, s->builtin.to),
        .from = scaled_view(l, &s->ports[0], s->builtin.from),
        .clip_flags = flags,
        .clamped = flags && s->builtin.by_value ? flags + CLAMPED_FLAG : NULL,
        .clip_shift = {clip_shift(to->layout.shape[1]), clip_shift(to->layout.shape[0])},
        .any_channel = s->builtin.any_channel};
    if (guide->value != NO_VALUE)
        job.guide = view_at(l, guide);
    if (s->builtin.exact)
        return convert_labels(l, s, job, err);
    return launch_over(l, to, "jitsvc_convert_samples", &job, sizeof job, err);
}

static jitsvc_status check_code_count(const port *codes, jitsvc_error *err)
{
    if (layout_count(&codes->layout) < MOST_CODES)
        return JITSVC_OK;
    return error_set(err, JITSVC_ERR_LIMIT,
                     "a step would copy %zu samples of 32 or 64 bits, expected fewer than %d",
                     layout_count(&codes->layout), MOST_CODES);
}

static jitsvc_status number_pixels(lane *l, const stage *s, jitsvc_error *err)
{
    codes_job job = {.codes = view_at(l, s->ports)};
    jitsvc_status status = check_code_count(s->ports, err);
    if (status == JITSVC_OK)
        status = launch_over(l, s->ports, "jitsvc_number_pixels", &job, sizeof job, err);
    return status;
}

static int compare_keys(const void *a, const void *b)
{
    uint64_t x = *(const uint64_t *)a, y = *(const uint64_t *)b;
    return (x > y) - (x < y);
}

static size_t drop_repeats(uint64_t *keys, size_t count)
{
    size_t kept = 1;
    for (size_t i = 1; i < count; i++)
        if (keys[i] != keys[kept - 1])
            keys[kept++] = keys[i];
    return kept;
}

/* The table's last element is spare, for the key of zero. Returns the elements now in use. */
static size_t sort_table(uint64_t *table, size_t elements, uint64_t zero)
{
    uint64_t *keys = table + TABLE_HEAD;
    table[elements - 1] = zero;
    size_t count = drop_repeats(keys, elements - TABLE_HEAD); /* labels come in long runs */
    qsort(keys, count, sizeof *keys, compare_keys);
    count = drop_repeats(keys, count);
    table[TABLE_LENGTH] = count;
    table[TABLE_ZERO] = (uint64_t *)bsearch(&zero, keys, count, sizeof *keys, compare_keys) - keys;
    return TABLE_HEAD + count;
}

/* The host sorts, so this waits for the device. */
static jitsvc_status rank_samples(lane *l, const stage *s, jitsvc_error *err)
{
    const port *from = &s->ports[0], *table = &s->ports[1], *codes = &s->ports[2];
    device *dev = l->device;
    codes_job job = {.codes = view_at(l, codes),
                     .samples = view_at(l, from),
                     .table = lane_slots(l)[table->value].data};
    size_t bytes = layout_bytes(&table->layout);
    jitsvc_status status = check_code_count(codes, err);
    if (status != JITSVC_OK)
        return status;
    uint64_t *sorted = malloc(bytes);
    if (!sorted)
        return error_memory(err, "sorting the samples");
    status = launch_over(l, from, "jitsvc_list_keys", &job, sizeof job, err);
    if (status == JITSVC_OK)
        status = device_fetch(dev, l->queue, sorted, job.table, bytes, err);
    if (status == JITSVC_OK) {
        size_t used = sort_table(sorted, bytes / sizeof *sorted,
                                 from->layout.type == DT_U64 ? 0 : KEY_OF_ZERO);
        status = dev->ops->upload(dev, l->queue, job.table, sorted, used * sizeof *sorted, err);
    }
    if (status == JITSVC_OK)
        status = dev->ops->wait(dev, l->queue, err);
    free(sorted);
    if (status == JITSVC_OK)
        status = launch_over(l, from, "jitsvc_rank_samples", &job, sizeof job, err);
    return status;
}

static jitsvc_status look_up(lane *l, const stage *s, jitsvc_error *err)
{
    const port *source = &s->ports[1], *to = &s->ports[2];
    codes_job job = {.codes = view_at(l, &s->ports[0]), .to = view_at(l, to)};
    if (source->layout.is_image)
        job.samples = view_at(l, source);
    else
        job.table = lane_slots(l)[source->value].data;
    return launch_over(l, to, "jitsvc_look_up_samples", &job, sizeof job, err);
}

jitsvc_status builtin_run(lane *l, const stage *s, jitsvc_error *err)
{
    static jitsvc_status (*const ops[])(lane *, const stage *,
                                        jitsvc_error *) = {[BUILTIN_COPY] = copy_channels,
                                                           [BUILTIN_CONVERT] = convert,
                                                           [BUILTIN_NUMBER] = number_pixels,
                                                           [BUILTIN_RANK] = rank_samples,
                                                           [BUILTIN_LOOK_UP] = look_up};
    return ops[s->builtin.op](l, s, err);
}
