/* Private to engine/.
 *
 * Locks, outermost first: context.state_lock, engine.build_lock, context.lock, program.lock. A run
 * holds its context's lock for reading while it enqueues one stage. Swapping the module or changing
 * a constant holds it for writing, and first waits for the device. */
#ifndef ENGINE_INTERNAL_H
#define ENGINE_INTERNAL_H

#include "engine/engine.h"
#include "engine/pool.h"
#include "engine/references.h"
#include "jit/module.h"

#include <pthread.h>

/* A variable of the loaded module, and the host's copy of what it holds. */
typedef struct {
    const char *symbol;
    void *address;
    void *value;
} module_variable;

typedef struct {
    const runtime_code *code;
    device_module *module;
} runtime_module;

typedef struct {
    compiler compiler; /* opened on first use */
    int arch;
    module_image latest; /* so that a second context need not look for it */
} target;

typedef struct {
    device *device;
    target *target;
    device_queue *queue; /* for constants, under the write lock */
    pthread_rwlock_t lock;
    device_module *module;
    module_image image;  /* only its facts */
    uint64_t generation; /* counts modules */
    arena memory;        /* lasts as long as the module */
    module_variable *variables;
    size_t variable_count;
    pthread_mutex_t state_lock; /* one run at a time for plugins with __device__ variables */
    runtime_module *runtime_modules;
    size_t runtime_module_count;
} context;

typedef struct {
    const char *symbol;
    void *value;
} constant_override;

struct engine {
    arena memory; /* under constants_lock */
    context *contexts;
    size_t context_count;
    target *targets; /* one per architecture */
    size_t target_count;
    const bundle *bundle;
    bool quick; /* see engine_set_quick() */
    cache *cache;
    strbuf why_cpu;
    pthread_mutex_t build_lock, runtime_lock, compiler_lock, constants_lock;
    program **programs; /* the open ones, under build_lock */
    size_t program_count;
    constant_override *overrides;
    size_t override_count;
    atomic_size_t loads;
    atomic_uint_fast64_t program_serial;
};

typedef struct {
    const char *symbol;
    size_t offset, bytes; /* in a snapshot */
} program_constant;

/* Host data that lives on a device for as long as the program: a reference file or a float[]. */
typedef struct {
    const void *host;
    size_t device_index;
    void *data;
} device_copy;

typedef struct {
    const char *label;
    size_t runs;
    double seconds, bytes;
    int registers;
} stage_profile;

struct program {
    engine *engine;
    const plan *plan;
    uint64_t serial;
    digest purpose;              /* the same for every run of these services */
    reference *references;       /* one for each of the plan's files */
    program_constant *constants; /* the first is the full scale */
    size_t constant_count;
    strbuf constant_values; /* a snapshot before the engine's overrides */

    pthread_mutex_t lock; /* for the rest */
    arena memory;
    code_set code;
    device_copy *device_copies;
    size_t device_copy_count;
    stage_profile *profile;
    size_t profile_count;

    atomic_bool cannot_share; /* the kernels for many images did not build */

    /* The last build that failed, so that each lane does not repeat it; under build_lock. */
    digest failed_items;
    jitsvc_error failure;
};

#define NOT_RESOLVED UINT64_MAX

/* A schedule with its code, resolved in one context. */
typedef struct prepared {
    schedule schedule;
    schedule_code code;
    uint64_t generation;     /* of the module that the next two belong to, or NOT_RESOLVED */
    device_kernel **kernels; /* one per call */
    void **functions;        /* one per function use */
    struct prepared *many;   /* NULL, or the same calls for many images, without the schedule */
} prepared;

/* The schedule that a phase had last, before anything was measured, and all that it depends on. */
typedef struct {
    prepared prepared;
    uint64_t program_serial; /* 0 while it answers no request */
    bool input_bgr, input_strided, unfused;
    strbuf layouts, sinks, pixel_sizes, overrides;
} phase_schedule;

/* Where a value is during a run. */
typedef struct {
    void *data;
    size_t pitch_bytes;
    array_owner *owner; /* of `data`, or NULL */
    bool pooled;        /* the run is one of its users */
    void *shielded;     /* where it really is, while `data` is a copy for a kernel to write in */
    uint8_t *clip_flags;
    bool started; /* it has been cleared, if its stage asks for that */
} slot;

/* An output's flags: a lattice of pixels that clipped, and then one for any clamped count. */
enum { CLAMPED_FLAG = 1024, CLIP_FLAGS };
enum { MAX_COLUMN_VALUES = 1 << 20 };

struct lane {
    engine *engine;
    context *context;
    device *device;
    device_queue *queue;
    memory_pool *pool;
    lane *leader;          /* which owns those two and `clip_store`: itself, but in a convoy */
    struct convoy *convoy; /* or NULL */
    size_t member;
    lane **helpers; /* one per device, for cutting arrays; opened on first use */
    device_event *timers[2];

    phase_schedule **schedules; /* by node of the program that ran last; they never move */
    size_t schedule_count;
    prepared refined; /* a phase's with this run's measurements, or a helper's part of a stage */
    prepared *active;

    /* The run in progress. These only grow, so a repeated run allocates nothing. */
    program *program;
    strbuf constants, words, slots, measured, readings, pixel_sizes, clip_samples;
    uint8_t *clip_flags; /* CLIP_FLAGS for each output, in the leader's store */
    uint8_t *clip_store; /* pinned */
    size_t clip_store_bytes;
    struct stage_checks *checks; /* of the stage that is running under --sanitize, or NULL */
    strbuf first_nan;
};

static inline slot *lane_slots(const lane *l)
{
    return (slot *)l->slots.data;
}

/* engine.c */
jitsvc_status engine_compiler(engine *e, target *t, compiler **out, jitsvc_error *err);
/* Copies the program's constants, with what the host has set, into `out`. */
void engine_snapshot_constants(engine *e, const program *prog, strbuf *out);

/* context.c */
jitsvc_status context_open(context *c, device *dev, target *t, jitsvc_error *err);
void context_close(context *c);
/* On success the caller holds the context, whose module has `p` resolved and, unless `constants` is
 * NULL, those values. */
jitsvc_status context_enter(lane *l, program *prog, prepared *p, const char *constants,
                            jitsvc_error *err);
void context_leave(context *c);
/* Reads an 8-byte variable of the module; the caller holds the context. */
jitsvc_status context_read(context *c, device_queue *queue, const char *symbol, void *out,
                           jitsvc_error *err);

/* program.c */
/* Reads the plan's sources, or takes them from a bundle. */
jitsvc_status code_set_open(code_set *set, const plan *p, const bundle *from, strbuf *paths,
                            jitsvc_error *err);
jitsvc_status program_device_copy(program *prog, lane *l, const void *host, size_t bytes,
                                  void **out, jitsvc_error *err);
void program_add_profile(program *prog, const stage *s, double seconds, int registers);
/* Finds the code of `p->schedule`. */
void program_lower(program *prog, prepared *p);
/* Finds or makes `p->many`, whose calls have no item where they cannot be shared. */
prepared *program_lower_for_many(program *prog, prepared *p);
void prepared_free(prepared *p);

/* lane.c: a lane for a member of the leader's convoy. */
lane *lane_open_beside(lane *leader, size_t member);

/* convoy.c */
bool convoy_shares_steps(const lane *l); /* and the running member is aboard */
void convoy_turn_to(const struct convoy *c, size_t index);

/* launch_many.c: these enqueue, together with the lane's convoy if they can. The caller holds the
 * context, which may be let go of meanwhile. */
jitsvc_status launch_with_others(lane *l, size_t call_index, launch_desc *launch,
                                 jitsvc_error *err);
jitsvc_status clear_with_others(lane *l, const stage *s, void *data, size_t bytes,
                                jitsvc_error *err);

/* run.c: releases the memory of the phase that is running. */
void lane_release_slots(lane *l);
/* Has what a port writes counted for lane_clips(), unless `output` is NO_OUTPUT. */
void slot_watch_clips(lane *l, slot *at, const port *p, int output);

/* launch.c: one stage of the lane's active schedule, whose values are all in their slots. */
typedef struct {
    bool profile;
    /* Called, without the context, when a pass needs readings that the host lacks. It leaves the
     * active schedule with those known. NULL for a service that has none. */
    jitsvc_status (*read)(lane *l, const void *user, size_t stage, uint32_t readings,
                          jitsvc_error *err);
    const void *user;
} launch_options;
jitsvc_status launch_stage(lane *l, size_t index, launch_options options, jitsvc_error *err);

/* builtin.c: a STAGE_BUILTIN, likewise. */
jitsvc_status builtin_run(lane *l, const stage *s, jitsvc_error *err);

/* pack.c */
/* Fills the lane's words for a call; the caller holds the context. */
jitsvc_status pack_call(lane *l, const stage_call *sc, int64_t iteration, jitsvc_error *err);
/* The port that a pass's buffer stands for in this iteration. */
const port *call_port(const call *c, size_t index, int64_t iteration);
/* Pixels that set a clip flag are 2 to this power apart, along a side of this length. */
int clip_shift(int64_t side);
/* How many of a target's pixels set a clip flag. */
size_t clip_sample_count(const port *p);

/* declared.c: these hold values to the types that the source declares; the caller holds the
 * context. */
jitsvc_status declared_pack_number(lane *l, const stage_call *sc, const call_arg *arg, word *out,
                                   jitsvc_error *err);
jitsvc_status declared_check_pointer(lane *l, const stage_call *sc, const call_arg *arg,
                                     const void *pointer, jitsvc_error *err);
/* Enqueues the uploads of a stage's parameters that have `variable = true`. */
jitsvc_status declared_fill_variables(lane *l, size_t index, jitsvc_error *err);

/* shield.c: around a stage's calls; the caller holds the context. */
jitsvc_status shield_inputs(lane *l, size_t index, jitsvc_error *err);
void unshield_inputs(lane *l);

/* split.c */
bool stage_can_split(const lane *l, const stage *s);
jitsvc_status split_stage(lane *l, size_t index, bool profile, jitsvc_error *err);

#endif
