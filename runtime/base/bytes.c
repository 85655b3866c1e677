#include "base/bytes.h"

#include <math.h>
#include <string.h>

/* GCC's -O2 vectorises only loops whose length it knows, hence the groups. */
static void swap_pairs(uint8_t *at, size_t count)
{
    enum { GROUP = 16 };
    for (; count >= GROUP; count -= GROUP, at += 2 * GROUP) {
        uint16_t group[GROUP];
        memcpy(group, at, sizeof group);
        for (int i = 0; i < GROUP; i++)
            group[i] = (uint16_t)(group[i] << 8 | group[i] >> 8);
        memcpy(at, group, sizeof group);
    }
    for (; count > 0; count--, at += 2)
        bytes_put(at, 2, true, bytes_get(at, 2, false));
}

void bytes_swap(void *numbers, size_t count, size_t width)
{
    uint8_t *at = numbers;
    if (width == 2) {
        swap_pairs(at, count);
    } else if (width == 4) {
        for (uint32_t value; count > 0; count--, at += 4) {
            memcpy(&value, at, 4);
            value = __builtin_bswap32(value);
            memcpy(at, &value, 4);
        }
    } else if (width > 1) {
        for (; count > 0; count--, at += width)
            bytes_put(at, width, true, bytes_get(at, width, false));
    }
}

float short_float(uint32_t raw, int exponent_bits, int fraction_bits)
{
    const int top = (1 << exponent_bits) - 1, exponent = (int)(raw >> fraction_bits) & top;
    const uint32_t fraction = raw & ((1u << fraction_bits) - 1);
    const uint32_t whole = exponent ? 1u << fraction_bits : 0;
    float size =
        ldexpf((float)(whole | fraction), (exponent ? exponent : 1) - top / 2 - fraction_bits);
    if (exponent == top)
        size = fraction ? NAN : INFINITY;
    return raw >> (exponent_bits + fraction_bits) ? -size : size;
}

float half_value(uint16_t bits)
{
    return short_float(bits, 5, 10);
}
