/* A host program that needs nothing but an installed jitsvc: it runs a shipped plugin. */
#include <jitsvc.h>

#include <stdio.h>

int main(void)
{
    unsigned char given[2] = {100, 200}, made[2] = {0};
    jitsvc_buffer input = {.size = sizeof input,
                           .data = given,
                           .type = JITSVC_U8,
                           .pixels = JITSVC_RGB,
                           .rank = 2,
                           .shape = {1, 2}};
    jitsvc_buffer output = input;
    output.data = made;
    const jitsvc_job job = {.size = sizeof job,
                            .inputs = &input,
                            .input_count = 1,
                            .outputs = &output,
                            .output_count = 1};
    jitsvc_runtime *runtime;
    jitsvc_error err;
    jitsvc_status status = jitsvc_runtime_open(NULL, &runtime, &err);
    if (status == JITSVC_OK)
        status = jitsvc_service_run(runtime, "dim:factor=0.5", &job, &err);
    jitsvc_runtime_close(runtime);
    if (status != JITSVC_OK) {
        fprintf(stderr, "%s\n", err.message);
        return 1;
    }
    if (made[0] != 50 || made[1] != 100) {
        fprintf(stderr, "got %d and %d, expected 50 and 100\n", made[0], made[1]);
        return 1;
    }
    return 0;
}
