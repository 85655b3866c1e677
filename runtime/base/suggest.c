#include "base/suggest.h"

#include "base/bytes.h"
#include "base/text.h"

#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum { LONGEST_COMPARED = 64 };

/* Edits between two names, where swapping neighbours is one and letter case is none. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
    unsigned char cost[LONGEST_COMPARED + 1][LONGEST_COMPARED + 1] = {{0}};
    for (size_t i = 0; i <= a_length; i++)
        for (size_t j = 0; j <= b_length; j++) {
            size_t best = i + j;
            if (i > 0 && j > 0) {
                char x = text_lower(a[i - 1]), y = text_lower(b[j - 1]);
                best = smaller(cost[i - 1][j - 1] + (x != y),
                               smaller(cost[i - 1][j], cost[i][j - 1]) + 1);
                if (i > 1 && j > 1 && x == text_lower(b[j - 2]) && y == text_lower(a[i - 2]))
                    best = smaller(best, cost[i - 2][j - 2] + 1);
            }
            cost[i][j] = (unsigned char)best;
        }
    return cost[a_length][b_length];
}

/* SIZE_MAX when the two have too little in common to be worth a mention. */
static size_t nearness(const char *wanted, const char *name)
{
    size_t wanted_length = strlen(wanted), name_length = strlen(name);
    if (wanted_length > LONGEST_COMPARED || name_length > LONGEST_COMPARED)
        return SIZE_MAX;
    size_t distance = edit_distance(wanted, wanted_length, name, name_length);
    size_t shorter = smaller(wanted_length, name_length);
    bool part = shorter >= 3 && (strstr(wanted, name) || strstr(name, wanted));
    return part || (distance < shorter && distance <= (wanted_length + 2) / 3) ? distance
                                                                               : SIZE_MAX;
}

void suggest_offer(suggestion *s, const char *name)
{
    size_t distance = nearness(s->wanted, name);
    if (distance != SIZE_MAX && (!*s->nearest || distance < s->nearest_distance)) {
        s->nearest_distance = distance;
        snprintf(s->nearest, sizeof s->nearest, "%s", name);
    }
    if (s->known_bytes < sizeof s->known)
        s->known_bytes += snprintf(s->known + s->known_bytes, sizeof s->known - s->known_bytes,
                                   "%s%s", s->offered ? ", " : "", name);
    s->offered++;
}

void suggest_offer_all(suggestion *s, const char *const *names)
{
    for (; *names; names++)
        suggest_offer(s, *names);
}

const char *suggest_text(suggestion *s)
{
    int used = 0;
    s->text[0] = '\0';
    if (*s->nearest)
        used = snprintf(s->text, sizeof s->text, "; did you mean '%s'?", s->nearest);
    if (s->offered <= (used > 0) || s->known_bytes >= sizeof s->known)
        return s->text;
    const char *lead = used ? " Expected" : "; expected", *last = strrchr(s->known, ',');
    if (last)
        snprintf(s->text + used, sizeof s->text - used, "%s %.*s or%s", lead,
                 (int)(last - s->known), s->known, last + 1);
    else
        snprintf(s->text + used, sizeof s->text - used, "%s %s", lead, s->known);
    return s->text;
}
