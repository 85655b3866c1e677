/* A pipeline handle remembers how it was asked for, so that it can be built again. */
#include "api/handles.h"
#include "base/file.h"
#include "bundle/bundle.h"

#include <stdlib.h>
#include <string.h>

#define TEXT_NAME "pipeline text"

static bool is_steps_alone(const jitsvc_pipeline *p)
{
    return !p->file && !p->text && p->steps.count > 0;
}

/* `text` stands in for the pipeline's own, unless it is NULL. */
static jitsvc_status read_source(const jitsvc_pipeline *p, const char *text, text_list settings,
                                 pipeline **out, jitsvc_error *err)
{
    jitsvc_status status = JITSVC_OK;
    if (text || p->text)
        status = pipeline_parse(text ? text : p->text, TEXT_NAME, ".", out, err);
    else if (p->file)
        status = pipeline_load(p->file, out, err);
    else if (p->runtime->bundle && !is_steps_alone(p))
        status = bundle_pipeline(p->runtime->bundle, out, err);
    else
        *out = pipeline_new();
    if (status == JITSVC_OK)
        pipeline_take_buffers(*out);
    for (size_t i = 0; i < p->steps.count && status == JITSVC_OK; i++)
        status = pipeline_add_step(*out, p->steps.items[i], err);
    for (size_t i = 0; i < settings.count && status == JITSVC_OK; i++)
        status = pipeline_set(*out, settings.items[i], err);
    return status;
}

/* The folders that a pipeline names are searched after the runtime's, and for it alone. */
static jitsvc_status add_folders(const pipeline_paths *paths, edition **e, jitsvc_error *err)
{
    registry_options search = (*e)->search;
    text_list dirs = {0};
    for (size_t i = 0; i < search.dir_count; i++)
        *PUSH(NULL, dirs.items, dirs.count) = search.dirs[i];
    for (size_t i = 0; i < paths->plugin_dir_count; i++)
        *PUSH(NULL, dirs.items, dirs.count) = paths->plugin_dirs[i];
    search.dirs = dirs.items;
    search.dir_count = dirs.count;
    edition *shared = *e;
    jitsvc_status status = edition_open(&search, shared->number, e, err);
    edition_release(shared);
    free((void *)dirs.items);
    return status;
}

static jitsvc_status make_plan(const jitsvc_pipeline *p, const char *text, text_list settings,
                               build *b, jitsvc_error *err)
{
    const bundle *bundled = p->runtime->bundle;
    pipeline *source = NULL;
    jitsvc_status status = read_source(p, text, settings, &source, err);
    if (status == JITSVC_OK && !bundled && pipeline_get_paths(source)->plugin_dir_count > 0)
        status = add_folders(pipeline_get_paths(source), &b->edition, err);
    if (status == JITSVC_OK)
        status = bundled ? bundle_plan(bundled, source, &b->plan, err)
                         : plan_build(source, b->edition->plugins, &b->plan, err);
    pipeline_free(source);
    return status;
}

/* Left alone, a plan would deliver only the first output of its last step. */
static jitsvc_status deliver_all_outputs(const jitsvc_pipeline *p, text_list settings, build *b,
                                         jitsvc_error *err)
{
    const plan_step *last = &b->plan->steps[b->plan->step_count - 1];
    const plugin *service = last->service;
    if (service->output_count < 2)
        return JITSVC_OK;
    strbuf text = {0};
    for (size_t i = 0; i < service->output_count; i++)
        strbuf_printf(&text, "[output jitsvc_%zu]\nin = @%s.%s\n", i, last->name,
                      service->buffers[service->input_count + i].name);
    plan_free(b->plan);
    b->plan = NULL;
    jitsvc_status status = make_plan(p, text.data, settings, b, err);
    strbuf_free(&text);
    return status;
}

void build_release(build *b)
{
    if (!b || --b->users > 0)
        return;
    program_close(b->program);
    plan_free(b->plan);
    edition_release(b->edition);
    free(b);
}

/* The caller holds the pipeline's lock, or is the only one that knows of it. */
static jitsvc_status rebuild(jitsvc_pipeline *p, text_list settings, jitsvc_error *err)
{
    build *b = mem_alloc(sizeof *b);
    b->users = 1;
    b->edition = edition_hold(p->runtime);
    jitsvc_status status = runtime_health(p->runtime, err);
    if (status == JITSVC_OK)
        status = make_plan(p, NULL, settings, b, err);
    if (status == JITSVC_OK && is_steps_alone(p))
        status = deliver_all_outputs(p, settings, b, err);
    if (status == JITSVC_OK)
        status = program_open(p->runtime->engine, b->plan, &b->program, err);
    if (status != JITSVC_OK) {
        build_release(b);
        return status;
    }
    b->input_count = 1;
    for (size_t i = 0; i < b->plan->file_count; i++)
        if (b->plan->file_buffers[i] >= b->input_count)
            b->input_count = b->plan->file_buffers[i] + 1;
    build_release(p->build);
    p->build = b;
    return JITSVC_OK;
}

jitsvc_status build_hold(jitsvc_pipeline *p, build **out, jitsvc_error *err)
{
    pthread_mutex_lock(&p->lock);
    bool current = p->build->edition->number == p->runtime->edition_number;
    jitsvc_status status = current ? JITSVC_OK : rebuild(p, p->settings, err);
    *out = status == JITSVC_OK ? p->build : NULL;
    if (*out)
        (*out)->users++;
    pthread_mutex_unlock(&p->lock);
    return status;
}

jitsvc_status jitsvc_pipeline_open(jitsvc_runtime *runtime, const jitsvc_pipeline_options *options,
                                   jitsvc_pipeline **out, jitsvc_error *err)
{
    if (out)
        *out = NULL;
    if (!runtime || !out)
        return API_NULL_ARGUMENT(err);
    jitsvc_pipeline_options asked;
    jitsvc_status status =
        api_read_struct(options, "jitsvc_pipeline_options", &asked, sizeof asked, err);
    if (status != JITSVC_OK)
        return status;
    if (asked.file && asked.text)
        return error_set(err, JITSVC_ERR_USAGE, "both a file and a text are given, expected one");
    jitsvc_pipeline *p = mem_alloc(sizeof *p);
    p->users = 1;
    p->runtime = runtime;
    p->file = asked.file ? arena_take(&p->memory, path_from_here(asked.file)) : NULL;
    p->text = asked.text ? arena_string(&p->memory, asked.text) : NULL;
    p->steps = text_list_copy(&p->memory, asked.steps);
    p->settings = text_list_copy(&p->settings_memory, asked.settings);
    pthread_mutex_init(&p->lock, NULL);
    jitsvc_error cause;
    status = rebuild(p, p->settings, &cause);
    if (status == JITSVC_OK)
        *out = p;
    else
        jitsvc_pipeline_close(p);
    return api_answer(status, &cause, err);
}

void jitsvc_pipeline_close(jitsvc_pipeline *p)
{
    if (!p || --p->users > 0)
        return;
    build_release(p->build);
    pthread_mutex_destroy(&p->lock);
    arena_free(&p->settings_memory);
    arena_free(&p->memory);
    free(p);
}

/* Without an earlier setting of the same key, so that a loop of changes does not grow the list. */
static text_list settings_with(arena *memory, text_list earlier, const char *setting)
{
    text_list list = {0};
    size_t key_bytes = strcspn(setting, "=") + 1;
    for (size_t i = 0; i < earlier.count; i++)
        if (strncmp(earlier.items[i], setting, key_bytes) != 0)
            *PUSH(memory, list.items, list.count) = arena_string(memory, earlier.items[i]);
    *PUSH(memory, list.items, list.count) = arena_string(memory, setting);
    return list;
}

jitsvc_status jitsvc_pipeline_set(jitsvc_pipeline *p, const char *setting, jitsvc_error *err)
{
    if (!p || !setting)
        return API_NULL_ARGUMENT(err);
    jitsvc_error cause;
    arena memory = {0};
    pthread_mutex_lock(&p->lock);
    text_list settings = settings_with(&memory, p->settings, setting);
    jitsvc_status status = rebuild(p, settings, &cause);
    arena_free(status == JITSVC_OK ? &p->settings_memory : &memory);
    if (status == JITSVC_OK) {
        p->settings_memory = memory;
        p->settings = settings;
    }
    pthread_mutex_unlock(&p->lock);
    return api_answer(status, &cause, err);
}
