#include "api/opened_file.h"

#include "api/pipeline.h"
#include "base/file.h"
#include "format/metadata/summary.h"

#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static void take_keys(const pipeline *source, const plan *p, file_reading *out)
{
    out->page = pipeline_get_paths(source)->page;
    out->options.keys = p->keys;
    if (p->keys.axes)
        out->options.keys.axes = arena_string(&out->memory, p->keys.axes);
}

/* As a pipeline with no step, so that the keys and their messages are a pipeline's. */
static jitsvc_status parse_keys(const char *const *keys, file_reading *out, jitsvc_error *err)
{
    pipeline *source = pipeline_new();
    plan *p = NULL;
    jitsvc_status status = JITSVC_OK;
    for (; *keys && status == JITSVC_OK; keys++) {
        status = pipeline_set(source, arena_format(&out->memory, "input.%s", *keys), err);
        const char *key = text_trim(&out->memory, *keys, strcspn(*keys, "="));
        out->colour_is_chosen |= text_same(key, "colour") || text_same(key, "color");
    }
    if (status == JITSVC_OK)
        status = plan_build(source, NULL, &p, err);
    if (status == JITSVC_OK)
        take_keys(source, p, out);
    plan_free(p);
    pipeline_free(source);
    return status;
}

static jitsvc_status keys_of_pipeline(jitsvc_pipeline *p, file_reading *out, jitsvc_error *err)
{
    loaded_pipeline *loaded;
    jitsvc_status status = pipeline_hold(p, (value_list){0}, &loaded, err);
    if (status == JITSVC_OK)
        take_keys(loaded->checked.source, loaded->checked.plan, out);
    loaded_pipeline_release(loaded);
    return status;
}

jitsvc_status file_reading_from(jitsvc_runtime *runtime, const jitsvc_read_options *given,
                                file_reading *out, jitsvc_error *err)
{
    *out = (file_reading){.page = -1};
    jitsvc_read_options asked;
    jitsvc_status status = API_READ(jitsvc_read_options, given, &asked, err);
    if (status != JITSVC_OK)
        return status;
    if (asked.reserved != 0)
        return api_unknown_member("jitsvc_read_options", err);
    if (asked.keys && asked.pipeline)
        return error_set(err, JITSVC_ERR_USAGE, "both keys and a pipeline are given, expected one");
    out->device = asked.device;
    out->colour_is_chosen = asked.pipeline != NULL;
    out->options.max_pixels = asked.max_pixels;
    if (runtime)
        out->options.warnings = runtime->lanes.warnings;
    return asked.pipeline ? keys_of_pipeline(asked.pipeline, out, err)
           : asked.keys   ? parse_keys(asked.keys, out, err)
                          : JITSVC_OK;
}

jitsvc_status memory_file_open(const char *name, int *fd, jitsvc_error *err)
{
    *fd = memfd_create("jitsvc", MFD_CLOEXEC);
    return *fd < 0 ? error_errno(err, "%s", name) : JITSVC_OK;
}

static jitsvc_status open_reader(const jitsvc_file *file, const read_options *options,
                                 image_reader **out, jitsvc_error *err)
{
    if (!file->data)
        return file->path ? image_open(file->path, options, out, err)
                          : error_set(err, JITSVC_ERR_USAGE, "a file has neither a path nor data");
    const char *name = file->path ? file->path : "the bytes given";
    int fd;
    jitsvc_status status = memory_file_open(name, &fd, err);
    if (status != JITSVC_OK)
        return status;
    status = fd_write_at(fd, name, file->data, file->bytes, 0, err);
    if (status == JITSVC_OK)
        return image_open_fd(fd, name, options, out, err);
    close(fd);
    return status;
}

jitsvc_status opened_file_open(const jitsvc_file *file, const file_reading *how, opened_file *out,
                               jitsvc_error *err)
{
    *out = (opened_file){0};
    jitsvc_status status = open_reader(file, &how->options, &out->reader, err);
    if (status != JITSVC_OK)
        return status;
    size_t pages = image_page_count(out->reader);
    if (how->page >= 0 && (size_t)how->page >= pages)
        return error_set(err, JITSVC_ERR_RANGE, "%s: no page %" PRId64 ", expected 0 to %zu",
                         image_reader_path(out->reader), how->page, pages - 1);
    if (how->page < 0)
        out->stack = *image_reader_stack(out->reader);
    size_t first = how->page < 0 ? image_page_of_plane(out->reader, 0) : (size_t)how->page;
    return image_seek(out->reader, first, &out->page, err);
}

jitsvc_status opened_file_seek(opened_file *source, int64_t plane, jitsvc_error *err)
{
    const layout before = source->page.layout;
    jitsvc_status status =
        image_seek(source->reader, image_page_of_plane(source->reader, plane), &source->page, err);
    if (status != JITSVC_OK || layout_equal(&before, &source->page.layout))
        return status;
    return error_set(
        err, JITSVC_ERR_SHAPE,
        "%s: its pages differ: one is a %s, and another a %s; read one at a time, with "
        "the key page=N",
        image_reader_path(source->reader), layout_describe(&before).text,
        layout_describe(&source->page.layout).text);
}

result_form opened_file_form(const opened_file *source)
{
    const plane_axes *axes = &source->stack.axes;
    /* The planes of a .npy file are arrays, but their dimensions are y and x all the same. */
    return (result_form){.plane = source->page.layout,
                         .axes = *axes,
                         .pixel = summary_pixel_size(source->page.meta),
                         .order = axes->count > 0 ? "yx" : ""};
}
