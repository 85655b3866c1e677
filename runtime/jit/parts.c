#include "jit/parts.h"

#include "jit/unit.h"

typedef struct {
    digest source_id;
    size_t item; /* the first that reaches it */
} claim;

/* A union-find over items. */
typedef struct {
    arena *memory;
    size_t *parent;
    claim *claims;
    size_t claim_count;
} grouping;

static size_t first_of_group(const grouping *g, size_t item)
{
    while (g->parent[item] != item)
        item = g->parent[item];
    return item;
}

/* Each part loads the whole unit again, which pays only for a plugin that is slow to compile. One
 * that needs no probe has no variables or exports for the parts to share. */
static bool may_be_copied(const plugin_source *source)
{
    return source_tests_quick(source) && !unit_needs_probe(&(unit){.source = source});
}

static void reach(grouping *g, size_t item, const plugin_source *source)
{
    for (size_t i = 0; i < g->claim_count; i++) {
        if (!digest_equal(g->claims[i].source_id, source->id))
            continue;
        size_t a = first_of_group(g, item), b = first_of_group(g, g->claims[i].item);
        g->parent[a > b ? a : b] = a > b ? b : a;
        return;
    }
    *PUSH(g->memory, g->claims, g->claim_count) = (claim){source->id, item};
    for (size_t i = 0; i < source->plugin->require_count; i++)
        reach(g, item, source->required[i]);
}

size_t parts_find(arena *memory, code_item *const *items, size_t count, item_list **out)
{
    grouping g = {.memory = memory, .parent = arena_alloc(memory, count * sizeof *g.parent)};
    for (size_t i = 0; i < count; i++) {
        g.parent[i] = i;
        for (size_t k = 0; k < items[i]->fragment_count; k++) {
            const fragment *f = &items[i]->fragments[k];
            if (f->takes_function || !items[i]->is_kernel)
                return 0;
            if (f->owner && !may_be_copied(f->owner))
                reach(&g, i, f->owner);
        }
    }
    item_list *parts = *out = arena_alloc(memory, count * sizeof *parts);
    size_t part_count = 0, *part_of = arena_alloc(memory, count * sizeof *part_of);
    for (size_t i = 0; i < count; i++) {
        size_t first = first_of_group(&g, i);
        part_of[i] = first == i ? part_count++ : part_of[first];
        item_list *part = &parts[part_of[i]];
        *PUSH(memory, part->items, part->count) = items[i];
    }
    return part_count > 1 ? part_count : 0;
}
