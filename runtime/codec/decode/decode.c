/* Loading a PNG through the device decoder. */
#include "base/threads.h"
#include "codec/decode/idat.h"
#include "codec/decode/job.cuh"
#include "codec/state.h"

#include <sys/stat.h>

enum {
    /* The host is as fast on a small page or a sliver, and on one so flat that it is all copies. */
    MIN_PAGE_BYTES = 512 << 10,
    MIN_SIDE = 128,
    FLAT_RATIO = 32,
    /* So it is on a stream that is one long block, or whose codes never fall into step. */
    MAX_TURNS = 1000,
    FORCED_MAX_TURNS = 100 * MAX_TURNS,
    /* Files tend to come from one writer, so after one that the device gives up on, the host gets
     * the next few at once. */
    PAGES_AFTER_FAILURE = 15,
    ADLER_MODULUS = 65521,
    ALIGNMENT = 256
};

_Static_assert(MAX_STREAM_BYTES / CELL_BYTES * sizeof(run_record) <= RING_BYTES,
               "the ring holds every run's record");

typedef struct {
    codec_lane *cl;
    const codec_kernels *kernels;
    idat_reader idat;
    size_t file_bytes, band_count;
    decode_job job;
    unsigned *sources;
    uint32_t adler; /* that the file states */
    bool sound;     /* so far; once it is not, the host gets the page */
} page_decoding;

static size_t work_bytes(const page_decoding *page)
{
    return page->file_bytes + sizeof *page->sources * page->job.filtered_bytes;
}

static bool is_worthwhile(const page_decoding *page)
{
    const decode_job *job = &page->job;
    size_t lanes = page->cl->codec->options.lane_count;
    return job->filtered_bytes >= MIN_PAGE_BYTES && job->width >= MIN_SIDE &&
           job->height >= MIN_SIDE && job->filtered_bytes / FLAT_RATIO < page->file_bytes &&
           work_bytes(page) * lanes < page->cl->dev->memory_bytes / 2;
}

/* Whether the kernels can take the page at all. */
static bool describe(page_decoding *page, const image_page *from)
{
    const layout *l = &from->layout;
    struct stat about;
    if (layout_bytes(l) > MAX_FILTERED_BYTES - (size_t)l->shape[0] ||
        l->shape[0] > MAX_FILTERED_BYTES || fstat(from->fd, &about) != 0 ||
        about.st_size > MAX_STREAM_BYTES)
        return false;
    page->file_bytes = about.st_size;
    page->job = (decode_job){.filtered_bytes = layout_bytes(l) + l->shape[0],
                             .width = l->shape[1],
                             .height = l->shape[0],
                             .pixel_bytes = l->shape[2] * dtype_bytes(l->type),
                             .sample_bytes = dtype_bytes(l->type)};
    page->job.max_turns = page->cl->codec->mode == CODEC_DEVICE ? FORCED_MAX_TURNS : MAX_TURNS;
    page->band_count = divide_up(l->shape[0], BAND_ROWS) * divide_up(page->job.pixel_bytes, 4);
    return true;
}

static size_t reserve(size_t *total, size_t bytes)
{
    size_t at = *total;
    *total += divide_up(bytes, ALIGNMENT) * ALIGNMENT;
    return at;
}

/* One allocation, or NULL. */
static void *allocate(page_decoding *page)
{
    decode_job *job = &page->job;
    size_t total = 0;
    size_t summary = reserve(&total, sizeof *job->summary);
    size_t progress = reserve(&total, (1 + page->band_count) * sizeof *job->progress);
    size_t stream = reserve(&total, page->file_bytes);
    size_t starts = reserve(&total, divide_up(page->file_bytes, CELL_BYTES) * sizeof *job->starts);
    size_t filters = reserve(&total, job->height);
    size_t sources = reserve(&total, job->filtered_bytes * sizeof *page->sources);
    char *memory = NULL;
    if (lane_alloc(page->cl->lane, total, (void **)&memory, NULL) != JITSVC_OK)
        return NULL;
    job->summary = (decode_summary *)(memory + summary);
    job->progress = (unsigned *)(memory + progress);
    job->stream = (unsigned *)(memory + stream);
    job->starts = (unsigned *)(memory + starts);
    job->filters = (unsigned char *)memory + filters;
    job->runs = ring_memory(page->cl->ring);
    page->sources = (unsigned *)(memory + sources);
    return memory;
}

static jitsvc_status fill_from_idat(void *user, void *chunk, size_t offset, size_t bytes,
                                    jitsvc_error *err)
{
    page_decoding *page = user;
    (void)offset, (void)err;
    page->sound = page->sound && idat_read(&page->idat, chunk, bytes);
    return JITSVC_OK;
}

/* The stream's length is not known before it ends, so zeros follow it up to the file's. */
static jitsvc_status send_stream(page_decoding *page, jitsvc_error *err)
{
    codec_lane *cl = page->cl;
    double began = clock_seconds(), device_seconds = 0;
    jitsvc_status status =
        ring_send(cl->ring, (ring_source){fill_from_idat, page}, (void *)page->job.stream, 0,
                  page->file_bytes, &device_seconds, err);
    cl->times.upload += device_seconds;
    cl->times.read += clock_seconds() - began - device_seconds;
    page->sound = page->sound && page->idat.ended;
    page->job.stream_bytes = page->idat.stream_bytes;
    return status;
}

static jitsvc_status launch(page_decoding *page, codec_kernel kernel, size_t blocks, int threads,
                            jitsvc_error *err)
{
    return codec_launch(page->cl, page->kernels->at[kernel], blocks, threads, &page->job,
                        sizeof page->job, err);
}

/* Gives each run of the stream its offset. They must make up the image exactly. */
static bool chain_runs(page_decoding *page)
{
    uint64_t bytes = 0;
    for (run_record *run = page->job.runs; run->next != RUN_FAILED;
         run = page->job.runs + run->next) {
        run->offset = (int)bytes;
        bytes += run->bytes;
        page->adler = run->adler;
        if (run->next == RUN_FINAL || bytes > page->job.filtered_bytes)
            return bytes == page->job.filtered_bytes;
    }
    return false;
}

static jitsvc_status inflate_stream(page_decoding *page, jitsvc_error *err)
{
    size_t cells = divide_up(page->job.stream_bytes, CELL_BYTES);
    jitsvc_status status = launch(page, KERNEL_FIND, cells, FIND_THREADS, err);
    if (status == JITSVC_OK)
        status = launch(page, KERNEL_INFLATE, cells, INFLATE_THREADS, err);
    if (status == JITSVC_OK)
        status = ring_wait(page->cl->ring, err);
    page->sound = status == JITSVC_OK && chain_runs(page);
    page->job.sources = page->sources;
    if (!page->sound)
        return status;
    /* The summary, and the progress that follows it. */
    device *dev = page->cl->dev;
    size_t counters_bytes = (char *)page->job.stream - (char *)page->job.summary;
    status =
        dev->ops->zero(dev, lane_queue(page->cl->lane), page->job.summary, counters_bytes, err);
    return status == JITSVC_OK ? launch(page, KERNEL_INFLATE, cells, INFLATE_THREADS, err) : status;
}

static uint32_t adler_of(const decode_summary *sums, uint64_t bytes)
{
    return (sums->adler_high + bytes) % ADLER_MODULUS << 16 | (sums->adler_low + 1) % ADLER_MODULUS;
}

static jitsvc_status resolve_copies(page_decoding *page, jitsvc_error *err)
{
    const decode_job *job = &page->job;
    device *dev = page->cl->dev;
    device_queue *queue = lane_queue(page->cl->lane);
    decode_summary *summary = ring_memory(page->cl->ring);
    for (;;) {
        jitsvc_status status =
            launch(page, KERNEL_RESOLVE, divide_up(job->filtered_bytes, RESOLVE_BLOCK_BYTES),
                   RESOLVE_THREADS, err);
        if (status == JITSVC_OK)
            status = dev->ops->download(dev, queue, summary, job->summary, sizeof *summary, err);
        if (status == JITSVC_OK)
            status = ring_wait(page->cl->ring, err);
        page->sound = status == JITSVC_OK && !summary->damaged;
        if (!page->sound || !summary->unresolved) {
            page->sound = page->sound && adler_of(summary, job->filtered_bytes) == page->adler;
            return status;
        }
        status = dev->ops->zero(dev, queue, job->summary, sizeof *summary, err);
        if (status != JITSVC_OK)
            return status;
    }
}

static jitsvc_status decode(page_decoding *page, jitsvc_error *err)
{
    codec_lane *cl = page->cl;
    page->sound = true;
    jitsvc_status status = send_stream(page, err);
    double began = clock_seconds();
    if (status == JITSVC_OK && page->sound)
        status = inflate_stream(page, err);
    if (status == JITSVC_OK && page->sound)
        status = resolve_copies(page, err);
    if (status == JITSVC_OK && page->sound)
        status = launch(page, KERNEL_UNFILTER, page->band_count, UNFILTER_THREADS, err);
    if (status == JITSVC_OK && cl->codec->options.profile)
        status = ring_wait(cl->ring, err);
    cl->times.decode += clock_seconds() - began;
    return status;
}

jitsvc_status codec_decode(codec_lane *cl, const image_page *from, void *samples, bool *loaded,
                           jitsvc_error *err)
{
    page_decoding page = {.cl = cl};
    codec_mode mode = cl->codec->mode;
    *loaded = false;
    if (mode == CODEC_HOST || !describe(&page, from))
        return JITSVC_OK;
    if (mode != CODEC_DEVICE && cl->host_pages > 0) {
        cl->host_pages--;
        return JITSVC_OK;
    }
    if ((mode != CODEC_DEVICE && !is_worthwhile(&page)) || !idat_open(&page.idat, from))
        return JITSVC_OK;
    jitsvc_status status = codec_find_kernels(cl, page.job.filtered_bytes, &page.kernels, err);
    void *memory = page.kernels ? allocate(&page) : NULL;
    if (!memory)
        return status;
    page.job.samples = samples;
    status = decode(&page, err);
    lane_release(cl->lane, memory);
    *loaded = status == JITSVC_OK && page.sound;
    cl->host_pages = *loaded ? 0 : PAGES_AFTER_FAILURE;
    return status;
}
