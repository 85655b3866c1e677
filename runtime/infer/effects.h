/* Finds from tokens what code may change. An answer of false is certain, and one of true is not. */
#ifndef INFER_EFFECTS_H
#define INFER_EFFECTS_H

#include "infer/usage.h"

/* How many tokens the assignment operator that starts at `t` has: 1 for `=`, and 0 for none. */
size_t assignment_at(const token *t);
/* Whether `++` or `--` starts at `t`. */
bool increment_at(const token *t);
/* The last token of the lambda that starts at `t`, or `t` if none does. */
const token *lambda_end(const token *t, const token *end);
/* The innermost bracket that is open at `t`, or else `first`. */
const token *enclosing_bracket(const token *first, const token *t);

/* Whether anything in `reach`, from reach_of(), can bind a reference that is not const. */
bool may_bind_references(run_list reach);
/* Whether `expression`, which lies within `reach`, may give another value the second time. */
bool may_vary(arena *memory, token_run expression, run_list reach);

#endif
