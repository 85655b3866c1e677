#include "codec/table.h"

#include "base/memory.h"
#include "codec/deflate/deflate.h"
#include "codec/jpeg/jpeg.h"
#include "codec/lzw/lzw.h"
#include "codec/modules.h"
#include "codec/png/host.h"
#include "codec/png/png.h"

#include <stdlib.h>

/* Any member may be NULL. Rows may share a runtime_code. */
typedef struct {
    bool (*host_decode)(const stored_image *from, void *samples);
    const device_decoder *decoder;
    const device_encoder *encoder;
} codec_row;

static const codec_row codecs[CODEC_COUNT] = {
    [CODEC_DEFLATE] = {.decoder = &deflate_decoder, .encoder = &deflate_encoder},
    [CODEC_LZW] = {.decoder = &lzw_decoder},
    [CODEC_PNG] = {.host_decode = png_host_decode,
                   .decoder = &png_decoder,
                   .encoder = &deflate_encoder},
    [CODEC_JPEG] = {.decoder = &jpeg_decoder, .encoder = &jpeg_encoder},
    [CODEC_GZIP] = {.encoder = &deflate_encoder},
};

/* Files tend to come from one writer. After the device has declined all that it was given, the next
 * few images of that codec go straight to the host. */
enum { SKIPS_AFTER_DECLINING = 15 };

bool codec_decode_on_host(const stored_image *from, void *samples)
{
    return codecs[from->codec].host_decode && codecs[from->codec].host_decode(from, samples);
}

static bool try_on_device(codec_lane *cl, const stored_image *from)
{
    if (!codec_is_forced(cl) && cl->decodes_to_skip[from->codec] > 0) {
        cl->decodes_to_skip[from->codec]--;
        return false;
    }
    return codecs[from->codec].decoder->accepts(cl, from);
}

static jitsvc_status decode_with(codec_lane *cl, codec_id id, decode_request *requests,
                                 size_t count, jitsvc_error *err)
{
    const device_decoder *decoder = codecs[id].decoder;
    decode_request **chosen = NULL;
    size_t chosen_count = 0, bytes = 0;
    for (decode_request *r = requests; r < requests + count; r++)
        if (r->from->codec == id && try_on_device(cl, r->from)) {
            *PUSH(NULL, chosen, chosen_count) = r;
            bytes += layout_bytes(&r->from->layout);
        }
    device_kernel *const *kernels = NULL;
    jitsvc_status status =
        chosen ? codec_find_kernels(cl, decoder->code, bytes, &kernels, err) : JITSVC_OK;
    if (kernels) {
        status = decoder->run(cl, kernels, chosen, chosen_count, err);
        cl->decodes_to_skip[id] = SKIPS_AFTER_DECLINING;
        for (size_t i = 0; i < chosen_count; i++)
            if (chosen[i]->done)
                cl->decodes_to_skip[id] = 0;
    }
    free(chosen);
    return status;
}

bool codec_may_decode(const codec_lane *cl, codec_id id)
{
    return codecs[id].decoder && cl->codec->mode != CODEC_MODE_HOST;
}

jitsvc_status codec_decode(codec_lane *cl, decode_request *requests, size_t count,
                           jitsvc_error *err)
{
    for (size_t i = 0; i < count; i++)
        requests[i].done = false;
    jitsvc_status status = JITSVC_OK;
    for (codec_id id = 0; id < CODEC_COUNT && status == JITSVC_OK; id++)
        if (codec_may_decode(cl, id))
            status = decode_with(cl, id, requests, count, err);
    return status;
}

static jitsvc_status encode_with(codec_lane *cl, codec_id id, encode_request *requests,
                                 size_t count, jitsvc_error *err)
{
    const device_encoder *encoder = codecs[id].encoder;
    encode_request **chosen = NULL;
    size_t chosen_count = 0, bytes = 0;
    for (encode_request *r = requests; r < requests + count; r++)
        if (r->options.codec == id && encoder->accepts(cl, r)) {
            *PUSH(NULL, chosen, chosen_count) = r;
            bytes += layout_bytes(&r->from->layout);
        }
    device_kernel *const *kernels = NULL;
    jitsvc_status status =
        chosen ? codec_find_kernels(cl, encoder->code, bytes, &kernels, err) : JITSVC_OK;
    if (kernels)
        status = encoder->run(cl, kernels, chosen, chosen_count, err);
    free(chosen);
    return status;
}

bool codec_may_encode(const codec_lane *cl, codec_id id)
{
    return codecs[id].encoder && cl->codec->mode != CODEC_MODE_HOST;
}

jitsvc_status codec_encode(codec_lane *cl, encode_request *requests, size_t count,
                           jitsvc_error *err)
{
    for (size_t i = 0; i < count; i++)
        requests[i].done = false;
    jitsvc_status status = JITSVC_OK;
    for (codec_id id = 0; id < CODEC_COUNT && status == JITSVC_OK; id++)
        if (codec_may_encode(cl, id))
            status = encode_with(cl, id, requests, count, err);
    return status;
}

static size_t add_once(const runtime_code **list, size_t count, const runtime_code *code)
{
    for (size_t i = 0; i < count; i++)
        if (list[i] == code)
            return count;
    list[count] = code;
    return count + 1;
}

size_t codec_list_code(const runtime_code *out[CODEC_MAX_MODULES])
{
    size_t count = 0;
    for (const codec_row *row = codecs; row < codecs + CODEC_COUNT; row++) {
        if (row->decoder)
            count = add_once(out, count, row->decoder->code);
        if (row->encoder)
            count = add_once(out, count, row->encoder->code);
    }
    return count;
}
