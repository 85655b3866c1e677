/* The journal is read a stretch at a time, so memory does not grow with it, and the files of each
 * stretch are looked at on all cores, as on a network that is mostly waiting. */
#include "base/threads.h"
#include "batch/journal.h"
#include "batch/round.h"

#include <stdlib.h>
#include <string.h>

enum { STRETCH_LINES = 2048, STRETCH_BYTES = 4 << 20 };

typedef struct {
    const char *line;
    input_item *vouched; /* the item that it shows to be finished, or NULL */
    bool unhashed;       /* it might have, but --verify has nothing to compare */
} candidate;

typedef struct {
    round_state *round;
    item_state settled;
    digest_map by_key;
    arena lines;
    size_t line_bytes, count, unhashed;
    candidate candidates[STRETCH_LINES];
} resumer;

static bool outputs_intact(const round_state *r, const record *done, bool verify)
{
    strbuf path = {0};
    size_t file = 0;
    bool intact = true;
    for (size_t k = 0; k < r->job.plan->output_count && intact; k++) {
        const output_name *output = &r->job.outputs[k];
        for (size_t n = 0; n < naming_file_count(output, done->page_count) && intact; n++) {
            naming_expand(output, done->name, done->first_page + n, &path);
            intact =
                file < done->output_count && stamp_holds(path.data, &done->outputs[file++], verify);
        }
    }
    strbuf_free(&path);
    return intact;
}

static void judge(void *user, size_t index)
{
    resumer *s = user;
    const round_state *r = s->round;
    candidate *c = &s->candidates[index];
    char *line = mem_string(c->line);
    record done = {0};
    size_t found = MAP_MISSING;
    if (!supervisor_stopping(r->sup) && record_parse(line, &done) &&
        digest_equal(done.recipe, r->job.recipe))
        found = map_get(&s->by_key, record_key(done.job, done.name));
    input_item *item = found == MAP_MISSING ? NULL : &r->inputs.items[found];
    if (item && item->state == ITEM_PENDING) {
        /* An input that its output replaced is judged as that output, and never processed twice for
         * want of a hash. */
        bool verify = r->options->verify && (done.input.hashed || !item->in_place);
        c->unhashed = verify && !done.input.hashed;
        if ((item->in_place || stamp_holds(item->path, &done.input, verify)) &&
            outputs_intact(r, &done, verify))
            c->vouched = item;
    }
    free(done.outputs);
    free(line);
}

static void finish_stretch(resumer *s)
{
    parallel_for(s->count, judge, s);
    for (const candidate *c = s->candidates; c < s->candidates + s->count; c++) {
        if (c->vouched && c->vouched->state == ITEM_PENDING)
            round_complete(s->round, c->vouched, s->settled, c->line);
        s->unhashed += c->unhashed;
    }
    arena_free(&s->lines);
    s->count = s->line_bytes = 0;
}

static void take_line(void *user, char *line)
{
    resumer *s = user;
    s->candidates[s->count++] = (candidate){.line = arena_string(&s->lines, line)};
    s->line_bytes += strlen(line);
    if (s->count == STRETCH_LINES || s->line_bytes >= STRETCH_BYTES)
        finish_stretch(s);
}

/* Settles the items from `first` to `end` that the journal vouches for. Returns how many records
 * had no hashes for --verify. */
static size_t settle_finished(round_state *r, size_t first, size_t end, item_state state)
{
    if (!r->state_dir)
        return 0;
    resumer *s = mem_alloc(sizeof *s);
    s->round = r;
    s->settled = state;
    for (size_t i = first; i < end; i++) {
        const input_item *item = &r->inputs.items[i];
        if (item->state == ITEM_PENDING)
            map_put(&s->by_key, record_key(r->inputs.roots[item->root].job, item->name), i);
    }
    journal_read_all(r->state_dir, take_line, s, &r->sup->warnings);
    finish_stretch(s);
    threads_stop();
    size_t unhashed = s->unhashed;
    map_free(&s->by_key);
    free(s);
    return unhashed;
}

void round_skip_finished(round_state *r)
{
    if (settle_finished(r, 0, r->inputs.count, ITEM_SKIPPED) && r->counts.pending)
        supervisor_say(r->sup, SAY_NOTE,
                       "some inputs were recorded without hashes, so --verify does them again");
}

void round_recover(round_state *r, size_t index)
{
    settle_finished(r, index, index + 1, ITEM_DONE);
}
