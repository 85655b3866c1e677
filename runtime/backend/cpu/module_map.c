#include "backend/cpu/module_map.h"

#include "backend/cpu/build_dir.h"
#include "backend/cpu/object.h"
#include "base/file.h"
#include "base/text.h"
#include "jitsvc/cpu/checker.cuh"

#include <ctype.h>
#include <dlfcn.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>

/* A mangled name ends with the variable's own, after its length, and then perhaps `E`, `_2`, or
 * `I` and its template arguments. */
static const char *source_name(arena *memory, const char *symbol)
{
    const char *best = symbol;
    size_t best_length = strlen(symbol);
    for (const char *at = symbol; text_starts_with(symbol, "_Z") && *at; at++) {
        char *name;
        size_t length = isdigit((unsigned char)*at) ? strtoul(at, &name, 10) : 0;
        if (length == 0 || length > strlen(name))
            continue;
        const char *rest = name + length;
        if (*rest == 'I' || rest[strspn(rest, *rest == '_' ? "_0123456789" : "E")] == '\0')
            best = name, best_length = length;
    }
    return arena_copy(memory, best, best_length);
}

static const object_symbol *find_symbol(const object_symbol *symbols, size_t count,
                                        const char *start, const char *rest)
{
    for (const object_symbol *s = symbols; s < symbols + count; s++)
        if (text_starts_with(s->name, start) && strcmp(s->name + strlen(start), rest) == 0)
            return s;
    return NULL;
}

/* The namespace counts only at the start of a name: a kernel's images are in it too. */
static variable_kind thread_local_kind(const object_symbol *s)
{
    bool is_state = text_starts_with(s->name + strspn(s->name, "_ZNK"), "6jitsvc") ||
                    s->value % JITSVC_CPU_SHARED_ALIGNMENT != 0 ||
                    word_listed(" threadIdx blockIdx blockDim gridDim ", s->name, strlen(s->name));
    return is_state ? VARIABLE_STATE : VARIABLE_SHARED;
}

static void add_variables(module_map *map)
{
    size_t count, aliases = 0;
    object_symbol *symbols = object_symbols(&map->code, &count);
    const object_symbol *dynamic = find_symbol(symbols, count, "", "jitsvc_cpu_shared");
    const char *dynamic_name = "shared";
    for (const object_symbol *s = symbols; dynamic && s < symbols + count; s++) {
        if (!s->defined || s->function)
            continue;
        mapped_variable v = {source_name(&map->memory, s->name), VARIABLE_GLOBAL, (int64_t)s->value,
                             s->bytes};
        if (s->thread_local_storage) {
            v.kind = thread_local_kind(s);
            v.offset -= (int64_t)dynamic->value;
        } else if (s->value < map->read_only_bytes ||
                   find_symbol(symbols, count, CONSTANT_MARK, s->name)) {
            v.kind = VARIABLE_CONSTANT;
        }
        if (s->thread_local_storage && v.offset == 0) {
            if (s != dynamic && !text_starts_with(s->name, "_TLS_"))
                dynamic_name = aliases++ && strcmp(dynamic_name, v.name) != 0 ? "shared" : v.name;
        } else if (v.bytes > 0) {
            *PUSH(&map->memory, map->variables, map->variable_count) = v;
        }
    }
    *PUSH(&map->memory, map->variables, map->variable_count) =
        (mapped_variable){.name = dynamic_name, .kind = VARIABLE_DYNAMIC_SHARED};
    free(symbols);
}

module_map *module_map_new(void *library, const void *code, size_t bytes)
{
    module_map *map = mem_alloc(sizeof *map);
    strbuf_add(&map->code, code, bytes);
    struct link_map *loaded;
    dlinfo(library, RTLD_DI_LINKMAP, (void *)&loaded);
    memcpy((void *)&map->base, &loaded->l_addr, sizeof map->base);
    map->read_only_bytes = object_read_only_bytes(&map->code);
    add_variables(map);
    return map;
}

void module_map_free(module_map *map)
{
    if (!map)
        return;
    strbuf_free(&map->code);
    arena_free(&map->memory);
    free(map);
}

/* addr2line puts the folder of the compile before each name, and may add a remark. */
static bool add_own_line(char *line, strbuf *out)
{
    char *folder = strstr(line, "/" BUILD_DIR_PREFIX),
         *name = folder ? strchr(folder + 1, '/') : NULL;
    if (!name)
        return false;
    name += text_starts_with(name, "/./") ? 3 : 1;
    char *colon = strrchr(name, ':');
    size_t digits = colon ? strspn(colon + 1, "0123456789") : 0;
    if (digits == 0 || text_starts_with(name, "jitsvc") || text_starts_with(name, "generated:") ||
        text_starts_with(name, "unit.cu:"))
        return false;
    strbuf_add(out, name, (size_t)(colon - name) + 1 + digits);
    return true;
}

bool module_map_find_line(const module_map *map, const call_trace *trace, strbuf *out)
{
    char *program = trace->calls[0] ? program_find("addr2line") : NULL; /* g++ brings binutils */
    if (!program)
        return false;
    build_dir build;
    strbuf lines = {0};
    jitsvc_error ignored;
    bool found = false;
    if (build_dir_open(&build, program, &ignored) == JITSVC_OK &&
        build_dir_write(&build, "module.so", map->code.data, map->code.size, &ignored) ==
            JITSVC_OK) {
        word_list_split(&build.command, "--inlines --exe=module.so");
        for (size_t i = 0; i < TRACE_DEPTH && trace->calls[i]; i++)
            word_list_add(&build.command,
                          arena_format(&build.memory, "%tx", trace->calls[i] - 1 - map->base));
        build_dir_run(&build, NULL, NULL, &lines, &ignored);
    }
    for (char *rest = lines.data, *line; !found && (line = strsep(&rest, "\n"));)
        found = add_own_line(line, out);
    strbuf_free(&lines);
    build_dir_close(&build);
    free(program);
    return found;
}
