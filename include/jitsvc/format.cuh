/* Stored samples to floats and back. Integers give exactly v / 255 or v / 65535, and both back ends
 * round alike. A GPU divides and converts slowly, so it does neither. */
#pragma once
#include "jitsvc/word.cuh"

namespace jitsvc
{

template <class To, class From>
__device__ __forceinline__ To bits_as(From from)
{
    union {
        From from;
        To to;
    } both = {from};
    return both.to;
}

/* Between 2^23 and 2^24 a float's low bits are a whole number. */
constexpr float whole_base = 0x1p23f;
constexpr unsigned whole_base_bits = 0x4B000000;

__device__ __forceinline__ float level_to_float(unsigned level)
{
#if JITSVC_CUDA
    return __fsub_rn(__uint_as_float(level | whole_base_bits), whole_base);
#else
    return (float)(int)level;
#endif
}

/* Byte number `place` of `bytes`, over 255. In binary that is the byte repeated for ever, which
 * always rounds up to 24 bits; four repeats, rounded up, give the same. */
__device__ __forceinline__ float over_255(unsigned bytes, int place = 0)
{
#if JITSVC_CUDA
    constexpr float twice = 0x1.0001p-16f;
    unsigned doubled = __byte_perm(bytes, whole_base_bits, 0x7400 + 0x11 * place);
    return __fmaf_ru(__uint_as_float(doubled), twice, -whole_base * twice);
#else
    /* The error in 1 / 765, unlike that in 1 / 255, is too small to change any result. */
    return (float)(int)((bytes >> 8 * place & 0xff) * 3) * (1.0f / 765);
#endif
}

/* 1 / 65535 is 2^-16 + 2^-32 + 2^-48 + ..., and its first term multiplies exactly. */
__device__ __forceinline__ float over_65535(unsigned level)
{
    float v = level_to_float(level), rest = v * 0x1.0001p-32f;
#if JITSVC_CUDA
    return __fmaf_rn(v, 0x1p-16f, rest);
#else
    return v * 0x1p-16f + rest;
#endif
}

/* Clamps to 0..top and rounds to nearest, ties to even; NaN gives 0. Only the result's low 16 bits
 * count. With `Scaled`, 1 stands for `top`. */
template <bool Scaled>
__device__ __forceinline__ unsigned float_to_level(float v, float top)
{
#if JITSVC_CUDA
    v = Scaled ? __fmul_rn(__saturatef(v), top) : fminf(fmaxf(v, 0.0f), top);
    return __float_as_uint(__fadd_rn(v, whole_base));
#else
    /* The form of this that GCC vectorises best. */
    v = (Scaled ? v * top : v) + whole_base;
    return min(bits_as<int>(v) & -(int)(v > whole_base), bits_as<int>(top + whole_base));
#endif
}

/* How pixels are stored. `Native` keeps integer colours as counts; alpha is always 0..1. */
template <class T, int Channels, bool Native, bool Bgr>
struct format {
    using sample = T;
    static constexpr int channels = Channels, pixel_bytes = Channels * sizeof(T);
    static constexpr bool integer = !same<T, float>, native = Native, bgr = Bgr;
    static constexpr float maximum = sizeof(T) == 1 ? 255.0f : 65535.0f;

    template <bool Scaled>
    static __device__ __forceinline__ float to_float(T v)
    {
        if constexpr (!integer)
            return v;
        else if constexpr (!Scaled)
            return level_to_float(v);
        else
            return sizeof(T) == 1 ? over_255(v) : over_65535(v);
    }
    /* An `Out` wider than a sample has junk in its high bits. */
    template <bool Scaled, class Out = T>
    static __device__ __forceinline__ Out from_float(float v)
    {
        if constexpr (integer)
            return (Out)float_to_level<Scaled>(v, maximum);
        else
            return bits_as<Out>(v);
    }
    /* sample(c, scaled) is to give stored channel c as to_float<scaled>() would. */
    template <class Sample>
    static __device__ __forceinline__ float4 gather(const Sample &sample)
    {
        float4 p;
        p.x = sample(Bgr && Channels > 2 ? 2 : 0, !Native);
        p.y = Channels > 2 ? sample(1, !Native) : p.x;
        p.z = Channels > 2 ? sample(Bgr ? 0 : 2, !Native) : p.x;
        p.w = Channels % 2 == 0 ? sample(Channels - 1, true) : 1.0f;
        return p;
    }
    static __device__ __forceinline__ float4 decode(const T *s)
    {
        return gather([s](int c, bool scaled) __attribute__((always_inline)) {
            return scaled ? to_float<true>(s[c]) : to_float<false>(s[c]);
        });
    }
    template <class Out>
    static __device__ __forceinline__ void encode(float4 p, Out *s)
    {
        s[Bgr && Channels > 2 ? 2 : 0] = from_float<!Native, Out>(p.x);
        if constexpr (Channels > 2) {
            s[1] = from_float<!Native, Out>(p.y);
            s[Bgr ? 0 : 2] = from_float<!Native, Out>(p.z);
        }
        if constexpr (Channels % 2 == 0)
            s[Channels - 1] = from_float<true, Out>(p.w);
    }
    /* Whether a colour is more than a level outside what can be stored. */
    static __device__ __forceinline__ bool clips(float4 p)
    {
        constexpr float level = Native ? 1.0f : 1.0f / maximum, top = Native ? maximum : 1.0f;
        float low = Channels > 2 ? fminf(p.x, fminf(p.y, p.z)) : p.x;
        float high = Channels > 2 ? fmaxf(p.x, fmaxf(p.y, p.z)) : p.x;
        return integer && (low < -level || high > top + level);
    }
};

/* decode() and encode() of this go between a pixel and just the channels that it has. */
template <int Channels>
using floats = format<float, Channels, false, false>;

} // namespace jitsvc
