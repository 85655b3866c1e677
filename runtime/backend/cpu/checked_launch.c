#include "backend/cpu/checked_launch.h"

#include <stdlib.h>

void checked_buffer_name_place(const checked_buffer *b, int64_t offset_bytes, strbuf *out)
{
    int64_t element = (int64_t)b->element_bytes, pitch = (int64_t)b->pitch_bytes;
    if (pitch > 0) {
        int64_t y = (offset_bytes - (offset_bytes < 0 ? pitch - 1 : 0)) / pitch;
        strbuf_printf(out, "%s at x %lld, y %lld", b->name,
                      (long long)((offset_bytes - y * pitch) / (int64_t)b->pixel_bytes),
                      (long long)y);
    } else {
        strbuf_printf(out, "%s[%lld]", b->name,
                      (long long)((offset_bytes - (offset_bytes < 0 ? element - 1 : 0)) / element));
    }
}

static void add_region(checked_launch *l, memory_region r)
{
    r.granule_shift = r.is.pitch_bytes || !r.is.element_bytes || r.is.element_bytes >= 4
                          ? 2
                          : (int)r.is.element_bytes - 1;
    const int64_t *block = l->launch->block;
    if (r.shared)
        r.is.may_race = block[0] * block[1] * block[2] > 1;
    dtype type = r.is.watch_for_nan;
    r.holds_nan = type == DT_F32 || type == DT_C64 || type == DT_F64 || type == DT_F16;
    r.unwatched = !r.shared && !r.is.may_race && !r.is.written && !r.is.has_reach && !r.holds_nan;
    *PUSH(NULL, l->regions, l->region_count) = r;
}

static memory_region variable_region(const checked_launch *l, const mapped_variable *v)
{
    memory_region r = {
        .is = {.name = v->kind == VARIABLE_STATE ? NULL : v->name, .bytes = v->bytes},
        .shared = v->kind == VARIABLE_SHARED || v->kind == VARIABLE_DYNAMIC_SHARED,
        .offset = v->offset};
    r.per_thread = r.shared || v->kind == VARIABLE_STATE;
    r.constant = r.is.read_only = v->kind == VARIABLE_CONSTANT;
    r.is.may_race = v->kind == VARIABLE_GLOBAL;
    r.is.data = r.per_thread ? NULL : l->map->base + v->offset;
    if (v->kind == VARIABLE_DYNAMIC_SHARED)
        r.is.bytes = l->launch->shared_bytes;
    return r;
}

jitsvc_status checked_launch_open(const launch_desc *launch, const module_map *map,
                                  checked_launch **out, jitsvc_error *err)
{
    checked_launch *l = *out = mem_alloc(sizeof *l);
    l->launch = launch;
    l->map = map;
    pthread_mutex_init(&l->lock, NULL);
    for (size_t i = 0; i < launch->checks->buffer_count; i++)
        add_region(l, (memory_region){.is = launch->checks->buffers[i]});
    add_region(l, (memory_region){.is = {.data = launch->args, .bytes = launch->args_bytes}});
    for (size_t i = 0; i < map->variable_count; i++)
        add_region(l, variable_region(l, &map->variables[i]));
    for (memory_region *r = l->regions; r < l->regions + l->region_count; r++)
        if (r->is.may_race && !r->shared &&
            !region_set_cells(
                r, mem_prefer_huge(calloc(1, region_cell_bytes(r)), region_cell_bytes(r)))) {
            checked_launch_close(l, NULL);
            *out = NULL;
            return error_memory(err, "--sanitize");
        }
    return JITSVC_OK;
}

static void name_index(uint64_t index, const int64_t size[3], strbuf *out)
{
    unsigned long long x = index % size[0], y = index / size[0] % size[1],
                       z = index / size[0] / size[1];
    if (size[2] > 1)
        strbuf_printf(out, "(%llu, %llu, %llu)", x, y, z);
    else if (size[1] > 1)
        strbuf_printf(out, "(%llu, %llu)", x, y);
    else
        strbuf_printf(out, "%llu", x);
}

void checked_launch_name_thread(const checked_launch *l, uint64_t block, unsigned rank, strbuf *out)
{
    strbuf_puts(out, "block ");
    name_index(block, l->launch->grid, out);
    strbuf_puts(out, ", thread ");
    name_index(rank, l->launch->block, out);
}

static void describe(const checked_launch *l, const finding *f, strbuf *out)
{
    if (module_map_find_line(l->map, &f->trace, out))
        strbuf_puts(out, ": ");
    strbuf_puts(out, f->what);
    if (!l->launch->checks->by_pixel) {
        strbuf_puts(out, ", in ");
        checked_launch_name_thread(l, f->block, f->rank, out);
    } else if (f->pixel[0] >= 0) {
        strbuf_printf(out, ", for the pixel at x %d, y %d", f->pixel[0], f->pixel[1]);
    }
    if (*f->other)
        strbuf_printf(out, "; %s", f->other);
    strbuf line = {0};
    if (module_map_find_line(l->map, &f->other_trace, &line))
        strbuf_printf(out, " at %s", line.data);
    strbuf_free(&line);
}

jitsvc_status checked_launch_close(checked_launch *l, jitsvc_error *err)
{
    jitsvc_status status = JITSVC_OK;
    strbuf *nan = l->launch->checks->first_nan;
    if (l->mistake.made) {
        strbuf text = {0};
        describe(l, &l->mistake, &text);
        status = error_set(err, JITSVC_ERR_RANGE, "%s", text.data);
        strbuf_free(&text);
    } else if (l->nan.made && nan->size == 0) {
        describe(l, &l->nan, nan);
    }
    for (size_t i = 0; i < l->region_count; i++)
        free((void *)l->regions[i].cells.writes);
    free(l->regions);
    pthread_mutex_destroy(&l->lock);
    free(l);
    return status;
}

void checked_launch_keep(checked_launch *l, finding *kept, const finding *found)
{
    pthread_mutex_lock(&l->lock);
    if (found->made && (!kept->made || found->block < kept->block))
        *kept = *found;
    pthread_mutex_unlock(&l->lock);
}

bool checked_launch_failed_before(checked_launch *l, uint64_t block)
{
    pthread_mutex_lock(&l->lock);
    bool failed = l->mistake.made && l->mistake.block < block;
    pthread_mutex_unlock(&l->lock);
    return failed;
}

unsigned checked_launch_site(checked_launch *l, const char *code)
{
    enum { TRIES = 64 };
    for (unsigned i = 0; i < TRIES; i++) {
        unsigned site = 1 + (unsigned)(((uintptr_t)code / 4 + i) % (RACE_SITES - 1));
        const char *there = NULL;
        if (atomic_compare_exchange_strong(&l->sites[site], &there, code) || there == code)
            return site;
    }
    return 0;
}
