#include "api/registry_snapshot.h"

#include "base/file.h"
#include "bundle/bundle.h"

#include <stdlib.h>

static registry_options copy_search(arena *memory, const registry_options *from)
{
    plugin_text *texts = arena_alloc(memory, from->text_count * sizeof *texts);
    for (size_t i = 0; i < from->text_count; i++) {
        const plugin_text *text = &from->texts[i];
        texts[i] =
            (plugin_text){arena_string(memory, text->name), arena_string(memory, text->manifest),
                          text->source ? arena_string(memory, text->source) : NULL};
    }
    const char **dirs = arena_alloc(memory, from->dir_count * sizeof *dirs);
    for (size_t i = 0; i < from->dir_count; i++)
        dirs[i] = arena_take(memory, path_from_here(from->dirs[i]));
    return (registry_options){texts,           from->text_count, dirs,
                              from->dir_count, from->defaults,   from->sanitize};
}

jitsvc_status snapshot_open(const registry_options *search, uint64_t number,
                            registry_snapshot **out, jitsvc_error *err)
{
    registry_snapshot *s = mem_alloc(sizeof *s);
    s->users = 1;
    s->number = number;
    s->search = copy_search(&s->memory, search);
    jitsvc_status status = registry_open(&s->search, &s->owned, err);
    s->plugins = s->owned;
    *out = status == JITSVC_OK ? s : NULL;
    if (status != JITSVC_OK)
        snapshot_release(s);
    return status;
}

registry_snapshot *snapshot_of_bundle(const bundle *b)
{
    registry_snapshot *s = mem_alloc(sizeof *s);
    s->users = 1;
    s->plugins = bundle_registry(b);
    return s;
}

void snapshot_release(registry_snapshot *s)
{
    if (!s || --s->users > 0)
        return;
    registry_free(s->owned);
    arena_free(&s->memory);
    free(s);
}
