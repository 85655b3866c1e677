/* Lists of words: a compiler's options, places to search, names to look for. */
#ifndef BACKEND_WORDS_H
#define BACKEND_WORDS_H

#include "base/memory.h"

#include <stdbool.h>

/* Options, paths and the like. The texts that are added must last as long as the list. */
typedef struct {
    arena *memory;
    const char **items;
    size_t count;
} word_list;

void word_list_add(word_list *list, const char *word);
void word_list_split(word_list *list, const char *words); /* separated by spaces; it copies them */

/* `list` is names with a space before and after every one. */
bool word_listed(const char *list, const char *word, size_t length);

#endif
