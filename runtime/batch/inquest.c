/* Finds the item that killed a worker, and decides when going on is pointless. */
#include "batch/dispatch.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_IDLE_DEATHS = 3,
    /* After this many faults in a row, the plugin may fault on everything; PROBES items from all
     * over the batch then decide. One that has worked before gets more patience. */
    FIRST_FAULTS = 3,
    LATER_FAULTS = 50,
    PROBES = 5
};

static bool any_success(const dispatcher *d)
{
    return d->round->counts.done + d->round->counts.skipped > 0;
}

/* Halves, then quarters, then eighths of the way through, after the very end. */
static void send_probe(dispatcher *d, size_t number)
{
    static const double places[PROBES] = {1, 0.5, 0.25, 0.75, 0.125};
    const input_list *inputs = &d->round->inputs;
    size_t start = (size_t)(places[number] * (inputs->count - 1));
    for (size_t i = 0; i < inputs->count; i++) {
        size_t index = (start + inputs->count - i) % inputs->count;
        if (inputs->items[index].state == ITEM_PENDING) {
            dispatch_alone(d, index);
            return;
        }
    }
}

static void count_fault(dispatcher *d, const char *service)
{
    size_t patience = any_success(d) ? LATER_FAULTS : FIRST_FAULTS;
    if (++d->fault_streak < patience || !d->round->counts.pending)
        return;
    if (d->fault_streak < patience + PROBES) {
        send_probe(d, d->fault_streak - patience);
        return;
    }
    char *why = mem_format("giving up: service '%s' failed on %zu inputs in a row, taken from all "
                           "over the batch",
                           service, d->fault_streak);
    dispatch_wind_up(d, BATCH_GAVE_UP, why);
    free(why);
}

static void convict(dispatcher *d, input_item *item, lane_post *post)
{
    static const char *const doing[] = {[PHASE_COMPILING] = "compiling for it",
                                        [PHASE_READING] = "reading it",
                                        [PHASE_RUNNING] = "processing it",
                                        [PHASE_WRITING] = "writing its output",
                                        [PHASE_RENAMING] = "renaming its output"};
    unsigned phase = post->phase;
    post->step[sizeof post->step - 1] = post->service[sizeof post->service - 1] = '\0';
    bool in_service = phase == PHASE_RUNNING && *post->service;
    char *why;
    if (!in_service)
        why = mem_format("%s %s",
                         phase < COUNT_OF(doing) && doing[phase] ? doing[phase] : "the worker",
                         d->cause);
    else if (strcmp(post->step, post->service) == 0)
        why = mem_format("service '%s' %s", post->service, d->cause);
    else
        why = mem_format("service '%s' in step '%s' %s", post->service, post->step, d->cause);
    round_fail(d->round, item, why);
    free(why);
    if (in_service)
        count_fault(d, post->service);
}

/* What the worker had not answered for goes back in line. */
static void recall_items(dispatcher *d)
{
    const input_list *inputs = &d->round->inputs;
    for (size_t i = inputs->count; i-- > 0;) {
        if (inputs->items[i].state == ITEM_SENT) {
            inputs->items[i].state = ITEM_PENDING;
            d->cursor = i < d->cursor ? i : d->cursor;
        }
    }
    d->outstanding = 0;
    d->solo = NULL;
}

/* The input may already be its own output, and must not be processed twice. */
static void settle_replacement(dispatcher *d, size_t index)
{
    round_state *r = d->round;
    round_recover(r, index);
    if (r->inputs.items[index].state != ITEM_PENDING)
        return;
    if (r->claim.journal_path && !supervisor_stopping(r->sup))
        dispatch_alone(d, index);
    else
        round_fail(r, &r->inputs.items[index],
                   "the worker died while replacing it: it is either the original or the result");
}

void dispatch_inquest(dispatcher *d)
{
    const input_list *inputs = &d->round->inputs;
    bool solo = d->solo != NULL;
    size_t in_flight = 0;
    recall_items(d);
    for (size_t i = 0; i < board_lane_count(d->worker->board); i++) {
        lane_post *post = &d->worker->board->lanes[i];
        size_t index = post->item;
        if (post->phase == PHASE_IDLE || index >= inputs->count ||
            inputs->items[index].state != ITEM_PENDING)
            continue;
        in_flight++;
        if (inputs->items[index].in_place && post->phase == PHASE_RENAMING)
            settle_replacement(d, index);
        else if (solo && d->traced && d->killed)
            dispatch_with_room(d, &inputs->items[index]);
        else if (solo)
            convict(d, &inputs->items[index], post);
        else
            dispatch_alone(d, index);
    }
    if (in_flight && !solo)
        supervisor_say(d->round->sup, SAY_NOTE,
                       "the worker %s; retrying the %zu in flight one at a time", d->cause,
                       in_flight);
    if (!in_flight && d->round->counts.pending && ++d->idle_deaths >= MAX_IDLE_DEATHS) {
        char *why = mem_format("giving up: with no input in hand, the worker %s", d->cause);
        dispatch_wind_up(d, BATCH_GAVE_UP, why);
        free(why);
    }
}
