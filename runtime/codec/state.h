/* What the files of codec/ share. */
#ifndef CODEC_STATE_H
#define CODEC_STATE_H

#include "codec/codec.h"
#include "codec/encoder.h"
#include "codec/ring.h"

/* The most segments that are encoded at once, which bounds the encoder's device memory. */
enum { CODEC_ROUND_SEGMENTS = 2048 };

struct codec {
    engine *engine;
    codec_options options;
    ring_pool **rings; /* one pool per device */
    encoder *encoder;
    size_t round_segments; /* CODEC_ROUND_SEGMENTS, unless a test wants many rounds */
};

struct codec_lane {
    codec *codec;
    lane *lane;
    device *dev;
    ring *ring;
    bool local;    /* the host can use the device's memory as it is */
    void *samples; /* host memory for a whole page, kept from one item to the next */
    size_t samples_bytes;
    stage_times times;
};

/* At least `bytes` of host memory, valid until codec_samples_done(). */
jitsvc_status codec_samples(codec_lane *cl, size_t bytes, void **out, jitsvc_error *err);
void codec_samples_done(codec_lane *cl);

/* Hands a run of device memory to image_stored_add(), and waits for the lane's queue. */
jitsvc_status codec_store(codec_lane *cl, const void *from, size_t bytes, image_writer *writer,
                          jitsvc_error *err);

/* The arguments of codec_save(). */
typedef struct {
    const buffer *from;
    const image_meta *meta;
    bool moved;
    image_writer *writer;
} page_output;

/* Saves a page through the device encoder, or leaves it to the host with nothing written. */
jitsvc_status codec_compress(codec_lane *cl, const page_output *to, bool *saved, jitsvc_error *err);

#endif
