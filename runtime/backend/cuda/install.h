/* Finds CUDA's libraries in a toolkit, a conda environment or a pip install, loading nothing.
 * JITSVC_CUDA_DIR, if set, is the only place looked at. */
#ifndef BACKEND_CUDA_INSTALL_H
#define BACKEND_CUDA_INSTALL_H

#include "base/memory.h"

/* NVRTC, with the nvJitLink and the headers that belong to it. */
typedef struct {
    arena memory;
    int version; /* 1204 for 12.4 */
    const char *nvrtc, *builtins, *linker;
    const char **include_dirs;
    size_t include_dir_count;
} compiler_install;

/* The caller frees `out->memory`, also on failure. */
jitsvc_status install_find_compiler(compiler_install *out, jitsvc_error *err);
/* The caller frees the path, which is NULL on failure. */
jitsvc_status install_find_cufft(char **out, jitsvc_error *err);

#endif
