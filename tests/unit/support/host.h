/* For suites that use the library as a host program would. */
#ifndef TESTS_HOST_H
#define TESTS_HOST_H

#include "check.h"

#include <stdbool.h>

/* Cases get "cpu" or "cuda:0" as their state. */
#define ON_CPU(test)                                                                               \
    {                                                                                              \
#test " on_cpu", test, NULL, NULL, (void *)"cpu"                                           \
    }
#define ON_GPU(test)                                                                               \
    {                                                                                              \
#test " on_gpu", test, NULL, NULL, (void *)"cuda:0"                                        \
    }
#define ON_BOTH(test) ON_CPU(test), ON_GPU(test)

/* Writes the plugins `tint`, `both` and `broken`, and returns their folder. */
const char *host_write_plugins(void);
/* Opens `count` contexts on the case's device, or skips it. `plugin_dir` may be NULL. */
jitsvc_runtime *host_open(void **state, int count, const char *plugin_dir);

jitsvc_buffer host_image(void *data, jitsvc_type type, int height, int width, int channels);
/* Of floats; one-dimensional if `columns` is 0. */
jitsvc_buffer host_array(void *data, int rows, int columns);
jitsvc_job host_job(const jitsvc_buffer *input, jitsvc_buffer *output);

#endif
