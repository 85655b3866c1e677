/* The device encoder's module, and when it is worth compiling. Any thread may use it. */
#ifndef CODEC_ENCODER_H
#define CODEC_ENCODER_H

#include "engine/engine.h"

typedef struct encoder encoder;

typedef struct {
    device_kernel *deflate, *frame;
} encoder_kernels;

typedef enum {
    ENCODER_AUTO,          /* the device's, once it is cached or the job pays for compiling it */
    ENCODER_HOST,          /* never the device's */
    ENCODER_PREFER_DEVICE, /* as if it were cached */
    ENCODER_DEVICE         /* also for pages that the host would do better */
} encoder_mode;

/* What JITSVC_ENCODER asks for on a back end. */
jitsvc_status encoder_mode_get(backend_kind kind, encoder_mode *out, jitsvc_error *err);

/* `job_bytes` is roughly what the whole job will read. */
encoder *encoder_open(engine *e, encoder_mode mode, uint64_t job_bytes);
void encoder_close(encoder *enc);

bool encoder_is_forced(const encoder *enc);

/* The kernels for a page of `bytes`, or NULL where the host should encode it. This may compile
 * them; other threads are not held up by that, but get NULL until it is done. */
jitsvc_status encoder_find(encoder *enc, size_t device_index, size_t bytes,
                           const reporter *warnings, const encoder_kernels **out,
                           jitsvc_error *err);

#endif
