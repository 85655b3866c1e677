#include "../common/window.cuh"

template <class Source>
__global__ void convolve(const Source &src, const auto &dst, const float *kernel, int count,
                         int width, float divisor, float offset)
{
    constexpr int colours = jitsvc_colours<Source>;
    int height = count / width;
    int2 reach = make_int2(width / 2, height / 2);
    float gain = 1 / divisor;

    auto filter = [=](const auto &window, auto &result) {
        decltype(window(0, 0, 0)) sums[colours] = {};
        for (int row = 0; row < height; row++) {
#pragma unroll 1
            for (int column = 0; column < width; column++) {
                float weight = kernel[row * width + column];
                if (weight == 0)
                    continue;
#pragma unroll
                for (int c = 0; c < colours; c++)
                    sums[c] =
                        jitsvc_mad(weight, window(reach.x - column, reach.y - row, c), sums[c]);
            }
        }
#pragma unroll
        for (int c = 0; c < colours; c++)
            result[c] = sums[c] * gain + offset;
    };
    jitsvc_filter_windows<jitsvc_values>(src, dst, reach, filter);
}
