#include "../common/colour.cuh"

enum { BILINEAR, NEAREST };

__device__ float4 pixel_or_fill(const auto &src, int x, int y, float4 fill)
{
    return x >= 0 && x < src.width && y >= 0 && y < src.height ? src.inside(x, y) : fill;
}

template <class Image>
__device__ __forceinline__ float4 interpolate(const Image &src, double fx, double fy, float4 fill)
{
    int x = (int)floor(fx), y = (int)floor(fy);
    float u = (float)(fx - x), v = (float)(fy - y);
    if (u == 0 && v == 0)
        return pixel_or_fill(src, x, y, fill);

    constexpr bool has_alpha = Image::channels % 2 == 0;
    float4 sum = make_float4(0, 0, 0, 0);
    auto add = [&](int right, int down, float weight) {
        if (weight == 0)
            return; /* a neighbour's NaN spreads no further than its value would */
        float4 p = pixel_or_fill(src, x + right, y + down, fill);
        p = has_alpha ? jitsvc_premultiply(p) : p;
        sum.x += weight * p.x, sum.y += weight * p.y, sum.z += weight * p.z, sum.w += weight * p.w;
    };
    add(0, 0, (1 - u) * (1 - v));
    add(1, 0, u * (1 - v));
    add(0, 1, (1 - u) * v);
    add(1, 1, u * v);
    return has_alpha ? jitsvc_unpremultiply(sum) : sum;
}

/* Positions are doubles: across a large scan, floats would be off by a thousandth of a pixel, which
 * shows in 16 bits. */
__global__ void turn(auto src, auto dst, float angle, int filter, const float *fill, int fill_count)
{
    double radians = angle * (M_PI / 180), sine = sin(radians), cosine = cos(radians);
    if (fmodf(angle, 90) == 0) /* exactly 0 and 1, so that pixels land on pixels */
        sine = rint(sine), cosine = rint(cosine);
    float4 outside = jitsvc_colour_from_list(fill, fill_count);

    jitsvc::run_samples(dst, [&](int x, int y) {
        double dx = x - (dst.width - 1) * 0.5, dy = y - (dst.height - 1) * 0.5;
        double fx = (src.width - 1) * 0.5 + (cosine * dx - sine * dy);
        double fy = (src.height - 1) * 0.5 + (sine * dx + cosine * dy);
        if (filter == NEAREST)
            fx = floor(fx + 0.5), fy = floor(fy + 0.5);
        return interpolate(src, fx, fy, outside);
    });
}
