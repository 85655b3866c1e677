#include "batch/worker/file_source.h"

#include "array/stack.h"
#include "base/bytes.h"
#include "base/text.h"
#include "base/threads.h"
#include "format/metadata/summary.h"
#include "plan/graph.h"
#include "transfer/transfer.h"

#include <string.h>

/* A file that is decoded in whole rows keeps those of two rows of tiles. */
enum { WINDOW_DIVISOR = 4, MOST_WINDOW_BYTES = 1 << 30 };

size_t file_source_page(const file_source *f, int64_t plane)
{
    return f->only_page >= 0 ? (size_t)f->only_page : image_page_of_plane(f->reader, plane);
}

static jitsvc_status seek_plane(file_source *f, int64_t plane, jitsvc_error *err)
{
    size_t index = file_source_page(f, plane);
    worker_lane_enter(f->lane, PHASE_READING);
    if (f->on_page && index == f->page_index)
        return JITSVC_OK;
    jitsvc_status status = image_seek(f->reader, index, &f->page, err);
    f->page_index = index;
    f->on_page = status == JITSVC_OK;
    f->failed = !f->on_page;
    return status;
}

static jitsvc_status describe_plane(const plane_source *source, int64_t plane, array *out,
                                    jitsvc_error *err)
{
    file_source *f = source->user;
    jitsvc_status status = seek_plane(f, plane, err);
    *out = (array){.layout = f->page.layout};
    if (status == JITSVC_OK)
        worker_lane_enter(f->lane, PHASE_COMPILING);
    return status;
}

/* `box` is NULL for all of the plane. */
static jitsvc_status load(const plane_source *source, int64_t plane, const pixel_box *box,
                          array *out, jitsvc_error *err)
{
    file_source *f = source->user;
    worker_lane *w = f->lane;
    double began = convoy_clock_seconds(w->lane);
    jitsvc_status status = seek_plane(f, plane, err);
    if (status == JITSVC_OK)
        status = box ? transfer_load_box(w->codec, f->reader, &f->page, *box, out, err)
                     : transfer_load(w->codec, f->reader, &f->page, out, err);
    f->failed = status != JITSVC_OK;
    f->loaded_count += !box;
    w->activity->phase = PHASE_RUNNING;
    w->load_seconds += convoy_clock_seconds(w->lane) - began;
    return status;
}

static jitsvc_status load_plane(const plane_source *source, int64_t plane, array *out,
                                jitsvc_error *err)
{
    return load(source, plane, NULL, out, err);
}

static jitsvc_status load_box(const plane_source *source, int64_t plane, pixel_box box, array *out,
                              jitsvc_error *err)
{
    return load(source, plane, &box, out, err);
}

/* `readers` of the file share the memory for the rows that they keep. */
static jitsvc_status open_reader(file_source *out, worker_lane *w, const char *path,
                                 const file_group *group, const input_keys *keys, size_t readers,
                                 jitsvc_error *err)
{
    *out = (file_source){
        {.describe = describe_plane, .load = load_plane, .user = out, .load_box = load_box},
        .lane = w,
        .group = group,
        .keys = *keys,
        .grouped = group != NULL,
        .only_page = -1};
    read_options options = w->context->options->limits;
    options.warnings = w->context->warnings;
    options.keys = *keys;
    options.window_bytes =
        smaller(w->context->host_limits.tiled_bytes / WINDOW_DIVISOR, MOST_WINDOW_BYTES) / readers +
        1;
    options.most_piece_bytes = memory_for_one_piece(&w->context->host_limits);
    out->path = arena_string(&out->memory, path);
    double began = clock_seconds();
    jitsvc_status status = group_open(path, group, &options, &out->reader, err);
    if (w->codec)
        codec_lane_times(w->codec)->read += clock_seconds() - began;
    if (status == JITSVC_OK)
        out->source.stack = *image_reader_stack(out->reader);
    return status;
}

jitsvc_status file_source_open(file_source *out, worker_lane *w, const char *path,
                               const file_group *group, const input_keys *keys, jitsvc_error *err)
{
    return open_reader(out, w, path, group, keys, 1, err);
}

/* A reader is on one page at a time, so lanes can share it only where it stays there. */
jitsvc_status file_source_open_like(file_source *out, worker_lane *w, const file_source *like,
                                    size_t lane_count, jitsvc_error *err)
{
    if (!like->on_page || axes_plane_count(&like->source.stack.axes) > 1) {
        jitsvc_status status =
            open_reader(out, w, like->path, like->group, &like->keys, lane_count, err);
        out->source.stack = like->source.stack;
        out->only_page = like->only_page;
        return status;
    }
    *out = *like;
    out->source.user = out;
    out->lane = w;
    out->shares_reader = true;
    out->memory = (arena){0};
    return JITSVC_OK;
}

jitsvc_status file_source_keep_page(file_source *f, int page, jitsvc_error *err)
{
    size_t page_count = image_page_count(f->reader);
    if ((size_t)page >= page_count)
        return error_set(err, JITSVC_ERR_RANGE, "%s: has no page %d, expected 0..%zu",
                         image_reader_path(f->reader), page, page_count - 1);
    f->only_page = page;
    f->source.stack = (stack_info){0};
    jitsvc_status status = seek_plane(f, 0, err);
    const stack_info *whole = image_reader_stack(f->reader);
    for (int64_t plane = 0; status == JITSVC_OK && plane < axes_plane_count(&whole->axes); plane++)
        if (image_page_of_plane(f->reader, plane) == (size_t)page) {
            f->source.stack = stack_part(&f->memory, whole, layout_channels(&f->page.layout),
                                         ALL_AXES, axes_position_of(&whole->axes, plane));
            break;
        }
    return status;
}

pixel_size file_source_pixel_size(file_source *f)
{
    if (!f->on_page) /* a failure comes again when the plane is needed */
        describe_plane(&f->source, 0, &(array){0}, NULL);
    return summary_pixel_size(f->on_page ? f->page.meta : NULL);
}

jitsvc_status file_source_name_page(const file_source *input, jitsvc_status status,
                                    jitsvc_error *err)
{
    bool one_page = input->failed || !input->lane->context->job.plan->graph->has_cuts;
    if (status == JITSVC_OK || status == JITSVC_ERR_PLUGIN || !one_page || input->grouped ||
        image_page_count(input->reader) == 1)
        return status;
    const char *path = image_reader_path(input->reader);
    size_t bytes = strlen(path);
    bool named =
        strncmp(err->message, path, bytes) == 0 && text_starts_with(err->message + bytes, ": ");
    error_write(err, err->status, NOWHERE, "%s: page %zu: %s", path, input->page_index,
                err->message + (named ? bytes + 2 : 0));
    return status;
}

void file_source_close(file_source *f)
{
    if (!f->shares_reader)
        image_close(f->reader);
    arena_free(&f->memory);
    *f = (file_source){0};
}
