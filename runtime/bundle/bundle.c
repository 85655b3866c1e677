#include "base/file_load.h"
#include "bundle/contents.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define BUNDLE_LIMIT_BYTES ((size_t)16 << 30)

/* A NULL name matches any. */
static const bundle_entry *find_entry(const bundle *b, const char *kind, const char *name)
{
    for (const bundle_entry *e = b->entries; e && e < b->entries + b->entry_count; e++)
        if (strcmp(e->kind, kind) == 0 && (!name || strcmp(e->name, name) == 0))
            return e;
    return NULL;
}

const char *bundle_entry_text(const bundle *b, const char *kind)
{
    const bundle_entry *e = find_entry(b, kind, NULL);
    return e ? e->data : "";
}

static jitsvc_status damaged(const bundle *b, const bundle_entry *e, jitsvc_error *err)
{
    return error_set(err, JITSVC_ERR_FORMAT, "%s: the bundle's %s %s is damaged", b->name, e->kind,
                     e->name);
}

/* "ID STATEFUL CONSTANT..." */
static jitsvc_status read_record(bundle *b, const bundle_entry *e, jitsvc_error *err)
{
    source_record *r = PUSH(&b->memory, b->records, b->record_count);
    char *rest = arena_string(&b->memory, e->data), *id = strsep(&rest, " ");
    const char *stateful = strsep(&rest, " ");
    if (!stateful || strlen(id) != 32 || strspn(id, "0123456789abcdef") != 32)
        return damaged(b, e, err);
    r->plugin = e->name;
    r->id.low = strtoull(id + 16, NULL, 16);
    id[16] = '\0';
    r->id.high = strtoull(id, NULL, 16);
    r->stateful = *stateful == '1';
    while (rest)
        *PUSH(&b->memory, r->constants.items, r->constants.count) = strsep(&rest, " ");
    return JITSVC_OK;
}

static jitsvc_status read_module(bundle *b, const bundle_entry *e, jitsvc_error *err)
{
    const bundle_entry *facts = find_entry(b, "facts", e->name);
    long arch = strtol(e->name, NULL, 10);
    if (!facts || arch < 10 || arch > 9999)
        return damaged(b, e, err);
    bundled_module *m = PUSH(&b->memory, b->modules, b->module_count);
    m->arch = (int)arch;
    m->is_ptx = strcmp(e->kind, "ptx") == 0;
    if (!arena_reserve(&b->memory, e->bytes))
        return error_memory(err, b->name);
    /* The driver wants a cubin aligned, and PTX with its NUL. */
    m->image.code =
        (strbuf){.data = arena_copy(&b->memory, e->data, e->bytes), .size = e->bytes + m->is_ptx};
    m->image.symbol_table = (strbuf){.data = (char *)facts->data, .size = facts->bytes};
    return JITSVC_OK;
}

static jitsvc_status read_file(bundle *b, const bundle_entry *e, jitsvc_error *err)
{
    int fd = memfd_create("jitsvc-bundle", MFD_CLOEXEC);
    if (fd < 0)
        return error_errno(err, "%s: cannot unpack %s", b->name, e->name);
    *PUSH(&b->memory, b->files, b->file_count) =
        (bundled_file){e->name, fd, arena_format(&b->memory, "/proc/self/fd/%d", fd)};
    return fd_write_at(fd, b->name, e->data, e->bytes, 0, err);
}

static jitsvc_status read_entries(bundle *b, jitsvc_error *err)
{
    plugin_text *texts = NULL;
    size_t text_count = 0;
    jitsvc_status status = container_read(&b->memory, strbuf_text(&b->bytes), b->bytes.size,
                                          b->name, &b->version, &b->entries, &b->entry_count, err);
    for (size_t i = 0; i < b->entry_count && status == JITSVC_OK; i++) {
        const bundle_entry *e = &b->entries[i];
        if (strcmp(e->kind, "manifest") == 0)
            *PUSH(&b->memory, texts, text_count) = (plugin_text){e->name, e->data, NULL};
        else if (strcmp(e->kind, "plugin") == 0)
            status = read_record(b, e, err);
        else if (strcmp(e->kind, "cubin") == 0 || strcmp(e->kind, "ptx") == 0)
            status = read_module(b, e, err);
        else if (strcmp(e->kind, "file") == 0)
            status = read_file(b, e, err);
    }
    if (status == JITSVC_OK && !find_entry(b, "pipeline", NULL))
        return error_set(err, JITSVC_ERR_FORMAT, "%s: the bundle holds no pipeline", b->name);
    registry_options options = {.texts = texts, .text_count = text_count};
    return status == JITSVC_OK ? registry_open(&options, &b->plugins, err) : status;
}

static jitsvc_status adopt(strbuf bytes, const char *name, bundle **out, jitsvc_error *err)
{
    bundle *b = mem_alloc(sizeof *b);
    b->name = arena_string(&b->memory, name);
    b->bytes = bytes;
    jitsvc_status status = read_entries(b, err);
    *out = status == JITSVC_OK ? b : NULL;
    if (status != JITSVC_OK)
        bundle_close(b);
    return status;
}

jitsvc_status bundle_open(const char *path, bundle **out, jitsvc_error *err)
{
    strbuf bytes = {0};
    *out = NULL;
    jitsvc_status status = file_load(path, BUNDLE_LIMIT_BYTES, &bytes, err);
    if (status == JITSVC_OK)
        return adopt(bytes, path, out, err);
    strbuf_free(&bytes);
    return status;
}

jitsvc_status bundle_parse(const void *data, size_t bytes, const char *name, bundle **out,
                           jitsvc_error *err)
{
    strbuf copy = {0};
    strbuf_add(&copy, data, bytes);
    return adopt(copy, name, out, err);
}

void bundle_close(bundle *b)
{
    if (!b)
        return;
    for (size_t i = 0; i < b->file_count; i++)
        close(b->files[i].fd);
    registry_free(b->plugins);
    strbuf_free(&b->bytes);
    arena_free(&b->memory);
    free(b);
}

jitsvc_status bundle_pipeline(const bundle *b, pipeline **out, jitsvc_error *err)
{
    return pipeline_parse(bundle_entry_text(b, "pipeline"), b->name, ".", out, err);
}

const registry *bundle_registry(const bundle *b)
{
    return b->plugins;
}

static const char *map_file(void *user, const plan_file_use *use)
{
    const bundle *b = user;
    char *name = mem_format("%s.%s", use->step, use->key);
    const char *path = NULL;
    for (size_t i = 0; i < b->file_count && !use->from_option; i++)
        if (strcmp(b->files[i].use, name) == 0)
            path = b->files[i].path;
    free(name);
    return path;
}

/* A bundle of 0.1.0 lacks them, and has code only for the stages that its release made. */
static bool has_sample_kernels(const bundle *b)
{
    for (size_t i = 0; i < b->entry_count; i++)
        if (strcmp(b->entries[i].kind, "runtime") == 0 &&
            strstr(b->entries[i].name, " engine/samples/"))
            return true;
    return false;
}

jitsvc_status bundle_plan(const bundle *b, const pipeline *source, plan **out, jitsvc_error *err)
{
    plan_options options = {map_file, (void *)b, .wide_as_floats = !has_sample_kernels(b),
                            .fusion = b->version == BUNDLE_WHOLE_CHAINS ? FUSE_WHOLE_CHAINS
                                                                        : FUSE_SHORT_CHAINS};
    return plan_build_with(source, b->plugins, &options, out, err);
}

const source_record *bundle_records(const bundle *b, size_t *count)
{
    static const source_record none;
    *count = b->record_count;
    return b->records ? b->records : &none;
}

/* The newest cubin that runs on `arch`, or else PTX, which runs on any later GPU. */
static const bundled_module *module_for(const bundle *b, int arch)
{
    const bundled_module *best = NULL;
    for (const bundled_module *m = b->modules; m && m < b->modules + b->module_count; m++)
        if (m->is_ptx
                ? m->arch <= arch && !best
                : cubin_runs_on(m->arch, arch) && (!best || best->is_ptx || m->arch > best->arch))
            best = m;
    return best;
}

jitsvc_status bundle_check_device(const bundle *b, const device *dev, const char *why_cpu,
                                  jitsvc_error *err)
{
    if (dev->kind == BACKEND_CPU)
        return error_set(err, JITSVC_ERR_DEVICE,
                         "%s: a bundle holds code for GPUs only, and cannot run on the CPU%s%s",
                         b->name, *why_cpu ? "; " : "", why_cpu);
    if (module_for(b, dev->arch))
        return JITSVC_OK;
    strbuf targets = {0};
    bundle_add_targets(b, &targets);
    error_set(err, JITSVC_ERR_DEVICE,
              "%s: no code for %s (%s, sm_%d), only for %s; bundle again with --arch sm_%d",
              b->name, dev->label, dev->name, dev->arch, strbuf_text(&targets), dev->arch);
    strbuf_free(&targets);
    return JITSVC_ERR_DEVICE;
}

jitsvc_status bundle_module(const bundle *b, int arch, const schedule *s, const schedule_code *code,
                            const module_image **out, jitsvc_error *err)
{
    *out = &module_for(b, arch)->image;
    if (module_has_items(*out, code->items, code->item_count))
        return JITSVC_OK;
    strbuf stages = {0};
    schedule_describe(s, &stages);
    strbuf_truncate(&stages, stages.size - 1);
    error_set(
        err, JITSVC_ERR_UNSUPPORTED,
        "%s: no code for this run; the bundle covers the formats %s, with the pipeline's own "
        "steps, output types and compiled-in parameters. Bundle again with --formats, --type or "
        "--set to cover:\n%s",
        b->name, bundle_entry_text(b, "formats"), stages.data);
    strbuf_free(&stages);
    return JITSVC_ERR_UNSUPPORTED;
}

char *bundle_runtime_name(int arch, const char *source, int version)
{
    if (version > 0)
        return mem_format("%d %s version %d", arch, source, version);
    return mem_format("%d %s %s", arch, source, digest_hex(module_embedded_digest()).text);
}

bool bundle_runtime_code(const bundle *b, int arch, const char *source, int version, strbuf *out)
{
    const bundled_module *m = module_for(b, arch);
    if (!m || m->is_ptx)
        return false;
    char *name = bundle_runtime_name(m->arch, source, version);
    const bundle_entry *e = find_entry(b, "runtime", name);
    free(name);
    if (e)
        strbuf_add(out, e->data, e->bytes);
    return e != NULL;
}
