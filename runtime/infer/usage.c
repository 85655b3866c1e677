/* A pointer is followed through casts and offsets, into the variables that it is assigned to and
 * the functions that it is passed to. Wherever it is subscripted or dereferenced, the next tokens
 * tell a read from a write. Scopes are ignored: a name means one thing in a function. */
#include "infer/usage.h"

#include <string.h>

enum { MAX_STEPS = 256, MAX_TERMS = 256, MAX_INDICES = 1024, MAX_BRACKETS = 16 };

typedef struct {
    const outlined_source *source;
    pointer_use use;
    const token *call; /* while in a function that the kernel calls, where it does */
    int steps;
} tracer;

static void trace(tracer *tr, token_run body, const token *name, const token *from);

static bool is_assignment(const token *t)
{
    return token_is(t, "=") && !token_is(t + 1, "=") && !token_is_mark(t - 1, "=!<>+-*/%&|^");
}

static bool is_update(const token *t)
{
    bool doubled = token_is_mark(t, "+-<>") && token_same(t, t + 1);
    return doubled ? token_is_mark(t, "+-") || token_is(t + 2, "=")
                   : token_is_mark(t, "+-*/%&|^") && token_is(t + 1, "=");
}

static bool is_unary(const token *t, const char *mark)
{
    return token_is(t, mark) &&
           (token_is_mark(t - 1, "=(,;{}?:+-*/<>[") || token_is(t - 1, "return") ||
            token_is(t - 1, "else") || (token_is(t - 1, ")") && token_is(t - 2, "*")));
}

static void note(tracer *tr, const token **first, const token *at)
{
    at = tr->call ? tr->call : at;
    *first = *first && *first < at ? *first : at;
}

static void add_index(tracer *tr, token_run index)
{
    if (index.first < index.end && tr->use.indices.count < MAX_INDICES)
        *PUSH(tr->source->memory, tr->use.indices.items, tr->use.indices.count) = index;
}

/* The unmatched bracket, `=` or end of a statement before `t`; `*commas` counts those between. */
static const token *context_of(token_run body, const token *t, size_t *commas)
{
    *commas = 0;
    for (int depth = 0; --t >= body.first;) {
        if (token_is_mark(t, ";{}") ||
            (depth == 0 && (token_is_mark(t, "([") || (is_assignment(t) && *commas == 0))))
            break;
        depth += token_is_mark(t, ")]") - token_is_mark(t, "([");
        *commas += depth == 0 && token_is(t, ",");
    }
    return t;
}

/* What stands before a round bracket: a name, perhaps with template arguments, or not. */
static const token *callee_of(token_run body, const token *open)
{
    const token *t = open - 1;
    for (int depth = 0; t > body.first && (depth > 0 || token_is(t, ">")); t--) {
        if (token_is_mark(t, ";{}"))
            return open - 1;
        depth += token_is(t, ">") - token_is(t, "<");
    }
    return t;
}

static const statement *find_function(const tracer *tr, const token *name, size_t position,
                                      parameter *taken)
{
    const statement_list *all = &tr->source->statements;
    for (size_t i = 0; i < all->count; i++) {
        const statement *s = &all->items[i];
        size_t count;
        if (s->kind != STATEMENT_FUNCTION || !s->body.first || !token_same(s->name, name))
            continue;
        const token_run *params = split_at_commas(tr->source->memory, s->params, &count);
        if (position < count) {
            *taken = parameter_of(tr->source, params[position]);
            return s;
        }
    }
    return NULL;
}

static bool is_passed_to_be_set(const tracer *tr, token_run body, const token *start)
{
    size_t position;
    const token *open = context_of(body, start, &position);
    parameter taken;
    return token_is(open, "(") && open > body.first &&
           find_function(tr, callee_of(body, open), position, &taken) && !taken.type.is_const &&
           next_mark(taken.written.first, taken.written.end, "&") < taken.written.end;
}

/* The element that runs from `start` to just before `after`. */
static void access_element(tracer *tr, token_run body, const token *start, const token *after)
{
    while (token_is(after, ".") && after + 2 <= body.end)
        after += 2;
    bool updates = is_update(after) || (token_is_mark(start - 1, "+-") && start > body.first &&
                                        token_same(start - 1, start - 2));
    bool is_reference = is_assignment(start - 1) && start - body.first > 2 &&
                        token_is(start - 3, "&") &&
                        !(start - body.first > 4 && token_is(start - 5, "const"));
    bool sets = (token_is(after, "=") && !token_is(after + 1, "=")) ||
                (token_is_mark(after, ",)") && is_passed_to_be_set(tr, body, start));
    if (!sets)
        note(tr, &tr->use.first_read, start);
    if (sets || updates || is_reference)
        note(tr, &tr->use.first_write, next_mark(after, body.end, ";"));
}

static void pass_to(tracer *tr, const token *callee, size_t position)
{
    parameter taken;
    const statement *function = find_function(tr, callee, position, &taken);
    bool is_atomic = callee->length > 6 && memcmp(callee->text, "atomic", 6) == 0;
    if (function && taken.name) {
        const token *outer = tr->call;
        tr->call = outer ? outer : callee;
        trace(tr, function->body, taken.name, function->body.first);
        tr->call = outer;
    } else if (is_atomic || token_among(callee, " __stcs __stcg __stwb __stwt ")) {
        note(tr, &tr->use.first_write, callee);
        tr->use.is_atomic |= is_atomic;
    } else if (token_among(callee, " __ldg __ldcs __ldcg __ldca __ldlu __ldcv ")) {
        note(tr, &tr->use.first_read, callee);
    } else if (!token_among(callee, " if assert sizeof __builtin_assume ")) {
        tr->use.escapes = true;
    }
}

static const token *before_casts(tracer *tr, token_run body, const token *start)
{
    size_t unused;
    while (start - body.first > 2 && token_is(start - 1, ")") && token_is(start - 2, "*")) {
        tr->use.as_bytes |= token_among(start - 3, " char uchar uint8_t ");
        start = context_of(body, start - 1, &unused);
    }
    return start < body.first ? body.first : start;
}

/* Follows the pointer that runs from `start` to just before `after` outwards, one bracket or
 * subscript at a time. */
static void follow(tracer *tr, token_run body, const token *start, const token *after)
{
    static const token zero[] = {{.kind = TOKEN_NUMBER, .text = "0", .length = 1},
                                 {.kind = TOKEN_END, .text = ""}};
    size_t known = tr->use.indices.count;
    for (int i = 0; i < MAX_BRACKETS && after <= body.end; i++) {
        if (token_is(after, "[")) {
            const token *close = next_mark(after + 1, body.end, "]");
            add_index(tr, (token_run){after + 1, close});
            after = close + (close < body.end);
            if (start == body.first || !is_unary(start - 1, "&")) {
                access_element(tr, body, start, after);
                return;
            }
            start--;
        }
        start = before_casts(tr, body, start);
        bool has_arrow = token_is(after, "-") && token_is(after + 1, ">");
        bool has_star = start > body.first && is_unary(start - 1, "*");
        size_t position;
        const token *context = context_of(body, start, &position);
        const token *end = next_mark(after, body.end, ",;)");
        if (!has_arrow && !has_star && token_is(after, "+"))
            add_index(tr, (token_run){after + 1, end});
        if (tr->use.indices.count == known && (has_arrow || has_star || token_is(after, ",")) &&
            !tr->call)
            add_index(tr, (token_run){zero, zero + 1});
        if (has_arrow || has_star) {
            access_element(tr, body, start - has_star, has_arrow ? after + 3 : after);
            return;
        }
        if (context > body.first && token_is(context, "=") && context[-1].kind == TOKEN_NAME) {
            trace(tr, body, context - 1, end);
            return;
        }
        if (context < body.first || !token_is(context, "(") || token_is_mark(after, "=!?"))
            return;
        const token *callee = context > body.first ? callee_of(body, context) : context;
        bool is_cast = token_among(callee, " reinterpret_cast static_cast const_cast ");
        if (callee->kind == TOKEN_NAME && !is_cast && !token_is(callee, "return")) {
            pass_to(tr, callee, position);
            return;
        }
        tr->use.as_bytes |= is_cast && token_among(context - 3, " char uchar uint8_t ");
        start = is_cast ? callee : context;
        after = next_mark(context + 1, body.end, ")") + 1;
    }
}

static void trace(tracer *tr, token_run body, const token *name, const token *from)
{
    tr->use.escapes |= ++tr->steps > MAX_STEPS;
    for (const token *t = from; t < body.end && tr->steps <= MAX_STEPS; t++) {
        if (!token_same(t, name) || token_is(t - 1, "."))
            continue;
        bool moves = !is_unary(t - 1, "*") && (is_update(t + 1) || is_assignment(t + 1));
        if (!moves) {
            follow(tr, body, t, t + 1);
            continue;
        }
        const token *end = next_mark(t, body.end, ";,)");
        if (t + 2 < end)
            add_index(tr, (token_run){t + 2 + is_update(t + 1), end});
        t = end;
    }
}

token_run assigned_value(token_run body, const token *name)
{
    for (const token *t = body.first; t + 1 < body.end; t++)
        if (token_same(t, name) && !token_is(t - 1, ".") && is_assignment(t + 1))
            return (token_run){t + 2, next_mark(t + 2, body.end, ",;)")};
    return (token_run){0};
}

static bool add_once(arena *memory, run_list *list, token_run run)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i].first == run.first)
            return false;
    if (run.first)
        *PUSH(memory, list->items, list->count) = run;
    return run.first;
}

pointer_use pointer_use_in(const outlined_source *source, token_run body, const token *name)
{
    tracer tr = {.source = source};
    if (name)
        trace(&tr, body, name, body.first);
    run_list *terms = &tr.use.terms;
    for (size_t i = 0; i < tr.use.indices.count && i < MAX_TERMS; i++)
        add_once(source->memory, terms, tr.use.indices.items[i]);
    for (size_t i = 0; i < terms->count && i < MAX_TERMS; i++)
        for (const token *t = terms->items[i].first; t < terms->items[i].end; t++)
            if (t->kind == TOKEN_NAME && !token_is(t - 1, "."))
                add_once(source->memory, terms, assigned_value(body, t));
    return tr.use;
}

static bool same_run(token_run a, token_run b)
{
    if (a.end - a.first != b.end - b.first)
        return false;
    while (a.first < a.end && token_same(a.first, b.first++))
        a.first++;
    return a.first == a.end;
}

bool indexed_like(const pointer_use *a, const pointer_use *b)
{
    for (size_t i = 0; i < a->indices.count; i++) {
        size_t k = 0;
        while (k < b->indices.count && !same_run(a->indices.items[i], b->indices.items[k]))
            k++;
        if (k == b->indices.count)
            return false;
    }
    return a->indices.count > 0;
}

run_list reach_of(const outlined_source *source, token_run body)
{
    run_list reach = {0};
    *PUSH(source->memory, reach.items, reach.count) = body;
    bool *reached = arena_alloc(source->memory, source->statements.count);
    for (size_t next = 0; next < reach.count && next < MAX_STEPS; next++)
        for (size_t i = 0; i < source->statements.count; i++) {
            const statement *s = &source->statements.items[i];
            bool counts = s->on_device ? !s->is_kernel : s->kind == STATEMENT_TYPE && s->body.first;
            for (size_t k = 0; counts && s->owner < 0 && k < s->name_count && !reached[i]; k++) {
                reached[i] = runs_mention((run_list){&reach.items[next], 1}, s->names[k]) &&
                             !token_is(s->name, "operator");
                if (reached[i])
                    *PUSH(source->memory, reach.items, reach.count) = s->all;
            }
        }
    return reach;
}

const token *runs_find(run_list runs, const char *pattern)
{
    for (size_t i = 0; i < runs.count; i++)
        for (const token *start = runs.items[i].first; start < runs.items[i].end; start++) {
            const char *word = pattern;
            for (const token *t = start; t < runs.items[i].end && t->length == strcspn(word, " ") &&
                                         memcmp(t->text, word, t->length) == 0;
                 t++) {
                if (!word[t->length])
                    return start;
                word += t->length + 1;
            }
        }
    return NULL;
}

bool run_has(token_run run, const char *pattern)
{
    return runs_find((run_list){&run, 1}, pattern);
}

bool runs_mention(run_list runs, const token *name)
{
    for (size_t i = 0; name && i < runs.count; i++)
        for (const token *t = runs.items[i].first; t < runs.items[i].end; t++)
            if (token_same(t, name))
                return true;
    return false;
}

bool runs_multiply(run_list runs, const token *name, const token *unless)
{
    for (size_t i = 0; name && i < runs.count; i++)
        for (const token *t = runs.items[i].first; t < runs.items[i].end; t++) {
            if (!token_same(t, name))
                continue;
            bool left = t - 1 > runs.items[i].first && token_is(t - 1, "*");
            bool right = t + 2 < runs.items[i].end && token_is(t + 1, "*");
            bool excused = unless && ((left && token_same(t - 2, unless)) ||
                                      (right && token_same(t + 2, unless)));
            if ((left || right) && !excused)
                return true;
        }
    return false;
}
