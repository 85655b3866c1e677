/* Builds one module from a set of items. Their fragments are sorted into one translation unit for
 * each plugin, and one for the runtime that defines the shared constants. The text of all units is
 * the module's cache key. On a miss the units compile in parallel, each through the cache too, and
 * are linked once. Each item also gets a hint in the cache that names the last module it was linked
 * into, so a later run can load that larger module at once.
 *
 * Nearly all of a GPU's compile is in that link. A quick build shortens it in two ways, at a cost
 * in the kernels' speed. Plugins that test JITSVC_QUICK find it set. And the items are sorted into
 * parts (parts.h), which are linked and cached side by side like modules, and then joined. NVRTC
 * parses only one unit at a time, so the parts share the units of the whole module. */
#include "jit/module.h"

#include "base/threads.h"
#include "jit/parts.h"
#include "jit/unit.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CONSTANT_MEMORY_BYTES = 65536 };

typedef enum { BUILD_FULL, BUILD_QUICK, BUILD_PART /* of a quick build */ } build_kind;

typedef struct module_plan {
    compiler *compiler;
    arena memory;
    code_item **items; /* distinct and sorted, so that their order does not change the key */
    size_t item_count;
    unit *units; /* the runtime's first */
    size_t unit_count;
    struct module_plan *whole; /* if this is a part of it */
    item_list *parts;          /* if it is to be joined from them */
    size_t part_count;
    digest key;
} module_plan;

static size_t unit_of(module_plan *m, const plugin_source *source)
{
    if (!source)
        return 0;
    for (size_t i = 1; i < m->unit_count; i++)
        if (digest_equal(m->units[i].source->id, source->id))
            return i;
    for (size_t i = 0; i < source->plugin->require_count; i++)
        unit_of(m, source->required[i]);
    PUSH(&m->memory, m->units, m->unit_count)->source = source;
    return m->unit_count - 1;
}

static void add_fragment(module_plan *m, const fragment *f)
{
    size_t index = unit_of(m, f->owner);
    unit *u = &m->units[index];
    for (size_t i = 0; i < u->fragment_count; i++)
        if (strcmp(u->fragments[i]->name, f->name) == 0)
            return;
    *PUSH(&m->memory, u->fragments, u->fragment_count) = f;
}

static void add_constant(module_plan *m, const shared_constant *constant)
{
    unit *u = &m->units[0];
    for (size_t i = 0; i < u->constant_count; i++)
        if (strcmp(u->constants[i].symbol, constant->symbol) == 0)
            return;
    *PUSH(&m->memory, u->constants, u->constant_count) = *constant;
}

static int compare_items(const void *a, const void *b)
{
    return strcmp((*(code_item *const *)a)->name, (*(code_item *const *)b)->name);
}

static int compare_fragments(const void *a, const void *b)
{
    return strcmp((*(const fragment *const *)a)->name, (*(const fragment *const *)b)->name);
}

static module_plan plan_module(compiler *c, code_item *const *items, size_t count, build_kind kind)
{
    module_plan m = {.compiler = c, .key = c->key};
    code_item **sorted = arena_copy(&m.memory, items, count * sizeof *items);
    qsort(sorted, count, sizeof *sorted, compare_items);
    *PUSH(&m.memory, m.units, m.unit_count) = (unit){0};
    for (size_t i = 0; i < count; i++) {
        if (i > 0 && compare_items(&sorted[i - 1], &sorted[i]) == 0)
            continue;
        *PUSH(&m.memory, m.items, m.item_count) = sorted[i];
        for (size_t k = 0; k < sorted[i]->fragment_count; k++)
            add_fragment(&m, &sorted[i]->fragments[k]);
    }
    for (size_t i = 1; i < m.unit_count; i++)
        for (size_t k = 0; k < m.units[i].source->constant_count; k++)
            add_constant(&m, &m.units[i].source->constants[k]);
    strbuf text = {0};
    for (unit *u = m.units; u < m.units + m.unit_count; u++) {
        if (u->fragment_count > 1)
            qsort(u->fragments, u->fragment_count, sizeof *u->fragments, compare_fragments);
        pthread_mutex_init(&u->lock, NULL);
        u->quick = kind != BUILD_FULL && u->source && source_tests_quick(u->source);
        unit_write(u, false, &text);
    }
    if (kind == BUILD_QUICK && c->tools->ops->join)
        m.part_count = parts_find(&m.memory, m.items, m.item_count, &m.parts);
    hash_add_text(&m.key, kind == BUILD_PART ? "part"
                          : m.part_count     ? "joined module"
                                             : "linked module");
    hash_add(&m.key, text.data, text.size);
    strbuf_free(&text);
    return m;
}

static void module_plan_free(module_plan *m)
{
    for (size_t i = 0; i < m->unit_count; i++)
        unit_free(&m->units[i]);
    arena_free(&m->memory);
}

/* A cache entry is the code, a NUL and the symbol table, which holds no NUL. */
static bool fetch(compiler *c, digest key, module_image *out)
{
    if (c->keep_dir || !cache_get(c->cache, key, &out->code))
        return false;
    const char *end = memrchr(out->code.data, '\0', out->code.size);
    if (!end)
        return false;
    strbuf_truncate(&out->symbol_table, 0);
    strbuf_puts(&out->symbol_table, end + 1);
    strbuf_truncate(&out->code, (size_t)(end - out->code.data));
    return true;
}

static void store(compiler *c, digest key, const module_image *image)
{
    strbuf entry = {0};
    strbuf_add(&entry, image->code.data, image->code.size + 1);
    strbuf_add(&entry, image->symbol_table.data, image->symbol_table.size);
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
            const char *defined = module_symbol(image, symbol);
            const char *declared =
                module_symbol(&(module_image){.symbol_table = u->imports}, symbol);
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

/* A part uses the whole module's units. Only the runtime's kernels stay in a unit of its own. */
static unit *linked_unit(const module_plan *m, size_t index)
{
    unit *own = &m->units[index];
    bool shared = m->whole && (own->source || own->fragment_count == 0);
    return shared ? &m->whole->units[unit_of(m->whole, own->source)] : own;
}

static void compile_one(void *user, size_t index)
{
    module_plan *m = user;
    unit_compile(m->compiler, linked_unit(m, m->unit_count - 1 - index));
}

static jitsvc_status compile_units(module_plan *m, module_image *out, jitsvc_error *err)
{
    parallel_threads(threads_available(), m->unit_count, compile_one, m);
    /* The runtime's unit is checked last, since a plugin's error can cause one there. */
    for (size_t i = 1; i <= m->unit_count; i++) {
        const unit *u = linked_unit(m, i % m->unit_count);
        if (u->status != JITSVC_OK)
            return error_set(err, u->status, "%s", u->error.message);
        strbuf_puts(&out->symbol_table, strbuf_text(&u->signatures));
    }
    strbuf_puts(&out->symbol_table, "\n");
    jitsvc_status status = JITSVC_OK;
    for (size_t i = 1; i < m->unit_count && status == JITSVC_OK; i++)
        status = check_imports(linked_unit(m, i), out, err);
    return status;
}

static jitsvc_status link_units(module_plan *m, module_image *out, strbuf *ptx, jitsvc_error *err)
{
    name_set kernels = {0}, variables = {0};
    *PUSH(&m->memory, variables.items, variables.count) = FULL_SCALE_SYMBOL;
    for (size_t i = 0; i < m->units[0].constant_count; i++)
        *PUSH(&m->memory, variables.items, variables.count) = m->units[0].constants[i].symbol;
    for (size_t i = 0; i < m->item_count; i++) {
        const code_item *item = m->items[i];
        strbuf_printf(&out->symbol_table, "%s \n", item->name);
        if (item->is_kernel)
            *PUSH(&m->memory, kernels.items, kernels.count) = item->name;
        for (size_t k = 0; k < item->variables.count; k++)
            *PUSH(&m->memory, variables.items, variables.count) = item->variables.items[k];
    }
    for (size_t i = 0; i < variables.count; i++)
        strbuf_printf(&out->symbol_table, "%s \n", variables.items[i]);
    strbuf *objects = arena_alloc(&m->memory, m->unit_count * sizeof *objects);
    const char *prefix = KERNEL_PREFIX;
    for (size_t i = 0; i < m->unit_count; i++) {
        const unit *u = linked_unit(m, i);
        objects[i] = u->object;
        if (u->fragment_count > m->units[i].fragment_count) /* it has other parts' kernels too */
            prefix = m->items[0]->name;
        for (const unit_variable *v = u->variables; v < u->variables + u->variable_count; v++) {
            *PUSH(&m->memory, variables.items, variables.count) = v->symbol;
            *PUSH(&m->memory, variables.items, variables.count) =
                arena_take(&m->memory, code_variable_symbol(u->source, v->spec->name));
        }
    }
    link_desc link = {objects,       m->unit_count,   kernels.items, variables.items,
                      kernels.count, variables.count, prefix};
    toolchain *tools = m->compiler->tools;
    compiler_announce(m->compiler);
    m->compiler->links += !m->whole;
    jitsvc_status status = m->whole ? tools->ops->link_part(tools, &link, &out->code, err)
                                    : tools->ops->link(tools, &link, &out->code, ptx, err);
    return status == JITSVC_ERR_PLUGIN && err
               ? units_explain_link(m->compiler, m->units + 1, m->unit_count - 1, err)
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

static jitsvc_status build_whole(module_plan *m, module_image *out, strbuf *ptx, jitsvc_error *err)
{
    strbuf_truncate(&out->symbol_table, 0);
    jitsvc_status status = compile_units(m, out, err);
    return status == JITSVC_OK ? link_units(m, out, ptx, err) : status;
}

typedef struct {
    module_plan plan;
    module_image image;
    jitsvc_status status;
    jitsvc_error error;
} part_build;

static void build_part(void *user, size_t index)
{
    part_build *part = (part_build *)user + index;
    module_plan *m = &part->plan;
    if (fetch(m->compiler, m->key, &part->image))
        return;
    part->status = build_whole(m, &part->image, NULL, &part->error);
    if (part->status == JITSVC_OK)
        store(m->compiler, m->key, &part->image);
}

static jitsvc_status join_parts(module_plan *m, const part_build *parts, module_image *out,
                                jitsvc_error *err)
{
    size_t count = m->part_count;
    strbuf *codes = arena_alloc(&m->memory, count * sizeof *codes);
    strbuf_truncate(&out->symbol_table, 0);
    for (size_t i = 0; i < count; i++) {
        if (parts[i].status != JITSVC_OK)
            return error_set(err, parts[i].status, "%s", parts[i].error.message);
        codes[i] = parts[i].image.code;
        strbuf_puts(&out->symbol_table, strbuf_text(&parts[i].image.symbol_table));
    }
    toolchain *tools = m->compiler->tools;
    m->compiler->links++;
    jitsvc_status status = tools->ops->join(tools, codes, count, &out->code, err);
    return status == JITSVC_ERR_PLUGIN && err
               ? units_explain_link(m->compiler, m->units + 1, m->unit_count - 1, err)
               : status;
}

static jitsvc_status build_in_parts(module_plan *m, module_image *out, jitsvc_error *err)
{
    size_t count = m->part_count;
    part_build *parts = arena_alloc(&m->memory, count * sizeof *parts);
    m->units[0].fragment_count = 0; /* see linked_unit() */
    for (size_t i = 0; i < count; i++) {
        parts[i].plan = plan_module(m->compiler, m->parts[i].items, m->parts[i].count, BUILD_PART);
        parts[i].plan.whole = m;
    }
    parallel_threads(threads_available(), count, build_part, parts);
    jitsvc_status status = join_parts(m, parts, out, err);
    for (size_t i = 0; i < count; i++) {
        module_plan_free(&parts[i].plan);
        module_image_free(&parts[i].image);
    }
    return status;
}

static jitsvc_status build(module_plan *m, module_image *out, strbuf *ptx, jitsvc_error *err)
{
    compiler *c = m->compiler;
    if (!ptx && fetch(c, m->key, out))
        return JITSVC_OK;
    strbuf kept_ptx = {0};
    if (!ptx && c->keep_dir && c->tools->kind == BACKEND_CUDA)
        ptx = &kept_ptx;
    jitsvc_status status = check_constants_fit(&m->units[0], err);
    if (status == JITSVC_OK)
        status = m->part_count > 0 ? build_in_parts(m, out, err) : build_whole(m, out, ptx, err);
    if (status == JITSVC_OK) {
        store(c, m->key, out);
        keep_module(c, out, ptx ? ptx : &kept_ptx);
    }
    strbuf_free(&kept_ptx);
    return status;
}

jitsvc_status module_build(compiler *c, code_item *const *items, size_t count, module_image *out,
                           strbuf *ptx, jitsvc_error *err)
{
    module_plan m = plan_module(c, items, count, BUILD_FULL);
    jitsvc_status status = build(&m, out, ptx, err);
    module_plan_free(&m);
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

static bool follow_hints(const module_plan *m, digest purpose, module_image *out)
{
    strbuf hint = {0};
    digest key, tried = {0};
    bool found = false;
    for (size_t i = 0; i < m->item_count && !found; i++) {
        if (!cache_get(m->compiler->cache, hint_key(m->compiler, purpose, m->items[i]), &hint) ||
            hint.size != sizeof key)
            continue;
        memcpy(&key, hint.data, sizeof key);
        found = !digest_equal(key, tried) && fetch(m->compiler, key, out) &&
                module_has_items(out, m->items, m->item_count);
        tried = key;
    }
    strbuf_free(&hint);
    return found;
}

jitsvc_status module_find_or_build(compiler *c, digest purpose, code_item *const *items,
                                   size_t count, bool quick, module_image *out, jitsvc_error *err)
{
    module_plan m = plan_module(c, items, count, BUILD_FULL);
    bool found = follow_hints(&m, purpose, out);
    if (!found && quick && !c->keep_dir) {
        module_plan shorter = plan_module(c, items, count, BUILD_QUICK);
        /* No full build may follow a hint to slower code. */
        if (!digest_equal(shorter.key, m.key))
            hash_add_text(&purpose, "quick");
        found = fetch(c, m.key, out) || follow_hints(&shorter, purpose, out);
        module_plan_free(&m);
        m = shorter;
    }
    jitsvc_status status = JITSVC_OK;
    if (!found) {
        status = build(&m, out, NULL, err);
        for (size_t i = 0; i < m.item_count && status == JITSVC_OK; i++)
            cache_put(c->cache, hint_key(c, purpose, m.items[i]), &m.key, sizeof m.key);
    }
    module_plan_free(&m);
    return status;
}
