#include "host.h"

#include "base/strbuf.h"

#include <stdlib.h>
#include <string.h>

jitsvc_runtime *host_open(void **state, int count, const char *plugin_dir)
{
    strbuf devices = {0};
    for (int i = 0; i < count; i++)
        strbuf_printf(&devices, "%s%s", i ? "," : "", (const char *)*state);
    const char *dirs[] = {plugin_dir, NULL};
    jitsvc_runtime_options options = {
        .size = sizeof options, .devices = devices.data, .plugin_dirs = dirs};
    jitsvc_runtime *runtime;
    jitsvc_error err;
    jitsvc_status status = jitsvc_runtime_open(&options, &runtime, &err);
    strbuf_free(&devices);
    if (status == JITSVC_ERR_DEVICE && strcmp(*state, "cpu") != 0) {
        skip_without_gpu();
        abort();
    }
    assert_ok(status, err);
    return runtime;
}

jitsvc_buffer host_image(void *data, jitsvc_type type, int height, int width, int channels)
{
    return (jitsvc_buffer){sizeof(jitsvc_buffer),     data, type, JITSVC_RGB, JITSVC_HOST, 3,
                           {height, width, channels}, {0}};
}

jitsvc_buffer host_array(void *data, int rows, int columns)
{
    return (jitsvc_buffer){sizeof(jitsvc_buffer), data,        JITSVC_F32,
                           JITSVC_ARRAY,          JITSVC_HOST, columns ? 2 : 1,
                           {rows, columns},       {0}};
}

jitsvc_job host_job(const jitsvc_buffer *input, jitsvc_buffer *output)
{
    return (jitsvc_job){.size = sizeof(jitsvc_job),
                        .inputs = input,
                        .input_count = 1,
                        .outputs = output,
                        .output_count = 1};
}
