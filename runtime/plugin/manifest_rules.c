/* The names that expressions see, and the sections that hold nothing else: [size] and [check]. */
#include "plugin/reader.h"

#include "plugin/manifest.h"
#include "plugin/param.h"

#include <string.h>

static void add_name(manifest_reader *r, const char *name, size_t slot)
{
    *PUSH(r->memory, r->scope.names, r->scope.count) = (expr_name){name, slot, false};
}

static void add_param_names(manifest_reader *r, const param_spec *spec, size_t slot)
{
    int width = param_width(spec->type);
    if (width == 1)
        add_name(r, spec->name, slot);
    int members = spec->type == PARAM_FLOATS ? 4 : width > 1 ? width : 0;
    for (int i = 0; i < members; i++)
        add_name(r, arena_format(r->memory, "%s.%c", spec->name, "xyzw"[i]), slot + i);
    add_name(r, arena_format(r->memory, "given(%s)", spec->name), slot + PARAM_SLOT_GIVEN);
    if (spec->type == PARAM_FLOATS || spec->type == PARAM_CODE)
        add_name(r, arena_format(r->memory, "count(%s)", spec->name), slot + PARAM_SLOT_COUNT);
    if (spec->type == PARAM_FLOATS)
        add_name(r, arena_format(r->memory, "%s.columns", spec->name), slot + PARAM_SLOT_COLUMNS);
    if (spec->type == PARAM_CODE)
        add_name(r, arena_format(r->memory, "%s.arguments", spec->name), slot);
}

static void add_buffer_names(manifest_reader *r, const buffer_spec *spec, size_t slot)
{
    static const char *const members[] = {"h", "w", "c", "bits"};
    for (size_t i = 0; i < COUNT_OF(members) && spec->type == DT_NONE; i++)
        add_name(r, arena_format(r->memory, "%s.%s", spec->name, members[i]), slot + i);
    if (spec->role == BUFFER_INPUT && spec->type != DT_NONE)
        add_name(r, arena_format(r->memory, "%s.c", spec->name), slot + BUFFER_SLOT_C);
    if (spec->role == BUFFER_INPUT)
        add_name(r, arena_format(r->memory, "given(%s)", spec->name), slot + BUFFER_SLOT_GIVEN);
    add_name(r, arena_format(r->memory, "count(%s)", spec->name), slot + BUFFER_SLOT_COUNT);
    add_name(r, arena_format(r->memory, "%s.rank", spec->name), slot + BUFFER_SLOT_RANK);
    if (spec->role != BUFFER_INPUT && spec->type != DT_NONE)
        add_name(r, arena_format(r->memory, "value(%s)", spec->name), slot + BUFFER_SLOT_VALUE);
}

static void add_choice(manifest_reader *r, const char *name, size_t index)
{
    *PUSH(r->memory, r->scope.names, r->scope.count) = (expr_name){name, index, true};
}

/* A choice goes by its bare name only if no other enum gives that name another number. */
static bool choice_is_plain(const plugin *p, const char *choice, size_t index)
{
    for (size_t i = 0; i < p->param_count; i++) {
        int other = p->params[i].choices ? text_index(choice, p->params[i].choices) : -1;
        if (other >= 0 && (size_t)other != index)
            return false;
    }
    return true;
}

static void add_choice_names(manifest_reader *r, const param_spec *spec)
{
    for (size_t i = 0; i < spec->choice_count; i++) {
        const char *word = manifest_c_name(r->memory, spec->choices[i]);
        add_choice(r, arena_format(r->memory, "%s.%s", spec->name, spec->choices[i]), i);
        if (strchr(spec->choices[i], '-'))
            add_choice(r, arena_format(r->memory, "%s.%s", spec->name, word), i);
        if (choice_is_plain(r->made, spec->choices[i], i))
            add_choice(r, word, i);
    }
}

static size_t size_slot(const manifest_reader *r, size_t size)
{
    return dimension_slot(r->made, r->rules->dimension_count + size);
}

/* The manifest's own names come first, so that a new built-in one never changes its meaning. */
jitsvc_status manifest_open_scope(manifest_reader *r)
{
    const plugin *p = r->made;
    const section_list *sizes = &r->sections[SECTION_SIZE];
    r->rules->slot_count = size_slot(r, sizes->count);
    for (size_t i = 0; i < r->rules->dimension_count; i++)
        add_name(r, r->rules->dimensions[i], dimension_slot(p, i));
    for (size_t i = 0; i < sizes->count; i++)
        add_name(r, sizes->items[i]->name, size_slot(r, i));
    for (size_t i = 0; i < p->param_count; i++)
        add_param_names(r, &p->params[i], param_slot(i));
    size_t image = first_image_input(p);
    if (image < p->input_count) {
        add_name(r, "w", buffer_slot(p, image) + BUFFER_SLOT_W);
        add_name(r, "h", buffer_slot(p, image) + BUFFER_SLOT_H);
        add_name(r, "c", buffer_slot(p, image) + BUFFER_SLOT_C);
    }
    for (size_t i = 0; i < p->buffer_count; i++)
        add_buffer_names(r, &p->buffers[i], buffer_slot(p, i));
    for (size_t i = 0; i < p->param_count; i++)
        add_choice_names(r, &p->params[i]);
    add_name(r, "cpu", SLOT_CPU);
    add_name(r, "cuda", SLOT_CUDA);
    add_name(r, "full_scale", SLOT_FULL_SCALE);
    add_name(r, "volume", SLOT_VOLUME);
    add_name(r, "depth", SLOT_DEPTH);
    add_name(r, "nodata", SLOT_NO_DATA);
    add_name(r, "layers", SLOT_LAYERS);
    add_name(r, "tiled", SLOT_TILED);
    add_name(r, "tile.left", SLOT_TILE_LEFT);
    add_name(r, "tile.top", SLOT_TILE_TOP);
    add_name(r, "tile.w", SLOT_TILE_W);
    add_name(r, "tile.h", SLOT_TILE_H);
    add_name(r, "part.w", SLOT_PART_W);
    add_name(r, "part.h", SLOT_PART_H);
    add_name(r, "pixel_width", SLOT_PIXEL_WIDTH);
    add_name(r, "pixel_height", SLOT_PIXEL_HEIGHT);
    add_name(r, "pixel_depth", SLOT_PIXEL_DEPTH);
    add_name(r, "calibrated", SLOT_CALIBRATED);
    add_name(r, "calibrated_z", SLOT_CALIBRATED_Z);
    return JITSVC_OK;
}

jitsvc_status manifest_expr(manifest_reader *r, const ini_entry *entry, const expr **out)
{
    return entry ? expr_parse(r->memory, entry->value, &r->scope, entry->at, out, r->err)
                 : JITSVC_OK;
}

jitsvc_status manifest_exprs(manifest_reader *r, const ini_entry *entry, size_t least, size_t most,
                             const expr **out, size_t *count)
{
    if (!entry)
        return JITSVC_OK;
    text_list list = ini_split(r->memory, entry->value);
    if (list.count < least || list.count > most) {
        const char *wanted = least == most ? arena_format(r->memory, "%zu", most)
                                           : arena_format(r->memory, "%zu to %zu", least, most);
        return error_at(r->err, JITSVC_ERR_SYNTAX, entry->at, "%s has %zu values, expected %s",
                        entry->key, list.count, wanted);
    }
    jitsvc_status status = JITSVC_OK;
    for (size_t i = 0; i < list.count && status == JITSVC_OK; i++)
        status = expr_parse(r->memory, list.items[i], &r->scope, entry->at, &out[i], r->err);
    if (count && status == JITSVC_OK)
        *count = list.count;
    return status;
}

/* Formulas may use each other in any order. A cycle is allowed where given() can break it, as when
 * a width follows from a height or a height from a width; service_bind() reports an unbroken one.
 */
static jitsvc_status check_circles(manifest_reader *r)
{
    const plugin_rules *rules = r->rules;
    bool *waiting = arena_alloc(r->memory, rules->slot_count);
    bool *givens = arena_alloc(r->memory, rules->slot_count);
    for (size_t i = 0; i < r->made->param_count; i++)
        givens[param_slot(i) + PARAM_SLOT_GIVEN] = true;
    for (size_t i = 0; i < r->made->input_count; i++)
        givens[buffer_slot(r->made, i) + BUFFER_SLOT_GIVEN] = true;
    for (size_t i = 0; i < rules->formula_count; i++)
        waiting[rules->formulas[i].slot] = !expr_reads_any(rules->formulas[i].value, givens);
    const formula *stuck = NULL;
    for (bool progress = true; progress;) {
        progress = false;
        stuck = NULL;
        for (size_t i = rules->formula_count; i-- > 0;) {
            const formula *f = &rules->formulas[i];
            if (waiting[f->slot] && expr_reads_any(f->value, waiting)) {
                stuck = f;
            } else if (waiting[f->slot]) {
                waiting[f->slot] = false;
                progress = true;
            }
        }
    }
    if (!stuck)
        return JITSVC_OK;
    return error_at(r->err, JITSVC_ERR_SYNTAX, expr_place(stuck->value),
                    "%s is '%s', which depends on a value that depends on itself", stuck->name,
                    expr_text(stuck->value));
}

static jitsvc_status define_size(manifest_reader *r, const ini_section *section, size_t slot)
{
    const ini_entry *entry;
    formula size = {.name = section->name, .slot = slot};
    jitsvc_status status = manifest_check_name(r, section);
    if (status == JITSVC_OK)
        status = manifest_check_unique(r, section, SECTION_PARAM);
    if (status == JITSVC_OK)
        status = ini_require(section, "value", &entry, r->err);
    if (status == JITSVC_OK)
        status = manifest_expr(r, entry, &size.value);
    if (status == JITSVC_OK)
        *PUSH(r->memory, r->rules->formulas, r->rules->formula_count) = size;
    return status;
}

jitsvc_status manifest_define_sizes(manifest_reader *r)
{
    const section_list *sizes = &r->sections[SECTION_SIZE];
    jitsvc_status status = JITSVC_OK;
    for (size_t i = 0; i < sizes->count && status == JITSVC_OK; i++)
        status = define_size(r, sizes->items[i], size_slot(r, i));
    return status == JITSVC_OK ? check_circles(r) : status;
}

static jitsvc_status read_message(manifest_reader *r, const ini_entry *entry, check_rule *check)
{
    jitsvc_status status = JITSVC_OK;
    for (const char *at = entry->value; *at && status == JITSVC_OK;) {
        const char *open = strchrnul(at, '{'), *close = strchrnul(open, '}');
        message_part *part = PUSH(r->memory, check->message, check->part_count);
        part->text = arena_copy(r->memory, at, open - at);
        if (!*open)
            break;
        if (!*close)
            return error_at(r->err, JITSVC_ERR_SYNTAX, entry->at,
                            "the message has a '{' with no '}'");
        status = expr_parse(r->memory, arena_copy(r->memory, open + 1, close - open - 1), &r->scope,
                            entry->at, &part->value, r->err);
        at = close + 1;
    }
    return status;
}

jitsvc_status manifest_define_checks(manifest_reader *r)
{
    const section_list *sections = &r->sections[SECTION_CHECK];
    jitsvc_status status = JITSVC_OK;
    for (size_t i = 0; i < sections->count && status == JITSVC_OK; i++) {
        const ini_entry *that, *message = ini_find(sections->items[i], "message");
        check_rule *check = PUSH(r->memory, r->rules->checks, r->rules->check_count);
        status = ini_require(sections->items[i], "that", &that, r->err);
        if (status == JITSVC_OK)
            status = manifest_expr(r, that, &check->that);
        if (status == JITSVC_OK && message)
            status = read_message(r, message, check);
    }
    return status;
}
