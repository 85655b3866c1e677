/* Which channels the result of a pixel or sample function needs. */
#ifndef INFER_CHANNELS_H
#define INFER_CHANNELS_H

#include "infer/usage.h"

/* A manifest's `channels`: "rgba" if the function makes alpha, "rgb" if it may turn grey into
 * colour, and otherwise "same". If its alpha cannot be followed, `*doubt` is where; else NULL. */
const char *channels_needed(const outlined_source *source, const statement *function,
                            const token **doubt);

#endif
