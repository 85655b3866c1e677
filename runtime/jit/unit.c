/* Compiles one unit, through the cache. A unit with exports, imports, constants or variables is
 * first compiled as a probe, whose symbols show the types and names that the linker would not check
 * (unit_symbols.c). The real compile then uses what the probe found. */
#include "jit/unit.h"

#include <string.h>

bool unit_needs_probe(const unit *u)
{
    const plugin_source *source = u->source;
    for (size_t i = 0; i < u->fragment_count; i++)
        if (u->fragments[i]->takes_function)
            return true;
    return source &&
           (source->stateful || source_has_variables(source) || source->constant_count > 0 ||
            source->plugin->export_count > 0 || source->plugin->require_count > 0 ||
            name_set_has(&source->text.outline.names, "extern"));
}

static void keep_source(const compiler *c, const unit *u, const unit_source *source)
{
    const char *dir = u->source ? u->source->plugin->name : "jitsvc-runtime";
    compiler_keep(c, dir, source->main.name, source->main.text, strlen(source->main.text));
    for (const source_file *h = source->headers; h < source->headers + source->header_count; h++)
        compiler_keep(c, dir, h->name, h->text, strlen(h->text));
}

static jitsvc_status compile_cached(compiler *c, unit *u, bool probe, strbuf *result)
{
    strbuf text = {0};
    unit_write(u, probe, &text);
    unit_source source = {.main = {"unit.cu", text.data}};
    digest key = c->key;
    hash_add(&key, text.data, text.size); /* the text contains the plugin's tag */
    if (u->source) {
        source.headers = u->source->text.files;
        source.header_count = u->source->text.file_count;
    }
    if (!probe)
        keep_source(c, u, &source);
    jitsvc_status status = JITSVC_OK;
    if (!cache_get(c->cache, key, result)) {
        c->compiles++;
        compiler_announce(c);
        const toolchain_ops *ops = c->tools->ops;
        status = (probe ? ops->symbols : ops->compile)(c->tools, &source, result, &u->error);
        if (status == JITSVC_OK)
            cache_put(c->cache, key, result->data, result->size);
    }
    strbuf_free(&text);
    return status == JITSVC_ERR_PLUGIN && u->source ? unit_explain(u) : status;
}

jitsvc_status unit_probe(compiler *c, unit *u)
{
    strbuf symbols = {0};
    jitsvc_status status = compile_cached(c, u, true, &symbols);
    if (status == JITSVC_OK)
        status = unit_read_symbols(u, strbuf_text(&symbols));
    strbuf_free(&symbols);
    return status;
}

void unit_compile(compiler *c, unit *u)
{
    pthread_mutex_lock(&u->lock);
    if (!u->compiled) {
        u->status = unit_needs_probe(u) ? unit_probe(c, u) : JITSVC_OK;
        if (u->status == JITSVC_OK)
            u->status = compile_cached(c, u, false, &u->object);
        u->compiled = true;
    }
    pthread_mutex_unlock(&u->lock);
}

void unit_free(unit *u)
{
    pthread_mutex_destroy(&u->lock);
    arena_free(&u->memory);
    strbuf_free(&u->signatures);
    strbuf_free(&u->imports);
    strbuf_free(&u->object);
}
