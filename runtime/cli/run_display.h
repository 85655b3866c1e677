/* What `run` and `watch` print: messages, progress and the closing summary. */
#ifndef CLI_RUN_DISPLAY_H
#define CLI_RUN_DISPLAY_H

#include "batch/batch.h"
#include "cli/options.h"

typedef struct {
    const cli_options *options;
    bool terminal;
    bool bar_shown;
    double shown_at; /* in the round's seconds */
} run_display;

/* `display` must outlive the events. */
batch_events display_open(run_display *display, const cli_options *options, const atomic_int *stop);

#endif
