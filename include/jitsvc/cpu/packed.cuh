/* CUDA's intrinsics on four bytes or two half-words packed in one word. */
#pragma once
#include "jitsvc/cpu/math.cuh"

namespace jitsvc::cpu
{

template <class Part>
JITSVC_RETURNS(int part(unsigned word, unsigned index), (Part)(word >> 8 * sizeof(Part) * index))

template <class Part>
__forceinline__ int saturated(int value)
{
    constexpr int span = 1 << 8 * sizeof(Part), lowest = (Part)-1 < 0 ? -span / 2 : 0;
    return min(max(value, lowest), lowest + span - 1);
}

template <class Part, class Operation>
__forceinline__ unsigned each_part(unsigned x, unsigned y, Operation operation)
{
    constexpr unsigned bits = 8 * sizeof(Part);
    unsigned result = 0;
    for (unsigned i = 0; i < 32 / bits; i++)
        result |= (operation(part<Part>(x, i), part<Part>(y, i)) & ((1u << bits) - 1)) << bits * i;
    return result;
}

/* The parts of `x` times as many parts of `y`, from `first` on. */
template <class X, class Y>
__forceinline__ unsigned dot(unsigned x, unsigned y, unsigned first, unsigned sum)
{
    for (unsigned i = 0; i < 4 / sizeof(X); i++)
        sum += part<X>(x, i) * part<Y>(y, first + i);
    return sum;
}

} // namespace jitsvc::cpu

/* These are templates only so that a unit pays for none but those that it uses. */
#define JITSVC_PARTS(name, Part, ...)                                                              \
    template <class P = Part>                                                                      \
    JITSVC_RETURNS(unsigned name(unsigned x, unsigned y),                                          \
                   jitsvc::cpu::each_part<P>(x, y, [](int a, int b) { return __VA_ARGS__; }))
#define JITSVC_UNSIGNED(name, ...)                                                                 \
    JITSVC_PARTS(name##2, uint16_t, __VA_ARGS__)                                                   \
    JITSVC_PARTS(name##4, uint8_t, __VA_ARGS__)
#define JITSVC_SIGNED(name, ...)                                                                   \
    JITSVC_PARTS(name##2, int16_t, __VA_ARGS__)                                                    \
    JITSVC_PARTS(name##4, int8_t, __VA_ARGS__)
#define JITSVC_EITHER(name, ...)                                                                   \
    JITSVC_UNSIGNED(name##u, __VA_ARGS__)                                                          \
    JITSVC_SIGNED(name##s, __VA_ARGS__)
#define JITSVC_COMPARISON(kind, name, comparison)                                                  \
    kind(__vcmp##name, -(comparison)) kind(__vset##name, +(comparison))

JITSVC_UNSIGNED(__vadd, a + b)
JITSVC_UNSIGNED(__vsub, a - b)
JITSVC_UNSIGNED(__vaddus, jitsvc::cpu::saturated<P>(a + b))
JITSVC_UNSIGNED(__vsubus, jitsvc::cpu::saturated<P>(a - b))
JITSVC_SIGNED(__vaddss, jitsvc::cpu::saturated<P>(a + b))
JITSVC_SIGNED(__vsubss, jitsvc::cpu::saturated<P>(a - b))
JITSVC_UNSIGNED(__vhaddu, (a + b) >> 1)
JITSVC_EITHER(__vavg, (a + b + (a + b >= 0)) >> 1)
JITSVC_EITHER(__vabsdiff, abs(a - b))
JITSVC_EITHER(__vmin, min(a, b))
JITSVC_EITHER(__vmax, max(a, b))
JITSVC_COMPARISON(JITSVC_UNSIGNED, eq, a == b)
JITSVC_COMPARISON(JITSVC_UNSIGNED, ne, a != b)
JITSVC_COMPARISON(JITSVC_EITHER, lt, a < b)
JITSVC_COMPARISON(JITSVC_EITHER, le, a <= b)
JITSVC_COMPARISON(JITSVC_EITHER, gt, a > b)
JITSVC_COMPARISON(JITSVC_EITHER, ge, a >= b)

#define JITSVC_DERIVED(n, Unsigned, ones)                                                          \
    template <class P = Unsigned>                                                                  \
    JITSVC_RETURNS(unsigned __vneg##n(unsigned x), __vsub##n<P>(0, x))                             \
    template <class P = Unsigned>                                                                  \
    JITSVC_RETURNS(unsigned __vnegss##n(unsigned x), __vsubss##n(P(), x))                          \
    template <class P = Unsigned>                                                                  \
    JITSVC_RETURNS(unsigned __vabs##n(unsigned x), __vabsdiffs##n(P(), x))                         \
    template <class P = Unsigned>                                                                  \
    JITSVC_RETURNS(unsigned __vabsss##n(unsigned x), __vmaxs##n(x, __vnegss##n<P>(x)))             \
    template <class P = Unsigned>                                                                  \
    JITSVC_RETURNS(unsigned __vsadu##n(unsigned x, unsigned y),                                    \
                   jitsvc::cpu::dot<P, P>(__vabsdiffu##n<P>(x, y), ones, 0, 0))                    \
    template <class P = Unsigned>                                                                  \
    JITSVC_RETURNS(unsigned __vsads##n(unsigned x, unsigned y),                                    \
                   jitsvc::cpu::dot<P, P>(__vabsdiffs##n(x + P(), y), ones, 0, 0))
JITSVC_DERIVED(2, uint16_t, 0x00010001)
JITSVC_DERIVED(4, uint8_t, 0x01010101)

#define JITSVC_THREE_WAY(order, u, Word)                                                           \
    JITSVC_RETURNS(Word __vi##order##3_##u##32(Word x, Word y, Word z), order(order(x, y), z))     \
    template <class P = unsigned>                                                                  \
    JITSVC_RETURNS(unsigned __vi##order##3_##u##16x2(unsigned x, unsigned y, unsigned z),          \
                   __v##order##u##2(__v##order##u##2(P(x), y), z))
JITSVC_THREE_WAY(min, s, int)
JITSVC_THREE_WAY(max, s, int)
JITSVC_THREE_WAY(min, u, unsigned)
JITSVC_THREE_WAY(max, u, unsigned)

#define JITSVC_DOT(name, Word, Xs, X, Ys, Y, first)                                                \
    JITSVC_RETURNS(Word name(Word x, Word y, Word sum), jitsvc::cpu::dot<X, Y>(x, y, first, sum))  \
    JITSVC_RETURNS(Word name(Xs x, Ys y, Word sum),                                                \
                   name(__builtin_bit_cast(Word, x), __builtin_bit_cast(Word, y), sum))
JITSVC_DOT(__dp4a, int, char4, int8_t, char4, int8_t, 0)
JITSVC_DOT(__dp4a, unsigned, uchar4, uint8_t, uchar4, uint8_t, 0)
JITSVC_DOT(__dp2a_lo, int, short2, int16_t, char4, int8_t, 0)
JITSVC_DOT(__dp2a_lo, unsigned, ushort2, uint16_t, uchar4, uint8_t, 0)
JITSVC_DOT(__dp2a_hi, int, short2, int16_t, char4, int8_t, 2)
JITSVC_DOT(__dp2a_hi, unsigned, ushort2, uint16_t, uchar4, uint8_t, 2)
