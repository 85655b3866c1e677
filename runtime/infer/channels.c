/* A result with the input's channels would lose any colour or alpha that a function makes. So the
 * result is traced back to the input's pixels twice: to show that grey stays grey, and that opaque
 * stays opaque. Only the forms that this file knows can show either, and every other form is a
 * doubt. A doubt about colour gives colour, which at worst stores a grey image three times. One
 * about alpha is the user's to settle, since an unwanted alpha hides the picture.
 *
 * The order of statements is ignored: a variable may hold anything that is ever assigned to it. */
#include "infer/channels.h"

#include "infer/effects.h"

#include <string.h>

enum { X, Y, Z, W, LANES };
enum { MAX_STEPS = 500 };

static const char makers[] = " make_float3 make_float4 ";

typedef struct {
    const outlined_source *source;
    run_list reach;
    bool has_references, of_alpha;
    int steps;
    bool makes;
    const token *doubt;
    /* Each of these is harmless without `mixes`, which builds on the members of another vector. */
    bool mixes, sets_x_alone;
    const token *scales; /* does arithmetic on alpha as on the colours */
    bool sums;           /* and that adds up pixels, as a filter does */
} tracer;

typedef struct call {
    const statement *function;
    struct call *caller; /* NULL for the service's own function */
    const token_run *params, *arguments;
    size_t param_count, argument_count;
    run_list traced; /* its variables */
} call;

static void trace(tracer *r, call *in, token_run value, bool scalar);

static void give_up(tracer *r, const token *at, bool scalar)
{
    r->makes = r->makes || scalar || !r->of_alpha;
    r->doubt = r->doubt ? r->doubt : at;
}

/* Which member `t` names after a dot, or LANES. */
static int lane_at(const token *t)
{
    static const char names[] = "xyzw";
    return token_is(t - 1, ".") && token_among(t, " x y z w ")
               ? (int)(strchr(names, *t->text) - names)
               : LANES;
}

/* Whether the bracket at `open` closes at the end of `run`. */
static bool closes(const token *open, token_run run)
{
    return open < run.end && token_is_mark(open, "({") &&
           next_mark(open + 1, run.end, ")}") == run.end - 1;
}

static bool is_number(token_run run, double wanted)
{
    double number;
    return run.end - run.first == 1 && token_number(run.first, &number) && number == wanted;
}

/* The name or call that ends before the dot at `dot`, as `p` or `src.at(x, y)`. */
static token_run owner_of(const token *first, const token *dot)
{
    const token *t = dot;
    while (t > first &&
           (token_is_mark(t - 1, ".)]}") || (t[-1].kind == TOKEN_NAME && token_is_mark(t, ".([{"))))
        t = token_is_mark(t - 1, ")]}") ? enclosing_bracket(first, t - 1) : t - 1;
    return (token_run){t, dot};
}

static bool is_alpha_of_vector(token_run value)
{
    return lane_at(value.end - 1) == W && owner_of(value.first, value.end - 2).first == value.first;
}

/* Whether the two differ only in which members they take. `b` may take w only in place of x. */
static bool alike(token_run a, token_run b, bool b_is_alpha)
{
    if (!a.first || !b.first || a.end - a.first != b.end - b.first)
        return false;
    for (const token *s = a.first, *t = b.first; s < a.end; s++, t++)
        if (!token_same(s, t) &&
            !(b_is_alpha ? lane_at(s) == X && lane_at(t) == W : lane_at(s) < W && lane_at(t) < W))
            return false;
    return true;
}

/* Traces the vectors of which two alike expressions take different members, and counts them. */
static int trace_owners(tracer *r, call *in, token_run a, token_run b)
{
    int count = 0;
    for (const token *s = a.first, *t = b.first; s < a.end; s++, t++)
        if (!token_same(s, t)) {
            trace(r, in, owner_of(a.first, s - 1), false);
            count++;
        }
    return count;
}

static void trace_colours(tracer *r, call *in, const token_run lanes[LANES])
{
    if (!alike(lanes[X], lanes[Y], false) || !alike(lanes[X], lanes[Z], false)) {
        r->makes = true;
        return;
    }
    token_run value = {lanes[X].first + assignment_at(lanes[X].first), lanes[X].end};
    if (lanes[X].first != lanes[Y].first && may_vary(r->source->memory, value, r->reach))
        r->makes = true;
    if (trace_owners(r, in, lanes[X], lanes[Y]) + trace_owners(r, in, lanes[X], lanes[Z]) > 0)
        r->mixes = true;
}

static void trace_alpha(tracer *r, call *in, const token_run lanes[LANES])
{
    const token_run w = lanes[W];
    bool updates = assignment_at(w.first);
    if (!(updates || run_has(w, ". w")) || !alike(lanes[X], w, true) ||
        !alike(lanes[X], lanes[Y], false) || !alike(lanes[X], lanes[Z], false)) {
        r->mixes = true;
        trace(r, in, w, true);
        return;
    }
    int owners = trace_owners(r, in, lanes[X], w);
    r->makes = r->makes || (owners == 0 && !updates);
    r->sums = r->sums || owners > 1 || (owners > 0 && token_is(w.first, "+"));
    if (!is_alpha_of_vector(w))
        r->scales = w.first;
}

/* Each run is a member's value, or an update such as `*= 2`, or {NULL} if the member is kept. */
static void trace_lanes(tracer *r, call *in, const token_run lanes[LANES])
{
    if (r->of_alpha && lanes[W].first)
        trace_alpha(r, in, lanes);
    else if (!r->of_alpha && (lanes[Y].first || lanes[Z].first))
        trace_colours(r, in, lanes);
    else if (!r->of_alpha && lanes[X].first) /* it is written for grey images, whose result is x */
        r->sets_x_alone = true;
}

/* The members of the vector that `value` builds; false if it is anything else. */
static bool members_of(const tracer *r, token_run value, token_run lanes[LANES], bool *all_zero)
{
    const token *open = value.first + token_among(value.first, makers);
    if (open == value.first)
        open += token_among(open, " float3 float4 ");
    if (!closes(open, value) || (token_is(open, "(") && !token_among(open - 1, makers)))
        return false;
    size_t count;
    const token_run *members =
        split_at_commas(r->source->memory, (token_run){open + 1, value.end - 1}, &count);
    *all_zero = true;
    for (size_t i = 0; i < count && i < LANES; i++) {
        lanes[i] = members[i];
        *all_zero = *all_zero && is_number(members[i], 0);
        if (members[i].first == members[i].end || token_is(members[i].first, "."))
            return false;
    }
    return *all_zero || count == LANES || (count == 3 && !r->of_alpha);
}

/* Traces the assignments to members of one variable that follow each other from `t` and run
 * together or not at all, as in `p.x *= k; p.y *= k;` or `p.x = p.y = v`. Returns their end. */
static const token *trace_member_writes(tracer *r, call *in, const token *t)
{
    const token *name = t, *end = t;
    const char *joins = token_is_mark(t - 1, ";{}")                       ? ";,"
                        : token_is(t - 1, ")") || token_is(t - 1, "else") ? ","
                                                                          : "";
    token_run lanes[LANES] = {0};
    while (token_same(t, name) && lane_at(t + 2) < LANES && assignment_at(t + 3) &&
           !lanes[lane_at(t + 2)].first) {
        const token *first = t + 3 + token_is(t + 3, "=");
        while (token_is(first - 1, "=") && token_same(first, name) && lane_at(first + 2) < LANES &&
               assignment_at(first + 3) == 1)
            first += 4;
        end = next_mark(first, in->function->body.end, ";,)]}");
        /* A member that was written earlier in the group is no longer like the others. */
        for (const token *s = first; s < end; s++)
            if (token_same(s, name) && !token_is(s - 1, ".") &&
                (lane_at(s + 2) < LANES ? lanes[lane_at(s + 2)].first != NULL : t != name))
                r->makes = r->makes || !r->of_alpha;
        for (; t + 3 <= first; t += 4)
            lanes[lane_at(t + 2)] = (token_run){first, end};
        if (!token_is_mark(end, joins))
            break;
        t = end + 1;
    }
    trace_lanes(r, in, lanes);
    return end;
}

/* Whether something else could get to change the variable or member in `use`. A member that does
 * not `matter` can still lend its address, from which the others can be reached. */
static bool escapes(const tracer *r, const call *in, token_run use, bool matters)
{
    const token *before = use.first - 1, *after = use.end;
    while (token_is(before, "(") && token_is(after, ")") && before[-1].kind != TOKEN_NAME)
        before--, after++;
    if (token_is(before, "&") && !token_among(before - 1, " & auto float float3 float4 "))
        return true;
    const token *taker = enclosing_bracket(in->function->body.first, use.first) - 1;
    bool is_handed_on = token_is_mark(before, "(,=?:{") && token_is_mark(after, "),;:}") &&
                        !token_among(taker, makers);
    return matters && (increment_at(before - 1) || increment_at(after) || assignment_at(after) ||
                       token_is_mark(after, ".[") || (is_handed_on && r->has_references));
}

static bool is_declared(const tracer *r, const token *name, statement_kind kind)
{
    const statement_list *all = &r->source->statements;
    for (const statement *s = all->items; s < all->items + all->count; s++)
        for (size_t i = 0;
             s->kind == kind && (kind == STATEMENT_FUNCTION || s->owner < 0) && i < s->name_count;
             i++)
            if (token_same(s->names[i], name))
                return true;
    return false;
}

/* Returns whether `name` is one of the function's parameters. */
static bool trace_parameter(tracer *r, call *in, const token *name, bool scalar)
{
    for (size_t i = 0; i < in->param_count; i++) {
        parameter p = parameter_of(r->source, in->params[i]);
        if (!p.name || !token_same(p.name, name))
            continue;
        if (!in->caller)
            r->makes = r->makes || i > 0;
        else if (i < in->argument_count)
            trace(r, in->caller, in->arguments[i], scalar);
        else
            give_up(r, name, scalar);
        return true;
    }
    return false;
}

/* Whether it declares a variable whose value comes from a lambda's caller or a range. */
static bool is_bound_unseen(const call *in, const token *t)
{
    const token *open = enclosing_bracket(in->function->body.first, t);
    bool declares = (t[-1].kind == TOKEN_NAME && !token_among(t - 1, " return else do ")) ||
                    (token_is(t - 1, "&") && !token_is(t - 2, "&"));
    return (declares && (token_is_mark(t + 1, "(:") || token_is(open, "("))) ||
           (token_is(open, "[") && token_is_mark(t + 1, ",]") && token_is_mark(t - 1, "[,") &&
            !token_is_mark(open - 1, "=(,"));
}

/* Whether its value comes from outside the function. One that is declared nowhere is the compiler's
 * to report. */
static bool is_outer(const tracer *r, const call *in, const token *name)
{
    token_run template_params = in->function->template_params;
    return is_declared(r, name, STATEMENT_VARIABLE) ||
           runs_mention((run_list){&template_params, 1}, name);
}

static void trace_variable(tracer *r, call *in, const token *name, bool scalar)
{
    if (runs_mention(in->traced, name))
        return;
    arena *memory = r->source->memory;
    *PUSH(memory, in->traced.items, in->traced.count) = (token_run){name, name + 1};
    token_run body = in->function->body, lanes[LANES];
    bool is_param = trace_parameter(r, in, name, scalar), is_set = is_param, all_zero;
    bool is_sum = run_has(body, arena_format(memory, "%s . w + =", token_text(memory, name)));
    const token *written_to = body.first;
    for (const token *t = body.first; t < body.end; t++) {
        if (!token_same(t, name) || token_is(t - 1, "."))
            continue;
        int lane = lane_at(t + 2);
        const token *after = lane < LANES ? t + 3 : t + 1;
        bool lost = is_bound_unseen(in, t);
        if (lane < LANES && assignment_at(after)) {
            lost = lost || (t < written_to && !token_is_mark(t - 1, ";,="));
            written_to = t < written_to ? written_to : trace_member_writes(r, in, t);
            is_set = true;
        } else if (lane == LANES && (assignment_at(after) == 1 || token_is(after, "{"))) {
            after += token_is(after, "=");
            token_run value = {after, next_mark(after, body.end, ";,)]}")};
            if (!(is_sum && members_of(r, value, lanes, &all_zero) && all_zero))
                trace(r, in, value, scalar);
            is_set = true;
        } else {
            bool matters = lane == LANES || (lane == W) == r->of_alpha;
            lost = lost || escapes(r, in, (token_run){t, after}, matters);
        }
        if (lost)
            give_up(r, t, scalar);
    }
    if ((!is_set && (scalar || !r->of_alpha)) || (!is_param && is_outer(r, in, name)))
        give_up(r, name, scalar);
}

/* Whether `result` is the last p in `p.w = 1; return p;`. */
static bool is_made_opaque(const token *first, token_run result)
{
    const token *t = result.first - 7;
    return result.first - first >= 7 && result.end - result.first == 1 &&
           token_is_mark(t - 1, ";{}") && token_same(t, result.first) &&
           run_has((token_run){t + 1, t + 4}, ". w =") && is_number((token_run){t + 4, t + 5}, 1) &&
           token_is(t + 5, ";");
}

static void trace_function(tracer *r, call *in, bool scalar)
{
    const token_run body = in->function->body;
    in->params = split_at_commas(r->source->memory, in->function->params, &in->param_count);
    for (const token *t = body.first; t < body.end; t = lambda_end(t, body.end) + 1) {
        if (!token_is(t, "return"))
            continue;
        token_run result = {t + 1, next_mark(t, body.end, ";")};
        if (r->of_alpha && is_made_opaque(body.first, result))
            r->mixes = true;
        else
            trace(r, in, result, scalar);
    }
}

/* Traces every function of that name, and returns whether there is one. */
static bool trace_call(tracer *r, call *in, token_run value, bool scalar)
{
    bool found = false;
    const statement_list *all = &r->source->statements;
    for (const statement *s = all->items; s < all->items + all->count; s++) {
        if (s->kind != STATEMENT_FUNCTION || !s->body.first || s->owner >= 0 || s->qualifier ||
            !token_same(s->name, value.first))
            continue;
        call callee = {.function = s, .caller = in};
        callee.arguments = split_at_commas(
            r->source->memory, (token_run){value.first + 2, value.end - 1}, &callee.argument_count);
        trace_function(r, &callee, scalar);
        found = true;
    }
    return found;
}

static bool is_image_read(const tracer *r, token_run value)
{
    const token *method = value.first + 2;
    return token_is(method - 1, ".") && token_among(method, " at inside bilinear ") &&
           closes(method + 1, value) && !is_declared(r, method, STATEMENT_FUNCTION);
}

/* The colon that belongs to the question mark at `t`, or `end`. */
static const token *colon_for(const token *t, const token *end)
{
    for (int open = 1; open > 0 && t < end; open += token_is(t, "?") ? 1 : -1)
        t = next_mark(t + 1, end, "?:");
    return t;
}

/* `value` may become the result or, if it is `scalar`, the result's alpha. */
static void trace(tracer *r, call *in, token_run value, bool scalar)
{
    const token *t = value.first, *question = next_mark(t, value.end, "?");
    const token *colon = colon_for(question, value.end);
    token_run lanes[LANES] = {0};
    bool all_zero, is_name = t->kind == TOKEN_NAME;
    const token *comma = next_mark(t, value.end, ",");
    if (++r->steps > MAX_STEPS || t >= value.end ||
        (comma < value.end && question < comma && comma < colon)) {
        give_up(r, t, false);
    } else if (comma < value.end) {
        trace(r, in, (token_run){comma + 1, value.end}, scalar);
    } else if (colon < value.end && !assignment_at(t) && !assignment_at(t + 1)) {
        trace(r, in, (token_run){question + 1, colon}, scalar);
        trace(r, in, (token_run){colon + 1, value.end}, scalar);
    } else if (token_is(t, "(") && closes(t, value)) {
        trace(r, in, (token_run){t + 1, value.end - 1}, scalar);
    } else if (is_name && t + 1 == value.end) {
        trace_variable(r, in, t, scalar);
    } else if (scalar && is_alpha_of_vector(value)) {
        trace(r, in, (token_run){t, value.end - 2}, false);
    } else if (!scalar && members_of(r, value, lanes, &all_zero)) {
        r->makes = r->makes || (all_zero && r->of_alpha);
        if (!all_zero)
            trace_lanes(r, in, lanes);
    } else if (!(scalar ? is_number(value, 1) : is_image_read(r, value)) &&
               !(is_name && token_is(t + 1, "(") && closes(t + 1, value) &&
                 trace_call(r, in, value, scalar))) {
        give_up(r, t, scalar);
    }
}

const char *channels_needed(const outlined_source *source, const statement *function,
                            const token **doubt)
{
    tracer colour = {.source = source, .reach = reach_of(source, function->body)};
    colour.has_references = may_bind_references(colour.reach);
    tracer alpha = colour;
    alpha.of_alpha = true;
    trace_function(&colour, &(call){.function = function}, false);
    trace_function(&alpha, &(call){.function = function}, false);
    *doubt = NULL;
    if (alpha.makes || (alpha.scales && alpha.mixes))
        return "rgba";
    *doubt = alpha.doubt || alpha.sums ? alpha.doubt : alpha.scales;
    return colour.makes || (colour.sets_x_alone && colour.mixes) ? "rgb" : "same";
}
