/* Where outputs land among the inputs, a second run finds them too. */
#include "base/file.h"
#include "batch/journal.h"
#include "batch/paths.h"
#include "batch/round.h"

#include <stdlib.h>
#include <string.h>

/* Whether the item is where one of the output's files could be. `base` is its real folder. */
static bool lies_among(const input_item *item, const output_name *output, const char *base,
                       folder_cache *folder)
{
    const char *below = path_below(base, path_real_folder(folder, item->path));
    return below && (!*below || output->nested) && naming_could_make(output, item->path);
}

/* Sets aside what is in an output's own folder inside a searched one, as in `run . -o out/`, unless
 * that is all there is. Returns whether any other input lies among the output's files. */
static bool set_aside_by_place(round_state *r, const output_name *output)
{
    char *base = path_real(output->base);
    folder_cache folder = {0};
    bool any_among = false, any_apart = false, mingled = false;
    for (size_t i = 0; i < r->inputs.count; i++) {
        bool among = lies_among(&r->inputs.items[i], output, base, &folder);
        any_among |= among;
        any_apart |= !among && r->inputs.items[i].state != ITEM_NOT_IMAGE;
    }
    for (size_t i = 0; any_among && i < r->inputs.count; i++) {
        input_item *item = &r->inputs.items[i];
        if (!lies_among(item, output, base, &folder))
            continue;
        const char *inside = path_below(r->inputs.roots[item->root].real, base);
        bool nested_in_search = item->found && inside && *inside;
        if (nested_in_search && any_apart && output->varies && !r->options->in_place)
            item->state = ITEM_OUTPUT;
        else
            mingled = true;
    }
    folder_cache_free(&folder);
    free(base);
    return mingled;
}

typedef struct {
    round_state *round;
    record record;
    folder_cache input_folder, output_folder;
    strbuf path;
} scan;

static void set_aside_files_of(scan *s, const input_root *root)
{
    input_list *inputs = &s->round->inputs;
    const job *j = &s->round->job;
    char *path = path_join(root->real, s->record.name);
    size_t source = map_get(&inputs->by_identity, path_identity(&s->input_folder, path));
    free(path);
    for (size_t k = 0; k < j->plan->output_count; k++) {
        for (size_t n = 0; n < naming_file_count(&j->outputs[k], s->record.page_count); n++) {
            naming_expand(&j->outputs[k], s->record.name, s->record.first_page + n, &s->path);
            size_t made =
                map_get(&inputs->by_identity, path_identity(&s->output_folder, s->path.data));
            /* A file that is named without its source is meant; with it, a shell's * named it. */
            if (made != MAP_MISSING && made != source &&
                (inputs->items[made].found || source != MAP_MISSING))
                inputs->items[made].state = ITEM_OUTPUT;
        }
    }
}

static void take_line(void *user, char *line)
{
    scan *s = user;
    const input_list *inputs = &s->round->inputs;
    if (!record_parse(line, &s->record))
        return;
    for (size_t i = 0; i < inputs->root_count; i++)
        if (digest_equal(inputs->roots[i].job, s->record.job))
            set_aside_files_of(s, &inputs->roots[i]);
}

/* The table and the report are not even counted as other files. */
static void set_aside_listing(round_state *r, const char *file)
{
    folder_cache folder = {0};
    size_t index =
        file ? map_get(&r->inputs.by_identity, path_identity(&folder, file)) : MAP_MISSING;
    if (index != MAP_MISSING && r->inputs.items[index].state == ITEM_NOT_IMAGE)
        r->inputs.items[index].state = ITEM_OUTPUT;
    folder_cache_free(&folder);
}

void round_set_outputs_aside(round_state *r)
{
    bool mingled = false;
    for (size_t i = 0; i < r->job.plan->output_count; i++)
        mingled |= set_aside_by_place(r, &r->job.outputs[i]);
    /* One file converted beside itself is the commonest run, and needs no journal read. */
    if (mingled && r->state_dir && (r->inputs.count > 1 || r->inputs.items[0].found)) {
        scan s = {.round = r};
        journal_read_all(r->state_dir, take_line, &s, NULL);
        free(s.record.outputs);
        folder_cache_free(&s.input_folder);
        folder_cache_free(&s.output_folder);
        strbuf_free(&s.path);
    }
    size_t count = 0;
    for (size_t i = 0; i < r->inputs.count; i++)
        count += r->inputs.items[i].state == ITEM_OUTPUT;
    if (count && !r->sup->outdated)
        supervisor_say(r->sup, SAY_NOTE,
                       r->untouched ? "leaving out %zu file%s in the output folder"
                                    : "leaving out %zu earlier output%s found among the inputs",
                       count, count == 1 ? "" : "s");
    set_aside_listing(r, r->table_file);
    set_aside_listing(r, r->report_file);
}
