/* Drives the device's encoder. An image is cut into strips, and those into segments (see job.cuh),
 * which are compressed in rounds of bounded size and go to the sink in order. Small images share a
 * round, for as long as the ring can hold all their output.
 *
 * An 8-bit PNG gets a quicker kernel that searches for no matches. A first round, spread over the
 * whole image, then shows whether the host would compress it much better. If so, a large
 * grey one is searched after all, since it is likely to be a mask, and the rest are declined. */
#include "codec/deflate/deflate.h"

#include "base/memory.h"
#include "base/threads.h"
#include "codec/deflate/encode/job.cuh"
#include "codec/lane.h"

#include <assert.h>
#include <stdlib.h>

enum {
    /* Below this the host is done before the kernels would be, and makes smaller files. */
    MIN_PAGE_BYTES = 16 << 10,
    STRIP_BYTES = 256 << 10,
    /* The ring holds a round's reports, and after them its output if that is sure to fit. */
    REPORTS_BYTES = CODEC_ROUND_SEGMENTS * sizeof(segment_record),
    DIRECT_SEGMENTS = (RING_BYTES - REPORTS_BYTES) / SLOT_BYTES,
    /* The search needs twice the memory for a segment, and fills a device with fewer. */
    SEARCH_ROUND_SEGMENTS = 512,
    /* A page is left to the host if it shrinks to less than one part in FLAT_RATIO, where the
     * overhead of segments tells, or if more than this share of its phrases repeat. Photographs
     * have under 1%, and from about 8% on zlib can be half as good again. */
    FLAT_RATIO = 16,
    MAX_REPEATS_PERCENT = 5,
    /* From here on, the host takes milliseconds over a mask. */
    MIN_MASK_BYTES = 256 << 10
};

typedef enum { KERNEL_DEFLATE, KERNEL_SEARCH, KERNEL_FRAME } encoder_kernel;

static const char *const kernel_names[] = {[KERNEL_DEFLATE] = "jitsvc_deflate",
                                           [KERNEL_SEARCH] = "jitsvc_search",
                                           [KERNEL_FRAME] = "jitsvc_frame"};
static const runtime_code code = {.source = "codec/deflate/encode.cu",
                                  .kernels = kernel_names,
                                  .kernel_count = COUNT_OF(kernel_names)};

typedef struct {
    encode_request *request;
    encode_job job;
    uint64_t segment_count;
    size_t round_segments;
    bool searches;
} page_encoding;

/* Pages that take the same kernel. One that needs several rounds is alone. */
typedef struct {
    codec_lane *cl;
    device_kernel *const *kernels;
    page_encoding pages[LAUNCH_PAGES];
    size_t page_count, round_segments;
    uint64_t segment_count;
} page_group;

static bool accepts(const codec_lane *cl, const encode_request *request)
{
    const layout *l = &request->from->layout;
    if (request->options.small || !l->is_image)
        return false;
    size_t bytes = layout_bytes(l);
    bool storable = request->options.codec != CODEC_PNG ||
                    ((l->type == DT_U8 || l->type == DT_U16) && l->shape[2] <= 4);
    return storable && bytes >= (codec_is_forced(cl) ? 1 : MIN_PAGE_BYTES) &&
           bytes / l->shape[0] <= MAX_ROW_BYTES;
}

static void cut_into_segments(page_encoding *page, size_t limit)
{
    const encode_request *request = page->request;
    const array *from = request->from;
    const bool png = request->options.codec == CODEC_PNG;
    encode_job *job = &page->job;
    job->samples = from->data;
    job->png = png;
    job->gzip = request->options.codec == CODEC_GZIP;
    job->differenced = request->options.predictor == PREDICT_HORIZONTAL;
    assert(!(job->gzip && job->differenced));
    job->height = from->layout.shape[0];
    job->sample_bytes = dtype_bytes(from->layout.type);
    job->pixel_bytes = job->sample_bytes * from->layout.shape[2];
    job->row_bytes = job->pixel_bytes * from->layout.shape[1];

    uint64_t stride = job->row_bytes + job->png;
    const uint64_t asked = request->options.chunk_rows;
    uint64_t rows = png ? job->height : asked ? asked : STRIP_BYTES / stride;
    job->strip_rows = rows < 1 ? 1 : rows < job->height ? rows : job->height;
    job->strip_segments = divide_up(job->strip_rows * stride, SEGMENT_BYTES);
    page->segment_count = job->height / job->strip_rows * job->strip_segments +
                          divide_up(job->height % job->strip_rows * stride, SEGMENT_BYTES);
    page->searches |= !png || job->sample_bytes > 1;
    limit = page->searches ? smaller(limit, SEARCH_ROUND_SEGMENTS) : limit;
    page->round_segments = smaller(page->segment_count, limit);
}

/* Whether the kernels write the output into the ring. */
static bool is_direct(const page_group *group)
{
    return group->round_segments <= DIRECT_SEGMENTS;
}

/* One allocation, which starts at the first page's slots. */
static jitsvc_status allocate(page_group *group, jitsvc_error *err)
{
    size_t slots_bytes = group->round_segments * SLOT_BYTES;
    /* The candidates are of no more use when the output is written. */
    size_t spare_bytes = group->pages->searches ? group->round_segments * CANDIDATE_BYTES
                         : is_direct(group)     ? 0
                                                : slots_bytes;
    size_t bytes = slots_bytes + spare_bytes + group->segment_count * sizeof(segment_record);
    unsigned char *memory = NULL, *pinned = ring_memory(group->cl->ring);
    jitsvc_status status = lane_alloc(group->cl->lane, bytes, (void **)&memory, err);
    for (size_t i = 0, first = 0; i < group->page_count && status == JITSVC_OK; i++) {
        encode_job *job = &group->pages[i].job;
        unsigned char *spare = memory + slots_bytes;
        job->slots = memory + first * SLOT_BYTES;
        job->candidates = group->pages->searches ? spare + first * CANDIDATE_BYTES : NULL;
        job->records = (segment_record *)(spare + spare_bytes) + first;
        job->reports = (segment_record *)pinned + first;
        job->output = (is_direct(group) ? pinned + REPORTS_BYTES : spare) + first * SLOT_BYTES;
        first += group->pages[i].round_segments;
    }
    return status;
}

static jitsvc_status launch(page_group *group, encoder_kernel kernel, int threads,
                            jitsvc_error *err)
{
    encode_launch args = {0};
    launch_desc desc = {.kernel = group->kernels[kernel],
                        .grid = {1, (int64_t)group->page_count, 1},
                        .block = {threads, 1, 1},
                        .args = &args,
                        .args_bytes = sizeof args};
    for (size_t i = 0; i < group->page_count; i++) {
        args.pages[i] = group->pages[i].job;
        if (args.pages[i].block_count > desc.grid[0])
            desc.grid[0] = args.pages[i].block_count;
    }
    return group->cl->dev->ops->launch(group->cl->dev, lane_queue(group->cl->lane), &desc, err);
}

static void choose_segments(page_encoding *page, uint64_t first, uint64_t step)
{
    page->job.first_segment = first;
    page->job.segment_step = step;
    page->job.block_count =
        smaller(divide_up(page->segment_count - first, step), page->round_segments);
}

/* Compresses the chosen segments and waits for their reports. Only neighbours can be framed. */
static jitsvc_status run_round(page_group *group, jitsvc_error *err)
{
    double began = clock_seconds();
    jitsvc_status status = launch(group, group->pages->searches ? KERNEL_SEARCH : KERNEL_DEFLATE,
                                  DEFLATE_THREADS, err);
    if (status == JITSVC_OK && group->pages->job.segment_step == 1)
        status = launch(group, KERNEL_FRAME, FRAME_THREADS, err);
    if (status == JITSVC_OK)
        status = ring_wait(group->cl->ring, err);
    group->cl->times.encode += clock_seconds() - began;
    return status;
}

/* Judges by the reports of a round that was spread over the whole page. */
static bool host_does_better(const page_encoding *page)
{
    const encode_job *job = &page->job;
    const size_t count = job->block_count;
    uint64_t bytes = 0, phrases = 0, repeats = 0;
    for (size_t i = 0; i < count; i++) {
        bytes += job->reports[i].bytes;
        phrases += job->reports[i].phrases;
        repeats += job->reports[i].repeats;
    }
    uint64_t plain_bytes = job->height * job->row_bytes / page->segment_count * count;
    return bytes * FLAT_RATIO < plain_bytes || repeats * 100 > phrases * MAX_REPEATS_PERCENT;
}

static jitsvc_status store_round(page_group *group, const page_encoding *page,
                                 uint64_t *strip_bytes, jitsvc_error *err)
{
    const encode_job *job = &page->job;
    const chunk_sink sink = page->request->sink;
    size_t bytes = 0;
    for (size_t i = 0; i < job->block_count; i++) {
        bytes += job->reports[i].bytes;
        strip_bytes[(job->first_segment + i) / job->strip_segments] += job->reports[i].bytes;
    }
    if (!is_direct(group))
        return codec_deliver(group->cl, job->output, bytes, (ring_sink){sink.add, sink.user}, err);
    double began = clock_seconds();
    jitsvc_status status = sink.add(sink.user, job->output, bytes, err);
    group->cl->times.write += clock_seconds() - began;
    return status;
}

/* After a first round, which counts unless it was spread out. */
static jitsvc_status store_page(page_group *group, page_encoding *page, jitsvc_error *err)
{
    const encode_job *job = &page->job;
    const chunk_sink sink = page->request->sink;
    uint64_t *strip_bytes = mem_alloc(divide_up(job->height, job->strip_rows) * sizeof(uint64_t));
    page->request->done = true;
    jitsvc_status status = sink.begin(sink.user, (int64_t)job->strip_rows, err);
    for (uint64_t first = 0; first < page->segment_count && status == JITSVC_OK;
         first += page->round_segments) {
        if (first > 0 || job->segment_step > 1) {
            assert(group->page_count == 1);
            choose_segments(page, first, 1);
            status = run_round(group, err);
        }
        if (status == JITSVC_OK)
            status = store_round(group, page, strip_bytes, err);
    }
    if (status == JITSVC_OK)
        status = sink.end(sink.user, strip_bytes, err);
    free(strip_bytes);
    return status;
}

static jitsvc_status encode_group(page_group *group, jitsvc_error *err)
{
    const bool forced = codec_is_forced(group->cl), surveys = !forced && !group->pages->searches;
    page_encoding *const end = group->pages + group->page_count;
    /* A page that leaves the device no room to work in can still be encoded by the host. */
    jitsvc_status status = allocate(group, forced ? err : NULL);
    if (status != JITSVC_OK)
        return forced ? status : JITSVC_OK;
    for (page_encoding *page = group->pages; page < end; page++)
        choose_segments(page, 0,
                        surveys ? divide_up(page->segment_count, page->round_segments) : 1);
    status = run_round(group, err);
    for (page_encoding *page = group->pages; page < end && status == JITSVC_OK; page++)
        if (!surveys || !host_does_better(page))
            status = store_page(group, page, err);
    lane_release(group->cl->lane, group->pages->job.slots);
    return status;
}

static bool group_takes(const page_group *group, const page_encoding *page)
{
    size_t limit = smaller(DIRECT_SEGMENTS, group->cl->codec->round_segments);
    return group->page_count == 0 ||
           (group->page_count < LAUNCH_PAGES && page->searches == group->pages->searches &&
            group->segment_count + page->segment_count <= limit);
}

static void group_add(page_group *group, const page_encoding *page)
{
    group->pages[group->page_count++] = *page;
    group->segment_count += page->segment_count;
    group->round_segments += page->round_segments;
}

static jitsvc_status search_declined_masks(const page_group *surveyed, jitsvc_error *err)
{
    jitsvc_status status = JITSVC_OK;
    for (size_t i = 0; i < surveyed->page_count && status == JITSVC_OK; i++) {
        page_encoding page = {.request = surveyed->pages[i].request, .searches = true};
        const layout *l = &page.request->from->layout;
        if (page.request->done || l->shape[2] > 1 || layout_bytes(l) < MIN_MASK_BYTES)
            continue;
        page_group alone = {.cl = surveyed->cl, .kernels = surveyed->kernels};
        cut_into_segments(&page, alone.cl->codec->round_segments);
        group_add(&alone, &page);
        status = encode_group(&alone, err);
    }
    return status;
}

static jitsvc_status encode_all(codec_lane *cl, device_kernel *const *kernels,
                                encode_request *const *requests, size_t count, jitsvc_error *err)
{
    jitsvc_status status = JITSVC_OK;
    for (size_t i = 0; i < count && status == JITSVC_OK;) {
        page_group group = {.cl = cl, .kernels = kernels};
        for (; i < count; i++) {
            page_encoding page = {.request = requests[i]};
            cut_into_segments(&page, cl->codec->round_segments);
            if (!group_takes(&group, &page))
                break;
            group_add(&group, &page);
        }
        status = encode_group(&group, err);
        if (status == JITSVC_OK && !group.pages->searches)
            status = search_declined_masks(&group, err);
    }
    return status;
}

const device_encoder deflate_encoder = {&code, accepts, encode_all};
