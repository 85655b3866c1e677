/* Arithmetic expressions with C's operators, evaluated in double. NaN stands for a value that is
 * not known yet, and spreads to every result that depends on it. */
#ifndef BASE_EXPR_H
#define BASE_EXPR_H

#include "base/memory.h"

#include <stdbool.h>
#include <stdint.h>

enum { EXPR_MAX_NESTING = 64 };
#define EXPR_NO_SLOT SIZE_MAX

typedef struct expr expr;

/* A name is spelled as it is used: "sigma", "src.w", "given(mask)". */
typedef struct {
    const char *name;
    size_t slot; /* where its value will be */
    /* An enum's choice stands for the number `slot`. After `filter ==`, the choice
     * "filter.nearest" may be written `nearest`, even where that names something else. */
    bool is_choice;
} expr_name;

/* The first name that matches wins, and failing that the first that does but for letter case. */
typedef struct {
    expr_name *names;
    size_t count;
} expr_scope;

/* The result lives in `memory`. */
jitsvc_status expr_parse(arena *memory, const char *text, const expr_scope *scope, place at,
                         const expr **out, jitsvc_error *err);
double expr_eval(const expr *e, const double *slots);

const char *expr_text(const expr *e);
place expr_place(const expr *e);
/* The slot that it reads, if it is one name alone; else EXPR_NO_SLOT. */
size_t expr_slot(const expr *e);
/* Whether it reads a slot whose element of `marked` is true. */
bool expr_reads_any(const expr *e, const bool *marked);

#endif
