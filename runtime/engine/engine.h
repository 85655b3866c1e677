/* What a run needs of devices. executor.h runs a program over an input.
 *
 *   engine   the devices, one module in each context, the shared constants and the compile cache
 *   program  a plan with its plugins' sources and its reference files, as they were when it opened
 *   lane     a queue on one device with its pooled buffers
 *
 * Any thread may use an engine or a program; a lane is for one thread at a time. Close lanes and
 * programs before their engine. */
#ifndef ENGINE_ENGINE_H
#define ENGINE_ENGINE_H

#include "array/array.h"
#include "array/pixel_size.h"
#include "backend/backend.h"
#include "base/hash.h"
#include "plan/plan.h"
#include "plan/sink.h"

typedef struct engine engine;
typedef struct program program;
typedef struct lane lane;
typedef struct bundle bundle;

/* A back end as manifests and schedules name it. */
static inline unsigned runs_on(backend_kind kind)
{
    return kind == BACKEND_CUDA ? RUNS_ON_CUDA : RUNS_ON_CPU;
}

typedef struct {
    const char *devices;   /* as devices_open() takes; NULL for "auto" */
    const char *cache_dir; /* NULL for the usual place */
    const char *keep_dir;  /* --keep, or NULL */
    const bundle *bundle;  /* take code from this and never compile a plugin; or NULL */
    bool sanitize;         /* check every access of a plugin's; `devices` must be the CPU */
    reporter warnings;
    reporter compiling; /* told, perhaps often, when code is not in the cache */
} engine_options;

jitsvc_status engine_open(const engine_options *options, engine **out, jitsvc_error *err);
void engine_close(engine *e);
size_t engine_device_count(const engine *e);
device *engine_device(const engine *e, size_t index);
const char *engine_why_cpu(const engine *e); /* why "auto" chose the CPU, or "" */

/* Whether a short compile matters more than the speed of the kernels; at first it does not, and on
 * the CPU it never does. Call it while no program is open. */
void engine_set_quick(engine *e, bool quick);

/* Since the engine opened. The runtime's own modules are not counted. */
typedef struct {
    size_t compiles, links, loads;
} engine_counts;
engine_counts engine_get_counts(engine *e);

/* Overrides the manifest's default and any pipeline's value, for runs submitted from now on. */
void engine_set_constant(engine *e, const constant_spec *spec, const void *value);
void engine_get_constant(engine *e, const constant_spec *spec, void *value);

/* Code of the runtime's own: an embedded .cu file and the kernels that it defines. */
typedef struct {
    const char *source;
    const char *const *kernels;
    size_t kernel_count;
    /* Bundles of every release serve code whose kernels and arguments are fixed under a version. At
     * 0, only the build that made a bundle uses its copy. */
    int version;
} runtime_code;

/* Its module on a device, from the bundle, the cache or the compiler; it stays until the engine
 * closes. Without `compile`, a cache miss gives a NULL module at once. */
jitsvc_status engine_runtime_module(engine *e, size_t device_index, const runtime_code *code,
                                    bool compile, device_module **out, jitsvc_error *err);

/* `p` must outlive the program. Reads sources and reference files; compiles nothing yet. */
jitsvc_status program_open(engine *e, const plan *p, program **out, jitsvc_error *err);
/* The same, but a reference file of more than `file_bytes` is not kept, and must come with each
 * run. */
jitsvc_status program_open_within(engine *e, const plan *p, size_t file_bytes, program **out,
                                  jitsvc_error *err);
bool program_holds_file(const program *prog, size_t file);
void program_close(program *prog);
/* For each stage run with `profile`: time, GB/s and registers, as a table. */
void program_profile(program *prog, strbuf *out);

/* `stream` is as for queue_open. */
jitsvc_status lane_open(engine *e, size_t device_index, void *const *stream, lane **out,
                        jitsvc_error *err);
void lane_close(lane *l);
engine *lane_engine(const lane *l);
size_t lane_device_index(const lane *l);
device *lane_device(const lane *l);
device_queue *lane_queue(const lane *l);
/* Pooled device memory. It may be released while the lane's queue still uses it. */
jitsvc_status lane_alloc(lane *l, size_t bytes, void **out, jitsvc_error *err);
void lane_release(lane *l, void *memory);
/* The same as a dense array, for array_release(). */
jitsvc_status lane_new_array(lane *l, const layout *shape, array *out, jitsvc_error *err);
/* Gives idle pooled memory back to the device until at most `keep_bytes` remain. */
void lane_trim(lane *l, size_t keep_bytes);

typedef struct {
    bool split;       /* cut arrays among all the engine's devices where a manifest allows */
    bool profile;     /* time each stage, which waits for it */
    bool watch_clips; /* estimate how much each integer output clips */
    /* If set, nothing is fused, each step is waited for, and this is called before each. The
     * results are the same; it is for finding the service that faults or hangs. */
    void (*on_step)(void *user, const char *step, const char *service);
    void *user;
    pixel_size pixel; /* of the input */
    param_overrides overrides;
} run_options;

/* What storing an output did to its values. The shares of its pixels are estimates, from 0 to 1. */
typedef struct {
    double clipped, moved_off_no_data;
    bool clamped; /* some count did not fit the output's type */
} clip_report;

/* Ask once the queue has been waited for. */
clip_report lane_clips(const lane *l, size_t output);

/* Under `sanitize`: warns of the first step that has made a NaN since the last call, if any. */
void lane_report_nan(lane *l, const char *input, const reporter *to);

/* These need no device. */

/* Everything that decides a plan's results but the input, the device and the outputs' own keys:
 * steps, parameters, constants, reference files, manifests, sources and headers. `from` is the
 * bundle that the plan came from, or NULL. Adds each file that it read to `files` (if not NULL),
 * each followed by a NUL, also on failure. */
jitsvc_status plan_fingerprint(const plan *p, const bundle *from, digest *out, strbuf *files,
                               jitsvc_error *err);

typedef struct {
    backend_kind kind;
    int arch;
    const char *keep_dir;   /* or NULL */
    const sink_spec *sinks; /* or NULL */
    reporter warnings;
} check_options;

/* Compiles and links the plan for a typical input, and appends what fuses into which kernel to
 * `stages`, which may be NULL. */
jitsvc_status plan_check(const plan *p, const check_options *options, strbuf *stages,
                         jitsvc_error *err);
/* The same for one plugin alone, standing something in for each required parameter. */
jitsvc_status plugin_check(const registry *plugins, const plugin *subject,
                           const check_options *options, jitsvc_error *err);

#endif
