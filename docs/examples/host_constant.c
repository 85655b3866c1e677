/* The host program declares a constant and sets it, and a device function of its own that reads the
 * constant is handed by name to another plugin.
 *
 *   cc host_constant.c $(pkg-config --cflags --libs jitsvc) && ./a.out */
#include <jitsvc.h>
#include <stdio.h>

static const char *const plugins[][3] = {
    {"host",
     "[plugin]\nkind = library\nexports = amplify\n"
     "[constant global_constants]\ntype = float[4]\ndefault = 0, 0, 0, 0\n",
     "extern \"C\" __device__ float amplify(float v) { return v * global_constants[0]; }"},
    {"apply", "[plugin]\nkind = pixel\n[param f]\ntype = function\n",
     "__device__ float4 apply(float4 p, float (*f)(float))\n"
     "{ return make_float4(f(p.x), f(p.y), f(p.z), p.w); }"},
};

int main(void)
{
    float value = 0.5f, constants[4] = {8, 0, 0, 0};
    jitsvc_buffer pixel = {.size = sizeof pixel,
                           .data = &value,
                           .type = JITSVC_F32,
                           .pixels = JITSVC_RGB,
                           .rank = 2,
                           .shape = {1, 1}};
    jitsvc_job job = {.size = sizeof job,
                      .inputs = &pixel,
                      .input_count = 1,
                      .outputs = &pixel,
                      .output_count = 1};
    jitsvc_runtime *runtime;
    jitsvc_error err;

    jitsvc_status status = jitsvc_runtime_open(NULL, &runtime, &err);
    for (int i = 0; i < 2 && status == JITSVC_OK; i++)
        status =
            jitsvc_runtime_add_plugin(runtime, plugins[i][0], plugins[i][1], plugins[i][2], &err);
    if (status == JITSVC_OK)
        status =
            jitsvc_constant_set(runtime, "global_constants", constants, sizeof constants, &err);
    if (status == JITSVC_OK)
        status = jitsvc_service_run(runtime, "apply:f=amplify", &job, &err);

    if (status == JITSVC_OK)
        printf("0.5 became %g\n", value);
    else
        fprintf(stderr, "%s\n", err.message);
    jitsvc_runtime_close(runtime);
    return status != JITSVC_OK;
}
