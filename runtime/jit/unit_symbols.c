/* Checks a unit's symbols for mistakes that the linker accepts silently: a variable that nobody
 * defines, a private copy of a shared constant, and extern "C" names that clash or disagree in
 * type. */
#include "base/text.h"
#include "jit/unit.h"

#include <stdlib.h>
#include <string.h>

enum { TAG_LENGTH = sizeof((plugin_source *)0)->tag - 1 };

/* What the author called a symbol: the last part of a C++ name, without the prefix of an export. */
static const char *written_name(arena *memory, const char *symbol)
{
    if (text_starts_with(symbol, "_ZN")) {
        char *at = (char *)symbol + 3;
        for (size_t length;
             (length = strtoul(at + (*at == 'L'), &at, 10)) > 0 && length <= strlen(at);
             at += length)
            symbol = arena_copy(memory, at, length);
    }
    size_t prefix = strlen("jitsvc_x") + TAG_LENGTH + 1;
    return text_starts_with(symbol, "jitsvc_x") && strlen(symbol) > prefix ? symbol + prefix
                                                                           : symbol;
}

/* The symbol reads "...LENGTHjitsvc_is_KEYTYPE". A struct from a header that two plugins share lies
 * in each one's namespace, so the tags are blanked. */
static void add_signature(unit *u, const char *symbol, const char *mark, const char *list)
{
    const char *digits = mark;
    while (digits > symbol && digits[-1] >= '0' && digits[-1] <= '9')
        digits--;
    size_t length = strtoul(digits, NULL, 10), skipped = strlen("jitsvc_is_");
    if (length <= skipped || length > strlen(mark))
        return;
    const char *key = arena_copy(&u->memory, mark + skipped, length - skipped);
    char *type = arena_string(&u->memory, mark + length);
    for (char *at = type; (at = strstr(at, "jitsvc_p")) && strlen(at += 8) >= TAG_LENGTH;)
        memset(at, '0', TAG_LENGTH);
    bool own = !text_starts_with(key, "jitsvc_x") || text_starts_with(key + 8, u->source->tag);
    if (own || strstr(list, arena_format(&u->memory, "U %s\n", key)))
        strbuf_printf(own ? &u->signatures : &u->imports, "\n%s %s\n", key, type);
}

static jitsvc_status check_not_constant(unit *u, char kind, const char *symbol, const char *name)
{
    const plugin_source *source = u->source;
    for (const shared_constant *c = source->constants;
         c < source->constants + source->constant_count; c++) {
        const char *shared = c->spec->name;
        bool in_text = outline_find(&source->text.outline, shared, false);
        const char *mangled = arena_format(&u->memory, "%zu%s", strlen(shared), shared);
        if (in_text ? strcmp(name, shared) == 0 || strstr(symbol, mangled)
                    : kind == 'V' && strcmp(name, shared) == 0)
            return source_error_redeclared(source_place_of(source, shared, false), c->spec,
                                           &u->error);
    }
    return JITSVC_OK;
}

static jitsvc_status check_undefined(unit *u, const char *symbol, const char *name)
{
    const plugin_source *source = u->source;
    bool shared = source_imports(source, name) || source_exports(source, name);
    if (text_starts_with(symbol, "jitsvc_") && (name == symbol || shared))
        return JITSVC_OK;
    if (!shared && outline_find(&source->text.outline, name, false))
        return source_error_undefined(source_place_of(source, name, false), name, &u->error);
    return error_at(&u->error, JITSVC_ERR_PLUGIN, source_place_of(source, name, true),
                    shared ? "%s is an export, so it must be declared extern \"C\""
                           : "%s is declared but not defined; to use another plugin's, declare it "
                             "extern \"C\" and name a plugin that exports it in `requires`",
                    name);
}

static bool is_constant_symbol(const plugin_source *source, const char *symbol)
{
    for (size_t i = 0; i < source->constant_count; i++)
        if (strcmp(source->constants[i].symbol, symbol) == 0)
            return true;
    return false;
}

/* A name that the text never spells may have been pasted together by its macros. */
static bool is_own_c_name(const plugin_source *source, const char *symbol)
{
    if (text_starts_with(symbol, "_Z") || text_starts_with(symbol, KERNEL_PREFIX))
        return false;
    return name_set_has(&source->text.outline.names, symbol) ||
           (*symbol != '_' && !text_starts_with(symbol, "jitsvc_"));
}

/* How the plugin's own namespace reaches a variable; NULL for one in a function or a template. */
static const char *qualified_name(arena *memory, const char *symbol, const char *name)
{
    if (!text_starts_with(symbol, "_Z"))
        return name;
    const char *qualified = NULL;
    char *at = (char *)symbol + 3;
    for (size_t length; symbol[2] == 'N' && (length = strtoul(at + (*at == 'L'), &at, 10)) > 0 &&
                        length <= strlen(at);
         at += length) {
        if (text_starts_with(at, "jitsvc_p"))
            qualified = "jitsvc_plugin";
        else if (qualified && !text_starts_with(at, "_GLOBAL__N_"))
            qualified = arena_format(memory, "%s::%.*s", qualified, (int)length, at);
    }
    return strcmp(at, "E") == 0 ? qualified : NULL;
}

static void note_state(unit *u, const char *symbol, const char *name)
{
    const outline *o = &u->source->text.outline;
    bool writable = outline_find(o, name, false);
    for (const declaration *d = o->declarations; d < o->declarations + o->declaration_count; d++)
        writable = writable && (d->is_function || d->writable || strcmp(d->name, name) != 0);
    const char *qualified = writable ? qualified_name(&u->memory, symbol, name) : NULL;
    if (qualified)
        *PUSH(&u->memory, u->state.items, u->state.count) = qualified;
}

/* One that is extern "C" will have been renamed by the time that it is linked. */
static void note_variable(unit *u, const char *symbol, const char *name)
{
    const plugin *p = u->source->plugin;
    for (const param_spec *spec = p->params; spec < p->params + p->param_count; spec++) {
        const char *qualified = spec->variable && strcmp(spec->name, name) == 0
                                    ? qualified_name(&u->memory, symbol, name)
                                    : NULL;
        if (qualified)
            *PUSH(&u->memory, u->variables, u->variable_count) = (unit_variable){
                spec, qualified,
                name == symbol ? arena_take(&u->memory, code_export_symbol(u->source, name))
                               : symbol};
    }
}

static jitsvc_status check_variables(unit *u)
{
    const plugin *p = u->source->plugin;
    for (const param_spec *spec = p->params; spec < p->params + p->param_count; spec++) {
        const unit_variable *found = NULL;
        size_t count = 0;
        for (size_t i = 0; i < u->variable_count; i++)
            if (u->variables[i].spec == spec)
                found = &u->variables[i], count++;
        if (spec->variable && count != 1)
            return error_at(
                &u->error, JITSVC_ERR_PLUGIN, source_place_of(u->source, spec->name, false),
                "%s has `variable = true`, expected exactly one __constant__ of that name; it must "
                "not be const, excluded by #if, or in a template or an unnamed namespace",
                spec->name);
        if (found)
            strbuf_printf(&u->signatures, "\n%s %s\n",
                          arena_take(&u->memory, code_variable_symbol(u->source, spec->name)),
                          found->symbol);
    }
    return JITSVC_OK;
}

static jitsvc_status check_symbol(unit *u, char kind, const char *symbol)
{
    const plugin_source *source = u->source;
    if (is_constant_symbol(source, symbol))
        return JITSVC_OK;
    const char *name = written_name(&u->memory, symbol);
    jitsvc_status status =
        strchr("VvU", kind) ? check_not_constant(u, kind, symbol, name) : JITSVC_OK;
    if (kind == 'V' || kind == 'v')
        note_state(u, symbol, name);
    if (kind == 'V')
        note_variable(u, symbol, name);
    if (status != JITSVC_OK || kind == 'f' || kind == 'v')
        return status;
    if (kind == 'U')
        return check_undefined(u, symbol, name);
    if (text_starts_with(symbol, "jitsvc_x") && source_imports(source, name))
        return error_at(&u->error, JITSVC_ERR_PLUGIN, source_place_of(source, name, true),
                        "%s is defined again: a plugin in `requires` exports it", name);
    if (name == symbol && is_own_c_name(source, symbol))
        *PUSH(&u->memory, u->c_names.items, u->c_names.count) = arena_string(&u->memory, symbol);
    return JITSVC_OK;
}

static jitsvc_status check_exports(unit *u, const char *list)
{
    const plugin *p = u->source->plugin;
    for (size_t i = 0; i < p->export_count; i++) {
        const char *symbol = arena_take(&u->memory, code_export_symbol(u->source, p->exports[i]));
        if (!strstr(list, arena_format(&u->memory, "F %s\n", symbol)) &&
            !strstr(list, arena_format(&u->memory, "V %s\n", symbol)))
            return source_error_not_exported(u->source, p->exports[i], &u->error);
    }
    return JITSVC_OK;
}

jitsvc_status unit_read_symbols(unit *u, const char *list)
{
    jitsvc_status status = check_exports(u, list);
    char *rest = arena_string(&u->memory, list);
    for (char *line; status == JITSVC_OK && (line = strsep(&rest, "\n"));) {
        if (strlen(line) < 3)
            continue;
        const char *symbol = line + 2, *mark = strstr(symbol, "jitsvc_is_");
        if (mark && text_starts_with(symbol, "_Z16jitsvc_signature"))
            add_signature(u, symbol, mark, list);
        else
            status = check_symbol(u, line[0], symbol);
    }
    return status == JITSVC_OK ? check_variables(u) : status;
}
