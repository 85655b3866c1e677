#include "jit/generate.h"

#include "base/file.h"
#include "jit/literal.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    const call *call;
    const call_names *names;
    strbuf before, inside, after;
    bool takes_function;
} writer;

/* What follows "jitsvc" in the names of the call's types. They must lack KERNEL_PREFIX, or the
 * linker would keep every constant of every template that is given one. */
static const char *type_tag(const writer *w)
{
    return strrchr(w->names->name, '_');
}

static void add_manifest_mark(strbuf *out, place at)
{
    includes_add_line_mark(out, at.line, path_name(at.file));
}

static void add_code_type(writer *w, size_t index, strbuf *out)
{
    const param_spec *spec = &w->call->step->service->params[index];
    const char *code = w->call->params[index].text, *tag = type_tag(w);
    if (!code) {
        strbuf_puts(out, "fixed<any_code>");
        return;
    }
    add_manifest_mark(&w->inside, spec->at);
    strbuf_printf(&w->inside,
                  "struct jitsvc%s_code%zu { __device__ auto operator()(%s) const { return (\n",
                  tag, index, spec->arguments);
    place at = w->call->params[index].at;
    includes_add_line_mark(&w->inside, at.line, at.file ? path_name(at.file) : spec->name);
    strbuf_printf(&w->inside, "%s); } };\n", code);
    strbuf_printf(out, "fixed<jitsvc_plugin::jitsvc%s_code%zu>", tag, index);
}

static void add_fixed_type(const param_spec *spec, const param_value *value, strbuf *out)
{
    const char *type = param_cuda_type(spec);
    if (spec->type == PARAM_FLOATS) {
        strbuf_puts(out, "fixed_list<");
        for (size_t i = 0; i < value->count; i++) {
            strbuf_puts(out, i ? ", " : "");
            literal_add(out, DT_F32, value->list[i]);
        }
        strbuf_printf(out, ">, fixed<jitsvc::constant<int, %zu>, integer>", value->count);
    } else {
        bool is_vector = param_width(spec->type) > 1;
        strbuf_printf(out, is_vector ? "fixed_vector<%s" : "fixed<jitsvc::constant<%s", type);
        for (int i = 0; i < param_width(spec->type); i++) {
            strbuf_printf(out, is_vector ? ", (decltype(%s::x))" : ", (%s)", type);
            literal_add(out, param_scalar(spec->type),
                        param_known_or_typical(spec, value->numbers[i]));
        }
        strbuf_puts(out, ">");
        if (!is_vector)
            strbuf_printf(out, ", only<%s>>", type);
    }
}

static void add_param_type(writer *w, const call_arg *arg, strbuf *out)
{
    const param_spec *spec = &w->call->step->service->params[arg->index];
    if (spec->type == PARAM_CODE) {
        add_code_type(w, arg->index, out);
    } else if (param_is_compiled_in(spec)) {
        add_fixed_type(spec, &w->call->params[arg->index], out);
    } else if (spec->type == PARAM_FUNCTION) {
        char *key = code_param_key(w->names->name, arg->index);
        strbuf_printf(&w->before, "struct jitsvc_is_%s;\n", key);
        strbuf_printf(out, "function<%d, jitsvc_is_%s>", arg->at, key);
        free(key);
        w->takes_function = true;
    } else if (spec->type == PARAM_FLOATS) {
        strbuf_printf(out, "pointer<%d, const float>, count<%d>", arg->at, arg->at + 1);
    } else if (call_arg_is_number(w->call, arg)) {
        strbuf_printf(out, "number<%d, %s, any_integer>", arg->at, param_cuda_type(spec));
    } else {
        strbuf_printf(out, "value<%d, %s>", arg->at, param_cuda_type(spec));
    }
}

static void add_step_calls(strbuf *out, const port *p, const call_names *steps, bool tiles)
{
    int at = 0;
    for (size_t i = 0; i < p->step_count; i++) {
        strbuf_printf(out,
                      tiles ? "        %s_tile(t, n, w + %d); jitsvc::settle<%d>(t, n);\n"
                            : "        p = %s(p, w + %d); p = jitsvc::settle<%d>(p);\n",
                      steps[i].name, at, p->steps[i].channels);
        at += service_param_words(p->steps[i].step->service);
    }
}

/* Defines the steps fused into a port, in the shape of jitsvc::no_steps. */
static void define_steps(writer *w, size_t index)
{
    const port *p = &w->call->stage->ports[index];
    const call_names *steps = w->names->fused[index];
    int words = 0;
    for (size_t i = 0; i < p->step_count; i++) {
        words += service_param_words(p->steps[i].step->service);
        strbuf_printf(&w->after, "JITSVC_DECLARE_STEP(%s) /* %s */\n", steps[i].name,
                      p->steps[i].step->service->name);
    }
    strbuf_printf(
        &w->after,
        "struct jitsvc%s_steps%zu {\n"
        "    static constexpr int count = %zu, param_words = %d;\n"
        "    static constexpr int channels_in = %d, channels_out = %d;\n"
        "    static __device__ __forceinline__ float4 apply(float4 p, const jitsvc::word *w) {\n",
        type_tag(w), index, p->step_count, words, p->channels,
        p->steps[p->step_count - 1].channels);
    add_step_calls(&w->after, p, steps, false);
    strbuf_puts(&w->after,
                "        return p;\n    }\n#if JITSVC_CPU\n"
                "    static void apply(jitsvc::tile &t, int n, const jitsvc::word *w) {\n");
    add_step_calls(&w->after, p, steps, true);
    strbuf_puts(&w->after, "    }\n#endif\n};\n");
}

static void add_plain_view_type(writer *w, const call_arg *arg, strbuf *out)
{
    const port *p = &w->call->stage->ports[arg->index];
    bool absent = p->layout.type == DT_NONE;
    int channels = absent ? 1 : (int)p->layout.shape[2];
    if (arg->kind == ARG_CANVAS) {
        strbuf_printf(out, "jitsvc::canvas<%d>", channels);
        return;
    }
    strbuf_printf(out, "jitsvc::%s<jitsvc::format<%s, %d, %s, %s>, ",
                  arg->kind == ARG_SOURCE ? "source" : "target",
                  dtype_cuda_name(absent ? DT_F32 : p->layout.type), channels,
                  p->native ? "true" : "false", p->bgr ? "true" : "false");
    if (p->step_count > 0)
        strbuf_printf(out, "jitsvc%s_steps%zu>", type_tag(w), arg->index);
    else
        strbuf_printf(out, "jitsvc::no_steps<%d>>", channels);
}

static void add_view_type(writer *w, const call_arg *arg, strbuf *out)
{
    strbuf_puts(out, arg->placed ? "jitsvc::placed<" : "");
    add_plain_view_type(w, arg, out);
    if (arg->placed)
        strbuf_puts(out, w->call->pass && !w->call->step->service->follows_tile ? ", true>" : ">");
}

/* If such a pointer is declared const, the arguments are probably in the wrong order. */
static bool is_sole_output(const call *c, const call_arg *arg)
{
    const plugin *p = c->step->service;
    int mentions = 0;
    for (const pass_spec *pass = p->passes; pass < p->passes + p->pass_count; pass++)
        for (size_t i = 0; i < pass->arg_count; i++)
            mentions += pass->args[i].kind == PASS_ARG_BUFFER && pass->args[i].index == arg->index;
    return p->buffers[arg->index].role == BUFFER_OUTPUT && mentions == 1 && !c->pass->swaps;
}

static void add_pointer_type(writer *w, const call_arg *arg, strbuf *out)
{
    /* What else a kernel may point to in an array of each type. */
    static const char *const others[DT_COUNT] = {
        [DT_U8] = ", uchar2, uchar3, uchar4",
        [DT_I8] = ", char, char2, char3, char4",
        [DT_U16] = ", ushort2, ushort3, ushort4",
        [DT_I16] = ", short2, short3, short4",
        [DT_U32] = ", uint2, uint3, uint4",
        [DT_I32] = ", int2, int3, int4",
        [DT_U64] = ", unsigned long, ulong2, ulong3, ulong4, ulonglong2, ulonglong3, ulonglong4",
        [DT_I64] = ", long, long2, long3, long4, longlong2, longlong3, longlong4",
        [DT_F32] = ", float2, float3, float4",
        [DT_F64] = ", double2, double3, double4",
        [DT_C64] = ", float4",
        [DT_F16] = ", __half2",
        [DT_BF16] = ", __nv_bfloat162"};
    const buffer_spec *spec = &w->call->step->service->buffers[arg->index];
    const char *type = element_cuda_type(spec->type), *name = w->names->name;
    strbuf_printf(out, "%s<%d, ", is_sole_output(w->call, arg) ? "sole_output" : "pointer",
                  arg->at);
    if (spec->as) {
        add_manifest_mark(&w->inside, spec->at);
        strbuf_printf(&w->inside, "using %s_as%d = %s;\n", name, arg->at, spec->as);
        strbuf_printf(out, "jitsvc_plugin::%s_as%d>", name, arg->at);
        return;
    }
    strbuf_printf(out, "%s%s>", type, others[spec->type]);
}

static void add_arg_type(writer *w, const call_arg *arg, strbuf *out)
{
    switch (arg->kind) {
    case ARG_SOURCE:
    case ARG_TARGET:
    case ARG_CANVAS:
        strbuf_printf(out, "image<%d, ", arg->at);
        add_view_type(w, arg, out);
        strbuf_puts(out, ">");
        break;
    case ARG_POINTER:
        add_pointer_type(w, arg, out);
        break;
    case ARG_PARAM:
        add_param_type(w, arg, out);
        break;
    case ARG_SIZE:
        strbuf_printf(out, "number<%d, long long, any_%s>", arg->at,
                      w->call->pass->args[arg->index].is_dimension ? "integer" : "number");
        break;
    case ARG_POSITION:
        strbuf_printf(out, "position<%zu>", arg->index);
        break;
    case ARG_ITERATION:
        strbuf_printf(out, "count<%d>", arg->at);
        break;
    case ARG_TEXTURE:
        strbuf_printf(out, "value<%d, unsigned long long>", arg->at);
        break;
    case ARG_PIXEL:
        strbuf_puts(out, "pixel");
        break;
    }
}

static void add_functor(writer *w, const char *tag, const char *types, const char *params,
                        const char *call_text)
{
    add_manifest_mark(&w->inside, w->call->pass ? w->call->pass->at : w->call->step->service->at);
    strbuf_printf(&w->inside,
                  "struct jitsvc%s_call { template <%s> __device__ __forceinline__ auto "
                  "operator()(%s) const -> decltype(%s) { return %s; } };\n",
                  tag, types, params, call_text, call_text);
}

/* The arguments with the braces of `args`. The struct that closes as number `longer`, counted from
 * 1, gets one member more. */
static const char *braced_arguments(arena *memory, const call *c, int longer)
{
    strbuf out = {0};
    int depth = 0, closed = 0, next = 0;
    for (const pass_arg *arg = c->pass->args; arg < c->pass->args + c->pass->arg_count; arg++) {
        strbuf_puts(&out, next ? ", " : "");
        for (int i = 0; i < arg->opens; i++, depth++)
            strbuf_puts(&out, "{");
        bool is_list = arg->kind == PASS_ARG_PARAM &&
                       c->step->service->params[arg->index].type == PARAM_FLOATS;
        for (int i = 0; i <= is_list; i++)
            strbuf_printf(&out, depth ? "%s::jitsvc::glue::member(jitsvc_a%d)" : "%sjitsvc_a%d",
                          i ? ", " : "", next++);
        for (int i = 0; i < arg->closes; i++, depth--)
            strbuf_puts(&out, ++closed == longer ? ", ::jitsvc::glue::anything{}}" : "}");
    }
    return arena_take(memory, out.data);
}

/* Defines NAME_call, and for each struct a NAME_N_call that gives it a member too many. NVRTC
 * rejects dependent braces after a qualified function name, so the name comes in by `using`. */
static void define_braced_calls(writer *w)
{
    const call *c = w->call;
    arena memory = {0};
    const char *tag = type_tag(w), *kernel = c->pass->kernel, *types = "", *params = "";
    const char *qualified = arena_copy(&memory, kernel, strcspn(kernel, "<"));
    const char *colon = strrchr(qualified, ':'),
               *plain = kernel + (colon ? colon + 1 - qualified : 0);
    for (size_t i = 0; i < call_parameter_count(c); i++) {
        types = arena_format(&memory, "%s%sclass jitsvc_T%zu", types, i ? ", " : "", i);
        params = arena_format(&memory, "%s%sconst jitsvc_T%zu &jitsvc_a%zu", params, i ? ", " : "",
                              i, i);
    }
    add_manifest_mark(&w->inside, c->pass->at);
    strbuf_printf(&w->inside, "namespace jitsvc%s_calls { using jitsvc_plugin::%s;\n", tag,
                  qualified);
    for (int i = 0; i <= c->pass->struct_count; i++)
        add_functor(w, i ? arena_format(&memory, "%s_%d", tag, i) : tag, types, params,
                    arena_format(&memory, "%s(%s)", plain, braced_arguments(&memory, c, i)));
    strbuf_printf(&w->inside, "}\nusing jitsvc%s_calls::jitsvc%s_call;\n", tag, tag);
    arena_free(&memory);
}

static void define_call(writer *w)
{
    char *text = mem_format("jitsvc_plugin::%s(jitsvc_a...)", call_function(w->call));
    add_functor(w, type_tag(w), "class... jitsvc_T", "const jitsvc_T &...jitsvc_a", text);
    free(text);
}

/* Defines NAME_caller, which calls the plugin's function with the first `count` arguments. */
static void define_caller(writer *w, size_t count)
{
    const call *c = w->call;
    const char *name = w->names->name, *tag = type_tag(w);
    strbuf types = {0};
    for (size_t i = 0; i < count; i++) {
        strbuf_puts(&types, ",\n    ");
        add_arg_type(w, &c->args[i], &types);
    }
    int struct_count = c->pass ? c->pass->struct_count : 0;
    (struct_count > 0 ? define_braced_calls : define_call)(w);
    strbuf_printf(
        &w->after,
        "namespace jitsvc::glue {\nusing %s_caller = caller<jitsvc_plugin::jitsvc%s_call%s>;\n"
        "static_assert(%s_caller::fits && %s_caller::gives<%s>",
        name, tag, strbuf_text(&types), name, name, c->pass ? "void" : "float4");
    /* C++ would set a missing member to 0, so no struct may have room for another. */
    for (int i = 1; i <= struct_count; i++)
        strbuf_printf(&w->after,
                      " && !%s_caller::also_suits<jitsvc_plugin::jitsvc%s_calls::jitsvc%s_%d_call>",
                      name, tag, tag, i);
    strbuf_printf(&w->after, ", \"" MISMATCH_MARK "%s\");\n", name);
    for (size_t i = 0; i < call_parameter_count(c); i++)
        strbuf_printf(&w->after,
                      "static_assert(%s_caller::blamed != %zu, \"" BLAME_MARK "%zu\");\n", name, i,
                      i);
    strbuf_puts(&w->after, "}\n");
    strbuf_free(&types);
}

static void finish_fragment(arena *memory, writer *w, code_item *item)
{
    const plugin_source *owner = w->names->owner;
    *PUSH(memory, item->fragments, item->fragment_count) = (fragment){
        .name = arena_string(memory, w->names->name),
        .owner = owner,
        .before = arena_take(memory, w->before.data),
        .inside = arena_take(memory, w->inside.data),
        .after = arena_take(memory, w->after.data),
        .function = owner ? call_function(w->call) : NULL,
        .mismatch = owner ? describe_mismatch(memory, w->call, owner) : (mismatch){0},
        .lacks_function = owner && !(w->call->pass && pass_fills_texture(w->call->pass)) &&
                          !source_find_kernel(owner, call_function(w->call)),
        .takes_function = w->takes_function};
}

static void generate_fused_step(arena *memory, const fused_step *step, const call_names *names,
                                code_item *item)
{
    call c = call_of_fused_step(memory, step);
    writer w = {.call = &c, .names = names};
    define_caller(&w, c.arg_count);
    strbuf_printf(&w.after, "JITSVC_DEFINE_STEP(%s, %d)\n", names->name, c.word_count);
    finish_fragment(memory, &w, item);
}

static void define_many(writer *w)
{
    const char *name = w->names->name;
    strbuf_printf(
        &w->before,
        "#include \"jitsvc/many.cuh\"\n"
        "using %s_arguments = jitsvc::many::arguments<%d, %d>;\n"
        "static __device__ __forceinline__ void %s_many(const %s_arguments &all) {\n"
        "    jitsvc::many::%s(all, [](const auto &own) JITSVC_INLINED { %s_body(own); });\n"
        "}\n",
        name, w->call->word_count, call_capacity(w->call), name, name,
        w->call->pass ? "run_in_own_grid" : "run", name);
}

static void declare_entry(writer *w)
{
    const call *c = w->call;
    const char *name = w->names->name;
    const char *bounds = c->pass ? source_launch_bounds(w->names->owner, c->pass->kernel) : NULL;
    int threads = !c->pass ? 256 : c->bound->fixed_threads > 0 ? c->bound->fixed_threads : 1024;
    strbuf_printf(&w->before,
                  "static __device__ __forceinline__ void %s_body(const jitsvc::words<%d> &);\n",
                  name, c->word_count);
    if (c->for_many)
        define_many(w);
    strbuf_printf(&w->before, "JITSVC_KERNEL(%s, ", name);
    if (bounds)
        strbuf_puts(&w->before, bounds);
    else
        strbuf_printf(&w->before, "__launch_bounds__(%d)", threads);
    if (c->for_many)
        strbuf_printf(&w->before, ", %s_arguments, %s_many)\n", name, name);
    else
        strbuf_printf(&w->before, ", jitsvc::words<%d>, %s_body)\n", c->word_count, name);
}

static void add_view(writer *w, const char *name, const call_arg *arg)
{
    strbuf_puts(&w->after, "    const ");
    add_view_type(w, arg, &w->after);
    strbuf_printf(&w->after, " %s(args.at + %d);\n", name, arg->at);
}

/* An iteration after the last only passes the flag on: engine/repeat.c says why. */
static void add_until_guard(writer *w)
{
    const call *c = w->call;
    strbuf_printf(&w->after,
                  "    if (auto *flags = (%s *)args.at[%d].pointer; flags && %sflags[0]) {\n"
                  "        if (threadIdx.x == 0 && blockIdx.x == 0) flags[1] = flags[0];\n"
                  "        return;\n    }\n",
                  dtype_cuda_name(c->step->service->buffers[c->pass->until].type), c->flag_at,
                  c->pass->until_set ? "" : "!");
}

static void define_body(writer *w)
{
    const call *c = w->call;
    const char *name = w->names->name;
    strbuf_printf(
        &w->after,
        "static __device__ __forceinline__ void %s_body(const jitsvc::words<%d> &given) {\n"
        "    JITSVC_LOCAL_WORDS args = given;\n",
        name, c->word_count);
    switch (c->stage->kind) {
    case STAGE_PIXELS:
        add_view(w, "src", &c->args[0]);
        add_view(w, "dst", &c->args[1]);
        strbuf_printf(&w->after, "    jitsvc::run_%s(src, dst);\n",
                      c->stage->ports[1].flat ? "flat_pixels" : "pixels");
        break;
    case STAGE_CONVERT:
        strbuf_printf(&w->after, "    jitsvc::elements::run<%s, %s>(args.at);\n",
                      dtype_cuda_name(call_pointer_type(c, &c->args[0])),
                      dtype_cuda_name(call_pointer_type(c, &c->args[1])));
        break;
    case STAGE_SAMPLE:
        add_view(w, "dst", &c->args[c->arg_count - 1]);
        strbuf_printf(&w->after,
                      "    jitsvc::run_samples(dst, [&](int x, int y) JITSVC_INLINED {\n"
                      "        return jitsvc::glue::%s_caller::run(args.at, {}, x, y);\n    });\n",
                      name);
        break;
    case STAGE_KERNEL:
        if (c->shifted)
            strbuf_printf(&w->after, "    jitsvc::shift_blocks(args.at + %d);\n",
                          c->word_count - SHIFT_WORDS);
        if (c->pass->until)
            add_until_guard(w);
        strbuf_printf(&w->after, "    jitsvc::glue::%s_caller::run(args.at);\n", name);
        break;
    case STAGE_BUILTIN: /* it has no generated code */
        break;
    }
    strbuf_puts(&w->after, "}\n");
}

static bool has_typed_input(const plugin *p)
{
    for (size_t i = 0; i < p->input_count; i++)
        if (p->buffers[i].type != DT_NONE)
            return true;
    return false;
}

/* Leaves a member of the caller in the module for the host to read. Takes `symbol` over. */
static void publish(arena *memory, writer *w, char *symbol, const char *member, code_item *item)
{
    strbuf_printf(&w->after, "extern \"C\" { __device__ auto %s = jitsvc::glue::%s_caller::%s; }\n",
                  symbol, w->names->name, member);
    *PUSH(memory, item->variables.items, item->variables.count) = arena_take(memory, symbol);
}

/* Format 1 of bundles has this beside the declared types: 0.1.0 checks its sizes by it. */
static void publish_narrow_sizes(arena *memory, writer *w, code_item *item)
{
    const call *c = w->call;
    strbuf words = {0};
    for (const call_arg *arg = c->args; arg < c->args + c->arg_count; arg++)
        if (arg->kind == ARG_SIZE)
            strbuf_printf(&words, ", %d", arg->at);
    if (words.size > 0)
        publish(memory, w, code_narrow_symbol(w->names->name),
                arena_format(memory, "narrow_sizes<%d%s>()", c->word_count, words.data), item);
    free(words.data);
}

void generate_kernel(arena *memory, const call *c, const call_names *names, code_item *item)
{
    item->is_kernel = true;
    writer w = {.call = c, .names = names};
    if (c->stage->kind == STAGE_CONVERT)
        strbuf_puts(&w.before, "#include \"jitsvc/convert.cuh\"\n");
    declare_entry(&w);
    for (size_t i = 0; i < c->stage->port_count; i++) {
        const port *p = &c->stage->ports[i];
        if (!names->fused[i] || p->step_count == 0)
            continue;
        define_steps(&w, i);
        for (size_t k = 0; k < p->step_count; k++)
            generate_fused_step(memory, &p->steps[k], &names->fused[i][k], item);
    }
    if (c->step)
        define_caller(&w, c->arg_count - (c->stage->kind == STAGE_SAMPLE));
    define_body(&w);
    if (c->pass && !c->for_many) {
        publish(memory, &w, code_declared_symbol(names->name),
                arena_format(memory, "declared<%d>()", c->word_count), item);
        publish_narrow_sizes(memory, &w, item);
    }
    if (c->step && has_typed_input(c->step->service))
        publish(memory, &w, code_unconst_symbol(names->name), "unconst_pointers", item);
    finish_fragment(memory, &w, item);
}

void generate_restore(arena *memory, const plugin_source *source, code_item *item)
{
    item->is_kernel = true;
    const char *name = item->name;
    *PUSH(memory, item->fragments, item->fragment_count) = (fragment){
        .name = name,
        .owner = source,
        .before = arena_format(memory,
                               "static __device__ void %s_body(const jitsvc::words<0> &);\n"
                               "JITSVC_KERNEL(%s, , jitsvc::words<0>, %s_body)\n",
                               name, name, name),
        .inside = "",
        .after = arena_format(memory,
                              "static __device__ void %s_body(const jitsvc::words<0> &) { "
                              "jitsvc_plugin::jitsvc_state::jitsvc_restore(); }\n",
                              name)};
}

void generate_export_alias(strbuf *out, const plugin_source *source, const char *space,
                           const char *name)
{
    const outline *o = &source->text.outline;
    add_manifest_mark(out, source->plugin->at);
    for (const declaration *d = o->declarations; d < o->declarations + o->declaration_count; d++)
        if (d->is_function && strcmp(d->name, name) == 0 &&
            strncmp(d->text, "extern \"C\"", 10) == 0) {
            strbuf_printf(out, "namespace %s { %s; }\n", space, d->text);
            return;
        }
    strbuf_printf(out, "namespace %s { using jitsvc_plugin::%s; }\n", space, name);
}

void generate_addresses(arena *memory, const plugin_source *source, code_item *item)
{
    strbuf inside = {0};
    for (size_t i = 0; i < source->plugin->export_count; i++) {
        const char *name = source->plugin->exports[i];
        if (outline_find(&source->text.outline, name, false))
            continue;
        const char *symbol = arena_take(memory, code_address_symbol(source, name));
        generate_export_alias(&inside, source, "jitsvc_addressed", name);
        strbuf_printf(&inside, "extern \"C\" { __device__ auto %s = &jitsvc_addressed::%s; }\n",
                      symbol, name);
        *PUSH(memory, item->variables.items, item->variables.count) = symbol;
    }
    *PUSH(memory, item->fragments, item->fragment_count) =
        (fragment){.name = item->name,
                   .owner = source,
                   .before = "",
                   .inside = arena_take(memory, inside.data),
                   .after = ""};
}
