#include "api/handles.h"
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
    return (registry_options){texts, from->text_count, dirs, from->dir_count, from->defaults};
}

jitsvc_status edition_open(const registry_options *search, uint64_t number, edition **out,
                           jitsvc_error *err)
{
    edition *e = mem_alloc(sizeof *e);
    e->users = 1;
    e->number = number;
    e->search = copy_search(&e->memory, search);
    jitsvc_status status = registry_open(&e->search, &e->owned, err);
    e->plugins = e->owned;
    *out = status == JITSVC_OK ? e : NULL;
    if (status != JITSVC_OK)
        edition_release(e);
    return status;
}

edition *edition_of_bundle(const bundle *b)
{
    edition *e = mem_alloc(sizeof *e);
    e->users = 1;
    e->plugins = bundle_registry(b);
    return e;
}

edition *edition_hold(jitsvc_runtime *runtime)
{
    pthread_mutex_lock(&runtime->lock);
    edition *e = runtime->edition;
    e->users++;
    pthread_mutex_unlock(&runtime->lock);
    return e;
}

void edition_release(edition *e)
{
    if (!e || --e->users > 0)
        return;
    registry_free(e->owned);
    arena_free(&e->memory);
    free(e);
}
