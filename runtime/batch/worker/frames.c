#include "batch/worker/frames.h"

#include "base/threads.h"
#include "batch/worker/admission.h"
#include "batch/worker/large.h"
#include "batch/worker/patch_files.h"
#include "transfer/transfer.h"

#include <stdio.h>
#include <stdlib.h>

#define CLIP_WARNING_SHARE 0.25

static const plan *plan_of(const frame_run *r)
{
    return r->lane->context->job.plan;
}

static void note_step(void *user, const char *step, const char *service)
{
    lane_activity *activity = user;
    snprintf(activity->step, sizeof activity->step, "%s", step);
    snprintf(activity->service, sizeof activity->service, "%s", service);
}

static void warn_of_clipping(worker_lane *w, size_t output, const tile_run *tiles,
                             const char *input)
{
    atomic_bool *warned = &w->context->shared->clip_warned[output % MAX_WARNED_OUTPUTS];
    const plan *p = w->context->job.plan;
    clip_report clips = tiles ? tiles_clips(tiles) : lane_clips(w->lane, output);
    if (clips.moved_off_no_data > CLIP_WARNING_SHARE)
        report_warning(&w->context->warnings,
                       "%s: many valid pixels equal the no-data value, and are saved one level off "
                       "it; pick a value that no result has, as with --set output.nodata=NUMBER",
                       input);
    if (clips.clamped)
        report_warning(&w->context->warnings,
                       "%s: some values do not fit the output's type, and are clamped; a TIFF with "
                       "--type same keeps them",
                       input);
    if (clips.clipped > CLIP_WARNING_SHARE && !atomic_exchange(warned, true))
        report_warning(&w->context->warnings,
                       "%s: about %.0f%% of the pixels are clipped in %s; a `stretch` step brings "
                       "them into range%s, or write f32 (said once for this output)",
                       input, 100 * clips.clipped, p->outputs[output].file,
                       p->keys.native ? " (under range = native, with out_high = 255 for 8 bits)"
                                      : "");
}

/* What a bundle of 0.1.0 gets wrong in such an image, or NULL. */
static const char *old_bundles_loss(const plan *p, const layout *l)
{
    if (dtype_is_wide(l->source.stored_type))
        return "rounds its samples to f32";
    if (p->step_count == 0)
        return NULL;
    if (l->source.no_data != NO_DATA_NONE && p->keys.no_data == NO_DATA_AUTO)
        return "treats its no-data value as data";
    if (l->is_image && l->alpha == 0 && (l->shape[2] == 2 || l->shape[2] == 4))
        return "treats its last channel as alpha";
    return NULL;
}

static void warn_of_reading(const frame_run *r)
{
    const plan *p = plan_of(r);
    const image_page *page = &r->input->page;
    const reporter *warnings = &r->lane->context->warnings;
    const char *path = image_reader_path(r->input->reader);
    if (page->from_palette && !p->palette_chosen && plan_measures(p))
        report_warning(warnings,
                       "%s: its palette's colours are measured, not its indices; say which you "
                       "want with --set input.palette=index or colour",
                       path);
    const char *loss = p->keys.wide_as_floats ? old_bundles_loss(p, &page->layout) : NULL;
    if (loss)
        report_warning(warnings, "%s: a bundle made by 0.1.0 %s; make the bundle again", path,
                       loss);
}

static jitsvc_status save_plane(const frame_run *r, large_run *large, size_t index, position at,
                                const array *plane, jitsvc_error *err)
{
    image_writer *writer;
    jitsvc_status status = staged_outputs_open_plane(r->staged, index, at, 0, &writer, err);
    if (status == JITSVC_OK)
        status = large ? large_save(large, index, plane, writer, err)
                       : transfer_save(r->lane->codec, plane, r->input->page.meta, writer, err);
    if (large && status == JITSVC_OK) /* finishing a file may take as long as the image is large */
        worker_lane_enter(r->lane, PHASE_WAITING);
    if (status == JITSVC_OK) {
        status = staged_outputs_close_plane(r->staged, index, at, 0, err);
        r->lane->activity->phase = PHASE_WRITING;
    }
    return status;
}

/* `large` is NULL unless the plane has yet to be made, in tiles. */
static jitsvc_status save_output(const frame_run *r, large_run *large, size_t index, position at,
                                 const array *plane, jitsvc_error *err)
{
    if (r->preview)
        return preview_add_plane(r->preview, r->lane, large ? large->tiles : NULL, index, at, plane,
                                 err);
    if (r->shares && large)
        return error_set(err, JITSVC_ERR_LIMIT,
                         "%s: a projection across files holds whole planes, and this one is too "
                         "large for the run's memory",
                         plan_of(r)->outputs[index].name);
    if (r->shares)
        return shares_add_plane(r->shares, r->lane, executor_shapes(r->executor), index, at, plane,
                                err);
    r->lane->activity->phase = PHASE_WRITING;
    jitsvc_status status = r->staged->outputs[index].patches.size > 0
                               ? patch_files_save(r->staged, index, at, plane, r->input->page.meta,
                                                  r->lane, large ? large->tiles : NULL, err)
                               : save_plane(r, large, index, at, plane, err);
    if (status == JITSVC_OK)
        warn_of_clipping(r->lane, index, large ? large->tiles : NULL,
                         image_reader_path(r->input->reader));
    return status;
}

static jitsvc_status compute(const frame_run *r, int64_t index, run_frame *out, jitsvc_error *err)
{
    worker_lane *w = r->lane;
    double began = convoy_clock_seconds(w->lane);
    w->load_seconds = 0;
    worker_lane_enter(w, PHASE_RUNNING);
    jitsvc_status status = executor_run(r->executor, index, out, err);
    /* Otherwise the first save waits, and a fault shows there. */
    bool waits = r->traced || w->context->options->profile || !plan_of(r)->output_count;
    if (status == JITSVC_OK && waits)
        status = worker_lane_wait(w, err);
    codec_lane_times(w->codec)->kernels += convoy_clock_seconds(w->lane) - began - w->load_seconds;
    return status;
}

static jitsvc_status add_rows(const frame_run *r, const run_frame *frame, jitsvc_error *err)
{
    if (r->preview) {
        preview_add_measures(r->preview, frame);
        return JITSVC_OK;
    }
    if (r->shares)
        return shares_add_measures(r->shares, r->lane, executor_shapes(r->executor), frame, err);
    r->lane->activity->phase = PHASE_WRITING;
    return rows_add(r->rows, r->input, executor_shapes(r->executor), frame, err);
}

static bool takes_plane(const frame_run *r, const run_frame *frame, size_t output)
{
    return frame->outputs[output].layout.type != DT_NONE &&
           (!r->preview || preview_shows_plane(r->preview, output, frame->at));
}

static jitsvc_status run_whole(const frame_run *r, int64_t index, jitsvc_error *err)
{
    run_frame frame;
    jitsvc_status status = compute(r, index, &frame, err);
    for (size_t i = 0; i < plan_of(r)->output_count && status == JITSVC_OK; i++)
        if (takes_plane(r, &frame, i))
            status = save_output(r, NULL, i, frame.at, &frame.outputs[i], err);
    if (status == JITSVC_OK && frame.columns)
        status = add_rows(r, &frame, err);
    return status;
}

static jitsvc_status run_in_tiles(const frame_run *r, large_run *large, const run_frame *prepared,
                                  jitsvc_error *err)
{
    const plan *p = plan_of(r);
    jitsvc_status status = JITSVC_OK;
    for (size_t i = 0; i < p->output_count && status == JITSVC_OK; i++) {
        if (!takes_plane(r, prepared, i))
            continue;
        array plane;
        worker_lane_enter(r->lane, PHASE_RUNNING);
        status = tiles_output(large->tiles, i, &plane, err);
        if (status == JITSVC_OK)
            status = save_output(r, plane.data ? NULL : large, i, prepared->at, &plane, err);
        array_release(&plane);
    }
    array *columns = mem_alloc(p->column_count * sizeof *columns);
    for (size_t i = 0; prepared->columns && i < p->column_count && status == JITSVC_OK; i++) {
        worker_lane_enter(r->lane, PHASE_RUNNING);
        if (prepared->columns[i].layout.type != DT_NONE)
            status = tiles_column(large->tiles, i, &columns[i], err);
    }
    run_frame measured = *prepared;
    measured.columns = columns;
    if (status == JITSVC_OK && prepared->columns)
        status = add_rows(r, &measured, err);
    for (size_t i = 0; i < p->column_count; i++)
        array_release(&columns[i]);
    free(columns);
    large_rest(large);
    return status;
}

/* A GPU streams plain samples, and makes PNG and deflate itself. Any other page or output passes
 * through the host whole, one at a time. */
static frame_needs needs_of(const frame_run *r, const run_frame *prepared)
{
    const image_page *page = &r->input->page;
    frame_needs needs = {.peak = prepared->peak_bytes, .page = layout_bytes(&page->layout)};
    if (__builtin_mul_overflow(needs.page, axes_plane_count(&r->input->source.stack.axes),
                               &needs.all_pages))
        needs.all_pages = UINT64_MAX;
    needs.staging = page->extent_count ? 0 : needs.page;
    for (size_t i = 0; i < plan_of(r)->output_count; i++) {
        const write_options *o = &r->staged->outputs[i].options;
        bool streamed = o->format != FORMAT_JPEG && !o->small &&
                        (o->compression == COMPRESS_NONE || o->compression == COMPRESS_DEFLATE);
        const layout *l = &prepared->outputs[i].layout;
        if (!streamed && layout_known(l) && layout_bytes(l) > needs.staging)
            needs.staging = layout_bytes(l);
    }
    return needs;
}

static jitsvc_status run_one(const frame_run *r, large_run *large, int64_t index, jitsvc_error *err)
{
    run_frame prepared;
    r->lane->activity->service[0] = '\0';
    jitsvc_status status = executor_prepare(r->executor, index, &prepared, err);
    if (status != JITSVC_OK || (r->preview && !preview_shows_frame(r->preview, &prepared)))
        return status;
    frame_needs needs = needs_of(r, &prepared);
    bool tiled;
    status = large_choose(large, index, prepared.at, &needs, &tiled, err);
    if (status == JITSVC_OK)
        status = admission_enter(r->lane, needs, r->alone, err);
    if (status != JITSVC_OK)
        return status;
    status = tiled ? run_in_tiles(r, large, &prepared, err) : run_whole(r, index, err);
    /* An input that fails early must not leave its own fault for the next to find. */
    if (status != JITSVC_OK && worker_lane_wait(r->lane, NULL) == JITSVC_ERR_FAULT)
        status = JITSVC_ERR_FAULT;
    executor_release(r->executor);
    admission_leave(r->lane, needs, status);
    return status;
}

jitsvc_status frames_run(frame_run *r, jitsvc_error *err)
{
    worker_context *context = r->lane->context;
    run_request request = {
        .input = &r->input->source,
        .files = r->files,
        .sinks = r->staged->sinks,
        .forms = r->staged->forms,
        .options = {.split = context->split,
                    .profile = context->options->profile,
                    .watch_clips = true,
                    .on_step = r->traced || context->options->sanitize ? note_step : NULL,
                    .user = r->lane->activity,
                    .pixel = file_source_pixel_size(r->input)}};
    r->lane->activity->service[0] = '\0';
    lane_device(r->lane->lane)->guards_memory = r->traced;
    jitsvc_status status = file_source_name_page(
        r->input, executor_begin(r->executor, context->program, &request, err), err);
    if (status == JITSVC_OK && r->preview_text)
        r->preview = preview_cells_open(executor_shapes(r->executor));
    else if (status == JITSVC_OK && r->shares)
        shares_begin(r->shares, context);
    else if (status == JITSVC_OK)
        status = staged_outputs_lay_out(r->staged, r->input, executor_shapes(r->executor), err);
    if (status == JITSVC_OK)
        warn_of_reading(r);
    if (status == JITSVC_OK)
        rows_lay_out(r->rows, r->input, executor_shapes(r->executor));
    large_run large = {r->lane, r->executor, r->input, .request = &request};
    for (int64_t i = 0; status == JITSVC_OK && i < executor_frame_count(r->executor); i++)
        status = file_source_name_page(r->input, run_one(r, &large, i, err), err);
    if (context->options->sanitize && r->input->reader)
        lane_report_nan(r->lane->lane, image_reader_path(r->input->reader), &context->warnings);
    if (status == JITSVC_OK && r->preview)
        preview_cells_format(r->preview, r->preview_text);
    preview_cells_close(r->preview);
    large_close(&large);
    executor_end(r->executor);
    return status;
}
