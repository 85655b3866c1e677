/* Each step's result follows, through steps that work plane by plane, from some set of cuts; the
 * input counts as one. Steps with the same set have the same axes, so they share a phase. A phase
 * takes only from phases with smaller sets and from the cuts in its own, so there is no circle. */
#include "plan/graph.h"

#include "base/text.h"
#include "plan/patches.h"
#include "plugin/bind.h"

#include <assert.h>
#include <string.h>

/* Indices of nodes, in rising order. */
typedef struct {
    size_t *items, count;
} cut_set;

/* A value of the plan, wherever it has been put. */
typedef struct {
    size_t node;
    size_t step, output; /* in a phase's plan */
    cut_set cuts;
} located;

typedef struct {
    arena *memory;
    const plan *plan;
    plan_graph *graph;
    cut_set *phase_cuts; /* by node; of an ordinary phase */
    size_t phase_cut_count;
    located *steps;
} builder;

static cut_set only_cut(builder *b, size_t node)
{
    return (cut_set){arena_copy(b->memory, &node, sizeof node), 1};
}

static cut_set united(builder *b, cut_set x, cut_set y)
{
    cut_set both = {0};
    for (size_t i = 0, k = 0; i < x.count || k < y.count;) {
        size_t from_x = i < x.count ? x.items[i] : SIZE_MAX,
               from_y = k < y.count ? y.items[k] : SIZE_MAX;
        *PUSH(b->memory, both.items, both.count) = from_x < from_y ? from_x : from_y;
        i += from_x <= from_y;
        k += from_y <= from_x;
    }
    return both;
}

static size_t add_node(builder *b, node_kind kind, const char *name)
{
    *PUSH(b->memory, b->graph->nodes, b->graph->node_count) =
        (graph_node){.kind = kind, .name = name};
    PUSH(b->memory, b->phase_cuts, b->phase_cut_count)->count = SIZE_MAX;
    return b->graph->node_count - 1;
}

static size_t add_operand(builder *b, size_t node, graph_ref operand)
{
    graph_node *n = &b->graph->nodes[node];
    *PUSH(b->memory, n->operands, n->operand_count) = operand;
    return n->operand_count - 1;
}

static size_t add_phase(builder *b, const char *name)
{
    size_t node = add_node(b, NODE_PHASE, name);
    plan *phase = &b->graph->nodes[node].phase;
    phase->plugins = b->plan->plugins;
    phase->keys = b->plan->keys;
    phase->fusion = b->plan->fusion;
    return node;
}

static size_t phase_for(builder *b, cut_set cuts, const char *name)
{
    for (size_t i = 0; i < b->graph->node_count; i++)
        if (b->phase_cuts[i].count == cuts.count &&
            (cuts.count == 0 ||
             memcmp(b->phase_cuts[i].items, cuts.items, cuts.count * sizeof *cuts.items) == 0))
            return i;
    size_t node = add_phase(b, name);
    b->phase_cuts[node] = cuts;
    if (!b->graph->has_cuts) /* it runs for each page, whether or not a step takes that */
        add_operand(b, node, (graph_ref){.text = "@input"});
    return node;
}

/* The value as other nodes take it. A phase gets an output for it. */
static graph_ref exported(builder *b, located value, const plan_ref *ref)
{
    graph_node *n = &b->graph->nodes[value.node];
    graph_ref out = {.node = value.node, .text = ref->text};
    if (n->kind != NODE_PHASE)
        return out;
    for (; out.result < n->phase.output_count; out.result++) {
        const plan_output *o = &n->phase.outputs[out.result];
        if (o->number == NO_OUTPUT && o->from.index == value.step && o->from.output == value.output)
            return out;
    }
    *PUSH(b->memory, n->phase.outputs, n->phase.output_count) =
        (plan_output){.name = "",
                      .number = NO_OUTPUT,
                      .from = {REF_STEP, value.step, value.output, .element = -1, .text = ref->text,
                               .at = ref->at},
                      .at = ref->at};
    return out;
}

static bool same_selection(const selection *x, const selection *y)
{
    for (axis_id a = 0; a < AXIS_COUNT; a++)
        if (x->along[a].run_count != y->along[a].run_count ||
            (x->along[a].run_count > 0 && strcmp(x->along[a].text, y->along[a].text) != 0))
            return false;
    return true;
}

static located select_from(builder *b, graph_ref from, const selection *chosen, const char *name)
{
    size_t node = 0;
    for (const graph_node *n = b->graph->nodes; node < b->graph->node_count; node++, n++)
        if (n->kind == NODE_SELECT && n->operands->node == from.node &&
            n->operands->result == from.result && same_selection(&n->chosen, chosen))
            break;
    if (node == b->graph->node_count) {
        add_operand(b, add_node(b, NODE_SELECT, name), from);
        b->graph->nodes[node].chosen = *chosen;
    }
    return (located){.node = node, .cuts = only_cut(b, node)};
}

static located locate(builder *b, const plan_ref *ref)
{
    located value = {.cuts = only_cut(b, 0)};
    if (ref->kind == REF_STEP) {
        value = b->steps[ref->index];
        if (!step_cuts_patches(&b->plan->steps[ref->index])) /* which stands for its input */
            value.output = ref->output;
    } else if (ref->kind == REF_FILE) {
        value.node = 1 + ref->index;
        value.cuts.count = b->graph->has_cuts ? 0 : 1;
    }
    if (!ref->chosen)
        return value;
    plan_ref whole = *ref;
    whole.text = arena_copy(b->memory, ref->text, strcspn(ref->text, "["));
    return select_from(b, exported(b, value, &whole), ref->chosen, ref->text);
}

/* Makes `ref` mean the same in the phase's own plan. */
static void bring_into(builder *b, size_t node, plan_ref *ref, const buffer_spec *taker)
{
    if (ref->kind == REF_NONE)
        return;
    located value = locate(b, ref);
    ref->chosen = NULL;
    if (value.node == node) {
        ref->index = value.step;
        ref->output = value.output;
        return;
    }
    graph_ref operand = exported(b, value, ref);
    graph_node *n = &b->graph->nodes[node];
    size_t at = n->takers ? n->operand_count : 0; /* each taker may want it in another form */
    while (at < n->operand_count &&
           (n->operands[at].node != operand.node || n->operands[at].result != operand.result))
        at++;
    if (at == n->operand_count)
        add_operand(b, node, operand);
    if (n->takers)
        n->takers[at] = taker;
    n->phase.file_count = n->operand_count - 1;
    ref->kind = at == 0 ? REF_INPUT : REF_FILE;
    ref->index = at == 0 ? 0 : at - 1;
    ref->output = 0;
}

static located put_step(builder *b, size_t node, const plan_step *step)
{
    const plugin *service = step->service;
    plan_step copy = *step;
    copy.inputs = arena_copy(b->memory, step->inputs, service->input_count * sizeof *step->inputs);
    copy.feeds = arena_copy(b->memory, step->feeds, service->param_count * sizeof *step->feeds);
    for (size_t i = 0; i < service->input_count; i++)
        bring_into(b, node, &copy.inputs[i], &service->buffers[i]);
    for (size_t i = 0; i < service->param_count; i++)
        bring_into(b, node, &copy.feeds[i], NULL);
    plan *phase = &b->graph->nodes[node].phase;
    *PUSH(b->memory, phase->steps, phase->step_count) = copy;
    return (located){.node = node, .step = phase->step_count - 1};
}

static const param_value *param_named(const plan_step *step, const char *name)
{
    size_t i = 0;
    while (strcmp(step->service->params[i].name, name) != 0)
        i++;
    return plan_param_value(step, i);
}

static located add_axis_step(builder *b, const plan_step *step)
{
    graph_ref first = exported(b, locate(b, &step->inputs[0]), &step->inputs[0]);
    if (step->service->operation == OPERATION_SELECT) {
        selection chosen = {0};
        for (axis_id a = 0; a < AXIS_COUNT; a++) /* the plan has checked them */
            index_list_parse(b->memory, a, param_named(step, axis_names[a])->text, NOWHERE,
                             &chosen.along[a], NULL);
        return select_from(b, first, &chosen, step->name);
    }
    if (step->over_files) /* only the graphs of the plan's sweeps are run */
        return select_from(b, first, &(selection){0}, step->name);
    bool joins = step->service->operation == OPERATION_JOIN;
    size_t node = add_node(b, joins ? NODE_JOIN : NODE_PROJECT, step->name);
    add_operand(b, node, first);
    if (joins)
        add_operand(b, node, exported(b, locate(b, &step->inputs[1]), &step->inputs[1]));
    else
        b->graph->nodes[node].op = text_index(plan_step_choice(step, "op"), projection_names);
    b->graph->nodes[node].along = text_index(plan_step_choice(step, "axis"), axis_names);
    return (located){.node = node, .cuts = only_cut(b, node)};
}

static bool is_cut(const plan_step *step)
{
    if (step_cuts_patches(step))
        return false;
    return step->service->kind == PLUGIN_AXES || step->by_channel ||
           service_takes_volumes(step->service, step->params);
}

static located add_step(builder *b, const plan_step *step)
{
    const plugin *service = step->service;
    if (step_cuts_patches(step))
        return locate(b, step->inputs);
    if (service->kind == PLUGIN_AXES)
        return add_axis_step(b, step);
    cut_set cuts = {0};
    size_t node, ref_count = service->input_count + service->param_count;
    if (is_cut(step)) {
        node = add_phase(b, step->name);
        graph_node *n = &b->graph->nodes[node];
        n->takers = arena_alloc(b->memory, ref_count * sizeof *n->takers);
        n->takes_volumes = service_takes_volumes(service, step->params);
        cuts = only_cut(b, node);
    } else {
        for (size_t i = 0; i < ref_count; i++) {
            const plan_ref *ref = i < service->input_count ? &step->inputs[i]
                                                           : &step->feeds[i - service->input_count];
            if (ref->kind != REF_NONE)
                cuts = united(b, cuts, locate(b, ref).cuts);
        }
        node = phase_for(b, cuts, step->name);
    }
    located value = put_step(b, node, step);
    value.cuts = cuts;
    return value;
}

static graph_ref add_output(builder *b, plan_output output)
{
    size_t node = phase_for(b, locate(b, &output.from).cuts, "the output");
    bring_into(b, node, &output.from, NULL);
    plan *phase = &b->graph->nodes[node].phase;
    *PUSH(b->memory, phase->outputs, phase->output_count) = output;
    return (graph_ref){node, phase->output_count - 1, false, output.from.text};
}

static graph_ref add_column(builder *b, plan_column column)
{
    size_t node = phase_for(b, locate(b, &column.from).cuts, "the table");
    bring_into(b, node, &column.from, NULL);
    plan *phase = &b->graph->nodes[node].phase;
    *PUSH(b->memory, phase->columns, phase->column_count) = column;
    return (graph_ref){node, phase->column_count - 1, true, column.from.text};
}

/* `steps` has the origins of the phase's earlier steps. */
static result_origin origin_of(builder *b, const graph_node *n, const result_origin *steps,
                               const plan_ref *ref)
{
    if (ref->kind == REF_STEP) {
        result_origin origin = steps[ref->index];
        origin.change = ref->output == 0 ? origin.change : VALUES_COMPUTED;
        return origin;
    }
    bool *any = arena_alloc(b->memory, n->operand_count);
    size_t root = ref->kind == REF_FILE ? 1 + ref->index : 0;
    any[root] = ref->kind != REF_NONE;
    any[0] |= !b->graph->has_cuts;
    return (result_origin){.root = root, .any = any};
}

static void trace_results(builder *b, graph_node *n)
{
    const plan *phase = &n->phase;
    result_origin *steps = arena_alloc(b->memory, phase->step_count * sizeof *steps);
    for (size_t i = 0; i < phase->step_count; i++) {
        const plan_step *step = &phase->steps[i];
        size_t inputs = step->service->input_count;
        bool *any = arena_alloc(b->memory, n->operand_count);
        for (size_t k = 0; k < inputs + step->service->param_count; k++) {
            const plan_ref *ref = k < inputs ? &step->inputs[k] : &step->feeds[k - inputs];
            const bool *used = ref->kind == REF_NONE ? any : origin_of(b, n, steps, ref).any;
            for (size_t operand = 0; operand < n->operand_count; operand++)
                any[operand] |= used[operand];
        }
        const result_origin first = origin_of(b, n, steps, step->inputs);
        const bool resamples = step->service->copies_samples || step->service->copies_when;
        const value_change own = resamples ? VALUES_RESAMPLED : VALUES_COMPUTED;
        steps[i] = (result_origin){first.root, any, value_change_of_both(first.change, own)};
    }
    n->origins = arena_alloc(b->memory, node_result_count(n) * sizeof *n->origins);
    for (size_t i = 0; i < phase->output_count; i++)
        n->origins[i] = origin_of(b, n, steps, &phase->outputs[i].from);
    for (size_t i = 0; i < phase->column_count; i++)
        n->origins[phase->output_count + i] = origin_of(b, n, steps, &phase->columns[i].from);
}

static bool has_cuts(const plan *p)
{
    for (size_t i = 0; i < p->step_count; i++)
        if (is_cut(&p->steps[i]))
            return true;
    return p->has_selections;
}

const plan_graph *graph_build(arena *memory, const plan *p)
{
    plan_graph *graph = arena_alloc(memory, sizeof *graph);
    builder b = {memory, p, graph, .steps = arena_alloc(memory, p->step_count * sizeof *b.steps)};
    graph->has_cuts = has_cuts(p);
    graph->outputs = arena_alloc(memory, p->output_count * sizeof *graph->outputs);
    graph->columns = arena_alloc(memory, p->column_count * sizeof *graph->columns);
    for (size_t i = 0; i <= p->file_count; i++)
        add_node(&b, NODE_SOURCE, "");
    for (size_t i = 0; i < p->step_count; i++)
        b.steps[i] = add_step(&b, &p->steps[i]);
    for (size_t i = 0; i < p->output_count; i++) {
        plan_output output = p->outputs[i];
        output.number = (int)i;
        graph->outputs[i] = add_output(&b, output);
    }
    for (size_t i = 0; i < p->column_count; i++)
        if (p->columns[i].kind == COLUMN_VALUE)
            graph->columns[i] = add_column(&b, p->columns[i]);
    for (graph_node *n = graph->nodes; n < graph->nodes + graph->node_count; n++) {
        assert(n->kind == NODE_SOURCE || n->operand_count > 0);
        if (n->kind == NODE_PHASE)
            trace_results(&b, n);
    }
    return graph;
}
