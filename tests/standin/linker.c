/* Wraps nvJitLink. A cubin is made in two steps: a link to PTX, and a link of that PTX alone. The
 * PTX is kept under the hash of the cubin. For a join, it is the PTX of the parts in a row. */
#include "standin.h"

#include "base/file.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

enum { LINK_INPUT_PTX = 2 };
#define PART_MARK "jitsvc_part_" /* in a part's cubin, before the hash of its PTX */

typedef struct {
    void *to_ptx;   /* NULL in a join */
    void *to_cubin; /* NULL if PTX is what was asked for */
    void *last;     /* the one that has the log */
    strbuf ptx;
} link_pair;

static void *real(const char *name)
{
    const char *path = getenv("STANDIN_LINKER");
    if (!path)
        abort();
    char symbol[64];
    snprintf(symbol, sizeof symbol, "__nvJitLink%s_%s_0", name, strrchr(path, '.') + 1);
    return dlsym(dlopen(path, RTLD_NOW), symbol);
}

static int forward(const char *name, void *handle, void *argument)
{
    return ((int (*)(void *, void *))real(name))(handle, argument);
}

static int create(link_pair **out, unsigned count, const char **options)
{
    int (*create_real)(void **, unsigned, const char **) = real("Create");
    const char **more = mem_alloc((count + 1) * sizeof *more);
    memcpy((void *)more, (void *)options, count * sizeof *more);
    more[count] = "-ptx";
    bool is_ptx = false, is_join = true;
    const char *assembling[] = {NULL, "-Xptxas=-O0"}; /* the cubin is never run */
    for (unsigned i = 0; i < count; i++) {
        is_ptx |= strcmp(options[i], "-ptx") == 0;
        is_join &= strcmp(options[i], "-lto") != 0;
        if (strncmp(options[i], "-arch=", strlen("-arch=")) == 0)
            assembling[0] = options[i];
    }
    link_pair *pair = *out = mem_alloc(sizeof *pair);
    int result = is_join ? 0 : create_real(&pair->to_ptx, count + !is_ptx, more);
    free((void *)more);
    if (result == 0 && !is_ptx)
        result = create_real(&pair->to_cubin, 2, assembling);
    pair->last = is_join ? pair->to_cubin : pair->to_ptx;
    return result;
}

static int add_to(void *handle, int kind, const void *data, size_t bytes, const char *name)
{
    int (*add_real)(void *, int, const void *, size_t, const char *) = real("AddData");
    return add_real(handle, kind, data, bytes, name);
}

static int add(link_pair *pair, int kind, const void *data, size_t bytes, const char *name)
{
    const char *mark = pair->to_ptx ? NULL : memmem(data, bytes, PART_MARK, strlen(PART_MARK));
    if (mark) {
        strbuf kept = {0};
        char *path = mem_format("%s/%.*s.ptx", getenv("STANDIN_MODULES"),
                                (int)sizeof(digest_text) - 1, mark + strlen(PART_MARK));
        file_read(path, SIZE_MAX, &kept, NULL);
        strbuf_puts(&pair->ptx, strbuf_text(&kept));
        strbuf_free(&kept);
        free(path);
    }
    return add_to(pair->last, kind, data, bytes, name);
}

static int destroy(link_pair **pair)
{
    if ((*pair)->to_ptx)
        forward("Destroy", &(*pair)->to_ptx, NULL);
    if ((*pair)->to_cubin)
        forward("Destroy", &(*pair)->to_cubin, NULL);
    strbuf_free(&(*pair)->ptx);
    free(*pair);
    return 0;
}

static void keep_ptx(const link_pair *pair, const void *under)
{
    char *path = module_path(under, "ptx");
    file_write(path, strbuf_text(&pair->ptx), strlen(strbuf_text(&pair->ptx)), NULL);
    free(path);
}

static int complete(link_pair *pair)
{
    size_t bytes = 0;
    int result = forward("Complete", pair->last, NULL);
    if (result || !pair->to_ptx)
        return result;
    forward("GetLinkedPtxSize", pair->to_ptx, &bytes);
    forward("GetLinkedPtx", pair->to_ptx, strbuf_extend(&pair->ptx, bytes));
    const char *ptx = strbuf_text(&pair->ptx);
    if (!pair->to_cubin) {
        keep_ptx(pair, ptx); /* it may become a part */
        return 0;
    }
    pair->last = pair->to_cubin;
    result = add_to(pair->to_cubin, LINK_INPUT_PTX, ptx, strlen(ptx) + 1, "module");
    return result ? result : forward("Complete", pair->to_cubin, NULL);
}

static int get_cubin(link_pair *pair, void *cubin)
{
    int result = forward("GetLinkedCubin", pair->to_cubin, cubin);
    if (result == 0)
        keep_ptx(pair, cubin);
    return result;
}

#define EXPORTED_AS(name, function)                                                                \
    EXPORT __typeof__(function) __nvJitLink##name##_12_0 __attribute__((alias(#function)));        \
    EXPORT __typeof__(function) __nvJitLink##name##_13_0 __attribute__((alias(#function)))
#define FORWARDED(name)                                                                            \
    static int forward_##name(link_pair *pair, void *argument)                                     \
    {                                                                                              \
        return forward(#name, pair->last, argument);                                               \
    }                                                                                              \
    EXPORTED_AS(name, forward_##name)

EXPORTED_AS(Create, create);
EXPORTED_AS(AddData, add);
EXPORTED_AS(Complete, complete);
EXPORTED_AS(Destroy, destroy);
EXPORTED_AS(GetLinkedCubin, get_cubin);
FORWARDED(GetErrorLogSize);
FORWARDED(GetErrorLog);
FORWARDED(GetLinkedCubinSize);
FORWARDED(GetLinkedPtxSize);
FORWARDED(GetLinkedPtx);
