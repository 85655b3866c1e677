/* The library has threads only while a runtime is open or a file is being loaded or saved, so that
 * at any other time a host program may fork. */
#ifndef API_ACTIVITY_H
#define API_ACTIVITY_H

#include <stdbool.h>

void activity_begin(void);
/* Returns whether it was the last. */
bool activity_end(void);

#endif
