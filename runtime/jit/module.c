#include "jit/module.h"

#include "base/threads.h"
#include "jit/unit.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CONSTANT_MEMORY_BYTES = 65536 };

typedef struct {
    compiler *compiler;
    arena memory;
    code_item **items; /* distinct, and sorted like everything here so that order is not in a key */
    size_t item_count;
    unit *units; /* the runtime's first */
    size_t unit_count;
    digest key;
} recipe;

static size_t unit_of(recipe *r, const plugin_source *source)
{
    if (!source)
        return 0;
    for (size_t i = 1; i < r->unit_count; i++)
        if (digest_equal(r->units[i].source->id, source->id))
            return i;
    for (size_t i = 0; i < source->plugin->require_count; i++)
        unit_of(r, source->required[i]);
    PUSH(&r->memory, r->units, r->unit_count)->source = source;
    return r->unit_count - 1;
}

static void add_fragment(recipe *r, const fragment *f)
{
    size_t index = unit_of(r, f->owner);
    unit *u = &r->units[index];
    for (size_t i = 0; i < u->fragment_count; i++)
        if (strcmp(u->fragments[i]->name, f->name) == 0)
            return;
    *PUSH(&r->memory, u->fragments, u->fragment_count) = f;
}

static void add_constant(recipe *r, const shared_constant *constant)
{
    unit *u = &r->units[0];
    for (size_t i = 0; i < u->constant_count; i++)
        if (strcmp(u->constants[i].symbol, constant->symbol) == 0)
            return;
    *PUSH(&r->memory, u->constants, u->constant_count) = *constant;
}

static int compare_items(const void *a, const void *b)
{
    return strcmp((*(code_item *const *)a)->name, (*(code_item *const *)b)->name);
}

static int compare_fragments(const void *a, const void *b)
{
    return strcmp((*(const fragment *const *)a)->name, (*(const fragment *const *)b)->name);
}

static recipe plan_recipe(compiler *c, code_item *const *items, size_t count)
{
    recipe r = {.compiler = c, .key = c->key};
    code_item **sorted = arena_copy(&r.memory, items, count * sizeof *items);
    qsort(sorted, count, sizeof *sorted, compare_items);
    *PUSH(&r.memory, r.units, r.unit_count) = (unit){0};
    for (size_t i = 0; i < count; i++) {
        if (i > 0 && compare_items(&sorted[i - 1], &sorted[i]) == 0)
            continue;
        *PUSH(&r.memory, r.items, r.item_count) = sorted[i];
        for (size_t k = 0; k < sorted[i]->fragment_count; k++)
            add_fragment(&r, &sorted[i]->fragments[k]);
    }
    for (size_t i = 1; i < r.unit_count; i++)
        for (size_t k = 0; k < r.units[i].source->constant_count; k++)
            add_constant(&r, &r.units[i].source->constants[k]);
    strbuf text = {0};
    for (unit *u = r.units; u < r.units + r.unit_count; u++) {
        if (u->fragment_count > 1)
            qsort(u->fragments, u->fragment_count, sizeof *u->fragments, compare_fragments);
        unit_write(u, false, &text);
    }
    hash_add_text(&r.key, "module");
    hash_add(&r.key, text.data, text.size);
    strbuf_free(&text);
    return r;
}

static void recipe_free(recipe *r)
{
    for (size_t i = 0; i < r->unit_count; i++)
        unit_free(&r->units[i]);
    arena_free(&r->memory);
}

/* A cache entry is the code, a NUL and the facts, which hold none. */
static bool fetch(compiler *c, digest key, module_image *out)
{
    if (c->keep_dir || !cache_get(c->cache, key, &out->code))
        return false;
    const char *end = memrchr(out->code.data, '\0', out->code.size);
    if (!end)
        return false;
    strbuf_truncate(&out->facts, 0);
    strbuf_puts(&out->facts, end + 1);
    strbuf_truncate(&out->code, (size_t)(end - out->code.data));
    return true;
}

static void store(compiler *c, digest key, const module_image *image)
{
    strbuf entry = {0};
    strbuf_add(&entry, image->code.data, image->code.size + 1);
    strbuf_add(&entry, image->facts.data, image->facts.size);
    cache_put(c->cache, key, entry.data, entry.size);
    strbuf_free(&entry);
}

static jitsvc_status check_constants_fit(const unit *u, jitsvc_error *err)
{
    size_t bytes = sizeof(float);
    for (const shared_constant *c = u->constants; c < u->constants + u->constant_count; c++)
        if ((bytes += c->spec->bytes) > CONSTANT_MEMORY_BYTES)
            return error_at(err, JITSVC_ERR_PLUGIN, c->spec->at,
                            "with %s the constants in use take %zu bytes, expected at most %d for "
                            "all plugins together",
                            c->spec->name, bytes, CONSTANT_MEMORY_BYTES);
    return JITSVC_OK;
}

/* The linker accepts extern "C" declarations that disagree. */
static jitsvc_status check_imports(const unit *u, const module_image *image, jitsvc_error *err)
{
    const plugin_source *user = u->source;
    for (size_t i = 0; i < user->plugin->require_count; i++) {
        const plugin_source *exporter = user->required[i];
        for (size_t k = 0; k < exporter->plugin->export_count; k++) {
            const char *name = exporter->plugin->exports[k];
            char *symbol = code_export_symbol(exporter, name);
            const char *defined = module_fact(image, symbol);
            const char *declared = module_fact(&(module_image){.facts = u->imports}, symbol);
            free(symbol);
            if (!defined || !declared ||
                strncmp(defined, declared, strcspn(defined, "\n") + 1) == 0)
                continue;
            place at = source_place_of(exporter, name, true);
            return error_at(err, JITSVC_ERR_PLUGIN, source_place_of(user, name, true),
                            "%s has the wrong signature: got `%s`, expected `%s` as at %s:%d", name,
                            source_declaration_of(user, name),
                            source_declaration_of(exporter, name), at.file, at.line);
        }
    }
    return JITSVC_OK;
}

static void compile_one(void *user, size_t index)
{
    recipe *r = user;
    unit_compile(r->compiler, &r->units[r->unit_count - 1 - index]);
}

static jitsvc_status compile_units(recipe *r, module_image *out, jitsvc_error *err)
{
    parallel_threads(threads_available(), r->unit_count, compile_one, r);
    /* A plugin's own error says more than what it causes in the runtime's unit. */
    for (size_t i = 1; i <= r->unit_count; i++) {
        const unit *u = &r->units[i % r->unit_count];
        if (u->status != JITSVC_OK)
            return error_set(err, u->status, "%s", u->error.message);
        strbuf_puts(&out->facts, strbuf_text(&u->signatures));
    }
    strbuf_puts(&out->facts, "\n");
    jitsvc_status status = JITSVC_OK;
    for (size_t i = 1; i < r->unit_count && status == JITSVC_OK; i++)
        status = check_imports(&r->units[i], out, err);
    return status;
}

static jitsvc_status link_units(recipe *r, module_image *out, strbuf *ptx, jitsvc_error *err)
{
    name_set kernels = {0}, variables = {0};
    *PUSH(&r->memory, variables.items, variables.count) = FULL_SCALE_SYMBOL;
    for (size_t i = 0; i < r->units[0].constant_count; i++)
        *PUSH(&r->memory, variables.items, variables.count) = r->units[0].constants[i].symbol;
    for (size_t i = 0; i < r->item_count; i++) {
        const code_item *item = r->items[i];
        strbuf_printf(&out->facts, "%s \n", item->name);
        if (item->is_kernel)
            *PUSH(&r->memory, kernels.items, kernels.count) = item->name;
        for (size_t k = 0; k < item->variables.count; k++)
            *PUSH(&r->memory, variables.items, variables.count) = item->variables.items[k];
    }
    for (size_t i = 0; i < variables.count; i++)
        strbuf_printf(&out->facts, "%s \n", variables.items[i]);
    strbuf *objects = arena_alloc(&r->memory, r->unit_count * sizeof *objects);
    for (size_t i = 0; i < r->unit_count; i++)
        objects[i] = r->units[i].object;
    link_desc link = {objects,         r->unit_count, kernels.items,
                      variables.items, kernels.count, variables.count};
    toolchain *tools = r->compiler->tools;
    r->compiler->links++;
    jitsvc_status status = tools->ops->link(tools, &link, &out->code, ptx, err);
    return status == JITSVC_ERR_PLUGIN && err
               ? units_explain_link(r->compiler, r->units + 1, r->unit_count - 1, err)
               : status;
}

static void keep_module(const compiler *c, const module_image *image, const strbuf *ptx)
{
    if (c->tools->kind == BACKEND_CPU) {
        compiler_keep(c, ".", "module.so", image->code.data, image->code.size);
        return;
    }
    char name[48];
    snprintf(name, sizeof name, "module.sm_%d.cubin", c->tools->arch);
    compiler_keep(c, ".", name, image->code.data, image->code.size);
    snprintf(name, sizeof name, "module.sm_%d.ptx", c->tools->arch);
    compiler_keep(c, ".", name, strbuf_text(ptx), strlen(strbuf_text(ptx)));
}

static jitsvc_status cook(recipe *r, module_image *out, strbuf *ptx, jitsvc_error *err)
{
    compiler *c = r->compiler;
    if (!ptx && fetch(c, r->key, out))
        return JITSVC_OK;
    strbuf kept_ptx = {0};
    if (!ptx && c->keep_dir && c->tools->kind == BACKEND_CUDA)
        ptx = &kept_ptx;
    strbuf_truncate(&out->facts, 0);
    jitsvc_status status = check_constants_fit(&r->units[0], err);
    if (status == JITSVC_OK)
        status = compile_units(r, out, err);
    if (status == JITSVC_OK)
        status = link_units(r, out, ptx, err);
    if (status == JITSVC_OK) {
        store(c, r->key, out);
        keep_module(c, out, ptx ? ptx : &kept_ptx);
    }
    strbuf_free(&kept_ptx);
    return status;
}

jitsvc_status module_build(compiler *c, code_item *const *items, size_t count, module_image *out,
                           strbuf *ptx, jitsvc_error *err)
{
    recipe r = plan_recipe(c, items, count);
    jitsvc_status status = cook(&r, out, ptx, err);
    recipe_free(&r);
    return status;
}

static digest hint_key(const compiler *c, digest purpose, const code_item *item)
{
    hash_add(&purpose, &c->key, sizeof c->key);
    for (const fragment *f = item->fragments; f < item->fragments + item->fragment_count; f++) {
        hash_add_text(&purpose, f->before);
        hash_add_text(&purpose, f->inside);
        hash_add_text(&purpose, f->after);
    }
    return purpose;
}

static bool follow_hints(const recipe *r, digest purpose, module_image *out)
{
    strbuf hint = {0};
    digest key, tried = {0};
    bool found = false;
    for (size_t i = 0; i < r->item_count && !found; i++) {
        if (!cache_get(r->compiler->cache, hint_key(r->compiler, purpose, r->items[i]), &hint) ||
            hint.size != sizeof key)
            continue;
        memcpy(&key, hint.data, sizeof key);
        found = !digest_equal(key, tried) && fetch(r->compiler, key, out) &&
                module_has_items(out, r->items, r->item_count);
        tried = key;
    }
    strbuf_free(&hint);
    return found;
}

jitsvc_status module_find_or_build(compiler *c, digest purpose, code_item *const *items,
                                   size_t count, module_image *out, jitsvc_error *err)
{
    recipe r = plan_recipe(c, items, count);
    jitsvc_status status = JITSVC_OK;
    if (!follow_hints(&r, purpose, out)) {
        status = cook(&r, out, NULL, err);
        for (size_t i = 0; i < r.item_count && status == JITSVC_OK; i++)
            cache_put(c->cache, hint_key(c, purpose, r.items[i]), &r.key, sizeof r.key);
    }
    recipe_free(&r);
    return status;
}
