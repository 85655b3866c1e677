/* Follows #include lines without running the preprocessor. Each file is split into tokens, and
 * every local header that it might include, under any #if, joins a list of files that are read in
 * turn. Each #include is rewritten to name the copy. Other headers are moved ahead of the plugin's
 * namespace (hoist.h). If an #include named a macro whose definition was found only later, the pass
 * is repeated, as it is once host code has been blanked (host_code.h). */
#include "jit/includes.h"

#include "backend/toolchain.h"
#include "base/file.h"
#include "base/text.h"
#include "jit/hoist.h"
#include "jit/host_code.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_INCLUDE_DEPTH = 64, MAX_FILES = 4096, REWRITE_SLACK_BYTES = 8192 };

typedef struct {
    const char *real_path, *label, *text;
    size_t file;
    int depth;
    conditions *under; /* the conditions of its #include; none if it has several */
} local_file;

/* An #include that names a macro. */
typedef struct {
    const token *macro;
    bool resolved;
} macro_use;

typedef struct {
    const token **names; /* each is followed by its value */
    size_t count;
} define_list;

/* The texts that have been read, which outlast a pass. */
typedef struct {
    local_file *items;
    size_t count;
} text_store;

typedef struct {
    arena *memory;
    text_store *texts;
    plugin_files *out;
    strbuf *paths;
    const char *dir;
    text_list search; /* where to look after the including file's folder, as labels */
    local_file *locals;
    size_t local_count;
    define_list *defines;
    macro_use *uses;
    size_t use_count;
    hoisted_header *hoisted;
    size_t hoisted_count;
    conditions under; /* at the line being rewritten */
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
            *g->locals[i].under = (conditions){0};
            return JITSVC_OK;
        }
    if (depth > MAX_INCLUDE_DEPTH || g->out->file_count > MAX_FILES)
        return error_set(err, JITSVC_ERR_PLUGIN,
                         "%s: past the limit of %d headers, nested %d deep, in one plugin", path,
                         MAX_FILES, MAX_INCLUDE_DEPTH);
    const char *stored = NULL;
    for (size_t i = 0; i < g->texts->count; i++)
        if (strcmp(g->texts->items[i].real_path, real_path) == 0)
            stored = g->texts->items[i].text;
    if (stored || text) {
        text = stored ? stored : arena_string(g->memory, text);
    } else {
        note_path(g, path);
        strbuf read = {0};
        jitsvc_status status = text_read(path, &read, err);
        if (status == JITSVC_ERR_MEMORY || !arena_reserve(g->memory, read.size)) {
            strbuf_free(&read);
            return error_memory(err, path);
        }
        text = arena_take(g->memory, read.data);
        if (status != JITSVC_OK)
            return error_set(err, JITSVC_ERR_PLUGIN, "%s", err ? err->message : "");
    }
    *file = add_file(g, "");
    *PUSH(g->memory, g->locals, g->local_count) =
        (local_file){real_path, label, text, *file, depth, conditions_copy(g->memory, &g->under)};
    if (!stored)
        *PUSH(g->memory, g->texts->items, g->texts->count) = g->locals[g->local_count - 1];
    *PUSH(g->memory, g->out->lexed, g->out->lexed_count) = (lexed_file){.path = path};
    *PUSH(g->memory, g->out->labels.items, g->out->labels.count) = label;
    return JITSVC_OK;
}

static bool is_embedded(const char *name)
{
    const char *own = hoist_own_version(name);
    return own ? !text_starts_with(own, "jitsvc/cpu/")
               : text_starts_with(name, "jitsvc/") && embedded_find(name);
}

static bool is_cuda_header(const char *name)
{
    static const char *const starts[] = {"cuda",  "cub/",    "cooperative_groups", "curand",
                                         "mma.h", "thrust/", "texture_",           "surface_"};
    for (size_t i = 0; i < COUNT_OF(starts); i++)
        if (text_starts_with(name, starts[i]))
            return true;
    return false;
}

/* A header that is not local, and neither the runtime's nor one of CUDA's for kernels. */
static bool is_missing(const char *name)
{
    return name && !toolchain_supplies_header(name) && !is_embedded(name) &&
           (!is_cuda_header(name) || header_is_for_host(name));
}

/* A header that is not local becomes a stand-in. One for a header of CUDA's fails where the
 * #include stood if it is reached and this back end lacks the header. */
static size_t add_stand_in(gatherer *g, const char *name, const char *label, int line)
{
    strbuf text = {0};
    bool plain = name && *name && !strpbrk(name, "\"<>\\");
    if (plain && (toolchain_supplies_header(name) || is_missing(name)))
        return add_file(g, "");
    if (plain) {
        *PUSH(g->memory, g->hoisted, g->hoisted_count) =
            (hoisted_header){name, conditions_copy(g->memory, &g->under)};
        if (is_embedded(name))
            return add_file(g, "");
        strbuf_puts(&text, hoist_own_version(name) ? "#if 0\n" : "#if JITSVC_CPU\n");
        includes_add_line_mark(&text, line, label);
        strbuf_printf(&text,
                      "#error \"<%s> makes this plugin GPU-only: say backends = cuda in its "
                      "manifest, or include it under JITSVC_CUDA\"\n#elif JITSVC_CUDA && "
                      "!__has_include(<%s>)\n",
                      name, name);
    } else {
        strbuf_puts(&text, "#if 1\n");
    }
    includes_add_line_mark(&text, line, label);
    if (plain)
        strbuf_printf(&text,
                      "#error \"cannot find %s: CUDA's headers are not installed, or have "
                      "none of that name\"\n#endif\n",
                      name);
    else
        strbuf_puts(&text, "#error \"cannot tell which header this is, expected its name, or a "
                           "macro that is defined once as its name\"\n#endif\n");
    return add_file(g, arena_take(g->memory, text.data));
}

/* What an #include names, directly or through `#define NAME "file"`. NULL if neither, or if the
 * macro has several values: only the compiler knows which holds. */
static const char *header_name(gatherer *g, const token *operand)
{
    const token *value = operand;
    for (size_t i = 0; i < g->defines->count && operand->kind == TOKEN_NAME; i++) {
        const token *name = g->defines->names[i];
        if (!token_same(name, operand))
            continue;
        if (value != operand && !token_same(value, name + 1))
            return NULL;
        value = name + 1;
    }
    if (value->kind != TOKEN_STRING || value->length < 2)
        return NULL;
    return arena_copy(g->memory, value->text + 1, value->length - 2);
}

/* The label of the local file that an operand names, or NULL. */
static const char *local_label(gatherer *g, const local_file *from, const token *operand)
{
    const char *name = header_name(g, operand);
    if (operand->kind == TOKEN_NAME)
        *PUSH(g->memory, g->uses, g->use_count) = (macro_use){operand, name != NULL};
    bool known = name && (toolchain_supplies_header(name) || is_embedded(name));
    const char *beside = arena_take(g->memory, path_dir(from->label));
    for (size_t i = 0; name && !(known && *operand->text == '<') && i <= g->search.count; i++) {
        const char *label =
            arena_take(g->memory, path_join(i ? g->search.items[i - 1] : beside, name));
        if (file_exists(path_of(g, label)))
            return label;
        if (i == 0 && !known && !is_cuda_header(name))
            note_path(g, path_of(g, label));
    }
    return NULL;
}

static int local_index(const gatherer *g, size_t file)
{
    for (size_t i = 0; i < g->local_count; i++)
        if (g->locals[i].file == file)
            return (int)i;
    return -1;
}

static jitsvc_status resolve_include(gatherer *g, const local_file *from, const token *operand,
                                     size_t *file, jitsvc_error *err)
{
    const char *label = local_label(g, from, operand);
    include_line line = {operand, header_name(g, operand), .file = -1};
    jitsvc_status status = JITSVC_OK;
    if (label)
        status = find_local(g, label, NULL, from->depth + 1, file, err);
    else
        *file = add_stand_in(g, line.name, from->label, operand->line);
    line.file = local_index(g, *file);
    line.missing = !label && is_missing(line.name);
    lexed_file *lexed = &g->out->lexed[local_index(g, from->file)];
    *PUSH(g->memory, lexed->includes, lexed->include_count) = line;
    return status;
}

/* Follows the directive that starts at `t`, if one does. Returns the header's name that `t` leads
 * to, in an #include or in `__has_include("a local file")`, or NULL. */
static const token *find_operand(gatherer *g, const local_file *from, const token *t)
{
    if (!t->in_directive || !t[1].in_directive || t[1].starts_directive)
        return NULL;
    if (t->starts_directive)
        conditions_follow(g->memory, &g->under, t + 1);
    if (!t[2].in_directive || t[2].starts_directive)
        return NULL;
    if (!t->starts_directive)
        return token_is(t, "__has_include") && local_label(g, from, t + 2) ? t + 2 : NULL;
    if (token_is(t + 1, "define") && t[3].in_directive && !t[3].starts_directive)
        *PUSH(g->memory, g->defines->names, g->defines->count) = t + 2;
    return token_is(t + 1, "include") ? t + 2 : NULL;
}

static jitsvc_status rewrite(gatherer *g, local_file local, jitsvc_error *err)
{
    const token *tokens = lex(g->memory, local.text);
    const char *path = path_of(g, local.label);
    strbuf text = {0};
    if (!tokens || !outline_add(g->memory, &g->out->outline, tokens, path) ||
        !strbuf_reserve(&text, strlen(local.text) + REWRITE_SLACK_BYTES))
        return error_memory(err, path);
    g->out->lexed[local_index(g, local.file)].tokens = tokens;
    g->under = (conditions){.outer = local.under};
    includes_add_line_mark(&text, 1, local.label);
    const char *copied_to = local.text;
    jitsvc_status status = JITSVC_OK;
    for (const token *t = tokens; t->kind != TOKEN_END && status == JITSVC_OK; t++) {
        if (local.file == 0)
            g->out->last_line = t->line;
        const token *operand = find_operand(g, &local, t);
        if (!operand)
            continue;
        size_t file = 0;
        status = resolve_include(g, &local, operand, &file, err);
        strbuf_add(&text, copied_to, (size_t)(operand->text - copied_to));
        strbuf_printf(&text, " \"%s\"", g->out->files[file].name);
        copied_to = operand->text + operand->length;
    }
    strbuf_printf(&text, "%s\n", copied_to);
    if (arena_reserve(g->memory, text.size))
        g->out->files[local.file].text = arena_copy(g->memory, text.data, text.size);
    else
        status = error_memory(err, path);
    strbuf_free(&text);
    return status;
}

/* A path from the source's folder, so that the text is the same wherever the two lie together. */
static jitsvc_status add_search_dir(gatherer *g, const plugin *p, const char *dir,
                                    jitsvc_error *err)
{
    char *from = realpath(g->dir, NULL), *to = realpath(dir, NULL);
    bool found = from && to;
    if (found)
        *PUSH(g->memory, g->search.items, g->search.count) =
            arena_take(g->memory, path_between(from, to));
    free(from);
    free(to);
    return found ? JITSVC_OK
                 : error_at(err, JITSVC_ERR_PLUGIN, p->at, "the folder %s in `include` is missing",
                            dir);
}

static jitsvc_status gather(gatherer *g, const plugin *p, jitsvc_error *err)
{
    size_t first;
    *g->out = (plugin_files){0};
    *PUSH(g->memory, g->search.items, g->search.count) = ".";
    jitsvc_status status = find_local(g, path_name(p->source_path), p->source_text, 0, &first, err);
    for (size_t i = 0; i < p->include_dir_count && status == JITSVC_OK; i++)
        status = add_search_dir(g, p, p->include_dirs[i], err);
    for (size_t i = 0; i < g->local_count && status == JITSVC_OK; i++)
        status = rewrite(g, g->locals[i], err);
    return status;
}

/* A header is read after the file that includes it, so a #define may be found after its use.
 * A macro goes from no value to one and then to several, so the repetition terminates. */
static bool misread_macro(gatherer *g)
{
    for (size_t i = 0; i < g->use_count; i++)
        if (g->uses[i].resolved != (header_name(g, g->uses[i].macro) != NULL))
            return true;
    return false;
}

static jitsvc_status gather_all(gatherer *g, const plugin *p, jitsvc_error *err)
{
    const gatherer fresh = {.memory = g->memory,
                            .texts = g->texts,
                            .out = g->out,
                            .paths = g->paths,
                            .dir = g->dir,
                            .defines = g->defines};
    jitsvc_status status;
    do {
        *g = fresh;
        status = gather(g, p, err);
    } while (status == JITSVC_OK && misread_macro(g));
    return status;
}

static const char *define_lines(arena *memory, const plugin *p)
{
    strbuf lines = {0};
    for (size_t i = 0; i < p->define_count; i++)
        strbuf_printf(&lines, "#define %s\n", p->defines[i]);
    for (size_t i = 0; i < p->param_count; i++)
        if (p->params[i].macro)
            strbuf_printf(&lines, "#define %s 1\n", p->params[i].name);
    return arena_take(memory, lines.data);
}

/* So that an error names only the missing headers that either compiler looks for. */
static void mark_reached(arena *memory, const plugin_files *text, const char *defines)
{
    preprocessed unused;
    preprocess(memory, text->lexed, defines, 0, &unused);
    preprocess(memory, text->lexed, defines, USUAL_ARCH, &unused);
}

/* cuBLAS's headers are left out, but sources count on them for the types of 16 bits. */
static void hoist_what_cublas_brings(gatherer *g)
{
    static const char *const types[][2] = {
        {"half", "cuda_fp16.h"},          {"half2", "cuda_fp16.h"},
        {"__half", "cuda_fp16.h"},        {"__half2", "cuda_fp16.h"},
        {"__nv_bfloat16", "cuda_bf16.h"}, {"__nv_bfloat162", "cuda_bf16.h"}};
    bool has_cublas = false;
    for (const lexed_file *f = g->out->lexed; f < g->out->lexed + g->out->lexed_count; f++)
        for (size_t i = 0; i < f->include_count; i++)
            has_cublas |= f->includes[i].missing && text_starts_with(f->includes[i].name, "cublas");
    for (size_t i = 0; has_cublas && i < COUNT_OF(types); i++)
        if (name_set_has(&g->out->outline.names, types[i][0]))
            *PUSH(g->memory, g->hoisted, g->hoisted_count) = (hoisted_header){types[i][1], NULL};
}

jitsvc_status includes_gather(arena *memory, const plugin *p, const char *roots, plugin_files *out,
                              strbuf *paths, jitsvc_error *err)
{
    *out = (plugin_files){0};
    if (!p->source_path)
        return JITSVC_OK;
    const char *dir = arena_take(memory, path_dir(p->source_path));
    define_list defines = {0};
    text_store texts = {0};
    gatherer g = {.memory = memory,
                  .texts = &texts,
                  .out = out,
                  .paths = paths,
                  .dir = dir,
                  .defines = &defines};
    jitsvc_status status = gather_all(&g, p, err);
    host_code_request request = {out->lexed, out->lexed_count, define_lines(memory, p), roots,
                                 false};
    for (size_t i = 0; i < p->param_count; i++)
        request.macros_vary |= p->params[i].macro;
    if (status == JITSVC_OK && roots && host_code_blank(&request)) {
        status = gather_all(&g, p, err);
        if (status == JITSVC_OK)
            mark_reached(memory, out, request.defines);
    }
    out->defines = request.defines;
    outline_finish(&out->outline);
    hoist_what_cublas_brings(&g);
    strbuf preamble = {0};
    for (size_t i = 0; i < g.hoisted_count; i++)
        hoist_write(&g.hoisted[i], p, &out->outline, &preamble);
    out->preamble = arena_take(memory, preamble.data);
    return status;
}
