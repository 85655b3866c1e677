#include "format/metadata/units.h"

#include "base/text.h"

#include <string.h>

static const known_unit units[] = {
    {"micrometer", "µm", " μm um micron microns micrometre ", 1e6},
    {"nanometer", "nm", " nanometre ", 1e3},
    {"millimeter", "mm", " millimetre ", 1e9},
    {"centimeter", "cm", " centimetre ", 1e10},
    {"meter", "m", " metre ", 1e12},
    {"kilometer", "km", " ", 1e15},
    {"picometer", "pm", " ", 1},
    {"angstrom", "\u00C5", " \u212B A ", 100},
    {"inch", "in", " inches ", 2.54e10},
    {"second", "s", " sec seconds ", 0},
    {"millisecond", "ms", " msec ", 0},
    {"microsecond", "µs", " us usec ", 0},
    {"nanosecond", "ns", " ", 0},
    {"minute", "min", " minutes ", 0},
    {"hour", "h", " hr hours ", 0},
    {"day", "d", " days ", 0},
};

const known_unit *unit_named(const char *text)
{
    for (const known_unit *u = units; text && *text && u < units + COUNT_OF(units); u++)
        if (strcmp(text, u->name) == 0 || strcmp(text, u->symbol) == 0 ||
            word_listed(u->other_spellings, text, strlen(text)))
            return u;
    return NULL;
}
