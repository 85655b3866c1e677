#include "jit/outline.h"

#include "base/strbuf.h"

#include <stdlib.h>
#include <string.h>

static void add_name(arena *memory, name_set *set, const token *t)
{
    *PUSH(memory, set->items, set->count) = arena_copy(memory, t->text, t->length);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static void sort_names(name_set *set)
{
    if (set->count == 0)
        return;
    qsort(set->items, set->count, sizeof *set->items, compare_names);
    size_t kept = 1;
    for (size_t i = 1; i < set->count; i++)
        if (strcmp(set->items[i], set->items[kept - 1]) != 0)
            set->items[kept++] = set->items[i];
    set->count = kept;
}

bool name_set_has(const name_set *set, const char *name)
{
    return set->count > 0 && bsearch(&name, set->items, set->count, sizeof name, compare_names);
}

static bool is_mark(const token *t, const char *marks)
{
    return t->kind == TOKEN_MARK && strchr(marks, *t->text);
}

/* From an opening bracket to the one that closes it. */
static const token *closing(const token *t)
{
    for (int depth = 0; t[1].kind != TOKEN_END; t++) {
        depth += is_mark(t, "([{") - is_mark(t, ")]}");
        if (depth == 0)
            break;
    }
    return t;
}

static const char *one_line(arena *memory, const token *first, const token *last)
{
    strbuf text = {0};
    for (const token *t = first; t <= last; t++) {
        bool gap = t > first && t->text != t[-1].text + t[-1].length;
        strbuf_printf(&text, "%s%.*s", gap ? " " : "", (int)t->length, t->text);
    }
    return arena_take(memory, text.data);
}

static const char *plain_bounds(arena *memory, const token *name, const token *last)
{
    for (const token *t = name + 1; t < last; t++)
        if (t->kind == TOKEN_NAME)
            return NULL;
    return one_line(memory, name, last);
}

static bool is_attribute(const token *t)
{
    return token_is(t, "alignas") || token_is(t, "decltype") ||
           (t->length > 4 && memcmp(t->text, "__", 2) == 0 &&
            memcmp(t->text + t->length - 2, "__", 2) == 0);
}

/* Reads the statement at `first` for what it declares, and returns its last token. */
static const token *read_statement(arena *memory, outline *o, const token *first, const char *file)
{
    declaration found = {.writable = true};
    bool on_device = false, in_value = false;
    for (const token *t = first;; t++) {
        bool constant = token_is(t, "__constant__");
        on_device = on_device || constant || token_is(t, "__device__") ||
                    token_is(t, "__global__") || token_is(t, "__managed__");
        found.is_extern |= token_is(t, "extern") && t[1].kind != TOKEN_STRING;
        found.writable &= !constant && !token_is(t, "const") && !token_is(t, "constexpr");
        if (is_attribute(t) && is_mark(t + 1, "(")) {
            const token *last = closing(t + 1);
            if (token_is(t, "__launch_bounds__"))
                found.bounds = plain_bounds(memory, t, last);
            t = last;
        } else if (is_mark(t, in_value ? ";" : ";{}") || token_is(t, "operator")) {
            return t;
        } else if (on_device && !in_value && t->kind == TOKEN_NAME && is_mark(t + 1, "([=;,{")) {
            found.name = arena_copy(memory, t->text, t->length);
            found.at = (place){file, t->line};
            found.conditional = t->conditional;
            found.is_function = is_mark(t + 1, "(");
            if (found.is_function)
                found.text = one_line(memory, first, closing(t + 1));
            *PUSH(memory, o->declarations, o->declaration_count) = found;
            if (found.is_function)
                return closing(t + 1);
        } else if (on_device && is_mark(t, "([{")) {
            t = closing(t);
        } else if (is_mark(t, "=,")) {
            in_value = on_device && *t->text == '=';
        }
        if (t[1].kind == TOKEN_END || t[1].in_directive)
            return t;
    }
}

void outline_add(arena *memory, outline *o, const token *tokens, const char *file)
{
    for (const token *t = tokens; t->kind != TOKEN_END; t++) {
        if (t->kind == TOKEN_NAME)
            add_name(memory, &o->names, t);
        if (t->kind == TOKEN_NAME && is_mark(t + 1, "("))
            add_name(memory, &o->called, t);
        if (t->starts_directive && token_is(t + 1, "define") && t[2].kind == TOKEN_NAME)
            add_name(memory, &o->macros, t + 2);
    }
    for (const token *t = tokens; t->kind != TOKEN_END; t++)
        if (!t->in_directive)
            t = read_statement(memory, o, t, file);
}

void outline_finish(outline *o)
{
    sort_names(&o->names);
    sort_names(&o->called);
    sort_names(&o->macros);
}

const declaration *outline_find(const outline *o, const char *name, bool is_function)
{
    for (size_t i = 0; i < o->declaration_count; i++) {
        const declaration *d = &o->declarations[i];
        if (d->is_function == is_function && strcmp(d->name, name) == 0)
            return d;
    }
    return NULL;
}
