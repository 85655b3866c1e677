/* Joins what shards wrote into what one run would have: rows in order of their paths, under titles
 * that cover every shard's. */
#include "base/text.h"
#include "batch/across/part.h"
#include "batch/batch.h"
#include "batch/files/digest_map.h"
#include "batch/files/folder_cache.h"
#include "batch/files/paths.h"
#include "batch/files/walk.h"
#include "batch/outputs/merge_parts.h"
#include "batch/outputs/table_writer.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* A shard without inputs has an empty report, but its table still has titles. */
static jitsvc_status check_one_run(const merger *m, jitsvc_error *err)
{
    const part_file *sealed = NULL;
    for (const part_file *part = m->parts; part < m->parts + m->part_count; part++) {
        bool is_table = m->model ? !part_is_report(m->model)
                                 : strcasecmp(path_extension(part->path), ".csv") == 0;
        if (is_table && !part->text.size && !part->is_reduction)
            return error_set(err, JITSVC_ERR_FORMAT,
                             "%s: is empty, expected at least a line of titles; run that shard "
                             "again with --resume",
                             part->path);
        if (sealed && part->sealed && !digest_equal(part->seal.recipe, sealed->seal.recipe)) {
            bool older = part->seal.began_ns < sealed->seal.began_ns;
            return error_set(err, JITSVC_ERR_USAGE,
                             "%s: was made with different steps, parameters or plugins from the "
                             "newer %s; run its shard again",
                             (older ? part : sealed)->path, (older ? sealed : part)->path);
        }
        sealed = part->sealed ? part : sealed;
    }
    return JITSVC_OK;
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

static bool warn_of_missing_shards(const merger *m, const char *output, const reporter *warnings)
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
    bool any = missing.size != 0;
    strbuf_free(&missing);
    free(present);
    return any;
}

static void warn_of_doubtful_parts(const merger *m, const reporter *warnings)
{
    bool any_sealed = false;
    for (size_t i = 0; i < m->part_count; i++)
        any_sealed |= m->parts[i].sealed;
    for (const part_file *part = m->parts; part < m->parts + m->part_count; part++) {
        if (!part->sealed && !part->text.size)
            report_warning(warnings, "%s: is empty, which is right only if its shard had no inputs",
                           part->path);
        else if (!part->sealed && any_sealed && shard_of_file(part->path).count)
            report_warning(warnings,
                           "%s: has no seal (a shard's record of the file, in .jitsvc) although "
                           "others do, so it may be from another run",
                           part->path);
        else if (part->seal.failed_count && !part_is_report(part) && !part->is_reduction)
            report_warning(warnings, "%s: has no rows for %" PRIu64 " of its inputs, which failed",
                           part->path, part->seal.failed_count);
    }
}

/* The shards' shares must add up to the batch as the latest of them listed it. */
static bool warn_of_other_inputs(const merger *m, const char *output, const reporter *warnings)
{
    const part_file *latest = m->parts;
    uint64_t shares = 0;
    for (const part_file *part = m->parts; part < m->parts + m->part_count; part++) {
        if (!part->sealed)
            return false;
        shares += part->seal.share;
        latest = part->seal.began_ns > latest->seal.began_ns ? part : latest;
    }
    if (shares == latest->seal.batch || m->part_count != shard_of_file(latest->path).count)
        return false;
    report_warning(warnings,
                   "%s: is out of date: inputs were added or removed before %s was made; run the "
                   "other shards again with --resume",
                   output, latest->path);
    return true;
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
        /* Reports of release 0.1.0 write every byte that is not UTF-8 as U+FFFD. */
        bool named = *r->key && !strstr(r->key, "\uFFFD");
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

/* Returns the row's end. */
static const char *write_cells(strbuf *out, const part_file *part, const char *at,
                               const size_t *widths)
{
    const char *end = at;
    for (size_t c = 0; c < part->column_count; c++) {
        for (size_t i = 0; i < widths[c]; i++) {
            if (c || i)
                *strbuf_extend(out, 1) = ',';
            if (part->columns[c].width == 0)
                *strbuf_extend(out, 1) = '0';
            if (i < part->columns[c].width) {
                end = csv_skip_cell(at);
                strbuf_add(out, at, end - at);
                at = end + 1;
            }
        }
    }
    return end;
}

static void forget_parts(merger *m)
{
    for (size_t i = 0; i < m->part_count; i++)
        part_text_forget(&m->parts[i].text);
}

static jitsvc_status write_merged(merger *m, const char *output, jitsvc_error *err)
{
    jitsvc_status status = table_check_not_image(output, "merged text", err);
    if (status != JITSVC_OK)
        return status;
    table_writer out;
    status = table_writer_open(&out, output, NULL, err);
    const size_t *widths = m->model && !part_is_report(m->model) ? widest_columns(m) : NULL;
    for (size_t c = 0; widths && c < m->model->column_count; c++) {
        strbuf_puts(&out.text, c && widths[c] ? "," : "");
        if (widths[c])
            csv_add_titles(&out.text, m->model->columns[c].title, widths[c]);
    }
    strbuf_puts(&out.text, widths ? "\n" : "");
    uint64_t forgotten_at = 0;
    for (const row *r = m->rows; r < m->rows + m->row_count && status == JITSVC_OK; r++)
        for (const char *at = r->start, *end = r->end; at < r->end && status == JITSVC_OK;
             at = csv_skip_line_end(end)) {
            if (widths)
                end = write_cells(&out.text, r->part, at, widths);
            else
                strbuf_add(&out.text, at, end - at);
            *strbuf_extend(&out.text, 1) = '\n';
            status = table_writer_flush(&out, err);
            if (out.written_bytes > forgotten_at + PART_WINDOW_BYTES) {
                forget_parts(m);
                forgotten_at = out.written_bytes;
            }
        }
    return table_writer_close(&out, status, false, err);
}

static jitsvc_status join_reductions(merger *m, const merge_options *options, bool *incomplete,
                                     jitsvc_error *err)
{
    text_list files = {0};
    for (size_t i = 0; i < m->part_count; i++)
        *PUSH(&m->memory, files.items, files.count) = m->parts[i].path;
    return parts_join(files, options, incomplete, err);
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

jitsvc_status batch_merge(const char *const *paths, size_t count, const merge_options *options,
                          bool *incomplete, jitsvc_error *err)
{
    const char *output = options->output;
    const reporter *warnings = options->warnings;
    if (!count || !output)
        return error_set(err, JITSVC_ERR_USAGE, "expected: jitsvc merge FILE... -o FILE");
    if (dir_exists(output) || !*path_name(output))
        return error_set(err, JITSVC_ERR_USAGE, "-o %s: is a folder, expected a file", output);
    merger m = {0};
    for (size_t i = 0; i < count; i++)
        add_argument(&m, paths[i]);
    jitsvc_status status = check_parts(&m, output, err);
    for (size_t i = 0; i < m.part_count && status == JITSVC_OK; i++)
        status = part_read(&m, &m.parts[i], err);
    if (status == JITSVC_OK)
        status = check_one_run(&m, err);
    if (status == JITSVC_OK && m.row_count) {
        qsort(m.rows, m.row_count, sizeof *m.rows, compare_rows);
        status = check_no_repeats(&m, err);
    }
    if (status == JITSVC_OK)
        status = m.parts->is_reduction ? join_reductions(&m, options, incomplete, err)
                                       : write_merged(&m, output, err);
    if (status == JITSVC_OK) {
        warn_of_doubtful_parts(&m, warnings);
        *incomplete |= warn_of_missing_shards(&m, output, warnings) ||
                       warn_of_other_inputs(&m, output, warnings);
    }
    for (size_t i = 0; i < m.part_count; i++)
        part_text_close(&m.parts[i].text);
    free(m.rows);
    arena_free(&m.memory);
    return status;
}
