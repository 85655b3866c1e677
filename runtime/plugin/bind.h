/* Works a manifest's expressions out for given inputs and parameters: defaults, ranges, shapes and
 * launch sizes. What depends on an unknown size or value comes out unknown, and is not checked. */
#ifndef PLUGIN_BIND_H
#define PLUGIN_BIND_H

#include "array/box.h"
#include "array/pixel_size.h"
#include "base/memory.h"
#include "plugin/plugin.h"

typedef struct {
    const plugin *service;
    const char *step_name; /* for messages */
    unsigned backend;      /* RUNS_ON_CUDA or RUNS_ON_CPU */
    /* One per parameter. Those not `given` take their default; given ones are range-checked. */
    const param_value *params;
    bool defaults_known; /* `params` come from another binding, and keep that one's defaults */
    /* One per input, with DT_NONE where an optional one is left out. A `type = image` input is an
     * image of 1 to 4 channels. A typed one comes in any type, since the caller converts it; if it
     * is a one-channel image, its shape h, w, 1 also matches two names. A rank of -1 stands for
     * "whatever the manifest asks for, of unknown size". */
    const layout *inputs;
    double full_scale; /* as jitsvc::full_scale(); 0 counts as 1 */
    bool unchecked;    /* the parameters are stand-ins, which no [check] applies to */
    int64_t layers;    /* channels that lie one below another in the first input; 0 counts as 1 */
    bool tiled;        /* the run is in tiles, even if this binding is for the whole */
    /* What is to be made or measured, and what is held of the first input; empty for all of it. */
    pixel_box tile, part;
    pixel_size pixel;       /* of the first input */
    const double *readings; /* one for each of the service's, NaN until it is read; or NULL */
} bind_request;

typedef struct {
    bool compiled;  /* false when the back end, formats and constant parameters alone rule it out */
    int64_t repeat; /* 0 when `when` is false or the grid is empty; may be SIZE_UNKNOWN */
    int64_t grid[3], block[3], shared_bytes;
    int fixed_threads; /* threads per block if those same things decide it, else 0 */
    double *sizes;     /* one per argument; meaningful for PASS_ARG_SIZE */
    /* In a tile: the iterations before this are left out, and only these blocks are launched. */
    int64_t first_iteration;
    pixel_box blocks;  /* empty for all */
    unsigned fft_axes; /* bit i: transform along dimension i */
} bound_pass;

typedef struct {
    param_value *params;
    /* One per buffer of the plugin. A typed one is an array of its declared type and rank. An image
     * that the service makes is f32. One left out, or scratch that no pass will use, is DT_NONE
     * (a scratch image still says how many channels it would have). */
    layout *buffers;
    int *split_axes;  /* one per buffer: which dimension is the manifest's `split`, or -1 */
    int64_t *lengths; /* one per buffer: with `count`, its first size once it is cut */
    bound_pass *passes;
    int64_t repeat;      /* of them all */
    placement place;     /* of the outputs, in the first input */
    bool copies;         /* each sample of the first output is one of the first input's */
    double reach[3];     /* along x, y and z; below 0 where it has none, and NaN while unknown */
    double connectivity; /* its `components` */
    double separation;
    bool wraps;         /* its input repeats without end */
    double cell[2];     /* tiles that it gathers from start at multiples of this */
    double (*reads)[4]; /* one per input: its `reads` for the tile, or NaN */
} binding;

/* The result lives in `memory`. A wrong shape is JITSVC_ERR_SHAPE, a wrong value JITSVC_ERR_RANGE;
 * both say what was expected and what came. */
jitsvc_status service_bind(arena *memory, const bind_request *request, binding *out,
                           jitsvc_error *err);

/* Whether the service takes more than a plane at a time, with these parameters. */
bool service_takes_volumes(const plugin *service, const param_value *params);

/* Whether it treats every channel alike, with these parameters. */
bool service_is_per_channel(const plugin *service, const param_value *params);

/* Whether it measures each channel on its own, likewise. */
bool service_measures_each_channel(const plugin *service, const param_value *params);

/* Whether it has an output that has `when`. It counts as had while that is not known.
 * `inputs_given` has one element per input. */
bool service_has_output(const plugin *service, const param_value *params, const bool *inputs_given,
                        size_t output);

/* What can be checked before any input or device is known. `inputs_given` has one element per
 * input. */
jitsvc_status service_check_params(const plugin *service, const char *step_name,
                                   const param_value *params, const bool *inputs_given,
                                   jitsvc_error *err);

#endif
