/* Two services from different plugins, in any order, on one image.
 *
 *   cc two_services.c $(pkg-config --cflags --libs jitsvc) && ./a.out [IN.tif OUT.png] */
#include <jitsvc.h>
#include <stdio.h>

static jitsvc_status apply(jitsvc_runtime *runtime, const char *step, jitsvc_buffer *image,
                           jitsvc_error *err)
{
    jitsvc_job job = {
        .size = sizeof job, .inputs = image, .input_count = 1, .outputs = image, .output_count = 1};
    jitsvc_status status = jitsvc_service_run(runtime, step, &job, err);
    if (status == JITSVC_OK && image->type == JITSVC_U8)
        printf("%s: %d\n", step, *(unsigned char *)image->data);
    return status;
}

int main(int argc, char **argv)
{
    static const char *const steps[] = {"dim:factor=0.5", "invert", "invert", "dim:factor=0.5"};
    unsigned char pixels[2][2][3] = {{{200, 100, 0}}};
    jitsvc_buffer loaded = {.size = sizeof loaded};
    jitsvc_buffer image = {.size = sizeof image,
                           .data = pixels,
                           .type = JITSVC_U8,
                           .pixels = JITSVC_RGB,
                           .rank = 3,
                           .shape = {2, 2, 3}};
    jitsvc_runtime *runtime;
    jitsvc_error err;

    jitsvc_status status = jitsvc_runtime_open(NULL, &runtime, &err);
    if (status == JITSVC_OK && argc == 3) {
        status = jitsvc_image_load(argv[1], 0, &loaded, &err);
        image = loaded;
    }
    for (int i = 0; i < 4 && status == JITSVC_OK; i++)
        status = apply(runtime, steps[i], &image, &err);
    if (status == JITSVC_OK && argc == 3)
        status = jitsvc_image_save(argv[2], &image, NULL, &err);

    if (status != JITSVC_OK)
        fprintf(stderr, "%s\n", err.message);
    jitsvc_buffer_free(&loaded);
    jitsvc_runtime_close(runtime);
    return status != JITSVC_OK;
}
