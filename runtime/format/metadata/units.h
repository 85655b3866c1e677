/* Units of length and time, and the ways in which files spell them. */
#ifndef FORMAT_METADATA_UNITS_H
#define FORMAT_METADATA_UNITS_H

typedef struct {
    const char *name; /* as in OME-Zarr */
    const char *symbol, *other_spellings;
    double picometres; /* 0 for a time */
} known_unit;

/* By any of its spellings; NULL for one that is not known. */
const known_unit *unit_named(const char *text);

#endif
