/* The text of --profile. */
#ifndef BATCH_PROFILE_H
#define BATCH_PROFILE_H

#include "batch/runner.h"

/* `runners` has one entry per lane, NULL where the lane never opened. */
void profile_describe(const workshop *shop, runner *const *runners, double seconds, strbuf *out);

#endif
