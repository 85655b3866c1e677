#include "infer/effects.h"

#include "backend/toolchain.h"
#include "base/text.h"

size_t assignment_at(const token *t)
{
    size_t before =
        token_is_mark(t, "<>") && token_same(t, t + 1) ? 2 : token_is_mark(t, "+-*/%&|^");
    if (!token_is(t + before, "=") || token_is_mark(t + before + 1, "=],"))
        return 0;
    return before == 0 && token_is_mark(t - 1, "=!<>") ? 0 : before + 1;
}

bool increment_at(const token *t)
{
    return token_is_mark(t, "+-") && token_same(t, t + 1);
}

const token *lambda_end(const token *t, const token *end)
{
    if (!token_is(t, "[") || !(token_is_mark(t - 1, "=(,{};?:") || token_is(t - 1, "return")))
        return t;
    const token *open = next_mark(t, end, "{;");
    return open < end && token_is(open, "{") ? next_mark(open + 1, end, "}") : t;
}

const token *enclosing_bracket(const token *first, const token *t)
{
    for (int depth = 0; t > first && depth >= 0;) {
        t--;
        depth += token_is_mark(t, ")]}") - token_is_mark(t, "([{");
    }
    return t;
}

/* A statement may start the file, and then has no neighbours before it to look at. */
static token_run inner_tokens(run_list reach, size_t index)
{
    token_run run = reach.items[index];
    return (token_run){index > 0 ? run.first + 2 : run.first, run.end};
}

/* It cannot tell `(float &a)` from `(flags & a)`. */
static bool declares_reference(const token *t, bool has_templates)
{
    if (!token_is(t, "&") || token_is(t - 1, "&"))
        return false;
    const token *type = t - 1, *name = t + 1 + token_is(t + 1, "&");
    if (token_is(type, "const") || token_is(type - 1, "const"))
        return false;
    if (token_among(type, " auto float float3 float4 "))
        return true;
    return (type->kind == TOKEN_NAME || token_is_mark(type, ">)[,")) &&
           (name == t + 1 || has_templates) && name->kind == TOKEN_NAME &&
           !token_is_mark(name + 1, ".<>");
}

bool may_bind_references(run_list reach)
{
    bool has_templates = runs_find(reach, "template");
    for (size_t i = 0; i < reach.count; i++)
        for (const token *t = inner_tokens(reach, i).first; t < reach.items[i].end; t++)
            if (declares_reference(t, has_templates) || token_among(t, " swap exchange asm "))
                return true;
    return false;
}

/* To initialise a variable changes nothing. */
static bool changes_something(arena *memory, token_run run)
{
    for (const token *t = run.first; t < run.end; t++) {
        bool initialises = token_is(t, "=") && t[-1].kind == TOKEN_NAME &&
                           t[-2].kind == TOKEN_NAME && !token_among(t - 2, " else do return ");
        const char *called = token_is(t + 1, "(") ? token_text(memory, t) : "";
        if (increment_at(t) || (assignment_at(t) && !initialises) ||
            text_starts_with(called, "curand") || text_starts_with(called, "atomic") ||
            token_among(t, " clock clock64 asm swap exchange memcpy "))
            return true;
    }
    return false;
}

bool may_vary(arena *memory, token_run expression, run_list reach)
{
    bool calls_own = false;
    for (const token *t = expression.first; t < expression.end; t++)
        calls_own = calls_own || (t->kind == TOKEN_NAME && token_is_mark(t + 1, "(<") &&
                                  !toolchain_is_builtin(token_text(memory, t)));
    const token_run body = reach.items[0];
    for (const token *t = body.first; calls_own && t < body.end; t++)
        if (changes_something(memory, (token_run){t, lambda_end(t, body.end)}) ||
            token_among(t, " struct class "))
            return true;
    for (size_t i = 1; calls_own && i < reach.count; i++)
        if (changes_something(memory, inner_tokens(reach, i)))
            return true;
    return changes_something(memory, expression);
}
