/* Infers a manifest for a source that has none. The manifest is then read like any other, and the
 * compiler checks it against the real signature. */
#ifndef INFER_INFER_H
#define INFER_INFER_H

#include "base/memory.h"
#include "base/strbuf.h"

/* The keys that a step may set for such a source, besides its parameters. */
typedef enum {
    KEY_ENTRY,
    KEY_INCLUDE,
    KEY_DEFINE,
    KEY_OUT_CHANNELS,
    KEY_BLOCK, /* this and the rest are only for a __global__ function */
    KEY_GRID,
    KEY_SHARED,
    KEY_OUT_SHAPE,
    INFER_KEY_COUNT
} infer_key;

extern const char *const infer_key_names[]; /* by infer_key, then NULL */

typedef struct {
    const char *dir;    /* the manifest's folder; `source` and `include` are relative to it */
    const char *source; /* the file's path, or only a name for messages if `text` is set */
    const char *text;   /* the source itself, or NULL to read the file */
    const char *keys[INFER_KEY_COUNT]; /* as a manifest spells their values, or NULL */
    bool is_draft; /* for a person to edit: a doubt becomes a comment, not an error */
    bool sanitize; /* a kernel that is told its size is launched as if it tests its index */
} infer_request;

typedef struct {
    const char *manifest, *function;
    size_t doubts; /* the comments of a draft that start with "Check:" */
} inference;

/* The name that messages use for this source's inferred manifest. */
const char *infer_manifest_name(arena *memory, const char *source);

/* The result lives in `memory`. Fails with JITSVC_ERR_PLUGIN if no function can be a service, or if
 * a wrong guess could go unnoticed; the message then names the keys that the user must set. */
jitsvc_status manifest_infer(arena *memory, const infer_request *request, inference *out,
                             jitsvc_error *err);

#endif
