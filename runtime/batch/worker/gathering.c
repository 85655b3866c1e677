/* Lanes add to the tally at once, each holding `saving` for reading. The lane that finds a save due
 * takes it for writing, so the file always has whole inputs. */
#include "batch/worker/gathering.h"

#include "base/threads.h"
#include "engine/samples/samples.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* Between saves lies at least so long, and so many times what the last one took. */
#define SAVE_SECONDS 1.0
#define SAVE_COST_FACTOR 20

struct gathering {
    tally tally;
    pthread_rwlock_t saving;
    pthread_mutex_t lock; /* for all but the sums, and for what follows */
    double save_at;
    size_t saved_count;
};

jitsvc_status gathering_open(worker_context *context, jitsvc_error *err)
{
    const job *j = &context->job;
    gathering *g = context->gathering = mem_alloc(sizeof *g);
    *g = (gathering){.saving = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP,
                     .lock = PTHREAD_MUTEX_INITIALIZER,
                     .save_at = clock_seconds() + SAVE_SECONDS};
    jitsvc_status status = tally_read(j->results_dir, j->sweep, &g->tally, err);
    if (status == JITSVC_OK && !digest_equal(g->tally.recipe, j->recipe)) {
        tally_close(&g->tally);
        tally_open(&g->tally, j->gathered, j->recipe);
    }
    g->saved_count = g->tally.member_count;
    return status;
}

static jitsvc_status save(const worker_context *context, jitsvc_error *err)
{
    gathering *g = context->gathering;
    if (g->saved_count == g->tally.member_count)
        return JITSVC_OK;
    jitsvc_status status = tally_write(context->job.results_dir, context->job.sweep, &g->tally,
                                       context->tag, context->options->sync, err);
    if (status == JITSVC_OK)
        g->saved_count = g->tally.member_count;
    return status;
}

jitsvc_status gathering_close(worker_context *context, jitsvc_error *err)
{
    if (!context->gathering)
        return JITSVC_OK;
    jitsvc_status status = save(context, err);
    tally_close(&context->gathering->tally);
    free(context->gathering);
    context->gathering = NULL;
    return status;
}

void shares_begin(input_shares *s, const worker_context *context)
{
    const tally *t = &context->gathering->tally;
    arena_free(&s->memory);
    if (!s->shares)
        s->shares = mem_alloc(t->total_count * sizeof *s->shares);
    s->count = t->total_count;
    s->begun = arena_alloc(&s->memory, s->count * sizeof *s->begun);
    for (size_t i = 0; i < s->count; i++)
        s->shares[i].forms = NULL;
}

void shares_close(input_shares *s)
{
    for (size_t i = 0; i < s->count; i++)
        strbuf_free(&s->shares[i].data);
    free(s->shares);
    arena_free(&s->memory);
}

static jitsvc_status make_room(input_share *own, size_t result_count, const char *name,
                               jitsvc_error *err)
{
    size_t bytes = share_offset(own->forms, result_count);
    strbuf_truncate(&own->data, 0);
    if (!strbuf_reserve(&own->data, bytes))
        return error_memory(err, name);
    strbuf_extend(&own->data, bytes);
    return JITSVC_OK;
}

static jitsvc_status begin_planes(input_shares *s, input_share *own,
                                  const plan_reduction *reduction, const value_shape *value,
                                  const array *plane, jitsvc_error *err)
{
    const layout *l = &plane->layout;
    if (l->type == DT_C64 || l->type == DT_C128 || (l->rank != 2 && l->rank != 3) ||
        layout_count(l) == 0)
        return error_set(err, JITSVC_ERR_SHAPE, "%s: %s is the %s, expected images",
                         reduction->step->name, reduction->step->inputs->text,
                         layout_describe(l).text);
    own->forms = arena_alloc(&s->memory, sizeof *own->forms);
    *own->forms =
        value_form_copy(&s->memory, &(value_form){value->stack, *l, plane->place, value->change});
    return make_room(own, 1, reduction->step->name, err);
}

jitsvc_status shares_add_plane(input_shares *s, worker_lane *w, const shapes *bound, size_t output,
                               position at, const array *given, jitsvc_error *err)
{
    const plan_reduction *reduction = w->context->job.gathered->reductions;
    input_share *own = s->shares;
    while (reduction->is_measure || reduction->taker != output)
        reduction++, own++;
    array plane = {0};
    jitsvc_status status = JITSVC_OK;
    if (given->layout.source.no_data == NO_DATA_MASK)
        status = samples_to_floats(w->lane, given, bound->plan->keys.native, &plane, err);
    else
        plane = array_hold(given);
    if (status == JITSVC_OK && !own->forms)
        status = begin_planes(s, own, reduction, bound->outputs[output].value, &plane, err);
    if (status == JITSVC_OK)
        status = layout_check_alike(reduction->step->inputs->text, &own->forms->layout,
                                    &plane.layout, err);
    size_t bytes = layout_bytes(&plane.layout);
    if (status == JITSVC_OK)
        status = device_fetch(lane_device(w->lane), lane_queue(w->lane),
                              own->data.data + axes_plane_at(&own->forms->stack.axes, at) * bytes,
                              plane.data, bytes, err);
    array_release(&plane);
    return status;
}

/* All of an input's planes are merged, but for the channels of a measure that keeps them apart. */
static jitsvc_status add_measure(input_shares *s, size_t index, const worker_context *context,
                                 const run_frame *frame, const array *outputs, jitsvc_error *err)
{
    const total *t = &context->gathering->tally.totals[index];
    bool by_channel = context->job.gathered->reductions[index].step->by_channel;
    int64_t channels = by_channel ? axes_size(frame->axes, AXIS_C) : 1;
    int64_t channel = channels > 1 ? frame->at.at[AXIS_C] : 0;
    input_share *own = &s->shares[index];
    if (!own->forms) {
        own->forms = arena_alloc(&s->memory, t->result_count * sizeof *own->forms);
        for (size_t i = 0; i < t->result_count; i++) {
            own->forms[i] = (value_form){.layout = outputs[i].layout, .change = VALUES_COMPUTED};
            own->forms[i].layout.source = (sample_source){0};
            axes_set(&own->forms[i].stack.axes, AXIS_C, channels > 1 ? channels : 0);
        }
        s->begun[index] = arena_alloc(&s->memory, (size_t)channels);
        jitsvc_status status = make_room(own, t->result_count, t->name, err);
        if (status != JITSVC_OK)
            return status;
        memset(own->data.data, 0, own->data.size);
    }
    bool fits = true;
    for (size_t i = 0; i < t->result_count; i++)
        fits &= layout_equal(&outputs[i].layout, &own->forms[i].layout);
    if (s->begun[index][channel] || !fits) /* the merge says what does not fit */
        return share_merge(t, own->forms, own->data.data, channel, outputs, err);
    s->begun[index][channel] = true;
    for (size_t i = 0; i < t->result_count; i++) {
        size_t bytes = layout_bytes(&outputs[i].layout);
        if (bytes > 0)
            memcpy(own->data.data + share_offset(own->forms, i) + channel * bytes, outputs[i].data,
                   bytes);
    }
    return JITSVC_OK;
}

jitsvc_status shares_add_measures(input_shares *s, worker_lane *w, const shapes *bound,
                                  const run_frame *frame, jitsvc_error *err)
{
    const plan *p = bound->plan;
    jitsvc_status status = JITSVC_OK;
    for (size_t i = 0; i < s->count && status == JITSVC_OK; i++) {
        const plan_reduction *reduction = &w->context->job.gathered->reductions[i];
        if (reduction->is_measure && axes_equal(frame->axes, &bound->rows[reduction->taker])) {
            const plan_table *table = &p->tables[reduction->taker];
            array *outputs = mem_alloc(reduction->step->service->output_count * sizeof *outputs);
            for (size_t c = table->first_column; c < table->first_column + table->column_count; c++)
                outputs[p->columns[c].from.output] = frame->columns[c];
            status = add_measure(s, i, w->context, frame, outputs, err);
            free(outputs);
        }
    }
    return status;
}

static jitsvc_status keep_planes(input_shares *s, size_t index, const worker_context *context,
                                 tally_member of, jitsvc_error *err)
{
    const job *j = &context->job;
    const input_share *own = &s->shares[index];
    staged_file file;
    jitsvc_status status =
        staged_open(&file, tally_planes_path(&s->memory, j->results_dir, j->sweep, index, of),
                    context->tag, err);
    if (status == JITSVC_OK)
        status =
            fd_write_at(file.fd, file.path, own->data.data, value_form_bytes(own->forms), 0, err);
    if (status == JITSVC_OK)
        status = staged_commit(&file, context->options->sync, err);
    staged_abort(&file);
    return status;
}

/* Returns whether this lane is to save the tally. */
static bool add_shares(gathering *g, const input_shares *s, tally_member of)
{
    tally *t = &g->tally;
    for (size_t i = 0; i < s->count; i++)
        if (t->totals[i].sums)
            sums_add(t->totals[i].sums, s->shares[i].data.data);
    pthread_mutex_lock(&g->lock);
    for (size_t i = 0; i < s->count; i++)
        if (t->totals[i].merges)
            total_add_measure(&t->totals[i], of.name, s->shares[i].data.data);
    *PUSH(NULL, t->members, t->member_count) = of;
    bool due = clock_seconds() > g->save_at;
    g->save_at = due ? INFINITY : g->save_at;
    pthread_mutex_unlock(&g->lock);
    return due;
}

static uint64_t kind_of(const tally *t, const input_shares *s)
{
    digest sum = {0};
    for (size_t i = 0; i < s->count; i++)
        total_hash_kind(&t->totals[i], s->shares[i].forms, &sum);
    return sum.low | 1;
}

jitsvc_status shares_commit(input_shares *s, worker_lane *w, tally_member of, jitsvc_error *err)
{
    const worker_context *context = w->context;
    gathering *g = context->gathering;
    jitsvc_status status = JITSVC_OK;
    worker_lane_enter(w, PHASE_WAITING);
    pthread_rwlock_rdlock(&g->saving);
    pthread_mutex_lock(&g->lock);
    for (size_t i = 0; i < s->count && status == JITSVC_OK; i++)
        status = total_check(&g->tally.totals[i], s->shares[i].forms, err);
    s->other_kind = status == JITSVC_OK ? 0 : kind_of(&g->tally, s);
    for (size_t i = 0; i < s->count && status == JITSVC_OK; i++)
        status = total_accept(&g->tally.totals[i], &g->tally.memory, s->shares[i].forms,
                              context->host_limits.tiled_bytes, err);
    pthread_mutex_unlock(&g->lock);
    worker_lane_enter(w, PHASE_WRITING);
    for (size_t i = 0; i < s->count && status == JITSVC_OK; i++)
        if (total_is_median(&g->tally.totals[i]))
            status = keep_planes(s, i, context, of, err);
    bool due = status == JITSVC_OK && add_shares(g, s, of);
    pthread_rwlock_unlock(&g->saving);
    if (due) { /* if this fails, so does the last save, which says why */
        worker_lane_enter(w, PHASE_WAITING);
        pthread_rwlock_wrlock(&g->saving);
        double began = clock_seconds();
        save(context, NULL);
        double now = clock_seconds();
        g->save_at = now + fmax(SAVE_SECONDS, SAVE_COST_FACTOR * (now - began));
        pthread_rwlock_unlock(&g->saving);
    }
    return status;
}
