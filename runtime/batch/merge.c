/* Joins what shards wrote into what one run would have: rows in order of their paths, under titles
 * that cover every shard's. */
#include "base/text.h"
#include "batch/batch.h"
#include "batch/digest_map.h"
#include "batch/listing.h"
#include "batch/paths.h"
#include "batch/walk.h"

#include <stdlib.h>
#include <string.h>

#define PART_MAX_BYTES ((size_t)1 << 36)
#define NO_COLUMN SIZE_MAX

typedef struct {
    const char *title;
    size_t width; /* above 1: a run of cells titled title[0], title[1], ... */
} column;

typedef struct {
    const char *path;
    strbuf text;
    column *columns; /* of a table */
    size_t column_count, cell_count;
} part_file;

typedef struct {
    const char *key, *start, *end;
    const part_file *part;
    size_t order;
} row;

typedef struct {
    arena memory;
    part_file *parts;
    size_t part_count;
    const part_file *model; /* the first that is not empty */
    row *rows;
    size_t row_count;
} merger;

static bool is_report(const part_file *part)
{
    return *strbuf_text(&part->text) == '{';
}

/* Moves past one CSV cell, up to its comma or line end. NULL where a quote never closes. */
static const char *skip_cell(const char *at)
{
    for (bool quoted = false; quoted || (*at && *at != ',' && *at != '\n' && *at != '\r'); at++) {
        if (!*at)
            return NULL;
        quoted ^= *at == '"';
    }
    return at;
}

static const char *cell_text(arena *a, const char *start, const char *end)
{
    bool quoted = *start == '"';
    char *text = arena_alloc(a, end - start + 1), *to = text;
    for (const char *at = start + quoted; at < end - quoted; at += 1 + (*at == '"'))
        *to++ = *at;
    return text;
}

static const char *skip_line_end(const char *at)
{
    return at + strspn(at, "\r\n");
}

static void add_title(merger *m, part_file *part, const char *title)
{
    column *last = part->column_count ? &part->columns[part->column_count - 1] : NULL;
    const char *bracket = strrchr(title, '[');
    size_t bytes = bracket ? bracket - title : 0;
    /* title[0] alone may be a column as it was asked for, so a run begins at title[1]. */
    if (last && bracket && strncmp(last->title, title, bytes) == 0 &&
        strcmp(last->title + bytes, last->width == 1 ? "[0]" : "") == 0 &&
        strtoull(bracket + 1, NULL, 10) == last->width) {
        last->title = arena_copy(&m->memory, title, bytes);
        last->width++;
    } else {
        *PUSH(&m->memory, part->columns, part->column_count) = (column){title, 1};
    }
    part->cell_count++;
}

static void add_row(merger *m, const part_file *part, const char *key, const char *start,
                    const char *end)
{
    size_t order = m->row_count;
    *PUSH(NULL, m->rows, m->row_count) =
        (row){key + (text_starts_with(key, "./") ? 2 : 0), start, end, part, order};
}

static jitsvc_status refuse_row(const part_file *part, const char *at, const char *expected,
                                jitsvc_error *err)
{
    place where = {part->path, 1};
    for (const char *c = part->text.data; c < at; c++)
        where.line += *c == '\n';
    return error_at(err, JITSVC_ERR_FORMAT, where, "the line is damaged, expected %s", expected);
}

static jitsvc_status read_table(merger *m, part_file *part, jitsvc_error *err)
{
    size_t path_cell = NO_COLUMN;
    for (const char *start = part->text.data, *end; *start; start = skip_line_end(end)) {
        bool is_titles = start == part->text.data;
        const char *key = "";
        size_t cells = 0;
        for (const char *at = start; (end = skip_cell(at)); at = end + 1) {
            const char *text =
                is_titles || cells == path_cell ? cell_text(&m->memory, at, end) : NULL;
            if (is_titles && path_cell == NO_COLUMN && strcmp(text, "path") == 0)
                path_cell = cells;
            if (is_titles)
                add_title(m, part, text);
            else if (text)
                key = text;
            cells++;
            if (*end != ',')
                break;
        }
        if (!end || cells != part->cell_count)
            return refuse_row(part, start, "a cell for each title", err);
        if (!is_titles)
            add_row(m, part, key, start, end);
    }
    return JITSVC_OK;
}

static jitsvc_status read_report(merger *m, const part_file *part, jitsvc_error *err)
{
    static const char opening[] = "{\"input\": \"";
    for (const char *start = part->text.data, *end; *start; start = skip_line_end(end)) {
        end = start + strcspn(start, "\r\n");
        if (!text_starts_with(start, opening) || end[-1] != '}')
            return refuse_row(part, start, "an object that starts with \"input\"", err);
        const char *name = start + strlen(opening), *after = name;
        while (after < end && *after != '"')
            after += 1 + (*after == '\\');
        add_row(m, part, arena_copy(&m->memory, name, after - name), start, end);
    }
    return JITSVC_OK;
}

static bool same_columns(const part_file *a, const part_file *b)
{
    bool same = a->column_count == b->column_count;
    for (size_t c = 0; same && c < a->column_count; c++)
        same = strcmp(a->columns[c].title, b->columns[c].title) == 0;
    return same;
}

static jitsvc_status read_part(merger *m, part_file *part, jitsvc_error *err)
{
    jitsvc_status status = file_read(part->path, PART_MAX_BYTES, &part->text, err);
    if (status != JITSVC_OK || !part->text.size) /* a shard without inputs has an empty report */
        return status;
    if (strlen(part->text.data) != part->text.size)
        return error_set(err, JITSVC_ERR_FORMAT, "%s: is neither a table nor a report", part->path);
    if (!m->model)
        m->model = part;
    if (is_report(part) != is_report(m->model))
        return error_set(err, JITSVC_ERR_USAGE, "%s and %s: a table and a report cannot be joined",
                         m->model->path, part->path);
    status = is_report(part) ? read_report(m, part, err) : read_table(m, part, err);
    if (status == JITSVC_OK && !same_columns(part, m->model))
        return error_set(err, JITSVC_ERR_FORMAT, "%s:1: the columns differ from those of %s",
                         part->path, m->model->path);
    return status;
}

/* The first part that is named as a shard's, or else the last. */
static const char *first_shard_path(const merger *m)
{
    size_t i = 0;
    while (i + 1 < m->part_count && !shard_of_file(m->parts[i].path).count)
        i++;
    return m->parts[i].path;
}

/* A file given twice would repeat its rows, as would parts of two differently cut runs. */
static jitsvc_status check_parts(const merger *m, const char *output, jitsvc_error *err)
{
    const char *first = first_shard_path(m);
    unsigned shard_count = shard_of_file(first).count;
    jitsvc_status status = JITSVC_OK;
    digest_map seen = {0};
    folder_cache folder = {0};
    for (size_t i = 0; i < m->part_count && status == JITSVC_OK; i++) {
        const char *path = m->parts[i].path;
        shard part = shard_of_file(path);
        if (path_same_file(path, output))
            status = error_set(err, JITSVC_ERR_USAGE, "%s: is both a part and the result", output);
        else if (map_put(&seen, path_identity(&folder, path), i) != MAP_MISSING)
            status = error_set(err, JITSVC_ERR_USAGE, "%s: is given twice", path);
        else if (part.count && part.count != shard_count)
            status =
                error_set(err, JITSVC_ERR_USAGE,
                          "%s and %s: are from runs with different numbers of shards", first, path);
    }
    folder_cache_free(&folder);
    map_free(&seen);
    return status;
}

static void warn_of_missing_shards(const merger *m, const char *output, const reporter *warnings)
{
    enum { MAX_LIST_BYTES = 1000 };
    unsigned shard_count = shard_of_file(first_shard_path(m)).count;
    bool *present = mem_alloc(shard_count);
    for (size_t i = 0; shard_count && i < m->part_count; i++) {
        shard part = shard_of_file(m->parts[i].path);
        present[part.index] |= part.count != 0;
    }
    strbuf missing = {0};
    for (unsigned i = 0; i < shard_count && missing.size < MAX_LIST_BYTES; i++)
        if (!present[i])
            strbuf_printf(&missing, "%s%u", missing.size ? ", " : "", i);
    if (missing.size)
        report_warning(warnings, "%s: is incomplete: of %u shards, these are missing: %s", output,
                       shard_count, missing.data);
    strbuf_free(&missing);
    free(present);
}

static int compare_rows(const void *first, const void *second)
{
    const row *a = first, *b = second;
    int order = strcmp(a->key, b->key);
    return order ? order : a->order < b->order ? -1 : 1;
}

/* Of sorted rows. An input is in one shard, so a second part that has it is from another run. */
static jitsvc_status check_no_repeats(const merger *m, jitsvc_error *err)
{
    for (size_t i = 1; i < m->row_count; i++) {
        const row *before = &m->rows[i - 1], *r = &m->rows[i];
        /* A report spells alike all bytes that are not UTF-8. */
        bool named = *r->key && !strstr(r->key, "\\ufffd");
        if (r->part != before->part && named && strcmp(r->key, before->key) == 0)
            return error_set(err, JITSVC_ERR_USAGE,
                             "%s and %s: both have %s, expected the parts of one run",
                             before->part->path, r->part->path, r->key);
    }
    return JITSVC_OK;
}

static size_t *widest_columns(merger *m)
{
    size_t *widths = arena_alloc(&m->memory, m->model->column_count * sizeof *widths);
    for (const part_file *part = m->parts; part < m->parts + m->part_count; part++)
        for (size_t c = 0; c < part->column_count; c++)
            if (part->columns[c].width > widths[c])
                widths[c] = part->columns[c].width;
    return widths;
}

static void write_cells(strbuf *out, const row *r, const size_t *widths)
{
    const char *at = r->start;
    for (size_t c = 0; c < r->part->column_count; c++) {
        for (size_t i = 0; i < widths[c]; i++) {
            strbuf_puts(out, c || i ? "," : "");
            if (i < r->part->columns[c].width) {
                const char *end = skip_cell(at);
                strbuf_add(out, at, end - at);
                at = end + 1;
            }
        }
    }
}

static jitsvc_status write_merged(merger *m, const char *output, jitsvc_error *err)
{
    listing out;
    jitsvc_status status = listing_open(&out, output, NULL, err);
    const size_t *widths = m->model && !is_report(m->model) ? widest_columns(m) : NULL;
    for (size_t c = 0; widths && c < m->model->column_count; c++) {
        csv_add_titles(&out.text, m->model->columns[c].title, widths[c]);
        strbuf_puts(&out.text, c + 1 < m->model->column_count ? "," : "\n");
    }
    for (size_t i = 0; i < m->row_count && status == JITSVC_OK; i++) {
        const row *r = &m->rows[i];
        if (widths)
            write_cells(&out.text, r, widths);
        else
            strbuf_add(&out.text, r->start, r->end - r->start);
        strbuf_puts(&out.text, "\n");
        status = listing_flush(&out, err);
    }
    return listing_close(&out, status, false, err);
}

static void add_part(merger *m, const char *path)
{
    PUSH(&m->memory, m->parts, m->part_count)->path = arena_string(&m->memory, path);
}

static void add_found_part(void *m, const walk_entry *entry)
{
    add_part(m, entry->path);
}

static int compare_parts(const void *a, const void *b)
{
    return strverscmp(((const part_file *)a)->path, ((const part_file *)b)->path);
}

/* A glob that matches nothing stays as it is, for the error to name. */
static void add_argument(merger *m, const char *path)
{
    size_t first = m->part_count;
    if (walk_has_wildcard(path) && !file_exists(path)) {
        size_t fixed = walk_fixed_bytes(path, 0);
        walk(arena_copy(&m->memory, path, fixed), path + fixed, &(walk_visitor){add_found_part, m});
    }
    if (m->part_count == first)
        add_part(m, path);
    qsort(m->parts + first, m->part_count - first, sizeof *m->parts, compare_parts);
}

jitsvc_status batch_merge(const char *const *paths, size_t count, const char *output,
                          const reporter *warnings, jitsvc_error *err)
{
    if (!count || !output)
        return error_set(err, JITSVC_ERR_USAGE, "expected: jitsvc merge FILE... -o FILE");
    if (dir_exists(output) || !*path_name(output))
        return error_set(err, JITSVC_ERR_USAGE, "-o %s: is a folder, expected a file", output);
    merger m = {0};
    for (size_t i = 0; i < count; i++)
        add_argument(&m, paths[i]);
    jitsvc_status status = check_parts(&m, output, err);
    for (size_t i = 0; i < m.part_count && status == JITSVC_OK; i++)
        status = read_part(&m, &m.parts[i], err);
    if (status == JITSVC_OK && m.row_count) {
        qsort(m.rows, m.row_count, sizeof *m.rows, compare_rows);
        status = check_no_repeats(&m, err);
    }
    if (status == JITSVC_OK)
        status = write_merged(&m, output, err);
    if (status == JITSVC_OK)
        warn_of_missing_shards(&m, output, warnings);
    for (size_t i = 0; i < m.part_count; i++)
        strbuf_free(&m.parts[i].text);
    free(m.rows);
    arena_free(&m.memory);
    return status;
}
