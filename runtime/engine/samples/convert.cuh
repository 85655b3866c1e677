/* Converts a plane to another type, scale or form of no-data; both C and CUDA include this. */
#pragma once
#include "engine/samples/view.cuh"

/* Why a stored sample is not the nearest to its value. A clip flag holds these bits. */
enum { SAMPLE_CLIPPED = 1, SAMPLE_MOVED_OFF_NO_DATA = 2 };

typedef struct {
    plane_view to, from;
    /* Where this has no data, `to` has none. It is as wide as `to`, and a whole number of times as
     * high. Its `data` may be null. */
    plane_view guide;
    unsigned char *clip_flags; /* a lattice, as in jitsvc/image.cuh; or null */
    unsigned char *clamped;    /* set if any sample is; or null */
    int clip_shift[2];
    int any_channel; /* as in builtin_work */
    int exact;       /* likewise: `clamped` is also set by a value that is rounded or moved */
} convert_job;

#ifdef __cplusplus
namespace jitsvc::samples
{

/* The type is chosen for each sample, out of line: code for each pair of types, or for each type at
 * each use, would be slow to compile. */
__device__ __noinline__ double load_any(const plane_view &plane, const char *pixel, int channel)
{
    double v = 0;
    with_sample_type(plane,
                     [&]<class T>(T) { v = elements::widen(((const T *)pixel)[channel]).x; });
    return v;
}

__device__ __forceinline__ double load(const plane_view &plane, const char *pixel, int channel)
{
    bool is_float = plane.kind == 'f' && plane.sample_bytes == 4;
    return is_float ? ((const float *)pixel)[channel] : load_any(plane, pixel, channel);
}

__device__ __forceinline__ bool is_alpha(const plane_view &plane, int channel)
{
    return channel > 0 && channel == plane.alpha;
}

__device__ __forceinline__ bool is_masked_out(const plane_view &plane, const char *pixel)
{
    return plane.masked && load(plane, pixel, plane.channels) == 0;
}

template <class T>
__device__ __forceinline__ T narrow(double v)
{
    bool fits = true;
    return elements::element<T>(v, 0, fits);
}

/* The nearest sample that is not taken for no-data. GDAL compares floats to a few last places. */
template <class T>
__device__ __forceinline__ T beside(double no_data, double v)
{
    constexpr bool half = same<T, half_bits>;
    double step = elements::is_integer<T> ? fmax(1.0, fabs(no_data) * 0x1p-51)
                  : half                  ? fmax(0x1p-14, fabs(no_data) * 0x1p-10)
                                          : fmax(0x1p-126, fabs(no_data) * 0x1p-20);
    step = v < no_data ? -step : step;
    double first = elements::widen(narrow<T>(no_data + step)).x;
    return narrow<T>(first != no_data && first - first == 0 ? first : no_data - step);
}

/* Stores a valid sample, and returns its clip flag. It clips if it is more than `slack` outside the
 * type's range. */
__device__ __noinline__ int store(const plane_view &plane, char *pixel, int channel, double v,
                                  double no_data, double slack)
{
    double stored = 0;
    with_sample_type(plane, [&]<class T>(T) {
        T sample = narrow<T>(v);
        stored = elements::widen(sample).x;
        ((T *)pixel)[channel] = stored == no_data ? beside<T>(no_data, v) : sample;
    });
    bool clips = plane.kind == 'f' && slack > 0 ? v - v == 0 && stored - stored != 0
                                                : fabs(stored - v) > slack;
    return clips ? SAMPLE_CLIPPED : stored == no_data ? SAMPLE_MOVED_OFF_NO_DATA : 0;
}

__device__ __forceinline__ void store_plain(const plane_view &plane, char *pixel, int channel,
                                            double v)
{
    store(plane, pixel, channel, v, NAN, 0);
}

__device__ __forceinline__ void store_mask(const plane_view &plane, char *pixel, bool valid)
{
    if (plane.masked)
        store_plain(plane, pixel, plane.channels, valid ? 255 : 0);
}

__device__ __forceinline__ bool lacks_data(const plane_view &plane, const char *pixel, int channel)
{
    double v = load(plane, pixel, channel);
    return !is_alpha(plane, channel) &&
           (v != v || v == plane.no_data || is_masked_out(plane, pixel));
}

/* For a guide whose channels are not the target's. */
__device__ __forceinline__ bool pixel_lacks_data(const convert_job &job, long long x, long long y)
{
    bool any = false, all = true;
    for (; y < job.guide.height; y += job.to.height)
        for (int c = 0; c < job.guide.channels; c++) {
            bool lacks = lacks_data(job.guide, pixel_at<char>(job.guide, x, y), c);
            any |= lacks;
            all &= lacks || is_alpha(job.guide, c);
        }
    return job.any_channel ? any : all;
}

__device__ __forceinline__ void note_clipping(const convert_job &job, long long x, long long y,
                                              int flag)
{
    int across = job.clip_shift[0], down = job.clip_shift[1];
    if (job.clamped && (job.exact || flag & SAMPLE_CLIPPED))
        *job.clamped = 1;
    else if (job.clip_flags && x >> across << across == x && y >> down << down == y)
        job.clip_flags[(y >> down) * 32 + (x >> across)] = flag;
}

__device__ void convert_samples(const convert_job &job)
{
    const plane_view &to = job.to, &from = job.from, &guide = job.guide;
    bool alike = guide.data && guide.channels == to.channels && guide.height == to.height;
    /* A double would round these, so one that keeps its value is copied. */
    bool long_integers = to.sample_bytes == 8 && from.sample_bytes == 8 && to.kind != 'f' &&
                         to.kind == from.kind && to.full_scale == from.full_scale;
    /* Beside a no-data value, NaN is just a sample of floats. */
    bool keeps_nan = to.kind == 'f' && from.no_data == from.no_data;
    /* Counts that steps saw as fractions of full scale come back only nearly whole. */
    double exact_slack = to.kind != 'f' && to.full_scale != from.full_scale ? 0x1p-6 : 0;
    double slack = job.exact ? exact_slack : job.clamped ? 0.5 : 1;
    for_each_pixel(to, [&](long long x, long long y) {
        const char *source = pixel_at<char>(from, x, y);
        char *target = pixel_at<char>(to, x, y);
        bool hidden = is_masked_out(from, source), valid = !hidden;
        int clips = 0;
        bool empty =
            (hidden && !to.masked) || (guide.data && !alike && pixel_lacks_data(job, x, y));
        for (int c = 0; c < to.channels; c++) {
            double v = load(from, source, c);
            if (is_alpha(from, c)) {
                store_plain(to, target, c, v * to.alpha_scale / from.alpha_scale);
            } else if (empty || v == from.no_data || (v != v && !keeps_nan) ||
                       (alike && lacks_data(guide, pixel_at<char>(guide, x, y), c))) {
                store_plain(to, target, c, to.no_data);
                valid = false;
            } else if (long_integers && v != to.no_data) {
                ((long long *)target)[c] = ((const long long *)source)[c];
            } else {
                v = to.full_scale == from.full_scale ? v : v * to.full_scale / from.full_scale;
                clips |= store(to, target, c, v, to.no_data, slack);
            }
        }
        store_mask(to, target, valid);
        if (clips && !hidden)
            note_clipping(job, x, y, clips);
    });
}

} // namespace jitsvc::samples
#endif
