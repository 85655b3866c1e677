/* What the public handles hold.
 *
 * A reload or a setting never changes what a run is using. It makes a new edition of the plugins or
 * a new build of the pipeline, and the old one goes when its last user lets go. */
#ifndef API_HANDLES_H
#define API_HANDLES_H

#include "api/arguments.h"
#include "api/lanes.h"

#include <stdatomic.h>

enum { RECENT_STEPS = 64 };

/* The plugins as they were at one time. */
typedef struct {
    atomic_size_t users;
    uint64_t number;
    arena memory;
    registry_options search;
    const registry *plugins;
    registry *owned; /* NULL for a bundle's */
} edition;

struct jitsvc_runtime {
    engine *engine;
    bundle *bundle;
    lane_pool lanes;
    pthread_mutex_t reload_lock; /* one new edition at a time */
    pthread_mutex_t lock;        /* for the rest */
    edition *edition;
    atomic_uint_fast64_t edition_number;
    jitsvc_pipeline *recent[RECENT_STEPS]; /* of jitsvc_service_run(), newest first */
};

/* A pipeline checked against one edition. */
typedef struct {
    atomic_size_t users;
    edition *edition;
    plan *plan;
    program *program;
    size_t input_count; /* that a job must have */
} build;

struct jitsvc_pipeline {
    atomic_size_t users;
    jitsvc_runtime *runtime;
    arena memory;
    const char *file, *text;
    text_list steps;
    pthread_mutex_t lock; /* for the rest */
    arena settings_memory;
    text_list settings;
    build *build;
};

/* edition.c. The new one has copies of all that `search` points to; its `dirs` may be relative. */
jitsvc_status edition_open(const registry_options *search, uint64_t number, edition **out,
                           jitsvc_error *err);
edition *edition_of_bundle(const bundle *b);
edition *edition_hold(jitsvc_runtime *runtime);
void edition_release(edition *e);

/* runtime.c */
jitsvc_status runtime_health(jitsvc_runtime *runtime, jitsvc_error *err);
jitsvc_status runtime_check_device(jitsvc_runtime *runtime, int device_index, jitsvc_error *err);

/* pipeline.c. Builds again first, if there has been a reload. */
jitsvc_status build_hold(jitsvc_pipeline *p, build **out, jitsvc_error *err);
void build_release(build *b);

#endif
