/* A call's name hashes the text that is spelt here. Released bundles hold the names, so the text of
 * a given call may not change, and something new may add to it only where it is in use.
 *
 * Enums are spelt by the fixed numbers below. The switches have no default, so the compiler asks
 * for the number of a new member. */
#include "jit/call_name.h"

#include <stdlib.h>

static int stored_stage_kind(stage_kind value)
{
    switch (value) {
    case STAGE_PIXELS:
        return 0;
    case STAGE_CONVERT:
        return 1;
    case STAGE_SAMPLE:
        return 2;
    case STAGE_KERNEL:
        return 3;
    case STAGE_BUILTIN: /* it has no call to name */
        break;
    }
    return -1;
}

static int stored_arg_kind(arg_kind value)
{
    switch (value) {
    case ARG_SOURCE:
        return 0;
    case ARG_TARGET:
        return 1;
    case ARG_CANVAS:
        return 2;
    case ARG_POINTER:
        return 3;
    case ARG_PARAM:
        return 4;
    case ARG_SIZE:
        return 5;
    case ARG_POSITION:
        return 6;
    case ARG_ITERATION:
        return 7;
    case ARG_PIXEL:
        return 8;
    case ARG_TEXTURE:
        return 9;
    }
    return -1;
}

static int stored_param_type(param_type value)
{
    switch (value) {
    case PARAM_FLOAT:
        return 0;
    case PARAM_INT:
        return 1;
    case PARAM_BOOL:
        return 2;
    case PARAM_FLOAT2:
        return 3;
    case PARAM_FLOAT3:
        return 4;
    case PARAM_FLOAT4:
        return 5;
    case PARAM_ENUM:
        return 6;
    case PARAM_FUNCTION:
        return 7;
    case PARAM_FLOATS:
        return 8;
    case PARAM_CODE:
        return 9;
    case PARAM_INDICES:
        return 10;
    case PARAM_DOUBLE:
    case PARAM_UNSIGNED:
    case PARAM_I64:
    case PARAM_VECTORS: /* these are spelt by name */
        break;
    }
    return -1;
}

/* As printf's "%s%d", which would take most of the time that a new size of image costs. */
static void spell_number(strbuf *out, const char *before, long long number)
{
    char digits[24], *end = digits + sizeof digits, *at = end;
    for (long long rest = llabs(number); at == end || rest > 0; rest /= 10)
        *--at = (char)('0' + rest % 10);
    if (number < 0)
        *--at = '-';
    strbuf_puts(out, before);
    strbuf_add(out, at, (size_t)(end - at));
}

static void spell_word(strbuf *out, const char *text)
{
    strbuf_puts(out, " ");
    strbuf_puts(out, text);
}

static void spell_param(strbuf *out, const param_spec *spec, const param_value *value)
{
    spell_number(out, " ", stored_param_type(spec->type));
    if (stored_param_type(spec->type) < 0)
        spell_word(out, param_type_names[spec->type]);
    if (!param_is_compiled_in(spec))
        return;
    digest sum = {0};
    if (spec->type == PARAM_CODE) {
        hash_add_text(&sum, spec->arguments);
        hash_add_text(&sum, value->text);
    } else if (spec->type == PARAM_FLOATS) {
        hash_add_floats(&sum, value->list, value->count);
    } else {
        hash_add_doubles(&sum, value->numbers, param_width(spec->type));
    }
    strbuf_printf(out, "=%s", digest_hex(sum).text);
}

static void spell_arg(strbuf *out, const call *c, const call_arg *arg, const call_names *names)
{
    spell_number(out, ";", stored_arg_kind(arg->kind));
    if (c->step && arg->kind == ARG_PARAM) {
        spell_number(out, " ", (long long)arg->index);
        spell_param(out, &c->step->service->params[arg->index], &c->params[arg->index]);
    } else if (arg->kind == ARG_POINTER) {
        spell_word(out, dtype_name(call_pointer_type(c, arg)));
        if (c->pass && c->step && c->step->service->buffers[arg->index].as)
            spell_word(out, c->step->service->buffers[arg->index].as);
    } else if (c->stage && call_arg_is_image(arg)) {
        const port *p = &c->stage->ports[arg->index];
        const int form[] = {(int)p->layout.shape[2], p->channels, p->native, p->bgr};
        spell_word(out, dtype_name(p->layout.type));
        for (size_t i = 0; i < COUNT_OF(form); i++)
            spell_number(out, " ", form[i]);
        strbuf_puts(out, p->flat ? " flat" : "");
        strbuf_puts(out, arg->placed ? " placed" : "");
        for (size_t i = 0; i < p->step_count; i++)
            strbuf_printf(out, " %s>%d", names->fused[arg->index][i].name, p->steps[i].channels);
    }
}

const char *call_name(arena *memory, const call *c, const call_names *names)
{
    strbuf text = {0};
    spell_number(&text, "", c->stage ? stored_stage_kind(c->stage->kind) : -1);
    if (c->step)
        strbuf_printf(&text, " %s %s %d", names->owner->tag, call_function(c),
                      c->pass ? c->bound->fixed_threads : 0);
    for (size_t i = 0; i < c->arg_count; i++)
        spell_arg(&text, c, &c->args[i], names);
    for (size_t i = 0; c->pass && c->pass->struct_count > 0 && i < c->pass->arg_count; i++)
        strbuf_printf(&text, " {%d %d}", c->pass->args[i].opens, c->pass->args[i].closes);
    if (c->step && c->pass && c->pass->until)
        strbuf_printf(&text, " until %s %d",
                      dtype_name(c->step->service->buffers[c->pass->until].type),
                      c->pass->until_set);
    strbuf_puts(&text, c->for_many ? ";many" : "");
    digest sum = hash_bytes(text.data, text.size);
    strbuf_free(&text);
    return arena_format(memory, "%s%.20s", c->stage ? KERNEL_PREFIX : "jitsvc_step_",
                        digest_hex(sum).text);
}
