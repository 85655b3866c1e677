#include "batch/across/part.h"

#include "batch/files/digest_map.h"
#include "batch/files/paths.h"
#include "batch/outputs/cells.h"
#include "batch/outputs/table_writer.h"

#include <stdlib.h>

static const char heading[] = "jitsvc part 1\n";

/* What has been joined so far. */
typedef struct {
    part_notes notes;
    tally sum;
    digest_map owners; /* for each input's name, the index of the file that has it */
    const char *model; /* the first file whose shard had an input */
} joined;

static char *part_path(const char *file)
{
    const char *name = path_name(file);
    return mem_format("%.*s.jitsvc/%s.part", (int)(name - file), file, name);
}

static void texts_wire(wire *w, text_list *list)
{
    list->count = wire_count(w, list->count);
    list->items = wire_room(w, list->items, list->count, sizeof *list->items);
    for (size_t i = 0; i < list->count; i++)
        wire_expect(w, (list->items[i] = wire_text(w, list->items[i])) != NULL);
}

static void notes_wire(wire *w, part_notes *notes)
{
    wire_bytes(w, &notes->content, sizeof notes->content);
    notes->is_table = wire_number(w, notes->is_table);
    notes->field_count = wire_count(w, notes->field_count);
    notes->fields = wire_room(w, notes->fields, notes->field_count, sizeof *notes->fields);
    for (part_field *f = notes->fields; f < notes->fields + notes->field_count; f++) {
        f->title = wire_text(w, f->title);
        f->step_index = (size_t)wire_number(w, (int64_t)f->step_index);
        f->result = (size_t)wire_number(w, (int64_t)f->result);
        f->element = wire_number(w, f->element);
        f->axis = wire_within(w, f->axis, AXIS_NONE, AXIS_COUNT - 1);
        f->optional = wire_number(w, f->optional);
    }
    texts_wire(w, &notes->settings);
    texts_wire(w, &notes->failures);
}

jitsvc_status part_write(const char *file, part_notes *notes, tally *t, const char *tag, bool sync,
                         jitsvc_error *err)
{
    char *path = part_path(file);
    wire w = wire_writer(path, heading, tag);
    notes_wire(&w, notes);
    tally_wire(&w, t);
    jitsvc_status status = wire_close(&w, sync, err);
    free(path);
    return status;
}

bool part_exists(const char *file, digest content)
{
    char *path = part_path(file);
    wire w = wire_reader(path, heading, NULL);
    digest found;
    wire_bytes(&w, &found, sizeof found);
    /* An unreadable part counts as present, or the files would be joined as plain tables. */
    bool exists = wire_is_sound(&w) ? digest_equal(found, content) : file_exists(path);
    wire_close(&w, false, NULL);
    free(path);
    return exists;
}

static jitsvc_status read_part(const char *file, part_notes *notes, tally *t, jitsvc_error *err)
{
    char *path = part_path(file);
    wire w = wire_reader(path, heading, &t->memory);
    notes_wire(&w, notes);
    tally_wire(&w, t);
    jitsvc_status status = wire_close(&w, false, err);
    free(path);
    return status;
}

static bool same_fields(const part_notes *a, const part_notes *b)
{
    bool same = a->field_count == b->field_count && a->is_table == b->is_table;
    for (size_t i = 0; same && i < a->field_count; i++)
        same = a->fields[i].step_index == b->fields[i].step_index &&
               a->fields[i].result == b->fields[i].result;
    return same;
}

/* An input is in one shard, so a second part that has it is from another run. */
static jitsvc_status claim_members(joined *j, const tally *t, text_list files, size_t index,
                                   jitsvc_error *err)
{
    for (const tally_member *m = t->members; m < t->members + t->member_count; m++) {
        digest key = {m->name, m->name};
        size_t owner = map_get(&j->owners, key);
        if (owner != MAP_MISSING && owner != index)
            return error_set(err, JITSVC_ERR_USAGE,
                             "%s and %s: both include an input of the same name, expected "
                             "different shards of one run",
                             files.items[owner], files.items[index]);
        map_put(&j->owners, key, index);
    }
    return JITSVC_OK;
}

static jitsvc_status add_part(joined *j, text_list files, size_t index,
                              const merge_options *request, bool *incomplete, jitsvc_error *err)
{
    const char *file = files.items[index];
    bool is_first = index == 0;
    part_notes notes = {0};
    tally other = {0};
    tally *t = is_first ? &j->sum : &other;
    jitsvc_status status = read_part(file, &notes, t, err);
    if (is_first)
        j->notes = notes;
    if (status == JITSVC_OK &&
        (!digest_equal(t->recipe, j->sum.recipe) || !same_fields(&notes, &j->notes)))
        status = error_set(err, JITSVC_ERR_USAGE, "%s: is a part of another result", file);
    if (status == JITSVC_OK)
        status = claim_members(j, t, files, index, err);
    for (size_t i = 0; i < other.total_count && status == JITSVC_OK; i++) {
        status = total_merge(&j->sum.totals[i], &j->sum.memory, &other.totals[i], err);
        if (status == JITSVC_ERR_SHAPE)
            error_prefix(err,
                         "%s and %s: differ in size or type; remove the mismatched inputs from one "
                         "of these shards, and run it again",
                         j->model, file);
        else if (status != JITSVC_OK)
            error_prefix(err, "%s", file);
    }
    for (size_t i = 0; i < other.member_count; i++)
        *PUSH(NULL, j->sum.members, j->sum.member_count) = other.members[i];
    for (size_t i = 0; i < notes.failures.count && status == JITSVC_OK; i++)
        report_warning(request->warnings, "%s: leaves out %s", request->output,
                       notes.failures.items[i]);
    *incomplete |= notes.failures.count > 0;
    if (!j->model && t->member_count > 0)
        j->model = file;
    tally_close(&other);
    return status;
}

/* Gives `planes` the field's result, and `form` what that is. */
static jitsvc_status finish_field(joined *j, const part_field *field, value_form *form,
                                  strbuf *results, const char **planes, jitsvc_error *err)
{
    for (total *t = j->sum.totals; t < j->sum.totals + j->sum.total_count; t++) {
        if (t->step_index != field->step_index || field->result >= t->result_count)
            continue;
        jitsvc_status status = total_finish(t, j->sum.member_count, results, err);
        *form = total_result_form(t, field->result);
        *planes = results->data + share_offset(t->forms, field->result);
        return status;
    }
    return error_set(err, JITSVC_ERR_FORMAT, "%s: its part is damaged", j->model);
}

/* A column's cells in each row. */
typedef struct {
    strbuf results;
    value_form form;
    const char *planes;
} joined_column;

static void add_cells(strbuf *out, const part_field *field, const joined_column *column,
                      int64_t row)
{
    if (field->axis != AXIS_NONE) {
        strbuf_printf(out, "%lld", field->axis == AXIS_C ? (long long)row : 0);
        return;
    }
    const layout *l = &column->form.layout;
    int64_t plane = row % axes_plane_count(&column->form.stack.axes);
    array cells = {.layout = *l, .data = (char *)column->planes + plane * layout_bytes(l)};
    if (field->element >= 0)
        cells = (array){.layout.type = l->type,
                        .data = (char *)cells.data + field->element * dtype_bytes(l->type)};
    cells_add(out, &cells);
}

/* Row -1 has the titles. */
static void add_row(strbuf *out, const part_notes *notes, const joined_column *columns, int64_t row,
                    int64_t row_count)
{
    const char *gap = "";
    for (size_t c = 0; c < notes->field_count; c++) {
        const part_field *field = &notes->fields[c];
        if (field->optional && (field->axis != AXIS_C || row_count == 1))
            continue;
        strbuf_puts(out, gap);
        gap = ",";
        if (row >= 0)
            add_cells(out, field, &columns[c], row);
        else
            csv_add_titles(out, field->title,
                           field->element < 0 ? layout_count(&columns[c].form.layout) : 1);
    }
    strbuf_puts(out, "\n");
}

static jitsvc_status write_table(joined *j, const char *output, jitsvc_error *err)
{
    jitsvc_status status = table_check_not_image(output, "merged text", err);
    if (status != JITSVC_OK)
        return status;
    const part_notes *notes = &j->notes;
    joined_column *columns = mem_alloc(notes->field_count * sizeof *columns);
    int64_t row_count = 1;
    table_writer out;
    status = table_writer_open(&out, output, NULL, err);
    for (size_t c = 0; c < notes->field_count && status == JITSVC_OK; c++) {
        joined_column *column = &columns[c];
        if (notes->fields[c].axis == AXIS_NONE)
            status = finish_field(j, &notes->fields[c], &column->form, &column->results,
                                  &column->planes, err);
        if (axes_plane_count(&column->form.stack.axes) > row_count)
            row_count = axes_plane_count(&column->form.stack.axes);
    }
    for (int64_t row = -1; row < row_count && status == JITSVC_OK; row++)
        add_row(&out.text, notes, columns, row, row_count);
    for (size_t c = 0; c < notes->field_count; c++)
        strbuf_free(&columns[c].results);
    free(columns);
    return table_writer_close(&out, status, false, err);
}

/* Saves the result by running a pipeline on `model`, one shard's file, which supplies the metadata.
 * A step replaces its pixels with the merged result. */
static jitsvc_status save_value(joined *j, const char *path, const merge_options *request,
                                jitsvc_error *err)
{
    arena *memory = &j->sum.memory;
    const char *const words[] = {arena_take(memory, path_from_here(j->model)),
                                 "-q",
                                 "-s",
                                 "select",
                                 "--set",
                                 arena_format(memory, "select.in=%s", path),
                                 "--state",
                                 "/dev/null",
                                 "-o",
                                 request->output};
    text_list arguments = {0};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        *PUSH(memory, arguments.items, arguments.count) = words[i];
    for (size_t i = 0; i < j->notes.settings.count; i++) {
        *PUSH(memory, arguments.items, arguments.count) = "--set";
        *PUSH(memory, arguments.items, arguments.count) = j->notes.settings.items[i];
    }
    return request->save(request->user, arguments, err);
}

/* The model's metadata already reflects the steps, so they must not be applied again. But it may
 * have a place, or a channel's name, that the other shards did not share. */
static void relate_to_model(arena *memory, value_form *form)
{
    stack_info *stack = &form->stack;
    if (form->place.kind != PLACEMENT_LOST)
        form->place = (placement){0};
    for (axis_id a = 0; a < AXIS_COUNT; a++)
        stack->picked[a] = NULL;
    int64_t count = stack->channel_name_count;
    if (count != axes_size(&stack->axes, AXIS_C) * layout_channels(&form->layout))
        return;
    int64_t *picked = arena_alloc(memory, (size_t)count * sizeof *picked);
    for (int64_t c = 0; c < count; c++) {
        picked[c] = stack->channel_names[c] ? c : -1;
        if (picked[c] < 0)
            stack->picked[AXIS_C] = picked;
    }
}

static jitsvc_status write_output(joined *j, const merge_options *request, jitsvc_error *err)
{
    strbuf results = {0};
    value_form form;
    const char *planes, *folder = NULL;
    jitsvc_status status = finish_field(j, j->notes.fields, &form, &results, &planes, err);
    if (status == JITSVC_OK)
        status = dir_make_temporary(&j->sum.memory, &folder, err);
    if (status == JITSVC_OK) {
        relate_to_model(&j->sum.memory, &form);
        const char *path = sweep_result_path(&j->sum.memory, folder, 0, 0);
        status = saved_write(path, form, planes, NULL, err);
        if (status == JITSVC_OK)
            status = save_value(j, path, request, err);
        dir_remove(folder);
    }
    strbuf_free(&results);
    return status;
}

jitsvc_status parts_join(text_list files, const merge_options *request, bool *incomplete,
                         jitsvc_error *err)
{
    joined j = {0};
    jitsvc_status status = JITSVC_OK;
    for (size_t i = 0; i < files.count && status == JITSVC_OK; i++)
        status = add_part(&j, files, i, request, incomplete, err);
    if (status == JITSVC_OK && (!j.model || j.notes.field_count == 0))
        status =
            error_set(err, JITSVC_ERR_USAGE,
                      "%s: no input succeeded in any of these shards, so there is nothing to merge",
                      request->output);
    if (status == JITSVC_OK)
        status = j.notes.is_table ? write_table(&j, request->output, err)
                                  : write_output(&j, request, err);
    map_free(&j.owners);
    tally_close(&j.sum);
    return status;
}
