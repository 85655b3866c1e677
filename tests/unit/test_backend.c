/* The same cases on each back end. The GPU's also run on the stand-in driver (test_standin.py). */
#include "support/check.h"

#include "backend/toolchain.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/threads.h"

#include <complex.h>
#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { WORDS = 1 << 16 };

/* A device with the test's module, a queue, and two buffers of WORDS words. */
typedef struct {
    const char *spec;
    strbuf code, ptx;
    device *dev;
    const backend_ops *ops;
    device_module *module;
    device_queue *queue;
    void *in, *out;
} bench;

typedef struct {
    void *out, *in;
    long long n;
} job;

static bench on_cpu = {.spec = "cpu"}, on_gpu = {.spec = "cuda:0"};
static uint32_t given[WORDS], got[WORDS];
static jitsvc_error err;

static void build_module(bench *b)
{
    static const char *const kernels[] = {
        "number_threads", "use_other_unit",    "reverse_after_exits", "sum_dynamic_shared",
        "use_atomics",    "multiply_then_add", "print_rank",          "fail_assertion",
        "wait_for_ever",  "check_warps",       "check_intrinsics",    "apply_intrinsics"};
    static const char *const variables[] = {"shared_constant", "shared_counter"};
    strbuf text = {0}, objects[2] = {{0}};
    assert_ok(file_read("tests/unit/kernels/backend.cu", SIZE_MAX, &text, &err), err);
    const source_file header = {"triple.cuh", "#define TRIPLE(v) (3 * (v))"};
    const unit_source units[] = {
        {.main = {"backend.cu", text.data}},
        {{"other.cu",
          "#include \"jitsvc/prelude.cuh\"\n#include \"triple.cuh\"\n"
          "extern \"C\" {\n__constant__ unsigned shared_constant[2];\n"
          "__device__ unsigned shared_counter = 5;\n"
          "__device__ unsigned gamma(unsigned v) { return TRIPLE(v) + threadIdx.x; }\n}"},
         &header,
         .header_count = 1}};
    toolchain *tools;
    assert_ok(toolchain_open(b->dev->kind, b->dev->arch, &tools, &err), err);
    for (size_t i = 0; i < 2; i++)
        assert_ok(tools->ops->compile(tools, &units[i], &objects[i], &err), err);
    link_desc link = {objects, 2, kernels, variables, COUNT_OF(kernels), COUNT_OF(variables), NULL};
    assert_ok(tools->ops->link(tools, &link, &b->code, &b->ptx, &err), err);
    tools->ops->close(tools);
    strbuf_free(&objects[0]);
    strbuf_free(&objects[1]);
    strbuf_free(&text);
}

static void bench_start(bench *b, device *dev, const strbuf *code)
{
    b->dev = dev;
    b->ops = dev->ops;
    if (!code->data)
        build_module(b);
    assert_ok(b->ops->load(dev, code->data, code->size, &b->module, &err), err);
    assert_ok(b->ops->queue_open(dev, NULL, &b->queue, &err), err);
    assert_ok(b->ops->alloc(dev, sizeof given, &b->in, &err), err);
    assert_ok(b->ops->alloc(dev, sizeof got, &b->out, &err), err);
}

static void bench_stop(bench *b)
{
    if (!b->dev)
        return;
    b->ops->free(b->dev, b->in);
    b->ops->free(b->dev, b->out);
    b->ops->queue_close(b->dev, b->queue);
    b->ops->unload(b->dev, b->module);
    b->ops->close(b->dev);
    b->dev = NULL;
}

static bench *bench_of(bench *b)
{
    device **devices;
    size_t count;
    if (!b->dev && devices_open(b->spec, &devices, &count, NULL, &err) == JITSVC_OK) {
        bench_start(b, devices[0], &b->code);
        free(devices);
    }
    if (!b->dev) {
        skip_without_gpu();
        abort();
    }
    return b;
}

/* Runs a kernel on `given`, leaving its zeroed output in `got`. */
static jitsvc_status run(bench *b, const char *name, launch_desc launch, long long n)
{
    job args = {b->out, b->in, n};
    launch.args = &args;
    launch.args_bytes = sizeof args;
    assert_ok(b->ops->kernel(b->dev, b->module, name, &launch.kernel, &err), err);
    assert_ok(b->ops->upload(b->dev, b->queue, b->in, given, sizeof given, &err), err);
    assert_ok(b->ops->zero(b->dev, b->queue, b->out, sizeof got, &err), err);
    jitsvc_status status = b->ops->launch(b->dev, b->queue, &launch, &err);
    if (status == JITSVC_OK)
        status = b->ops->download(b->dev, b->queue, got, b->out, sizeof got, &err);
    return status == JITSVC_OK ? b->ops->wait(b->dev, b->queue, &err) : status;
}

static launch_desc linear(int64_t blocks, int64_t threads)
{
    return (launch_desc){.grid = {blocks, 1, 1}, .block = {threads, 1, 1}};
}

static void every_thread_runs_once(void **state)
{
    bench *b = bench_of(*state);
    static const launch_desc shapes[] = {{.grid = {1, 1, 1}, .block = {1, 1, 1}},
                                         {.grid = {5, 3, 2}, .block = {7, 5, 3}},
                                         {.grid = {3, 1, 1}, .block = {1024, 1, 1}},
                                         {.grid = {1, 999, 1}, .block = {1, 1, 1}},
                                         {.grid = {4, 0, 1}, .block = {32, 1, 1}}};
    for (size_t i = 0; i < 2 * COUNT_OF(shapes); i++) {
        const launch_desc *s = &shapes[i / 2];
        assert_ok(run(b, "number_threads", *s, i % 2), err);
        size_t count =
            s->grid[0] * s->grid[1] * s->grid[2] * s->block[0] * s->block[1] * s->block[2];
        for (size_t k = 0; k < WORDS; k++)
            assert_int_equal(got[k], k < count ? k + 1 : 0);
    }
}

static void check_other_unit(bench *b, uint32_t value)
{
    void *constant, *counter;
    uint32_t values[2] = {0, value}, calls;
    assert_ok(b->ops->variable(b->dev, b->module, "shared_constant", &constant, &err), err);
    assert_ok(b->ops->variable(b->dev, b->module, "shared_counter", &counter, &err), err);
    assert_ok(b->ops->upload(b->dev, b->queue, constant, values, sizeof values, &err), err);
    assert_ok(run(b, "use_other_unit", linear(1, 4), 0), err);
    assert_ok(device_fetch(b->dev, b->queue, &calls, counter, sizeof calls, &err), err);
    assert_int_equal(got[2], 3 * value + 2);
    assert_int_equal(calls, 5 + 4);
}

static void each_context_has_its_own_module(void **state)
{
    bench *b = bench_of(*state), others[3] = {{0}};
    device **devices;
    size_t count;
    char *spec = mem_format("%s, %s,%s", b->spec, b->spec, b->spec);
    assert_ok(devices_open(spec, &devices, &count, NULL, &err), err);
    assert_int_equal(count, 3);
    for (size_t i = 0; i < 3; i++) /* the last from PTX, where there is any */
        bench_start(&others[i], devices[i], i == 2 && b->ptx.size ? &b->ptx : &b->code);
    for (size_t i = 0; i < 3; i++)
        check_other_unit(&others[i], 8 + i);
    bench *last = &others[2];
    assert_ok(last->ops->copy(last->dev, last->queue, last->out, others[1].out, 16, &err), err);
    assert_ok(device_fetch(last->dev, last->queue, got, last->out, 16, &err), err);
    assert_int_equal(got[0], 3 * 9);
    for (size_t i = 0; i < 3; i++)
        bench_stop(&others[i]);
    free(devices);
    free(spec);
}

static void missing_names_are_reported(void **state)
{
    bench *b = bench_of(*state);
    device_kernel *kernel;
    void *address;
    assert_fails(b->ops->kernel(b->dev, b->module, "erf", &kernel, &err), err, JITSVC_ERR_NOT_FOUND,
                 "the module has no erf");
    assert_fails(b->ops->variable(b->dev, b->module, "signgam", &address, &err), err,
                 JITSVC_ERR_NOT_FOUND, "the module has no signgam");
    device_module *module;
    assert_fails(b->ops->load(b->dev, "nonsense", 9, &module, &err), err, JITSVC_ERR_DEVICE, "");
}

static void barriers_ignore_threads_that_have_ended(void **state)
{
    bench *b = bench_of(*state);
    static const struct {
        size_t threads, ended;
    } cases[] = {{1024, 0}, {100, 37}, {64, 63}, {33, 33}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        size_t threads = cases[i].threads, ended = cases[i].ended;
        assert_ok(run(b, "reverse_after_exits", linear(9, threads), ended), err);
        for (size_t k = 0; k < 9 * threads; k++) {
            size_t t = k % threads;
            assert_int_equal(got[k], t < ended ? 0 : given[k - t + threads - 1 - t + ended]);
        }
    }
}

static void dynamic_shared_memory_goes_beyond_48_kb(void **state)
{
    bench *b = bench_of(*state);
    for (uint32_t n = 160; n <= 16000; n *= 10) {
        launch_desc launch = linear(7, 96);
        launch.shared_bytes = 4 * n;
        assert_ok(run(b, "sum_dynamic_shared", launch, n), err);
        for (uint32_t block = 0; block < 7; block++)
            assert_int_equal(got[block], n * (n - 1) / 2 + n * block);
    }
}

static void atomics_lose_nothing(void **state)
{
    enum { COUNT = 64 * 100 };
    assert_ok(run(bench_of(*state), "use_atomics", linear(100, 64), 0), err);
    uint64_t sum = 0;
    uint32_t most = 0, parity = 0;
    int32_t least = 0;
    for (size_t i = 0; i < COUNT; i++) {
        sum += given[i];
        most = given[i] > most ? given[i] : most;
        least = (int32_t)given[i] < least ? (int32_t)given[i] : least;
        parity ^= given[i];
    }
    const uint32_t want[] = {sum,          sum >> 32, most, least, parity, 0x45480000 /* 3200.0f */,
                             COUNT % 1000, 2 * COUNT};
    assert_memory_equal(got, want, sizeof want);
}

static void warps_and_intrinsics_are_as_documented(void **state)
{
    bench *b = bench_of(*state);
    assert_ok(run(b, "check_warps", (launch_desc){.grid = {3, 1, 1}, .block = {8, 10, 1}}, 0), err);
    if (got[0] == 0)
        assert_ok(run(b, "check_intrinsics", linear(1, 1), 0), err);
    if (got[0] != 0)
        fail_msg("the expectation at backend.cu:%u failed", got[0]);
}

static void settled_values_are_not_contracted(void **state)
{
    const float in[] = {1 + 0x1p-13f, 1 - 0x1p-13f, -1}; /* fused, the result is -2^-26 */
    memcpy(given, in, sizeof in);
    assert_ok(run(bench_of(*state), "multiply_then_add", linear(1, 1), 0), err);
    assert_int_equal(got[0], 0);
}

static void kernels_can_print(void **state)
{
    bench *b = bench_of(*state);
    const char *path = scratch_file("printed", "");
    fflush(stdout);
    int saved = dup(STDOUT_FILENO), file = open(path, O_WRONLY);
    dup2(file, STDOUT_FILENO);
    jitsvc_status status = run(b, "print_rank", linear(1, 1), 7);
    fflush(stdout);
    dup2(saved, STDOUT_FILENO);
    close(saved);
    close(file);
    assert_ok(status, err);
    strbuf text = {0};
    assert_ok(file_read(path, SIZE_MAX, &text, &err), err);
    assert_string_equal(strbuf_text(&text), "rank 0 of 7, 2.5 ok\n");
    strbuf_free(&text);
}

static void limits_are_named(void **state)
{
    bench *b = bench_of(*state);
    static const struct {
        launch_desc launch;
        const char *message;
    } cases[] = {
        {{.grid = {1, 1, 1}, .block = {64, 32, 1}}, "block is 64 x 32 x 1 threads"},
        {{.grid = {1, 1, 1}, .block = {0, 1, 1}}, "1 to 1024"},
        {{.grid = {1, 1, 65536}, .block = {1, 1, 1}}, "65535"},
        {{.grid = {1LL << 32, 1, 1}, .block = {1, 1, 1}}, "grid is 4294967296 x 1 x 1"},
        {{.grid = {1, 1, 1}, .block = {1, 1, 1}, .shared_bytes = 1 << 20}, "1048576 bytes"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_fails(run(b, "number_threads", cases[i].launch, 0), err, JITSVC_ERR_LIMIT,
                     cases[i].message);
    void *memory;
    assert_fails(b->ops->alloc(b->dev, (size_t)1 << 50, &memory, &err), err, JITSVC_ERR_MEMORY,
                 "1073741824 MiB needed");
    assert_fails(b->ops->alloc(b->dev, SIZE_MAX, &memory, &err), err, JITSVC_ERR_MEMORY,
                 "MiB free");
}

/* Each call has a queue of its own, on whichever thread picks it up. */
static void launch_into_pinned_memory(void *user, size_t index)
{
    const bench *b = user;
    device_queue *queue = NULL;
    device_event *events[2] = {NULL, NULL};
    job args = {0};
    launch_desc launch = linear(2, 40);
    launch.args = &args;
    launch.args_bytes = sizeof args;
    double seconds = -1;
    bool failed = b->ops->queue_open(b->dev, NULL, &queue, NULL) ||
                  b->ops->host_alloc(b->dev, 320, &args.out, NULL) ||
                  b->ops->event_open(b->dev, true, &events[0], NULL) ||
                  b->ops->event_open(b->dev, true, &events[1], NULL) ||
                  b->ops->kernel(b->dev, b->module, "number_threads", &launch.kernel, NULL) ||
                  !memset(args.out, 0, 320) ||
                  b->ops->event_record(b->dev, queue, events[0], NULL) ||
                  b->ops->launch(b->dev, queue, &launch, NULL) ||
                  b->ops->event_record(b->dev, queue, events[1], NULL) ||
                  b->ops->event_wait(b->dev, events[1], NULL) ||
                  b->ops->event_seconds(b->dev, events[0], events[1], &seconds, NULL);
    got[index] = failed || !(seconds >= 0) ? 0 : ((uint32_t *)args.out)[index];
    b->ops->event_close(b->dev, events[0]);
    b->ops->event_close(b->dev, events[1]);
    b->ops->host_free(b->dev, args.out);
    b->ops->queue_close(b->dev, queue);
}

static void any_thread_may_call(void **state)
{
    parallel_for(24, launch_into_pinned_memory, bench_of(*state));
    for (size_t i = 0; i < 24; i++)
        assert_int_equal(got[i], i + 1);
}

/* One element of the transform, from its definition. */
static double complex dft_at(const float complex *in, const fft_desc *fft, size_t count, size_t at)
{
    double complex sum = 0;
    size_t terms = 0;
    for (size_t from = 0; from < count; from++) {
        double turns = 0;
        bool same_batch = true;
        size_t i = from, k = at;
        for (int axis = fft->rank - 1; axis >= 0; axis--) {
            size_t n = fft->shape[axis];
            if (fft->axes >> axis & 1)
                turns += (double)(i % n * (k % n) % n) / (double)n;
            else
                same_batch = same_batch && i % n == k % n;
            i /= n, k /= n;
        }
        terms += same_batch;
        sum += same_batch ? in[from] * cexp((fft->inverse ? 2 : -2) * M_PI * I * turns) : 0;
    }
    return fft->inverse ? sum / (double)terms : sum;
}

static void check_fft(bench *b, fft_desc fft)
{
    static float complex in[WORDS / 2], out[WORDS / 2];
    size_t count = 1;
    for (int axis = 0; axis < fft.rank; axis++)
        count *= fft.shape[axis];
    for (size_t i = 0; i < count; i++)
        in[i] = (float)(int16_t)given[2 * i] + (float)(int16_t)given[2 * i + 1] * I;
    fft.from = b->in;
    fft.to = fft.inverse ? b->in : b->out;
    assert_ok(b->ops->upload(b->dev, b->queue, b->in, in, 8 * count, &err), err);
    assert_ok(b->ops->fft(b->dev, b->queue, &fft, &err), err);
    assert_ok(device_fetch(b->dev, b->queue, out, fft.to, 8 * count, &err), err);
    double error = 0, size = 0;
    for (size_t at = 0; at < count; at += count / 13 + 1) {
        double complex want = dft_at(in, &fft, count, count - 1 - at);
        error += cabs(out[count - 1 - at] - want);
        size += cabs(want);
    }
    if (!(error <= 3e-6 * size))
        fail_msg("%zu points, axes %x: relative error %g", count, fft.axes, error / size);
    assert_ok(device_fetch(b->dev, b->queue, out, b->in, 8 * count, &err), err);
    assert_true(fft.inverse || memcmp(in, out, 8 * count) == 0);
}

static void fft_matches_its_definition(void **state)
{
    bench *b = bench_of(*state);
    static const struct {
        int rank;
        unsigned axes;
        int64_t shape[5];
    } cases[] = {{1, 1, {1}},           {1, 1, {1024}},
                 {1, 1, {10007}},       {2, 3, {37, 20}},
                 {2, 1, {41, 19}},      {2, 2, {0, 8}},
                 {3, 7, {4, 6, 5}},     {3, 2, {9, 16, 3}},
                 {3, 2, {2, 7, 11}},    {3, 5, {6, 5, 4}},
                 {3, 3, {8, 5, 3}},     {3, 7, {5, 1, 6}},
                 {4, 15, {2, 3, 4, 5}}, {5, 0x16, {3, 4, 5, 2, 6}}};
    for (size_t i = 0; i < 2 * COUNT_OF(cases); i++)
        check_fft(b, (fft_desc){.rank = cases[i / 2].rank,
                                .shape = cases[i / 2].shape,
                                .axes = cases[i / 2].axes,
                                .inverse = i % 2});
}

static void shim_agrees_with_the_gpu(void **state)
{
    enum { THREADS = 512, RESULTS = WORDS / THREADS };
    static uint32_t want[WORDS];
    static const uint32_t edges[] = {0,          0x80000000, 0x7f800000, 0x7fc00000, 0x4f000000,
                                     0xff800000, 0x3f000000, 0xbfc00000, 0x80808080, 0x80007fff};
    for (size_t i = 0; i < COUNT_OF(edges); i++)
        given[3 * i] = edges[i];
    assert_ok(run(bench_of(*state), "apply_intrinsics", linear(THREADS / 32, 32), RESULTS), err);
    memcpy(want, got, sizeof want);
    assert_ok(run(bench_of(&on_cpu), "apply_intrinsics", linear(THREADS / 32, 32), RESULTS), err);
    size_t wrong = 0;
    for (size_t result = 0; result < RESULTS; result++) {
        size_t at = result;
        while (at < WORDS && got[at] == want[at])
            at += RESULTS;
        const uint32_t *in = given + at / RESULTS * 3;
        if (at < WORDS && ++wrong)
            print_error("result %zu of %08x %08x %08x: CPU %08x, GPU %08x\n", result, in[0], in[1],
                        in[2], got[at], want[at]);
    }
    assert_int_equal(wrong, 0);
}

static void check_fault_sticks(bench *b, const char *kernel, long long n, const char *message)
{
    assert_fails(run(bench_of(b), kernel, linear(4, 48), n), err, JITSVC_ERR_FAULT, message);
    void *memory;
    assert_fails(b->ops->alloc(b->dev, 1, &memory, &err), err, JITSVC_ERR_FAULT, message);
    assert_fails(b->ops->fence(b->dev, &err), err, JITSVC_ERR_FAULT, message);
    bench_stop(b);
}

static void cpu_faults_end_the_launch(void **state)
{
    const char *assertion = "the assertion `rank_in_grid() != 70` failed (block 1, 0, 0, thread 22";
    check_fault_sticks(*state, "fail_assertion", 0, assertion);
    check_fault_sticks(*state, "fail_assertion", 1, "backend.cu:");
    check_fault_sticks(*state, "wait_for_ever", 0, "deadlock");
}

/* This must come last. */
static void gpu_faults_need_a_new_process(void **state)
{
    check_fault_sticks(*state, "fail_assertion", 0, "CUDA error 710, CUDA_ERROR_ASSERT");
    device **devices;
    size_t count;
    assert_fails(devices_open("auto", &devices, &count, NULL, &err), err, JITSVC_ERR_FAULT,
                 "the process must restart");
}

static void bad_device_lists_are_refused(void **state)
{
    (void)state;
    static const char *const specs[] = {
        "",     "gpu",      "cuda:",    "cuda:-1",         "cuda:0x",
        "cpu,", "cpu,cuda", "auto,cpu", "cuda:99999999999"};
    device **devices;
    size_t count;
    for (size_t i = 0; i < COUNT_OF(specs); i++)
        assert_fails(devices_open(specs[i], &devices, &count, NULL, &err), err, JITSVC_ERR_USAGE,
                     "expected");
    assert_fails(devices_open("cuda:999", &devices, &count, NULL, &err), err, JITSVC_ERR_DEVICE,
                 "");
}

#define CASE(test, b)                                                                              \
    {                                                                                              \
#test " " #b, test, NULL, NULL, &(b)                                                       \
    }
#define BOTH(test) CASE(test, on_cpu), CASE(test, on_gpu)

int main(int argc, char **argv)
{
    uint64_t seed = 1;
    for (size_t i = 0; i < WORDS; i++)
        given[i] = (seed = seed * 6364136223846793005u + 1442695040888963407u) >> 32;
    const struct CMUnitTest tests[] = {cmocka_unit_test(bad_device_lists_are_refused),
                                       BOTH(every_thread_runs_once),
                                       BOTH(each_context_has_its_own_module),
                                       BOTH(missing_names_are_reported),
                                       BOTH(barriers_ignore_threads_that_have_ended),
                                       BOTH(dynamic_shared_memory_goes_beyond_48_kb),
                                       BOTH(atomics_lose_nothing),
                                       BOTH(warps_and_intrinsics_are_as_documented),
                                       BOTH(settled_values_are_not_contracted),
                                       BOTH(kernels_can_print),
                                       BOTH(limits_are_named),
                                       BOTH(any_thread_may_call),
                                       BOTH(fft_matches_its_definition),
                                       CASE(shim_agrees_with_the_gpu, on_gpu),
                                       CASE(cpu_faults_end_the_launch, on_cpu),
                                       CASE(gpu_faults_need_a_new_process, on_gpu)};
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    bench_stop(&on_cpu);
    bench_stop(&on_gpu);
    return failures != 0;
}
