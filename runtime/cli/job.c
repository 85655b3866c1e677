/* From options to a plan. */
#include "base/file.h"
#include "bundle/bundle.h"
#include "cli/options.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef jitsvc_status (*pipeline_change)(pipeline *, const char *, jitsvc_error *);

static jitsvc_status apply_each(pipeline *p, pipeline_change change, text_list texts,
                                jitsvc_error *err)
{
    jitsvc_status status = JITSVC_OK;
    for (size_t i = 0; i < texts.count && status == JITSVC_OK; i++)
        status = change(p, texts.items[i], err);
    return status;
}

/* `index` is -1 if the option was not given. */
static jitsvc_status set_input_index(pipeline *p, const char *key, int index, jitsvc_error *err)
{
    char setting[32];
    snprintf(setting, sizeof setting, "input.%s=%d", key, index);
    return index >= 0 ? pipeline_set(p, setting, err) : JITSVC_OK;
}

/* --set comes after -o, --type, --page and --level, being the more particular. */
static jitsvc_status apply_options(const cli_options *options, pipeline *p, jitsvc_error *err)
{
    jitsvc_status status = apply_each(p, pipeline_add_step, options->steps, err);
    if (status == JITSVC_OK && options->output && options->verb != VERB_BUNDLE)
        status = pipeline_set_output(p, options->output, err);
    if ((options->verb == VERB_RUN || options->verb == VERB_WATCH) && !options->preview_file)
        pipeline_print_measures(p);
    pipeline_set_type(p, options->type);
    pipeline_set_quality(p, options->quality);
    if (status == JITSVC_OK)
        status = set_input_index(p, "page", options->page, err);
    if (status == JITSVC_OK)
        status = set_input_index(p, "level", options->level, err);
    if (status == JITSVC_OK)
        status = apply_each(p, pipeline_set, options->settings, err);
    if (status == JITSVC_OK)
        status = apply_each(p, pipeline_set_constant, options->constants, err);
    return status;
}

jitsvc_status cli_open_plugins(const cli_options *options, const pipeline *p, registry **out,
                               jitsvc_error *err)
{
    text_list dirs = {0};
    for (size_t i = 0; i < options->plugin_dirs.count; i++)
        *PUSH(NULL, dirs.items, dirs.count) = options->plugin_dirs.items[i];
    for (size_t i = 0; p && i < pipeline_get_paths(p)->plugin_dir_count; i++)
        *PUSH(NULL, dirs.items, dirs.count) = pipeline_get_paths(p)->plugin_dirs[i];
    registry_options search = {.dirs = dirs.items,
                               .dir_count = dirs.count,
                               .defaults = true,
                               .sanitize = options->sanitize};
    jitsvc_status status = registry_open(&search, out, err);
    free((void *)dirs.items);
    return status;
}

jitsvc_status cli_find_service(registry *plugins, const char *text, const plugin **out,
                               jitsvc_error *err)
{
    arena memory = {0};
    const char *name = arena_copy(&memory, text, strcspn(text, ":"));
    const registry_entry *entry = registry_entry_of(plugins, name);
    bool is_bare = path_is_source(name) || (entry && entry->inferred);
    pipeline *step = pipeline_new();
    jitsvc_status status = is_bare ? pipeline_add_step(step, text, err) : JITSVC_OK;
    if (status == JITSVC_OK)
        status = pipeline_adopt_sources(step, plugins, err);
    if (status == JITSVC_OK)
        status =
            registry_find(plugins, is_bare ? pipeline_only_service(step) : text, NOWHERE, out, err);
    pipeline_free(step);
    arena_free(&memory);
    return status;
}

static jitsvc_status open_bundled_job(const cli_options *options, cli_job *out, jitsvc_error *err)
{
    if (options->plugin_dirs.count > 0)
        return error_set(err, JITSVC_ERR_USAGE,
                         "-p: %s brings its own plugins, and takes no others",
                         options->bundle_file);
    jitsvc_status status = bundle_open(options->bundle_file, &out->bundle, err);
    if (status == JITSVC_OK)
        status = bundle_pipeline(out->bundle, &out->pipeline, err);
    if (status == JITSVC_OK)
        status = apply_options(options, out->pipeline, err);
    if (status == JITSVC_OK)
        status = bundle_plan(out->bundle, out->pipeline, &out->plan, err);
    return status;
}

jitsvc_status cli_job_open(const cli_options *options, cli_job *out, jitsvc_error *err)
{
    *out = (cli_job){0};
    if (options->bundle_file)
        return open_bundled_job(options, out, err);
    jitsvc_status status = JITSVC_OK;
    if (options->pipeline_file)
        status = pipeline_load(options->pipeline_file, &out->pipeline, err);
    else
        out->pipeline = pipeline_new();
    if (status == JITSVC_OK)
        status = apply_options(options, out->pipeline, err);
    if (status == JITSVC_OK)
        status = cli_open_plugins(options, out->pipeline, &out->plugins, err);
    if (status == JITSVC_OK)
        status = pipeline_adopt_sources(out->pipeline, out->plugins, err);
    plan_options wanted = {.fusion =
                               options->verb == VERB_WATCH ? FUSE_PIXELS_APART : FUSE_SHORT_CHAINS};
    if (status == JITSVC_OK)
        status = plan_build_with(out->pipeline, out->plugins, &wanted, &out->plan, err);
    return status;
}

void cli_job_close(cli_job *job)
{
    plan_free(job->plan);
    registry_free(job->plugins);
    pipeline_free(job->pipeline);
    bundle_close(job->bundle);
    *job = (cli_job){0};
}

static void print_warning(void *user, const char *message)
{
    (void)user;
    fprintf(stderr, "%s\n", message);
}

const reporter cli_warnings = {print_warning, NULL};

int cli_fail(const jitsvc_error *err)
{
    fprintf(stderr, "%s\n", err->message);
    return EXIT_USAGE;
}
