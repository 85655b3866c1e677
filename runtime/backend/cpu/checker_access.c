/* Checks each access to memory that is not on the thread's own stack. It must lie in a region,
 * which is nearly always the one that its instruction used last. Buffers and shared arrays have
 * gaps between them, so an access outside them all is blamed on the nearest. */
#include "backend/cpu/checker_state.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { NEAR_BYTES = 4096 };

typedef struct {
    char text[160];
} place_text;

static bool holds(const memory_region *r, const char *at, size_t bytes)
{
    size_t offset = (uintptr_t)at - (uintptr_t)r->is.data;
    return offset < r->is.bytes && bytes <= r->is.bytes - offset;
}

static int64_t offset_in(const memory_region *r, const char *at)
{
    return (int64_t)((uintptr_t)at - (uintptr_t)r->is.data);
}

static uint64_t distance(const memory_region *r, const char *at)
{
    uintptr_t start = (uintptr_t)r->is.data, end = start + r->is.bytes, to = (uintptr_t)at;
    return to < start ? start - to : to >= end ? to - end + 1 : 0;
}

static const char *verb(int how)
{
    return how & JITSVC_CPU_WRITE ? "wrote" : "read";
}

/* "dst[1000]", and with `size` " of 1000". A variable's elements are as large as the access. */
static place_text name_place(const memory_region *r, int64_t offset, size_t bytes, bool size)
{
    checked_buffer b = r->is;
    if (b.element_bytes == 0)
        b.element_bytes = bytes <= 16 && offset % (int64_t)bytes == 0 ? bytes : 1;
    if (offset >= 0 && offset < (int64_t)b.bytes && offset + bytes > b.bytes && r->is.element_bytes)
        offset = (int64_t)b.bytes; /* the first element that is outside */
    strbuf text = {0};
    checked_buffer_name_place(&b, offset, &text);
    if (size && b.pitch_bytes)
        strbuf_printf(&text, " of %zu x %zu", b.pitch_bytes / b.pixel_bytes,
                      b.bytes / b.pitch_bytes);
    else if (size)
        strbuf_printf(&text, " of %zu", b.bytes / b.element_bytes);
    place_text out = {0};
    strncat(out.text, text.data, sizeof out.text - 1);
    strbuf_free(&text);
    return out;
}

static known_site *site_for(checker_state *c, const char *code)
{
    return &c->sites[jitsvc_cpu_site_of(code)];
}

/* The nearest region or, when that is far, the one that the instruction used before. */
static const memory_region *region_meant(checker_state *c, const char *at, const char *code)
{
    const memory_region *nearest = NULL;
    for (const memory_region *r = c->regions; r < c->regions + c->region_count; r++)
        if (r->is.name && (!nearest || distance(r, at) < distance(nearest, at)))
            nearest = r;
    const known_site *site = site_for(c, code);
    if (nearest && distance(nearest, at) > NEAR_BYTES && site->code == code &&
        site->region->is.name)
        return site->region;
    return nearest && distance(nearest, at) >> 36 == 0 ? nearest : NULL;
}

static bool find_outside(checker_state *c, const char *at, size_t bytes, int how,
                         const jitsvc_cpu_frame *frame)
{
    call_trace trace = checker_trace(c, frame);
    const memory_region *r = region_meant(c, at, frame->returns_to);
    if ((uintptr_t)at - (uintptr_t)frame + NEAR_BYTES <
        (uintptr_t)c->hooks.stack_top - (uintptr_t)frame + (uintptr_t)2 * NEAR_BYTES)
        return checker_find(c, &c->mistake, trace, "%s outside a local array", verb(how));
    if (!r)
        return checker_find(c, &c->mistake, trace, "%s at address %#lx, which is in no buffer",
                            verb(how), (unsigned long)at);
    return checker_find(c, &c->mistake, trace, "%s %s%s", verb(how),
                        name_place(r, offset_in(r, at), bytes, true).text,
                        r->shared ? " in shared memory" : "");
}

static bool find_race(checker_state *c, const memory_region *r, size_t offset, size_t bytes,
                      int how, call_trace trace, access_record rival, bool rival_wrote)
{
    if (c->launch->has_fence && c->launch->has_atomic)
        return false;
    const int64_t *grid = c->launch->launch->grid;
    uint64_t block = r->shared                                    ? c->block
                     : grid[0] * grid[1] * grid[2] <= RACE_BLOCKS ? (uint64_t)rival.block
                                                                  : UINT64_MAX;
    checker_find(c, &c->mistake, trace, "%s %s in a race", verb(how),
                 name_place(r, (int64_t)offset, bytes, false).text);
    checker_find_other(c, block, rival.rank, rival_wrote ? "wrote it" : "read it",
                       (call_trace){{c->launch->sites[rival.site]}});
    return true;
}

static void find_nan(checker_state *c, const memory_region *r, int64_t offset, call_trace trace)
{
    checker_find(c, &c->nan, trace, "wrote NaN to %s", name_place(r, offset, 1, false).text);
}

/* The granules that an access covers, and a bit for each byte that it covers in those at the ends.
 */
typedef struct {
    size_t first, last;
    unsigned first_bytes, last_bytes, all_bytes;
} granule_span;

static inline granule_span span_of(const memory_region *r, size_t offset, size_t bytes)
{
    size_t size = (size_t)1 << r->granule_shift, last = offset + bytes - 1;
    unsigned all = (1u << size) - 1;
    return (granule_span){offset >> r->granule_shift, last >> r->granule_shift,
                          all << (offset & (size - 1)) & all, (2u << (last & (size - 1))) - 1, all};
}

static inline unsigned bytes_within(granule_span span, size_t granule)
{
    return (granule == span.first ? span.first_bytes : span.all_bytes) &
           (granule == span.last ? span.last_bytes : span.all_bytes);
}

static inline access_record record_at(const _Atomic uint64_t *cell)
{
    return (access_record){.word = atomic_load_explicit(cell, memory_order_acquire)};
}

static inline bool has_records(const _Atomic uint64_t *cells, granule_span span)
{
    uint64_t any = 0;
    for (size_t i = span.first; i <= span.last; i++)
        any |= record_at(&cells[i]).word;
    return any;
}

/* Each cell is read before it is written, which would lose its huge page. */
static inline void fault_in(memory_region *r, _Atomic uint64_t *cell, int how)
{
    uintptr_t page = (uintptr_t)cell / MEM_HUGE_PAGE_BYTES;
    if (r->touched_pages[how == JITSVC_CPU_WRITE] != page)
        atomic_fetch_add_explicit(cell, 0, memory_order_relaxed);
    r->touched_pages[how == JITSVC_CPU_WRITE] = page;
}

static bool changed(const pending_write *w)
{
    const char *now = w->region->is.data + (w->contested << w->region->granule_shift);
    for (int i = 0; i < 4; i++)
        if (w->rival.bytes >> i & 1 && now[i] != w->before[i])
            return true;
    return false;
}

static void look_for_nan(checker_state *c, const memory_region *r)
{
    const pending_write *w = &c->pending;
    dtype type = r->is.watch_for_nan;
    size_t step = type == DT_C64 ? sizeof(float) : r->is.element_bytes;
    for (size_t at = w->offset & -step; at + step <= w->offset + w->bytes; at += step)
        if (step == sizeof(float) ? isnan(*(const float *)(r->is.data + at))
                                  : isnan(dtype_number(type, r->is.data + at, 0))) {
            find_nan(c, r, (int64_t)at, (call_trace){{w->code}});
            return;
        }
}

/* The record goes in after the store, so whoever sees it also sees the value. */
bool checker_settle(checker_state *c)
{
    pending_write *w = &c->pending;
    memory_region *r = w->region;
    if (!r)
        return false;
    access_record mine = w->record;
    if (w->rival.bytes) {
        size_t contested = w->contested << r->granule_shift;
        if (changed(w) &&
            find_race(c, r, contested > w->offset ? contested : w->offset, w->bytes,
                      JITSVC_CPU_WRITE, (call_trace){{w->code}}, w->rival, w->rival_wrote))
            return true;
        if (mine.manner == ACCESS_PLAIN)
            mine.manner = ACCESS_AGREED;
    }
    w->region = NULL;
    granule_span span = span_of(r, w->offset, w->bytes);
    _Atomic uint64_t *writes = r->cells.writes;
    for (size_t i = span.first; writes && i <= span.last; i++) {
        mine.bytes = bytes_within(span, i);
        access_record last = record_at(&writes[i]);
        atomic_store_explicit(&writes[i], last.word ? race_joined(last, mine) : mine.word,
                              memory_order_release);
    }
    if (r->holds_nan && !c->nan.made)
        look_for_nan(c, r);
    return false;
}

static void begin_write(checker_state *c, memory_region *r, size_t offset, size_t bytes,
                        access_record mine, const char *code)
{
    pending_write *w = &c->pending;
    w->region = r, w->offset = offset, w->bytes = bytes, w->code = code, w->record = mine;
    w->rival.word = 0;
    c->last_store[c->rank] = code;
    if (r->is.written)
        memset(r->is.written + offset, 1, bytes);
    const race_cells cells = r->cells;
    if (!cells.writes)
        return;
    granule_span span = span_of(r, offset, bytes);
    fault_in(r, &cells.writes[span.last], JITSVC_CPU_WRITE);
    for (size_t i = span.first; i <= span.last; i++) {
        access_record write = record_at(&cells.writes[i]), read = record_at(&cells.reads[i]);
        if (!(write.word | read.word))
            continue;
        mine.bytes = bytes_within(span, i);
        w->rival_wrote = race_between(&c->clock, write, mine);
        if (!w->rival_wrote && !race_between(&c->clock, read, mine))
            continue;
        w->rival = w->rival_wrote ? write : read;
        w->rival.bytes &= mine.bytes;
        w->contested = i;
        for (int k = 0; k < 4; k++)
            if (w->rival.bytes >> k & 1)
                w->before[k] = r->is.data[(i << r->granule_shift) + k];
        return;
    }
}

/* Of several readers with no order among them, the first is remembered. */
static bool read_races(checker_state *c, memory_region *r, size_t offset, size_t bytes,
                       access_record mine, const jitsvc_cpu_frame *frame)
{
    int shift = r->granule_shift;
    granule_span span = span_of(r, offset, bytes);
    fault_in(r, &r->cells.reads[span.last], JITSVC_CPU_READ);
    for (size_t i = span.first; i <= span.last; i++) {
        mine.bytes = bytes_within(span, i);
        access_record write = record_at(&r->cells.writes[i]);
        if (write.manner != ACCESS_AGREED && race_between(&c->clock, write, mine) &&
            find_race(c, r, i << shift > offset ? i << shift : offset, bytes, JITSVC_CPU_READ,
                      checker_trace(c, frame), write, true))
            return true;
        access_record read = record_at(&r->cells.reads[i]);
        if (!read.bytes || !race_unordered(&c->clock, read, mine))
            atomic_store_explicit(&r->cells.reads[i], race_joined(read, mine),
                                  memory_order_relaxed);
    }
    return false;
}

/* A launch uses few of its module's shared arrays, so each gets its records at its first use. */
static void start_shared(memory_region *r)
{
    region_set_cells(r, r->is.may_race ? mem_alloc(region_cell_bytes(r)) : NULL);
    r->is.written = mem_alloc(r->is.bytes);
}

void checker_clear_shared(checker_state *c)
{
    for (memory_region *r = c->regions; r < c->regions + c->region_count; r++)
        if (r->shared && r->is.written) {
            memset(r->is.written, 0, r->is.bytes);
            if (r->cells.writes)
                memset((void *)r->cells.writes, 0, region_cell_bytes(r));
        }
}

static bool beyond_reach(const checker_state *c, const memory_region *r, size_t offset)
{
    const int *pixel = c->hooks.pixel;
    int64_t across = (int64_t)offset - pixel[1] * (int64_t)r->is.pitch_bytes;
    int64_t down = (int64_t)(offset / r->is.pitch_bytes) - pixel[1];
    across -= down * (int64_t)r->is.pitch_bytes + pixel[0] * (int64_t)r->is.pixel_bytes;
    return pixel[0] >= 0 &&
           (llabs(down) > r->is.reach[1] || across < -r->is.reach[0] * (int64_t)r->is.pixel_bytes ||
            across >= (r->is.reach[0] + 1) * (int64_t)r->is.pixel_bytes);
}

static bool check_read(checker_state *c, memory_region *r, size_t offset, size_t bytes,
                       access_record mine, const jitsvc_cpu_frame *frame)
{
    if (r->is.has_reach && beyond_reach(c, r, offset))
        return checker_find(c, &c->mistake, checker_trace(c, frame),
                            "read %s, beyond the reach of %lld, %lld",
                            name_place(r, (int64_t)offset, bytes, false).text,
                            (long long)r->is.reach[0], (long long)r->is.reach[1]);
    /* A struct's padding, or part of a vector, may rightly be unset. */
    if (r->shared && !r->is.written[offset] && !memchr(r->is.written + offset, 1, bytes))
        return checker_find(c, &c->mistake, checker_trace(c, frame),
                            "read %s, uninitialised shared memory",
                            name_place(r, (int64_t)offset, bytes, false).text);
    const pending_write *w = &c->pending;
    if (w->region == r && offset < w->offset + w->bytes && w->offset < offset + bytes &&
        checker_settle(c))
        return true;
    return r->cells.writes && read_races(c, r, offset, bytes, mine, frame);
}

static __attribute__((noinline)) bool watch(checker_state *c, const known_site *site,
                                            const char *at, size_t bytes, int how,
                                            const jitsvc_cpu_frame *frame)
{
    memory_region *r = site->region;
    size_t offset = (size_t)(at - r->is.data);
    if (how & JITSVC_CPU_WRITE && r->is.read_only)
        return checker_find(c, &c->mistake, checker_trace(c, frame), "wrote %s, which is %s",
                            name_place(r, (int64_t)offset, bytes, false).text,
                            r->constant ? "a constant" : "read-only");
    if (how & JITSVC_CPU_ATOMIC && !c->launch->has_atomic)
        c->launch->has_atomic = true;
    /* In shared memory, `volatile` is the mark of code that counts on a warp keeping in step. */
    bool atomic = how & JITSVC_CPU_ATOMIC || (how & JITSVC_CPU_VOLATILE && !r->shared);
    access_record mine = {.manner = atomic ? ACCESS_ATOMIC : ACCESS_PLAIN,
                          .site = site->number,
                          .rank = c->rank,
                          .block = c->block % RACE_BLOCKS,
                          .time = c->clock.now % RACE_TIMES};
    if (how & JITSVC_CPU_READ && check_read(c, r, offset, bytes, mine, frame))
        return true;
    if (!(how & JITSVC_CPU_WRITE))
        return false;
    if (checker_settle(c))
        return true;
    begin_write(c, r, offset, bytes, mine, frame->returns_to);
    return false;
}

/* A block of one thread cannot race for shared memory, so all that matters there is what is set. */
static jitsvc_cpu_shortcut shortcut_for(const char *code, const memory_region *r, int how)
{
    bool is_free = r->unwatched && !(how & JITSVC_CPU_WRITE && r->is.read_only);
    if (!is_free && !(r->shared && !r->cells.writes))
        return (jitsvc_cpu_shortcut){0};
    return (jitsvc_cpu_shortcut){code, r->is.data, r->is.bytes, r->is.written};
}

static __attribute__((noinline)) known_site *move_site(checker_state *c, const char *at,
                                                       size_t bytes, int how, const char *code)
{
    known_site *site = site_for(c, code);
    for (memory_region *r = c->regions; r < c->regions + c->region_count; r++)
        if (holds(r, at, bytes)) {
            unsigned number =
                site->code == code ? site->number : checked_launch_site(c->launch, code);
            *site = (known_site){code, r, number};
            if (r->shared && !r->is.written)
                start_shared(r);
            c->hooks.shortcuts[site - c->sites] = shortcut_for(code, r, how);
            return site;
        }
    return NULL;
}

/* The site of the instruction before `code`, with the region that holds these bytes; or NULL. */
static inline known_site *look_up(checker_state *c, const char *at, size_t bytes, int how,
                                  const char *code)
{
    known_site *site = site_for(c, code);
    bool known = site->code == code && holds(site->region, at, bytes);
    return known ? site : move_site(c, at, bytes, how, code);
}

static __attribute__((noinline)) bool check_stray(checker_state *c, const char *at, size_t bytes,
                                                  int how, const jitsvc_cpu_frame *frame)
{
    const known_site *site = site_for(c, frame->returns_to);
    bool is_literal = module_map_has(c->launch->map, at) && !(how & JITSVC_CPU_WRITE) &&
                      !(site->code == frame->returns_to && site->region->constant);
    return !is_literal && !c->hooks.is_allocated(at, bytes) &&
           find_outside(c, at, bytes, how, frame);
}

/* Most reads of a tile or a table follow another thread's, so watch() would do nothing. */
static inline bool is_repeated_read(const checker_state *c, const memory_region *r, size_t offset,
                                    size_t bytes)
{
    if (!r->cells.writes || r->is.has_reach || c->pending.region == r ||
        (r->shared && !r->is.written[offset]))
        return false;
    const access_record mine = {.rank = c->rank, .block = c->block % RACE_BLOCKS};
    for (size_t i = offset >> r->granule_shift; i << r->granule_shift < offset + bytes; i++) {
        access_record write = record_at(&r->cells.writes[i]), read = record_at(&r->cells.reads[i]);
        if (!read.word || !race_unordered(&c->clock, read, mine) ||
            (write.word && race_unordered(&c->clock, write, mine)))
            return false;
    }
    return true;
}

static int check_access(jitsvc_cpu_checker *checker, const char *at, unsigned long bytes, int how,
                        const jitsvc_cpu_frame *frame)
{
    checker_state *c = (checker_state *)checker;
    if (bytes == 0)
        return false;
    const known_site *site = look_up(c, at, bytes, how, frame->returns_to);
    if (!site)
        return check_stray(c, at, bytes, how, frame);
    const memory_region *r = site->region;
    if (how == JITSVC_CPU_READ && is_repeated_read(c, r, (size_t)(at - r->is.data), bytes))
        return false;
    return r->is.name && watch(c, site, at, bytes, how, frame);
}

/* Whether no thread has written any of these bytes or, for a write, read one. */
static bool has_no_rivals(memory_region *r, size_t offset, size_t bytes, int how)
{
    granule_span span = span_of(r, offset, bytes);
    if (how == JITSVC_CPU_WRITE)
        fault_in(r, &r->cells.writes[span.last], how);
    return !has_records(r->cells.writes, span) &&
           !(how == JITSVC_CPU_WRITE && has_records(r->cells.reads, span));
}

static int allows(jitsvc_cpu_checker *checker, const char *at, unsigned long bytes, int how,
                  const jitsvc_cpu_frame *frame)
{
    checker_state *c = (checker_state *)checker;
    const known_site *site = bytes ? look_up(c, at, bytes, how, frame->returns_to) : NULL;
    if (!site || (site->region->is.read_only && how != JITSVC_CPU_READ))
        return false;
    memory_region *r = site->region;
    size_t offset = (size_t)(at - r->is.data);
    if (r->unwatched || how == 0 || r->is.has_reach)
        return r->unwatched;
    if (r->shared && how == JITSVC_CPU_READ && memchr(r->is.written + offset, 0, bytes))
        return false;
    return !checker_settle(c) && (!r->cells.writes || has_no_rivals(r, offset, bytes, how)) &&
           !watch(c, site, at, bytes, how, frame);
}

static void bad_index(jitsvc_cpu_checker *checker, long index, const char *array_type,
                      const jitsvc_cpu_frame *frame)
{
    checker_state *c = (checker_state *)checker;
    checker_find(c, &c->mistake, checker_trace(c, frame), "used index %ld of the array %s", index,
                 array_type);
}

static void bad_address(jitsvc_cpu_checker *checker, const char *at, int how, const char *type,
                        unsigned alignment, const jitsvc_cpu_frame *frame)
{
    checker_state *c = (checker_state *)checker;
    const memory_region *r = region_meant(c, at, frame->returns_to);
    if (alignment == 0)
        find_outside(c, at, sizeof(float), how, frame);
    else
        checker_find(
            c, &c->mistake, checker_trace(c, frame),
            "%s a misaligned %s at %s, which is not at a multiple of %u bytes", verb(how), type,
            r && distance(r, at) == 0 ? name_place(r, offset_in(r, at), sizeof(float), false).text
                                      : "a local address",
            alignment);
}

static void lost_nan(jitsvc_cpu_checker *checker, const char *at, const jitsvc_cpu_frame *frame)
{
    checker_state *c = (checker_state *)checker;
    for (const memory_region *r = c->regions; !c->nan.made && r < c->regions + c->region_count; r++)
        if (r->is.watch_for_nan != DT_NONE && holds(r, at, 1))
            find_nan(c, r, offset_in(r, at), checker_trace(c, frame));
}

void checker_watch_memory(checker_state *c)
{
    c->hooks.access = check_access;
    c->hooks.allows = allows;
    c->hooks.bad_index = bad_index;
    c->hooks.bad_address = bad_address;
    c->hooks.lost_nan = lost_nan;
}
