/* The keys that let a service run on a tile of an image that is too large for memory. */
#include "plugin/reader.h"

/* Kernels merge what they gather themselves, in whatever order the tiles come. */
static jitsvc_status check_gathered(manifest_reader *r, size_t buffer)
{
    const plugin *p = r->made;
    const buffer_spec *spec = &p->buffers[buffer];
    bool gathered = spec->role == BUFFER_SCRATCH;
    for (size_t i = 0; i < p->pass_count; i++)
        gathered |= p->passes[i].gathers && pass_uses_buffer(&p->passes[i], buffer);
    if (!gathered || spec->merge == MERGE_NONE || spec->merge == MERGE_ONCE ||
        merge_is_exact(spec->merge, spec->type))
        return JITSVC_OK;
    const ini_entry *entry = ini_find(r->buffer_sections.items[buffer], "merge");
    return error_at(r->err, JITSVC_ERR_SYNTAX, entry->at,
                    "merge is %s, expected sum, min, max or `or` of an i32, u32 or i64; floats "
                    "would depend on the order of the tiles, so for them use `merge = once` and "
                    "write a separate element for each cell",
                    entry->value);
}

static bool reads_any(const expr *const *list, size_t count, const bool *marked)
{
    for (size_t i = 0; i < count; i++)
        if (list[i] && expr_reads_any(list[i], marked))
            return true;
    return false;
}

static void find_what_follows_tile(manifest_reader *r)
{
    const plugin_rules *rules = r->rules;
    bool *marked = arena_alloc(r->memory, rules->slot_count);
    for (size_t slot = SLOT_TILE_LEFT; slot <= SLOT_PART_H; slot++)
        marked[slot] = true;
    for (bool progress = true; progress;) {
        progress = false;
        for (const formula *f = rules->formulas; f < rules->formulas + rules->formula_count; f++)
            if (!marked[f->slot] && expr_reads_any(f->value, marked))
                marked[f->slot] = progress = true;
    }
    plugin *p = r->made;
    for (const pass_spec *pass = p->passes; pass < p->passes + p->pass_count; pass++)
        p->follows_tile |= reads_any(pass->grid, 3, marked) || reads_any(pass->cover, 3, marked);
    for (buffer_spec *spec = p->buffers; spec < p->buffers + p->buffer_count; spec++)
        spec->of_tile = spec->role == BUFFER_SCRATCH && spec->merge == MERGE_NONE && spec->shape &&
                        reads_any(spec->shape, spec->rank, marked);
}

static jitsvc_status define_gathering(manifest_reader *r, bool uses_position)
{
    plugin *p = r->made;
    bool merges = false;
    for (size_t i = 0; i < p->buffer_count; i++)
        merges |= p->buffers[i].merge != MERGE_NONE;
    jitsvc_status status = manifest_exprs(r, ini_find(r->head, "cell"), 2, 2, p->cell, NULL);
    for (size_t i = 0; i < p->pass_count && status == JITSVC_OK; i++) {
        const ini_entry *entry = ini_find(r->sections[SECTION_PASS].items[i], "gathers");
        pass_spec *pass = &p->passes[i];
        status = ini_bool(entry, &pass->gathers, r->err);
        if (status != JITSVC_OK || !pass->gathers)
            continue;
        if (!p->follows_tile || !buffer_is_plane(p->buffers) || pass->swaps || !merges ||
            (p->reach[0] && uses_position))
            status =
                error_at(r->err, JITSVC_ERR_SYNTAX, entry->at,
                         "a pass with `gathers` needs a first input that is an image or has "
                         "`axes`, a grid computed from tile.w and tile.h, a buffer with `merge =`, "
                         "no `swap`, and `uses_position = false` if the service has a `reach`");
    }
    for (size_t i = 0; i < p->buffer_count && status == JITSVC_OK; i++)
        status = check_gathered(r, i);
    return status;
}

static jitsvc_status find_labels_buffer(manifest_reader *r, bool has_components)
{
    plugin *p = r->made;
    p->labels_buffer = p->input_count;
    jitsvc_status status = JITSVC_OK;
    for (size_t i = p->input_count + p->output_count; i < p->buffer_count && !status; i++) {
        const ini_section *section = r->buffer_sections.items[i];
        bool labels = false;
        status = manifest_allow_key(
            r, section, "labels",
            has_components && p->buffers[i].type == DT_I32 && p->buffers[i].of_tile &&
                p->labels_buffer == p->input_count,
            "one i32 scratch, sized by tile.w and tile.h, of a service with `components`");
        if (status == JITSVC_OK)
            status = ini_bool(ini_find(section, "labels"), &labels, r->err);
        if (labels)
            p->labels_buffer = i;
    }
    return status;
}

static jitsvc_status define_components(manifest_reader *r)
{
    plugin *p = r->made;
    const ini_entry *entry = ini_find(r->head, "components");
    jitsvc_status status = find_labels_buffer(r, entry);
    if (status == JITSVC_OK)
        status = manifest_allow_key(r, r->head, "separation", entry, "a service with `components`");
    if (status != JITSVC_OK || !entry)
        return status;
    bool in_scratch = p->labels_buffer != p->input_count, suits = p->input_count == 1 && !p->placed;
    for (size_t i = 0; i < p->output_count && !in_scratch; i++)
        suits &= i < 2 && p->buffers[p->input_count + i].type == DT_I32;
    if (!suits)
        return error_at(r->err, JITSVC_ERR_SYNTAX, entry->at,
                        "a service with `components` needs one input, `uses_position = false` if "
                        "it has a `reach`, and either a scratch with `labels` or i32 outputs: "
                        "the labels, and optionally their count");
    status = manifest_expr(r, ini_find(r->head, "separation"), &p->separation);
    return status == JITSVC_OK ? manifest_expr(r, entry, &p->components) : status;
}

jitsvc_status manifest_define_tiles(manifest_reader *r)
{
    plugin *p = r->made;
    const ini_entry *reach = ini_find(r->head, "reach");
    bool uses_position = true;
    jitsvc_status status = manifest_exprs(r, reach, 1, 3, p->reach, NULL);
    if (status == JITSVC_OK)
        status = manifest_allow_key(r, r->head, "uses_position", reach, "a service with a `reach`");
    if (status == JITSVC_OK)
        status = ini_bool(ini_find(r->head, "uses_position"), &uses_position, r->err);
    p->placed = reach && uses_position && p->kind != PLUGIN_PIXEL;
    find_what_follows_tile(r);
    if (status == JITSVC_OK)
        status = define_components(r);
    for (size_t i = 0; i < p->buffer_count && status == JITSVC_OK; i++) {
        const ini_section *section = r->buffer_sections.items[i];
        status = manifest_allow_key(r, section, "reads", p->placed && p->buffers[i].type == DT_NONE,
                                    "an image of a service that has a `reach` and uses positions");
        if (status == JITSVC_OK)
            status = manifest_exprs(r, ini_find(section, "reads"), 4, 4, p->buffers[i].reads, NULL);
    }
    const ini_entry *wraps = ini_find(r->head, "wraps");
    if (status == JITSVC_OK)
        status = manifest_allow_key(r, r->head, "wraps", p->input_count && p->buffers[0].reads[0],
                                    "a service whose first input has `reads`");
    if (status == JITSVC_OK && wraps)
        status = manifest_expr(r, wraps, &p->wraps);
    return status == JITSVC_OK ? define_gathering(r, uses_position) : status;
}
