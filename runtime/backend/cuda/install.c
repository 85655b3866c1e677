#include "backend/cuda/install.h"

#include "backend/common.h"
#include "base/file.h"

#include <glob.h>
#include <stdlib.h>
#include <string.h>

enum { OLDEST_NVRTC = 1204 };

static void add_path(word_list *list, const char *path)
{
    if (path && *path)
        word_list_add(list, arena_string(list->memory, path));
}

static int newest_first(const void *a, const void *b)
{
    return strverscmp(*(char *const *)b, *(char *const *)a);
}

/* `dir` is taken as it is, whatever characters it has. */
static void add_matches(word_list *list, const char *dir, const char *pattern)
{
    strbuf full = {0};
    for (const char *c = dir; *c; c++)
        strbuf_printf(&full, strchr("\\*?[", *c) ? "\\%c" : "%c", *c);
    strbuf_printf(&full, "/%s", pattern);
    glob_t found = {0};
    if (glob(full.data, GLOB_NOSORT, NULL, &found) == 0) {
        qsort((void *)found.gl_pathv, found.gl_pathc, sizeof *found.gl_pathv, newest_first);
        for (size_t i = 0; i < found.gl_pathc; i++)
            add_path(list, found.gl_pathv[i]);
    }
    globfree(&found);
    strbuf_free(&full);
}

static const char *parent(arena *memory, const char *path)
{
    char *dir = path_dir(path);
    const char *kept = arena_string(memory, dir);
    free(dir);
    return kept;
}

static void add_prefix_of(word_list *list, const char *program)
{
    char *path = program_find(program);
    if (path)
        add_path(list, parent(list->memory, parent(list->memory, path)));
    free(path);
}

static const char *chosen_root(void)
{
    const char *root = getenv("JITSVC_CUDA_DIR");
    return root && *root ? root : NULL;
}

/* What the user has pointed at comes before what merely lies about. */
static word_list list_roots(arena *memory)
{
    word_list roots = {.memory = memory};
    add_path(&roots, chosen_root());
    if (roots.count > 0)
        return roots;
    static const char *const variables[] = {"CUDA_HOME", "CUDA_PATH", "VIRTUAL_ENV",
                                            "CONDA_PREFIX"};
    for (size_t i = 0; i < COUNT_OF(variables); i++)
        add_path(&roots, getenv(variables[i]));
    static const char *const lists[] = {"LD_LIBRARY_PATH", "PYTHONPATH"};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        const char *value = getenv(lists[i]);
        for (char *rest = value ? arena_string(memory, value) : NULL; rest;)
            add_path(&roots, strsep(&rest, ":"));
    }
    add_prefix_of(&roots, "nvcc");
    add_path(&roots, "/usr/local/cuda");
    add_matches(&roots, "/usr/local", "cuda-*");
    add_path(&roots, "/opt/cuda");
    add_prefix_of(&roots, "python3");
    const char *home = getenv("HOME");
    if (home) {
        add_matches(&roots, home, ".local");
        add_matches(&roots, home, ".pyenv/versions/*");
    }
    add_path(&roots, "/usr/local");
    add_path(&roots, "/usr");
    return roots;
}

/* A root is a toolkit, an environment, a site-packages folder, or the folder of the libraries. */
static word_list list_libraries(arena *memory, const char *root, const char *name)
{
    static const char *const folders[] = {".",
                                          "lib64",
                                          "lib",
                                          "targets/*/lib",
                                          "lib/*-linux-gnu",
                                          "nvidia/*/lib",
                                          "lib/python3*/*-packages/nvidia/*/lib"};
    word_list found = {.memory = memory};
    for (size_t i = 0; i < COUNT_OF(folders); i++)
        add_matches(&found, root, arena_format(memory, "%s/%s", folders[i], name));
    return found;
}

static const char *first_match(arena *memory, const char *dir, const char *pattern)
{
    word_list found = {.memory = memory};
    add_matches(&found, dir, pattern);
    return found.count > 0 ? found.items[0] : NULL;
}

/* pip puts each of CUDA 12's parts in a folder of its own. */
static void find_headers(compiler_install *install, const char *lib_dir)
{
    static const char *const folders[] = {"../include",
                                          "../include/cccl",
                                          "../targets/*/include",
                                          "../targets/*/include/cccl",
                                          "../../cuda_runtime/include",
                                          "../../cuda_cccl/include",
                                          "../../cuda_nvcc/include",
                                          "../../include"};
    static const char *const signs[] = {"cuda_fp16.h", "cub/cub.cuh", "crt/host_defines.h"};
    arena *memory = &install->memory;
    const char *last = "";
    for (size_t sign = 0; sign < COUNT_OF(signs); sign++) {
        for (size_t i = 0; i < COUNT_OF(folders); i++) {
            char *file = (char *)first_match(
                memory, lib_dir, arena_format(memory, "%s/%s", folders[i], signs[sign]));
            if (!file)
                continue;
            file[strlen(file) - strlen(signs[sign]) - 1] = '\0';
            if (strcmp(file, last) != 0)
                last = *PUSH(memory, install->include_dirs, install->include_dir_count) = file;
            break;
        }
    }
}

/* The built-ins' name is the one that every kind of install gives both version numbers. */
static bool accept_compiler(compiler_install *install, const char *builtins, strbuf *rejected)
{
    arena *memory = &install->memory;
    char *rest;
    int major = (int)strtol(strstr(path_name(builtins), ".so.") + 4, &rest, 10);
    int minor = *rest == '.' ? (int)strtol(rest + 1, NULL, 10) : 0;
    const char *dir = parent(memory, builtins);
    const char *linker = arena_format(memory, "libnvJitLink.so.%d", major);
    install->version = 100 * major + minor;
    install->builtins = builtins;
    install->nvrtc = first_match(memory, dir, arena_format(memory, "libnvrtc.so.%d", major));
    install->linker = first_match(memory, dir, linker);
    if (!install->linker)
        install->linker =
            first_match(memory, dir, arena_format(memory, "../../nvjitlink/lib/%s", linker));
    const char *flaw = install->version < OLDEST_NVRTC ? "is too old"
                       : !install->nvrtc               ? "lacks libnvrtc"
                       : !install->linker              ? "lacks nvJitLink"
                                                       : NULL;
    if (!flaw)
        find_headers(install, dir);
    else if (rejected->size == 0)
        strbuf_printf(rejected, " (%d.%d in %s %s)", major, minor, dir, flaw);
    return !flaw;
}

static const char *where_looked(arena *memory)
{
    return chosen_root() ? arena_format(memory, " in JITSVC_CUDA_DIR, %s", chosen_root()) : "";
}

jitsvc_status install_find_compiler(compiler_install *out, jitsvc_error *err)
{
    *out = (compiler_install){0};
    strbuf rejected = {0};
    bool found = false;
    word_list roots = list_roots(&out->memory);
    for (size_t r = 0; r < roots.count && !found; r++) {
        word_list files = list_libraries(&out->memory, roots.items[r], "libnvrtc-builtins.so.*.*");
        for (size_t i = 0; i < files.count && !found; i++)
            found = accept_compiler(out, files.items[i], &rejected);
    }
    jitsvc_status status = JITSVC_OK;
    if (!found)
        status = error_set(err, JITSVC_ERR_DEVICE,
                           "no NVRTC 12.4 or later was found%s%s, and plugins need it to compile "
                           "for a GPU: install the CUDA toolkit, or `pip install nvidia-cuda-nvrtc "
                           "nvidia-nvjitlink`, or name an install in JITSVC_CUDA_DIR",
                           where_looked(&out->memory), strbuf_text(&rejected));
    strbuf_free(&rejected);
    return status;
}

jitsvc_status install_find_cufft(char **out, jitsvc_error *err)
{
    *out = NULL;
    arena memory = {0};
    word_list roots = list_roots(&memory);
    for (size_t r = 0; r < roots.count && !*out; r++) {
        word_list files = list_libraries(&memory, roots.items[r], "libcufft.so.[1-9][0-9]");
        *out = files.count > 0 ? mem_string(files.items[0]) : NULL;
    }
    jitsvc_status status = JITSVC_OK;
    if (!*out)
        status =
            error_set(err, JITSVC_ERR_DEVICE,
                      "no cuFFT was found%s, and FFT passes need it on a GPU: install the CUDA "
                      "toolkit, or `pip install nvidia-cufft` (with -cu12 for CUDA 12)",
                      where_looked(&memory));
    arena_free(&memory);
    return status;
}
