/* The end of a message about an unknown name: the nearest known one, and the others. */
#ifndef BASE_SUGGEST_H
#define BASE_SUGGEST_H

#include <stddef.h>

/* Starts as {.wanted = name}, and is then offered each known name. It holds no memory. */
typedef struct {
    const char *wanted;
    size_t offered, nearest_distance, known_bytes;
    char nearest[80], known[240], text[360];
} suggestion;

void suggest_offer(suggestion *s, const char *name);
void suggest_offer_all(suggestion *s, const char *const *names); /* up to a NULL */
/* "; did you mean 'blur'?" if one is near, then "; expected a, b or c" if they are few; or "". */
const char *suggest_text(suggestion *s);

#endif
