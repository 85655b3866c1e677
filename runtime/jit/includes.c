#include "jit/includes.h"

#include "backend/toolchain.h"
#include "base/file.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_INCLUDE_DEPTH = 64, MAX_FILES = 4096 };

typedef struct {
    const char *real_path, *label, *text;
    size_t file;
    int depth;
} local_file;

typedef struct {
    arena *memory;
    plugin_files *out;
    strbuf *paths;
    const char *dir;
    local_file *locals;
    size_t local_count;
    const token **defines; /* the names of macros that stand for a header */
    size_t define_count;
} gatherer;

void includes_add_line_mark(strbuf *out, int line, const char *label)
{
    strbuf_printf(out, "#line %d \"", line > 0 ? line : 1);
    for (const unsigned char *c = (const unsigned char *)label; *c; c++)
        strbuf_printf(out, *c < ' ' || *c == '"' || *c == '\\' ? "\\%03o" : "%c", *c);
    strbuf_puts(out, "\"\n");
}

static size_t add_file(gatherer *g, const char *text)
{
    const char *name = arena_format(g->memory, "jitsvc_file%zu.h", g->out->file_count);
    *PUSH(g->memory, g->out->files, g->out->file_count) = (source_file){name, text};
    return g->out->file_count - 1;
}

static const char *path_of(gatherer *g, const char *label)
{
    return arena_take(g->memory, path_join(g->dir, label));
}

static void note_path(gatherer *g, const char *path)
{
    if (g->paths)
        strbuf_add(g->paths, path, strlen(path) + 1);
}

/* The file's place in the list, where it is added on first sight. */
static jitsvc_status find_local(gatherer *g, const char *label, const char *text, int depth,
                                size_t *file, jitsvc_error *err)
{
    const char *path = path_of(g, label);
    const char *real_path = text ? "" : arena_take(g->memory, realpath(path, NULL));
    for (size_t i = 0; i < g->local_count; i++)
        if (strcmp(g->locals[i].real_path, real_path) == 0) {
            *file = g->locals[i].file;
            return JITSVC_OK;
        }
    if (depth > MAX_INCLUDE_DEPTH || g->out->file_count > MAX_FILES)
        return error_set(err, JITSVC_ERR_PLUGIN,
                         "%s: past the limit of %d headers, nested %d deep, in one plugin", path,
                         MAX_FILES, MAX_INCLUDE_DEPTH);
    if (!text) {
        note_path(g, path);
        strbuf read = {0};
        jitsvc_status status = text_read(path, &read, err);
        text = arena_take(g->memory, read.data);
        if (status != JITSVC_OK)
            return error_set(err, JITSVC_ERR_PLUGIN, "%s", err ? err->message : "");
    }
    *file = add_file(g, "");
    *PUSH(g->memory, g->locals, g->local_count) =
        (local_file){real_path, label, text, *file, depth};
    *PUSH(g->memory, g->out->labels.items, g->out->labels.count) = label;
    return JITSVC_OK;
}

static bool is_embedded(const char *name)
{
    return strncmp(name, "jitsvc/", 7) == 0 && embedded_find(name);
}

static bool is_cuda_header(const char *name)
{
    static const char *const starts[] = {"cuda",  "cub/",    "cooperative_groups", "curand",
                                         "mma.h", "thrust/", "texture_",           "surface_"};
    for (size_t i = 0; i < COUNT_OF(starts); i++)
        if (strncmp(name, starts[i], strlen(starts[i])) == 0)
            return true;
    return false;
}

/* A header that is not local becomes a stand-in, which fails where the #include stood if it is
 * reached and this back end lacks the header. */
static size_t add_stand_in(gatherer *g, const char *name, const char *label, int line)
{
    strbuf text = {0};
    bool plain = name && *name && !strpbrk(name, "\"<>\\");
    if (plain && toolchain_supplies_header(name))
        return add_file(g, "");
    if (plain && (is_embedded(name) || is_cuda_header(name))) {
        *PUSH(g->memory, g->out->hoisted.items, g->out->hoisted.count) = name;
        if (is_embedded(name))
            return add_file(g, "");
        strbuf_puts(&text, "#if JITSVC_CPU\n");
        includes_add_line_mark(&text, line, label);
        strbuf_printf(&text,
                      "#error \"<%s> makes this plugin GPU-only: say backends = cuda in its "
                      "manifest, or include it under JITSVC_CUDA\"\n#elif !__has_include(<%s>)\n",
                      name, name);
    } else {
        strbuf_puts(&text, "#if 1\n");
    }
    includes_add_line_mark(&text, line, label);
    strbuf_printf(&text,
                  "#error \"cannot find %s: a plugin may include local files, the C headers and "
                  "CUDA's\"\n#endif\n",
                  plain ? name : "this header");
    return add_file(g, arena_take(g->memory, text.data));
}

/* What an #include names, directly or through `#define NAME "file"`; NULL if neither. */
static const char *header_name(gatherer *g, const token *operand)
{
    for (size_t i = g->define_count; i-- > 0 && operand->kind == TOKEN_NAME;)
        if (g->defines[i]->length == operand->length &&
            memcmp(g->defines[i]->text, operand->text, operand->length) == 0)
            operand = g->defines[i] + 1;
    if (operand->kind != TOKEN_STRING || operand->length < 2)
        return NULL;
    return arena_copy(g->memory, operand->text + 1, operand->length - 2);
}

static jitsvc_status resolve_include(gatherer *g, const local_file *from, const token *operand,
                                     size_t *file, jitsvc_error *err)
{
    const char *name = header_name(g, operand);
    bool known = name && (toolchain_supplies_header(name) || is_embedded(name));
    const char *beside[] = {arena_take(g->memory, path_dir(from->label)), "."};
    for (size_t i = 0; name && !(known && *operand->text == '<') && i < COUNT_OF(beside); i++) {
        const char *label = arena_take(g->memory, path_join(beside[i], name));
        if (file_exists(path_of(g, label)))
            return find_local(g, label, NULL, from->depth + 1, file, err);
        if (i == 0 && !known && !is_cuda_header(name))
            note_path(g, path_of(g, label));
    }
    *file = add_stand_in(g, name, from->label, operand->line);
    return JITSVC_OK;
}

static jitsvc_status rewrite(gatherer *g, local_file local, jitsvc_error *err)
{
    const token *tokens = lex(g->memory, local.text);
    outline_add(g->memory, &g->out->outline, tokens, path_of(g, local.label));
    strbuf text = {0};
    includes_add_line_mark(&text, 1, local.label);
    const char *copied_to = local.text;
    jitsvc_status status = JITSVC_OK;
    for (const token *t = tokens; t->kind != TOKEN_END && status == JITSVC_OK; t++) {
        if (!t->starts_directive || !t[1].in_directive || !t[2].in_directive ||
            t[2].starts_directive)
            continue;
        if (token_is(t + 1, "define") && t[3].kind == TOKEN_STRING && t[3].in_directive)
            *PUSH(g->memory, g->defines, g->define_count) = t + 2;
        if (!token_is(t + 1, "include"))
            continue;
        size_t file = 0;
        status = resolve_include(g, &local, t + 2, &file, err);
        strbuf_add(&text, copied_to, (size_t)(t[2].text - copied_to));
        strbuf_printf(&text, " \"%s\"", g->out->files[file].name);
        copied_to = t[2].text + t[2].length;
    }
    strbuf_printf(&text, "%s\n", copied_to);
    g->out->files[local.file].text = arena_take(g->memory, text.data);
    return status;
}

jitsvc_status includes_gather(arena *memory, const plugin *p, plugin_files *out, strbuf *paths,
                              jitsvc_error *err)
{
    *out = (plugin_files){0};
    if (!p->source_path)
        return JITSVC_OK;
    gatherer g = {.memory = memory, .out = out, .paths = paths};
    g.dir = arena_take(memory, path_dir(p->source_path));
    size_t first;
    jitsvc_status status =
        find_local(&g, path_name(p->source_path), p->source_text, 0, &first, err);
    for (size_t i = 0; i < g.local_count && status == JITSVC_OK; i++)
        status = rewrite(&g, g.locals[i], err);
    outline_finish(&out->outline);
    return status;
}
