/* What the files of codec/ share. */
#ifndef CODEC_STATE_H
#define CODEC_STATE_H

#include "codec/codec.h"
#include "codec/ring.h"

struct codec {
    engine *engine;
    codec_options options;
    ring_pool **rings; /* one pool per device */
};

struct codec_lane {
    codec *codec;
    lane *lane;
    device *dev;
    ring *ring;
    void *samples; /* host memory for a whole page, kept from one item to the next */
    size_t samples_bytes;
    stage_times times;
};

/* Whether the host can use the device's memory as it is. */
static inline bool codec_is_local(const codec_lane *cl)
{
    return cl->dev->kind == BACKEND_CPU;
}

/* At least `bytes` of host memory, valid until codec_samples_done(). */
jitsvc_status codec_samples(codec_lane *cl, size_t bytes, void **out, jitsvc_error *err);
void codec_samples_done(codec_lane *cl);

/* Hands a run of device memory to image_stored_add(), and waits for the lane's queue. */
jitsvc_status codec_store(codec_lane *cl, const void *from, size_t bytes, image_writer *writer,
                          jitsvc_error *err);

#endif
