/* They are made by a sweep over one input, the first sound one, which lends its metadata. The
 * journal knows only what belongs to an input, so a note beside the results has the stamps of these
 * files, by which a later run tells them from inputs, and a resume sees that they are up to date.
 */
#include "batch/supervisor/once.h"

#include "batch/across/part.h"
#include "batch/files/path_list.h"
#include "batch/journal/recorded_files.h"
#include "batch/outputs/part_text.h"
#include "batch/supervisor/dispatch.h"
#include "batch/supervisor/sweep.h"
#include "batch/supervisor/table.h"
#include "format/folder.h"

#include <stdlib.h>
#include <string.h>

enum { NOTE_MAX_BYTES = 64 << 20 };

/* The note has the job's hash, and then each file's token and path; each of those ends in a NUL. */
static char *note_path(const char *results_dir)
{
    return path_join(results_dir, "outputs");
}

static digest_text file_token(const char *path)
{
    file_stamp stamp;
    stamp_take(path, &stamp);
    digest sum = {stamp_version(&stamp), 0};
    hash_add_text(&sum, path_name(path));
    return digest_hex(sum);
}

static bool note_has(const strbuf *note, const char *path)
{
    digest_text token = file_token(path);
    return memmem(strbuf_text(note), note->size, token.text, sizeof token.text) != NULL;
}

static void add_file(strbuf *out, arena *memory, shard part, const char *path)
{
    path = table_shard_name(memory, part, path);
    strbuf_add(out, path, strlen(path) + 1);
}

void round_once_files(const round_state *r, strbuf *out)
{
    const plan *p = r->job.loaded.plan;
    arena memory = {0};
    strbuf path = {0};
    for (size_t i = 0; !r->job.only_previews && i < p->output_count; i++)
        if (plan_output_is_once(p, &p->outputs[i])) {
            template_expand(&r->job.all_outputs[i].name, "", (plane_label){0}, &path);
            add_file(out, &memory, r->sup->part, path.data);
        }
    for (size_t i = 0; i < p->table_count; i++)
        if (plan_table_is_once(p, &p->tables[i]))
            add_file(out, &memory, r->sup->part, p->tables[i].file);
    strbuf_free(&path);
    arena_free(&memory);
}

typedef struct {
    folder_cache *folders;
    digest first_file;
} search;

static bool is_first_file(void *user, const char *path, plane_label label)
{
    (void)label;
    const search *s = user;
    return digest_equal(path_identity(s->folders, path), s->first_file);
}

static bool is_a_part(const search *s, const char *path, const char *whole)
{
    shard part = shard_of_file(path);
    arena memory = {0};
    bool is =
        part.count && digest_equal(path_identity(s->folders, path),
                                   path_identity(s->folders, shard_file(&memory, part, whole)));
    arena_free(&memory);
    return is;
}

/* An input that the output would replace must be one that an earlier run wrote. */
static jitsvc_status set_aside(round_state *r, const name_template *name, const strbuf *note,
                               jitsvc_error *err)
{
    strbuf first = {0};
    template_expand(name, "", (plane_label){0}, &first);
    search s = {&r->inputs.folders, path_identity(&r->inputs.folders, first.data)};
    jitsvc_status status = JITSVC_OK;
    for (size_t i = 0; i < r->inputs.count && status == JITSVC_OK; i++) {
        batch_input *input = &r->inputs.all[i];
        bool is_output = is_first_file(&s, input->path, (plane_label){0}) ||
                         ((name->axes || name->paged) &&
                          template_find_labels(name, input->path, -1, is_first_file, &s));
        bool is_known = is_output ? r->sup->part.count || note_has(note, input->path)
                                  : is_a_part(&s, input->path, first.data);
        if (is_known && input->found)
            input->state = INPUT_OUTPUT;
        else if (is_output)
            status = error_set(err, JITSVC_ERR_USAGE,
                               "%s: is the result over all the files, and also an input; write "
                               "it elsewhere, or remove it first",
                               input->path);
    }
    strbuf_free(&first);
    return status;
}

static jitsvc_status check_name(const round_state *r, const plan_output *output,
                                const name_template *name, jitsvc_error *err)
{
    if (name->varies)
        return error_at(err, JITSVC_ERR_USAGE, output->at,
                        "'%s' names a file for each input, but %s is one result for them all; "
                        "expected a name such as result.tif",
                        output->file, output->from.text);
    bool is_folder = text_same(path_extension(name->pattern), ".zarr");
    if (r->sup->part.count && (name->axes || name->paged || name->corners || is_folder))
        return error_at(err, JITSVC_ERR_USAGE, output->at,
                        "--shard: '%s' names several files, but merge needs one file from each "
                        "shard; write one file, and split the merged result in a later run",
                        output->file);
    return JITSVC_OK;
}

/* They must not be each other, or what the pipeline reads. */
static jitsvc_status check_files(round_state *r, jitsvc_error *err)
{
    strbuf files = {0};
    digest_map seen = {0};
    folder_cache *folders = &r->inputs.folders;
    for (const char *path = NULL; (path = path_list_next(&r->job_files, path));)
        map_put(&seen, path_identity(folders, path), 0);
    for (size_t i = 0; i < r->job.plan->table_count; i++)
        map_put(&seen, path_identity(folders, r->table_files[i]), 0);
    round_once_files(r, &files);
    jitsvc_status status = JITSVC_OK;
    for (const char *path = NULL; status == JITSVC_OK && (path = path_list_next(&files, path));) {
        if (table_is_stream(path) && r->sup->part.count)
            status = error_set(err, JITSVC_ERR_USAGE,
                               "--shard: a result over all the files cannot go to a stream, "
                               "because merge reads it later; name a file, as with -o FILE.csv");
        else if (!table_is_stream(path) &&
                 (map_put(&seen, path_identity(folders, path), 0) != MAP_MISSING ||
                  (dir_exists(path) && !folder_is_image(path))))
            status = error_set(err, JITSVC_ERR_USAGE,
                               "%s: is a folder, or the pipeline reads or writes it already; "
                               "expected a file of its own for the result over all the files",
                               path);
    }
    const plan *p = r->job.loaded.plan;
    for (size_t i = 0; i < p->table_count && status == JITSVC_OK; i++)
        status = table_check_not_image(p->tables[i].file, "table", err);
    map_free(&seen);
    strbuf_free(&files);
    return status;
}

jitsvc_status round_check_once(round_state *r, jitsvc_error *err)
{
    const plan *p = r->job.loaded.plan;
    if (r->options->in_place)
        return error_set(err, JITSVC_ERR_USAGE,
                         "--in-place: a pipeline that reduces across files could not be resumed "
                         "once it had replaced some; save that result first, and use its file in "
                         "a second run");
    jitsvc_status status = r->sup->part.count ? plan_check_shardable(p, err) : JITSVC_OK;
    strbuf written = {0};
    char *path = r->results_dir ? note_path(r->results_dir) : NULL;
    if (path)
        file_read(path, NOTE_MAX_BYTES, &written, NULL);
    for (size_t i = 0; i < p->output_count && status == JITSVC_OK; i++) {
        if (!plan_output_is_once(p, &p->outputs[i]))
            continue;
        status = check_name(r, &p->outputs[i], &r->job.all_outputs[i].name, err);
        if (status == JITSVC_OK)
            status = set_aside(r, &r->job.all_outputs[i].name, &written, err);
    }
    free(path);
    strbuf_free(&written);
    return status == JITSVC_OK ? check_files(r, err) : status;
}

static jitsvc_status write_note(const round_state *sweep, const batch_input *input,
                                jitsvc_error *err)
{
    strbuf line = {0}, paths = {0}, note = {0};
    record done = {0};
    jitsvc_status status = round_get_record(sweep, input, &line, &done, err);
    if (status == JITSVC_OK)
        record_output_paths(&sweep->job, &done, &paths);
    for (size_t i = 0; i < sweep->job.plan->table_count; i++)
        strbuf_add(&paths, sweep->table_files[i], strlen(sweep->table_files[i]) + 1);
    strbuf_add(&note, digest_hex(sweep->job.whole).text, sizeof(digest_text));
    for (const char *path = NULL; (path = path_list_next(&paths, path));)
        strbuf_printf(&note, "%s%c%s%c", file_token(path).text, '\0', path, '\0');
    char *file = note_path(sweep->job.results_dir);
    if (status == JITSVC_OK)
        status = file_write(file, note.data, note.size, err);
    free(file);
    free(done.outputs);
    strbuf_free(&line);
    strbuf_free(&paths);
    strbuf_free(&note);
    return status;
}

static bool is_up_to_date(const round_state *sweep)
{
    strbuf note = {0};
    char *file = note_path(sweep->job.results_dir);
    bool same = !sweep->options->verify &&
                file_read(file, NOTE_MAX_BYTES, &note, NULL) == JITSVC_OK &&
                strcmp(strbuf_text(&note), digest_hex(sweep->job.whole).text) == 0;
    for (const char *at = note.data, *token; same && (token = path_list_next(&note, at));) {
        at = path_list_next(&note, token);
        same = at && !table_is_stream(at) && strcmp(token, file_token(at).text) == 0;
    }
    free(file);
    strbuf_free(&note);
    return same;
}

static jitsvc_status run_sweep(round_state *r, round_state *sweep, jitsvc_error *err)
{
    size_t first = 0;
    while (r->inputs.all[first].state != INPUT_PENDING)
        first++;
    sweep_add_input(sweep, first);
    batch_ending ending = round_dispatch(sweep, err);
    r->stale = sweep->stale;
    if (ending == BATCH_REFUSED || ending == BATCH_GAVE_UP)
        return JITSVC_ERR_IO;
    if (sweep->counts.done == 0)
        return error_set(err, JITSVC_ERR_IO, "the result over all the files was not written");
    jitsvc_status status = JITSVC_OK;
    for (size_t i = 0; i < sweep->job.plan->table_count && status == JITSVC_OK; i++)
        status = round_write_table(sweep, i, err);
    return status == JITSVC_OK ? write_note(sweep, &sweep->inputs.all[first], err) : status;
}

static part_field field_of(const plan_ref *from, const char *title)
{
    return (part_field){title, from->index, from->output, from->element, .axis = AXIS_NONE};
}

static void describe_output(arena *memory, const plan *p, const plan_output *output,
                            part_notes *notes)
{
    text_list *settings = &notes->settings;
    *PUSH(memory, notes->fields, notes->field_count) = field_of(&output->from, "");
    if (p->keys.native)
        *PUSH(memory, settings->items, settings->count) = "input.range=native";
    for (size_t i = 0; i < output->settings.count; i++)
        *PUSH(memory, settings->items, settings->count) =
            arena_format(memory, "output.%s", output->settings.items[i]);
}

static void describe_table(arena *memory, const plan *p, const plan_table *table, part_notes *notes)
{
    notes->is_table = true;
    for (size_t i = table->first_column; i < table->first_column + table->column_count; i++) {
        const plan_column *column = &p->columns[i];
        part_field *field = PUSH(memory, notes->fields, notes->field_count);
        *field = field_of(&column->from, column->title);
        field->axis = column->kind == COLUMN_AXIS ? column->axis : AXIS_NONE;
        field->optional = column->optional;
    }
}

/* A shard without a sound input has no result, so its file is empty. */
static jitsvc_status write_part(const round_state *r, const char *file, part_notes *notes, tally *t,
                                jitsvc_error *err)
{
    part_text text = {0};
    bool written = t->member_count || (r->options->no_clobber && name_is_taken(file));
    jitsvc_status status = written ? JITSVC_OK : file_write(file, "", 0, err);
    if (status == JITSVC_OK)
        status = part_text_open(file, &text, err);
    seal s = round_seal(r);
    s.content = notes->content = text.hash;
    part_text_close(&text);
    if (status == JITSVC_OK)
        status = part_write(file, notes, t, r->lock.tag, r->options->sync, err);
    return status == JITSVC_OK ? seal_write(file, &s, r->lock.tag, r->options->sync, err) : status;
}

static jitsvc_status write_parts(const round_state *r, tally *t, jitsvc_error *err)
{
    const plan *p = r->job.loaded.plan;
    part_notes shared = {0};
    for (size_t i = 0; i < r->inputs.count; i++)
        if (r->inputs.all[i].state == INPUT_FAILED)
            *PUSH(&t->memory, shared.failures.items, shared.failures.count) =
                r->inputs.all[i].error;
    strbuf files = {0};
    round_once_files(r, &files);
    const char *file = NULL;
    jitsvc_status status = JITSVC_OK;
    for (size_t i = 0; i < p->output_count + p->table_count && status == JITSVC_OK; i++) {
        part_notes notes = shared;
        if (i < p->output_count && plan_output_is_once(p, &p->outputs[i]))
            describe_output(&t->memory, p, &p->outputs[i], &notes);
        else if (i >= p->output_count && plan_table_is_once(p, &p->tables[i - p->output_count]))
            describe_table(&t->memory, p, &p->tables[i - p->output_count], &notes);
        else
            continue;
        file = path_list_next(&files, file);
        status = write_part(r, file, &notes, t, err);
    }
    strbuf_free(&files);
    return status;
}

static jitsvc_status publish_shard(const round_state *r, jitsvc_error *err)
{
    round_state sweep;
    tally t = {0};
    jitsvc_status status = sweep_open(r, 1, &sweep, err);
    if (status == JITSVC_OK && r->counts.pending)
        status = tally_read(r->results_dir, 1, &t, err);
    else if (status == JITSVC_OK)
        tally_open(&t, sweep.job.gathered, sweep.job.recipe);
    if (status == JITSVC_OK)
        status = write_parts(r, &t, err);
    tally_close(&t);
    sweep_close(&sweep);
    return status;
}

jitsvc_status round_write_once(round_state *r, jitsvc_error *err)
{
    jitsvc_status status = JITSVC_OK;
    if (r->counts.pending) {
        round_state sweep;
        status = sweep_open(r, SWEEP_ONCE, &sweep, err);
        if (status == JITSVC_OK && sweep.job.plan->output_count + sweep.job.plan->table_count > 0 &&
            !(r->resume && is_up_to_date(&sweep)))
            status = run_sweep(r, &sweep, err);
        sweep_close(&sweep);
    }
    return status == JITSVC_OK && r->sup->part.count ? publish_shard(r, err) : status;
}
