/* What the inputs of a projection across files have in common. Their planes agree in size and type,
 * but may come from files of different depths, scales and channel orders. */
#ifndef BATCH_ACROSS_COMMON_FORM_H
#define BATCH_ACROSS_COMMON_FORM_H

#include "array/saved.h"

/* Changes `own` to what holds for `other` too. The result does not depend on the order in which
 * forms arrive. */
void form_keep_common(arena *memory, value_form *own, const value_form *other);

#endif
