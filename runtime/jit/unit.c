#include "jit/unit.h"

#include "base/file.h"
#include "jit/generate.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Most plugins link nothing but their entry, and need no second compile. */
static bool needs_probe(const unit *u)
{
    const plugin_source *source = u->source;
    for (size_t i = 0; i < u->fragment_count; i++)
        if (u->fragments[i]->takes_function)
            return true;
    return source && (source->constant_count > 0 || source->plugin->export_count > 0 ||
                      source->plugin->require_count > 0 ||
                      name_set_has(&source->text.outline.names, "extern"));
}

/* The fragment whose signature check failed, if nothing failed before it. */
static const fragment *find_mismatch(const unit *u, const char *log)
{
    const char *line = strstr(log, "error");
    const char *end = line ? strchrnul(line, '\n') : NULL;
    const char *mark = line ? memmem(line, end - line, MISMATCH_MARK, strlen(MISMATCH_MARK)) : NULL;
    for (size_t i = 0; i < u->fragment_count && line; i++) {
        const fragment *f = u->fragments[i];
        if (mark && strncmp(mark + strlen(MISMATCH_MARK), f->name, strlen(f->name)) == 0)
            return f;
        /* A function that is missing fails sooner, where the manifest names it. */
        if (f->lacks_function && memmem(log, end - log, ".ini:", 5))
            return f;
    }
    return NULL;
}

/* Copies a line of the compiler's, leaving out the namespace and prefixes that it never wrote. */
static void add_as_written(strbuf *out, const char *line, const char *end, const char *tag)
{
    char space[48];
    snprintf(space, sizeof space, "jitsvc_shared::jitsvc_p%s::", tag);
    size_t prefix = strlen("jitsvc_x") + strlen(tag) + 1;
    while (line < end) {
        if (strncmp(line, space, strlen(space)) == 0)
            line += strlen(space);
        else if (strncmp(line, "jitsvc_x", 8) == 0 && (size_t)(end - line) > prefix)
            line += prefix;
        else
            strbuf_add(out, line++, 1);
    }
}

/* The folder that a line's file name is relative to, or NULL. */
static char *folder_of(const plugin_source *source, const char *line)
{
    const plugin *p = source->plugin;
    size_t length = strcspn(line, ":\n");
    if (length == strlen(path_name(p->at.file)) &&
        strncmp(line, path_name(p->at.file), length) == 0)
        return path_dir(p->at.file);
    for (size_t i = 0; i < source->text.labels.count; i++) {
        const char *label = source->text.labels.items[i];
        if (strncmp(line, label, strlen(label)) == 0 && line[strlen(label)] == ':')
            return path_dir(p->source_path);
    }
    return NULL;
}

static jitsvc_status explain(unit *u)
{
    const fragment *mismatched = find_mismatch(u, u->error.message);
    if (mismatched)
        return error_set(&u->error, JITSVC_ERR_PLUGIN, "%s", mismatched->mismatch);
    strbuf text = {0};
    for (const char *line = u->error.message, *end; *line; line = end + (*end != '\0')) {
        end = strchrnul(line, '\n');
        /* What follows an error of the plugin's own, in its manifest or in generated code, is
         * noise. */
        bool generated =
            strncmp(line, "generated:", 10) == 0 || memmem(line, end - line, ".ini:", 5);
        if (generated && strstr(strbuf_text(&text), "error"))
            break;
        char *folder = folder_of(u->source, line);
        strbuf_puts(&text, text.size ? "\n" : "");
        if (folder && *line != '/' && strcmp(folder, ".") != 0)
            strbuf_printf(&text, "%s/", folder);
        free(folder);
        add_as_written(&text, line, end, u->source->tag);
    }
    error_set(&u->error, JITSVC_ERR_PLUGIN, "%s", strbuf_text(&text));
    strbuf_free(&text);
    return JITSVC_ERR_PLUGIN;
}

static void keep_source(const compiler *c, const unit *u, const unit_source *source)
{
    const char *dir = u->source ? u->source->plugin->name : "jitsvc-runtime";
    compiler_keep(c, dir, source->main.name, source->main.text, strlen(source->main.text));
    for (const source_file *h = source->headers; h < source->headers + source->header_count; h++)
        compiler_keep(c, dir, h->name, h->text, strlen(h->text));
}

static jitsvc_status translate(compiler *c, unit *u, bool probe, strbuf *result)
{
    strbuf text = {0};
    unit_write(u, probe, &text);
    unit_source source = {.main = {"unit.cu", text.data}};
    digest key = c->key;
    hash_add(&key, text.data, text.size); /* which spells out the plugin's tag, too */
    if (u->source) {
        source.headers = u->source->text.files;
        source.header_count = u->source->text.file_count;
    }
    if (!probe)
        keep_source(c, u, &source);
    jitsvc_status status = JITSVC_OK;
    if (!cache_get(c->cache, key, result)) {
        c->compiles++;
        const toolchain_ops *ops = c->tools->ops;
        status = (probe ? ops->symbols : ops->compile)(c->tools, &source, result, &u->error);
        if (status == JITSVC_OK)
            cache_put(c->cache, key, result->data, result->size);
    }
    strbuf_free(&text);
    return status == JITSVC_ERR_PLUGIN && u->source ? explain(u) : status;
}

void unit_compile(compiler *c, unit *u)
{
    u->status = JITSVC_OK;
    if (needs_probe(u)) {
        strbuf symbols = {0};
        u->status = translate(c, u, true, &symbols);
        if (u->status == JITSVC_OK)
            u->status = unit_read_symbols(u, strbuf_text(&symbols));
        strbuf_free(&symbols);
    }
    if (u->status == JITSVC_OK)
        u->status = translate(c, u, false, &u->object);
}

void unit_free(unit *u)
{
    arena_free(&u->memory);
    strbuf_free(&u->signatures);
    strbuf_free(&u->imports);
    strbuf_free(&u->object);
}
