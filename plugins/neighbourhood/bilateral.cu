#include "../common/window.cuh"

/* Weights below e^-60 count as none, which keeps slow denormals out of the sums. */
constexpr float least_exponent = -60;

template <class Source>
__global__ void bilateral(const Source &src, const auto &dst, float sigma, float range, int radius)
{
    constexpr int colours = jitsvc_colours<Source>;
    float per_distance = -0.5f / (sigma * sigma), per_difference = -0.5f / (range * range);

    auto filter = [=](const auto &window, auto &pixel) {
        using value = decltype(window(0, 0, 0));
        value zero = {}, total = {}, shifts[colours] = {};
        for (int dy = -radius; dy <= radius; dy++) {
            for (int dx = -radius; dx <= radius; dx++) {
                value differences[colours], squares = {};
#pragma unroll
                for (int c = 0; c < colours; c++) {
                    differences[c] = window(dx, dy, c) - pixel[c];
                    squares += differences[c] * differences[c];
                }
                value exponent =
                    (float)(dx * dx + dy * dy) * per_distance + squares * per_difference;
                auto counts = exponent > least_exponent; /* false for NaN */
                value weight =
                    jitsvc_each_lane(counts ? exponent : zero, [](float v) { return __expf(v); });
                if constexpr (Source::channels > colours)
                    weight *= window(dx, dy, colours);
                weight = counts ? weight : zero;
                total += weight;
#pragma unroll
                for (int c = 0; c < colours; c++) {
                    value shift = weight * differences[c];
                    if constexpr (jitsvc_finite<Source>)
                        shifts[c] += shift;
                    else
                        shifts[c] += counts ? shift : zero;
                }
            }
        }
#pragma unroll
        for (int c = 0; c < colours; c++)
            pixel[c] += total > 0 ? shifts[c] / total : zero;
    };
    jitsvc_filter_windows<jitsvc_values>(src, dst, make_int2(radius, radius), filter);
}
