/* The signature that a manifest asks for, as its author would write it. */
#include "jit/generate.h"

static void add_param(strbuf *out, const param_spec *spec)
{
    if (spec->type == PARAM_FLOATS)
        strbuf_printf(out, "const float *%s, int %s_count", spec->name, spec->name);
    else if (spec->type == PARAM_FUNCTION)
        strbuf_printf(out, "RESULT (*%s)(ARGUMENTS)", spec->name);
    else
        strbuf_printf(out, "%s %s", param_cuda_type(spec), spec->name);
}

static void add_arg(strbuf *out, const call *c, const call_arg *arg)
{
    const plugin *service = c->step->service;
    switch (arg->kind) {
    case ARG_SOURCE:
    case ARG_TARGET:
    case ARG_CANVAS:
        strbuf_printf(out, c->pass ? "auto %s" : "const auto &%s",
                      service->buffers[arg->index].name);
        break;
    case ARG_POINTER:
        strbuf_printf(out, "%s%s *%s", arg->index < service->input_count ? "const " : "",
                      dtype_cuda_name(call_pointer_type(c, arg)),
                      service->buffers[arg->index].name);
        break;
    case ARG_PARAM:
        add_param(out, &service->params[arg->index]);
        break;
    case ARG_SIZE:
    case ARG_ITERATION:
        strbuf_printf(out, "int %s", c->pass ? c->pass->args[arg->index].text : "");
        break;
    case ARG_POSITION:
        strbuf_puts(out, arg->index == 0 ? "int x" : "int y");
        break;
    case ARG_PIXEL:
        strbuf_puts(out, "float4 p");
        break;
    }
}

const char *describe_mismatch(arena *memory, const call *c, const plugin_source *source)
{
    const char *function = call_function(c);
    const declaration *found = source_find_kernel(source, function);
    place asked = c->pass ? c->pass->args_at : c->step->service->at;
    strbuf text = {0};
    if (found)
        strbuf_printf(&text, "%s:%d: the signature `%s` disagrees with %s:%d", found->at.file,
                      found->at.line, found->text, asked.file, asked.line);
    else
        strbuf_printf(&text, "%s:%d: %s has no matching function %s", asked.file, asked.line,
                      source_place_of(source, function, true).file, function);
    strbuf_printf(&text, ", expected `%s %s(", c->pass ? "__global__ void" : "__device__ float4",
                  function);
    size_t count = c->arg_count - (c->stage && c->stage->kind == STAGE_SAMPLE);
    for (size_t i = 0; i < count; i++) {
        strbuf_puts(&text, i ? ", " : "");
        add_arg(&text, c, &c->args[i]);
    }
    strbuf_puts(&text, ")`");
    return arena_take(memory, text.data);
}
