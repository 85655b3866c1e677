/* One module in each context: linking its successor when a run needs more, and keeping its
 * constants at the values that the run was submitted with. */
#include "bundle/bundle.h"
#include "engine/internal.h"

#include <stdlib.h>
#include <string.h>

jitsvc_status context_open(context *c, device *dev, target *t, jitsvc_error *err)
{
    *c = (context){.device = dev, .target = t};
    /* Lanes overlap without end, so a writer that did not hold new readers off would starve. */
    pthread_rwlockattr_t attributes;
    pthread_rwlockattr_init(&attributes);
    pthread_rwlockattr_setkind_np(&attributes, PTHREAD_RWLOCK_PREFER_WRITER_NONRECURSIVE_NP);
    pthread_rwlock_init(&c->lock, &attributes);
    pthread_rwlockattr_destroy(&attributes);
    pthread_mutex_init(&c->state_lock, NULL);
    return dev->ops->queue_open(dev, NULL, &c->queue, err);
}

static void drop_module(context *c)
{
    c->device->ops->unload(c->device, c->module);
    module_image_free(&c->image);
    arena_free(&c->memory);
    c->module = NULL;
    c->variables = NULL;
    c->variable_count = 0;
}

void context_close(context *c)
{
    device *dev = c->device;
    dev->ops->fence(dev, NULL);
    drop_module(c);
    for (size_t i = 0; i < c->runtime_module_count; i++)
        dev->ops->unload(dev, c->runtime_modules[i].module);
    free(c->runtime_modules);
    dev->ops->queue_close(dev, c->queue);
    dev->ops->close(dev);
    pthread_rwlock_destroy(&c->lock);
    pthread_mutex_destroy(&c->state_lock);
}

void context_leave(context *c)
{
    pthread_rwlock_unlock(&c->lock);
}

jitsvc_status context_read(context *c, device_queue *queue, const char *symbol, void *out,
                           jitsvc_error *err)
{
    device *dev = c->device;
    void *address;
    jitsvc_status status = dev->ops->variable(dev, c->module, symbol, &address, err);
    return status == JITSVC_OK ? device_fetch(dev, queue, out, address, sizeof(word), err) : status;
}

static jitsvc_status swap_module(engine *e, context *c, const module_image *image,
                                 jitsvc_error *err)
{
    device *dev = c->device;
    device_module *successor;
    jitsvc_status status = dev->ops->load(dev, image->code.data, image->code.size, &successor, err);
    if (status != JITSVC_OK)
        return status;
    e->loads++;
    pthread_rwlock_wrlock(&c->lock);
    if (c->module)
        status = dev->ops->fence(dev, err);
    drop_module(c);
    c->module = successor;
    strbuf_add(&c->image.symbol_table, image->symbol_table.data, image->symbol_table.size);
    c->generation++;
    pthread_rwlock_unlock(&c->lock);
    return status;
}

/* The successor holds what is needed now, and what any open program has needed before. */
static jitsvc_status link_successor(engine *e, target *t, program *prog, const schedule_code *code,
                                    jitsvc_error *err)
{
    code_item **items = NULL;
    size_t count = 0;
    digest needed = {0};
    for (size_t i = 0; i < code->item_count; i++) {
        *PUSH(NULL, items, count) = code->items[i];
        hash_add_text(&needed, code->items[i]->name);
    }
    for (size_t i = 0; i < e->program_count; i++) {
        program *open = e->programs[i];
        pthread_mutex_lock(&open->lock);
        for (size_t k = 0; k < open->code.item_count; k++)
            if (open->code.items[k]->linked)
                *PUSH(NULL, items, count) = open->code.items[k];
        pthread_mutex_unlock(&open->lock);
    }
    jitsvc_status status = JITSVC_ERR_PLUGIN;
    if (!digest_equal(needed, prog->failed_items)) {
        compiler *tools;
        status = engine_compiler(e, t, &tools, &prog->failure);
        if (status == JITSVC_OK)
            status = module_find_or_build(tools, prog->purpose, items, count, e->quick, &t->latest,
                                          &prog->failure);
        prog->failed_items = status == JITSVC_ERR_PLUGIN ? needed : (digest){0};
    }
    free(items);
    if (status == JITSVC_OK)
        return JITSVC_OK;
    module_image_free(&t->latest);
    return error_set(err, status, "%s", prog->failure.message);
}

static void mark_linked(const schedule_code *code)
{
    for (size_t i = 0; i < code->item_count; i++)
        if (!code->items[i]->linked)
            code->items[i]->linked = true;
}

/* Modules change only under the build lock, so this may look at one without holding its context. */
static jitsvc_status provide(context *c, program *prog, const prepared *p, jitsvc_error *err)
{
    engine *e = prog->engine;
    const schedule_code *code = &p->code;
    const module_image *image = &c->target->latest;
    jitsvc_status status = JITSVC_OK;
    pthread_mutex_lock(&e->build_lock);
    if (!module_has_items(&c->image, code->items, code->item_count)) {
        if (e->bundle)
            status = bundle_module(e->bundle, c->device->arch, &p->schedule, code, &image, err);
        else if (!module_has_items(image, code->items, code->item_count))
            status = link_successor(e, c->target, prog, code, err);
        if (status == JITSVC_OK)
            status = swap_module(e, c, image, err);
        if (status == JITSVC_OK)
            mark_linked(code);
    }
    pthread_mutex_unlock(&e->build_lock);
    return status;
}

static jitsvc_status resolve_functions(context *c, device_queue *queue, program *prog, prepared *p,
                                       jitsvc_error *err)
{
    pthread_mutex_lock(&prog->lock);
    const source_set *sources = &prog->code.sources;
    jitsvc_status status = module_check_functions(&c->image, sources, &p->code, err);
    for (size_t i = 0; i < p->code.use_count && status == JITSVC_OK; i++) {
        const char *name = p->code.uses[i].value->text;
        char *symbol = code_address_symbol(source_set_exporter(sources, name), name);
        status = context_read(c, queue, symbol, &p->functions[i], err);
        free(symbol);
    }
    pthread_mutex_unlock(&prog->lock);
    return status;
}

/* Kernels and function addresses die with their module. */
static jitsvc_status resolve(lane *l, program *prog, prepared *p, jitsvc_error *err)
{
    context *c = l->context;
    jitsvc_status status =
        p->code.use_count ? resolve_functions(c, l->queue, prog, p, err) : JITSVC_OK;
    for (size_t i = 0; i < p->code.call_count && status == JITSVC_OK; i++)
        if (p->code.calls[i].item)
            status = c->device->ops->kernel(c->device, c->module, p->code.calls[i].item->name,
                                            &p->kernels[i], err);
    if (status == JITSVC_OK) {
        p->generation = c->generation;
        mark_linked(&p->code);
    }
    return status;
}

static module_variable *find_variable(const context *c, const char *symbol)
{
    for (size_t i = 0; i < c->variable_count; i++)
        if (strcmp(c->variables[i].symbol, symbol) == 0)
            return &c->variables[i];
    return NULL;
}

static bool holds_constant(const context *c, const program_constant *wanted, const char *values)
{
    const module_variable *held = find_variable(c, wanted->symbol);
    return held &&
           (!held->address || memcmp(held->value, values + wanted->offset, wanted->bytes) == 0);
}

static bool holds_constants(const context *c, const program *prog, const char *values)
{
    for (size_t i = 0; i < prog->constant_count; i++)
        if (!holds_constant(c, &prog->constants[i], values))
            return false;
    return true;
}

static jitsvc_status write_constant(context *c, const program_constant *wanted, const char *values,
                                    jitsvc_error *err)
{
    device *dev = c->device;
    module_variable *held = find_variable(c, wanted->symbol);
    void *address = held ? held->address : NULL;
    jitsvc_status status = JITSVC_OK;
    if (held) /* kernels on any stream may be reading the old value */
        status = dev->ops->fence(dev, err);
    else if (module_symbol(&c->image, wanted->symbol))
        status = dev->ops->variable(dev, c->module, wanted->symbol, &address, err);
    if (status == JITSVC_OK && address)
        status =
            dev->ops->upload(dev, c->queue, address, values + wanted->offset, wanted->bytes, err);
    if (status == JITSVC_OK)
        status = dev->ops->wait(dev, c->queue, err);
    if (status != JITSVC_OK)
        return status;
    if (!held) {
        held = PUSH(&c->memory, c->variables, c->variable_count);
        *held = (module_variable){arena_string(&c->memory, wanted->symbol), address,
                                  arena_alloc(&c->memory, wanted->bytes)};
    }
    memcpy(held->value, values + wanted->offset, wanted->bytes);
    return JITSVC_OK;
}

static jitsvc_status write_constants(context *c, const program *prog, const char *values,
                                     jitsvc_error *err)
{
    jitsvc_status status = JITSVC_OK;
    for (size_t i = 0; i < prog->constant_count && status == JITSVC_OK; i++)
        if (!holds_constant(c, &prog->constants[i], values))
            status = write_constant(c, &prog->constants[i], values, err);
    return status;
}

jitsvc_status context_enter(lane *l, program *prog, prepared *p, const char *constants,
                            jitsvc_error *err)
{
    context *c = l->context;
    /* A run that changes constants keeps the write lock, or another could change them back. */
    for (bool writing = false;;) {
        (writing ? pthread_rwlock_wrlock : pthread_rwlock_rdlock)(&c->lock);
        jitsvc_status status = JITSVC_OK;
        bool resolved = p->generation == c->generation;
        if (!resolved && !module_has_items(&c->image, p->code.items, p->code.item_count)) {
            context_leave(c);
            status = provide(c, prog, p, err);
            if (status != JITSVC_OK)
                return status;
            continue;
        }
        if (!resolved)
            status = resolve(l, prog, p, err);
        if (status == JITSVC_OK && constants && !holds_constants(c, prog, constants)) {
            if (!writing) {
                context_leave(c);
                writing = true;
                continue;
            }
            status = write_constants(c, prog, constants, err);
        }
        if (status != JITSVC_OK)
            context_leave(c);
        return status;
    }
}
