#include "backend/words.h"

#include <string.h>

bool word_listed(const char *list, const char *word, size_t length)
{
    if (length == 0 || memchr(word, ' ', length))
        return false;
    const char *end = list + strlen(list);
    for (const char *at = list; (at = memmem(at, end - at, word, length)); at++)
        if (at[-1] == ' ' && at[length] == ' ')
            return true;
    return false;
}

void word_list_add(word_list *list, const char *word)
{
    *PUSH(list->memory, list->items, list->count) = word;
}

void word_list_split(word_list *list, const char *words)
{
    for (char *rest = arena_string(list->memory, words), *word; (word = strsep(&rest, " "));)
        if (*word)
            word_list_add(list, word);
}
