/* Private to jit/: which of a module's items can have their machine code made apart. */
#ifndef JIT_PARTS_H
#define JIT_PARTS_H

#include "jit/code.h"

typedef struct {
    code_item **items;
    size_t count;
} item_list;

/* Sorts the items into parts, of which no two reach the same plugin, unless it tests JITSVC_QUICK
 * and has no state. So only the shared constants are common to them. Returns the number of
 * parts, or 0 if there would be only one, as when the items pass functions by address. */
size_t parts_find(arena *memory, code_item *const *items, size_t count, item_list **out);

#endif
