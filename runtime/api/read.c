/* Reading many files at once. They are dealt into groups, which idle cores take. A group's files go
 * through a lane together, plane by plane, so that they share the device decoder's launches. */
#include "api/opened_file.h"
#include "api/plane_copy.h"
#include "api/process.h"
#include "base/bytes.h"
#include "base/first_error.h"
#include "base/threads.h"
#include "format/colour/carry.h"
#include "transfer/transfer.h"

#include <stdlib.h>
#include <string.h>

/* All groups together have at most this many files open, which is well within the usual limit. */
enum { MAX_OPEN_FILES = 256 };

typedef struct {
    jitsvc_file file;
    destination to;
    opened_file source;
    array staging; /* where a plane is decoded if it cannot go straight to its place */
    jitsvc_status status;
    jitsvc_error *err; /* its group's, while that runs */
} file_read;

typedef struct {
    jitsvc_runtime *runtime;
    const file_reading *how;
    file_read *reads;
    size_t count, group_files;
    first_error failure;
} read_call;

static bool goes_to_device(const file_read *r)
{
    return r->to.given.memory == JITSVC_DEVICE;
}

static void warn_of_lost_colours(const read_call *call, const opened_file *source)
{
    if (!call->runtime || call->how->colour_is_chosen || !source->page.meta)
        return;
    arena memory = {0};
    const write_options options = {.warnings = call->how->options.warnings};
    const meta_target to = {image_reader_path(source->reader), &options, .memory = &memory};
    colour_warn_if_lost(source->page.meta, &to, "an array has no profile");
    arena_free(&memory);
}

static jitsvc_status open_file(const read_call *call, file_read *r)
{
    jitsvc_status status = opened_file_open(&r->file, call->how, &r->source, r->err);
    if (status != JITSVC_OK)
        return status;
    warn_of_lost_colours(call, &r->source);
    result_form form = opened_file_form(&r->source);
    lane_key home = lane_key_for((size_t)call->how->device, JITSVC_OWN_STREAM);
    status = destination_shape(&r->to, &form, r->err);
    if (status == JITSVC_OK)
        status = destination_allocate(&r->to, call->runtime ? call->runtime->blocks : NULL, &home,
                                      r->err);
    if (status == JITSVC_OK)
        destination_name_channels(&r->to, &r->source.stack);
    else
        error_prefix(r->err, "%s", image_reader_path(r->source.reader));
    return status;
}

static bool has_plane(const file_read *r, int64_t plane)
{
    return r->status == JITSVC_OK && plane < axes_plane_count(&r->source.stack.axes);
}

static array place_of_plane(const file_read *r, int64_t plane)
{
    return destination_plane(&r->to, 0, axes_position_of(&r->source.stack.axes, plane));
}

/* Chooses where the plane is decoded. The device's codecs need an allocation of their own. */
static jitsvc_status begin_plane(lane *l, file_read *r, int64_t plane, void **to)
{
    jitsvc_status status = plane > 0 ? opened_file_seek(&r->source, plane, r->err) : JITSVC_OK;
    array target = place_of_plane(r, plane);
    bool direct = array_is_dense(&target) && !target.bgr &&
                  (!goes_to_device(r) || (r->to.block && r->source.stack.axes.count == 0));
    if (status == JITSVC_OK && !direct && !r->staging.data)
        status = goes_to_device(r) ? lane_new_array(l, &target.layout, &r->staging, r->err)
                                   : plane_on_host(&target.layout, &r->staging, r->err);
    *to = r->staging.data ? r->staging.data : target.data;
    return status;
}

static jitsvc_status end_plane(lane *l, const file_read *r, int64_t plane)
{
    array target = place_of_plane(r, plane);
    jitsvc_memory memory = r->to.given.memory;
    return r->staging.data ? plane_copy(l, &target, memory, &r->staging, memory, r->err)
                           : JITSVC_OK;
}

/* `loads` has room for each file. */
static jitsvc_status read_plane_of_each(pooled_lane *pooled, file_read *reads, size_t count,
                                        int64_t plane, page_load *loads, jitsvc_error *err)
{
    lane *l = pooled ? pooled->lane : NULL;
    size_t load_count = 0;
    for (file_read *r = reads; r < reads + count; r++) {
        void *to;
        if (!has_plane(r, plane) || (r->status = begin_plane(l, r, plane, &to)) != JITSVC_OK)
            continue;
        if (goes_to_device(r))
            loads[load_count++] = (page_load){r->source.reader, &r->source.page, to, .err = r->err};
        else
            r->status = image_read(r->source.reader, to, r->err);
    }
    jitsvc_status status =
        pooled ? transfer_load_all(pooled->codec, loads, load_count, err) : JITSVC_OK;
    for (file_read *r = reads; r < reads + count && status == JITSVC_OK; r++) {
        if (has_plane(r, plane) && goes_to_device(r))
            r->status = loads++->status;
        if (has_plane(r, plane))
            r->status = end_plane(l, r, plane);
    }
    return status;
}

static jitsvc_status read_planes(const read_call *call, file_read *reads, size_t count,
                                 jitsvc_error *err)
{
    int64_t planes = 0;
    bool uses_device = false;
    for (const file_read *r = reads; r < reads + count; r++) {
        while (has_plane(r, planes))
            planes++;
        uses_device |= goes_to_device(r);
    }
    pooled_lane *pooled = NULL;
    jitsvc_status status = uses_device ? lane_pool_take_for_files(&call->runtime->lanes,
                                                                  call->how->device, &pooled, err)
                                       : JITSVC_OK;
    page_load *loads = mem_alloc(count * sizeof *loads);
    for (int64_t plane = 0; plane < planes && status == JITSVC_OK; plane++)
        status = read_plane_of_each(pooled, reads, count, plane, loads, err);
    free(loads);
    for (file_read *r = reads; r < reads + count; r++)
        if (goes_to_device(r))
            array_release(&r->staging);
        else
            free(r->staging.data);
    if (pooled) {
        status = lane_finish(pooled->lane, status, err);
        lane_pool_give_back(&call->runtime->lanes, pooled);
    }
    return status;
}

static void read_group(void *user, size_t group)
{
    read_call *call = user;
    if (call->failure.status != JITSVC_OK)
        return;
    file_read *reads = call->reads + group * call->group_files;
    size_t count = smaller(call->group_files, call->count - group * call->group_files);
    jitsvc_error err, *errors = mem_resize(NULL, count * sizeof *errors);
    for (size_t i = 0; i < count; i++) {
        reads[i].err = &errors[i];
        reads[i].status = open_file(call, &reads[i]);
    }
    if (read_planes(call, reads, count, &err) != JITSVC_OK)
        first_error_note(&call->failure, &err);
    for (file_read *r = reads; r < reads + count; r++) {
        image_close(r->source.reader);
        if (r->status != JITSVC_OK && !r->file.error)
            first_error_note(&call->failure, r->err);
        else if (r->status != JITSVC_OK)
            api_answer(r->status, r->err, r->file.error);
        else if (r->file.error)
            r->file.error->status = JITSVC_OK;
    }
    free(errors);
}

static jitsvc_status take_output(const read_call *call, const jitsvc_buffer *given, destination *to,
                                 jitsvc_error *err)
{
    const jitsvc_buffer *b = &to->given;
    jitsvc_status status = buffer_read(given, &to->given, err);
    if (status == JITSVC_OK)
        status = destination_ask(to, err);
    if (status != JITSVC_OK)
        return status;
    bool on_device = b->memory == JITSVC_DEVICE;
    if (on_device)
        status = runtime_check_one_device(call->runtime, call->how->device, err);
    bool used_by_cpu = !on_device || !call->runtime ||
                       engine_device(call->runtime->engine, 0)->kind == BACKEND_CPU;
    return status == JITSVC_OK && b->data ? buffer_check_data(b, buffer_extent(b), used_by_cpu, err)
                                          : status;
}

static jitsvc_status read_files(jitsvc_runtime *runtime, const jitsvc_file *files, size_t count,
                                const file_reading *how, jitsvc_buffer *outputs, jitsvc_error *err)
{
    size_t cores = (size_t)threads_available();
    read_call call = {runtime,
                      how,
                      calloc(count, sizeof *call.reads),
                      count,
                      smaller(divide_up(count, cores), divide_up(MAX_OPEN_FILES, cores)),
                      {.err = err}};
    if (!call.reads)
        return error_memory(err, "the list of files");
    jitsvc_status status = JITSVC_OK;
    for (size_t i = 0; i < count && status == JITSVC_OK; i++) {
        status = API_READ(jitsvc_file, api_element(files, i), &call.reads[i].file, err);
        if (status == JITSVC_OK)
            status = take_output(&call, api_element(outputs, i), &call.reads[i].to, err);
        if (status != JITSVC_OK)
            error_prefix(err, "file %zu", i);
    }
    if (status == JITSVC_OK) {
        parallel_for(divide_up(count, call.group_files), read_group, &call);
        status = call.failure.status;
    }
    for (size_t i = 0; i < count; i++)
        if (status == JITSVC_OK && call.reads[i].status == JITSVC_OK)
            destination_commit(&call.reads[i].to, api_element(outputs, i));
        else
            destination_abandon(&call.reads[i].to);
    free(call.reads);
    return status;
}

jitsvc_status jitsvc_files_read(jitsvc_runtime *runtime, const jitsvc_file *files, size_t count,
                                const jitsvc_read_options *options, jitsvc_buffer *outputs,
                                jitsvc_error *err)
{
    if (count > 0 && (!files || !outputs))
        return API_NULL_ARGUMENT(err);
    jitsvc_status status = process_begin_use(err);
    if (status != JITSVC_OK)
        return status;
    jitsvc_error cause;
    file_reading how;
    status = file_reading_from(runtime, options, &how, &cause);
    if (status == JITSVC_OK && count > 0)
        status = read_files(runtime, files, count, &how, outputs, &cause);
    arena_free(&how.memory);
    process_end_use();
    return api_answer(status, &cause, err);
}

jitsvc_status jitsvc_image_load(const char *path, size_t page, jitsvc_buffer *out,
                                jitsvc_error *err)
{
    if (!path || !out)
        return API_NULL_ARGUMENT(err);
    jitsvc_buffer given;
    jitsvc_status status = buffer_read(out, &given, err);
    if (status == JITSVC_OK)
        status = process_begin_use(err);
    if (status != JITSVC_OK)
        return status;
    jitsvc_error cause;
    jitsvc_file file = {sizeof file, .path = path};
    jitsvc_buffer loaded = {sizeof loaded,
                            .pixels = given.pixels == JITSVC_BGR ? JITSVC_BGR : JITSVC_ARRAY};
    file_reading how = {{.keys = {.no_data = NO_DATA_IGNORED, .wide_as_floats = true}},
                        .page = (int64_t)smaller(page, INT64_MAX)};
    status = read_files(NULL, &file, 1, &how, &loaded, &cause);
    process_end_use();
    if (status != JITSVC_OK)
        return api_answer(status, &cause, err);
    owned_block *block = owned_block_of(&loaded);
    block->type = given.type;
    block->pixels = given.pixels;
    loaded.name = given.name;
    memset(loaded.pixel_size, 0, sizeof loaded.pixel_size);
    buffer_write(out, &loaded);
    return JITSVC_OK;
}
