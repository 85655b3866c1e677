/* The kernels of pyramid.c. Sums are exact or have one order, so every device gives the same. */
#include "jitsvc/prelude.cuh"

#include "engine/samples/pyramid.cuh"

using namespace jitsvc::samples;
using namespace jitsvc::elements;

/* The four pixels that become one. At an odd edge, the last row or column counts twice. */
template <class T>
struct square {
    const T *pixels[4];

    __device__ __forceinline__ square(const plane_view &from, long long x, long long y)
    {
        for (int i = 0; i < 4; i++)
            pixels[i] = pixel_at<T>(from, min(2 * x + i % 2, from.width - 1),
                                    min(2 * y + i / 2, from.height - 1));
    }
};

template <class T>
__device__ __forceinline__ void halve_plain(const halve_job &job)
{
    const plane_view to = job.to, from = job.from;
    for_each_pixel(to, [&](long long x, long long y) {
        const square<T> s(from, x, y);
        T *out = pixel_at<T>(to, x, y);
        for (int c = 0; c < to.channels; c++)
            out[c] = (s.pixels[0][c] + s.pixels[1][c] + s.pixels[2][c] + s.pixels[3][c] + 2) / 4;
    });
}

/* Any other plane takes one path, whatever its type: a copy for each is slow to compile. */
using any_square = square<char>;

__device__ __noinline__ void load_four(const plane_view &from, const any_square &s, int channel,
                                       double *out)
{
    with_sample_type(from, [&]<class T>(T) {
        for (int i = 0; i < 4; i++)
            out[i] = widen(((const T *)s.pixels[i])[channel]).x;
    });
}

/* Returns it as it was stored. */
__device__ __noinline__ double store_rounded(const plane_view &to, char *out, double value)
{
    with_sample_type(to, [&]<class T>(T) {
        bool fits = true;
        *(T *)out = element<T>(is_integer<T> ? floor(value + 0.5) : value, 0, fits);
        value = widen(*(T *)out).x;
    });
    return value;
}

__device__ __forceinline__ void copy_sample(char *to, const char *from, int bytes)
{
    for (int i = 0; i < bytes; i++)
        to[i] = from[i];
}

/* Of those that are `valid`, a bit for each; the first of a tie. Bytes tell 64-bit labels apart. */
__device__ __forceinline__ int commonest(const any_square &s, int at, int bytes, unsigned valid)
{
    int best = 0, best_votes = 0;
    for (int i = 0; i < 4; i++) {
        int votes = 0;
        for (int j = i; j < 4; j++) {
            bool same = valid >> i & valid >> j & 1;
            for (int byte = at; byte < at + bytes; byte++)
                same &= s.pixels[i][byte] == s.pixels[j][byte];
            votes += same;
        }
        if (votes > best_votes)
            best = i, best_votes = votes;
    }
    return best;
}

/* Samples with no data are left out, and colours are weighted by alpha. A mean that happens to be
 * the no-data value gives way to one of the samples. */
__device__ void halve_pixel(const halve_job &job, const any_square &s, char *out)
{
    const plane_view &from = job.from;
    const int bytes = from.sample_bytes;
    double shown[4] = {1, 1, 1, 1}, alpha[4] = {1, 1, 1, 1}, values[4];
    if (from.masked)
        load_four(from, s, from.channels, shown);
    if (from.alpha)
        load_four(from, s, from.alpha, alpha);
    for (int c = 0; c < from.channels; c++) {
        const bool is_alpha = c > 0 && c == from.alpha;
        const double no_data = is_alpha ? NAN : from.no_data;
        double sum = 0, weights = 0, plain_sum = 0, count = 0;
        unsigned valid = 0;
        load_four(from, s, c, values);
        for (int i = 0; i < 4; i++) {
            if (values[i] != values[i] || values[i] == no_data || shown[i] == 0)
                continue;
            valid |= 1u << i;
            plain_sum += values[i], count++;
            if (!is_alpha && alpha[i] > 0)
                sum = fma(alpha[i], values[i], sum), weights += alpha[i];
        }
        if (job.picks || !valid ||
            store_rounded(from, out + c * bytes, weights > 0 ? sum / weights : plain_sum / count) ==
                no_data)
            copy_sample(out + c * bytes,
                        s.pixels[commonest(s, c * bytes, bytes, valid)] + c * bytes, bytes);
    }
    for (int i = 0; from.masked && i < 4; i++)
        if (i == 0 || shown[i] != 0)
            copy_sample(out + from.channels * bytes, s.pixels[i] + from.channels * bytes, bytes);
}

__device__ void halve(const halve_job &job)
{
    const plane_view &from = job.from;
    const bool plain = from.kind == 'u' && !job.picks && !from.alpha && !from.masked &&
                       from.no_data != from.no_data;
    if (plain && from.sample_bytes == 1)
        halve_plain<unsigned char>(job);
    else if (plain && from.sample_bytes == 2)
        halve_plain<unsigned short>(job);
    else
        for_each_pixel(job.to, [&](long long x, long long y) {
            halve_pixel(job, any_square(from, x, y), pixel_at<char>(job.to, x, y));
        });
}

__device__ void cut_tiles(const cut_job &job)
{
    const plane_view to = job.to, from = job.from;
    for_each_pixel(to, [&](long long x, long long y) {
        const int chunk = (int)y / job.tile_height, tile = chunk / job.planes;
        const long long from_x = tile % job.across * to.width + x;
        const long long from_y = (long long)(tile / job.across - chunk) * job.tile_height + y;
        const bool shown = job.repeats_edge || (from_x < from.width && from_y < from.height);
        const char *pixel =
            pixel_at<char>(from, min(from_x, from.width - 1), min(from_y, from.height - 1)) +
            chunk % job.planes * to.pixel_bytes;
        char *out = pixel_at<char>(to, x, y);
        for (int i = 0; i < to.pixel_bytes; i++)
            out[i] = shown ? pixel[i] : 0;
    });
}

JITSVC_KERNEL(jitsvc_halve, , halve_job, halve)
JITSVC_KERNEL(jitsvc_cut_tiles, , cut_job, cut_tiles)
