/* Chooses a kernel's block and grid. The block's size is free only if each thread has a global
 * index of the usual form and does not cooperate with other threads. The grid then covers the bound
 * that the index is compared with, or else the first input. */
#include "infer/kernel.h"

#include "base/ini.h"

#include <string.h>

enum { MAX_DEFINITIONS = 4, LEAST_FIXED_SIZE = 16 };

static const token *find_along(const kernel_draft *k, const char *pattern, int axis)
{
    char *text = arena_string(k->memory, pattern);
    for (char *c = text; (c = strchr(c, '@'));)
        *c = "xyz"[axis];
    return runs_find(k->reach, text);
}

/* Where blockIdx is multiplied by the block's size and by nothing else, or NULL. */
static const token *find_global_index(const kernel_draft *k, int axis)
{
    static const char *const forms[] = {
        "blockIdx . @ * blockDim . @", "blockDim . @ * blockIdx . @", "blockIdx . @ , blockDim . @",
        "blockDim . @ , blockIdx . @"};
    const token *found = NULL;
    for (size_t i = 0; i < COUNT_OF(forms) && !found; i++) {
        found = find_along(k, forms[i], axis);
        found = found && (token_is(found - 1, "*") || token_is(found + 7, "*")) ? NULL : found;
    }
    const char *given = k->request->keys[KEY_BLOCK];
    text_list sizes = ini_split(k->memory, given ? given : "");
    for (int i = 0; i < 2 && !found && (size_t)axis < sizes.count; i++)
        found =
            find_along(k,
                       arena_format(k->memory, i ? "%s * blockIdx . @ +" : "blockIdx . @ * %s +",
                                    sizes.items[axis]),
                       axis);
    return find_along(k, "threadIdx . @", axis) ? found : NULL;
}

static const token *assigned_name(const kernel_draft *k, const token *t)
{
    if (!t || t < k->body.first || t >= k->body.end)
        return NULL;
    while (t > k->body.first && !token_is_mark(t, "=;{}"))
        t--;
    return token_is(t, "=") && t[-1].kind == TOKEN_NAME ? t - 1 : NULL;
}

static const argument *argument_named(const kernel_draft *k, const token *name)
{
    for (size_t i = 0; i < k->argument_count; i++)
        if (k->arguments[i].declared.name && token_same(k->arguments[i].declared.name, name))
            return &k->arguments[i];
    return NULL;
}

/* Rates how likely `bound` is to be the size of the data: 3 if it uses a size argument, 2 if it
 * uses another integer argument, 1 if it is a plain number. */
static int rate_bound(const kernel_draft *k, token_run bound)
{
    double value;
    int rating = tokens_value(k->memory, bound, &value) && value >= LEAST_FIXED_SIZE;
    for (const token *t = bound.first; t < bound.end; t++) {
        const argument *a = argument_named(k, t);
        if (a && (a->role == ROLE_BUFFER || !scalar_is_integer(a->declared.type.scalar)))
            return 0;
        if (a)
            rating = a->role != ROLE_PARAM ? 3 : rating < 2 ? 2 : rating;
    }
    return rating;
}

static token_run find_bound(const kernel_draft *k, const token *index)
{
    token_run best = {0};
    int best_rating = 0;
    for (const token *t = index + 1; t + 2 < k->body.end; t++) {
        if (!token_same(t, index) || token_is_mark(t - 1, ".*+-/%") ||
            !token_is_mark(t + 1, "<>") || token_is_mark(t + 2, "<>"))
            continue;
        const token *first = t + 2 + token_is(t + 2, "=");
        token_run bound = {first, next_mark(first, k->body.end, ")&|;?,-")};
        for (int i = 0; i < MAX_DEFINITIONS && bound.end - bound.first == 1 &&
                        !argument_named(k, bound.first) && bound.first->kind == TOKEN_NAME;
             i++)
            bound = assigned_value(k->body, bound.first);
        int rating = rate_bound(k, bound);
        best = rating > best_rating ? bound : best;
        best_rating = rating > best_rating ? rating : best_rating;
    }
    return best;
}

/* In `for (int i = first; i < n; i += stride)`, it is i that has the bound. */
static void follow_into_loop(const kernel_draft *k, thread_axis *axis)
{
    token_run body = k->body;
    const token *sign =
        runs_find((run_list){&body, 1},
                  arena_format(k->memory, "= %s ;", token_text(k->memory, axis->index)));
    if (!sign || sign[-1].kind != TOKEN_NAME || !token_same(sign - 1, sign + 3) ||
        !token_is(sign + 4, "<"))
        return;
    axis->bound = find_bound(k, sign - 1);
    axis->index = axis->bound.first ? sign - 1 : axis->index;
}

void launch_read_axes(kernel_draft *k)
{
    /* Older code folds a long row of blocks into two dimensions. */
    const token *folded = runs_find(k->reach, "blockIdx . y * gridDim . x ) * blockDim . x");
    for (int i = 0; i < (folded ? 1 : 2); i++) {
        thread_axis *axis = &k->axes[i];
        const token *global = folded ? folded : find_global_index(k, i);
        axis->is_used =
            i == 0 || find_along(k, "blockIdx . @", i) || find_along(k, "threadIdx . @", i);
        axis->is_global = global;
        axis->index = assigned_name(k, global);
        axis->bound = axis->index ? find_bound(k, axis->index) : (token_run){0};
        if (axis->index && !axis->bound.first)
            follow_into_loop(k, axis);
    }
}

const char *launch_bound(const kernel_draft *k, int axis)
{
    const token_run bound = k->axes[axis].bound;
    const char *text = "";
    bool divides = false;
    for (const token *t = bound.first; t < bound.end; t++) {
        const argument *a = argument_named(k, t);
        const char *word = a ? a->passed : token_text(k->memory, t);
        double number;
        if (token_number(t, &number))
            word = arena_format(k->memory, "%.0f", number);
        else if (!a && !token_is_mark(t, "*/+()"))
            return NULL;
        divides |= token_is(t, "/");
        bool spaced = *text && !token_is(t, ")") && !token_is(t - 1, "(");
        text = arena_format(k->memory, "%s%s%s", text, spaced ? " " : "", word);
    }
    return divides ? arena_format(k->memory, "ceil(%s)", text) : *text ? text : NULL;
}

/* Numbers that the host's text gives `run`, directly or through the variables before `at`. */
static const char *host_value(const kernel_draft *k, token_run run, const token *at, int depth)
{
    const token *start = k->source->text.tokens;
    double value;
    if (tokens_value(k->memory, run, &value))
        return value >= 0 && value <= 1 << 20 ? arena_format(k->memory, "%.0f", value) : NULL;
    if (run.first >= run.end || run.first->kind != TOKEN_NAME || depth > MAX_DEFINITIONS)
        return NULL;
    if (run.end - run.first == 1) {
        while (--at > start && !(token_same(at, run.first) && token_is_mark(at + 1, "=({"))) {
        }
        bool assigned = token_is(at + 1, "=");
        const token *first = assigned ? at + 2 : at;
        return at > start ? host_value(k, (token_run){first, next_mark(first, run.first, ",;")}, at,
                                       depth + 1)
                          : NULL;
    }
    if (!token_is_mark(run.first + 1, "({") || run.end - run.first < 4)
        return NULL;
    size_t count;
    const token_run *items =
        split_at_commas(k->memory, (token_run){run.first + 2, run.end - 1}, &count);
    const char *text = count <= 3 ? "" : NULL;
    for (size_t i = 0; i < count && text; i++) {
        const char *item = host_value(k, items[i], at, depth + 1);
        text = item ? arena_format(k->memory, "%s%s%s", text, i ? ", " : "", item) : NULL;
    }
    return text;
}

/* What the file's own first launch has at `position` between <<< and >>>, or NULL. */
static const char *launched_with(const kernel_draft *k, int position)
{
    const token *start = k->source->text.tokens, *end = start + k->source->text.count;
    for (const token *t = start; t < end; t++) {
        if (!token_same(t, k->name) || !token_is(t + 1, "<"))
            continue;
        const token *open = token_is(t + 2, "<") ? t + 1 : closing_angle_in(t + 1, end) + 1;
        if (!token_is(open, "<") || !token_is(open + 2, "<"))
            continue;
        const token *first = open + 3;
        for (int i = 0; i < position && first < end && !token_is(first - 1, ">"); i++)
            first = next_mark(first, end, ",>") + 1;
        if (first < end && !token_is(first - 1, ">"))
            return host_value(k, (token_run){first, next_mark(first, end, ",>")}, t, 0);
    }
    return NULL;
}

static const char *why_block_matters(const kernel_draft *k)
{
    static const char *const together[] = {
        "__syncthreads",  "__shfl_sync",   "__shfl_down_sync",  "__shfl_xor_sync",
        "__shfl_up_sync", "__ballot_sync", "this_thread_block", "warpSize"};
    if (runs_find(k->reach, "__shared__"))
        return "it uses shared memory, which is sized for one shape of block";
    for (size_t i = 0; i < COUNT_OF(together); i++)
        if (runs_find(k->reach, together[i]))
            return "the threads of a block work together";
    return NULL;
}

static const char *why_grid_is_unknown(const kernel_draft *k)
{
    if (find_along(k, "blockIdx . @", 2) || find_along(k, "threadIdx . @", 2))
        return "it has a z index, and nothing says what that runs over";
    for (int i = 0; i < 2; i++)
        if (k->axes[i].is_used && !k->axes[i].is_global)
            return "its index is not blockIdx * blockDim + threadIdx, so a block's share is "
                   "unknown";
    return NULL;
}

/* How far the axis must reach. A size that the source fixes must be the input's. */
static const char *extent_of(kernel_draft *k, int axis)
{
    const char *bound = launch_bound(k, axis);
    const char *whole = k->axes[1].is_used ? (axis ? "h" : "w") : k->elements;
    double fixed;
    if (bound && tokens_value(k->memory, k->axes[axis].bound, &fixed))
        draft_check(k, axis ? "fixed_height" : "fixed_size",
                    arena_format(k->memory, "%s == %s", whole, bound),
                    arena_format(k->memory,
                                 "the source fixes a size at %s, and the input's is {%s}", bound,
                                 whole));
    else if (bound && !k->axes[1].is_used && !k->is_picture && !strstr(bound, "count(") &&
             argument_indexed_by(k, k->first, token_text(k->memory, k->axes[0].index)))
        draft_check(k, "inside", arena_format(k->memory, "%s <= %s", bound, whole),
                    arena_format(k->memory,
                                 "the kernel would read {%s} elements, and the input has {%s}",
                                 bound, whole));
    if (bound && axis == 1 && strcmp(bound, "w") == 0 && !argument_with_role(k, ROLE_HEIGHT))
        draft_check(k, "square", "h == w", "the kernel has one size, and the input is {w}x{h}");
    bool spans_channels = axis == 0 && !k->axes[1].is_used && argument_with_role(k, ROLE_CHANNELS);
    return bound            ? bound
           : spans_channels ? arena_format(k->memory, "count(%s)", k->first->key)
                            : whole;
}

/* Without a test of the index, there may be no thread past the end. That would hide a forgotten
 * test from --sanitize. */
static bool is_guarded(const kernel_draft *k, int axis)
{
    return k->axes[axis].bound.first || ((!k->axes[axis].index || k->request->sanitize) &&
                                         (argument_with_role(k, ROLE_LENGTH) ||
                                          argument_with_role(k, axis ? ROLE_HEIGHT : ROLE_WIDTH)));
}

/* Its __launch_bounds__, or else the most that any block has. */
static double most_threads(const kernel_draft *k)
{
    token_run head = k->head;
    const token *word = runs_find((run_list){&head, 1}, "__launch_bounds__ (");
    double most;
    return word && tokens_value(k->memory,
                                (token_run){word + 2, next_mark(word + 2, head.end, ",)")}, &most)
               ? most
               : 1024;
}

static const char *usual_block(const kernel_draft *k, const char *const extents[2])
{
    const char *sizes[2] = {"256", NULL};
    for (int i = 0; i < 2 && k->axes[i].is_used; i++) {
        sizes[i] = most_threads(k) < 256
                       ? (k->axes[1].is_used ? (i ? "2" : "16")
                                             : arena_format(k->memory, "%.0f", most_threads(k)))
                   : k->axes[1].is_used ? "16"
                                        : "256";
        if (!is_guarded(k, i) && !why_grid_is_unknown(k) && !why_block_matters(k))
            sizes[i] =
                arena_format(k->memory, "%s %% %s == 0 ? %s : 1", extents[i], sizes[i], sizes[i]);
    }
    return sizes[1] ? arena_format(k->memory, "%s, %s", sizes[0], sizes[1]) : sizes[0];
}

static void write_cover(kernel_draft *k, const char *const extents[2], bool any_block, strbuf *out)
{
    text_list sizes = ini_split(k->memory, k->block);
    const char *reason = why_grid_is_unknown(k);
    if (reason)
        draft_doubt(k, out, "grid=", reason);
    else
        strbuf_puts(out, "; Guess: a thread for each element.\n");
    strbuf_printf(out, "cover = %s%s%s\n", extents[0], extents[1] ? ", " : "",
                  extents[1] ? extents[1] : "");
    k->blocks_x =
        arena_format(k->memory, "ceil(%s / (%s))", extents[0], sizes.count ? sizes.items[0] : "1");
    for (size_t i = 0; i < 2 && i < sizes.count && extents[i] && !any_block && !reason; i++)
        if (!is_guarded(k, (int)i))
            draft_check(
                k, i ? "whole_blocks_y" : "whole_blocks",
                arena_format(k->memory, "%s %% (%s) == 0", extents[i], sizes.items[i]),
                arena_format(k->memory,
                             "the kernel does not test its index, and {%s} is no multiple of "
                             "the block's {%s}",
                             extents[i], sizes.items[i]));
}

void launch_write(kernel_draft *k, strbuf *out)
{
    const char *const *keys = k->request->keys;
    const char *extents[2] = {k->elements, NULL};
    for (int i = 0; i < 2 && k->axes[i].is_used && !keys[KEY_GRID]; i++)
        extents[i] = extent_of(k, i);
    const char *reason = why_block_matters(k);
    if (!reason && (keys[KEY_GRID] || why_grid_is_unknown(k)))
        reason = "the size of a block decides which elements it works on";
    const char *launched = reason ? launched_with(k, 1) : NULL;
    k->block = keys[KEY_BLOCK] ? keys[KEY_BLOCK]
               : launched      ? launched
               : reason        ? (k->axes[1].is_used ? "16, 16" : "256")
                               : usual_block(k, extents);
    if (!keys[KEY_BLOCK] && reason)
        draft_doubt(
            k, out, "block=",
            launched ? arena_format(k->memory, "%s; the file launches it with %s", reason, launched)
                     : reason);
    else if (!keys[KEY_BLOCK])
        strbuf_puts(out, "; Guess: any size of block will do.\n");
    strbuf_printf(out, "block = %s\n", k->block);
    if (keys[KEY_GRID]) {
        text_list sizes = ini_split(k->memory, keys[KEY_GRID]);
        k->blocks_x = sizes.count ? sizes.items[0] : "1";
        strbuf_printf(out, "grid = %s\n", keys[KEY_GRID]);
    } else {
        write_cover(k, extents, !keys[KEY_BLOCK] && !reason, out);
    }
    bool is_dynamic =
        runs_find(k->reach, "extern __shared__") || runs_find(k->reach, "__shared__ extern");
    const char *shared = keys[KEY_SHARED] ? keys[KEY_SHARED] : launched_with(k, 2);
    if (is_dynamic && !keys[KEY_SHARED])
        draft_doubt(k, out,
                    "shared=", "it has an extern __shared__ array, whose bytes the launch sets");
    if (is_dynamic || keys[KEY_SHARED])
        strbuf_printf(out, "shared = %s\n", shared ? shared : "16384");
}
