/* NVRTC compiles each unit to LTO-IR, and nvJitLink links them into a cubin. From CUDA 13 it can
 * also make a relocatable cubin of each part of a module, and join those. */
#include "backend/common.h"

#include "backend/cuda/compiler_output.h"
#include "backend/cuda/driver.h"
#include "backend/cuda/install.h"
#include "base/text.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#endif

enum { NVRTC_ERROR_COMPILATION = 6, NVRTC_WITH_CACHE = 1209, LINKER_WITH_PARTS = 1300 };
enum { LINK_INPUT_CUBIN = 1, LINK_INPUT_LTOIR = 3 };

/* Raising the stack limit would affect the whole host program. */
#define COMPILE_OPTIONS "-std=c++20 -rdc=true -default-device -device-int128 -w"
#define STACK_OPTION "-modify-stack-limit=false"
/* Units are always linked with -lto, which finds duplicate symbols. */
#define LINK_OPTIONS "-lto -optimize-unused-variables -Xptxas=-fmad=false"

/* What NVRTC is to make. The PTX is unoptimised, and the cubin relocatable. */
typedef enum { TO_LTOIR, TO_PTX, TO_CUBIN } compile_goal;

/* One use of nvJitLink. */
typedef struct {
    const char *options;
    int input_kind;
    bool gives_ptx;
} link_step;

static const link_step units_to_cubin = {LINK_OPTIONS, LINK_INPUT_LTOIR, false};
static const link_step units_to_ptx = {LINK_OPTIONS " -ptx", LINK_INPUT_LTOIR, true};
static const link_step parts_to_cubin = {"", LINK_INPUT_CUBIN, false};

/* NVRTC and nvJitLink hand everything over in the same way: its size, then its bytes. */
typedef struct {
    int (*size)(void *handle, size_t *bytes);
    int (*get)(void *handle, char *out);
} product;

typedef struct {
    int (*create)(void **program, const char *text, const char *name, int header_count,
                  const char *const *headers, const char *const *names);
    int (*compile)(void *program, int option_count, const char *const *options);
    int (*destroy)(void **program);
    const char *(*error_name)(int result);
    int (*arch_count)(int *count);
    int (*archs)(int *archs);
    product log, ltoir, ptx, cubin;
} nvrtc_api;

typedef struct {
    int (*create)(void **link, unsigned option_count, const char *const *options);
    int (*add)(void *link, int kind, const void *data, size_t bytes, const char *name);
    int (*complete)(void *link);
    int (*destroy)(void **link);
    product log, cubin, ptx;
} linker_api;

typedef struct {
    toolchain base;
    compiler_install install;
    pthread_mutex_t lock; /* for loading */
    bool loaded;
    nvrtc_api nvrtc;
    linker_api linker;
} cuda_toolchain;

static int fetch(const product *what, void *handle, strbuf *out)
{
    size_t bytes = 0;
    strbuf_truncate(out, 0);
    int result = what->size(handle, &bytes);
    return result == 0 && bytes > 0 ? what->get(handle, strbuf_extend(out, bytes)) : result;
}

static jitsvc_status load_nvrtc(cuda_toolchain *cuda, jitsvc_error *err)
{
    static const library_symbol symbols[] = {
        {"nvrtcCreateProgram", offsetof(nvrtc_api, create)},
        {"nvrtcCompileProgram", offsetof(nvrtc_api, compile)},
        {"nvrtcDestroyProgram", offsetof(nvrtc_api, destroy)},
        {"nvrtcGetErrorString", offsetof(nvrtc_api, error_name)},
        {"nvrtcGetNumSupportedArchs", offsetof(nvrtc_api, arch_count)},
        {"nvrtcGetSupportedArchs", offsetof(nvrtc_api, archs)},
        {"nvrtcGetProgramLogSize", offsetof(nvrtc_api, log.size)},
        {"nvrtcGetProgramLog", offsetof(nvrtc_api, log.get)},
        {"nvrtcGetLTOIRSize", offsetof(nvrtc_api, ltoir.size)},
        {"nvrtcGetLTOIR", offsetof(nvrtc_api, ltoir.get)},
        {"nvrtcGetCUBINSize", offsetof(nvrtc_api, cubin.size)},
        {"nvrtcGetCUBIN", offsetof(nvrtc_api, cubin.get)},
        {"nvrtcGetPTXSize", offsetof(nvrtc_api, ptx.size)},
        {"nvrtcGetPTX", offsetof(nvrtc_api, ptx.get)},
    };
    /* NVRTC opens its built-ins by name alone, which in a pip install finds them only if loaded. */
    jitsvc_status status = library_load(cuda->install.builtins, NULL, 0, NULL, err);
    if (status == JITSVC_OK)
        status = library_load(cuda->install.nvrtc, symbols, COUNT_OF(symbols), &cuda->nvrtc, err);
    return status;
}

/* Its functions carry the version of their signature, and none has changed within a major one. */
static jitsvc_status load_linker(cuda_toolchain *cuda, jitsvc_error *err)
{
    library_symbol symbols[] = {
        {"Create", offsetof(linker_api, create)},
        {"AddData", offsetof(linker_api, add)},
        {"Complete", offsetof(linker_api, complete)},
        {"Destroy", offsetof(linker_api, destroy)},
        {"GetErrorLogSize", offsetof(linker_api, log.size)},
        {"GetErrorLog", offsetof(linker_api, log.get)},
        {"GetLinkedCubinSize", offsetof(linker_api, cubin.size)},
        {"GetLinkedCubin", offsetof(linker_api, cubin.get)},
        {"GetLinkedPtxSize", offsetof(linker_api, ptx.size)},
        {"GetLinkedPtx", offsetof(linker_api, ptx.get)},
    };
    for (size_t i = 0; i < COUNT_OF(symbols); i++)
        symbols[i].name = arena_format(&cuda->install.memory, "__nvJitLink%s_%d_0", symbols[i].name,
                                       cuda->install.version / 100);
    return library_load(cuda->install.linker, symbols, COUNT_OF(symbols), &cuda->linker, err);
}

/* Appends their names to `list`, and returns whether `arch` is among them. */
static bool list_archs(const nvrtc_api *nvrtc, int arch, strbuf *list)
{
    int count = 0;
    bool known = false;
    nvrtc->arch_count(&count);
    int *archs = mem_alloc(count * sizeof *archs);
    nvrtc->archs(archs);
    for (int i = 0; i < count; i++) {
        strbuf_printf(list, "%ssm_%d", i > 0 ? ", " : "", archs[i]);
        known = known || archs[i] == arch;
    }
    free(archs);
    return known;
}

static jitsvc_status load_both(cuda_toolchain *cuda, jitsvc_error *err)
{
    strbuf known = {0};
    jitsvc_status status = load_nvrtc(cuda, err);
    if (status == JITSVC_OK && !list_archs(&cuda->nvrtc, cuda->base.arch, &known))
        status = error_set(err, JITSVC_ERR_DEVICE,
                           "NVRTC %d.%d cannot compile for sm_%d, only for %s; JITSVC_CUDA_DIR can "
                           "name another version",
                           cuda->install.version / 100, cuda->install.version % 100,
                           cuda->base.arch, strbuf_text(&known));
    strbuf_free(&known);
    return status == JITSVC_OK ? load_linker(cuda, err) : status;
}

static jitsvc_status ensure_loaded(cuda_toolchain *cuda, jitsvc_error *err)
{
    pthread_mutex_lock(&cuda->lock);
    jitsvc_status status = cuda->loaded ? JITSVC_OK : load_both(cuda, err);
    cuda->loaded = status == JITSVC_OK;
    pthread_mutex_unlock(&cuda->lock);
    return status;
}

static int create_program(const nvrtc_api *nvrtc, const unit_source *unit, arena *memory,
                          void **out)
{
    word_list names = {.memory = memory}, texts = {.memory = memory};
    size_t count;
    const source_file *files = unit_includes(unit, memory, &count);
    for (size_t i = 0; i < count; i++) {
        word_list_add(&names, files[i].name);
        word_list_add(&texts, files[i].text);
    }
    return nvrtc->create(out, unit->main.text, unit->main.name, (int)names.count, texts.items,
                         names.items);
}

static word_list compile_options(const cuda_toolchain *cuda, compile_goal goal, arena *memory)
{
    word_list options = {.memory = memory};
    word_list_split(&options, COMPILE_OPTIONS " " STACK_OPTION);
    word_list_add(&options, arena_format(memory, "-arch=%s_%d", goal == TO_CUBIN ? "sm" : "compute",
                                         cuda->base.arch));
    if (goal == TO_LTOIR)
        word_list_split(&options, cuda->base.line_info ? "-dlto -lineinfo" : "-dlto");
    if (goal == TO_CUBIN)
        word_list_split(&options, "-minimal -fmad=false");
    if (cuda->install.version >= NVRTC_WITH_CACHE) /* using that cache would start the driver */
        word_list_split(&options, goal == TO_PTX ? "--no-cache -Ofc=max" : "--no-cache");
    for (size_t i = 0; i < cuda->install.include_dir_count; i++)
        word_list_add(&options, arena_format(memory, "-I%s", cuda->install.include_dirs[i]));
    return options;
}

static jitsvc_status compile_failed(const nvrtc_api *nvrtc, void *program, int result,
                                    jitsvc_error *err)
{
    strbuf log = {0}, errors = {0};
    if (program)
        fetch(&nvrtc->log, program, &log);
    nvrtc_log_errors(strbuf_text(&log), &errors);
    jitsvc_status status =
        result == NVRTC_ERROR_COMPILATION
            ? error_set(err, JITSVC_ERR_PLUGIN, "%s", strbuf_text(errors.size ? &errors : &log))
            : error_set(err, JITSVC_ERR_DEVICE, "NVRTC error %d, %s: %s", result,
                        nvrtc->error_name(result), strbuf_text(&log));
    strbuf_free(&log);
    strbuf_free(&errors);
    return status;
}

static jitsvc_status run_nvrtc(cuda_toolchain *cuda, const unit_source *unit, compile_goal goal,
                               strbuf *out, jitsvc_error *err)
{
    jitsvc_status status = ensure_loaded(cuda, err);
    if (status != JITSVC_OK)
        return status;
    const nvrtc_api *nvrtc = &cuda->nvrtc;
    arena memory = {0};
    void *program = NULL;
    word_list options = compile_options(cuda, goal, &memory);
    int result = create_program(nvrtc, unit, &memory, &program);
    if (result == 0)
        result = nvrtc->compile(program, (int)options.count, options.items);
    if (result == 0)
        result = fetch(goal == TO_LTOIR ? &nvrtc->ltoir
                       : goal == TO_PTX ? &nvrtc->ptx
                                        : &nvrtc->cubin,
                       program, out);
    if (result != 0)
        status = compile_failed(nvrtc, program, result, err);
    if (program)
        nvrtc->destroy(&program);
    arena_free(&memory);
    return status;
}

static jitsvc_status cuda_compile(toolchain *tools, const unit_source *unit, strbuf *object,
                                  jitsvc_error *err)
{
    return run_nvrtc((cuda_toolchain *)tools, unit, TO_LTOIR, object, err);
}

static jitsvc_status cuda_symbols(toolchain *tools, const unit_source *unit, strbuf *list,
                                  jitsvc_error *err)
{
    strbuf ptx = {0};
    strbuf_truncate(list, 0);
    jitsvc_status status = run_nvrtc((cuda_toolchain *)tools, unit, TO_PTX, &ptx, err);
    ptx_list_symbols(strbuf_text(&ptx), list);
    strbuf_free(&ptx);
    return status;
}

/* The linker takes each name as a part of a name, and spends up to 30 ms searching for it. So one
 * prefix stands for all the names that have it. */
static void add_used(word_list *options, const char *kind, const char *const *names, size_t count,
                     const char *prefix)
{
    if (prefix)
        word_list_add(options, arena_format(options->memory, "-%s-used=%s", kind, prefix));
    for (size_t i = 0; i < count; i++)
        if (!prefix || !text_starts_with(names[i], prefix))
            word_list_add(options, arena_format(options->memory, "-%s-used=%s", kind, names[i]));
}

static word_list link_options(const cuda_toolchain *cuda, const link_desc *link,
                              const link_step *step, arena *memory)
{
    word_list options = {.memory = memory};
    word_list_split(&options, step->options);
    if (cuda->base.line_info)
        word_list_add(&options, "-lineinfo");
    if (cuda->install.version >= NVRTC_WITH_CACHE)
        word_list_add(&options, "-no-cache");
    word_list_add(&options, arena_format(memory, "-arch=sm_%d", cuda->base.arch));
    add_used(&options, "kernels", link->kernels, link->kernel_count, link->prefix);
    add_used(&options, "variables", link->variables, link->variable_count, link->prefix);
    return options;
}

/* nvJitLink 13.0 leaks a few dozen bytes here, which LeakSanitizer should ignore. */
static int complete_link(const linker_api *linker, void *handle)
{
#ifdef __SANITIZE_ADDRESS__
    __lsan_disable();
    int result = linker->complete(handle);
    __lsan_enable();
    return result;
#else
    return linker->complete(handle);
#endif
}

static jitsvc_status run_linker(const cuda_toolchain *cuda, const link_desc *link,
                                const link_step *step, strbuf *out, jitsvc_error *err)
{
    const linker_api *linker = &cuda->linker;
    arena memory = {0};
    strbuf log = {0}, errors = {0};
    void *handle = NULL;
    word_list options = link_options(cuda, link, step, &memory);
    int result = linker->create(&handle, (unsigned)options.count, options.items);
    if (result != 0)
        handle = NULL; /* version 12.4 crashes on destroying it */
    for (size_t i = 0; i < link->object_count && result == 0; i++)
        result = linker->add(handle, step->input_kind, link->objects[i].data, link->objects[i].size,
                             "unit");
    jitsvc_status blame = result == 0 ? JITSVC_ERR_PLUGIN : JITSVC_ERR_DEVICE;
    if (result == 0)
        result = complete_link(linker, handle);
    if (result == 0)
        result = fetch(step->gives_ptx ? &linker->ptx : &linker->cubin, handle, out);
    if (handle) {
        fetch(&linker->log, handle, &log);
        linker->destroy(&handle);
    }
    linker_log_errors(strbuf_text(&log), &errors);
    /* A link without -lto logs a duplicate symbol, and then succeeds. */
    jitsvc_status status = result == 0 && !strstr(strbuf_text(&errors), "Multiple definition")
                               ? JITSVC_OK
                               : error_set(err, blame, "cannot link (nvJitLink error %d): %s",
                                           result, strbuf_text(&errors));
    strbuf_free(&log);
    strbuf_free(&errors);
    arena_free(&memory);
    return status;
}

static jitsvc_status cuda_link(toolchain *tools, const link_desc *link, strbuf *code, strbuf *ptx,
                               jitsvc_error *err)
{
    cuda_toolchain *cuda = (cuda_toolchain *)tools;
    jitsvc_status status = ensure_loaded(cuda, err);
    if (status == JITSVC_OK)
        status = run_linker(cuda, link, &units_to_cubin, code, err);
    if (status != JITSVC_OK || !ptx)
        return status;
    strbuf loose = {0};
    status = run_linker(cuda, link, &units_to_ptx, &loose, err);
    strbuf_truncate(ptx, 0);
    ptx_pin_rounding(strbuf_text(&loose), ptx);
    strbuf_free(&loose);
    return status;
}

/* NVRTC assembles the part, because nvJitLink's relocatable output is wrong: with -r, version 13.0
 * fixes the addresses of shared arrays and private constants before they have any. */
static jitsvc_status cuda_link_part(toolchain *tools, const link_desc *link, strbuf *part,
                                    jitsvc_error *err)
{
    cuda_toolchain *cuda = (cuda_toolchain *)tools;
    strbuf ptx = {0}, text = {0};
    jitsvc_status status = ensure_loaded(cuda, err);
    if (status == JITSVC_OK)
        status = run_linker(cuda, link, &units_to_ptx, &ptx, err);
    if (status == JITSVC_OK) {
        ptx_as_source(strbuf_text(&ptx), &text);
        status =
            run_nvrtc(cuda, &(unit_source){.main = {"part.cu", text.data}}, TO_CUBIN, part, err);
    }
    strbuf_free(&ptx);
    strbuf_free(&text);
    return status;
}

static jitsvc_status cuda_join(toolchain *tools, const strbuf *parts, size_t count, strbuf *code,
                               jitsvc_error *err)
{
    cuda_toolchain *cuda = (cuda_toolchain *)tools;
    link_desc link = {.objects = parts, .object_count = count};
    jitsvc_status status = ensure_loaded(cuda, err);
    return status == JITSVC_OK ? run_linker(cuda, &link, &parts_to_cubin, code, err) : status;
}

static void cuda_toolchain_close(toolchain *tools)
{
    cuda_toolchain *cuda = (cuda_toolchain *)tools;
    if (!cuda)
        return;
    pthread_mutex_destroy(&cuda->lock);
    arena_free(&cuda->install.memory);
    free(cuda);
}

static long long file_bytes(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 ? info.st_size : 0;
}

static jitsvc_status open_suiting(install_needs needs, toolchain **out, jitsvc_error *err)
{
    static const toolchain_ops whole = {.compile = cuda_compile,
                                        .symbols = cuda_symbols,
                                        .link = cuda_link,
                                        .close = cuda_toolchain_close};
    static const toolchain_ops in_parts = {cuda_compile,         cuda_symbols,   cuda_link,
                                           cuda_toolchain_close, cuda_link_part, cuda_join};
    cuda_toolchain *cuda = mem_alloc(sizeof *cuda);
    cuda->base = (toolchain){.ops = &whole, .kind = BACKEND_CUDA, .arch = needs.arch};
    pthread_mutex_init(&cuda->lock, NULL);
    compiler_install *install = &cuda->install;
    jitsvc_status status = install_find_compiler(needs, install, err);
    if (status != JITSVC_OK) {
        cuda_toolchain_close(&cuda->base);
        return status;
    }
    if (install->version >= LINKER_WITH_PARTS)
        cuda->base.ops = &in_parts;
    /* The libraries' sizes tell builds of one version apart, on any machine. */
    cuda->base.identity = arena_format(
        &install->memory, "nvrtc %d %lld %lld, sm_%d, " COMPILE_OPTIONS " " LINK_OPTIONS,
        install->version, file_bytes(install->nvrtc), file_bytes(install->linker), needs.arch);
    *out = &cuda->base;
    return JITSVC_OK;
}

/* Code for another machine need not suit the driver of this one. */
jitsvc_status cuda_toolchain_open(int arch, toolchain **out, jitsvc_error *err)
{
    install_needs needs = {arch, driver_cuda_major()};
    if (open_suiting(needs, out, err) == JITSVC_OK ||
        open_suiting((install_needs){.arch = arch}, out, NULL) == JITSVC_OK)
        return JITSVC_OK;
    return JITSVC_ERR_DEVICE;
}

jitsvc_status cuda_toolchain_check(int arch, int *version, jitsvc_error *err)
{
    compiler_install install;
    jitsvc_status status =
        install_find_compiler((install_needs){arch, driver_cuda_major()}, &install, err);
    if (version)
        *version = install.version;
    arena_free(&install.memory);
    return status;
}

void cuda_describe_toolchain(int arch, strbuf *out)
{
    install_needs needs = {arch, driver_cuda_major()};
    toolchain *tools = NULL;
    jitsvc_error why;
    if (open_suiting(needs, &tools, &why) != JITSVC_OK ||
        load_nvrtc((cuda_toolchain *)tools, &why) != JITSVC_OK ||
        load_linker((cuda_toolchain *)tools, &why) != JITSVC_OK) {
        strbuf_printf(out, "NVRTC     %s\n", why.message);
        cuda_toolchain_close(tools);
        return;
    }
    const cuda_toolchain *cuda = (cuda_toolchain *)tools;
    const compiler_install *install = &cuda->install;
    strbuf_printf(out, "NVRTC     %d.%d, %s\n          for ", install->version / 100,
                  install->version % 100, install->nvrtc);
    list_archs(&cuda->nvrtc, 0, out);
    strbuf_printf(out, "\nnvJitLink %s\nheaders   ", install->linker);
    if (install->include_dir_count > 0)
        strbuf_printf(out, "%s\n", install->include_dirs[0]);
    else
        strbuf_printf(out,
                      "none beside NVRTC; plugins need them only for cuda_fp16.h, CUB and the "
                      "like: `pip install %s`\n",
                      install->version < 1300
                          ? "nvidia-cuda-runtime-cu12 nvidia-cuda-cccl-cu12"
                          : "nvidia-cuda-runtime nvidia-cuda-cccl nvidia-cuda-crt");
    cuda_toolchain_close(tools);
}
