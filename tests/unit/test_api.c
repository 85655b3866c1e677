/* The C API, from one thread. */
#include "support/host.h"

#include "backend/cuda/driver.h"
#include "base/file.h"
#include "base/memory.h"

#include <limits.h>
#include <math.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { H = 5, W = 7, PITCH = 40 };

static jitsvc_error err;

static const char *write_plugins(void)
{
    scratch_file("p/tint.ini",
                 "[plugin]\nkind = pixel\ndescription = Scales red.\n"
                 "[param red]\ntype = float\ndefault = 0.5\nmin = 0\nhelp = Its gain.\n"
                 "[param mood]\ntype = enum\nchoices = calm, loud\ndefault = calm\n"
                 "[constant lift]\ntype = float[2]\ndefault = 0, 3\n");
    scratch_file("p/tint.cu", "__device__ float4 tint(float4 p, float red, int)\n"
                              "{ return make_float4(p.x * red, p.y + lift[0], p.z, p.w); }");
    scratch_file("p/both.ini",
                 "[plugin]\nkind = kernel\nsplit = n\n"
                 "[input a]\ntype = f32\nshape = n\n[input b]\ntype = f32\nshape = n\n"
                 "[output sum]\ntype = f32\nshape = n\n"
                 "[output difference]\ntype = f32\nshape = n\n"
                 "[pass both]\nblock = 32\ncover = n\nargs = a, b, sum, difference, n\n");
    scratch_file("p/both.cu",
                 "__global__ void both(const float *a, const float *b, float *s, float *d, int n)\n"
                 "{ int i = blockIdx.x * blockDim.x + threadIdx.x;\n"
                 "  assert((size_t)a % 16 == 0 && (size_t)s % 16 == 0 && a[0] != -1);\n"
                 "  if (i < n) s[i] = a[i] + b[i], d[i] = a[i] - b[i]; }");
    scratch_file("p/broken.ini", "[plugin]\nkind = pixle\n");
    return scratch_path("p");
}

static void fill(uint8_t *bytes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        bytes[i] = (uint8_t)(i * 26 + 4); /* even, so that a half is exact */
}

static void the_catalog_lists_services_and_constants(void **state)
{
    jitsvc_runtime *runtime = host_open(state, 1, write_plugins());
    jitsvc_catalog *catalog;
    assert_ok(jitsvc_catalog_get(runtime, &catalog, &err), err);
    jitsvc_runtime_close(runtime);
    int seen = 0;
    for (const jitsvc_service *const *at = catalog->services; *at; at++) {
        const jitsvc_service *s = *at;
        seen += strcmp(s->name, "broken") == 0 && strstr(s->problem, "broken.ini:2:");
        seen += strcmp(s->name, "kde") == 0 && strcmp(s->inputs[1], "x") == 0 && !s->inputs[2];
        if (strcmp(s->name, "tint") != 0)
            continue;
        const jitsvc_param *red = s->params[0], *mood = s->params[1];
        char *summary = mem_format("%s|%s|%s %s %s %g %g %s|%s %s", s->kind, s->description,
                                   red->name, red->type, red->default_text, red->min, red->max,
                                   red->help, mood->type, mood->choices[1]);
        assert_string_equal(summary, "pixel|Scales red.|red float 0.5 0 inf Its gain.|enum loud");
        free(summary);
        seen += !s->params[2] && !mood->choices[2] && !s->problem;
    }
    for (const jitsvc_constant *const *at = catalog->constants; *at; at++)
        seen +=
            !strcmp((*at)->name, "lift") && !strcmp((*at)->type, "float[2]") && (*at)->bytes == 8;
    assert_int_equal(seen, 4);
    jitsvc_catalog_free(catalog);
}

static void host_buffers_may_have_any_strides(void **state)
{
    jitsvc_runtime *runtime = host_open(state, 1, write_plugins());
    static const struct {
        int64_t first, strides[3];
    } forms[] = {{0, {W * 4, 4, 1}},
                 {1, {PITCH, 4, 1}},
                 {(H - 1) * PITCH, {-PITCH, 4, 1}}, /* bottom up */
                 {0, {W, 1, H * W}},                /* planar */
                 {0, {1, H, H * W}}};               /* Fortran's order */
    uint8_t from[H * PITCH + 1], to[sizeof from], want[sizeof from];
    fill(from, sizeof from);
    for (size_t i = 0; i < COUNT_OF(forms) * COUNT_OF(forms); i++) {
        size_t a = i % COUNT_OF(forms), b = i / COUNT_OF(forms);
        jitsvc_buffer in = host_image(from + forms[a].first, JITSVC_U8, H, W, 4);
        jitsvc_buffer out = host_image(to + forms[b].first, JITSVC_U8, H, W, 4);
        memcpy(in.strides_bytes, forms[a].strides, sizeof forms[a].strides);
        memcpy(out.strides_bytes, forms[b].strides, sizeof forms[b].strides);
        memcpy(want, memset(to, 9, sizeof to), sizeof to);
        for (int k = 0; k < H * W * 4; k++) {
            int64_t at[] = {k / 4 / W, k / 4 % W, k % 4}, source = forms[a].first,
                    end = forms[b].first;
            for (int axis = 0; axis < 3; axis++)
                source += at[axis] * forms[a].strides[axis],
                    end += at[axis] * forms[b].strides[axis];
            want[end] = from[source] / (k % 4 == 0 ? 2 : 1);
        }
        jitsvc_job job = host_job(&in, &out);
        assert_ok(jitsvc_service_run(runtime, "tint", &job, &err), err);
        assert_memory_equal(to, want, sizeof want);
    }
    assert_int_equal(jitsvc_runtime_count(runtime, JITSVC_COUNT_MODULE_LOADS), 1);
    jitsvc_runtime_close(runtime);
}

static void pixels_may_be_bgra_and_results_are_described(void **state)
{
    jitsvc_runtime *runtime = host_open(state, 1, write_plugins());
    uint8_t bgra[] = {10, 20, 200, 40};
    jitsvc_buffer in = host_image(bgra, JITSVC_U8, 1, 1, 4);
    in.pixels = JITSVC_BGR;
    jitsvc_buffer outs[] = {{.size = sizeof in, .pixels = JITSVC_BGR},
                            {.size = sizeof in, .type = JITSVC_U16}};
    jitsvc_job job = host_job(&in, outs);
    job.output_count = 2;
    jitsvc_pipeline_options options = {
        .size = sizeof options, .text = "[step tint]\nservice = tint\n[output a]\n[output b]\n"};
    jitsvc_pipeline *pipeline;
    assert_ok(jitsvc_pipeline_open(runtime, &options, &pipeline, &err), err);
    assert_ok(jitsvc_pipeline_prepare(pipeline, &job, &err), err);
    assert_true(!outs[0].data && outs[0].type == JITSVC_U8 && outs[1].pixels == JITSVC_RGB);
    assert_true(outs[1].rank == 3 && outs[1].shape[2] == 4);
    size_t loads = jitsvc_runtime_count(runtime, JITSVC_COUNT_MODULE_LOADS);
    assert_ok(jitsvc_pipeline_run(pipeline, &job, &err), err);
    assert_memory_equal(outs[0].data, ((uint8_t[]){10, 20, 100, 40}), 4);
    assert_memory_equal(outs[1].data, ((uint16_t[]){100 * 257, 20 * 257, 10 * 257, 40 * 257}), 8);

    assert_ok(jitsvc_pipeline_set(pipeline, "tint.red=0.25", &err), err);
    assert_fails(jitsvc_pipeline_set(pipeline, "tint.red=-1", &err), err, JITSVC_ERR_RANGE, "red");
    assert_ok(jitsvc_runtime_reload(runtime, &err), err);
    assert_ok(jitsvc_pipeline_run(pipeline, &job, &err), err);
    assert_int_equal(((uint8_t *)outs[0].data)[2], 50);
    assert_int_equal(jitsvc_runtime_count(runtime, JITSVC_COUNT_MODULE_LOADS), loads);
    jitsvc_buffer_free(&outs[0]);
    jitsvc_buffer_free(&outs[1]);
    jitsvc_pipeline_close(pipeline);
    jitsvc_runtime_close(runtime);
}

/* Memory and a stream of the host program's own, in the primary context. */
typedef struct {
    cu_context *context;
    cu_stream *stream;
    char *memory;
} own_device;

static own_device own_open(void **state, size_t bytes)
{
    own_device own = {0};
    if (strcmp(*state, "cpu") == 0)
        return (own_device){.memory = aligned_alloc(256, bytes)};
    cu_context *popped;
    assert_false(driver.cuDevicePrimaryCtxRetain(&own.context, 0) ||
                 driver.cuCtxPushCurrent(own.context) || driver.cuStreamCreate(&own.stream, 1) ||
                 driver.cuMemAlloc((void **)&own.memory, bytes) || driver.cuCtxPopCurrent(&popped));
    return own;
}

/* It enqueues and does not wait, but for pageable memory. */
static void own_copy(const own_device *own, void *host, size_t bytes, bool to_device)
{
    cu_context *current;
    if (!own->context) {
        memcpy(to_device ? own->memory : host, to_device ? host : own->memory, bytes);
        return;
    }
    assert_false(driver.cuCtxGetCurrent(&current) || current); /* as the library found it */
    assert_false(driver.cuCtxPushCurrent(own->context) ||
                 (to_device ? driver.cuMemcpyHtoDAsync(own->memory, host, bytes, own->stream)
                            : driver.cuMemcpyDtoHAsync(host, own->memory, bytes, own->stream)) ||
                 driver.cuCtxPopCurrent(&current));
}

static void own_close(own_device *own)
{
    cu_context *popped;
    if (!own->context)
        free(own->memory);
    else
        assert_false(driver.cuCtxPushCurrent(own->context) || driver.cuMemFree(own->memory) ||
                     driver.cuStreamDestroy(own->stream) || driver.cuCtxPopCurrent(&popped) ||
                     driver.cuDevicePrimaryCtxRelease(0));
}

static void device_images_are_used_where_they_are(void **state)
{
    jitsvc_runtime *runtime = host_open(state, 1, write_plugins());
    static const struct {
        int from, from_pitch, to, to_pitch;
    } cases[] = {{0, W * 4, 512, W * 4},
                 {3, PITCH, 513, PITCH + 1},
                 {1, W * 4, 514, W * 4},
                 {0, PITCH, 0, PITCH},
                 {0, W * 4, 16, W * 4}};
    uint8_t before[1024], got[sizeof before], want[sizeof before];
    fill(before, sizeof before);
    own_device own = own_open(state, sizeof before);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        jitsvc_buffer in = host_image(own.memory + cases[i].from, JITSVC_U8, H, W, 4), out = in;
        out.data = own.memory + cases[i].to;
        in.memory = out.memory = JITSVC_DEVICE;
        memcpy(in.strides_bytes, (int64_t[]){cases[i].from_pitch, 4, 1}, 3 * sizeof(int64_t));
        memcpy(out.strides_bytes, (int64_t[]){cases[i].to_pitch, 4, 1}, 3 * sizeof(int64_t));
        memcpy(want, before, sizeof want);
        for (int y = 0; y < H; y++)
            for (int k = 0; k < W * 4; k++)
                want[cases[i].to + y * cases[i].to_pitch + k] =
                    before[cases[i].from + y * cases[i].from_pitch + k] / (k % 4 == 0 ? 2 : 1);
        jitsvc_job job = host_job(&in, &out);
        job.stream = own.stream;
        own_copy(&own, before, sizeof before, true);
        assert_ok(jitsvc_service_run(runtime, "tint", &job, &err), err);
        own_copy(&own, got, sizeof got, false);
        assert_memory_equal(got, want, sizeof want);
    }
    own_close(&own); /* the runtime must not need the stream again */
    assert_ok(jitsvc_device_wait(runtime, JITSVC_ALL_DEVICES, &err), err);
    jitsvc_runtime_trim(runtime);
    jitsvc_runtime_close(runtime);
}

static void a_service_may_take_and_give_several_arrays(void **state)
{
    enum { N = 101 };
    jitsvc_runtime *runtime = host_open(state, 3, write_plugins());
    float memory[256] = {0}, b[2 * N], difference[N];
    for (int i = 0; i < N; i++)
        memory[1 + i] = (float)i, b[2 * i] = (float)(i * i);
    own_device own = own_open(state, sizeof memory);
    jitsvc_buffer ins[] = {host_array(own.memory + 4, N, 0), host_array(b, N, 0)};
    jitsvc_buffer outs[] = {host_array(own.memory + 4 * 129, N, 0), host_array(difference, N, 0)};
    ins[0].memory = outs[0].memory = JITSVC_DEVICE;
    ins[1].strides_bytes[0] = 8;
    jitsvc_job job = {sizeof job, ins, 2, outs, 2, JITSVC_ALL_DEVICES, own.stream};
    own_copy(&own, memory, sizeof memory, true);
    assert_ok(jitsvc_service_run(runtime, "both:b=@1", &job, &err), err);
    own_copy(&own, memory, sizeof memory, false);
    for (int i = 0; i < N; i++)
        assert_true(memory[129 + i] == i + i * i && difference[i] == i - i * i);
    assert_int_equal(jitsvc_runtime_count(runtime, JITSVC_COUNT_MODULE_LOADS), 3);
    ins[1].shape[0] = N - 1;
    assert_fails(jitsvc_service_run(runtime, "both:b=@1", &job, &err), err, JITSVC_ERR_SHAPE,
                 "101");
    own_close(&own);
    jitsvc_runtime_close(runtime);
}

static void a_pipeline_file_brings_its_plugins_and_its_table(void **state)
{
    write_plugins();
    jitsvc_runtime *runtime = host_open(state, 1, NULL);
    const char *settings[] = {"s.b=@1", NULL};
    jitsvc_pipeline_options options = {
        .size = sizeof options,
        .file =
            scratch_file("job.ini", "[pipeline]\nplugins = p\n[step s]\nservice = both\n"
                                    "b = missing.npy\n[output]\nfile = unused.npy\n"
                                    "[table]\nfile = t.csv\ncolumns = path, @s.difference[1]\n"),
        .settings = settings};
    jitsvc_pipeline *pipeline;
    assert_ok(jitsvc_pipeline_open(runtime, &options, &pipeline, &err), err);
    float a[] = {1, 7}, b[] = {2, 3}, sum[2];
    jitsvc_buffer ins[] = {host_array(a, 2, 0), host_array(b, 2, 0)};
    jitsvc_buffer outs[] = {host_array(sum, 2, 0), {.size = sizeof *outs}};
    jitsvc_job job = {sizeof job, ins, 2, outs, 2, 0, NULL};
    assert_ok(jitsvc_pipeline_run(pipeline, &job, &err), err);
    assert_true(sum[1] == 10 && outs[1].rank == 0 && *(float *)outs[1].data == 4);
    assert_false(file_exists(scratch_path("unused.npy")));
    assert_ok(jitsvc_pipeline_set(pipeline, "constants.lift=8, 0", &err), err);
    jitsvc_buffer_free(&outs[1]);
    jitsvc_pipeline_close(pipeline);
    jitsvc_runtime_close(runtime);
}

static jitsvc_status tint_green(jitsvc_runtime *runtime, uint8_t *green)
{
    uint8_t pixel[4] = {0};
    jitsvc_buffer image = host_image(pixel, JITSVC_U8, 1, 1, 4);
    jitsvc_job job = host_job(&image, &image);
    jitsvc_status status = jitsvc_service_run(runtime, "tint", &job, &err);
    *green = pixel[1];
    return status;
}

static void plugins_and_constants_change_between_runs(void **state)
{
    jitsvc_runtime *runtime = host_open(state, 1, write_plugins());
    float lift[2];
    uint8_t green;
    assert_ok(jitsvc_constant_get(runtime, "lift", lift, sizeof lift, &err), err);
    assert_true(lift[0] == 0 && lift[1] == 3);
    assert_ok(jitsvc_constant_set(runtime, "lift", (float[]){0.2f, 0.4f}, 8, &err), err);
    assert_fails(jitsvc_constant_set(runtime, "lift", lift, 4, &err), err, JITSVC_ERR_SHAPE,
                 "4 bytes came for lift, expected 8 for a float[2]");
    assert_fails(jitsvc_constant_get(runtime, "lifts", lift, 8, &err), err, JITSVC_ERR_NOT_FOUND,
                 "'lift'");
    assert_ok(tint_green(runtime, &green), err);
    assert_int_equal(green, 51);

    scratch_file("p/tint.cu", "__device__ float4 tint(float4 p, float, int)\n{ return q; }");
    assert_ok(tint_green(runtime, &green), err);
    assert_ok(jitsvc_runtime_reload(runtime, &err), err);
    assert_fails(tint_green(runtime, &green), err, JITSVC_ERR_PLUGIN, "tint.cu:2: ");

    assert_fails(jitsvc_runtime_add_plugin(runtime, "tint", "[plugin]\nknid = pixel", "", &err),
                 err, JITSVC_ERR_PLUGIN, "tint.ini:2: ");
    assert_ok(jitsvc_runtime_add_plugin(
                  runtime, "tint", "[plugin]\nkind = pixel\n[constant lift]\ntype = float[2]\n",
                  "__device__ float4 tint(float4 p) { p.y = lift[1]; return p; }", &err),
              err);
    assert_ok(tint_green(runtime, &green), err);
    assert_int_equal(green, 102);
    assert_ok(jitsvc_constant_get(runtime, "lift", lift, sizeof lift, &err), err);
    assert_true(lift[1] == 0.4f);
    jitsvc_runtime_close(runtime);
}

static void the_cache_stays_where_it_was_opened(void **state)
{
    const char *dirs[] = {write_plugins(), NULL};
    jitsvc_runtime_options options = {
        .size = sizeof options, .devices = *state, .plugin_dirs = dirs, .cache_dir = "kept"};
    jitsvc_runtime *runtime;
    uint8_t green;
    char home[PATH_MAX];
    assert_non_null(getcwd(home, sizeof home));
    for (size_t warm = 0; warm < 2; warm++) {
        assert_false(chdir(scratch_path(".")));
        assert_ok(jitsvc_runtime_open(&options, &runtime, &err), err);
        assert_false(chdir(warm ? "kept" : "p"));
        assert_ok(tint_green(runtime, &green), err);
        assert_int_equal(jitsvc_runtime_count(runtime, JITSVC_COUNT_LINKS), !warm);
        jitsvc_runtime_close(runtime);
    }
    assert_false(chdir(home));

    const char *usual = getenv("JITSVC_CACHE_DIR");
    char *before = mem_string(usual ? usual : "");
    setenv("JITSVC_CACHE_DIR", scratch_path("usual"), 1);
    options.cache_dir = "";
    assert_ok(jitsvc_runtime_open(&options, &runtime, &err), err);
    jitsvc_runtime_close(runtime);
    setenv("JITSVC_CACHE_DIR", before, 1);
    free(before);
    assert_true(dir_exists(scratch_path("usual")));
}

static void images_are_saved_and_loaded(void **state)
{
    (void)state;
    uint8_t bgr[H * PITCH];
    fill(bgr, sizeof bgr);
    jitsvc_buffer image = host_image(bgr, JITSVC_U8, H, W, 3);
    image.pixels = JITSVC_BGR;
    memcpy(image.strides_bytes, (int64_t[]){PITCH, 3, 1}, 3 * sizeof(int64_t));
    static const char *const names[] = {"a.png", "new/a.TIF"};
    for (int i = 0; i < 4; i++) {
        jitsvc_save_options options = {.size = sizeof options,
                                       .compression = i % 2 ? "deflate" : NULL};
        jitsvc_buffer got = {.size = sizeof got, .pixels = i / 2 ? JITSVC_BGR : JITSVC_ARRAY};
        assert_ok(jitsvc_image_save(scratch_path(names[i % 2]), &image, &options, &err), err);
        assert_ok(jitsvc_image_load(scratch_path(names[i % 2]), 0, &got, &err), err);
        assert_memory_equal(got.shape, image.shape, sizeof got.shape);
        for (int k = 0; k < H * W * 3; k++)
            assert_int_equal(
                ((uint8_t *)got.data)[k],
                bgr[k / (W * 3) * PITCH + k % (W * 3) + (i / 2 ? 0 : 2 - 2 * (k % 3))]);
        jitsvc_buffer_free(&got);
    }
    jitsvc_buffer got = {.size = sizeof got}, floats = host_image(bgr, JITSVC_F32, 1, 1, 1);
    assert_fails(jitsvc_image_load(scratch_path("a.png"), 1, &got, &err), err, JITSVC_ERR_RANGE,
                 "no page 1");
    assert_fails(jitsvc_image_save(scratch_path("a.gif"), &image, NULL, &err), err,
                 JITSVC_ERR_USAGE, "a.gif: cannot tell the format");
    assert_int_not_equal(jitsvc_image_save(scratch_path("f.png"), &floats, NULL, &err), JITSVC_OK);
    assert_false(got.data || file_exists(scratch_path("f.png")));
}

/* A child would wait for ever for threads that the fork did not copy. */
static void a_program_with_no_runtime_open_may_fork(void **state)
{
    enum { SIDE = 1500, PATIENCE_SECONDS = 120 };
    uint8_t *pixels = mem_alloc((size_t)SIDE * SIDE * 3);
    jitsvc_buffer image = host_image(pixels, JITSVC_U8, SIDE, SIDE, 3);
    const char *path = scratch_path("large.png");
    assert_ok(jitsvc_image_save(path, &image, NULL, &err), err);
    pid_t child = fork();
    if (child == 0) {
        alarm(PATIENCE_SECONDS);
        jitsvc_runtime_options options = {.size = sizeof options, .devices = *state};
        jitsvc_runtime *runtime;
        for (int i = 0; i < 20; i++) {
            if (jitsvc_runtime_open(&options, &runtime, NULL) ||
                jitsvc_image_save(path, &image, NULL, NULL))
                _exit(1);
            jitsvc_runtime_close(runtime);
        }
        _exit(0);
    }
    int ending = -1;
    waitpid(child, &ending, 0);
    assert_int_equal(ending, 0);
    free(pixels);
}

static void mistakes_are_named(void **state)
{
    jitsvc_runtime *runtime = host_open(state, 1, write_plugins());
    static uint8_t data[64];
    const jitsvc_buffer good = host_image(data, JITSVC_U8, 2, 3, 4);
#define CHANGE(member, value) offsetof(jitsvc_buffer, member), sizeof good.member, value
    static const struct {
        size_t offset, bytes;
        int64_t value;
        bool output;
        jitsvc_status status;
        const char *message;
    } cases[] = {
        {CHANGE(size, 0), false, JITSVC_ERR_USAGE, "expected sizeof(jitsvc_buffer)"},
        {CHANGE(data, 0), false, JITSVC_ERR_USAGE, "input 0: its data is NULL"},
        {CHANGE(type, 0), false, JITSVC_ERR_USAGE, "input 0: its type is not set"},
        {CHANGE(type, 99), true, JITSVC_ERR_USAGE, "output 0: type is 99"},
        {CHANGE(type, JITSVC_I32), false, JITSVC_ERR_SHAPE, "expected u8, u16 or f32"},
        {CHANGE(rank, 9), false, JITSVC_ERR_SHAPE, "its rank is 9"},
        {CHANGE(shape[1], -3), false, JITSVC_ERR_SHAPE, "shape[1] is -3"},
        {CHANGE(shape[0], 1), true, JITSVC_ERR_SHAPE,
         "output 0: it is a 3x1 RGBA u8 image, expected a 3x2 RGBA u8 image"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        jitsvc_buffer changed = good, other = good;
        memcpy((char *)&changed + cases[i].offset, &cases[i].value, cases[i].bytes);
        jitsvc_job job = cases[i].output ? host_job(&other, &changed) : host_job(&changed, &other);
        assert_fails(jitsvc_service_run(runtime, "tint", &job, &err), err, cases[i].status,
                     cases[i].message);
        assert_int_equal(jitsvc_service_run(runtime, "tint", &job, NULL), cases[i].status);
    }
    jitsvc_buffer image = good;
    jitsvc_job job = host_job(&image, &image);
    assert_fails(jitsvc_service_run(runtime, "tnit", &job, &err), err, JITSVC_ERR_NOT_FOUND,
                 "tint");
    assert_fails(jitsvc_service_run(runtime, "both:b=@1", &job, &err), err, JITSVC_ERR_USAGE,
                 "the job has 1 inputs, expected 2");
    assert_fails(jitsvc_service_run(NULL, "tint", &job, &err), err, JITSVC_ERR_USAGE, "is NULL");
    job.device = 1;
    assert_fails(jitsvc_service_run(runtime, "tint", &job, &err), err, JITSVC_ERR_DEVICE,
                 "device 1");
    job.device = 0;
    image.memory = JITSVC_DEVICE;
    image.strides_bytes[1] = 8;
    assert_fails(jitsvc_service_run(runtime, "tint", &job, &err), err, JITSVC_ERR_UNSUPPORTED,
                 "strides");
    image.shape[2] = image.strides_bytes[1] = 5;
    image.strides_bytes[0] = 20;
    image.strides_bytes[2] = 1;
    jitsvc_buffer bands = host_image(data, JITSVC_U8, 2, 3, 5);
    jitsvc_pipeline *copy;
    assert_ok(jitsvc_pipeline_open(runtime, NULL, &copy, &err), err);
    for (int i = 0; i < 2; i++) {
        job = i ? host_job(&bands, &image) : host_job(&image, &bands);
        assert_fails(jitsvc_pipeline_run(copy, &job, &err), err, JITSVC_ERR_UNSUPPORTED,
                     "1 to 4 channels");
    }
    jitsvc_pipeline_close(copy);
    assert_true(strcmp(jitsvc_device_name(runtime, 0), "cpu") == 0 &&
                !jitsvc_device_name(runtime, 1));
    jitsvc_runtime_close(runtime);
}

static void an_output_has_the_type_asked_for_or_is_refused(void **state)
{
    jitsvc_runtime *runtime = host_open(state, 1, write_plugins());
    const char *text = "[step s]\nservice = both\nb = @input\n[output]\nin = @input\n"
                       "[table]\nfile = t.csv\ncolumns = @s.sum[0]\n";
    jitsvc_pipeline_options options = {.size = sizeof options, .text = text};
    jitsvc_pipeline *pipeline;
    assert_ok(jitsvc_pipeline_open(runtime, &options, &pipeline, &err), err);
    static const struct {
        jitsvc_type given, output, column;
        const char *refusal;
    } cases[] = {
        {JITSVC_F32, JITSVC_F64, JITSVC_F32, NULL},
        {JITSVC_F16, JITSVC_F16, JITSVC_F32, NULL},
        {JITSVC_F32, JITSVC_F16, JITSVC_F32, "output 0: its type is f16, expected f32"},
        {JITSVC_F32, JITSVC_C128, JITSVC_F32, "output 0: its type is c128, expected f32"},
        {JITSVC_F32, JITSVC_BOOL, JITSVC_F32, "output 0: its type is bool, expected f32"},
        {JITSVC_F32, JITSVC_F32, JITSVC_F64, "output 1: its type is f64, expected f32"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        jitsvc_buffer in = host_array((float[]){7}, 1, 0);
        jitsvc_buffer outs[] = {{.size = sizeof in, .type = cases[i].output},
                                {.size = sizeof in, .type = cases[i].column}};
        in.type = cases[i].given;
        jitsvc_job job = {sizeof job, &in, 1, outs, 2, 0, NULL};
        jitsvc_status status = jitsvc_pipeline_run(pipeline, &job, &err);
        if (cases[i].refusal)
            assert_fails(status, err, JITSVC_ERR_SHAPE, cases[i].refusal);
        else
            assert_ok(status, err);
        assert_true(outs[0].type == cases[i].output && outs[1].type == cases[i].column);
        jitsvc_buffer_free(&outs[0]);
        jitsvc_buffer_free(&outs[1]);
    }
    jitsvc_pipeline_close(pipeline);
    jitsvc_runtime_close(runtime);
}

static void a_freed_output_asks_for_what_it_did_before(void **state)
{
    jitsvc_runtime *runtime = host_open(state, 1, NULL);
    jitsvc_buffer narrow = host_image((uint8_t[]){55}, JITSVC_U8, 1, 1, 1);
    jitsvc_buffer wide = host_image((uint16_t[]){535}, JITSVC_U16, 1, 1, 1);
    jitsvc_buffer out = {.size = sizeof out};
    jitsvc_job job = host_job(&narrow, &out);
    assert_ok(jitsvc_service_run(runtime, "invert", &job, &err), err);
    assert_true(out.type == JITSVC_U8 && *(uint8_t *)out.data == 200);
    jitsvc_buffer_free(&out);
    job.inputs = &wide;
    assert_ok(jitsvc_service_run(runtime, "invert", &job, &err), err);
    assert_true(out.type == JITSVC_U16 && *(uint16_t *)out.data == 65000);
    jitsvc_buffer_free(&out);

    out.type = JITSVC_U8;
    for (int turn = 0; turn < 2; turn++) {
        assert_ok(jitsvc_service_run(runtime, "invert", &job, &err), err);
        assert_true(out.type == JITSVC_U8 && *(uint8_t *)out.data == 253);
        jitsvc_buffer_free(&out);
    }
    jitsvc_runtime_close(runtime);
}

static void an_array_converts_by_value_whatever_its_shape(void **state)
{
    jitsvc_runtime *runtime = host_open(state, 1, NULL);
    jitsvc_pipeline_options options = {.size = sizeof options, .text = "[output]\nin = @input\n"};
    jitsvc_pipeline *pipeline;
    assert_ok(jitsvc_pipeline_open(runtime, &options, &pipeline, &err), err);
    for (int columns = 0; columns < 2; columns++) {
        jitsvc_buffer in = host_array((float[]){1, 200}, 2, columns);
        jitsvc_buffer out = {.size = sizeof out, .type = JITSVC_U16};
        jitsvc_job job = host_job(&in, &out);
        assert_ok(jitsvc_pipeline_run(pipeline, &job, &err), err);
        assert_true(out.pixels == JITSVC_ARRAY && out.rank == in.rank);
        assert_memory_equal(out.data, ((uint16_t[]){1, 200}), 2 * sizeof(uint16_t));
        jitsvc_buffer_free(&out);
    }
    jitsvc_pipeline_close(pipeline);
    jitsvc_runtime_close(runtime);
}

static void a_measured_size_cannot_overrun_an_output_with_gaps(void **state)
{
    jitsvc_runtime *runtime = host_open(state, 1, NULL);
    const char *steps[] = {"stats", "crop:in=@input:width=2:height=@stats.count", NULL};
    jitsvc_pipeline_options options = {.size = sizeof options, .steps = steps};
    jitsvc_pipeline *pipeline;
    assert_ok(jitsvc_pipeline_open(runtime, &options, &pipeline, &err), err);
    float pixels[4][2] = {{1, 2}, {3, NAN}, {NAN, NAN}, {NAN, 4}}, room[4][8] = {0};
    jitsvc_buffer in = host_image(pixels, JITSVC_F32, 4, 2, 1);
    jitsvc_buffer out = host_image(room, JITSVC_F32, 2, 4, 1);
    out.memory = JITSVC_DEVICE;
    memcpy(out.strides_bytes, (int64_t[]){sizeof *room, 4, 4}, 3 * sizeof(int64_t));
    jitsvc_job job = host_job(&in, &out);
    assert_fails(jitsvc_pipeline_run(pipeline, &job, &err), err, JITSVC_ERR_SHAPE, "expected");
    assert_true(room[2][0] == 0 && room[3][1] == 0);
    jitsvc_pipeline_close(pipeline);
    jitsvc_runtime_close(runtime);
}

static void structs_from_a_later_release_are_taken(void **state)
{
    jitsvc_runtime *runtime = host_open(state, 1, write_plugins());
    float a = 5, b = 2, sum;
    struct {
        jitsvc_buffer known;
        uint64_t added;
    } ins[] = {{host_array(&a, 1, 0), 0}, {host_array(&b, 1, 0), 0}};
    ins[0].known.size = ins[1].known.size = sizeof *ins;
    jitsvc_buffer out = host_array(&sum, 1, 0);
    jitsvc_job job = {sizeof job, &ins[0].known, 2, &out, 1, 0, NULL};
    err.message[0] = '#';
    assert_ok(jitsvc_service_run(runtime, "both:b=@1", &job, &err), err);
    assert_true(sum == 7 && err.message[0] == '#');
    ins[1].added = 1;
    assert_fails(jitsvc_service_run(runtime, "both:b=@1", &job, &err), err, JITSVC_ERR_UNSUPPORTED,
                 "does not have");
    jitsvc_runtime_close(runtime);
}

static const char *make_bundle(void)
{
    int major = 0, minor = 0;
    assert_false(driver.cuDeviceGetAttribute(&major, CU_DEVICE_CAPABILITY_MAJOR, 0) ||
                 driver.cuDeviceGetAttribute(&minor, CU_DEVICE_CAPABILITY_MINOR, 0));
    char arch[32], program[PATH_MAX];
    snprintf(arch, sizeof arch, "sm_%d%d", major, minor);
    snprintf(program, sizeof program, "%s/jitsvc",
             getenv("JITSVC_BUILD") ? getenv("JITSVC_BUILD") : "build");
    const char *text = "[pipeline]\nplugins = p\n[step tint]\nservice = tint\n";
    const char *path = scratch_path("tint.jsb");
    const char *argv[] = {program,  "bundle", scratch_file("tint.ini", text),
                          "--arch", arch,     "--formats",
                          "rgba8",  "-o",     path,
                          NULL};
    pid_t child;
    int ending = -1;
    assert_int_equal(posix_spawn(&child, program, NULL, NULL, (char **)argv, environ), 0);
    waitpid(child, &ending, 0);
    assert_int_equal(ending, 0);
    return path;
}

static void a_bundle_runs_with_no_plugins_and_no_compiler(void **state)
{
    jitsvc_runtime *keeper = host_open(state, 1, write_plugins()), *runtime;
    jitsvc_runtime_options options = {.size = sizeof options, .bundle = make_bundle()};
    dir_remove(scratch_path("p"));
    assert_ok(jitsvc_runtime_open(&options, &runtime, &err), err);
    jitsvc_pipeline *pipeline;
    assert_ok(jitsvc_pipeline_open(runtime, NULL, &pipeline, &err), err);
    assert_ok(jitsvc_pipeline_set(pipeline, "tint.red=0.25", &err), err);
    assert_ok(jitsvc_constant_set(runtime, "lift", (float[]){0.2f, 0}, 8, &err), err);
    uint8_t pixel[] = {200, 0, 7, 9};
    jitsvc_buffer image = host_image(pixel, JITSVC_U8, 1, 1, 4);
    jitsvc_job job = host_job(&image, &image);
    assert_ok(jitsvc_pipeline_run(pipeline, &job, &err), err);
    assert_ok(jitsvc_service_run(runtime, "tint", &job, &err), err);
    assert_memory_equal(pixel, ((uint8_t[]){25, 102, 7, 9}), sizeof pixel);
    image.shape[2] = 3;
    assert_int_not_equal(jitsvc_pipeline_run(pipeline, &job, &err), JITSVC_OK);
    assert_fails(jitsvc_runtime_reload(runtime, &err), err, JITSVC_ERR_USAGE, "bundle");
    assert_int_equal(jitsvc_runtime_count(runtime, JITSVC_COUNT_COMPILES), 0);
    jitsvc_pipeline_close(pipeline);
    jitsvc_runtime_close(runtime);
    jitsvc_runtime_close(keeper);
}

/* On a GPU this must come last. */
static void after_a_fault_every_call_says_so(void **state)
{
    jitsvc_runtime *runtime = host_open(state, 1, write_plugins()), *another;
    bool gpu = strcmp(*state, "cpu") != 0;
    const char *says = gpu ? "the process must restart" : "both.cu:3: the assertion";
    float value[2] = {-1};
    jitsvc_buffer ins[] = {host_array(value, 1, 0), host_array(value, 1, 0)},
                  out = {.size = sizeof out};
    jitsvc_job job = {sizeof job, ins, 2, &out, 1, 0, NULL};
    jitsvc_pipeline *pipeline;
    jitsvc_catalog *catalog;
    jitsvc_status fault = JITSVC_ERR_FAULT;
    for (int i = 0; i < 2; i++)
        assert_fails(jitsvc_service_run(runtime, "both:b=@1", &job, &err), err, fault, says);
    assert_null(out.data);
    assert_fails(jitsvc_pipeline_open(runtime, NULL, &pipeline, &err), err, fault, says);
    assert_fails(jitsvc_constant_set(runtime, "lift", value, 8, &err), err, fault, says);
    assert_fails(jitsvc_constant_get(runtime, "lift", value, 8, &err), err, fault, says);
    assert_fails(jitsvc_catalog_get(runtime, &catalog, &err), err, fault, says);
    assert_fails(jitsvc_runtime_reload(runtime, &err), err, fault, says);
    assert_fails(jitsvc_runtime_add_plugin(runtime, "a", "", "", &err), err, fault, says);
    assert_fails(jitsvc_device_wait(runtime, 0, &err), err, fault, says);
    jitsvc_runtime_close(runtime);
    if (gpu)
        assert_fails(jitsvc_runtime_open(NULL, &another, &err), err, fault, says);
    jitsvc_runtime_close(host_open(&(void *){"cpu"}, 1, NULL));
    assert_ok(jitsvc_image_save(scratch_path("rescued.npy"), &ins[0], NULL, &err), err);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {ON_CPU(the_catalog_lists_services_and_constants),
                                       ON_BOTH(host_buffers_may_have_any_strides),
                                       ON_BOTH(pixels_may_be_bgra_and_results_are_described),
                                       ON_BOTH(device_images_are_used_where_they_are),
                                       ON_BOTH(a_service_may_take_and_give_several_arrays),
                                       ON_BOTH(a_pipeline_file_brings_its_plugins_and_its_table),
                                       ON_BOTH(plugins_and_constants_change_between_runs),
                                       ON_CPU(the_cache_stays_where_it_was_opened),
                                       ON_CPU(images_are_saved_and_loaded),
                                       ON_CPU(a_program_with_no_runtime_open_may_fork),
                                       ON_CPU(mistakes_are_named),
                                       ON_CPU(an_output_has_the_type_asked_for_or_is_refused),
                                       ON_BOTH(a_freed_output_asks_for_what_it_did_before),
                                       ON_BOTH(an_array_converts_by_value_whatever_its_shape),
                                       ON_CPU(a_measured_size_cannot_overrun_an_output_with_gaps),
                                       ON_CPU(structs_from_a_later_release_are_taken),
                                       ON_GPU(a_bundle_runs_with_no_plugins_and_no_compiler),
                                       ON_BOTH(after_a_fault_every_call_says_so)};
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
