/* CUDA's maths library, in forms that let a loop over pixels vectorise. */
#pragma once
#include "jitsvc/cpu/language.cuh"

/* JITSVC_LIBMVEC is the minor version of glibc, where that has vector forms of libm. */
#if JITSVC_LIBMVEC >= 22
#define JITSVC_SIMD __attribute__((simd("notinbranch")))
#else
#define JITSVC_SIMD
#endif
#if JITSVC_LIBMVEC >= 35
#define JITSVC_LATER_SIMD JITSVC_SIMD
#else
#define JITSVC_LATER_SIMD
#endif

/* Given name() and namef(), these add C++'s overloads: float stays float, and the rest is double.
 */
#define JITSVC_OVERLOAD_1(name)                                                                    \
    JITSVC_RETURNS(auto name(float x), name##f(x))                                                 \
    JITSVC_RETURNS(auto name(jitsvc::cpu::number auto x), name((double)x))
#define JITSVC_OVERLOAD_2(name)                                                                    \
    JITSVC_RETURNS(float name(float x, float y), name##f(x, y))                                    \
    JITSVC_RETURNS(double name(jitsvc::cpu::number auto x, jitsvc::cpu::number auto y),            \
                   name((double)x, (double)y))

#define JITSVC_LIBM_1(name, attributes)                                                            \
    extern "C" attributes float name##f(float) noexcept;                                           \
    extern "C" attributes double name(double) noexcept;                                            \
    JITSVC_OVERLOAD_1(name)
#define JITSVC_LIBM_2(name, attributes)                                                            \
    extern "C" attributes float name##f(float, float) noexcept;                                    \
    extern "C" attributes double name(double, double) noexcept;                                    \
    JITSVC_OVERLOAD_2(name)
#define JITSVC_LIBM_TO_INTEGER(name, Integer)                                                      \
    extern "C" Integer name##f(float) noexcept;                                                    \
    extern "C" Integer name(double) noexcept;                                                      \
    JITSVC_OVERLOAD_1(name)
/* `parameters` is a macro that gives them, in brackets, for float or double. */
#define JITSVC_LIBM(name, parameters, ...)                                                         \
    extern "C" float name##f parameters(float) noexcept;                                           \
    extern "C" double name parameters(double) noexcept;                                            \
    JITSVC_RETURNS(float name parameters(float), name##f(__VA_ARGS__))
#define JITSVC_THREE(Real) (Real x, Real y, Real z)
#define JITSVC_WITH_INT(Real) (Real x, int n)
#define JITSVC_AFTER_INT(Real) (int n, Real x)
#define JITSVC_GIVES_INT(Real) (Real x, int *n)
#define JITSVC_GIVES_REAL(Real) (Real x, Real * y)
#define JITSVC_TWO_GIVE_INT(Real) (Real x, Real y, int *n)

/* Functions that libm lacks, or has only in a form that is slow or does not vectorise. */
#define JITSVC_FORMULA_1(name, ...)                                                                \
    JITSVC_RETURNS(float name##f(float x), __VA_ARGS__)                                            \
    JITSVC_RETURNS(double name(double x), __VA_ARGS__)                                             \
    JITSVC_OVERLOAD_1(name)
#define JITSVC_FORMULA_2(name, ...)                                                                \
    JITSVC_RETURNS(float name##f(float x, float y), __VA_ARGS__)                                   \
    JITSVC_RETURNS(double name(double x, double y), __VA_ARGS__)                                   \
    JITSVC_OVERLOAD_2(name)

JITSVC_LIBM_1(cos, JITSVC_SIMD)
JITSVC_LIBM_1(exp, JITSVC_SIMD)
JITSVC_LIBM_1(log, JITSVC_SIMD)
JITSVC_LIBM_1(sin, JITSVC_SIMD)
JITSVC_LIBM_2(pow, JITSVC_SIMD)
JITSVC_LIBM_1(acos, JITSVC_LATER_SIMD)
JITSVC_LIBM_1(acosh, JITSVC_LATER_SIMD)
JITSVC_LIBM_1(asin, JITSVC_LATER_SIMD)
JITSVC_LIBM_1(asinh, JITSVC_LATER_SIMD)
JITSVC_LIBM_1(atan, JITSVC_LATER_SIMD)
JITSVC_LIBM_1(atanh, JITSVC_LATER_SIMD)
JITSVC_LIBM_1(cbrt, JITSVC_LATER_SIMD)
JITSVC_LIBM_1(cosh, JITSVC_LATER_SIMD)
JITSVC_LIBM_1(erf, JITSVC_LATER_SIMD)
JITSVC_LIBM_1(erfc, JITSVC_LATER_SIMD)
JITSVC_LIBM_1(exp10, JITSVC_LATER_SIMD __attribute__((const)))
JITSVC_LIBM_1(exp2, JITSVC_LATER_SIMD)
JITSVC_LIBM_1(expm1, JITSVC_LATER_SIMD)
JITSVC_LIBM_1(log10, JITSVC_LATER_SIMD)
JITSVC_LIBM_1(log1p, JITSVC_LATER_SIMD)
JITSVC_LIBM_1(log2, JITSVC_LATER_SIMD)
JITSVC_LIBM_1(sinh, JITSVC_LATER_SIMD)
JITSVC_LIBM_1(tan, JITSVC_LATER_SIMD)
JITSVC_LIBM_1(tanh, JITSVC_LATER_SIMD)
JITSVC_LIBM_2(atan2, JITSVC_LATER_SIMD)
JITSVC_LIBM_2(hypot, JITSVC_LATER_SIMD)
JITSVC_LIBM_1(ceil, )
JITSVC_LIBM_1(fabs, )
JITSVC_LIBM_1(floor, )
JITSVC_LIBM_1(j0, )
JITSVC_LIBM_1(j1, )
JITSVC_LIBM_1(lgamma, )
JITSVC_LIBM_1(logb, )
JITSVC_LIBM_1(rint, )
JITSVC_LIBM_1(sqrt, )
JITSVC_LIBM_1(tgamma, )
JITSVC_LIBM_1(trunc, )
JITSVC_LIBM_1(y0, )
JITSVC_LIBM_1(y1, )
JITSVC_LIBM_2(copysign, )
JITSVC_LIBM_2(fdim, )
JITSVC_LIBM_2(fmod, )
JITSVC_LIBM_2(nextafter, )
JITSVC_LIBM_2(remainder, )
JITSVC_LIBM_TO_INTEGER(ilogb, int)
JITSVC_LIBM_TO_INTEGER(llrint, long long)
JITSVC_LIBM_TO_INTEGER(llround, long long)
JITSVC_LIBM_TO_INTEGER(lrint, long)
JITSVC_LIBM_TO_INTEGER(lround, long)
JITSVC_LIBM(fma, JITSVC_THREE, x, y, z)
JITSVC_LIBM(frexp, JITSVC_GIVES_INT, x, n)
JITSVC_LIBM(jn, JITSVC_AFTER_INT, n, x)
JITSVC_LIBM(ldexp, JITSVC_WITH_INT, x, n)
JITSVC_LIBM(modf, JITSVC_GIVES_REAL, x, y)
JITSVC_LIBM(remquo, JITSVC_TWO_GIVE_INT, x, y, n)
JITSVC_LIBM(scalbn, JITSVC_WITH_INT, x, n)
JITSVC_LIBM(yn, JITSVC_AFTER_INT, n, x)

JITSVC_RETURNS(float pow(float x, int y), powf(x, (float)y))
JITSVC_RETURNS(float nanf(const char *), NAN)
JITSVC_RETURNS(double nan(const char *), NAN)
JITSVC_RETURNS(bool isnan(jitsvc::cpu::number auto x), x != x)
JITSVC_RETURNS(bool isinf(jitsvc::cpu::number auto x), fabs(x) == INFINITY)
JITSVC_RETURNS(bool isfinite(jitsvc::cpu::number auto x), fabs(x) < INFINITY)
JITSVC_RETURNS(bool signbit(jitsvc::cpu::number auto x), copysign(1.0f, x) < 0)

namespace jitsvc::cpu
{

/* With a constant `y`, each of these is one instruction. */
template <class Real>
__forceinline__ Real lesser(Real x, Real y)
{
    Real least = x < y ? x : y;
    return y != y ? x : least;
}

template <class Real>
__forceinline__ Real greater(Real x, Real y)
{
    Real most = x > y ? x : y;
    return y != y ? x : most;
}

/* Adding exactly a half would take the number just below a half up to 1. */
template <class Real>
constexpr Real almost_half = sizeof(Real) == 4 ? 0x1.fffffep-2 : 0x1.fffffffffffffp-2;

/* Folds the angle into -1/2..1/2 first, so that whole numbers give exactly zero. */
template <class Real>
__forceinline__ Real sin_pi(Real x)
{
    Real turn = x - 2 * rint(x / 2);
    return sin((Real)M_PI * (fabs(turn) > (Real)0.5 ? copysign((Real)1, turn) - turn : turn));
}

/* Bisection: slow, but right to the last digit far into the tails. */
template <class Rising>
double solve(Rising function, double target)
{
    double low = -28, high = 28;
    for (double middle = 0; middle != low && middle != high; middle = (low + high) / 2) {
        double value = function(middle);
        if (value == target)
            return middle;
        (value < target ? low : high) = middle;
    }
    return low;
}

template <class Real>
Real erf_inverse(Real y)
{
    if (!(fabs(y) < 1))
        return fabs(y) == 1 ? y * INFINITY : NAN;
    return (Real)solve([](double x) { return erf(x); }, y);
}

template <class Real>
Real erfc_inverse(Real y)
{
    if (!(y > 0 && y < 2))
        return y == 0 || y == 2 ? (1 - y) * INFINITY : NAN;
    return (Real)solve([](double x) { return -erfc(x); }, -y);
}

} // namespace jitsvc::cpu

JITSVC_FORMULA_2(fmin, jitsvc::cpu::lesser(x, y))
JITSVC_FORMULA_2(fmax, jitsvc::cpu::greater(x, y))
JITSVC_FORMULA_1(round, trunc(x + copysign(jitsvc::cpu::almost_half<decltype(x)>, x)))
JITSVC_FORMULA_1(nearbyint, rint(x))
JITSVC_FORMULA_1(rsqrt, 1 / sqrt(x))
JITSVC_FORMULA_1(rcbrt, 1 / cbrt(x))
JITSVC_FORMULA_2(rhypot, 1 / hypot(x, y))
JITSVC_FORMULA_1(sinpi, jitsvc::cpu::sin_pi(x))
JITSVC_FORMULA_1(cospi, jitsvc::cpu::sin_pi(0.5f - fabs(x - 2 * rint(x / 2))))
JITSVC_FORMULA_1(erfinv, jitsvc::cpu::erf_inverse(x))
JITSVC_FORMULA_1(erfcinv, jitsvc::cpu::erfc_inverse(x))
JITSVC_FORMULA_1(normcdf, erfc(-M_SQRT1_2 *x) / 2)
JITSVC_FORMULA_1(normcdfinv, -M_SQRT2 *jitsvc::cpu::erfc_inverse(2.0 * x))
JITSVC_RETURNS(float fdividef(float x, float y), x / y)

#define JITSVC_FORMULAS(Real, f)                                                                   \
    JITSVC_RETURNS(Real norm3d##f(Real x, Real y, Real z), hypot(hypot(x, y), z))                  \
    JITSVC_RETURNS(Real norm4d##f(Real x, Real y, Real z, Real w), hypot(norm3d##f(x, y, z), w))   \
    JITSVC_RETURNS(Real rnorm3d##f(Real x, Real y, Real z), 1 / norm3d##f(x, y, z))                \
    JITSVC_RETURNS(Real rnorm4d##f(Real x, Real y, Real z, Real w), 1 / norm4d##f(x, y, z, w))     \
    JITSVC_RETURNS(void sincos##f(Real x, Real *sine, Real *cosine),                               \
                   void((*sine = sin(x), *cosine = cos(x))))                                       \
    JITSVC_RETURNS(void sincospi##f(Real x, Real *sine, Real *cosine),                             \
                   void((*sine = sinpi(x), *cosine = cospi(x))))
JITSVC_FORMULAS(float, f)
JITSVC_FORMULAS(double, )
JITSVC_RETURNS(void sincos(float x, float *sine, float *cosine), sincosf(x, sine, cosine))
JITSVC_RETURNS(void sincospi(float x, float *sine, float *cosine), sincospif(x, sine, cosine))

/* Exactly CUDA's overloads, so that mixed arguments convert as they do there. */
#define JITSVC_ORDER(prefix, Result, A, B)                                                         \
    JITSVC_RETURNS(Result prefix##min(A a, B b), (Result)a < (Result)b ? a : b)                    \
    JITSVC_RETURNS(Result prefix##max(A a, B b), (Result)a > (Result)b ? a : b)
#define JITSVC_INTEGER_ORDER(T)                                                                    \
    JITSVC_ORDER(, T, T, T)                                                                        \
    JITSVC_ORDER(, unsigned T, unsigned T, unsigned T)                                             \
    JITSVC_ORDER(, unsigned T, T, unsigned T)                                                      \
    JITSVC_ORDER(, unsigned T, unsigned T, T)                                                      \
    JITSVC_RETURNS(T abs(T x), x < 0 ? -x : x)
#define JITSVC_REAL_ORDER(Result, A, B)                                                            \
    JITSVC_RETURNS(Result min(A a, B b), fmin((Result)a, (Result)b))                               \
    JITSVC_RETURNS(Result max(A a, B b), fmax((Result)a, (Result)b))
JITSVC_INTEGER_ORDER(int)
JITSVC_INTEGER_ORDER(long)
JITSVC_INTEGER_ORDER(long long)
JITSVC_ORDER(u, unsigned, unsigned, unsigned)
JITSVC_ORDER(ll, long long, long long, long long)
JITSVC_ORDER(ull, unsigned long long, unsigned long long, unsigned long long)
JITSVC_REAL_ORDER(float, float, float)
JITSVC_REAL_ORDER(double, double, double)
JITSVC_REAL_ORDER(double, float, double)
JITSVC_REAL_ORDER(double, double, float)
JITSVC_RETURNS(float abs(float x), fabsf(x))
JITSVC_RETURNS(double abs(double x), fabs(x))
JITSVC_RETURNS(long labs(long x), abs(x))
JITSVC_RETURNS(long long llabs(long long x), abs(x))
