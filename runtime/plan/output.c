#include "plan/output.h"

#include "base/text.h"
#include "plan/channels.h"
#include "plan/convert.h"

#include <math.h>

typedef struct {
    scheduler *s;
    const plan_output *output;
    const sink_spec *sink;
    layout own; /* of the result, as it arrives */
    dtype type; /* as it is to be stored */
} output_job;

static bool is_pixel_type(dtype type)
{
    return DTYPE_BIT(type) & DTYPES_IMAGE;
}

/* Whether the pipeline's input was an image. Floats computed from one stand for its samples. */
static bool input_is_image(const scheduler *s)
{
    const layout *input = &s->request->input;
    return input->is_image || input->source.read_type != DT_NONE;
}

static dtype input_type(const output_job *job)
{
    dtype type = job->own.source.read_type;
    return type != DT_NONE ? type : layout_read_type(&job->s->request->input);
}

/* Images take the input's type where the sink has it. Arrays keep their own, except that floats
 * computed from an image stand for its samples. Wide samples that were only copied keep theirs. */
static dtype default_type(const output_job *job)
{
    const layout *own = &job->own;
    const sink_spec *sink = job->sink;
    bool only_copied = own->source.read_type == DT_NONE || own->source.counts;
    bool can_hold = sink->types ? sink->types & DTYPE_BIT(own->type)
                                : !sink->wants_image && !sink->bgr && !sink->strided;
    if (dtype_is_wide(own->type) && only_copied && can_hold)
        return own->type;
    bool follows_input =
        own->is_image || (own->type == DT_F32 && sink->wants_image && input_is_image(job->s));
    dtype type = follows_input ? input_type(job) : own->type;
    if ((sink->wants_image || own->is_image) && !is_pixel_type(type))
        type = DT_F32;
    if (sink->types && !(sink->types & DTYPE_BIT(type)))
        type = sink->types & DTYPE_BIT(DT_U16) ? DT_U16 : DT_U8;
    return type;
}

static dtype chosen_type(const output_job *job)
{
    if (job->sink->type != DT_NONE)
        return job->sink->type;
    if (!job->output->same_type)
        return job->output->type != DT_NONE ? job->output->type : default_type(job);
    dtype stored = job->own.source.stored_type;
    return stored != DT_NONE ? stored : input_type(job);
}

/* A pipeline's `type` is an image's. A host program says itself whether it wants an image. */
static bool named_by_pipeline(const output_job *job)
{
    if (job->sink->wants_image && job->sink->type != DT_NONE && !is_pixel_type(job->type))
        return true; /* a host program's image of such a type is as a file's */
    return job->output->same_type ? job->sink->type == DT_NONE : job->type == job->output->type;
}

static bool becomes_image(const output_job *job)
{
    const layout *own = &job->own;
    const sink_spec *sink = job->sink;
    if (own->is_image || sink->wants_image || sink->bgr || sink->strided)
        return true;
    if (own->rank < 0 || !layout_is_image_shaped(own))
        return false;
    /* Between u8, u16 and f32, other arrays keep their values, and those must fit. */
    bool is_scaled = is_pixel_type(own->type) &&
                     (own->source.read_type == DT_NONE || own->shape[own->rank - 1] <= 4 ||
                      own->rank - own->planes.count == 2);
    return named_by_pipeline(job) && job->type != own->type &&
           (is_scaled || own->source.counts || !is_pixel_type(job->type));
}

/* Gives `to` the no-data value or mask that the output is to have. */
static jitsvc_status choose_no_data(const output_job *job, layout *to)
{
    sample_source *source = &to->source;
    const plan_output *output = job->output;
    bool had_mask = source->no_data == NO_DATA_MASK;
    if (output->sets_no_data) {
        double wanted = output->no_data_value, held = no_data_for_type(wanted, job->type);
        bool rounds = job->type == DT_F32 && isfinite(wanted) && isfinite((float)wanted);
        if (held != wanted && !rounds && !(isnan(held) && isnan(wanted)))
            return error_at(job->s->err, JITSVC_ERR_RANGE, output->at,
                            "nodata is %s, expected a value that %s samples can hold",
                            text_of_number(wanted).text, dtype_name(job->type));
        source->no_data = NO_DATA_VALUE;
        source->no_data_value = wanted;
    } else if (no_data_as_nan(source->no_data) == NO_DATA_NAN_FOR_VALUE) {
        source->no_data = NO_DATA_VALUE;
        /* A value that f32 only rounds is written as the file had it. */
        if (job->type != DT_F32 || !isfinite((float)source->no_data_value))
            source->no_data_value = no_data_for_type(source->no_data_value, job->type);
    } else if (source->no_data == NO_DATA_NAN_FOR_MASK) {
        source->no_data = to->is_image ? NO_DATA_MASK : NO_DATA_NONE;
    }
    if (to->rank > 0)
        to->shape[to->rank - 1] += (source->no_data == NO_DATA_MASK) - had_mask;
    return JITSVC_OK;
}

static bool same_no_data(const layout *a, const layout *b)
{
    double x = a->source.no_data == NO_DATA_VALUE ? a->source.no_data_value : NAN;
    double y = b->source.no_data == NO_DATA_VALUE ? b->source.no_data_value : NAN;
    return (a->source.no_data == NO_DATA_MASK) == (b->source.no_data == NO_DATA_MASK) &&
           (x == y || (isnan(x) && isnan(y)));
}

/* Whether the samples are stored as the numbers that the input had, not as fractions of a range. */
static bool keeps_values(const output_job *job)
{
    const layout *own = &job->own;
    bool floats_already = job->type == DT_F32 && dtype_full_scale(input_type(job)) == 1;
    if (own->source.counts && (!floats_already || own->source.labels) &&
        job->type != layout_read_type(own))
        return true;
    return dtype_holds_counts(job->type) && named_by_pipeline(job);
}

/* Converts by a built-in stage. `own` is the result's layout as an image, if it becomes one. */
static void convert(const output_job *job, node *n, const layout *own, const layout *to)
{
    scheduler *s = job->s;
    sample_range from = image_range(s, own->type), into = image_range(s, job->type);
    if (!own->is_image) {
        from = into = BY_VALUE;
    } else if (keeps_values(job)) {
        bool stands_for_samples = own->type == DT_F32 && (job->own.is_image || input_is_image(s));
        into = image_range(s, stands_for_samples ? input_type(job) : own->type);
    }
    channels_join(s, n);
    if (n->stored.type != own->type && n->waiting_count == 0) /* joined in a lossless type */
        from = image_range(s, n->stored.type);
    builtin_work *work = &node_convert(s, n, to, from, into)->builtin;
    work->by_value = own->source.counts;
    work->exact = own->source.counts && own->source.labels;
}

static void store_intermediate(scheduler *s, node *n)
{
    channels_join(s, n);
    node_settle(s, n);
    if (n->bgr || s->out->values[n->value].strided)
        node_store(s, n, n->stored.type, NULL, NULL);
    if (!n->stored.is_image && !input_is_image(s) && n->stored.source.read_type != DT_NONE)
        n->stored.source.read_type = n->stored.type;
}

static jitsvc_status store(const output_job *job, size_t index, node *n)
{
    scheduler *s = job->s;
    bool as_image = becomes_image(job), special = keeps_values(job) && as_image;
    bool has_no_data = job->own.source.no_data != NO_DATA_NONE || job->output->sets_no_data;
    /* A host program's other types are scaled to their range, as typed buffers are. */
    bool other_type =
        !is_pixel_type(job->type) && (named_by_pipeline(job) || job->type == job->own.type);
    special |= (has_no_data && job->type != DT_C64) || (as_image && other_type);
    jitsvc_status status = JITSVC_OK;
    if (as_image && n->group_count == 0)
        status = (special ? node_view_as_image : node_to_image)(s, n, "the output");
    layout own = node_layout(n), to = own;
    to.type = job->type;
    if (status == JITSVC_OK && special)
        status = choose_no_data(job, &to);
    if (status != JITSVC_OK)
        return status;
    bool rescaled = keeps_values(job) && dtype_full_scale(input_type(job)) > 1;
    if (special && (own.type != to.type || !same_no_data(&own, &to) || rescaled))
        convert(job, n, &own, &to);
    if (is_pixel_type(job->type))
        channels_join_as(s, n, job->type, (int)index);
    channels_join(s, n);
    node_store(s, n, job->type, job->sink, NULL);
    n->stored.source = to.source;
    return JITSVC_OK;
}

/* For labels, `nodata = 0` names the background. Moved off that value, it would join object 1. */
static void mark_background(output_job *job, node *n)
{
    sample_source *source = &n->stored.source;
    if (!source->labels || !source->counts || source->no_data != NO_DATA_NONE ||
        !job->output->sets_no_data || job->output->no_data_value != 0)
        return;
    source->no_data = NO_DATA_VALUE;
    source->no_data_value = 0;
    job->own.source = *source;
}

jitsvc_status output_store(scheduler *s, size_t index, node *n)
{
    static const sink_spec takes_anything;
    output_job job = {.s = s,
                      .output = &s->request->plan->outputs[index],
                      .sink = s->request->sinks ? &s->request->sinks[index] : &takes_anything,
                      .own = node_layout(n)};
    if (job.sink->intermediate) {
        store_intermediate(s, n);
        return JITSVC_OK;
    }
    mark_background(&job, n);
    job.type = chosen_type(&job);
    if (job.sink->types && !(job.sink->types & DTYPE_BIT(job.type)))
        return error_at(s->err, JITSVC_ERR_USAGE, job.output->at,
                        "the output's format cannot store %s samples", dtype_name(job.type));
    return store(&job, index, n);
}
