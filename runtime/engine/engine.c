#include "bundle/bundle.h"
#include "engine/internal.h"

#include <stdlib.h>
#include <string.h>

static target *target_for(engine *e, int arch, const engine_options *options)
{
    for (size_t i = 0; i < e->target_count; i++)
        if (e->targets[i].arch == arch)
            return &e->targets[i];
    target *t = &e->targets[e->target_count++];
    t->arch = arch;
    t->compiler.cache = e->cache;
    t->compiler.sanitize = options->sanitize;
    t->compiler.warnings = options->warnings;
    t->compiler.compiling = options->compiling;
    t->compiler.keep_dir = options->keep_dir ? arena_string(&e->memory, options->keep_dir) : NULL;
    return t;
}

/* A GPU is of no use without code for it, from the bundle or from a compiler. */
static jitsvc_status check_gpu(const void *user, const device *gpu, jitsvc_error *why_not)
{
    const engine *e = user;
    return e->bundle ? bundle_check_device(e->bundle, gpu, "", why_not)
                     : toolchain_check_driver(gpu->kind, gpu->arch, why_not);
}

jitsvc_status engine_open(const engine_options *options, engine **out, jitsvc_error *err)
{
    engine *e = mem_alloc(sizeof *e);
    pthread_mutex_init(&e->build_lock, NULL);
    pthread_mutex_init(&e->runtime_lock, NULL);
    pthread_mutex_init(&e->compiler_lock, NULL);
    pthread_mutex_init(&e->constants_lock, NULL);
    e->bundle = options->bundle;
    e->cache = cache_open(options->cache_dir, &options->warnings);
    device **devices = NULL;
    size_t count = 0;
    auto_options automatic = {check_gpu, e, options->warnings, &e->why_cpu};
    jitsvc_status status = devices_open(options->devices, &devices, &count, &automatic, err);
    e->contexts = arena_alloc(&e->memory, count * sizeof *e->contexts);
    e->targets = arena_alloc(&e->memory, count * sizeof *e->targets);
    for (size_t i = 0; i < count; i++) {
        devices[i]->sanitizes = options->sanitize;
        if (status == JITSVC_OK)
            status = context_open(&e->contexts[e->context_count++], devices[i],
                                  target_for(e, devices[i]->arch, options), err);
        else
            devices[i]->ops->close(devices[i]);
    }
    free(devices);
    for (size_t i = 0; e->bundle && i < count && status == JITSVC_OK; i++)
        status =
            bundle_check_device(e->bundle, e->contexts[i].device, strbuf_text(&e->why_cpu), err);
    *out = status == JITSVC_OK ? e : NULL;
    if (status != JITSVC_OK)
        engine_close(e);
    return status;
}

void engine_close(engine *e)
{
    if (!e)
        return;
    for (size_t i = e->context_count; i-- > 0;)
        context_close(&e->contexts[i]);
    for (size_t i = 0; i < e->target_count; i++) {
        compiler_close(&e->targets[i].compiler);
        module_image_free(&e->targets[i].latest);
    }
    cache_close(e->cache);
    strbuf_free(&e->why_cpu);
    free(e->programs);
    pthread_mutex_destroy(&e->build_lock);
    pthread_mutex_destroy(&e->runtime_lock);
    pthread_mutex_destroy(&e->compiler_lock);
    pthread_mutex_destroy(&e->constants_lock);
    arena_free(&e->memory);
    free(e);
}

size_t engine_device_count(const engine *e)
{
    return e->context_count;
}

device *engine_device(const engine *e, size_t index)
{
    return e->contexts[index].device;
}

const char *engine_why_cpu(const engine *e)
{
    return strbuf_text(&e->why_cpu);
}

void engine_set_quick(engine *e, bool quick)
{
    quick = quick && e->contexts[0].device->kind == BACKEND_CUDA;
    if (e->quick && !quick) {
        /* Forgetting what the modules hold makes the next run replace them. */
        for (size_t i = 0; i < e->target_count; i++)
            module_image_free(&e->targets[i].latest);
        for (size_t i = 0; i < e->context_count; i++)
            module_image_free(&e->contexts[i].image);
    }
    e->quick = quick;
}

engine_counts engine_get_counts(engine *e)
{
    engine_counts counts = {.loads = e->loads};
    for (size_t i = 0; i < e->target_count; i++) {
        counts.compiles += e->targets[i].compiler.compiles;
        counts.links += e->targets[i].compiler.links;
    }
    return counts;
}

jitsvc_status engine_compiler(engine *e, target *t, compiler **out, jitsvc_error *err)
{
    *out = &t->compiler;
    pthread_mutex_lock(&e->compiler_lock);
    backend_kind kind = e->contexts[0].device->kind;
    jitsvc_status status =
        t->compiler.tools ? JITSVC_OK : toolchain_check_driver(kind, t->arch, err);
    if (status == JITSVC_OK && !t->compiler.tools)
        status = compiler_open(&t->compiler, kind, t->arch, err);
    pthread_mutex_unlock(&e->compiler_lock);
    return status;
}

static constant_override *find_override(const engine *e, const char *symbol)
{
    for (size_t i = 0; i < e->override_count; i++)
        if (strcmp(e->overrides[i].symbol, symbol) == 0)
            return &e->overrides[i];
    return NULL;
}

void engine_set_constant(engine *e, const constant_spec *spec, const void *value)
{
    arena names = {0};
    const char *symbol = shared_constant_of(&names, spec).symbol;
    pthread_mutex_lock(&e->constants_lock);
    constant_override *set = find_override(e, symbol);
    if (set)
        memcpy(set->value, value, spec->bytes);
    else
        *PUSH(&e->memory, e->overrides, e->override_count) = (constant_override){
            arena_string(&e->memory, symbol), arena_copy(&e->memory, value, spec->bytes)};
    pthread_mutex_unlock(&e->constants_lock);
    arena_free(&names);
}

void engine_get_constant(engine *e, const constant_spec *spec, void *value)
{
    arena names = {0};
    const char *symbol = shared_constant_of(&names, spec).symbol;
    pthread_mutex_lock(&e->constants_lock);
    const constant_override *set = find_override(e, symbol);
    memcpy(value, set ? set->value : spec->default_value, spec->bytes);
    pthread_mutex_unlock(&e->constants_lock);
    arena_free(&names);
}

void engine_snapshot_constants(engine *e, const program *prog, strbuf *out)
{
    strbuf_truncate(out, 0);
    strbuf_add(out, prog->constant_values.data, prog->constant_values.size);
    if (prog->constant_count == 1)
        return;
    pthread_mutex_lock(&e->constants_lock);
    for (const program_constant *c = prog->constants; c < prog->constants + prog->constant_count;
         c++) {
        const constant_override *set = find_override(e, c->symbol);
        if (set)
            memcpy(out->data + c->offset, set->value, c->bytes);
    }
    pthread_mutex_unlock(&e->constants_lock);
}

static jitsvc_status fetch_runtime_code(engine *e, context *c, const runtime_code *code,
                                        bool compile, strbuf *out, jitsvc_error *err)
{
    if (e->bundle &&
        bundle_runtime_code(e->bundle, c->device->arch, code->source, code->version, out))
        return JITSVC_OK;
    compiler *tools;
    jitsvc_status status = engine_compiler(e, c->target, &tools, err);
    if (status != JITSVC_OK)
        return compile ? status : JITSVC_OK;
    return module_build_embedded(tools, code->source, code->kernels, code->kernel_count, compile,
                                 out, err);
}

jitsvc_status engine_runtime_module(engine *e, size_t device_index, const runtime_code *code,
                                    bool compile, device_module **out, jitsvc_error *err)
{
    context *c = &e->contexts[device_index];
    jitsvc_status status = JITSVC_OK;
    strbuf linked = {0};
    *out = NULL;
    pthread_mutex_lock(&e->runtime_lock);
    for (size_t i = 0; i < c->runtime_module_count; i++)
        if (c->runtime_modules[i].code == code)
            *out = c->runtime_modules[i].module;
    if (!*out)
        status = fetch_runtime_code(e, c, code, compile, &linked, err);
    if (status == JITSVC_OK && linked.size > 0) {
        status = c->device->ops->load(c->device, linked.data, linked.size, out, err);
        if (status == JITSVC_OK)
            *PUSH(NULL, c->runtime_modules, c->runtime_module_count) = (runtime_module){code, *out};
    }
    pthread_mutex_unlock(&e->runtime_lock);
    strbuf_free(&linked);
    return status;
}
