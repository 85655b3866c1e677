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

float half_value(uint16_t bits)
{
    int exponent = bits >> 10 & 31, fraction = bits & 1023;
    float size = exponent == 31  ? (fraction ? NAN : INFINITY)
                 : exponent == 0 ? ldexpf(fraction, -24)
                                 : ldexpf(fraction + 1024, exponent - 25);
    return bits >> 15 ? -size : size;
}
