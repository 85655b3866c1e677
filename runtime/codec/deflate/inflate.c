/* Drives the kernels that inflate. If any stream is long, one kernel finds where deflate blocks may
 * start, another measures the run of blocks from each start, and the host chains the true runs. The
 * device then inflates the runs and resolves their copies. A stream fails at the first sign of
 * damage. docs/codecs.md describes the kernels. */
#include "codec/deflate/inflate.h"

#include "base/memory.h"
#include "codec/deflate/decode/job.cuh"
#include "codec/deflate/deflate.h"

enum {
    /* The host is as fast on a small page, and on one so flat that it is all copies. */
    MIN_PAGE_BYTES = 512 << 10,
    FLAT_RATIO = 32,
    /* So it is on a stream that is one long block, or whose codes never fall into step. */
    MAX_TURNS = 1000,
    FORCED_MAX_TURNS = 100 * MAX_TURNS,
    /* Splitting more than doubles the work. It pays where streams are too few to fill the device,
     * and not short. */
    ENOUGH_STREAMS = 256,
    MIN_SPLIT_BYTES = 64 << 10,
    /* Where chains cannot run far back, resolving in order saves most of their hops. */
    SHORT_STREAM_TURNS = 8,
    ADLER_MODULUS = 65521
};

_Static_assert((MAX_STREAMS + MAX_PACKED_BYTES / CELL_BYTES) * sizeof(run_record) <= RING_BYTES,
               "the ring holds every run's record");

static const char *const kernel_names[] = {[INFLATE_KERNEL_FIND] = "jitsvc_find",
                                           [INFLATE_KERNEL_INFLATE] = "jitsvc_inflate",
                                           [INFLATE_KERNEL_RESOLVE] = "jitsvc_resolve",
                                           [INFLATE_KERNEL_PLACE] = "jitsvc_place",
                                           [INFLATE_KERNEL_UNFILTER] = "jitsvc_unfilter"};
const runtime_code inflate_code = {.source = "codec/deflate/decode.cu",
                                   .kernels = kernel_names,
                                   .kernel_count = COUNT_OF(kernel_names)};

bool inflate_pays(size_t packed_bytes, size_t plain_bytes)
{
    return plain_bytes >= MIN_PAGE_BYTES && plain_bytes / FLAT_RATIO < packed_bytes;
}

/* The sources, and then the starts. */
static size_t work_bytes(size_t count, size_t packed_bytes, size_t plain_bytes)
{
    (void)count;
    return (plain_bytes + divide_up(packed_bytes, CELL_BYTES)) * sizeof(unsigned);
}

static jitsvc_status launch(const stream_batch *batch, const inflate_job *job,
                            inflate_kernel kernel, size_t blocks, int threads, jitsvc_error *err)
{
    return codec_launch(batch->cl, batch->kernels[kernel], blocks, threads, job, sizeof *job, err);
}

/* Gives each run of a stream its offset. A run that is wrong will say so as it is inflated. */
static void chain_runs(run_record *runs, size_t stream, size_t plain_bytes)
{
    uint64_t bytes = 0;
    for (int run = (int)stream; run >= 0 && bytes <= plain_bytes; run = runs[run].next) {
        runs[run].offset = (int)bytes;
        bytes += runs[run].bytes;
    }
}

static jitsvc_status split_streams(const stream_batch *batch, inflate_job *job, size_t cells,
                                   jitsvc_error *err)
{
    job->starts = (unsigned *)batch->work + job->set.plain_bytes;
    job->runs = ring_memory(batch->cl->ring);
    jitsvc_status status = launch(batch, job, INFLATE_KERNEL_FIND, cells, FIND_THREADS, err);
    if (status == JITSVC_OK)
        status =
            launch(batch, job, INFLATE_KERNEL_INFLATE, job->set.count + cells, SPLIT_THREADS, err);
    if (status == JITSVC_OK)
        status = ring_wait(batch->cl->ring, err);
    for (size_t i = 0; i < job->set.count && status == JITSVC_OK; i++)
        chain_runs(job->runs, i, batch->entries[i].plain_bytes);
    return status;
}

static uint32_t adler_of(const stream_entry *entry)
{
    return (entry->adler_high + entry->plain_bytes) % ADLER_MODULUS << 16 |
           (entry->adler_low + 1) % ADLER_MODULUS;
}

/* Judges the streams whose copies are all resolved, and readies the rest for another turn. */
static bool any_unresolved(stream_batch *batch)
{
    bool any = false;
    for (stream_entry *e = batch->entries; e < batch->entries + batch->set.count; e++) {
        if (e->state == STREAM_PENDING && !e->unresolved)
            e->state = adler_of(e) == e->stated_adler ? STREAM_DONE : STREAM_FAILED;
        any |= e->state == STREAM_PENDING;
        e->adler_low = e->adler_high = e->unresolved = 0;
    }
    return any;
}

static jitsvc_status resolve_copies(stream_batch *batch, const inflate_job *job, jitsvc_error *err)
{
    device *dev = batch->cl->dev;
    size_t blocks =
        divide_up(job->set.plain_bytes / SLICE_BYTES, (size_t)RESOLVE_SLICES * job->resolve_turns);
    for (;;) {
        jitsvc_status status =
            launch(batch, job, INFLATE_KERNEL_RESOLVE, blocks, RESOLVE_THREADS, err);
        if (status == JITSVC_OK)
            status = streams_fetch(batch, err);
        if (status != JITSVC_OK || !any_unresolved(batch))
            return status;
        status = dev->ops->upload(dev, lane_queue(batch->cl->lane), job->set.entries,
                                  batch->entries, job->set.count * sizeof(stream_entry), err);
        if (status != JITSVC_OK)
            return status;
    }
}

static jitsvc_status expand(stream_batch *batch, jitsvc_error *err)
{
    const stream_set *set = &batch->set;
    size_t share = set->packed_bytes / ENOUGH_STREAMS, cells = 0;
    inflate_job job = {.set = *set,
                       .max_turns = codec_is_forced(batch->cl) ? FORCED_MAX_TURNS : MAX_TURNS,
                       .split_bytes = share > MIN_SPLIT_BYTES ? share : MIN_SPLIT_BYTES};
    for (size_t i = 0; i < set->count; i++)
        if (batch->entries[i].packed_bytes > job.split_bytes)
            cells = divide_up(set->packed_bytes, CELL_BYTES);
    jitsvc_status status = cells ? split_streams(batch, &job, cells, err) : JITSVC_OK;
    job.sources = batch->work;
    job.resolve_turns = cells ? 1 : SHORT_STREAM_TURNS;
    if (status == JITSVC_OK)
        status = launch(batch, &job, INFLATE_KERNEL_INFLATE, set->count + cells,
                        cells ? SPLIT_THREADS : INFLATE_THREADS, err);
    return status == JITSVC_OK ? resolve_copies(batch, &job, err) : status;
}

const chunk_codec inflater = {work_bytes, expand, INFLATE_KERNEL_PLACE};

static bool accepts(const codec_lane *cl, const stored_image *from)
{
    return (codec_is_forced(cl) ||
            inflate_pays(chunks_packed_bytes(from), layout_bytes(&from->layout))) &&
           chunks_fit(cl, &inflater, from);
}

static jitsvc_status decode_all(codec_lane *cl, device_kernel *const *kernels,
                                decode_request *const *requests, size_t count, jitsvc_error *err)
{
    return chunks_decode(cl, &inflater, kernels, requests, count, err);
}

const device_decoder deflate_decoder = {&inflate_code, accepts, decode_all};
