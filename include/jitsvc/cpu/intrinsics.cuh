/* CUDA's scalar intrinsics. Those that trade accuracy for speed on a GPU are accurate here, but for
 * __powf. */
#pragma once
#include "jitsvc/cpu/math.cuh"

namespace jitsvc::cpu
{

/* Named as the intrinsics' suffixes: nearest, towards zero, up and down. */
enum rounding { rn, rz, ru, rd };

/* Rounds `value + rest`, of which `rest` is too small for `value` to hold. */
template <rounding Mode, class Real>
Real narrow(long double value, double rest = 0)
{
    Real nearest = (Real)value;
    long double excess = nearest == value ? -rest : nearest - value;
    bool upwards = Mode == ru || (Mode == rz && value < 0);
    if (Mode == rn || !(upwards ? excess < 0 : excess > 0))
        return nearest;
    return nextafter(nearest, (Real)(upwards ? INFINITY : -INFINITY));
}

template <rounding Mode>
float narrow_sum(double a, double b)
{
    double sum = a + b, from_b = sum - a;
    return narrow<Mode, float>(sum, (a - (sum - from_b)) + (b - from_b));
}

/* Saturates as a GPU does, where a cast would be undefined. */
template <rounding Mode, class Integer, class Real>
__forceinline__ Integer to_integer(Real x)
{
    constexpr bool is_signed = (Integer)-1 < 0;
    constexpr Integer highest = (Integer)(~0ull >> (64 - 8 * sizeof(Integer) + is_signed));
    constexpr Integer lowest = is_signed ? -highest - 1 : 0;
    constexpr Integer nan = sizeof(Real) == 4 && sizeof(Integer) == 4
                                ? 0
                                : (Integer)(1ull << (8 * sizeof(Integer) - 1));
    Real whole = Mode == rn ? rint(x) : Mode == rz ? trunc(x) : Mode == ru ? ceil(x) : floor(x);
    Integer inside = (Integer)greater(whole, (Real)lowest);
    return x != x ? nan : whole >= (Real)highest ? highest : inside;
}

/* a * b + c, fused where that is an instruction. */
__forceinline__ float quick_mad(float a, float b, float c)
{
#if defined(__FMA__) || defined(__ARM_FEATURE_FMA)
    return __builtin_fmaf(a, b, c);
#else
    return a * b + c;
#endif
}

/* Splits off the exponent, which leaves sqrt(1/2)..sqrt(2) to a fit of atanh. Special values only
 * replace the exponent, so the long chain of arithmetic does not wait for them. */
__forceinline__ float quick_log2(float x)
{
    constexpr unsigned root_half = 0x3f3504f3, fraction = 0x7fffff;
    int bits = __builtin_bit_cast(int, x);
    unsigned denormal_bits = __builtin_bit_cast(unsigned, (float)bits) - (149 << 23);
    int offset = (bits > (int)fraction ? bits : denormal_bits) - root_half;
    float rest = __builtin_bit_cast(float, (offset & fraction) + root_half);
    float exponent = x < INFINITY ? (float)(offset >> 23) : x;
    exponent = x < 0 ? NAN : x == 0 ? -INFINITY : exponent;
    float t = (rest - 1) / (rest + 1), tt = t * t;
    float fit = quick_mad(tt, quick_mad(tt, 0.598973954f, 0.961470807f), 2.88539129f);
    return quick_mad(t, fit, exponent);
}

/* A fit of 2^f for f in -1/2..1/2, scaled. Below about 2^-126 the result is 0. */
__forceinline__ float quick_exp2(float x)
{
    x = x < -127 ? -127 : x;
    x = x > 128 ? 128 : x;
    float shifted = x + (0x1.8p23f + 127), f = x - (shifted - (0x1.8p23f + 127));
    float fit = quick_mad(f, quick_mad(f, 0.00132186773f, 0.00967170722f), 0.0555089306f);
    fit = quick_mad(f, quick_mad(f, quick_mad(f, fit, 0.240222379f), 0.693146856f), 1);
    return fit * __builtin_bit_cast(float, __builtin_bit_cast(unsigned, shifted) << 23);
}

} // namespace jitsvc::cpu

JITSVC_RETURNS(float __saturatef(float x), fminf(fmaxf(x, 0.0f), 1.0f))
JITSVC_RETURNS(float __fdividef(float x, float y), x / y)
JITSVC_RETURNS(float __expf(float x), expf(x))
JITSVC_RETURNS(float __exp10f(float x), exp10f(x))
JITSVC_RETURNS(float __logf(float x), logf(x))
JITSVC_RETURNS(float __log2f(float x), log2f(x))
JITSVC_RETURNS(float __log10f(float x), log10f(x))
/* CUDA's own definition, and about as accurate: libmvec's powf takes several times as long. */
JITSVC_RETURNS(float __powf(float x, float y),
               jitsvc::cpu::quick_exp2(y *jitsvc::cpu::quick_log2(x)))
JITSVC_RETURNS(float __sinf(float x), sinf(x))
JITSVC_RETURNS(float __cosf(float x), cosf(x))
JITSVC_RETURNS(float __tanf(float x), tanf(x))
JITSVC_RETURNS(void __sincosf(float x, float *sine, float *cosine), sincosf(x, sine, cosine))
JITSVC_RETURNS(float __frsqrt_rn(float x), (float)(1 / sqrt((double)x)))

#define JITSVC_NEAREST(letter, Real, f)                                                            \
    JITSVC_RETURNS(Real __##letter##add_rn(Real x, Real y), x + y)                                 \
    JITSVC_RETURNS(Real __##letter##sub_rn(Real x, Real y), x - y)                                 \
    JITSVC_RETURNS(Real __##letter##mul_rn(Real x, Real y), (x * y))                               \
    JITSVC_RETURNS(Real __##letter##div_rn(Real x, Real y), x / y)                                 \
    JITSVC_RETURNS(Real __##letter##rcp_rn(Real x), 1 / x)                                         \
    JITSVC_RETURNS(Real __##letter##sqrt_rn(Real x), sqrt(x))                                      \
    JITSVC_RETURNS(Real __fma##f##_rn(Real x, Real y, Real z), fma(x, y, z))
JITSVC_NEAREST(f, float, f)
JITSVC_NEAREST(d, double, )

#define JITSVC_NARROW(mode, Real, ...) jitsvc::cpu::narrow<jitsvc::cpu::mode, Real>(__VA_ARGS__)
#define JITSVC_DIRECTED(mode)                                                                      \
    JITSVC_RETURNS(float __fmaf_##mode(float x, float y, float z),                                 \
                   jitsvc::cpu::narrow_sum<jitsvc::cpu::mode>((double)x * y, z))                   \
    JITSVC_RETURNS(float __fadd_##mode(float x, float y), __fmaf_##mode(x, 1, y))                  \
    JITSVC_RETURNS(float __fsub_##mode(float x, float y), __fmaf_##mode(x, 1, -y))                 \
    JITSVC_RETURNS(float __fmul_##mode(float x, float y), __fmaf_##mode(x, y, -0.0f))              \
    JITSVC_RETURNS(float __fdiv_##mode(float x, float y),                                          \
                   JITSVC_NARROW(mode, float, (double)x / y))                                      \
    JITSVC_RETURNS(float __frcp_##mode(float x), __fdiv_##mode(1, x))                              \
    JITSVC_RETURNS(float __fsqrt_##mode(float x), JITSVC_NARROW(mode, float, sqrt((double)x)))
JITSVC_DIRECTED(rz)
JITSVC_DIRECTED(ru)
JITSVC_DIRECTED(rd)

#define JITSVC_TO_REAL(name, From, Real)                                                           \
    JITSVC_RETURNS(Real __##name##2##Real##_rn(From x), (Real)x)                                   \
    JITSVC_RETURNS(Real __##name##2##Real##_rz(From x), JITSVC_NARROW(rz, Real, x))                \
    JITSVC_RETURNS(Real __##name##2##Real##_ru(From x), JITSVC_NARROW(ru, Real, x))                \
    JITSVC_RETURNS(Real __##name##2##Real##_rd(From x), JITSVC_NARROW(rd, Real, x))
#define JITSVC_TO_INTEGER(name, Integer, Real, mode)                                               \
    JITSVC_RETURNS(Integer __##Real##2##name##_##mode(Real x),                                     \
                   jitsvc::cpu::to_integer<jitsvc::cpu::mode, Integer>(x))
#define JITSVC_CONVERSIONS(name, Integer, Real)                                                    \
    JITSVC_TO_REAL(name, Integer, Real)                                                            \
    JITSVC_TO_INTEGER(name, Integer, Real, rn)                                                     \
    JITSVC_TO_INTEGER(name, Integer, Real, rz)                                                     \
    JITSVC_TO_INTEGER(name, Integer, Real, ru)                                                     \
    JITSVC_TO_INTEGER(name, Integer, Real, rd)
JITSVC_CONVERSIONS(int, int, float)
JITSVC_CONVERSIONS(uint, unsigned, float)
JITSVC_CONVERSIONS(ll, long long, float)
JITSVC_CONVERSIONS(ull, unsigned long long, float)
JITSVC_CONVERSIONS(int, int, double)
JITSVC_CONVERSIONS(uint, unsigned, double)
JITSVC_CONVERSIONS(ll, long long, double)
JITSVC_CONVERSIONS(ull, unsigned long long, double)
JITSVC_TO_REAL(double, double, float)

JITSVC_RETURNS(int __float_as_int(float x), __builtin_bit_cast(int, x))
JITSVC_RETURNS(unsigned __float_as_uint(float x), __builtin_bit_cast(unsigned, x))
JITSVC_RETURNS(float __int_as_float(int x), __builtin_bit_cast(float, x))
JITSVC_RETURNS(float __uint_as_float(unsigned x), __builtin_bit_cast(float, x))
JITSVC_RETURNS(long long __double_as_longlong(double x), __builtin_bit_cast(long long, x))
JITSVC_RETURNS(double __longlong_as_double(long long x), __builtin_bit_cast(double, x))
JITSVC_RETURNS(int __double2hiint(double x), (int)(__double_as_longlong(x) >> 32))
JITSVC_RETURNS(int __double2loint(double x), (int)__double_as_longlong(x))
JITSVC_RETURNS(double __hiloint2double(int high, int low),
               __longlong_as_double((long long)high << 32 | (unsigned)low))

JITSVC_RETURNS(int __popc(unsigned x), __builtin_popcount(x))
JITSVC_RETURNS(int __popcll(unsigned long long x), __builtin_popcountll(x))
JITSVC_RETURNS(int __clz(int x), x ? __builtin_clz(x) : 32)
JITSVC_RETURNS(int __clzll(long long x), x ? __builtin_clzll(x) : 64)
JITSVC_RETURNS(int __ffs(int x), __builtin_ffs(x))
JITSVC_RETURNS(int __ffsll(long long x), __builtin_ffsll(x))
JITSVC_RETURNS(unsigned __umul24(unsigned x, unsigned y), (x & 0xffffff) * (y & 0xffffff))
JITSVC_RETURNS(int __mul24(int x, int y), (int)((long long)(x << 8 >> 8) * (y << 8 >> 8)))
JITSVC_RETURNS(int __mulhi(int x, int y), (int)((long long)x *y >> 32))
JITSVC_RETURNS(unsigned __umulhi(unsigned x, unsigned y), (unsigned)((uint64_t)x *y >> 32))
JITSVC_RETURNS(long long __mul64hi(long long x, long long y), (long long)((__int128)x *y >> 64))
JITSVC_RETURNS(unsigned long long __umul64hi(unsigned long long x, unsigned long long y),
               (unsigned long long)((unsigned __int128)x *y >> 64))
JITSVC_RETURNS(int __hadd(int x, int y), (int)(((long long)x + y) >> 1))
JITSVC_RETURNS(int __rhadd(int x, int y), (int)(((long long)x + y + 1) >> 1))
JITSVC_RETURNS(unsigned __uhadd(unsigned x, unsigned y), (unsigned)(((uint64_t)x + y) >> 1))
JITSVC_RETURNS(unsigned __urhadd(unsigned x, unsigned y), (unsigned)(((uint64_t)x + y + 1) >> 1))
JITSVC_RETURNS(unsigned __sad(int x, int y, unsigned z), (unsigned)max(x, y) - min(x, y) + z)
JITSVC_RETURNS(unsigned __usad(unsigned x, unsigned y, unsigned z), max(x, y) - min(x, y) + z)
JITSVC_RETURNS(unsigned __funnelshift_lc(unsigned low, unsigned high, unsigned shift),
               (unsigned)(((uint64_t)high << 32 | low) << min(shift, 32u) >> 32))
JITSVC_RETURNS(unsigned __funnelshift_rc(unsigned low, unsigned high, unsigned shift),
               (unsigned)(((uint64_t)high << 32 | low) >> min(shift, 32u)))
JITSVC_RETURNS(unsigned __funnelshift_l(unsigned low, unsigned high, unsigned shift),
               __funnelshift_lc(low, high, shift & 31))
JITSVC_RETURNS(unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift),
               __funnelshift_rc(low, high, shift & 31))

__forceinline__ unsigned __brev(unsigned x)
{
    x = (x & 0x55555555) << 1 | (x >> 1 & 0x55555555);
    x = (x & 0x33333333) << 2 | (x >> 2 & 0x33333333);
    return __builtin_bswap32((x & 0x0f0f0f0f) << 4 | (x >> 4 & 0x0f0f0f0f));
}

JITSVC_RETURNS(unsigned long long __brevll(unsigned long long x),
               (unsigned long long)__brev((unsigned)x) << 32 | __brev((unsigned)(x >> 32)))

__forceinline__ unsigned __byte_perm(unsigned low, unsigned high, unsigned selector)
{
    unsigned long long bytes = (unsigned long long)high << 32 | low;
    unsigned result = 0;
    for (int i = 0; i < 4; i++)
        result |= (unsigned)(bytes >> 8 * (selector >> 4 * i & 7) & 255) << 8 * i;
    return result;
}

/* The place of the `offset`th set bit from `base`, downwards if that is negative. */
__forceinline__ unsigned __fns(unsigned mask, unsigned base, int offset)
{
    if (offset == 0)
        return mask >> base & 1 ? base : ~0u;
    int step = offset > 0 ? 1 : -1;
    for (; base < 32; base += step)
        if (mask >> base & 1 && (offset -= step) == 0)
            return base;
    return ~0u;
}

/* Loads and stores with a hint for the GPU's caches. */
#define JITSVC_LOAD(name)                                                                          \
    template <class T>                                                                             \
    JITSVC_RETURNS(T name(const T *from), *from)
#define JITSVC_STORE(name)                                                                         \
    template <class T>                                                                             \
    JITSVC_RETURNS(void name(T *to, jitsvc::cpu::given<T> value), void(*to = value))
JITSVC_LOAD(__ldg)
JITSVC_LOAD(__ldca)
JITSVC_LOAD(__ldcg)
JITSVC_LOAD(__ldcs)
JITSVC_LOAD(__ldcv)
JITSVC_LOAD(__ldlu)
JITSVC_STORE(__stcg)
JITSVC_STORE(__stcs)
JITSVC_STORE(__stwb)
JITSVC_STORE(__stwt)
