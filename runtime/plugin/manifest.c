#include "plugin/reader.h"

#include "base/file.h"

#include <limits.h>
#include <string.h>

enum { MANIFEST_VERSION = 1 };

const char *const plugin_kind_names[] = {"pixel", "sample", "kernel", "library", "axes", NULL};
const char *const channel_rule_names[] = {"same", "grey", "rgb", "rgba", "widest", NULL};

#define KEYS(...) ((const char *const[]){__VA_ARGS__, NULL})
enum {
    KERNELS = 1 << PLUGIN_KERNEL,
    SERVICES = (1 << PLUGIN_LIBRARY) - 1,
    AXES = 1 << PLUGIN_AXES,
    ALL_KINDS = 31
};

static const char *const section_names[] = {"plugin", "constant", "param", "size", "input",
                                            "output", "scratch",  "check", "pass", NULL};
static const struct {
    unsigned kinds; /* of the plugins that may have it */
    const char *const *keys;
} section_rules[SECTION_TYPES] = {
    {ALL_KINDS, KEYS("kind", "description", "help", "version", "source", "entry", "backends",
                     "channels", "width", "height", "split", "exports", "requires",
                     "keeps_geometry", "copies_samples", "clear", "per_channel", "origin",
                     "spacing", "operation", "reach", "uses_position", "cell", "components",
                     "separation", "wraps", "each_channel", "include", "define", "repeat")},
    {ALL_KINDS, KEYS("type", "default", "help")},
    {SERVICES | AXES, KEYS("type", "default", "min", "max", "help", "unit", "constant", "choices",
                           "format", "arguments", "macro", "variable")},
    {SERVICES, KEYS("value", "help")},
    {SERVICES | AXES, KEYS("type", "shape", "optional", "help", "axes", "when", "picture", "reads",
                           "filter", "address", "normalized", "labels", "as")},
    {SERVICES, KEYS("type", "shape", "channels", "zero", "help", "axes", "merge", "count", "when",
                    "labels", "quantity", "picture", "as", "from")},
    {KERNELS, KEYS("type", "shape", "channels", "zero", "help", "merge", "labels", "as", "from")},
    {SERVICES, KEYS("that", "message")},
    {KERNELS, KEYS("kernel", "args", "block", "grid", "cover", "shared", "repeat", "swap", "when",
                   "backends", "fft", "axes", "help", "gathers", "until")},
};

const char *manifest_c_name(arena *memory, const char *name)
{
    char *spelled = arena_string(memory, name);
    for (char *hyphen = spelled; (hyphen = strchr(hyphen, '-'));)
        *hyphen = '_';
    return spelled;
}

jitsvc_status manifest_check_name(manifest_reader *r, const ini_section *section)
{
    if (!text_is_identifier(section->name))
        return error_at(
            r->err, JITSVC_ERR_SYNTAX, section->at,
            "the name of this [%s] is '%s', expected letters, digits and _, as in [%s NAME]",
            section->type, section->name, section->type);
    const section_list *inputs = &r->sections[SECTION_INPUT];
    bool is_in = inputs->count > 0 && inputs->items[0] == section && text_same(section->name, "in");
    if (!is_in && text_index(section->name, KEYS("in", "service", "iteration")) >= 0)
        return error_at(r->err, JITSVC_ERR_SYNTAX, section->at,
                        "'%s' is a reserved name, expected another", section->name);
    return JITSVC_OK;
}

jitsvc_status manifest_check_unique(manifest_reader *r, const ini_section *section,
                                    section_type among)
{
    for (size_t i = 0; i < r->sections[among].count; i++) {
        const ini_section *other = r->sections[among].items[i];
        if (other != section && text_same(other->name, section->name))
            return error_at(r->err, JITSVC_ERR_SYNTAX, section->at,
                            "'%s' is also the name of the [%s] on line %d, expected another",
                            section->name, other->type, other->at.line);
    }
    return JITSVC_OK;
}

jitsvc_status manifest_allow_key(manifest_reader *r, const ini_section *section, const char *key,
                                 bool allowed, const char *user)
{
    const ini_entry *entry = ini_find(section, key);
    if (!entry || allowed)
        return JITSVC_OK;
    return error_at(r->err, JITSVC_ERR_SYNTAX, entry->at, "'%s' is only for %s", key, user);
}

jitsvc_status manifest_backends(manifest_reader *r, const ini_section *section, unsigned *out)
{
    const ini_entry *entry = ini_find(section, "backends");
    *out = entry ? 0 : RUNS_ON_BOTH;
    if (!entry)
        return JITSVC_OK;
    text_list names = ini_split(r->memory, entry->value);
    jitsvc_status status = ini_require(section, "backends", &entry, r->err);
    for (size_t i = 0; i < names.count && status == JITSVC_OK; i++) {
        int which = 0;
        ini_entry one = {.key = "backends", .value = names.items[i], .at = entry->at};
        status = ini_choice(&one, KEYS("cuda", "cpu"), &which, r->err);
        *out |= which == 0 ? RUNS_ON_CUDA : RUNS_ON_CPU;
    }
    return status;
}

/* The version comes before all else: a later format may have sections and keys of its own. */
static jitsvc_status check_version(manifest_reader *r, const ini_file *file)
{
    for (size_t i = 0; i < file->section_count && !r->head; i++)
        if (text_same(file->sections[i].type, "plugin"))
            r->head = &file->sections[i];
    int version = MANIFEST_VERSION;
    const ini_entry *entry = r->head ? ini_find(r->head, "version") : NULL;
    if (ini_integer(entry, 1, INT_MAX, &version, NULL) == JITSVC_OK && version == MANIFEST_VERSION)
        return JITSVC_OK;
    return error_at(r->err, JITSVC_ERR_UNSUPPORTED, entry ? entry->at : NOWHERE,
                    "version is '%s', expected %d: it is the manifest's format, and this is the "
                    "newest that jitsvc " JITSVC_VERSION " reads",
                    entry ? entry->value : "", MANIFEST_VERSION);
}

static jitsvc_status sort_sections(manifest_reader *r, const ini_file *file)
{
    for (size_t i = 0; i < file->section_count; i++) {
        const ini_section *section = &file->sections[i];
        int type;
        jitsvc_status status = ini_section_type(section, section_names, &type, r->err);
        if (status == JITSVC_OK)
            status = ini_check_keys(section, section_rules[type].keys, r->err);
        if (status != JITSVC_OK)
            return status;
        if (type == SECTION_PLUGIN && *section->name)
            return error_at(r->err, JITSVC_ERR_SYNTAX, section->at,
                            "expected [plugin] with no name: a plugin is named after its file");
        *PUSH(r->memory, r->sections[type].items, r->sections[type].count) = section;
    }
    if (!r->head)
        return error_at(r->err, JITSVC_ERR_SYNTAX, r->made->at, "expected a [plugin] section");
    return JITSVC_OK;
}

static jitsvc_status read_kind(manifest_reader *r)
{
    const ini_entry *entry;
    int kind = 0;
    jitsvc_status status = ini_require(r->head, "kind", &entry, r->err);
    if (status != JITSVC_OK)
        return error_set(r->err, status, "%s: pixel, sample, kernel or library",
                         r->err ? r->err->message : "");
    status = ini_choice(entry, plugin_kind_names, &kind, r->err);
    r->made->kind = kind;
    for (int type = 0; type < SECTION_TYPES && status == JITSVC_OK; type++)
        if (r->sections[type].count > 0 && !(section_rules[type].kinds >> kind & 1))
            status = error_at(r->err, JITSVC_ERR_SYNTAX, r->sections[type].items[0]->at,
                              "a plugin with `kind = %s` cannot have a [%s] section",
                              plugin_kind_names[kind], section_names[type]);
    return status;
}

static jitsvc_status check_head_keys(manifest_reader *r)
{
    static const struct {
        const char *key, *user;
        unsigned kinds;
    } limited[] = {
        {"entry", "pixel and sample services; a [pass] names a kernel", SERVICES & ~KERNELS},
        {"channels", "services", SERVICES},
        {"keeps_geometry", "services", SERVICES},
        {"copies_samples", "services", SERVICES},
        {"per_channel", "services", SERVICES},
        {"origin", "services", SERVICES},
        {"spacing", "services", SERVICES},
        {"reach", "services", SERVICES},
        {"uses_position", "services", SERVICES},
        {"cell", "`kind = kernel`", KERNELS},
        {"components", "`kind = kernel`", KERNELS},
        {"wraps", "`kind = sample`", 1 << PLUGIN_SAMPLE},
        {"width", "`kind = sample`", 1 << PLUGIN_SAMPLE},
        {"height", "`kind = sample`", 1 << PLUGIN_SAMPLE},
        {"split", "`kind = kernel`", KERNELS},
        {"operation", "`kind = axes`", AXES},
        {"each_channel", "`kind = kernel`", KERNELS},
        {"clear", "`kind = kernel`", KERNELS},
        {"repeat", "`kind = kernel`", KERNELS},
    };
    jitsvc_status status = JITSVC_OK;
    for (size_t i = 0; i < COUNT_OF(limited) && status == JITSVC_OK; i++)
        status = manifest_allow_key(r, r->head, limited[i].key,
                                    limited[i].kinds >> r->made->kind & 1, limited[i].user);
    return status;
}

static jitsvc_status check_identifier(manifest_reader *r, const char *key, const char *name,
                                      place at)
{
    if (text_is_identifier(name))
        return JITSVC_OK;
    return error_at(r->err, JITSVC_ERR_SYNTAX, at,
                    "%s is '%s', expected letters, digits and _, with no digit first", key, name);
}

static jitsvc_status check_label(manifest_reader *r, const char *key, const char *name, place at)
{
    if (text_is_label(name))
        return JITSVC_OK;
    return error_at(r->err, JITSVC_ERR_SYNTAX, at, "%s is '%s', expected letters, digits, _ and -",
                    key, name);
}

typedef jitsvc_status name_check(manifest_reader *r, const char *key, const char *name, place at);

static jitsvc_status read_names(manifest_reader *r, const char *key, name_check *check,
                                const char ***out, size_t *count)
{
    const ini_entry *entry = ini_find(r->head, key);
    if (!entry)
        return JITSVC_OK;
    text_list list = ini_split(r->memory, entry->value);
    if (list.count > INI_MAX_KEYS)
        return error_at(r->err, JITSVC_ERR_LIMIT, entry->at,
                        "%s has more than the limit of %d names", key, INI_MAX_KEYS);
    jitsvc_status status = JITSVC_OK;
    for (size_t i = 0; i < list.count && status == JITSVC_OK; i++) {
        status = check(r, arena_format(r->memory, "a name in '%s'", key), list.items[i], entry->at);
        for (size_t j = 0; j < i && status == JITSVC_OK; j++)
            if (strcmp(list.items[i], list.items[j]) == 0)
                status = error_at(r->err, JITSVC_ERR_SYNTAX, entry->at, "%s names '%s' twice", key,
                                  list.items[i]);
    }
    *out = list.items;
    *count = list.count;
    return status;
}

static jitsvc_status read_entry(manifest_reader *r)
{
    plugin *p = r->made;
    if (p->kind != PLUGIN_PIXEL && p->kind != PLUGIN_SAMPLE)
        return JITSVC_OK;
    const ini_entry *entry = ini_find(r->head, "entry");
    p->entry = entry ? entry->value : manifest_c_name(r->memory, p->name);
    if (manifest_is_function_name(p->entry))
        return JITSVC_OK;
    if (entry)
        return check_identifier(r, "entry", entry->value, entry->at);
    return error_at(r->err, JITSVC_ERR_SYNTAX, p->at,
                    "a function cannot be called '%s', expected `entry =` to name it", p->entry);
}

static jitsvc_status read_head(manifest_reader *r)
{
    plugin *p = r->made;
    p->at = r->head->at;
    p->description = ini_value(r->head, "description", "");
    p->help = ini_value(r->head, "help", "");
    /* A step's own source keeps its extension, so that it shadows no plugin. */
    const char *label = path_is_source(p->name) ? text_label_of_file(r->memory, p->name) : p->name;
    jitsvc_status status = check_label(r, "the plugin's name, from its file,", label, p->at);
    if (status == JITSVC_OK)
        status = read_entry(r);
    if (status == JITSVC_OK)
        status = manifest_backends(r, r->head, &p->backends);
    if (status == JITSVC_OK)
        status = ini_bool(ini_find(r->head, "keeps_geometry"), &p->keeps_geometry, r->err);
    p->keeps_geometry |= p->kind == PLUGIN_PIXEL;
    p->clear = p->kind == PLUGIN_KERNEL;
    if (status == JITSVC_OK)
        status = ini_bool(ini_find(r->head, "clear"), &p->clear, r->err);
    if (status == JITSVC_OK)
        status = read_names(r, "exports", check_identifier, &p->exports, &p->export_count);
    if (status == JITSVC_OK)
        status = read_names(r, "requires", check_label, &p->requires, &p->require_count);
    return status;
}

static bool needs_source(const plugin *p)
{
    bool needed = p->generates || p->entry || p->export_count > 0;
    for (size_t i = 0; i < p->pass_count; i++)
        needed |= p->passes[i].kind == PASS_KERNEL;
    return needed;
}

static jitsvc_status find_source(manifest_reader *r, const manifest_origin *origin)
{
    plugin *p = r->made;
    const ini_entry *entry = ini_find(r->head, "source");
    const char *name = entry ? entry->value : arena_format(r->memory, "%s.cu", p->name);
    if (origin->in_memory) {
        p->source_text = origin->source;
        p->source_path = origin->source ? name : NULL;
        return JITSVC_OK;
    }
    const char *dir = arena_take(r->memory, path_dir(origin->path));
    const char *path = arena_take(r->memory, path_join(dir, name));
    if (file_exists(path))
        p->source_path = path;
    else if (entry || needs_source(p))
        return error_at(r->err, JITSVC_ERR_NOT_FOUND, entry ? entry->at : p->at,
                        "the plugin's source %s is missing", path);
    return JITSVC_OK;
}

jitsvc_status manifest_read(arena *memory, const ini_file *file, const manifest_origin *origin,
                            const plugin **out, jitsvc_error *err)
{
    static jitsvc_status (*const stages[])(manifest_reader *) = {
        read_kind,
        check_head_keys,
        read_head,
        manifest_declare_constants,
        manifest_declare_params,
        manifest_imply_textures,
        manifest_declare_buffers,
        manifest_define_textures,
        manifest_open_scope,
        manifest_define_defaults,
        manifest_define_sizes,
        manifest_define_shapes,
        manifest_define_axes,
        manifest_define_split,
        manifest_define_checks,
        manifest_define_outputs,
        manifest_define_passes,
        manifest_define_tiles,
        manifest_define_readings,
        manifest_define_pointers,
        manifest_define_repeat,
    };
    manifest_reader r = {.memory = memory, .err = err};
    r.made = arena_alloc(memory, sizeof *r.made);
    r.rules = arena_alloc(memory, sizeof *r.rules);
    *r.made = (plugin){.name = origin->name,
                       .at = {origin->path, 1},
                       .manifest_text = file->text,
                       .rules = r.rules};
    jitsvc_status status = check_version(&r, file);
    if (status == JITSVC_OK)
        status = sort_sections(&r, file);
    for (size_t i = 0; i < COUNT_OF(stages) && status == JITSVC_OK; i++)
        status = stages[i](&r);
    if (status == JITSVC_OK)
        status = find_source(&r, origin);
    if (status == JITSVC_OK)
        status = manifest_read_compiler_options(&r);
    *out = status == JITSVC_OK ? r.made : NULL;
    return status;
}
