/* The source is read with its headers and preprocessed as for a GPU. One function is chosen, and
 * the manifest is derived from its declaration and, for a kernel, from its body too (kernel.h). */
#include "infer/infer.h"

#include "base/file.h"
#include "base/text.h"
#include "infer/channels.h"
#include "infer/kernel.h"
#include "jit/includes.h"
#include "plugin/manifest.h"

#include <string.h>

enum { MAX_LISTED = 12 };

const char *const infer_key_names[] = {
    "entry", "include", "define", "out_channels", "block", "grid", "shared", "out_shape", NULL};

typedef struct {
    arena *memory;
    const infer_request *request;
    const char *path;
    outlined_source source;
    strbuf text;
    size_t doubts;
} inferrer;

const char *infer_manifest_name(arena *memory, const char *source)
{
    return arena_format(memory, "%.*s.inferred.ini",
                        (int)(strlen(source) - strlen(path_extension(source))), source);
}

static void write_source_keys(const infer_request *request, strbuf *out)
{
    if (!request->text) {
        strbuf_puts(out, "source = ");
        ini_add_value(out, request->source, false);
        strbuf_puts(out, "\n");
    }
    for (int key = KEY_INCLUDE; key <= KEY_DEFINE; key++)
        if (request->keys[key])
            strbuf_printf(out, "%s = %s\n", infer_key_names[key], request->keys[key]);
}

/* It is read as a library's, so that its headers and macros are those that it will compile with. */
static jitsvc_status read_source(inferrer *in, jitsvc_error *err)
{
    const infer_request *request = in->request;
    for (int key = 0; key < INFER_KEY_COUNT; key++)
        if (request->keys[key] && (!*request->keys[key] || strpbrk(request->keys[key], "\r\n")))
            return error_set(err, JITSVC_ERR_USAGE, "%s: expected a value of one line for '%s'",
                             in->path, infer_key_names[key]);
    if (!request->text && !file_exists(in->path))
        return error_set(err, JITSVC_ERR_NOT_FOUND, "%s: no such file", in->path);
    strbuf head = {0};
    strbuf_puts(&head, "[plugin]\nkind = library\n");
    write_source_keys(request, &head);
    manifest_origin origin = {
        "source",
        infer_manifest_name(
            in->memory,
            arena_take(in->memory, path_join(request->dir, path_name(request->source)))),
        request->text != NULL, request->text};
    ini_file file;
    const plugin *library;
    plugin_files files;
    jitsvc_status status = ini_decode(in->memory, head.data, head.size, origin.path, &file, err);
    strbuf_free(&head);
    if (status == JITSVC_OK)
        status = manifest_read(in->memory, &file, &origin, &library, err);
    if (status == JITSVC_OK)
        status = includes_gather(in->memory, library, NULL, &files, NULL, err);
    if (status != JITSVC_OK)
        return status;
    files.lexed[0].path = in->path;
    in->source.memory = in->memory;
    if (!preprocess(in->memory, files.lexed, files.defines, USUAL_ARCH, &in->source.text))
        return error_set(
            err, JITSVC_ERR_PLUGIN,
            "%s: its macros or headers expand endlessly; look for a recursive macro or #include",
            in->path);
    in->source.statements = statements_of(in->memory, &in->source.text);
    return JITSVC_OK;
}

static place place_of(const inferrer *in, const token *t)
{
    return (place){in->source.text.origins[t - in->source.text.tokens].file->path, t->line};
}

/* How many of its parameters the runtime fills: 1 for a pixel service, 3 for a sample service. */
static size_t given_count(const inferrer *in, const statement *s)
{
    size_t count;
    const token_run *params = split_at_commas(in->memory, s->params, &count);
    if (s->is_kernel || !run_has((token_run){s->start, s->name}, "float4") || count == 0)
        return 0;
    if (run_has(params[0], "float4"))
        return !run_has(params[0], "*");
    return count >= 3 && run_has(params[1], "int") && run_has(params[2], "int") ? 3 : 0;
}

static bool is_called(const inferrer *in, const statement *function)
{
    for (size_t i = 0; i < in->source.statements.count; i++) {
        statement *s = &in->source.statements.items[i];
        if (s != function && s->kind == STATEMENT_FUNCTION &&
            runs_find((run_list){&s->body, 1},
                      arena_format(in->memory, "%s (", token_text(in->memory, function->name))))
            return true;
    }
    return false;
}

static const char *full_name(const inferrer *in, const statement *s)
{
    return arena_format(in->memory, "%s%s", s->space, token_text(in->memory, s->name));
}

/* Ranks a function as the file's service: higher is likelier, and 0 means that it cannot be one. */
static int rank_function(const inferrer *in, const statement *s, const char *wanted)
{
    if (s->kind != STATEMENT_FUNCTION || !s->body.first || s->owner >= 0 ||
        token_is(s->name, "operator") || token_is(s->name + 1, "<") ||
        !(s->is_kernel || given_count(in, s)))
        return 0;
    if (wanted)
        return strcmp(full_name(in, s), wanted) == 0 ? 2 : token_is(s->name, wanted);
    bool in_header = place_of(in, s->name).file != in->path;
    if (s->is_kernel)
        return in_header ? 3 : 4;
    const char *name = path_name(in->path);
    bool names_file =
        !in->request->text &&
        token_is(s->name,
                 manifest_c_name(in->memory, arena_copy(in->memory, name, strcspn(name, "."))));
    return in_header ? 0 : names_file ? 2 : !is_called(in, s);
}

static const char *list_functions(const inferrer *in, int rank, size_t *count)
{
    const char *list = "";
    *count = 0;
    for (size_t i = 0; i < in->source.statements.count; i++) {
        const statement *s = &in->source.statements.items[i];
        int own = rank_function(in, s, NULL);
        if (own > 0 && own >= rank && ++*count <= MAX_LISTED + 1)
            list = arena_format(in->memory, "%s%s%s", list, *list ? ", " : "",
                                *count > MAX_LISTED ? "..." : full_name(in, s));
    }
    return list;
}

static jitsvc_status choose(inferrer *in, const statement **out, jitsvc_error *err)
{
    const char *entry = in->request->keys[KEY_ENTRY];
    const char *wanted = entry ? text_trim(in->memory, entry, strcspn(entry, "<")) : NULL;
    int best = 0;
    for (size_t i = 0; i < in->source.statements.count; i++) {
        int rank = rank_function(in, &in->source.statements.items[i], wanted);
        *out = rank > best ? &in->source.statements.items[i] : *out;
        best = rank > best ? rank : best;
    }
    size_t count;
    const char *list = list_functions(in, wanted ? 0 : best, &count),
               *name = wanted ? wanted : "NAME";
    if (best == 0)
        return error_at(err, JITSVC_ERR_PLUGIN, ((place){in->path, 0}),
                        "expected __global__ void %s(...), __device__ float4 %s(float4 p, ...) or "
                        "__device__ float4 %s(const auto &src, int x, int y, ...); %s%s",
                        name, name, name, *list ? "it has " : "any other code needs a manifest",
                        list);
    if (wanted || count == 1)
        return JITSVC_OK;
    if (!in->request->is_draft)
        return error_at(err, JITSVC_ERR_PLUGIN, place_of(in, (*out)->name),
                        "any of %s could be the service; name one with entry=", list);
    strbuf_printf(&in->text, "; Check: this is the first of %s; --entry names another.\n", list);
    in->doubts++;
    return JITSVC_OK;
}

/* For a draft: float for each type, 16 for each number. */
static const char *guess_template_arguments(inferrer *in, const statement *s)
{
    size_t count;
    const token_run *params = split_at_commas(in->memory, s->template_params, &count);
    const char *text = "";
    for (size_t i = 0; i < count && !run_has(params[i], "="); i++)
        text = arena_format(in->memory, "%s%s%s", text, i ? ", " : "",
                            token_among(params[i].first, " class typename ") ? "float"
                            : run_has(params[i], "bool")                     ? "false"
                                                                             : "16");
    strbuf_printf(&in->text, "; Check: <%s> stands for the template's <%s>.\n", text,
                  run_text(in->memory, s->template_params));
    in->doubts++;
    return arena_format(in->memory, "<%s>", text);
}

typedef struct {
    const char *entry;
    token_run params, body;
} instance;

static jitsvc_status instantiate(inferrer *in, const statement *s, const char *arguments,
                                 instance *out, jitsvc_error *err)
{
    const token *lacking, *first = lex(in->memory, arguments), *end = first;
    if (!first)
        return error_memory(err, in->path);
    while (end->kind != TOKEN_END)
        end++;
    const token_run given = end - first > 2 ? (token_run){first + 1, end - 1} : (token_run){0};
    out->params =
        with_template_arguments(&in->source, s->template_params, given, s->params, &lacking);
    out->body = with_template_arguments(&in->source, s->template_params, given, s->body, &lacking);
    bool needs_brackets = !*arguments && s->is_kernel && s->template_params.first;
    out->entry =
        arena_format(in->memory, "%s%s", full_name(in, s), needs_brackets ? "<>" : arguments);
    if (!lacking || !s->is_kernel)
        return JITSVC_OK;
    if (in->request->is_draft && !*arguments)
        return instantiate(in, s, guess_template_arguments(in, s), out, err);
    return error_at(err, JITSVC_ERR_PLUGIN, place_of(in, s->name),
                    "%s is a template, expected its arguments, as in entry=%s<%s>",
                    full_name(in, s), full_name(in, s), run_text(in->memory, s->template_params));
}

static jitsvc_status write_channels(inferrer *in, const statement *s, jitsvc_error *err)
{
    static const char *const counts[] = {"c", "1", "3", "4", NULL};
    static const char *const rules[] = {"same", "grey", "rgb", "rgba"};
    const char *given = in->request->keys[KEY_OUT_CHANNELS];
    int chosen = given ? text_index(given, counts) : 0;
    if (chosen < 0)
        return error_at(err, JITSVC_ERR_PLUGIN, place_of(in, s->name),
                        "out_channels is %s, expected 1, 3, 4, or c for the input's", given);
    const token *doubt = NULL;
    const char *rule = given ? rules[chosen] : channels_needed(&in->source, s, &doubt);
    if (doubt && !in->request->is_draft)
        return error_at(err, JITSVC_ERR_PLUGIN, place_of(in, doubt),
                        "cannot tell whether %s makes alpha; add out_channels=4 to keep the w that "
                        "it returns, or out_channels=%s if only an input with alpha needs it",
                        full_name(in, s), strcmp(rule, "rgb") == 0 ? "3" : "c");
    if (doubt) {
        strbuf_puts(&in->text, "; Check: if the function makes alpha, this must be rgba.\n");
        in->doubts++;
    }
    strbuf_printf(&in->text, "channels = %s\n", rule);
    return JITSVC_OK;
}

static jitsvc_status write_function(inferrer *in, const statement *s, const instance *made,
                                    jitsvc_error *err)
{
    size_t count;
    const token_run *params = split_at_commas(in->memory, made->params, &count);
    strbuf_printf(&in->text, "entry = %s\n", made->entry);
    size_t given = given_count(in, s);
    jitsvc_status status = write_channels(in, s, err);
    if (status != JITSVC_OK)
        return status;
    for (size_t i = given; i < count; i++) {
        parameter p = parameter_of(&in->source, params[i]);
        const place at = {place_of(in, s->name).file, params[i].first->line};
        if (!p.name || !param_type_for(in->memory, p.type))
            return error_at(err, JITSVC_ERR_PLUGIN, at,
                            "a parameter is '%s', expected a named number, vector or enum; "
                            "any other needs a manifest",
                            run_text(in->memory, params[i]));
        if (!add_param(in->memory, &p, token_text(in->memory, p.name), &in->text))
            return error_at(err, JITSVC_ERR_PLUGIN, at,
                            "a parameter is '%s', expected plain numbers as its default",
                            run_text(in->memory, params[i]));
    }
    return JITSVC_OK;
}

static jitsvc_status write_kernel(inferrer *in, const statement *s, const instance *made,
                                  jitsvc_error *err)
{
    static const char *const gpu_only[] = {"asm",         "cub",         "wmma",
                                           "curandState", "curand_init", "cuda : :"};
    kernel_draft k = {.memory = in->memory,
                      .source = &in->source,
                      .request = in->request,
                      .name = s->name,
                      .head = {s->start, s->name},
                      .body = made->body,
                      .reach = reach_of(&in->source, made->body)};
    for (size_t i = 0; i < COUNT_OF(gpu_only) && in->request->is_draft; i++)
        if (runs_find(k.reach, gpu_only[i])) {
            strbuf_puts(&in->text, "; Guess: it uses what only a GPU has.\nbackends = cuda\n");
            break;
        }
    jitsvc_status status =
        kernel_write(&k, made->params, made->entry, place_of(in, s->name), &in->text, err);
    in->doubts += k.doubts;
    return status;
}

static jitsvc_status write_manifest(inferrer *in, inference *out, jitsvc_error *err)
{
    const char *entry = in->request->keys[KEY_ENTRY];
    const statement *s = NULL;
    instance made;
    jitsvc_status status = choose(in, &s, err);
    if (status == JITSVC_OK)
        status = instantiate(in, s, entry ? strchrnul(entry, '<') : "", &made, err);
    if (status != JITSVC_OK)
        return status;
    out->function = token_text(in->memory, s->name);
    strbuf_printf(&in->text, "[plugin]\nkind = %s\n",
                  s->is_kernel              ? "kernel"
                  : given_count(in, s) == 1 ? "pixel"
                                            : "sample");
    strbuf_printf(&in->text, "description = %s, as its source declares it.\n", full_name(in, s));
    write_source_keys(in->request, &in->text);
    return (s->is_kernel ? write_kernel : write_function)(in, s, &made, err);
}

jitsvc_status manifest_infer(arena *memory, const infer_request *request, inference *out,
                             jitsvc_error *err)
{
    arena scratch = {0};
    inferrer in = {.memory = &scratch,
                   .request = request,
                   .path = arena_take(&scratch, path_join(request->dir, request->source))};
    *out = (inference){0};
    jitsvc_status status = read_source(&in, err);
    if (status == JITSVC_OK)
        status = write_manifest(&in, out, err);
    *out = status == JITSVC_OK ? (inference){arena_string(memory, in.text.data),
                                             arena_string(memory, out->function), in.doubts}
                               : (inference){0};
    strbuf_free(&in.text);
    arena_free(&scratch);
    return status;
}
