#include "plan/planner.h"

#include "base/file.h"
#include "base/suggest.h"
#include "format/axes_key.h"
#include "plan/graph.h"
#include "plan/patches.h"
#include "plugin/param.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char *keep_value(planner *b, const part *section, const char *key)
{
    const ini_entry *entry = part_entry(section, key);
    return entry ? arena_string(b->memory, entry->value) : NULL;
}

const char *const plan_output_types[] = {"u8",  "u16", "f32", "i8",   "i16", "i32",
                                         "u32", "f16", "f64", "same", NULL};

static jitsvc_status read_type(planner *b, const part *section, plan_output *output)
{
    int type = -1;
    jitsvc_status status =
        ini_choice(part_entry(section, "type"), plan_output_types, &type, b->err);
    output->type = type < 0 ? DT_NONE : dtype_named(plan_output_types[type]);
    output->same_type = type >= 0 && output->type == DT_NONE;
    return status;
}

static jitsvc_status read_output_no_data(planner *b, const part *section, plan_output *output)
{
    const ini_entry *entry = part_entry(section, "nodata");
    if (!entry || text_same(entry->value, "auto"))
        return JITSVC_OK;
    output->sets_no_data = true;
    output->no_data_value = NAN;
    if (text_same(entry->value, "nan") || text_to_number(entry->value, &output->no_data_value))
        return JITSVC_OK;
    return error_at(b->err, JITSVC_ERR_SYNTAX, entry->at,
                    "nodata is '%s', expected auto, a number or nan", entry->value);
}

static jitsvc_status read_output_tiles(planner *b, const part *section, plan_output *output)
{
    enum { TILE_UNIT = 16, MAX_TILE = 8192 }; /* the unit is TIFF's */
    const ini_entry *tile = part_entry(section, "tile");
    const ini_entry *overviews = part_entry(section, "overviews");
    jitsvc_status status = ini_integer(tile, TILE_UNIT, MAX_TILE, &output->keys.tile, b->err);
    if (status == JITSVC_OK && output->keys.tile % TILE_UNIT != 0)
        return error_at(b->err, JITSVC_ERR_RANGE, tile->at, "tile is %d, expected a multiple of %d",
                        output->keys.tile, TILE_UNIT);
    if (status == JITSVC_OK)
        status = ini_bool(part_entry(section, "labels"), &output->keys.labels, b->err);
    if (status == JITSVC_OK)
        status = ini_integer(part_entry(section, "zarr_version"), 2, 3, &output->keys.zarr_version,
                             b->err);
    if (overviews && text_same(overviews->value, "auto"))
        output->keys.overviews = OVERVIEWS_AUTO;
    else if (status == JITSVC_OK && overviews &&
             ini_integer(overviews, 0, IMAGE_MAX_LEVELS - 1, &output->keys.overviews, NULL) !=
                 JITSVC_OK)
        return error_at(b->err, JITSVC_ERR_RANGE, overviews->at,
                        "overviews is '%s', expected auto or 0..%d", overviews->value,
                        IMAGE_MAX_LEVELS - 1);
    return status;
}

static jitsvc_status read_photograph_keys(planner *b, const part *section, plan_output *output)
{
    static const char *const rules[] = {"all", "colour", "none", NULL}; /* as metadata_rule */
    static const char *const layouts[] = {"hwc", "chw", NULL};
    int rule = METADATA_ALL, channels_first = 0;
    jitsvc_status status =
        ini_choice(part_entry(section, "layout"), layouts, &channels_first, b->err);
    if (status == JITSVC_OK)
        status = ini_choice(part_entry(section, "metadata"), rules, &rule, b->err);
    output->keys.metadata = rule;
    output->keys.channels_first = channels_first;
    output->keys.curve = plan_curve_of(b->made, &output->from);
    return status;
}

static jitsvc_status add_output(planner *b, const part *section)
{
    plan_output *output = PUSH(b->memory, b->made->outputs, b->made->output_count);
    *output = (plan_output){.name = arena_string(b->memory, section->name),
                            .from = plan_latest(b, section->at),
                            .keys.compression = keep_value(b, section, "compression"),
                            .keys.effort = keep_value(b, section, "effort"),
                            .at = plan_keep_place(b, section->at)};
    for (const setting *s = section->settings; s < section->settings + section->setting_count; s++)
        if (!text_same(s->entry.key, "in") && !text_same(s->entry.key, "file"))
            *PUSH(b->memory, output->settings.items, output->settings.count) =
                arena_format(b->memory, "%s=%s", s->entry.key, s->entry.value);
    const ini_entry *in = part_entry(section, "in");
    jitsvc_status status = in ? plan_read_ref(b, in->value, in->at, &output->from) : JITSVC_OK;
    if (status == JITSVC_OK)
        status = plan_check_whole(b, &output->from);
    if (status == JITSVC_OK)
        status = plan_read_file_key(b, section, &output->file, &output->literal_bytes);
    if (status == JITSVC_OK && plan_output_is_table(b, output)) {
        plan_add_table_of(b, output);
        b->made->output_count--;
        return JITSVC_OK;
    }
    if (status == JITSVC_OK && output->file && text_same(path_extension(output->file), ".csv"))
        return error_at(b->err, JITSVC_ERR_USAGE, output->at,
                        "%s is a table, but %s is an image; expected a measure as the last step, "
                        "such as stats or regions",
                        output->file, output->from.text);
    image_format format = output->file ? image_format_of_name(output->file) : FORMAT_NONE;
    if (status == JITSVC_OK && format != FORMAT_NONE && !image_format_info(format)->holds_arrays)
        status = plan_check_image(b, &output->from, output->file);
    if (status == JITSVC_OK)
        status = ini_integer(part_entry(section, "quality"), 1, 100, &output->keys.quality, b->err);
    if (status == JITSVC_OK)
        status = ini_bool(part_entry(section, "lossless"), &output->keys.lossless, b->err);
    if (status == JITSVC_OK)
        status = read_output_tiles(b, section, output);
    if (status == JITSVC_OK)
        status = read_photograph_keys(b, section, output);
    if (status == JITSVC_OK)
        status = read_type(b, section, output);
    return status == JITSVC_OK ? read_output_no_data(b, section, output) : status;
}

/* A constant's name is a C identifier, but here it is a key, and keys ignore letter case. */
static const char *declared_spelling(const registry *plugins, const char *key)
{
    size_t count;
    const registry_entry *entries = registry_entries(plugins, &count);
    const char *spelling = key;
    for (size_t i = 0; i < count; i++) {
        const plugin *p = entries[i].shadowed_by ? NULL : entries[i].loaded;
        for (size_t k = 0; p && k < p->constant_count; k++) {
            if (strcmp(p->constants[k].name, key) == 0)
                return key;
            if (text_same(p->constants[k].name, key))
                spelling = p->constants[k].name;
        }
    }
    return spelling;
}

static jitsvc_status add_constants(planner *b, const part *section)
{
    plan *p = b->made;
    jitsvc_status status = JITSVC_OK;
    for (size_t i = 0; i < section->setting_count && status == JITSVC_OK; i++) {
        const ini_entry *entry = &section->settings[i].entry;
        plan_constant *constant = PUSH(b->memory, p->constants, p->constant_count);
        status = registry_find_constant(p->plugins, declared_spelling(p->plugins, entry->key),
                                        entry->at, &constant->spec, b->err);
        if (status == JITSVC_OK)
            status = constant_parse(b->memory, constant->spec, entry->value, entry->at,
                                    &constant->value, b->err);
    }
    return status;
}

static jitsvc_status read_no_data(planner *b, const ini_entry *entry, input_keys *keys)
{
    if (!entry || text_same(entry->value, "auto"))
        return JITSVC_OK;
    keys->no_data = text_same(entry->value, "none") ? NO_DATA_IGNORED : NO_DATA_GIVEN;
    if (text_same(entry->value, "nan"))
        keys->no_data_value = NAN;
    else if (keys->no_data == NO_DATA_GIVEN && !text_to_number(entry->value, &keys->no_data_value))
        return error_at(b->err, JITSVC_ERR_SYNTAX, entry->at,
                        "nodata is '%s', expected auto, none or a number", entry->value);
    return JITSVC_OK;
}

static jitsvc_status read_colour(planner *b, const ini_entry *entry, input_keys *keys)
{
    static const char *const rules[] = {"keep", "srgb", "linear", NULL}; /* as colour_rule */
    int rule = COLOUR_KEEP;
    jitsvc_status status = ini_choice(entry, rules, &rule, b->err);
    if (status != JITSVC_OK || rule == COLOUR_KEEP)
        return status;
    if (keys->native || keys->palette_indices)
        return error_at(
            b->err, JITSVC_ERR_USAGE, entry->at,
            "colour = %s changes the samples, but %s keeps them unchanged; remove one of the two",
            rules[rule], keys->native ? "range = native" : "palette = index");
    keys->colour = rule;
    plan_ref input = plan_latest(b, entry->at);
    return plan_make_linear(b, &input);
}

static jitsvc_status read_input_keys(planner *b, const part *section)
{
    static const char *const ranges[] = {"unit", "native", NULL};
    static const char *const alphas[] = {"auto", "none", "last", NULL}; /* as alpha_rule */
    static const char *const palettes[] = {"colour", "index", NULL};
    const ini_entry *palette = part_entry(section, "palette"), *axes = part_entry(section, "axes");
    int native = 0, alpha = ALPHA_AUTO, indices = 0;
    jitsvc_status status = ini_choice(part_entry(section, "range"), ranges, &native, b->err);
    if (status == JITSVC_OK)
        status = ini_choice(part_entry(section, "alpha"), alphas, &alpha, b->err);
    if (status == JITSVC_OK)
        status = ini_choice(palette, palettes, &indices, b->err);
    if (status == JITSVC_OK && axes)
        status = axes_key_parse(axes->value, axes->at, &(axes_key){0}, b->err);
    const ini_entry *match = part_entry(section, "match");
    if (status == JITSVC_OK && match && *match->value)
        status = match_parse(b->memory, match->value, match->at, &b->made->match, b->err);
    input_keys *keys = &b->made->keys;
    keys->native = native;
    keys->alpha = alpha;
    keys->palette_indices = indices;
    keys->axes = keep_value(b, section, "axes");
    if (status == JITSVC_OK)
        status = ini_integer(part_entry(section, "level"), 0, INT_MAX, &keys->level, b->err);
    if (status == JITSVC_OK)
        status = read_colour(b, part_entry(section, "colour"), keys);
    b->made->palette_chosen = palette != NULL;
    return status == JITSVC_OK ? read_no_data(b, part_entry(section, "nodata"), keys) : status;
}

/* Type by type, so that an output or a table may be written above the steps that it takes. */
static jitsvc_status add_parts(planner *b)
{
    static jitsvc_status (*const readers[PART_TYPES])(planner *, const part *) = {
        [PART_INPUT] = read_input_keys,
        [PART_CONSTANTS] = add_constants,
        [PART_STEP] = plan_add_step,
        [PART_OUTPUT] = add_output,
        [PART_TABLE] = plan_add_table};
    const pipeline *source = b->source;
    jitsvc_status status = JITSVC_OK;
    for (part_type type = PART_INPUT; type < PART_TYPES; type++)
        for (size_t i = 0; i < source->part_count && status == JITSVC_OK; i++)
            if (source->parts[i].type == type)
                status = readers[type](b, &source->parts[i]);
    if (status == JITSVC_OK && b->made->output_count == 0 && b->made->table_count == 0)
        status = add_output(b, &(part){.type = PART_OUTPUT, .name = ""});
    return status;
}

static bool only_generates(const plan *p)
{
    bool reads = p->step_count == 0 || !p->steps[0].service->generates;
    for (const plan_step *step = p->steps; step < p->steps + p->step_count; step++)
        for (size_t i = 0; i < step->service->input_count; i++)
            reads |= step->inputs[i].kind == REF_INPUT && !step->service->generates;
    for (size_t i = 0; i < p->output_count; i++)
        reads |= p->outputs[i].from.kind == REF_INPUT;
    for (size_t i = 0; i < p->column_count; i++)
        reads |= p->columns[i].from.kind == REF_INPUT;
    return !reads;
}

jitsvc_status plan_build_with(const pipeline *source, const registry *plugins,
                              const plan_options *options, plan **out, jitsvc_error *err)
{
    plan *p = mem_alloc(sizeof *p);
    p->plugins = plugins;
    p->keys.wide_as_floats = options->wide_as_floats;
    p->fusion = options->fusion;
    jitsvc_status status = add_parts(&(planner){p, &p->memory, source, options, err});
    p->keys.unread = status == JITSVC_OK && only_generates(p);
    if (status == JITSVC_OK)
        status = patches_check(p, err);
    if (status == JITSVC_OK)
        p->graph = graph_build(&p->memory, p);
    if (status != JITSVC_OK)
        plan_free(p);
    *out = status == JITSVC_OK ? p : NULL;
    return status;
}

jitsvc_status plan_build(const pipeline *source, const registry *plugins, plan **out,
                         jitsvc_error *err)
{
    return plan_build_with(source, plugins, &(plan_options){0}, out, err);
}

void plan_free(plan *p)
{
    if (!p)
        return;
    match_free(p->match);
    arena_free(&p->memory);
    free(p);
}

const void *plan_constant_value(const plan *p, const constant_spec *spec)
{
    for (size_t i = 0; i < p->constant_count; i++)
        if (p->constants[i].spec == spec)
            return p->constants[i].value;
    return spec->default_value;
}

const param_value *plan_param_value(const plan_step *step, size_t param)
{
    return step->params[param].given ? &step->params[param]
                                     : &step->service->params[param].default_value;
}

const char *plan_step_choice(const plan_step *step, const char *name)
{
    size_t i = 0;
    while (strcmp(step->service->params[i].name, name) != 0)
        i++;
    return step->service->params[i].choices[(size_t)plan_param_value(step, i)->numbers[0]];
}

void plan_override_params(const plan_step *step, param_overrides overrides, param_value *params)
{
    for (size_t k = 0; k < overrides.count; k++)
        for (size_t i = 0; i < step->service->param_count; i++)
            if (overrides.items[k].replaced == &step->params[i]) {
                params[i] = (param_value){.given = true};
                memcpy(params[i].numbers, overrides.items[k].numbers, sizeof params[i].numbers);
            }
}

const buffer_spec *plan_input_taker(const plan *p)
{
    for (const plan_step *step = p->steps; step < p->steps + p->step_count; step++)
        for (size_t i = 0; i < step->service->input_count; i++)
            if (step->inputs[i].kind == REF_INPUT)
                return &step->service->buffers[i];
    return NULL;
}
