#include "batch/outputs/table_writer.h"

#include "base/text.h"
#include "batch/journal/record.h"
#include "format/format.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { FLUSH_BYTES = 64 << 10 };

static int standard_stream(const char *path)
{
    if (strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0)
        return STDOUT_FILENO;
    return strcmp(path, "/dev/stderr") == 0 ? STDERR_FILENO : -1;
}

bool table_is_stream(const char *path)
{
    struct stat info;
    return standard_stream(path) >= 0 || text_starts_with(path, "/dev/fd/") ||
           (stat(path, &info) == 0 && !S_ISREG(info.st_mode) && !S_ISDIR(info.st_mode));
}

jitsvc_status table_check_not_image(const char *path, const char *what, jitsvc_error *err)
{
    if (!path || table_is_stream(path) || !file_starts_like_image(path))
        return JITSVC_OK;
    return error_set(err, JITSVC_ERR_USAGE,
                     "%s: is an image, which the %s would overwrite; expected another name", path,
                     what);
}

const char *table_shard_name(arena *a, shard part, const char *path)
{
    return !path || table_is_stream(path) ? path : shard_file(a, part, path);
}

jitsvc_status table_writer_open(table_writer *out, const char *path, const char *tag,
                                jitsvc_error *err)
{
    *out = (table_writer){.path = path, .fd = -1, .tag = tag};
    if (!table_is_stream(path)) {
        jitsvc_status status = staged_open(&out->file, path, tag, err);
        out->fd = status == JITSVC_OK ? out->file.fd : -1;
        return status;
    }
    int standard = standard_stream(path);
    out->fd = standard >= 0 ? fcntl(standard, F_DUPFD_CLOEXEC, 0)
                            : open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
    return out->fd >= 0 ? JITSVC_OK : error_errno(err, "%s: cannot write", path);
}

static jitsvc_status write_text(table_writer *l, jitsvc_error *err)
{
    if (l->hash)
        file_hash_add(l->hash, l->written_bytes, strbuf_text(&l->text), l->text.size);
    l->written_bytes += l->text.size;
    for (size_t done = 0; done < l->text.size;) {
        ssize_t put = write(l->fd, l->text.data + done, l->text.size - done);
        if (put < 0 && errno != EINTR)
            return error_errno(err, "%s: cannot write", l->path);
        done += put > 0 ? put : 0;
    }
    strbuf_truncate(&l->text, 0);
    return JITSVC_OK;
}

jitsvc_status table_writer_flush(table_writer *l, jitsvc_error *err)
{
    return l->text.size < FLUSH_BYTES || !l->path ? JITSVC_OK : write_text(l, err);
}

/* A file that may not be replaced is as good as written if it has the same bytes. */
static jitsvc_status check_same_content(const staged_file *file, jitsvc_error *err)
{
    file_stamp made;
    if (stamp_take(file->temporary_path, &made))
        stamp_add_hash(&made, file->fd);
    return made.hashed && stamp_holds(file->path, &made, true) ? JITSVC_OK
                                                               : error_kept(err, file->path);
}

jitsvc_status table_writer_close(table_writer *l, jitsvc_status status, bool sync,
                                 jitsvc_error *err)
{
    if (status == JITSVC_OK)
        status = write_text(l, err);
    if (!l->file.path && l->fd >= 0)
        close(l->fd);
    bool kept = l->file.path && l->file.keeps_existing && name_is_taken(l->path);
    if (kept && status == JITSVC_OK)
        status = check_same_content(&l->file, err);
    /* The seal goes first, so that a kill between the two leaves no new file without one. */
    l->seal.content = file_hash_end(l->hash);
    jitsvc_error why;
    if (l->hash && status == JITSVC_OK &&
        seal_write(l->path, &l->seal, l->tag, sync, &why) != JITSVC_OK)
        report_warning(l->warnings, "%s; merge cannot check %s", why.message, l->path);
    if (l->file.path && !kept && status == JITSVC_OK)
        status = staged_commit(&l->file, sync, err);
    staged_abort(&l->file);
    strbuf_free(&l->text);
    return status;
}

void csv_add_cell(strbuf *out, const char *text)
{
    /* Spreadsheets in some countries also split at semicolons and tabs. */
    const char *quote = strpbrk(text, ",\"\r\n;\t") ? "\"" : "";
    strbuf_puts(out, quote);
    for (; *text; text++) {
        strbuf_add(out, text, 1);
        strbuf_puts(out, *text == '"' ? quote : "");
    }
    strbuf_puts(out, quote);
}

void csv_add_titles(strbuf *out, const char *title, size_t width)
{
    if (width <= 1)
        csv_add_cell(out, title);
    for (size_t i = 0; width > 1 && i < width; i++) {
        char *cell = mem_format("%s[%zu]", title, i);
        strbuf_puts(out, i ? "," : "");
        csv_add_cell(out, cell);
        free(cell);
    }
}
