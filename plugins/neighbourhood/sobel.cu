#include "../common/window.cuh"

enum { both, along_x, along_y };

template <class Source>
__global__ void sobel(const Source &src, const auto &dst, int direction, float gain)
{
    auto filter = [=](const auto &window, auto &result) {
#pragma unroll
        for (int c = 0; c < jitsvc_colours<Source>; c++) {
            auto across = [&](int dy) { return window(1, dy, c) - window(-1, dy, c); };
            auto down = [&](int dx) { return window(dx, 1, c) - window(dx, -1, c); };
            auto x = across(-1) + 2 * across(0) + across(1), y = down(-1) + 2 * down(0) + down(1);
            if (direction == both)
                result[c] =
                    gain * jitsvc_each_lane(x * x + y * y, [](float v) { return sqrtf(v); });
            else
                result[c] = gain * (direction == along_x ? x : y);
        }
    };
    jitsvc_filter_windows<jitsvc_values, true>(src, dst, make_int2(1, 1), filter);
}
