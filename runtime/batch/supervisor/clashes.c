/* Every shard checks the whole batch, so this works on names and opens a file only in doubt.
 *
 * The first file of each output of each input goes into a map. How many more files there are, for
 * {page}, {t}, {z} or {c}, is known only once the input is open. So those are checked backwards:
 * the numbers in each path that matters are replaced by 0 and the result is looked up in the map.
 * Only on a hit is the input opened, to see whether it has such a position. */
#include "batch/supervisor/clashes.h"

#include "base/file.h"
#include "base/text.h"
#include "batch/files/path_list.h"
#include "batch/files/paths.h"
#include "batch/outputs/table_writer.h"
#include "batch/supervisor/own_outputs.h"
#include "plan/patches.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    round_state *round;
    size_t output_count;
    digest_map written;  /* each output's first file, to input * output_count + output */
    digest_map linked;   /* what inputs that are links lead to, to the input */
    strbuf needed_paths; /* all that is read but the inputs' own files, each followed by a NUL */
    digest_map needed;   /* the set of those files */
    folder_cache *folders;
    strbuf path;
    bool recognised; /* round_recognise_outputs() has run */
} checker;

static bool will_run(const batch_input *input)
{
    return input_is_listed(input) && input->state != INPUT_NOT_IMAGE &&
           input->state != INPUT_UNMATCHED &&
           (input->state != INPUT_FAILED || input->failed_before);
}

static void remember_target(checker *c, digest_map *map, const char *path, size_t value)
{
    char *real = path_real(path);
    map_put(map, path_identity(c->folders, real), value);
    free(real);
}

static void remember_sources(checker *c)
{
    const round_state *r = c->round;
    strbuf_add(&c->needed_paths, r->job_files.data, r->job_files.size);
    for (size_t i = 0; i < r->inputs.count; i++) {
        const batch_input *input = &r->inputs.all[i];
        if (input->is_link && will_run(input))
            remember_target(c, &c->linked, input->path, i);
        if (will_run(input))
            job_extra_files(&r->job, input->name, NULL, &c->needed_paths);
        /* What --limit leaves out must be spared too, like the files of a group that has failed. */
        if (input->state == INPUT_MEMBER || input->state == INPUT_PAST_LIMIT ||
            (input->state == INPUT_FAILED && r->job.plan->match))
            strbuf_add(&c->needed_paths, input->path, strlen(input->path) + 1);
    }
    for (const char *path = NULL; (path = path_list_next(&c->needed_paths, path));) {
        remember_target(c, &c->needed, path, 0);
        map_put(&c->needed, path_identity(c->folders, path), 0);
    }
}

/* The input that reads the file, or NULL. */
static const batch_input *reader_of(const checker *c, digest identity)
{
    const input_list *inputs = &c->round->inputs;
    size_t index = map_get(&inputs->by_identity, identity);
    if (index == MAP_MISSING || !will_run(&inputs->all[index]))
        index = map_get(&c->linked, identity);
    return index == MAP_MISSING ? NULL : &inputs->all[index];
}

static jitsvc_status refuse_twice(const batch_input *first, const batch_input *second,
                                  const char *path, jitsvc_error *err)
{
    if (first == second)
        return error_set(err, JITSVC_ERR_USAGE, "%s: two outputs would both be written to %s",
                         first->path, path);
    if (strcmp(first->name, second->name) != 0 && text_same(first->name, second->name))
        return error_set(err, JITSVC_ERR_USAGE,
                         "%s and %s would both be written to %s; expected an output that tells "
                         "them apart, in a folder that does not ignore letter case",
                         first->path, second->path, path);
    if (strcmp(first->name, second->name) == 0)
        return error_set(err, JITSVC_ERR_USAGE,
                         "%s and %s would both be written to %s; expected --root with a folder "
                         "above both, and a folder or {dir} in the output",
                         first->path, second->path, path);
    return error_set(err, JITSVC_ERR_USAGE,
                     "%s and %s would both be written to %s; expected an output that tells them "
                     "apart: a folder, or a template with {dir}, {stem} or {ext}",
                     first->path, second->path, path);
}

static jitsvc_status refuse_overwrite(const checker *c, const batch_input *writer,
                                      const batch_input *reader, jitsvc_error *err)
{
    if (writer != reader)
        return error_set(err, JITSVC_ERR_USAGE,
                         "%s: its output would overwrite %s, which is another input", writer->path,
                         reader->path);
    if (group_file_count(reader->group) > 1)
        return error_set(err, JITSVC_ERR_USAGE,
                         "%s: would be overwritten by the output of its group, which even "
                         "--in-place does not allow; expected another name for the output",
                         writer->path);
    if (!c->round->options->in_place)
        return error_set(err, JITSVC_ERR_USAGE,
                         "%s: would be overwritten by its own output; --in-place allows that",
                         writer->path);
    return JITSVC_OK;
}

static jitsvc_status check_not_needed(const checker *c, const char *path, digest identity,
                                      jitsvc_error *err)
{
    if (map_get(&c->needed, identity) == MAP_MISSING)
        return JITSVC_OK;
    return error_set(err, JITSVC_ERR_USAGE,
                     "%s: is an output, and also a file that the pipeline reads", path);
}

/* What is in an output folder is left out of the inputs, and yet may be an original. */
static jitsvc_status check_not_original(checker *c, const batch_input *writer, digest identity,
                                        jitsvc_error *err)
{
    const input_list *inputs = &c->round->inputs;
    if (!shard_owns(c->round->sup->part, writer->name)) /* its record may be in another --state */
        return JITSVC_OK;
    size_t index = map_get(&inputs->by_identity, identity);
    if (index != MAP_MISSING && inputs->all[index].unrecorded && !c->recognised) {
        round_recognise_outputs(c->round);
        c->recognised = true;
    }
    if (index == MAP_MISSING || !inputs->all[index].unrecorded)
        return JITSVC_OK;
    return error_set(err, JITSVC_ERR_USAGE,
                     "%s: its output would overwrite %s, which is among the inputs and which no "
                     "journal shows to be an earlier output; remove that, or write elsewhere",
                     writer->path, inputs->all[index].path);
}

/* Names cannot show a hard link, or a file that is mounted by itself. */
static bool is_own_input(const checker *c, const batch_input *input, const output_name *output)
{
    return !output->name.varies && path_same_file(c->path.data, input->path);
}

static jitsvc_status check_output(checker *c, size_t index, size_t k, jitsvc_error *err)
{
    const job *j = &c->round->job;
    batch_input *all = c->round->inputs.all, *input = &all[index];
    job_first_file(j, k, input->name, &c->path);
    digest identity = path_identity(c->folders, c->path.data);
    size_t other = map_put(&c->written, identity, index * c->output_count + k);
    if (other != MAP_MISSING)
        return refuse_twice(&all[other / c->output_count], input, c->path.data, err);

    jitsvc_status status = check_not_original(c, input, identity, err);
    const batch_input *reader = reader_of(c, identity);
    if (reader == input) {
        input->in_place = true;
        input->replacing_output = (uint32_t)k;
    }
    if (!reader && is_own_input(c, input, &j->outputs[k]))
        reader = input;
    if (status == JITSVC_OK && reader)
        status = refuse_overwrite(c, input, reader, err);
    return status == JITSVC_OK ? check_not_needed(c, c->path.data, identity, err) : status;
}

/* Whether an input could have a result with this label. What the steps make of the axes is not
 * known here: a step may turn one channel into four, and each join may add as much again. */
static bool may_have_label(const checker *c, const batch_input *input, plane_label label)
{
    const plan *p = c->round->job.plan;
    read_options options = c->round->options->limits;
    options.keys = p->keys;
    image_reader *reader;
    image_page first;
    if (group_open(input->path, input->group, &options, &reader, NULL) != JITSVC_OK)
        return false;
    double growth = 1;
    for (size_t i = 0; i < p->step_count; i++)
        growth *= strcmp(p->steps[i].service->name, "join") == 0 ? 2 : 1;
    bool has = (double)label.page < growth * (double)image_page_count(reader) &&
               image_seek(reader, 0, &first, NULL) == JITSVC_OK;
    for (axis_id axis = 0; axis < AXIS_COUNT && has; axis++) {
        int64_t size = axes_size(&image_reader_stack(reader)->axes, axis);
        int64_t channels = layout_channels(&first.layout);
        if (axis == AXIS_C)
            size *= p->step_count && channels < 4 ? 4 : channels;
        has = (double)label.where.at[axis] < growth * (double)size;
    }
    image_close(reader);
    return has;
}

typedef struct {
    checker *checker;
    size_t output;
    const char *path;
    batch_input *writer;
} writer_search;

static bool try_label(void *user, const char *first_path, plane_label label)
{
    writer_search *s = user;
    checker *c = s->checker;
    size_t found = map_get(&c->written, path_identity(c->folders, first_path));
    if (found == MAP_MISSING || found % c->output_count != s->output)
        return false;
    batch_input *input = &c->round->inputs.all[found / c->output_count];
    template_expand(&c->round->job.outputs[s->output].name, input->name, label, &c->path);
    int64_t stride = patches_of_output(c->round->job.plan, s->output).stride;
    bool is_corner =
        stride == 0 || (label.corner[0] % stride == 0 && label.corner[1] % stride == 0);
    if (is_corner &&
        digest_equal(path_identity(c->folders, c->path.data), path_identity(c->folders, s->path)) &&
        may_have_label(c, input, label))
        s->writer = input;
    return s->writer != NULL;
}

/* The input that would write one of its later files to `path`, or NULL. */
static batch_input *writer_of_later_file(checker *c, const char *path)
{
    const job *j = &c->round->job;
    writer_search s = {.checker = c, .path = path};
    for (; s.output < c->output_count && !s.writer; s.output++)
        template_find_labels(&j->outputs[s.output].name, path, j->loaded.paths->page, try_label,
                             &s);
    return s.writer;
}

/* With {stem}{page}, page 10 of a.tif and page 0 of a1.tif are both a10. */
static jitsvc_status check_later_files(checker *c, const batch_input *input, jitsvc_error *err)
{
    batch_input *writer = writer_of_later_file(c, input->path);
    if (writer == input) /* once it is replaced, that page is gone and a resume could not tell */
        return error_set(err, JITSVC_ERR_USAGE,
                         "%s: would be overwritten by one of its later pages; expected another "
                         "name for the output",
                         input->path);
    jitsvc_status status = writer ? refuse_overwrite(c, writer, input, err) : JITSVC_OK;
    strbuf first = {0};
    for (size_t k = 0; k < c->output_count && status == JITSVC_OK; k++) {
        job_first_file(&c->round->job, k, input->name, &first);
        if ((writer = writer_of_later_file(c, first.data)))
            status = refuse_twice(writer, input, first.data, err);
    }
    strbuf_free(&first);
    return status;
}

/* A later file must also spare what the pipeline reads, and originals in the output folder. */
static jitsvc_status check_other_files(checker *c, jitsvc_error *err)
{
    const round_state *r = c->round;
    jitsvc_status status = JITSVC_OK;
    for (const char *path = NULL;
         status == JITSVC_OK && (path = path_list_next(&c->needed_paths, path));) {
        char *real = path_real(path);
        if (writer_of_later_file(c, path) || writer_of_later_file(c, real))
            status = check_not_needed(c, path, path_identity(c->folders, path), err);
        free(real);
    }
    for (size_t i = 0; i < r->inputs.count && status == JITSVC_OK; i++) {
        const batch_input *input = &r->inputs.all[i];
        const batch_input *writer = input->unrecorded ? writer_of_later_file(c, input->path) : NULL;
        if (writer)
            status = check_not_original(c, writer, path_identity(c->folders, input->path), err);
    }
    return status;
}

static jitsvc_status check_table_file(checker *c, const char *path, const char *what,
                                      jitsvc_error *err)
{
    if (!path || table_is_stream(path))
        return JITSVC_OK;
    if (dir_exists(path) || !*path_name(path))
        return error_set(err, JITSVC_ERR_USAGE, "%s: is a folder, expected a file for the %s", path,
                         what);
    const char *list = c->round->options->list_file;
    digest identity = path_identity(c->folders, path);
    if (reader_of(c, identity) || (list && path_same_file(path, list)))
        return error_set(err, JITSVC_ERR_USAGE, "%s: is the %s, and also an input", path, what);
    if (writer_of_later_file(c, path) || map_put(&c->written, identity, 0) != MAP_MISSING)
        return error_set(err, JITSVC_ERR_USAGE, "%s: is the %s, and also another output", path,
                         what);
    jitsvc_status status = check_not_needed(c, path, identity, err);
    bool is_text = path != c->round->preview_file;
    return status == JITSVC_OK && is_text ? table_check_not_image(path, what, err) : status;
}

static jitsvc_status check_all(checker *c, jitsvc_error *err)
{
    const round_state *r = c->round;
    const batch_input *all = r->inputs.all;
    jitsvc_status status = JITSVC_OK;
    bool numbered = false;
    for (size_t k = 0; k < c->output_count; k++)
        numbered |= r->job.outputs[k].name.paged || r->job.outputs[k].name.axes ||
                    r->job.outputs[k].name.corners;
    for (size_t i = 0; i < r->inputs.count && status == JITSVC_OK; i++)
        for (size_t k = 0; will_run(&all[i]) && k < c->output_count && status == JITSVC_OK; k++)
            status = check_output(c, i, k, err);
    for (size_t i = 0; numbered && i < r->inputs.count && status == JITSVC_OK; i++)
        if (will_run(&all[i]))
            status = check_later_files(c, &all[i], err);
    if (status == JITSVC_OK && numbered)
        status = check_other_files(c, err);
    for (size_t i = 0; i < r->job.plan->table_count && status == JITSVC_OK; i++)
        status = check_table_file(c, r->table_files[i], "table", err);
    if (status == JITSVC_OK)
        status = check_table_file(c, r->report_file, "report", err);
    if (status == JITSVC_OK)
        status = check_table_file(c, r->preview_file, "preview", err);
    return status;
}

jitsvc_status round_check_clashes(round_state *r, jitsvc_error *err)
{
    checker c = {
        .round = r, .output_count = r->job.plan->output_count, .folders = &r->inputs.folders};
    remember_sources(&c);
    jitsvc_status status = check_all(&c, err);
    map_free(&c.written);
    map_free(&c.linked);
    map_free(&c.needed);
    strbuf_free(&c.needed_paths);
    strbuf_free(&c.path);
    return status;
}
