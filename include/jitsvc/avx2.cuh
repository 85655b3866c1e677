/* 8-bit samples to floats and back with AVX2, for tiles.cuh. The results are format.cuh's to the
 * bit. GCC vectorises the plain loops too, but without the saturating packs and at half the speed.
 */
#pragma once
#include "jitsvc/image.cuh"

namespace jitsvc::avx2
{

template <class Format>
struct bytes;

#if JITSVC_CPU && defined(__AVX2__)

template <class Format>
constexpr bool handles = sizeof(typename Format::sample) == 1;

typedef float f32x8 __attribute__((vector_size(32), aligned(4)));
typedef int i32x8 __attribute__((vector_size(32), aligned(1)));
typedef long long i64x4 __attribute__((vector_size(32)));
typedef int i32x4 __attribute__((vector_size(16), aligned(1)));
typedef long long i64 __attribute__((aligned(1)));
typedef char i8x32 __attribute__((vector_size(32)));

template <class Format>
struct bytes {
    static constexpr int channels = Format::channels;

    /* 16 samples. */
    static __forceinline__ void decode(const unsigned char *from, float *to)
    {
        i32x8 both = halves(from, 0);
        *(f32x8 *)to = to_floats(spread<1>(both, 0, 4), !Format::native);
        *(f32x8 *)(to + 8) = to_floats(spread<1>(both, 8, 12), !Format::native);
    }
    /* 32 samples. */
    static __forceinline__ void encode(const float *from, unsigned char *to)
    {
        auto part = [=](int i) JITSVC_INLINED { return to_levels(from + 8 * i, !Format::native); };
        i8x32 packed = pack(part(0), part(1), part(2), part(3));
        *(i32x8 *)to = __builtin_ia32_permvarsi256((i32x8)packed, i32x8{0, 4, 1, 5, 2, 6, 3, 7});
    }
    /* 8 pixels. Each half of the register gets four of them: the upper one the run's last bytes. */
    static __forceinline__ void decode(const unsigned char *from, tile &t, long at)
    {
        constexpr int upper = channels > 2 ? 8 * channels - 16 : 0;
        i32x8 both = channels > 1 ? halves(from, upper) : (i32x8)(i64x4{} + *(const i64 *)from);
        auto plane = [=](int c, bool scaled) JITSVC_INLINED {
            return to_floats(spread<channels>(both, c, 4 * channels - upper + c), scaled);
        };
        f32x8 x = plane(place(0), !Format::native);
        *(f32x8 *)(t.x + at) = x;
        *(f32x8 *)(t.y + at) = channels > 2 ? plane(1, !Format::native) : x;
        *(f32x8 *)(t.z + at) = channels > 2 ? plane(place(2), !Format::native) : x;
        *(f32x8 *)(t.w + at) = channels % 2 == 0 ? plane(channels - 1, true) : f32x8{} + 1;
    }
    /* 8 pixels. */
    static __forceinline__ void encode(const tile &t, long at, unsigned char *to)
    {
        auto colour = [&](int c) JITSVC_INLINED {
            return to_levels((c == 0 ? t.x : c == 1 ? t.y : t.z) + at, !Format::native);
        };
        i32x8 alpha = channels % 2 == 0 ? to_levels(t.w + at, true) : i32x8{};
        i8x32 planes = channels > 2 ? pack(colour(place(0)), colour(1), colour(place(2)), alpha)
                                    : pack(colour(0), alpha, alpha, alpha);
        constexpr auto from = [](int i) { return (char)((i % channels * 4 + i / channels) % 16); };
#define JITSVC_FOUR(i) from(i), from(i + 1), from(i + 2), from(i + 3)
#define JITSVC_HALF JITSVC_FOUR(0), JITSVC_FOUR(4), JITSVC_FOUR(8), JITSVC_FOUR(12)
        constexpr i8x32 interleave = {JITSVC_HALF, JITSVC_HALF};
#undef JITSVC_HALF
#undef JITSVC_FOUR
        constexpr auto word = [](int i) { return (i < channels ? i : i - channels + 4) % 8; };
        constexpr i32x8 join = {0, word(1), word(2), word(3), word(4), word(5), word(6), word(7)};
        i64x4 pixels = (i64x4)__builtin_ia32_permvarsi256(
            (i32x8)__builtin_ia32_pshufb256(planes, interleave), join);
        for (int i = 0; i < channels; i++)
            *(i64 *)(to + 8 * i) = pixels[i];
    }

  private:
    /* Where a colour is in a stored pixel. */
    static constexpr int place(int colour)
    {
        return Format::bgr && channels > 2 ? 2 - colour : colour;
    }
    static __forceinline__ i32x8 halves(const unsigned char *from, int upper)
    {
        i32x8 low = __builtin_ia32_vinsertf128_si256(i32x8{}, *(const i32x4 *)from, 0);
        return __builtin_ia32_vinsertf128_si256(low, *(const i32x4 *)(from + upper), 1);
    }
    /* Widens four bytes of each half, `Step` apart, from byte `low` of one and `high` of the other.
     */
    template <int Step>
    static __forceinline__ i32x8 spread(i32x8 both, int low, int high)
    {
        i32x8 picks = i32x8{low, low, low, low, high, high, high, high} +
                      Step * i32x8{0, 1, 2, 3, 0, 1, 2, 3};
        return (i32x8)__builtin_ia32_pshufb256((i8x32)both, (i8x32)(picks | (int)0x80808000));
    }
    static __forceinline__ f32x8 to_floats(i32x8 levels, bool scaled)
    {
        f32x8 v = __builtin_convertvector(levels, f32x8);
        return scaled ? v * 3 * (1.0f / 765) : v;
    }
    /* NaN passes the minimum and converts to the least integer, which packs to 0. */
    static __forceinline__ i32x8 to_levels(const float *from, bool scaled)
    {
        f32x8 v = *(const f32x8 *)from;
        return __builtin_ia32_cvtps2dq256(
            __builtin_ia32_minps256(f32x8{} + 255, scaled ? v * 255 : v));
    }
    /* Each half gets four bytes from each argument. */
    static __forceinline__ i8x32 pack(i32x8 a, i32x8 b, i32x8 c, i32x8 d)
    {
        return __builtin_ia32_packuswb256(__builtin_ia32_packssdw256(a, b),
                                          __builtin_ia32_packssdw256(c, d));
    }
};

#else

template <class Format>
constexpr bool handles = false;

#endif

} // namespace jitsvc::avx2
