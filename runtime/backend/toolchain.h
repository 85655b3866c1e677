/* The compilers: NVRTC and nvJitLink, or the host's C++ compiler. They need no device. Any number
 * of threads may use one toolchain. */
#ifndef BACKEND_TOOLCHAIN_H
#define BACKEND_TOOLCHAIN_H

#include "backend/backend.h"
#include "base/embedded.h"

/* One translation unit of CUDA C++20, which starts with `#include "jitsvc/prelude.cuh"`. It can
 * include the embedded files, its own `headers` and, for a GPU, CUDA's; nothing else. */
typedef struct {
    source_file main;
    const source_file *headers; /* their names have no folder */
    size_t header_count;
    bool unchecked; /* the runtime's own, which `sanitize` leaves alone */
} unit_source;

typedef struct {
    const strbuf *objects;
    size_t object_count;
    /* The symbols that the host will ask for. Everything that they do not reach is dropped. */
    const char *const *kernels, *const *variables;
    size_t kernel_count, variable_count;
    const char *prefix; /* every symbol that starts with this is in those lists; or NULL */
} link_desc;

typedef struct toolchain toolchain;

/* A failure that is the source's fault is JITSVC_ERR_PLUGIN, and its message is the compiler's
 * diagnostics, each starting "file:line: " with the names that #line gave. A missing compiler is
 * JITSVC_ERR_DEVICE. Results replace the contents of the strbuf. */
typedef struct {
    jitsvc_status (*compile)(toolchain *, const unit_source *, strbuf *object, jitsvc_error *);
    /* An unoptimised compile that lists the unit's functions and variables, static ones too.
     * Each line is a letter, a space and the linker's name for it: `F` a function defined with
     * external linkage (weak too), `V` such a variable, `f` and `v` the same with internal linkage,
     * `U` used but not defined. What the back end itself supplies is left out: maths, printf,
     * `extern __shared__` arrays and the prelude's own state. */
    jitsvc_status (*symbols)(toolchain *, const unit_source *, strbuf *list, jitsvc_error *);
    /* Links a cubin or a shared object. For a GPU, `ptx` (which may be NULL) gets the same as PTX.
     * Only the optimiser contracts a*b+c, never the assembler, so that jitsvc::settle() holds. */
    jitsvc_status (*link)(toolchain *, const link_desc *, strbuf *code, strbuf *ptx,
                          jitsvc_error *);
    void (*close)(toolchain *);
    /* Both are NULL unless the toolchain can link in two steps. The first is link() for a part of a
     * module, and does nearly all the work. The second joins parts into one cubin, in which the
     * constants that several of them define exist once. They may share no other symbol. */
    jitsvc_status (*link_part)(toolchain *, const link_desc *, strbuf *part, jitsvc_error *);
    jitsvc_status (*join)(toolchain *, const strbuf *parts, size_t count, strbuf *code,
                          jitsvc_error *);
} toolchain_ops;

struct toolchain {
    const toolchain_ops *ops;
    backend_kind kind;
    int arch;
    /* For cache keys: the compiler's build, its options and the target; no absolute path. */
    const char *identity;
    /* Set before the first compile, for code that names its source lines. A cubin then holds PTX.
     */
    bool line_info;
    bool sanitize; /* likewise, on the CPU, for code whose launches have `checks` */
};

/* Finds the compiler without loading or starting it, which the first compile does. Without one it
 * is JITSVC_ERR_DEVICE, saying how to get it. An NVRTC that suits this machine's driver is
 * preferred. */
jitsvc_status toolchain_open(backend_kind kind, int arch, toolchain **out, jitsvc_error *err);
/* Fails unless toolchain_open() finds a compiler whose code this machine's driver can run. */
jitsvc_status toolchain_check_driver(backend_kind kind, int arch, jitsvc_error *err);

/* Whether both preludes declare a function of this name in the global namespace. */
bool toolchain_is_builtin(const char *name);
/* Whether the prelude stands in for this <header>, as for "stdint.h" or "cuda_runtime.h". */
bool toolchain_supplies_header(const char *name);

#endif
