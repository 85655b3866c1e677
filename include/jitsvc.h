/* libjitsvc: GPU services for host programs. docs/api.md is the guide.
 *
 * Any thread may call any function at any time, except on a handle that is being closed. Nothing
 * here prints, exits or installs a signal handler, and the caller's CUDA context is left as it was.
 * A function that fails sets its `out` handle to NULL, and one that releases accepts NULL. Strings
 * and structs that are passed in are not used after the call returns.
 *
 * A struct that the caller fills starts with its `size`, so that later releases can add members:
 * zero it and set `size` to its sizeof. Zero is the default of every other member. Structs that the
 * library hands out may grow too, so they are reached only through pointers.
 *
 * In the child of a fork() that came while a runtime was open or a file was being read or written,
 * every call fails with JITSVC_ERR_FORKED, and those that release do no harm. */
#ifndef JITSVC_H
#define JITSVC_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define JITSVC_VERSION "0.2.0"
#define JITSVC_API __attribute__((visibility("default")))

typedef enum jitsvc_status {
    JITSVC_OK = 0,
    JITSVC_ERR_USAGE = 1,       /* arguments that cannot go together, or a missing one */
    JITSVC_ERR_SYNTAX = 2,      /* text that does not parse */
    JITSVC_ERR_RANGE = 3,       /* a value outside what is allowed */
    JITSVC_ERR_NOT_FOUND = 4,   /* no such service, step, parameter, key or constant */
    JITSVC_ERR_PLUGIN = 5,      /* a plugin does not compile, link or match its manifest */
    JITSVC_ERR_SHAPE = 6,       /* data of a shape or type that a service cannot take */
    JITSVC_ERR_IO = 7,          /* the system refused a read or a write; a missing file */
    JITSVC_ERR_FORMAT = 8,      /* a damaged file */
    JITSVC_ERR_UNSUPPORTED = 9, /* valid, but not handled here */
    JITSVC_ERR_LIMIT = 10,      /* beyond a stated limit */
    JITSVC_ERR_MEMORY = 11,     /* host or device memory ran out */
    JITSVC_ERR_DEVICE = 12,     /* no such device or compiler, or it refused a call */
    JITSVC_ERR_FAULT = 13,      /* a kernel faulted: the process must restart to use a GPU again */
    JITSVC_ERR_FORKED = 14,     /* this process was forked from one that was using the library */
    JITSVC_ERR_BATCH = 15       /* a batch was refused, gave up, or could not write its table */
} jitsvc_status;

/* Filled by a call that fails, and untouched by one that succeeds. Every call accepts NULL. */
typedef struct jitsvc_error {
    jitsvc_status status;
    char message[4092]; /* "file:line: what is wrong, what was expected" */
} jitsvc_error;

/* The JITSVC_VERSION of the library that is running. */
JITSVC_API const char *jitsvc_version(void);

/* ---- A runtime: devices, plugins and shared constants ---- */

typedef struct jitsvc_runtime jitsvc_runtime;

typedef struct jitsvc_plugin_text {
    const char *name, *manifest, *source; /* the last may be NULL */
} jitsvc_plugin_text;

typedef struct jitsvc_runtime_options {
    size_t size;
    const char *devices; /* "auto" (the default), "cpu", "cuda", or a list: "cuda:0,cuda:1" */
    /* Ends with NULL. Searched before JITSVC_PLUGIN_PATH and the shipped plugins. */
    const char *const *plugin_dirs;
    const char *bundle;    /* a .jsb file to use in place of all plugins */
    const char *cache_dir; /* for compiled code; by default where the command line keeps it */
    /* Called from any thread, perhaps with a lock held, so it must not call this library. */
    void (*warn)(void *user, const char *message);
    void *user;
    /* As if each had been given to jitsvc_runtime_add_plugin(), but the folders are read only once,
     * and a bad manifest is reported when it is used. */
    const jitsvc_plugin_text *plugins;
    size_t plugin_count;
    int only_given_plugins; /* leaves out JITSVC_PLUGIN_PATH and the shipped plugins */
    int reserved;
} jitsvc_runtime_options;

/* `options` may be NULL. */
JITSVC_API jitsvc_status jitsvc_runtime_open(const jitsvc_runtime_options *options,
                                             jitsvc_runtime **out, jitsvc_error *err);
/* Waits for its work. Its pipelines and the device buffers that it allocated stay valid, and may be
 * released later, in any order; the devices are let go of with the last of them. */
JITSVC_API void jitsvc_runtime_close(jitsvc_runtime *runtime);

/* Looks at the plugin folders again. Each pipeline reads its files anew for its next run, and only
 * what has changed is compiled. Runs under way finish as they began; constants keep their values.
 */
JITSVC_API jitsvc_status jitsvc_runtime_reload(jitsvc_runtime *runtime, jitsvc_error *err);

/* Adds a plugin from the texts of its .ini and its .cu (which may be NULL), and reloads. It comes
 * before every folder, and replaces one that was added under this name. A bad manifest changes
 * nothing; the source is compiled when a pipeline first needs it. */
JITSVC_API jitsvc_status jitsvc_runtime_add_plugin(jitsvc_runtime *runtime, const char *name,
                                                   const char *manifest, const char *source,
                                                   jitsvc_error *err);

/* Gives back the device memory that is kept for later runs and results. */
JITSVC_API void jitsvc_runtime_trim(jitsvc_runtime *runtime);

typedef enum jitsvc_counter {
    JITSVC_COUNT_DEVICES = 0,
    JITSVC_COUNT_COMPILES = 1, /* these three since the runtime opened */
    JITSVC_COUNT_LINKS = 2,
    JITSVC_COUNT_MODULE_LOADS = 3
} jitsvc_counter;

JITSVC_API size_t jitsvc_runtime_count(jitsvc_runtime *runtime, jitsvc_counter what);

/* Devices are numbered from 0 in the order in which they were named. */
enum { JITSVC_ALL_DEVICES = -1 };

/* "cpu" or "cuda:N", for as long as the runtime is open; NULL if there is no such device. */
JITSVC_API const char *jitsvc_device_name(jitsvc_runtime *runtime, int device);
/* Waits for all work in that device's context, or in every one. A kernel's fault shows here. */
JITSVC_API jitsvc_status jitsvc_device_wait(jitsvc_runtime *runtime, int device, jitsvc_error *err);

/* `bytes` must be the constant's whole size. Every run that is submitted after the call returns
 * sees the value, on every device and whatever its pipeline says; no run sees two values. */
JITSVC_API jitsvc_status jitsvc_constant_set(jitsvc_runtime *runtime, const char *name,
                                             const void *value, size_t bytes, jitsvc_error *err);
/* What was last set, or else the manifest's default. */
JITSVC_API jitsvc_status jitsvc_constant_get(jitsvc_runtime *runtime, const char *name, void *value,
                                             size_t bytes, jitsvc_error *err);

/* ---- What the plugins offer. Lists end with NULL, and types are spelt as in a manifest. ---- */

typedef struct jitsvc_param {
    const char *name, *type, *help;
    const char *default_text; /* NULL: it is required */
    double min, max;          /* infinite where there is no bound */
    const char *const *choices;
    const char *unit;
    /* The default as `number_count` numbers (for an enum, its place among `choices`). NULL where it
     * is required, is no number, or depends on the input or on another parameter. */
    const double *default_numbers;
    size_t number_count; /* in a value: 1 to 4, or 0 for text and for a float[] */
    int compiled_in;     /* each new value costs a compile, which is then cached */
} jitsvc_param;

/* An input or an output of a service. */
typedef struct jitsvc_port {
    const char *name, *help;
    const char *type;  /* "image", or that of an array's elements: "f32" */
    const char *shape; /* as the manifest has it: "n, 3"; or "" */
    int optional;
} jitsvc_port;

typedef struct jitsvc_service {
    const char *name, *kind, *description;
    const char *problem; /* why its manifest cannot be used, or NULL */
    const char *const *inputs, *const *outputs;
    const jitsvc_param *const *params;
    const char *help;                                            /* the longer text */
    const char *path;                                            /* of its manifest */
    const jitsvc_port *const *input_ports, *const *output_ports; /* as `inputs` and `outputs` */
    int per_channel;      /* it takes any number of channels */
    const char *manifest; /* its text, written or inferred */
} jitsvc_service;

typedef struct jitsvc_constant {
    const char *name, *type, *help;
    size_t bytes;
} jitsvc_constant;

typedef struct jitsvc_catalog {
    const jitsvc_service *const *services; /* sorted by name */
    const jitsvc_constant *const *constants;
} jitsvc_catalog;

/* A copy that the caller frees, and that may outlive the runtime. */
JITSVC_API jitsvc_status jitsvc_catalog_get(jitsvc_runtime *runtime, jitsvc_catalog **out,
                                            jitsvc_error *err);
JITSVC_API void jitsvc_catalog_free(jitsvc_catalog *catalog);

/* As jitsvc_runtime_add_plugin(), for a service with no manifest:
 *
 *   __device__ float4 warm(float4 p, float k = 0.1f) {...}
 *   __device__ float4 relief(const auto &src, int x, int y, float2 light = {1, 0}) {...}
 *   __global__ void scale(const float *x, float *y, float k, int n) {...}
 *
 * Its parameters and their defaults are the function's. `entry` names the function, and may be NULL
 * where there is one that no other calls. `name` is the service's, by default the function's; to
 * keep two versions apart, give each its own. `out`, if not NULL, gets a catalog of it alone.
 * Keys that settle a kernel's launch follow the entry: "sum:block=256:shared=1024". */
JITSVC_API jitsvc_status jitsvc_runtime_add_source(jitsvc_runtime *runtime, const char *source,
                                                   const char *entry, const char *name,
                                                   jitsvc_catalog **out, jitsvc_error *err);

/* ---- Images and arrays ---- */

typedef enum jitsvc_type {
    JITSVC_ANY_TYPE = 0, /* for an output: whatever comes */
    JITSVC_U8 = 1,
    JITSVC_U16 = 2,
    JITSVC_I16 = 3,
    JITSVC_I32 = 4,
    JITSVC_U32 = 5,
    JITSVC_I64 = 6,
    JITSVC_F32 = 7,
    JITSVC_F64 = 8,
    JITSVC_C64 = 9,
    /* These can be inputs and can pass through. Of them, a result is converted only to JITSVC_I8
     * and JITSVC_F16, and only if it is asked for as an image. */
    JITSVC_BOOL = 10,
    JITSVC_I8 = 11,
    JITSVC_U64 = 12,
    JITSVC_F16 = 13,
    JITSVC_C128 = 14
} jitsvc_type;

/* An image has the shape height, width, channels (or height, width), unless its `axes` differ. It
 * has any number of channels, of any real type. Steps see u8 and u16 samples as fractions of full
 * scale, and all others as they are. */
typedef enum jitsvc_pixels {
    JITSVC_ARRAY = 0, /* not an image: numbers, as in a .npy file */
    JITSVC_RGB = 1,   /* grey, grey and alpha, RGB or RGBA; more than four are just channels */
    JITSVC_BGR = 2,   /* the same, but BGR or BGRA */
    /* Bands or stains, none of them alpha. Where c comes before y, each is a plane of its own, as
     * in a microscope's stack; JITSVC_RGB makes pixels of its channels wherever c is. */
    JITSVC_CHANNELS = 3
} jitsvc_pixels;

enum { JITSVC_NO_ALPHA = -1 };

/* Steps see NaN where there is no data, and a result gets the value or the mask back. */
typedef enum jitsvc_no_data {
    JITSVC_ALL_DATA = 0,
    JITSVC_NO_DATA_VALUE = 1, /* samples that equal `no_data_value` */
    JITSVC_NO_DATA_MASK = 2   /* pixels whose last sample, which is no channel, is 0 */
} jitsvc_no_data;

typedef enum jitsvc_memory {
    JITSVC_HOST = 0,  /* copied to the device and back */
    JITSVC_DEVICE = 1 /* used where it is: a CUDA device pointer, or on the CPU a host pointer */
} jitsvc_memory;

enum { JITSVC_MAX_RANK = 8 };

/* In `strides_bytes`, a stride of 0 that cannot be taken for the default. */
#define JITSVC_BROADCAST INT64_MIN

typedef struct jitsvc_buffer {
    size_t size;
    void *data; /* the first element */
    jitsvc_type type;
    jitsvc_pixels pixels;
    jitsvc_memory memory;
    int rank;
    int64_t shape[JITSVC_MAX_RANK];
    /* All zero: dense, last dimension fastest. Otherwise any, in either memory; what a kernel
     * cannot use in place goes through a copy. Write the strides of a broadcast input as
     * JITSVC_BROADCAST, since all of them may be 0. */
    int64_t strides_bytes[JITSVC_MAX_RANK];

    /* A letter for each dimension, in any order: n (the items of a batch), t, z, c, y and x. So
     * "cyx" has its channels first, "nyxc" is a batch, and "tzcyx" a hyperstack. Without y and x it
     * names only the leading dimensions: "n" is a batch of images or of arrays. "" names none.
     *
     * In an output, "" asks for the result's axes in the first input's order. Other letters ask for
     * that order, and must include every axis of the result that is longer than 1. */
    char axes[16];
    /* Which channel is alpha, or JITSVC_NO_ALPHA. 0 leaves it to a pipeline's `[input] alpha`, and
     * then to `pixels`. This and the next four are read from inputs, and set in outputs that the
     * library describes. */
    int alpha;
    jitsvc_no_data no_data; /* JITSVC_ALL_DATA leaves it to a pipeline's `[input] nodata` */
    double no_data_value;
    double pixel_size[3]; /* along x, y and z, in any one unit; 0 where it is not known */
    const char *const *channel_names; /* NULL, or one for each channel and then NULL */
    /* Which of a pipeline's inputs or outputs it is; NULL goes by its place in the job. */
    const char *name;
    void *owner; /* set by the library in device memory that it allocated; otherwise NULL */
} jitsvc_buffer;

/* Frees `data`, which the library must have allocated, and sets it to NULL. What the call that
 * allocated it described, but for the shape, goes back to what it was, so the buffer can be used
 * again. It never waits for a kernel: work that was enqueued on the job's stream may still be using
 * device memory, as may work on a stream that jitsvc_buffer_use_on() was told of. */
JITSVC_API void jitsvc_buffer_free(jitsvc_buffer *buffer);

/* Says that device memory which the library allocated is about to be used on `stream`. If another
 * stream made it, this waits for that one, which must still exist, and the memory will not be used
 * again until the whole device has been waited for. Jobs and writes do this for their own buffers.
 * It does nothing to any other memory. */
JITSVC_API jitsvc_status jitsvc_buffer_use_on(const jitsvc_buffer *buffer, void *stream,
                                              jitsvc_error *err);

/* Copies all of a buffer that the library allocated, as it described it, into host memory. It first
 * waits for the stream that made it. */
JITSVC_API jitsvc_status jitsvc_buffer_download(const jitsvc_buffer *buffer, void *to,
                                                jitsvc_error *err);

/* Makes a DLManagedTensorVersioned of DLPack 1.0 or, with `legacy`, a DLManagedTensor, of a buffer
 * that the library allocated. The memory lasts until both the tensor's deleter, which any thread
 * may call at any time, and jitsvc_buffer_free() have been called. For DLPack's `stream`, call
 * jitsvc_buffer_use_on(). */
JITSVC_API jitsvc_status jitsvc_buffer_to_dlpack(const jitsvc_buffer *buffer, int legacy,
                                                 void **out, jitsvc_error *err);
/* Sets `data`, `type`, `memory`, `rank`, `shape` and `strides_bytes` of `out` from a DLTensor,
 * which stays the caller's. `device`, if not NULL, gets the place of its GPU among the runtime's
 * devices, or 0 for host memory. A GPU that the runtime lacks is JITSVC_ERR_DEVICE. */
JITSVC_API jitsvc_status jitsvc_buffer_from_dlpack(jitsvc_runtime *runtime, const void *tensor,
                                                   jitsvc_buffer *out, int *device,
                                                   jitsvc_error *err);

/* Decodes a page (from 0) of a TIFF, PNG, JPEG or .npy file, recognised by its content. Of `out` it
 * reads `size`, and `pixels`, where JITSVC_BGR asks for that order of an image; a .npy file
 * gives an array, as it is stored. It sets the rest, with `data` to be given to
 * jitsvc_buffer_free(). An image comes as u8, u16 or f32, and with no regard for no-data; see
 * jitsvc_files_read() for more. A page past the last is JITSVC_ERR_RANGE, and a failure leaves
 * `out` as it was. */
JITSVC_API jitsvc_status jitsvc_image_load(const char *path, size_t page, jitsvc_buffer *out,
                                           jitsvc_error *err);

/* As the keys of a pipeline's [output]. */
typedef struct jitsvc_save_options {
    size_t size;
    const char *compression, *effort;
    int quality;
    int reserved; /* 0 */
} jitsvc_save_options;

/* Writes host memory in the format that the extension names. The file appears whole or not at all.
 * `options` may be NULL. */
JITSVC_API jitsvc_status jitsvc_image_save(const char *path, const jitsvc_buffer *image,
                                           const jitsvc_save_options *options, jitsvc_error *err);

/* ---- Running ---- */

/* A value for one of a step's keys: `text` as it would be typed, with no quotes, or `numbers`. */
typedef struct jitsvc_value {
    size_t size;
    const char *name; /* "STEP.KEY"; where there is only one step, "KEY" will do */
    const char *text;
    const double *numbers; /* a bool is 0 or 1; a choice is text */
    size_t count;
    size_t columns;  /* of a float[] that is a matrix; otherwise 0 */
    size_t per_item; /* if not 0: `numbers` has `count` for each of so many items of a batch */
} jitsvc_value;

/* As a job's stream: one of the library's, so that the job is complete on return. The job's inputs
 * must be complete before the call. */
#define JITSVC_OWN_STREAM ((void *)-1)

/* With host memory alone, a run is complete on return. With any device memory its work goes into
 * `stream`, and with device memory alone it may still be under way on return. */
typedef struct jitsvc_job {
    size_t size;
    /* The first is the pipeline's input, whose name is "input". Steps name the others as @1 to @9,
     * as in "kde:x=@1", or by the names in the pipeline's options. Each item along the axis n is
     * run on its own; an input without that axis serves them all. */
    const jitsvc_buffer *inputs;
    size_t input_count;
    /* By `name`, or in the pipeline's order: its outputs, then the measured columns of its table,
     * each with a leading dimension for each axis of the rows. The rest are dropped. `type`,
     * `pixels` and `axes` say what to make. If `data` is NULL, a run describes the result and
     * allocates dense `memory` for it, for jitsvc_buffer_free(). That is the way to take a result
     * whose length the run decides. */
    jitsvc_buffer *outputs;
    size_t output_count;
    int device;   /* JITSVC_ALL_DEVICES cuts arrays among them, where a manifest allows */
    void *stream; /* a CUstream or cudaStream_t of that device; NULL is its default stream */
    /* For this job alone. A number, a vector, a bool or a choice costs microseconds, and no compile
     * unless it is `compiled_in`. Any other value loads the pipeline again, and the last few such
     * versions are kept. */
    const jitsvc_value *values;
    size_t value_count;
    /* If not 0, a batch of items that lie apart, and may differ in size, type and channels:
     * `inputs` holds so many sets of `input_count` buffers. Their results, which must be alike, are
     * stacked along n, in memory that no input shares. */
    size_t item_count;
} jitsvc_job;

/* Runs one step, written as after -s: "blur:sigma=2". The outputs are the service's own, in order.
 * The job's `values` may give any of its keys, required ones too. The steps used most recently stay
 * prepared. */
JITSVC_API jitsvc_status jitsvc_service_run(jitsvc_runtime *runtime, const char *step,
                                            const jitsvc_job *job, jitsvc_error *err);

typedef struct jitsvc_pipeline jitsvc_pipeline;

/* With no file, text or steps, a runtime that has a bundle gives the bundle's pipeline. */
typedef struct jitsvc_pipeline_options {
    size_t size;
    const char *file;         /* a pipeline .ini; the files of its input and outputs are unused */
    const char *text;         /* or the text of one */
    const char *const *steps; /* to append, as after -s; ends with NULL */
    const char *const *settings; /* as after --set; ends with NULL */
    /* Further settings. A step from `steps` has its service's name: blur, then blur2 and so on. */
    const jitsvc_value *values;
    size_t value_count;
    /* Names for @1, @2 and so on, as in "divide:other=@flat"; ends with NULL. */
    const char *const *input_names;
} jitsvc_pipeline_options;

/* Checks the pipeline, and reads its plugins and reference files. Nothing is compiled yet. */
JITSVC_API jitsvc_status jitsvc_pipeline_open(jitsvc_runtime *runtime,
                                              const jitsvc_pipeline_options *options,
                                              jitsvc_pipeline **out, jitsvc_error *err);
JITSVC_API void jitsvc_pipeline_close(jitsvc_pipeline *pipeline);

/* Changes a key for later runs, as --set does: "blur.sigma=3". A failure changes nothing. */
JITSVC_API jitsvc_status jitsvc_pipeline_set(jitsvc_pipeline *pipeline, const char *setting,
                                             jitsvc_error *err);

/* The same for several typed values at once. */
JITSVC_API jitsvc_status jitsvc_pipeline_set_values(jitsvc_pipeline *pipeline,
                                                    const jitsvc_value *values, size_t count,
                                                    jitsvc_error *err);

typedef struct jitsvc_step_info {
    const char *name, *service;
} jitsvc_step_info;

/* One pass over the data, with all that fuses into it. */
typedef struct jitsvc_stage_info {
    const char *const *steps; /* their names, in order; none for a conversion */
    const char *label;        /* "dim + blur + gamma", "convert to u8" */
    size_t kernel_count;
    size_t phase; /* from 0; select, project, join and steps on volumes start new ones */
} jitsvc_stage_info;

/* Lists end with NULL. */
typedef struct jitsvc_pipeline_info {
    const char *const *inputs;  /* "input", then "1" or its name, and so on */
    const char *const *outputs; /* a lone [output] is "output"; steps alone have their service's */
    const char *const *columns; /* those that follow the outputs in a job: "stats.mean" */
    const jitsvc_step_info *const *steps;
    /* For the example. If the pipeline cannot take that, there are none, and `text` says why. */
    const jitsvc_stage_info *const *stages;
    const char *text;           /* the stages as `jitsvc check` prints them */
    const char *const *scalars; /* the outputs and columns that are one number for any input */
    int takes_image; /* the input is a picture, whose dimensions the pipeline does not name */
} jitsvc_pipeline_info;

/* Compiles nothing. `example` is an input, which needs no data, or NULL for a typical one. The
 * result is a copy that the caller frees. */
JITSVC_API jitsvc_status jitsvc_pipeline_describe(jitsvc_pipeline *pipeline,
                                                  const jitsvc_buffer *example,
                                                  jitsvc_pipeline_info **out, jitsvc_error *err);
JITSVC_API void jitsvc_pipeline_info_free(jitsvc_pipeline_info *info);

/* Checks, compiles and loads all that the job needs, which otherwise its first run does. It reads
 * no data, and describes each output whose `data` is NULL. A size that hangs on a value measured
 * during the run is given as -1. */
JITSVC_API jitsvc_status jitsvc_pipeline_prepare(jitsvc_pipeline *pipeline, const jitsvc_job *job,
                                                 jitsvc_error *err);
/* After a failure, nothing has been allocated, and the outputs' contents are undefined. */
JITSVC_API jitsvc_status jitsvc_pipeline_run(jitsvc_pipeline *pipeline, const jitsvc_job *job,
                                             jitsvc_error *err);

/* ---- Files and their bytes, many at once, through the device's codecs ---- */

typedef struct jitsvc_file {
    size_t size;
    const char *path; /* beside `data`: a name for messages, or NULL */
    const void *data; /* for reading: the file's content in host memory, or NULL to open `path` */
    size_t bytes;
    /* If not NULL, this file's failure is put here and does not fail the call. Its status is set to
     * JITSVC_OK on success. */
    jitsvc_error *error;
} jitsvc_file;

typedef struct jitsvc_read_options {
    size_t size;
    /* Keys of an [input], such as "page=2", "axes=t, z=5" or "nodata=none"; ends with NULL. */
    const char *const *keys;
    jitsvc_pipeline *pipeline; /* or else: read as this pipeline's [input] says */
    uint64_t max_pixels;       /* as --max-pixels */
    int device;                /* for outputs in device memory */
    int reserved;              /* 0 */
} jitsvc_read_options;

/* Lists end with NULL. */
typedef struct jitsvc_file_info {
    const char *format; /* "TIFF" */
    size_t page_count, level_count;
    const jitsvc_buffer *content; /* what reading it gives, without data; `axes` is always set */
    jitsvc_type stored_type;      /* in the file: i8, i16 and f16 images are read as f32 */
    double spacing[4];            /* along x, y, z and t; 0 where it is not stated */
    const char *units[4];         /* of those, as the file spells them; or "" */
    int has_profile, has_palette, georeferenced;
} jitsvc_file_info;

/* Describes a file without decoding it. `options` may be NULL. The caller frees the result. */
JITSVC_API jitsvc_status jitsvc_file_probe(const jitsvc_file *file,
                                           const jitsvc_read_options *options,
                                           jitsvc_file_info **out, jitsvc_error *err);
JITSVC_API void jitsvc_file_info_free(jitsvc_file_info *info);

/* Decodes each file, with all its planes, into the output of the same index, on all idle cores. An
 * output is as in a job, but nothing is converted, and `axes` is set where the file is a stack. For
 * device memory the device decodes what it can, several files to a launch. It is complete on
 * return, and no earlier work may still be using the outputs. After a failure of the call nothing
 * has been allocated; a file that failed alone has its output as it was. `options` may be NULL, and
 * so may `runtime` if all the outputs are in host memory. A buffer has no profile, so the runtime
 * is warned, once in a process, of colours that are not sRGB, unless the key `colour` or a pipeline
 * is given. */
JITSVC_API jitsvc_status jitsvc_files_read(jitsvc_runtime *runtime, const jitsvc_file *files,
                                           size_t count, const jitsvc_read_options *options,
                                           jitsvc_buffer *outputs, jitsvc_error *err);

typedef struct jitsvc_write_options {
    size_t size;
    const char *compression, *effort; /* these four as the keys of an [output] */
    int quality, lossless;
    int device;   /* of images in device memory */
    void *stream; /* that made them, and is waited for first */
} jitsvc_write_options;

/* Writes each image, array or stack to the path of the same index, in the format that its extension
 * names, with its axes, channel names, alpha and no-data. The device encodes what is in its memory,
 * where it can. Each file appears whole or not at all. `options` may be NULL, and so may `runtime`
 * if all the images are in host memory. */
JITSVC_API jitsvc_status jitsvc_files_write(jitsvc_runtime *runtime, const jitsvc_file *files,
                                            size_t count, const jitsvc_write_options *options,
                                            const jitsvc_buffer *images, jitsvc_error *err);
/* The same into memory. `format` is an extension: "png", "ome.tif". Each of `encoded`, of which
 * only `size` is read, becomes a host array of u8, for jitsvc_buffer_free(); after a failure none
 * does.
 */
JITSVC_API jitsvc_status jitsvc_files_encode(jitsvc_runtime *runtime, const char *format,
                                             size_t count, const jitsvc_write_options *options,
                                             const jitsvc_buffer *images, jitsvc_buffer *encoded,
                                             jitsvc_error *err);

/* ---- Supervised batches ----
 *
 * A batch is `jitsvc run` in a child process, with its own worker, journal and process group. So it
 * survives what files and plugins do, touches none of this process's signals, threads or GPU
 * contexts, and can be resumed from the command line. It stops if this process dies. */

typedef struct jitsvc_batch jitsvc_batch;

enum {
    JITSVC_BATCH_RESUME = 1,
    JITSVC_BATCH_VERIFY = 2,
    JITSVC_BATCH_SYNC = 4,
    JITSVC_BATCH_IN_PLACE = 8
};

/* Each is as the command line's option of that name. Lists end with NULL. */
typedef struct jitsvc_batch_options {
    size_t size;
    const char *const *inputs; /* files, folders or globs; NULL for the pipeline's own */
    const char *output;        /* -o; NULL for the pipeline's own */
    const char *const *settings, *const *excludes;
    const char *root, *shard, *state_dir, *report_file;
    /* The `jitsvc` command of the same release. By default it is looked for beside this library, in
     * a bin folder near it, and on PATH. */
    const char *program;
    double timeout_seconds;
    uint64_t max_pixels;
    int jobs;
    unsigned flags;      /* JITSVC_BATCH_* */
    const char *devices; /* NULL for the runtime's */
} jitsvc_batch_options;

typedef enum jitsvc_event_kind {
    JITSVC_EVENT_PROGRESS = 0, /* only the counts: the time is up, or a signal came */
    JITSVC_EVENT_DONE = 1,     /* each input has one of these three, unless the batch stops first */
    JITSVC_EVENT_SKIPPED = 2,
    JITSVC_EVENT_FAILED = 3,
    JITSVC_EVENT_WARNING = 4,
    JITSVC_EVENT_NOTE = 5, /* what --quiet leaves out */
    JITSVC_EVENT_END = 6   /* every input was tried or, with some pending, it was cancelled */
} jitsvc_event_kind;

typedef struct jitsvc_event {
    jitsvc_event_kind kind;
    const char *input;          /* its path, or "" */
    const char *const *outputs; /* its files, which are complete; ends with NULL */
    const char *message;        /* the error, why it was skipped, the warning or the note; or "" */
    size_t done, skipped, failed, pending; /* inputs so far; all 0 until they have been listed */
    double seconds;
    /* For each of the pipeline's tables, its name and then this input's rows as CSV, under their
     * titles. A lone [table] is "table". It ends with NULL. */
    const char *const *tables;
} jitsvc_event;

/* Starts the pipeline over files, with its settings, its runtime's devices, plugins and constants,
 * and the working folder as they are now. The batch does not need the pipeline afterwards. */
JITSVC_API jitsvc_status jitsvc_batch_start(jitsvc_pipeline *pipeline,
                                            const jitsvc_batch_options *options, jitsvc_batch **out,
                                            jitsvc_error *err);
/* Gives the next event, waiting at most `timeout_seconds`, or without limit if that is negative. It
 * is valid until the next call; one thread at a time may call. The batch goes on whether or not it
 * is asked. At the end every call gives JITSVC_EVENT_END, or fails with JITSVC_ERR_BATCH and the
 * command line's message. Inputs that fail do not fail the batch. */
JITSVC_API jitsvc_status jitsvc_batch_next(jitsvc_batch *batch, double timeout_seconds,
                                           const jitsvc_event **out, jitsvc_error *err);
/* Asks it to stop as Ctrl-C would, leaving whole files and a journal to resume from. It returns at
 * once, and may be called from a signal handler or while another thread waits for an event. */
JITSVC_API void jitsvc_batch_cancel(jitsvc_batch *batch);
/* Cancels it if it is still running, and waits until its processes have gone. */
JITSVC_API void jitsvc_batch_close(jitsvc_batch *batch);

#ifdef __cplusplus
}
#endif

#endif
