/* A sum of doubles that is the same in whatever order, and in whatever groups, they are added.
 *
 * Every double is cut at the same bit positions into digits of 32 bits. The sum keeps the three
 * highest places that any of them has reached, and adds their digits as integers, with no carry. So
 * each term counts to at least 64 bits below the greatest, and what is dropped does not depend on
 * when it came. The idea is Demmel and Nguyen's, "Parallel reproducible summation" (2015). */
#ifndef BATCH_ACROSS_EXACT_SUM_H
#define BATCH_ACROSS_EXACT_SUM_H

#include <float.h>
#include <math.h>
#include <stdint.h>
#include <string.h>

enum { EXACT_DIGITS = 3, EXACT_DIGIT_BITS = 32, EXACT_LEAST_EXPONENT = -1075 };

#if LDBL_MANT_DIG >= 113
typedef long double quad;
#else
__extension__ typedef __float128 quad;
#endif

/* It starts zeroed, and takes up to 2^31 terms. */
typedef struct {
    int32_t top;       /* the place of digits[0] */
    uint32_t infinite; /* 1 for a positive infinity, and 2 for a negative one */
    int64_t digits[EXACT_DIGITS];
} exact_sum;

static inline void exact_sum_raise(exact_sum *s, int top)
{
    int by = top - s->top;
    for (int i = EXACT_DIGITS; i-- > 0;)
        s->digits[i] = i >= by ? s->digits[i - by] : 0;
    s->top = top;
}

/* `value` is not NaN. */
static inline void exact_sum_add(exact_sum *s, double value)
{
    uint64_t bits, one = (uint64_t)1 << 52;
    memcpy(&bits, &value, sizeof bits);
    int lowest_bit = (int)(bits >> 52 & 2047);
    if (lowest_bit == 2047)
        s->infinite |= value > 0 ? 1 : 2;
    if (lowest_bit == 2047 || value == 0)
        return;
    uint64_t mantissa = lowest_bit ? bits % one + one : bits % one * 2;
    if ((lowest_bit + 52) / EXACT_DIGIT_BITS > s->top)
        exact_sum_raise(s, (lowest_bit + 52) / EXACT_DIGIT_BITS);
    int shift = lowest_bit - (s->top - (EXACT_DIGITS - 1)) * EXACT_DIGIT_BITS; /* below 44 */
    uint64_t low = shift >= 0 ? mantissa << shift : shift > -64 ? mantissa >> -shift : 0;
    int64_t sign = value < 0 ? -1 : 1;
    s->digits[0] += sign * (int64_t)(shift > 0 ? mantissa >> (64 - shift) : 0);
    s->digits[1] += sign * (int64_t)(low >> EXACT_DIGIT_BITS);
    s->digits[2] += sign * (int64_t)(uint32_t)low;
}

static inline void exact_sum_merge(exact_sum *s, exact_sum other)
{
    int top = s->top > other.top ? s->top : other.top;
    exact_sum_raise(s, top);
    exact_sum_raise(&other, top);
    s->infinite |= other.infinite;
    for (int i = 0; i < EXACT_DIGITS; i++)
        s->digits[i] += other.digits[i];
}

static inline long double exact_sum_value(const exact_sum *s)
{
    if (s->infinite)
        return s->infinite == 1 ? INFINITY : s->infinite == 2 ? -INFINITY : NAN;
    long double total = 0;
    for (int i = 0; i < EXACT_DIGITS; i++)
        total = total * 0x1p32L + s->digits[i];
    return ldexpl(total, (s->top - (EXACT_DIGITS - 1)) * EXACT_DIGIT_BITS + EXACT_LEAST_EXPONENT);
}

/* The value to 113 bits. Each digit alone fits in a long double. */
static inline quad exact_sum_quad(const exact_sum *s)
{
    quad total = 0;
    for (int i = 0; i < EXACT_DIGITS; i++) {
        exact_sum digit = {.top = s->top, .infinite = s->infinite};
        digit.digits[i] = s->digits[i];
        total += exact_sum_value(&digit);
    }
    return total;
}

#endif
