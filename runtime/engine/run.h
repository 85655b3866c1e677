/* Private to engine/: running one phase of a program, on one plane of each operand. */
#ifndef ENGINE_RUN_H
#define ENGINE_RUN_H

#include "engine/samples/samples.h"
#include "plan/schedule.h"
#include "plan/shapes.h"

typedef struct {
    size_t node;
    const array *inputs;    /* one per operand */
    const sink_spec *sinks; /* one per output of the phase */
    const array *into;      /* NULL, or one per output of the pipeline, used where it has data */
    const run_options *options;
    const operand_shape *operands;
} phase_request;

/* Starts a run of the program, all of which sees the shared constants as they are now. */
void phases_begin(lane *l, program *prog);
/* Starts the estimates of lane_clips() afresh. */
jitsvc_status phases_watch_clips(lane *l, bool watch, jitsvc_error *err);

/* Checks shapes, and compiles and loads what is missing. `results` get the layouts of the phase's
 * outputs, and then of its columns. */
jitsvc_status phase_prepare(lane *l, const phase_request *request, array *results,
                            size_t *peak_bytes, jitsvc_error *err);
/* Enqueues it. The results start zeroed, and are for array_release() also after a failure. Columns
 * are in host memory. */
jitsvc_status phase_run(lane *l, const phase_request *request, array *results, jitsvc_error *err);
/* Runs just one stage. `measured` has the schedule's feeds and then its readings, and gets those
 * that the stage makes. `values` has, by value, the stage's inputs, and gets a hold on each of its
 * results that is used later. */
jitsvc_status phase_run_stage(lane *l, const phase_request *request, size_t index, double *measured,
                              array *values, jitsvc_error *err);

/* Refuses a measured value that no parameter can take. */
jitsvc_status feed_check(const scheduled_feed *feed, double value, jitsvc_error *err);
/* Gives `out`, which has the column's layout, its numbers from a value on the device. */
jitsvc_status column_fetch(lane *l, const plan_column *column, const layout *whole,
                           const void *data, array *out, jitsvc_error *err);

#endif
