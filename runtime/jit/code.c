#include "jit/code.h"

#include "jit/call_name.h"
#include "jit/generate.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { GRID_SIDE_LIMIT = 65535 };

typedef struct {
    code_set *set;
    arena *memory; /* the schedule's */
    schedule_code *out;
    bool for_many;
    size_t stage;
} lowering;

char *code_export_symbol(const plugin_source *source, const char *name)
{
    return mem_format("jitsvc_x%s_%s", source->tag, name);
}

char *code_address_symbol(const plugin_source *source, const char *name)
{
    return mem_format("jitsvc_a%s_%s", source->tag, name);
}

char *code_declared_symbol(const char *kernel)
{
    return mem_format("%s_declared", kernel);
}

char *code_variable_symbol(const plugin_source *source, const char *name)
{
    return mem_format("jitsvc_v%s_%s", source->tag, name);
}

char *code_narrow_symbol(const char *kernel)
{
    return mem_format("%s_narrow", kernel);
}

char *code_unconst_symbol(const char *kernel)
{
    return mem_format("%s_unconst", kernel);
}

char *code_param_key(const char *fragment_name, size_t param)
{
    return mem_format("%s_param%zu", fragment_name, param);
}

static void expect_snippets(code_set *set, const plan_step *step)
{
    for (size_t i = 0; i < step->service->param_count; i++)
        if (step->service->params[i].type == PARAM_CODE && plan_param_value(step, i)->text)
            source_set_expect(&set->sources, step->service, plan_param_value(step, i)->text);
}

static jitsvc_status read_step(code_set *set, const plan_step *step, jitsvc_error *err)
{
    const plugin *service = step->service;
    const plugin_source *source;
    jitsvc_status status = source_set_add(&set->sources, service, &source, err);
    for (size_t i = 0; i < service->param_count && status == JITSVC_OK; i++) {
        const param_value *value = plan_param_value(step, i);
        if (service->params[i].type != PARAM_FUNCTION || !value->text)
            continue;
        const plugin *exporter;
        status = registry_find_export(set->sources.plugins, value->text, value->at, &exporter, err);
        if (status == JITSVC_OK)
            status = source_set_add(&set->sources, exporter, &source, err);
    }
    return status;
}

jitsvc_status code_set_read(code_set *set, const plan *p, jitsvc_error *err)
{
    for (size_t i = 0; i < p->step_count; i++)
        expect_snippets(set, &p->steps[i]);
    jitsvc_status status = JITSVC_OK;
    for (size_t i = 0; i < p->step_count && status == JITSVC_OK; i++)
        status = read_step(set, &p->steps[i], err);
    return status;
}

void code_set_free(code_set *set)
{
    source_set_free(&set->sources);
    *set = (code_set){0};
}

static code_item *find_or_add(code_set *set, const char *name, bool *added)
{
    *added = false;
    for (size_t i = 0; i < set->item_count; i++)
        if (strcmp(set->items[i]->name, name) == 0)
            return set->items[i];
    *added = true;
    arena *memory = &set->sources.memory;
    code_item *item = arena_alloc(memory, sizeof *item);
    item->name = arena_string(memory, name);
    return *PUSH(memory, set->items, set->item_count) = item;
}

code_item *code_for_exports(code_set *set, const plugin_source *source)
{
    char name[48];
    snprintf(name, sizeof name, "jitsvc_exports_%s", source->tag);
    bool added;
    code_item *item = find_or_add(set, name, &added);
    if (added)
        generate_addresses(&set->sources.memory, source, item);
    return item;
}

static void need(lowering *l, code_item *item)
{
    for (size_t i = 0; i < l->out->item_count; i++)
        if (l->out->items[i] == item)
            return;
    *PUSH(l->memory, l->out->items, l->out->item_count) = item;
}

static void need_functions(lowering *l, const call *c, const char *name)
{
    for (const call_arg *arg = c->args; c->step && arg < c->args + c->arg_count; arg++) {
        if (arg->kind != ARG_PARAM || c->step->service->params[arg->index].type != PARAM_FUNCTION)
            continue;
        const param_value *value = &c->params[arg->index];
        if (!value->text)
            continue;
        need(l, code_for_exports(l->set, source_set_exporter(&l->set->sources, value->text)));
        *PUSH(l->memory, l->out->uses, l->out->use_count) =
            (function_use){name, c->step, arg->index, value};
    }
}

/* The source that a step runs, whose variables the stage then sets. */
static const plugin_source *need_source(lowering *l, const plan_step *step,
                                        const param_value *params)
{
    const plugin *service = step->service;
    const plugin_source *source =
        source_set_for_step(&l->set->sources, service, step->name, params);
    schedule_code *out = l->out;
    for (size_t i = 0; i < out->variable_count; i++)
        if (out->variables[i].stage == l->stage && out->variables[i].step == step)
            return source;
    for (size_t i = 0; i < service->param_count; i++)
        if (service->params[i].variable) {
            *PUSH(l->memory, out->variables, out->variable_count) =
                (variable_use){l->stage, source, step, &service->params[i], &params[i]};
            out->stateful[l->stage] = true;
        }
    return source;
}

static const call_names *name_fused_steps(lowering *l, const port *p)
{
    call_names *names = arena_alloc(l->memory, p->step_count * sizeof *names);
    for (size_t i = 0; i < p->step_count; i++) {
        call c = call_of_fused_step(l->memory, &p->steps[i]);
        names[i].owner = need_source(l, c.step, c.params);
        names[i].name = call_name(l->memory, &c, &names[i]);
        need_functions(l, &c, names[i].name);
    }
    return names;
}

static bool can_move_blocks(const call *c, const plugin_source *source)
{
    return c->pass && source_can_move_blocks(source);
}

/* A grid may be longer than 65,535 only in x. */
static int axis_to_turn(const call *c, const plugin_source *source)
{
    if (!can_move_blocks(c, source) || c->bound->grid[0] > GRID_SIDE_LIMIT)
        return 0;
    return c->bound->grid[1] > GRID_SIDE_LIMIT ? 1 : c->bound->grid[2] > GRID_SIDE_LIMIT ? 2 : 0;
}

/* The runtime's own kernels work with any grid. */
static bool can_take_many(const lowering *l, const call *c)
{
    return c->word_count + SHIFT_WORDS + MANY_GRID_WORDS < MANY_ARGUMENT_WORDS / 2 &&
           (!c->pass || source_can_move_blocks(source_set_get(&l->set->sources, c->step->service)));
}

static void add_call(lowering *l, const stage *s, size_t pass)
{
    call c = call_of_stage(l->memory, s, pass);
    code_item *item = NULL;
    c.for_many = l->for_many;
    if ((!c.pass || c.pass->kind == PASS_KERNEL) && (!c.for_many || can_take_many(l, &c))) {
        call_names names = {.fused = arena_alloc(l->memory, s->port_count * sizeof *names.fused)};
        for (size_t i = 0; i < c.arg_count; i++)
            if (call_arg_is_image(&c.args[i]))
                names.fused[c.args[i].index] = name_fused_steps(l, &s->ports[c.args[i].index]);
        if (c.step) {
            names.owner = need_source(l, c.step, c.params);
            c.turned_axis = c.for_many ? 0 : axis_to_turn(&c, names.owner);
            c.shifted = c.step->service->placed && !c.step->service->follows_tile &&
                        can_move_blocks(&c, names.owner);
            c.word_count += c.shifted ? SHIFT_WORDS : 0;
            names.owner = source_set_moved(&l->set->sources, names.owner, c.turned_axis, c.shifted,
                                           c.for_many && c.pass);
        }
        names.name = call_name(l->memory, &c, &names);
        need_functions(l, &c, names.name);
        bool added;
        item = find_or_add(l->set, names.name, &added);
        if (added)
            generate_kernel(&l->set->sources.memory, &c, &names, item);
        need(l, item);
    }
    *PUSH(l->memory, l->out->calls, l->out->call_count) = (stage_call){c, item};
}

/* A call with no arguments, which puts the plugin's __device__ variables back as they were loaded.
 */
static void add_restore(lowering *l, const stage *s)
{
    const plugin_source *source = need_source(l, s->step, s->bound.params);
    bool added;
    code_item *item = find_or_add(
        l->set, arena_format(l->memory, KERNEL_PREFIX "restore_%s", source->tag), &added);
    if (added)
        generate_restore(&l->set->sources.memory, source, item);
    need(l, item);
    *PUSH(l->memory, l->out->calls, l->out->call_count) = (stage_call){{.stage = s}, item};
}

static void lower(code_set *set, schedule *s, bool for_many, schedule_code *out)
{
    *out = (schedule_code){0};
    lowering l = {set, &s->memory, out, for_many, .stage = 0};
    out->first_call = arena_alloc(l.memory, (s->stage_count + 1) * sizeof *out->first_call);
    out->stateful = arena_alloc(l.memory, s->stage_count * sizeof *out->stateful);
    for (size_t i = 0; i < s->stage_count; i++) {
        const stage *at = &s->stages[i];
        l.stage = i;
        out->stateful[i] =
            at->kind == STAGE_KERNEL && source_set_get(&set->sources, at->step->service)->stateful;
        if (out->stateful[i])
            add_restore(&l, at);
        if (at->kind != STAGE_KERNEL && at->kind != STAGE_BUILTIN)
            add_call(&l, at, 0);
        for (size_t pass = 0; at->kind == STAGE_KERNEL && pass < at->step->service->pass_count;
             pass++)
            if (at->bound.passes[pass].compiled)
                add_call(&l, at, pass);
        out->first_call[i + 1] = out->call_count;
    }
}

void code_for_schedule(code_set *set, schedule *s, schedule_code *out)
{
    lower(set, s, false, out);
}

void code_for_many(code_set *set, schedule *s, schedule_code *out)
{
    lower(set, s, true, out);
}
