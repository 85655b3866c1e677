#include "codec/encoder.h"

#include "base/memory.h"
#include "codec/codec.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <strings.h>

static const char *const kernel_names[] = {"jitsvc_deflate", "jitsvc_frame"};
const runtime_code codec_device_code = {"codec/encoder.cu", kernel_names, COUNT_OF(kernel_names)};

enum {
    /* The host encodes this much in about the CPU time that the compile takes. */
    WORTH_COMPILING_BYTES = 256 << 20,
    /* Below this the host is done before the kernels would be, and makes smaller files. */
    MIN_PAGE_BYTES = 16 << 10
};

static const char *const mode_names[] = {"auto", "host", "prefer-device", "device"};

typedef enum { UNKNOWN, NOT_CACHED, COMPILING, READY, UNAVAILABLE } module_state;

typedef struct {
    _Atomic module_state state;
    encoder_kernels kernels;
} device_encoder;

struct encoder {
    engine *engine;
    encoder_mode mode;
    uint64_t job_bytes;
    _Atomic uint64_t missed_bytes; /* left to the host for want of the module */
    pthread_mutex_t lock;
    device_encoder *devices;
};

jitsvc_status encoder_mode_get(backend_kind kind, encoder_mode *out, jitsvc_error *err)
{
    const char *name = getenv("JITSVC_ENCODER");
    size_t mode = ENCODER_AUTO;
    while (name && *name && strcasecmp(name, mode_names[mode]) != 0)
        if (++mode == COUNT_OF(mode_names))
            return error_set(
                err, JITSVC_ERR_USAGE,
                "JITSVC_ENCODER is \"%s\", expected auto, host, prefer-device or device", name);
    *out = mode == ENCODER_AUTO && kind == BACKEND_CPU ? ENCODER_HOST : (encoder_mode)mode;
    return JITSVC_OK;
}

encoder *encoder_open(engine *e, encoder_mode mode, uint64_t job_bytes)
{
    encoder *enc = mem_alloc(sizeof *enc);
    enc->engine = e;
    enc->mode = mode;
    enc->job_bytes = job_bytes;
    enc->devices = mem_alloc(engine_device_count(e) * sizeof *enc->devices);
    pthread_mutex_init(&enc->lock, NULL);
    return enc;
}

void encoder_close(encoder *enc)
{
    if (!enc)
        return;
    pthread_mutex_destroy(&enc->lock);
    free(enc->devices);
    free(enc);
}

bool encoder_is_forced(const encoder *enc)
{
    return enc->mode == ENCODER_DEVICE;
}

static jitsvc_status load(encoder *enc, size_t device_index, bool compile, jitsvc_error *err)
{
    device_encoder *own = &enc->devices[device_index];
    device *dev = engine_device(enc->engine, device_index);
    device_module *module = NULL;
    jitsvc_status status =
        engine_runtime_module(enc->engine, device_index, &codec_device_code, compile, &module, err);
    if (status == JITSVC_OK && module)
        status = dev->ops->kernel(dev, module, kernel_names[0], &own->kernels.deflate, err);
    if (status == JITSVC_OK && module)
        status = dev->ops->kernel(dev, module, kernel_names[1], &own->kernels.frame, err);
    own->state = status == JITSVC_OK && module     ? READY
                 : status == JITSVC_OK && !compile ? NOT_CACHED
                                                   : UNAVAILABLE;
    return status;
}

/* Every thread waits for this, so that what is cached is used from the first page on. */
static jitsvc_status load_first(encoder *enc, size_t device_index, jitsvc_error *err)
{
    bool insist = enc->mode != ENCODER_AUTO;
    jitsvc_status status = JITSVC_OK;
    pthread_mutex_lock(&enc->lock);
    module_state state = enc->devices[device_index].state;
    if (state == UNKNOWN || (insist && state != READY))
        status = load(enc, device_index, insist, err);
    pthread_mutex_unlock(&enc->lock);
    return status;
}

/* The job's size is known only as files, which may be compressed or still to come (watch), so the
 * pages that have gone by count as well. */
static jitsvc_status compile_if_worthwhile(encoder *enc, size_t device_index, size_t bytes,
                                           jitsvc_error *err)
{
    uint64_t missed_bytes = atomic_fetch_add(&enc->missed_bytes, bytes) + bytes;
    module_state expected = NOT_CACHED;
    if ((enc->job_bytes < WORTH_COMPILING_BYTES && missed_bytes < WORTH_COMPILING_BYTES) ||
        !atomic_compare_exchange_strong(&enc->devices[device_index].state, &expected, COMPILING))
        return JITSVC_OK;
    return load(enc, device_index, true, err);
}

jitsvc_status encoder_find(encoder *enc, size_t device_index, size_t bytes,
                           const reporter *warnings, const encoder_kernels **out, jitsvc_error *err)
{
    device_encoder *own = &enc->devices[device_index];
    *out = NULL;
    if (enc->mode == ENCODER_HOST || (bytes < MIN_PAGE_BYTES && enc->mode != ENCODER_DEVICE))
        return JITSVC_OK;

    jitsvc_error why;
    jitsvc_status status = own->state == READY ? JITSVC_OK : load_first(enc, device_index, &why);
    if (own->state == NOT_CACHED)
        status = compile_if_worthwhile(enc, device_index, bytes, &why);
    if (own->state == READY)
        *out = &own->kernels;
    if (status == JITSVC_OK)
        return status;
    if (enc->mode != ENCODER_AUTO)
        return error_set(err, status, "the device encoder: %s", why.message);
    /* Having no compiler is ordinary. A faulted device will say so at its next use. */
    if (status != JITSVC_ERR_DEVICE && status != JITSVC_ERR_FAULT)
        report_warning(warnings, "encoding on the CPU, which is slower: %s", why.message);
    return JITSVC_OK;
}
