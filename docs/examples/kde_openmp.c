/* A kernel density estimate from an OpenMP team with a device for each thread, called repeatedly.
 * No thread sets a device or a context, and no module is loaded twice.
 *
 *   cc -fopenmp kde_openmp.c $(pkg-config --cflags --libs jitsvc) && ./a.out cuda:0,cuda:1 */
#include <jitsvc.h>
#include <stdio.h>

enum { NX = 500, NY = 1001, ND = 2, ROUNDS = 10 };

static float x[NX][ND], y[NY][ND], z[NY];

static jitsvc_buffer floats(void *data, int rank, int rows)
{
    return (jitsvc_buffer){.size = sizeof(jitsvc_buffer),
                           .data = data,
                           .type = JITSVC_F32,
                           .rank = rank,
                           .shape = {rows, ND}};
}

/* Each device takes its share of y, and all of x. */
static int estimate_share(jitsvc_runtime *runtime, int device, int devices)
{
    int first = NY * device / devices, rows = NY * (device + 1) / devices - first;
    jitsvc_buffer inputs[] = {floats(y[first], 2, rows), floats(x, 2, NX)};
    jitsvc_buffer output = floats(&z[first], 1, rows);
    jitsvc_job job = {.size = sizeof job,
                      .inputs = inputs,
                      .input_count = 2,
                      .outputs = &output,
                      .output_count = 1,
                      .device = device};
    jitsvc_error err;
    if (jitsvc_service_run(runtime, "kde:x=@1", &job, &err) == JITSVC_OK)
        return 0;
    fprintf(stderr, "%s\n", err.message);
    return 1;
}

int main(int argc, char **argv)
{
    for (int i = 0; i < NX * ND; i++)
        x[i / ND][i % ND] = (float)(i * 37 % 101) / 25;
    for (int i = 0; i < NY * ND; i++)
        y[i / ND][i % ND] = (float)(i * 53 % 103) / 25;

    jitsvc_runtime_options options = {.size = sizeof options, .devices = argc > 1 ? argv[1] : NULL};
    jitsvc_runtime *runtime;
    jitsvc_error err;
    if (jitsvc_runtime_open(&options, &runtime, &err) != JITSVC_OK) {
        fprintf(stderr, "%s\n", err.message);
        return 1;
    }
    int devices = (int)jitsvc_runtime_count(runtime, JITSVC_COUNT_DEVICES), failures = 0;
    for (int round = 0; round < ROUNDS && failures == 0; round++) {
#pragma omp parallel for num_threads(devices) reduction(+ : failures)
        for (int device = 0; device < devices; device++)
            failures += estimate_share(runtime, device, devices);
    }

    double total = 0;
    for (int i = 0; i < NY; i++)
        total += z[i];
    printf("total %.1f on %d devices with %zu module loads\n", total, devices,
           jitsvc_runtime_count(runtime, JITSVC_COUNT_MODULE_LOADS));
    jitsvc_runtime_close(runtime);
    return failures != 0;
}
