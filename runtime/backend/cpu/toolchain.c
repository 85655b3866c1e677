/* Builds CUDA sources into a shared object with the host's C++ compiler. */
#include "backend/common.h"

#include "backend/cpu/build_dir.h"
#include "backend/cpu/compiler_output.h"
#include "backend/cpu/module_map.h"
#include "backend/cpu/object.h"
#include "base/cgroup.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/text.h"
#include "base/threads.h"
#include "jitsvc/cpu/checker.cuh"

#include <gnu/libc-version.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>
#ifdef __x86_64__
#include <cpuid.h>
#endif

#define MAIN_NAME "unit.cu"

/* Strict ISO C++ keeps names such as `gamma` and `index` from being taken for built-ins. Nothing
 * vectorises while arithmetic may trap or set errno. */
#define LANGUAGE_OPTIONS                                                                           \
    "-x c++ -std=c++20 -nostdinc -I. -pipe -w -fPIC -march=native -fno-exceptions -fno-rtti "      \
    "-fno-threadsafe-statics -fno-sized-deallocation -fno-trapping-math -fno-math-errno "          \
    "-ffp-contract=off -fno-strict-aliasing -fno-stack-protector -fcf-protection=none "            \
    "-fno-semantic-interposition -ffunction-sections -fdata-sections -fno-show-column"
#define GCC_OPTIONS                                                                                \
    "-fno-extern-tls-init -fno-gnu-unique -fdiagnostics-plain-output -fmax-errors=8 "              \
    "-ftrack-macro-expansion=0 -Wno-narrowing"
#define CLANG_OPTIONS "-fno-caret-diagnostics -ferror-limit=8 -Wno-c++11-narrowing"
#define LINK_OPTIONS                                                                               \
    "-shared -nodefaultlibs -Wl,-Bsymbolic,--gc-sections,--no-undefined,--version-script=exports " \
    "-Wl,--as-needed -lm -lc -lgcc"
/* ThreadSanitizer's instrumentation reports every access, where AddressSanitizer's leaves out a
 * store after a load. It skips local and const arrays, which the other checks cover. */
#define SANITIZE_OPTIONS                                                                           \
    "-g1 -DJITSVC_SANITIZE=1 -fsanitize=thread,bounds,alignment,object-size "                      \
    "--param=tsan-distinguish-volatile=1 --param=tsan-instrument-func-entry-exit=0 "               \
    "-fno-omit-frame-pointer " FAITHFUL_OPTIONS
/* Inlining and unrolling turn local arrays into registers, which need no hook. What would move,
 * merge or invent an access, or assume that it is in bounds, is off: it could hide a finding, make
 * one up or change its line. */
#define FAITHFUL_OPTIONS                                                                           \
    "-O3 -fno-tree-loop-im -fno-tree-pre -fno-code-hoisting -fno-hoist-adjacent-loads "            \
    "-fno-tree-tail-merge -fno-crossjumping -fno-ipa-icf -fno-ipa-sra "                            \
    "-fno-optimize-sibling-calls "                                                                 \
    "-fno-aggressive-loop-optimizations -fno-isolate-erroneous-paths-dereference "                 \
    "-fno-tree-vectorize -fno-unswitch-loops"
#define HOOKS_OPTIONS "-O2 -fno-omit-frame-pointer -fno-optimize-sibling-calls -fno-builtin"

typedef struct {
    toolchain base;
    char *program, *options, *identity;
    bool clang;
} cpu_toolchain;

static jitsvc_status put_unit(build_dir *build, const unit_source *unit, jitsvc_error *err)
{
    strbuf text = {0};
    strbuf_puts(&text, "#line 1 \"");
    for (const char *c = unit->main.name; *c; c++)
        strbuf_printf(&text, strchr("\\\"\n", *c) ? "\\%03o" : "%c", *c);
    strbuf_printf(&text, "\"\n%s\n", unit->main.text);
    jitsvc_status status = build_dir_write(build, MAIN_NAME, text.data, text.size, err);
    strbuf_free(&text);
    size_t count;
    const source_file *files = unit_includes(unit, &build->memory, &count);
    for (size_t i = 0; i < count && status == JITSVC_OK; i++)
        status = build_dir_write(build, files[i].name, files[i].text, strlen(files[i].text), err);
    return status;
}

static jitsvc_status build_object(const cpu_toolchain *cxx, const unit_source *unit,
                                  const char *optimisation, strbuf *object, jitsvc_error *err)
{
    build_dir build;
    strbuf log = {0};
    jitsvc_status status = build_dir_open(&build, cxx->program, err);
    if (status == JITSVC_OK)
        status = put_unit(&build, unit, err);
    word_list_split(&build.command, cxx->options);
    word_list_split(&build.command, optimisation);
    word_list_split(&build.command, "-c " MAIN_NAME);
    if (status == JITSVC_OK)
        status = build_dir_run(&build, "unit.o", object, &log, err);
    if (status == JITSVC_ERR_PLUGIN)
        status = cpu_compile_failed(strbuf_text(&log), err);
    strbuf_free(&log);
    build_dir_close(&build);
    return status;
}

static jitsvc_status cpu_compile(toolchain *tools, const unit_source *unit, strbuf *object,
                                 jitsvc_error *err)
{
    const cpu_toolchain *cxx = (cpu_toolchain *)tools;
    if (!tools->sanitize || unit->unchecked)
        return build_object(cxx, unit, tools->line_info ? "-O3 -g1" : "-O3", object, err);
    return cxx->clang
               ? error_set(err, JITSVC_ERR_DEVICE, "--sanitize needs g++, not %s", cxx->program)
               : build_object(cxx, unit, SANITIZE_OPTIONS, object, err);
}

static bool is_supplied(const object_symbol *symbol)
{
    static const char state[] = " threadIdx blockIdx blockDim gridDim _ZL8warpSize ";
    static const char library[] = " vdprintf clock_gettime memmove _GLOBAL_OFFSET_TABLE_ "
                                  "_TLS_MODULE_BASE_ ";
    const char *name = symbol->name;
    size_t length = strlen(name);
    if (strstr(name, "6jitsvc3cpu") || text_starts_with(name, "jitsvc_cpu_") ||
        word_listed(state, name, length))
        return true;
    /* The compiler's own: aliases, and the accessors of thread-local variables. */
    if (strchr(name, '.') || text_starts_with(name, "_ZTH") || text_starts_with(name, "_ZTW"))
        return true;
    /* What is local to an intrinsic. */
    if (text_starts_with(name, "_ZZ") &&
        text_starts_with(name + 3 + strspn(name + 3, "0123456789"), "__"))
        return true;
    return !symbol->defined && (symbol->thread_local_storage || text_starts_with(name, "__") ||
                                toolchain_is_builtin(name) || word_listed(library, name, length));
}

static jitsvc_status cpu_symbols(toolchain *tools, const unit_source *unit, strbuf *list,
                                 jitsvc_error *err)
{
    strbuf object = {0};
    strbuf_truncate(list, 0);
    jitsvc_status status = build_object((cpu_toolchain *)tools, unit, "-O0", &object, err);
    size_t count;
    object_symbol *symbols = object_symbols(&object, &count);
    for (const object_symbol *s = symbols; count > 0; s++, count--) {
        const char *letters = !s->defined ? "UU" : s->function ? "fF" : "vV";
        if (!is_supplied(s))
            strbuf_printf(list, "%c %s\n", letters[s->external], s->name);
    }
    free(symbols);
    strbuf_free(&object);
    return status;
}

/* To the host's compiler, an `extern __shared__` array is thread-local and defined elsewhere. */
static void alias_shared_arrays(build_dir *build, const strbuf *object)
{
    size_t count;
    object_symbol *symbols = object_symbols(object, &count);
    for (const object_symbol *s = symbols; count > 0; s++, count--)
        if (!s->defined && s->thread_local_storage && strcmp(s->name, "_TLS_MODULE_BASE_") != 0)
            word_list_add(
                &build->command,
                arena_format(&build->memory, "-Wl,--defsym=%s=jitsvc_cpu_shared", s->name));
    free(symbols);
}

/* Marks the __constant__ variables for module_map.c, and adds the hooks if any code calls them. */
static jitsvc_status add_hooks(const cpu_toolchain *cxx, build_dir *build, const link_desc *link,
                               jitsvc_error *err)
{
    bool called = false;
    for (size_t i = 0, count; i < link->object_count; i++) {
        object_symbol *symbols = object_symbols(&link->objects[i], &count);
        for (const object_symbol *s = symbols; count > 0; s++, count--) {
            called = called || strcmp(s->name, "__tsan_init") == 0;
            if (s->defined && s->section_alignment == JITSVC_CPU_CONSTANT_ALIGNMENT)
                word_list_add(
                    &build->command,
                    arena_format(&build->memory, "-Wl,--defsym=" CONSTANT_MARK "%s=0", s->name));
        }
        free(symbols);
    }
    if (!called)
        return JITSVC_OK;
    strbuf object = {0};
    unit_source hooks = {.main = {MAIN_NAME, "#include \"jitsvc/cpu/hooks.cuh\""}};
    jitsvc_status status = build_object(cxx, &hooks, HOOKS_OPTIONS, &object, err);
    if (status == JITSVC_OK)
        status = build_dir_write(build, "hooks.o", object.data, object.size, err);
    word_list_split(&build->command,
                    "hooks.o -Wl,--wrap=malloc,--wrap=free,--sort-section=alignment");
    strbuf_free(&object);
    return status;
}

static jitsvc_status put_exports(build_dir *build, const link_desc *link, jitsvc_error *err)
{
    strbuf script = {0};
    strbuf_puts(&script, link->kernel_count + link->variable_count > 0 ? "{ global:\n" : "{\n");
    for (size_t i = 0; i < link->kernel_count; i++)
        strbuf_printf(&script, "\"%s\";\n", link->kernels[i]);
    for (size_t i = 0; i < link->variable_count; i++)
        strbuf_printf(&script, "\"%s\";\n", link->variables[i]);
    strbuf_puts(&script, "local: *; };\n");
    jitsvc_status status = build_dir_write(build, "exports", script.data, script.size, err);
    strbuf_free(&script);
    return status;
}

static jitsvc_status cpu_link(toolchain *tools, const link_desc *link, strbuf *code, strbuf *ptx,
                              jitsvc_error *err)
{
    build_dir build;
    strbuf log = {0};
    if (ptx)
        strbuf_truncate(ptx, 0);
    jitsvc_status status = build_dir_open(&build, ((cpu_toolchain *)tools)->program, err);
    if (status == JITSVC_OK)
        status = put_exports(&build, link, err);
    for (size_t i = 0; i < link->object_count && status == JITSVC_OK; i++) {
        const char *name = arena_format(&build.memory, "%zu.o", i);
        status = build_dir_write(&build, name, link->objects[i].data, link->objects[i].size, err);
        word_list_add(&build.command, name);
        alias_shared_arrays(&build, &link->objects[i]);
    }
    if (status == JITSVC_OK && tools->sanitize)
        status = add_hooks((cpu_toolchain *)tools, &build, link, err);
    word_list_split(&build.command, LINK_OPTIONS);
    if (status == JITSVC_OK)
        status = build_dir_run(&build, "module.so", code, &log, err);
    if (status == JITSVC_ERR_PLUGIN)
        status = cpu_link_failed(strbuf_text(&log), err);
    strbuf_free(&log);
    build_dir_close(&build);
    return status;
}

static void cpu_toolchain_close(toolchain *tools)
{
    cpu_toolchain *cxx = (cpu_toolchain *)tools;
    if (!cxx)
        return;
    free(cxx->program);
    free(cxx->options);
    free(cxx->identity);
    free(cxx);
}

static jitsvc_status find_compiler(char **out, jitsvc_error *err)
{
    const char *named = getenv("JITSVC_CXX");
    if (named && *named) {
        *out = *named == '/'        ? mem_string(named)
               : strchr(named, '/') ? realpath(named, NULL)
                                    : program_find(named);
        if (*out && file_exists(*out) && access(*out, X_OK) == 0)
            return JITSVC_OK;
        free(*out);
        return error_set(err, JITSVC_ERR_DEVICE, "JITSVC_CXX is \"%s\", which is not a program",
                         named);
    }
    static const char *const names[] = {"g++", "c++", "clang++"};
    *out = NULL;
    for (size_t i = 0; i < COUNT_OF(names) && !*out; i++)
        *out = program_find(names[i]);
    return *out ? JITSVC_OK
                : error_set(err, JITSVC_ERR_DEVICE,
                            "no C++ compiler was found, and plugins need one to run on the CPU: "
                            "install g++ 11 or later (apt install g++), or name one in JITSVC_CXX");
}

/* The processor features that -march=native depends on. */
static digest_text processor_features(void)
{
    digest sum = {0};
#ifdef __x86_64__
    static const unsigned leaves[][2] = {{1, 0}, {7, 0}, {7, 1}, {0x80000001, 0}};
    for (size_t i = 0; i < COUNT_OF(leaves); i++) {
        unsigned r[4] = {0};
        __get_cpuid_count(leaves[i][0], leaves[i][1], &r[0], &r[1], &r[2], &r[3]);
        if (leaves[i][0] == 1)
            r[1] = 0; /* it identifies the core, so it varies */
        hash_add(&sum, r, sizeof r);
    }
#else
    unsigned long features[] = {getauxval(AT_HWCAP), getauxval(AT_HWCAP2)};
    hash_add(&sum, features, sizeof features);
#endif
    return digest_hex(sum);
}

static char *choose_options(bool clang)
{
    if (clang)
        return mem_string(LANGUAGE_OPTIONS " " CLANG_OPTIONS);
#ifdef __x86_64__
    /* Left alone, GCC uses half of AVX-512's width, which suits programs that seldom vectorise. */
    return mem_format(LANGUAGE_OPTIONS " " GCC_OPTIONS " -mprefer-vector-width=512 "
                                       "-mtls-dialect=gnu2 -DJITSVC_LIBMVEC=%s",
                      gnu_get_libc_version() + strlen("2."));
#else
    return mem_string(LANGUAGE_OPTIONS " " GCC_OPTIONS);
#endif
}

jitsvc_status cpu_toolchain_open(toolchain **out, jitsvc_error *err)
{
    static const toolchain_ops ops = {.compile = cpu_compile,
                                      .symbols = cpu_symbols,
                                      .link = cpu_link,
                                      .close = cpu_toolchain_close};
    char *program;
    jitsvc_status status = find_compiler(&program, err);
    if (status != JITSVC_OK)
        return status;
    /* The file identifies the compiler's build; asking for its version would start a process. */
    char *real = realpath(program, NULL);
    const char *build = path_name(real ? real : program);
    struct stat info = {0};
    stat(program, &info);
    cpu_toolchain *cxx = mem_alloc(sizeof *cxx);
    cxx->program = program;
    cxx->clang = strstr(build, "clang") || strstr(path_name(program), "clang");
    cxx->options = choose_options(cxx->clang);
    cxx->identity =
        mem_format("%s %lld %lld, processor %s, %s " LINK_OPTIONS, build, (long long)info.st_size,
                   (long long)info.st_mtime, processor_features().text, cxx->options);
    cxx->base = (toolchain){.ops = &ops, .kind = BACKEND_CPU, .identity = cxx->identity};
    free(real);
    *out = &cxx->base;
    return JITSVC_OK;
}

void cpu_describe(strbuf *out)
{
    strbuf_printf(out, "cpu       %d usable cores, %zu MiB\n", threads_available(),
                  (size_t)(cgroup_memory_bytes() >> 20));
    char *program;
    jitsvc_error why;
    bool found = find_compiler(&program, &why) == JITSVC_OK;
    strbuf_printf(out, "C++       %s\n", found ? program : why.message);
    if (found)
        free(program);
}
