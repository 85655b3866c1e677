/* Finds from a kernel's tokens how it uses its pointers and indices. Every token_run passed here
 * must have a token before it and after it, because the code looks at neighbours. */
#ifndef INFER_USAGE_H
#define INFER_USAGE_H

#include "infer/signature.h"

typedef struct {
    token_run *items;
    size_t count;
} run_list;

typedef struct {
    const token *first_read, *first_write; /* in the kernel's body; NULL if there is none */
    bool is_atomic;                        /* some write is atomic */
    bool escapes;                          /* it goes where it cannot be followed */
    bool as_bytes;                         /* it is cast to a pointer to bytes */
    run_list indices;                      /* its subscripts and offsets */
    run_list terms;                        /* those, and what their variables are assigned */
} pointer_use;

pointer_use pointer_use_in(const outlined_source *source, token_run body, const token *name);
/* Whether every index of `a`, which has some, is also one of `b`. */
bool indexed_like(const pointer_use *a, const pointer_use *b);

/* The body, and the functions, classes and variables that it names, directly or indirectly. */
run_list reach_of(const outlined_source *source, token_run body);
/* The first place where the space-separated tokens of `pattern` occur in order, or NULL. */
const token *runs_find(run_list runs, const char *pattern);
bool run_has(token_run run, const char *pattern);
bool runs_mention(run_list runs, const token *name);
/* Whether `name` is a factor of a product, and not beside `unless`, which may be NULL. */
bool runs_multiply(run_list runs, const token *name, const token *unless);
/* What the first assignment to `name` gives it, or {NULL}. */
token_run assigned_value(token_run body, const token *name);

#endif
