/* Reading and writing runs of pixels on the CPU, in loops that the compiler vectorises. A run has
 * at most tile_size pixels. */
#pragma once
#include "jitsvc/avx2.cuh"
#include "jitsvc/image.cuh"

#if JITSVC_CPU
namespace jitsvc
{

/* A loop whose long counter was narrowed to an int here would not vectorise. */
__forceinline__ float4 pixel_at(const tile &t, long i)
{
    return make_float4(t.x[i], t.y[i], t.z[i], t.w[i]);
}

__forceinline__ void set_pixel(tile &t, long i, float4 p)
{
    t.x[i] = p.x, t.y[i] = p.y, t.z[i] = p.z, t.w[i] = p.w;
}

/* Converts items 0..count-1: `Step` at a time by several(i) where avx2.cuh has that, and the rest
 * by one(i). `volatile` keeps the compiler from spending time on vectorising so short a rest. */
template <class Format, int Step, class Several, class One>
__forceinline__ void convert_run(long count, const Several &several, const One &one)
{
    if constexpr (avx2::handles<Format>) {
        long i = 0;
        for (; i + Step <= count; i += Step)
            several(avx2::bytes<Format>{}, i);
        for (volatile long rest = i; rest < count; rest = rest + 1)
            one(rest);
    } else {
        for (long i = 0; i < count; i++)
            one(i);
    }
}

#if JITSVC_SANITIZE
/* Whether these pixels lie in the tile, and no other thread can see it. */
__forceinline__ bool is_own(const tile &t, long first, long count)
{
    return first >= 0 && first + count <= tile_size && jitsvc_cpu_allows(&t, sizeof t, 0);
}
#endif

/* These four take long to compile, so each exists once for a format, out of line. */
template <class Format>
__noinline__ void decode_planes(const typename Format::sample *__restrict__ from, long count,
                                tile &__restrict__ t, long first)
{
    JITSVC_CHECK_AT_ONCE(
        is_own(t, first, count) && jitsvc_cpu_reads(from, count * Format::channels),
        convert_run<Format, 8>(
            count,
            [&](auto fast, long i)
                JITSVC_INLINED { fast.decode(from + i * Format::channels, t, first + i); },
            [&](long i) JITSVC_INLINED {
                set_pixel(t, first + i, Format::decode(from + i * Format::channels));
            }));
}

template <class Format>
__noinline__ void encode_planes(const tile &__restrict__ t, long count,
                                typename Format::sample *__restrict__ to)
{
    JITSVC_CHECK_AT_ONCE(
        is_own(t, 0, count) && jitsvc_cpu_writes(to, count * Format::channels),
        convert_run<Format, 8>(
            count,
            [&](auto fast, long i) JITSVC_INLINED { fast.encode(t, i, to + i * Format::channels); },
            [&](long i)
                JITSVC_INLINED { Format::encode(pixel_at(t, i), to + i * Format::channels); }));
}

template <class Format>
__noinline__ void decode_flat(const typename Format::sample *__restrict__ from, long count,
                              float *__restrict__ to)
{
    JITSVC_CHECK_AT_ONCE(
        jitsvc_cpu_reads(from, count) && jitsvc_cpu_writes(to, count),
        convert_run<Format, 16>(
            count, [&](auto fast, long i) JITSVC_INLINED { fast.decode(from + i, to + i); },
            [&](long i)
                JITSVC_INLINED { to[i] = Format::template to_float<!Format::native>(from[i]); }));
}

template <class Format>
__noinline__ void encode_flat(const float *__restrict__ from, long count,
                              typename Format::sample *__restrict__ to)
{
    JITSVC_CHECK_AT_ONCE(
        jitsvc_cpu_reads(from, count) && jitsvc_cpu_writes(to, count),
        convert_run<Format, 32>(
            count, [&](auto fast, long i) JITSVC_INLINED { fast.encode(from + i, to + i); },
            [&](long i)
                JITSVC_INLINED { to[i] = Format::template from_float<!Format::native>(from[i]); }));
}

/* Replaces each pixel p of a tile with pixel(p). Forcing this inline would keep a caller's
 * `flatten` from reaching a large `pixel`. The pragma lets one that reads a table vectorise. */
template <class Pixel>
inline void run_tile(tile &__restrict__ t, int count, const Pixel &pixel)
{
#pragma GCC ivdep
    for (int i = 0; i < count; i++)
        set_pixel(t, i, pixel(pixel_at(t, i)));
}

/* What src.at() gives for `count` pixels from x, y rightwards. */
template <class Source>
void read(const Source &src, int x, int y, int count, tile &t)
{
    using stored = typename Source::stored;
    y = max(0, min(y, src.height - 1));
    int begin = max(0, min(-x, count)), end = max(begin, min(src.width - x, count));
    if (begin < end)
        decode_planes<stored>(src.address(x + begin, y), end - begin, t, begin);
    if (end - begin < count) {
        float4 left = stored::decode(src.address(0, y));
        float4 right = stored::decode(src.address(src.width - 1, y));
        for (int i = begin > 0 ? 0 : end; i < count; i = i + 1 == begin ? end : i + 1)
            set_pixel(t, i, i < begin ? left : right);
    }
    Source::steps::apply(t, count, src.params.at);
}

/* Calls note(i) for each pixel of a run that the clip estimate looks at. */
template <class Target, class Note>
void each_watched(const Target &dst, int x, int y, int count, const Note &note)
{
    if constexpr (Target::stored::integer) {
        if (!dst.watches(y, y))
            return;
        int step = 1 << dst.clip_shift[0];
        for (int i = -x & (step - 1); i < count; i += step)
            note(i);
    }
}

/* What dst.put() does for `count` pixels from x, y rightwards, which must all be inside the image.
 * The tile is spoilt. */
template <class Target>
void write(const Target &dst, int x, int y, int count, tile &t)
{
    if constexpr (Target::fused) {
        settle<Target::channels>(t, count);
        Target::steps::apply(t, count, dst.params.at);
    }
    each_watched(dst, x, y, count, [&](int i) { dst.note_clip(x + i, y, pixel_at(t, i)); });
#if JITSVC_SANITIZE
    if constexpr (Target::stored::integer)
        JITSVC_CHECK_AT_ONCE(is_own(t, 0, count), for (int i = 0; i < count; i++)
                                                      dst.note_nan(x + i, y, pixel_at(t, i)));
#endif
    encode_planes<typename Target::stored>(t, count, dst.address(x, y));
}

/* Whether all samples convert alike and keep their places. */
template <class Image>
constexpr bool flat =
    !Image::fused && !Image::stored::bgr && (!Image::stored::native || Image::channels % 2 == 1);

/* As read(), but into `count * channels` interleaved floats, and the pixels must be inside the
 * image. It suits a filter that treats all channels alike, and is then the faster of the two. */
template <class Source>
void read_samples(const Source &src, int x, int y, int count, float *to)
{
    if constexpr (flat<Source>) {
        decode_flat<typename Source::stored>(src.address(x, y), count * Source::channels, to);
    } else {
        tile t;
        read(src, x, y, count, t);
        encode_planes<floats<Source::channels>>(t, count, to);
    }
}

/* As write(), from interleaved floats. */
template <class Target>
void write_samples(const Target &dst, int x, int y, int count, const float *from)
{
    using given = floats<Target::channels>;
    if constexpr (flat<Target>) {
        each_watched(dst, x, y, count, [&](int i) {
            dst.note_clip(x + i, y, given::decode(from + i * given::channels));
        });
        JITSVC_CHECKED(if constexpr (Target::stored::integer) for (int i = 0; i < count; i++)
                           dst.note_nan(x + i, y, given::decode(from + i * given::channels)));
        encode_flat<typename Target::stored>(from, count * given::channels, dst.address(x, y));
    } else {
        tile t;
        decode_planes<given>(from, count, t, 0);
        write(dst, x, y, count, t);
    }
}

} // namespace jitsvc
#endif
