#include "backend/cuda/compiler_output.h"

#include "backend/common.h"
#include "base/hash.h"
#include "base/memory.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_ERRORS = 8, MAX_DETAILS = 4 };

/* In "file(12): text", cuts the line after the file and the number, and returns the text. */
static char *split_place(char *line, char **number)
{
    for (char *open = line; (open = strchr(open, '(')); open++) {
        size_t digits = strspn(open + 1, "0123456789");
        if (digits > 0 && text_starts_with(open + 1 + digits, "): ")) {
            *open = open[1 + digits] = '\0';
            *number = open + 1;
            return open + 1 + digits + 3;
        }
    }
    return NULL;
}

static void add_line(strbuf *out, const char *text)
{
    strbuf_printf(out, "%s%s", out->size > 0 ? "\n" : "", text);
}

/* After an error come details, indented deeply, and the source line with a caret under it. */
void nvrtc_log_errors(const char *log, strbuf *out)
{
    char *lines = mem_string(log);
    int errors = 0, details_wanted = 0;
    for (char *rest = lines, *line; (line = strsep(&rest, "\n")) && errors <= MAX_ERRORS;) {
        const char *next = rest ? rest + strspn(rest, " \t") : "";
        if (text_starts_with(next, "^")) {
            strsep(&rest, "\n");
            continue;
        }
        char *number, *text = *line == ' ' ? NULL : split_place(line, &number);
        if (text &&
            (text_starts_with(text, "error") || text_starts_with(text, "catastrophic error"))) {
            if (++errors > MAX_ERRORS)
                break;
            add_line(out, line);
            strbuf_printf(out, ":%s: %s", number, strstr(text, "error"));
            details_wanted = MAX_DETAILS;
        } else if (*line == '\0') {
            details_wanted = 0;
        } else if (*line == ' ' && !strstr(line, "__nv_nvrtc_builtin") && details_wanted-- > 0) {
            strbuf_printf(out, "\n    %s", line + strspn(line, " "));
        } else if (text && text_starts_with(text, "note") &&
                   !text_starts_with(line, "__nv_nvrtc_builtin") && details_wanted-- > 0) {
            strbuf_printf(out, "\n%s:%s: note%s", line, number, strchrnul(text, ':'));
        }
    }
    free(lines);
}

void linker_log_errors(const char *log, strbuf *out)
{
    char *lines = mem_string(log);
    for (char *rest = lines, *line; (line = strsep(&rest, "\n"));)
        if (*line && !text_starts_with(line, "Info:") && !strstr(strbuf_text(out), line))
            add_line(out, line);
    free(lines);
}

/* A declaration is directives and numbers, a function's result in brackets, and then the name. */
static const char *declared_name(const char *at, size_t *length)
{
    for (;; at += strcspn(at, " \t\n(")) {
        at += strspn(at, " \t\n");
        if (*at == '(')
            at = strchrnul(at, ')');
        else if (*at != '.' && !(*at >= '0' && *at <= '9'))
            break;
    }
    *length = strcspn(at, " \t\n([;=");
    return at;
}

static bool is_supplied(const char *name, size_t length, bool external, bool defined)
{
    static const char library[] = " vprintf malloc free ";
    /* "_Z", a length, a name, and its parameters */
    if (text_starts_with(name, "_Z") && !external) {
        char *plain;
        size_t plain_length = strtoul(name + 2, &plain, 10);
        name = plain;
        length = plain_length < length ? plain_length : 0;
    }
    if (*name == '$' || (text_starts_with(name, "__") && (!external || !defined)))
        return !text_starts_with(name, "__nv_static");
    return external ? !defined && word_listed(library, name, length)
                    : word_listed(builtin_names, name, length);
}

static void list_declaration(const char *line, strbuf *out)
{
    bool undefined = text_starts_with(line, ".extern");
    bool external = undefined || text_starts_with(line, ".visible") ||
                    text_starts_with(line, ".weak") || text_starts_with(line, ".common");
    const char *kind = external ? line + strcspn(line, " \t") : line;
    kind += strspn(kind, " \t");
    bool function = text_starts_with(kind, ".func") || text_starts_with(kind, ".entry");
    bool shared = text_starts_with(kind, ".shared");
    if (!function && !text_starts_with(kind, ".global") && !text_starts_with(kind, ".const") &&
        (!shared || undefined))
        return;
    size_t length;
    const char *name = declared_name(kind, &length);
    if (length == 0 || is_supplied(name, length, external, !undefined))
        return;
    const char *letters = undefined ? "UU" : function ? "fF" : "vV";
    char *entry = mem_format("%c %.*s\n", letters[external], (int)length, name);
    if (!strstr(strbuf_text(out), entry)) /* a function may be declared before it is defined */
        strbuf_puts(out, entry);
    free(entry);
}

/* What is inside a function is indented. */
void ptx_list_symbols(const char *ptx, strbuf *out)
{
    for (const char *line = ptx; (line = strstr(line, "\n."));)
        list_declaration(++line, out);
}

void ptx_pin_rounding(const char *ptx, strbuf *out)
{
    static const char loose[] = " add.f32 sub.f32 mul.f32 add.f64 sub.f64 mul.f64 ";
    while (*ptx) {
        size_t length = strcspn(ptx, " \t\n"), gap = strspn(ptx + length, " \t\n");
        if (word_listed(loose, ptx, length))
            strbuf_printf(out, "%.3s.rn%.*s", ptx, (int)(length + gap) - 3, ptx + 3);
        else
            strbuf_add(out, ptx, length + gap);
        ptx += length + gap;
    }
}

/* The `asm` closes the function that it stands in, and opens another for the compiler to close. */
void ptx_as_source(const char *ptx, strbuf *out)
{
    static const char strong[] = "\n.visible .const ";
    digest_text tag = digest_hex(hash_bytes(ptx, strlen(ptx)));
    const char *header = strstr(ptx, "\n.address_size");
    ptx = header ? strchrnul(header + 1, '\n') : ptx;
    strbuf_printf(out,
                  "extern \"C\" __device__ void jitsvc_part_%s() { asm volatile(R\"%.16s(ret;\n}",
                  tag.text, tag.text);
    for (const char *found; (found = strstr(ptx, strong)); ptx = found + strlen(strong)) {
        strbuf_add(out, ptx, (size_t)(found - ptx));
        strbuf_puts(out, "\n.weak .const ");
    }
    strbuf_puts(out, ptx);
    strbuf_printf(out, "\n.func jitsvc_end_of_part()\n{)%.16s\"); }\n", tag.text);
}
