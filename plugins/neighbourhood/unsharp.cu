/* As blur.cu, with each blurred pixel set against the original before it is stored. */
#include "../common/gaussian.cuh"

__global__ void __launch_bounds__(128, 4)
    unsharp(const auto &src, const auto &dst, float *across, float *down, int slots, float amount,
            float threshold)
{
    auto sharpen = [=](float4 original, float4 blurred) {
        return jitsvc_zip_colours(original, blurred, [=](float v, float b) {
            return fabsf(v - b) < threshold ? v : v + amount * (v - b);
        });
    };
    jitsvc_separable<128>(src, dst, jitsvc_bands::across(across, slots, dst.width),
                          jitsvc_bands::down(down, slots), sharpen);
}
