#include "../common/samples.cuh"
#include "peaks.cuh"
#include "ranks.cuh"

/* `range` gets the greatest key of any value's negative, and of any value. The last argument is
 * the largest index that the passes use, so that an image fails if that does not fit in an int. */
__global__ void take_values(const auto &src, int w, int h, int depth, float *values,
                            unsigned *range, int)
{
    float2 own = {-INFINITY, -INFINITY};
    auto greater = [](float2 a, float2 b) {
        return float2{b.x > a.x ? b.x : a.x, b.y > a.y ? b.y : a.y};
    };
    grid{w, h, depth}.each_pixel([&](int x, int row) {
        float v = src.inside(x, row).x;
        values[row * w + x] = isnan(v) ? -INFINITY : v;
        own = greater(own, {-v, v});
    });
    float2 all = jitsvc_reduce_block(own, greater);
    if (threadIdx.x == 0) {
        atomicMax(&range[0], jitsvc_key_of(all.x));
        atomicMax(&range[1], jitsvc_key_of(all.y));
    }
}

/* Only those in the box from `left`, `top` up to `right`, `bottom`, and `margin` from the ends of
 * z. */
__global__ void find_candidates(const float *values, const float *greatest, int w, int h, int depth,
                                int left, int top, int right, int bottom, int margin,
                                const unsigned *range, int has_level, float level,
                                unsigned *candidates)
{
    grid g = {w, h, depth};
    float least = -jitsvc_value_of(range[0]);
    bool blank = least == jitsvc_value_of(range[1]);
    g.fill_bits(candidates, [&](int x, int row) {
        float v = values[row * w + x];
        int y = row % h, z = row / h;
        return v == greatest[row * w + x] && v > (has_level ? level : least) && !blank &&
               x >= left && x < right && y >= top && y < bottom && min(z, depth - 1 - z) >= margin;
    });
}

__global__ void paint(const unsigned *kept, const int *ranks, int w, int h, int depth, int *dst)
{
    grid g = {w, h, depth};
    ranked_bits peaks = {kept, ranks, g.words()};
    g.each_pixel(
        [&](int x, int row) { dst[row * w + x] = peaks.number(g.word_at(x, row), x & 31); });
}
