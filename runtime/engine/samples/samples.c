#include "engine/samples/samples.h"

#include "base/bytes.h"

#include <assert.h>
#include <string.h>

static const char *const kernels[] = {
    "jitsvc_copy_samples", "jitsvc_to_floats",    "jitsvc_convert_samples", "jitsvc_number_pixels",
    "jitsvc_list_keys",    "jitsvc_rank_samples", "jitsvc_look_up_samples"};

const runtime_code samples_code = {"engine/samples/kernels.cu", kernels, COUNT_OF(kernels), 1};

plane_view samples_view(const array *plane, bool native)
{
    const layout *l = &plane->layout;
    assert(l->rank == 2 || l->rank == 3);
    assert(l->rank == 2 || l->shape[2] == 1 ||
           array_stride_bytes(plane, 2) == (int64_t)dtype_bytes(l->type));
    double top = dtype_full_scale(l->type);
    return (plane_view){.data = plane->data,
                        .width = l->shape[1],
                        .height = l->shape[0],
                        .row_bytes = array_stride_bytes(plane, 0),
                        .pixel_bytes = array_stride_bytes(plane, 1),
                        .full_scale = native ? 1 : top,
                        .alpha_scale = top,
                        .no_data = layout_no_data_sample(l),
                        .channels = (int)layout_channels(l),
                        .alpha = l->alpha,
                        .masked = l->source.no_data == NO_DATA_MASK,
                        .sample_bytes = (int)dtype_bytes(l->type),
                        .kind = l->type == DT_BOOL ? 'u' : *dtype_name(l->type)};
}

jitsvc_status samples_launch(lane *l, const runtime_code *code, const char *kernel,
                             const layout *plane, const void *job, size_t job_bytes,
                             jitsvc_error *err)
{
    device *dev = lane_device(l);
    bool gpu = dev->kind == BACKEND_CUDA;
    size_t pixels = (size_t)(plane->shape[0] * plane->shape[1]);
    launch_desc launch = {
        .grid = {(int64_t)divide_up(pixels, gpu ? GPU_BLOCK_PIXELS : CPU_BLOCK_PIXELS), 1, 1},
        .block = {gpu ? GPU_BLOCK_THREADS : 1, 1, 1},
        .args = job,
        .args_bytes = job_bytes};
    device_module *module;
    jitsvc_status status =
        engine_runtime_module(lane_engine(l), lane_device_index(l), code, true, &module, err);
    if (status == JITSVC_OK)
        status = dev->ops->kernel(dev, module, kernel, &launch.kernel, err);
    return status == JITSVC_OK && pixels > 0 ? dev->ops->launch(dev, lane_queue(l), &launch, err)
                                             : status;
}

jitsvc_status samples_copy(lane *l, const array *to, const array *from, jitsvc_error *err)
{
    size_t bytes = layout_bytes(&to->layout);
    assert(to->layout.type == from->layout.type && bytes == layout_bytes(&from->layout));
    device *dev = lane_device(l);
    if (array_is_dense(to) && array_is_dense(from))
        return bytes ? dev->ops->copy(dev, lane_queue(l), to->data, from->data, bytes, err)
                     : JITSVC_OK;
    copy_job job = {samples_view(to, true), samples_view(from, true)};
    return samples_launch(l, &samples_code, "jitsvc_copy_samples", &to->layout, &job, sizeof job,
                          err);
}

jitsvc_status samples_dense(lane *l, const array *from, array *out, jitsvc_error *err)
{
    if (array_is_dense(from)) {
        *out = array_hold(from);
        memset(out->strides_bytes, 0, sizeof out->strides_bytes);
        return JITSVC_OK;
    }
    jitsvc_status status = lane_new_array(l, &from->layout, out, err);
    out->bgr = from->bgr;
    out->place = from->place;
    if (status == JITSVC_OK)
        status = samples_copy(l, out, from, err);
    if (status != JITSVC_OK)
        array_release(out);
    return status;
}

jitsvc_status samples_to_floats(lane *l, const array *from, bool native, array *out,
                                jitsvc_error *err)
{
    layout floats = layout_as_floats(&from->layout);
    if (from->layout.type == DT_F32 && from->layout.source.no_data == floats.source.no_data)
        return samples_dense(l, from, out, err);
    jitsvc_status status = lane_new_array(l, &floats, out, err);
    out->bgr = from->bgr;
    out->place = from->place;
    if (status == JITSVC_OK) {
        copy_job job = {samples_view(out, native), samples_view(from, native)};
        status =
            samples_launch(l, &samples_code, "jitsvc_to_floats", &floats, &job, sizeof job, err);
    }
    if (status != JITSVC_OK)
        array_release(out);
    return status;
}
