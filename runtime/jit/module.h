/* Compiles and links items into a module. Both the units and the module are cached. */
#ifndef JIT_MODULE_H
#define JIT_MODULE_H

#include "backend/toolchain.h"
#include "jit/cache.h"
#include "jit/code.h"

#include <stdatomic.h>

#define FULL_SCALE_SYMBOL "jitsvc_full_scale"

typedef struct {
    toolchain *tools;
    cache *cache;
    const char *keep_dir; /* where to leave what is generated, or NULL */
    bool ships;           /* the code is for a bundle, so has no line information even if kept */
    bool sanitize;
    reporter warnings;
    reporter compiling; /* told before each compile or link that the cache does not save */
    digest key;         /* of the toolchain, this release and its device headers */
    atomic_size_t compiles, links;
} compiler;

/* The caller first sets `cache`, and optionally `keep_dir` and `warnings`. */
jitsvc_status compiler_open(compiler *c, backend_kind kind, int arch, jitsvc_error *err);
void compiler_close(compiler *c);
/* Tells `compiling`. */
void compiler_announce(const compiler *c);
/* Writes a file under `keep_dir`, if there is one. */
void compiler_keep(const compiler *c, const char *folder, const char *name, const void *data,
                   size_t bytes);

typedef struct {
    strbuf code;
    /* Lines of "KEY VALUE", each after a newline: its items and variables, with no value, and the
     * types of its exports and function parameters. */
    strbuf symbol_table;
} module_image;

/* Where the key's value starts (it ends with the line), or NULL. */
const char *module_symbol(const module_image *image, const char *key);
bool module_has_items(const module_image *image, code_item *const *items, size_t count);
void module_image_free(module_image *image);

/* `ptx` may be NULL. */
jitsvc_status module_build(compiler *c, code_item *const *items, size_t count, module_image *out,
                           strbuf *ptx, jitsvc_error *err);
/* The same, but any cached module that holds the items will do. The cache is asked for the last one
 * that `purpose` linked them into, so that a warm run finds its final module at once, in whatever
 * order its formats arrive. With `quick`, a module that is not cached is built for a short
 * compile, not for speed. Its results are the same. */
jitsvc_status module_find_or_build(compiler *c, digest purpose, code_item *const *items,
                                   size_t count, bool quick, module_image *out, jitsvc_error *err);

/* Links one embedded file alone. Without `compile`, a cache miss leaves `code` empty. */
jitsvc_status module_build_embedded(compiler *c, const char *name, const char *const *kernels,
                                    size_t kernel_count, bool compile, strbuf *code,
                                    jitsvc_error *err);
/* The digest of all embedded files. */
digest module_embedded_digest(void);

/* Whether each function has the type of the parameter that it is given to. */
jitsvc_status module_check_functions(const module_image *image, const source_set *sources,
                                     const schedule_code *code, jitsvc_error *err);

#endif
