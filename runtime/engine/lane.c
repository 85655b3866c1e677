/* A lane's queue and its pool. Its work is in order, so a block may be handed out again while the
 * queue still uses it. */
#include "engine/internal.h"

#include <stdlib.h>

enum { SMALLEST_BLOCK_BYTES = 4096 };

jitsvc_status lane_open(engine *e, size_t device_index, void *const *stream, lane **out,
                        jitsvc_error *err)
{
    lane *l = mem_alloc(sizeof *l);
    l->engine = e;
    l->context = &e->contexts[device_index];
    l->device = l->context->device;
    jitsvc_status status = l->device->ops->queue_open(l->device, stream, &l->queue, err);
    *out = status == JITSVC_OK ? l : NULL;
    if (status != JITSVC_OK)
        free(l);
    return status;
}

void lane_close(lane *l)
{
    if (!l)
        return;
    device *dev = l->device;
    for (size_t i = 0; l->helpers && i < l->engine->context_count; i++)
        lane_close(l->helpers[i]);
    free(l->helpers);
    /* Not a wait on the queue: the host program may have destroyed its stream by now. */
    if (l->block_count > 0 || l->clip_flags)
        dev->ops->fence(dev, NULL);
    for (size_t i = 0; i < l->block_count; i++)
        dev->ops->free(dev, l->blocks[i].data);
    free(l->blocks);
    dev->ops->host_free(dev, l->clip_flags);
    for (size_t i = 0; i < COUNT_OF(l->timers); i++)
        dev->ops->event_close(dev, l->timers[i]);
    dev->ops->queue_close(dev, l->queue);
    prepared_free(&l->planned);
    prepared_free(&l->refined);
    strbuf *buffers[] = {&l->key,     &l->constants, &l->words,   &l->slots,       &l->measured,
                         &l->outputs, &l->moved,     &l->columns, &l->clip_samples};
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        strbuf_free(buffers[i]);
    arena_free(&l->column_memory);
    free(l);
}

size_t lane_device_index(const lane *l)
{
    return (size_t)(l->context - l->engine->contexts);
}

device *lane_device(const lane *l)
{
    return l->device;
}

device_queue *lane_queue(const lane *l)
{
    return l->queue;
}

/* Up to an eighth more, so that images of nearly one size share blocks. */
static size_t block_size(size_t bytes)
{
    size_t step = SMALLEST_BLOCK_BYTES;
    while (step < bytes / 16)
        step *= 2;
    return bytes > SIZE_MAX / 2 ? bytes : (bytes / step + 1) * step;
}

/* Small requests must not take the block that the next large one needs. */
static pool_block *best_idle_block(const lane *l, size_t bytes)
{
    pool_block *best = NULL;
    for (pool_block *b = l->blocks; b < l->blocks + l->block_count; b++)
        if (!b->in_use && b->bytes >= bytes && b->bytes / 4 <= block_size(bytes) &&
            (!best || b->bytes < best->bytes))
            best = b;
    return best;
}

static size_t pool_bytes(const lane *l, bool in_use)
{
    size_t bytes = 0;
    for (size_t i = 0; i < l->block_count; i++)
        bytes += l->blocks[i].in_use == in_use ? l->blocks[i].bytes : 0;
    return bytes;
}

jitsvc_status lane_alloc(lane *l, size_t bytes, void **out, jitsvc_error *err)
{
    pool_block *block = best_idle_block(l, bytes);
    if (block) {
        block->in_use = true;
        *out = block->data;
        return JITSVC_OK;
    }
    /* Ever new sizes would otherwise grow the pool with the length of the batch. */
    size_t size = block_size(bytes), wanted = pool_bytes(l, true) + size;
    l->most_bytes = wanted > l->most_bytes && size < SIZE_MAX / 4 ? wanted : l->most_bytes;
    lane_trim(l, 2 * l->most_bytes);
    device *dev = l->device;
    jitsvc_status status = dev->ops->alloc(dev, size, out, err);
    if (status == JITSVC_ERR_MEMORY) {
        lane_trim(l, 0);
        size = bytes ? bytes : 1;
        status = dev->ops->alloc(dev, size, out, err);
    }
    if (status == JITSVC_OK)
        *PUSH(NULL, l->blocks, l->block_count) = (pool_block){*out, size, true};
    return status;
}

void lane_release(lane *l, void *memory)
{
    for (size_t i = 0; i < l->block_count; i++)
        if (l->blocks[i].data == memory)
            l->blocks[i].in_use = false;
}

void lane_trim(lane *l, size_t keep_bytes)
{
    for (size_t i = 0; l->helpers && i < l->engine->context_count; i++)
        if (l->helpers[i])
            lane_trim(l->helpers[i], keep_bytes);
    size_t idle = pool_bytes(l, false), kept = 0;
    if (idle <= keep_bytes)
        return;
    l->device->ops->wait(l->device, l->queue, NULL);
    for (size_t i = 0; i < l->block_count; i++) {
        if (l->blocks[i].in_use || idle <= keep_bytes) {
            l->blocks[kept++] = l->blocks[i];
        } else {
            l->device->ops->free(l->device, l->blocks[i].data);
            idle -= l->blocks[i].bytes;
        }
    }
    l->block_count = kept;
    l->most_bytes = pool_bytes(l, true) + idle;
}
