/* What a file-to-file run costs with no work in it: each input is read and sent to the GPU, and
 * OUT_BYTES come back and are written. Prints the seconds from the start of main() to the last
 * write. With no arguments it only starts CUDA.
 *
 *     floor [OUT_DIR OUT_BYTES THREADS INPUT...]
 *
 * It shares no code with the program that it is compared with, and needs no toolkit to build. */
#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { CHUNK_BYTES = 1 << 20, FRAME_BYTES = 32 << 20, MAX_THREADS = 256 };
enum { STREAM_NON_BLOCKING = 1, EVENT_DISABLE_TIMING = 2 };

static struct {
    int (*init)(unsigned flags);
    int (*retain_context)(void **context, int device);
    int (*set_context)(void *context);
    int (*alloc_pinned)(void **memory, size_t bytes, unsigned flags);
    int (*alloc)(uint64_t *memory, size_t bytes);
    int (*create_stream)(void **stream, unsigned flags);
    int (*wait_stream)(void *stream);
    int (*create_event)(void **event, unsigned flags);
    int (*record_event)(void *event, void *stream);
    int (*wait_event)(void *event);
    int (*upload)(uint64_t to, const void *from, size_t bytes, void *stream);
    int (*download)(void *to, uint64_t from, size_t bytes, void *stream);
} cuda;

static struct {
    void *context;
    const char *out_dir;
    size_t out_bytes;
    char **inputs;
    int input_count;
    atomic_int claimed;
} job;

typedef struct {
    pthread_t thread;
    char *pinned; /* two chunks: one is read into while the other travels */
    void *stream, *sent[2];
    uint64_t frame;
} lane;

static void require(bool ok, const char *what)
{
    if (!ok) {
        fprintf(stderr, "floor: failed: %s\n", what);
        exit(1);
    }
}

static void start_cuda(void)
{
    const struct {
        void *slot;
        const char *name;
    } calls[] = {
        {&cuda.init, "cuInit"},
        {&cuda.retain_context, "cuDevicePrimaryCtxRetain"},
        {&cuda.set_context, "cuCtxSetCurrent"},
        {&cuda.alloc_pinned, "cuMemHostAlloc"},
        {&cuda.alloc, "cuMemAlloc_v2"},
        {&cuda.create_stream, "cuStreamCreate"},
        {&cuda.wait_stream, "cuStreamSynchronize"},
        {&cuda.create_event, "cuEventCreate"},
        {&cuda.record_event, "cuEventRecord"},
        {&cuda.wait_event, "cuEventSynchronize"},
        {&cuda.upload, "cuMemcpyHtoDAsync_v2"},
        {&cuda.download, "cuMemcpyDtoHAsync_v2"},
    };
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    require(driver, "opening libcuda.so.1");
    for (size_t i = 0; i < sizeof calls / sizeof *calls; i++) {
        void *address = dlsym(driver, calls[i].name);
        require(address, calls[i].name);
        memcpy(calls[i].slot, &address, sizeof address);
    }
    require(!cuda.init(0) && !cuda.retain_context(&job.context, 0) &&
                !cuda.set_context(job.context),
            "starting CUDA");
}

static void send_file(const lane *l, const char *path)
{
    int fd = open(path, O_RDONLY);
    require(fd >= 0, path);
    for (size_t at = 0, half = 0;; half = !half) {
        char *chunk = l->pinned + half * CHUNK_BYTES;
        require(!cuda.wait_event(l->sent[half]), "waiting for an upload");
        ssize_t bytes = read(fd, chunk, CHUNK_BYTES);
        require(bytes >= 0 && at + bytes <= FRAME_BYTES, path);
        if (bytes == 0)
            break;
        require(!cuda.upload(l->frame + at, chunk, bytes, l->stream) &&
                    !cuda.record_event(l->sent[half], l->stream),
                "uploading");
        at += bytes;
    }
    close(fd);
}

static void receive_file(const lane *l, int index)
{
    const size_t most = 2 * (size_t)CHUNK_BYTES;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%d.bin", job.out_dir, index);
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0666);
    require(fd >= 0, path);
    for (size_t at = 0; at < job.out_bytes; at += most) {
        size_t bytes = job.out_bytes - at < most ? job.out_bytes - at : most;
        require(!cuda.download(l->pinned, l->frame + at, bytes, l->stream) &&
                    !cuda.wait_stream(l->stream),
                "downloading");
        require(write(fd, l->pinned, bytes) == (ssize_t)bytes, path);
    }
    close(fd);
}

static void *run_lane(void *user)
{
    lane *l = user;
    require(!cuda.set_context(job.context) && !cuda.alloc(&l->frame, FRAME_BYTES) &&
                !cuda.create_stream(&l->stream, STREAM_NON_BLOCKING) &&
                !cuda.create_event(&l->sent[0], EVENT_DISABLE_TIMING) &&
                !cuda.create_event(&l->sent[1], EVENT_DISABLE_TIMING),
            "setting up a thread");
    for (int index; (index = job.claimed++) < job.input_count;) {
        send_file(l, job.inputs[index]);
        receive_file(l, index);
    }
    return NULL;
}

static void run_lanes(size_t count)
{
    static lane lanes[MAX_THREADS];
    void *pinned;
    require(!cuda.alloc_pinned(&pinned, count * 2 * CHUNK_BYTES, 0), "pinning memory");
    for (size_t i = 0; i < count; i++) {
        lanes[i].pinned = (char *)pinned + i * 2 * CHUNK_BYTES;
        require(!pthread_create(&lanes[i].thread, NULL, run_lane, &lanes[i]), "starting a thread");
    }
    for (size_t i = 0; i < count; i++)
        pthread_join(lanes[i].thread, NULL);
}

int main(int argc, char **argv)
{
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    require(argc == 1 || argc > 4, "usage: floor [OUT_DIR OUT_BYTES THREADS INPUT...]");
    start_cuda();
    if (argc > 1) {
        job.out_dir = argv[1];
        job.out_bytes = strtoull(argv[2], NULL, 10);
        job.inputs = argv + 4;
        job.input_count = argc - 4;
        size_t threads = strtoull(argv[3], NULL, 10);
        require(job.out_bytes <= FRAME_BYTES, "OUT_BYTES is more than a frame");
        require(threads >= 1 && threads <= MAX_THREADS, "THREADS is not in 1..256");
        run_lanes(threads);
    }
    clock_gettime(CLOCK_MONOTONIC, &end);
    printf("%.6f\n", (double)(end.tv_sec - start.tv_sec) + (end.tv_nsec - start.tv_nsec) / 1e9);
    return 0;
}
