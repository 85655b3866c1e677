#include "batch/drafts.h"

#include "batch/paths.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

static jitsvc_status choose_options(const drafts *d, size_t index, const image_reader *input,
                                    size_t page_count, write_options *out, jitsvc_error *err)
{
    const plan_output *output = &d->job->plan->outputs[index];
    const output_name *name = &d->job->outputs[index];
    *out = name->write;
    jitsvc_status status = JITSVC_OK;
    if (out->format == FORMAT_NONE)
        status = naming_options_for(output, image_reader_format(input), out, err);
    out->page_count = name->paged ? 1 : page_count;
    out->computed = output->from.kind == REF_STEP;
    out->warnings = d->warnings;
    if (status == JITSVC_OK && out->page_count > 1 && out->format != FORMAT_TIFF)
        return error_set(
            err, JITSVC_ERR_USAGE,
            "%s: has %zu pages, and a %s file holds one; put {page} in the output's "
            "name, write a TIFF, or choose a page with --page N or `page =` in [input]",
            image_reader_path(input), page_count, image_format_name(out->format));
    return status;
}

jitsvc_status drafts_begin(drafts *d, const image_reader *input, const char *name,
                           size_t page_count, jitsvc_error *err)
{
    size_t count = d->job->plan->output_count, file_count = 0;
    d->name = name;
    d->end_page = job_first_page(d->job) + page_count;
    d->outputs = mem_alloc(count * sizeof *d->outputs);
    d->sinks = mem_alloc(count * sizeof *d->sinks);
    for (size_t i = 0; i < count; i++) {
        write_options *options = &d->outputs[i].options;
        jitsvc_status status = choose_options(d, i, input, page_count, options, err);
        if (status != JITSVC_OK)
            return status;
        d->sinks[i] = (sink_spec){.wants_image = options->format != FORMAT_NPY,
                                  .types = image_format_types(options->format)};
        d->outputs[i].next_file = file_count;
        file_count += naming_file_count(&d->job->outputs[i], page_count);
    }
    d->files = mem_alloc(file_count * sizeof *d->files);
    d->stamps = mem_alloc(file_count * sizeof *d->stamps);
    d->file_count = file_count;
    return JITSVC_OK;
}

jitsvc_status drafts_open_page(drafts *d, size_t output, size_t page, image_writer **out,
                               jitsvc_error *err)
{
    draft_output *draft = &d->outputs[output];
    jitsvc_status status = JITSVC_OK;
    if (!draft->writer) {
        staged_file *file = &d->files[draft->next_file];
        strbuf path = {0};
        naming_expand(&d->job->outputs[output], d->name, page, &path);
        draft->options.hash = d->hashed ? file_hash_begin() : NULL;
        status = staged_open(file, path.data, d->tag, err);
        if (status == JITSVC_OK)
            status = image_writer_open(file->fd, file->path, &draft->options, &draft->writer, err);
        strbuf_free(&path);
    }
    *out = draft->writer;
    return status;
}

jitsvc_status drafts_close_page(drafts *d, size_t output, size_t page, jitsvc_error *err)
{
    draft_output *draft = &d->outputs[output];
    bool more = page + 1 < d->end_page;
    if (more && !d->job->outputs[output].paged)
        return JITSVC_OK;
    size_t index = draft->next_file++;
    staged_file *file = &d->files[index];
    jitsvc_status status = image_writer_finish(draft->writer, err);
    image_writer_close(draft->writer);
    draft->writer = NULL;
    struct stat info;
    if (status != JITSVC_OK)
        return status;
    if (fstat(file->fd, &info) != 0)
        return error_errno(err, "%s: cannot write", file->path);
    d->stamps[index] = stamp_of(&info);
    d->stamps[index].hashed = d->hashed;
    d->stamps[index].hash = file_hash_end(draft->options.hash);
    draft->options.hash = NULL;
    if (more) { /* a stack may have more pages than a process has descriptors */
        if (close(file->fd) != 0)
            status = error_errno(err, "%s: cannot write", file->path);
        file->fd = -1;
    }
    return status;
}

static jitsvc_status commit_file(staged_file *file, bool sync, jitsvc_error *err)
{
    if (file->fd < 0)
        file->fd = open(file->temporary_path, O_RDONLY | O_CLOEXEC);
    if (file->fd < 0)
        return error_errno(err, "%s: cannot write", file->path);
    return staged_commit(file, sync, err);
}

/* A private original stays private. */
static jitsvc_status replace_file(staged_file *file, bool sync, jitsvc_error *err)
{
    struct stat original;
    if (stat(file->path, &original) == 0)
        chmod(file->temporary_path, original.st_mode & ACCESSPERMS);
    return commit_file(file, sync, err);
}

jitsvc_status drafts_commit(drafts *d, const char *replaced, bool sync, jitsvc_error *err)
{
    jitsvc_status status = JITSVC_OK;
    for (size_t i = 0; i < d->file_count && status == JITSVC_OK; i++)
        if (!replaced || !path_same_file(replaced, d->files[i].path))
            status = commit_file(&d->files[i], sync, err);
    for (size_t i = 0; i < d->file_count && status == JITSVC_OK; i++)
        if (d->files[i].path)
            status = replace_file(&d->files[i], sync, err);
    return status;
}

void drafts_discard(drafts *d)
{
    for (size_t i = 0; d->outputs && i < d->job->plan->output_count; i++) {
        image_writer_close(d->outputs[i].writer);
        file_hash_end(d->outputs[i].options.hash);
    }
    for (size_t i = 0; i < d->file_count; i++)
        staged_abort(&d->files[i]);
    free(d->outputs);
    free(d->sinks);
    free(d->files);
    free(d->stamps);
    *d = (drafts){.job = d->job, .tag = d->tag, .warnings = d->warnings, .hashed = d->hashed};
}
