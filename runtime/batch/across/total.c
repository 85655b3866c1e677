#include "batch/across/total.h"

#include "base/text.h"
#include "batch/across/common_form.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { NAME_BYTES = sizeof(uint64_t), MOST_RESULTS = 4096 };

total total_open(arena *memory, const plan_reduction *reduction, bool native)
{
    const plugin *service = reduction->step->service;
    total t = {.name = arena_string(memory, reduction->step->name),
               .step_index = reduction->step_index,
               .op = reduction->op,
               .native = native,
               .result_count = service->output_count};
    if (reduction->is_measure)
        t.merges = arena_copy(memory, service->merges, t.result_count * sizeof *t.merges);
    return t;
}

void total_close(total *t)
{
    sums_close(t->sums);
    strbuf_free(&t->shares);
}

bool total_is_median(const total *t)
{
    return !t->merges && t->op == PROJECT_MEDIAN;
}

size_t share_offset(const value_form *forms, size_t result)
{
    size_t bytes = 0;
    for (size_t i = 0; i < result; i++)
        bytes += (value_form_bytes(&forms[i]) + 7) / 8 * 8;
    return bytes;
}

/* A measure's outputs for one channel. The caller frees the list. */
static array *outputs_at(const total *t, const value_form *forms, const char *data, int64_t channel)
{
    array *outputs = mem_alloc(t->result_count * sizeof *outputs);
    for (size_t i = 0; i < t->result_count; i++)
        outputs[i] = (array){.layout = forms[i].layout,
                             .data = (char *)data + share_offset(forms, i) +
                                     channel * layout_bytes(&forms[i].layout)};
    return outputs;
}

jitsvc_status share_merge(const total *t, const value_form *forms, char *data, int64_t channel,
                          const array *part, jitsvc_error *err)
{
    array *into = outputs_at(t, forms, data, channel);
    jitsvc_status status = merge_into(t->merges, t->result_count, into, part, err);
    if (status != JITSVC_OK)
        error_prefix(err, "%s", t->name);
    free(into);
    return status;
}

static jitsvc_status merge_shares(const total *t, char *data, const char *other, jitsvc_error *err)
{
    jitsvc_status status = JITSVC_OK;
    for (int64_t c = 0; c < axes_plane_count(&t->forms->stack.axes) && status == JITSVC_OK; c++) {
        array *part = outputs_at(t, t->forms, other, c);
        status = share_merge(t, t->forms, data, c, part, err);
        free(part);
    }
    return status;
}

/* Describes everything in which the shares of one reduction must agree. */
static const char *form_text(arena *memory, const total *t, const value_form *form)
{
    const plane_axes *axes = &form->stack.axes;
    const layout *l = &form->layout;
    sample_values values = {.no_data = NAN};
    if (!t->merges)
        values = sample_values_of(form, t->native);
    return arena_format(
        memory, "%s%s%s%s%s", layout_describe(l).text, axes->count ? " with " : "",
        axes_describe(axes).text,
        values.alpha && !layout_is_pixel(l) ? arena_format(memory, " (alpha at %zu)", values.alpha)
                                            : "",
        isnan(values.no_data)
            ? ""
            : arena_format(memory, " (no-data %s)", text_of_number(values.no_data).text));
}

void total_hash_kind(const total *t, const value_form *forms, digest *sum)
{
    arena texts = {0};
    for (size_t i = 0; i < t->result_count; i++)
        hash_add_text(sum, form_text(&texts, t, &forms[i]));
    arena_free(&texts);
}

jitsvc_status total_check(const total *t, const value_form *forms, jitsvc_error *err)
{
    arena texts = {0};
    jitsvc_status status = JITSVC_OK;
    for (size_t i = 0; t->forms && i < t->result_count && status == JITSVC_OK; i++) {
        const char *got = form_text(&texts, t, &forms[i]);
        const char *expected = form_text(&texts, t, &t->forms[i]);
        if (strcmp(got, expected) != 0)
            status =
                error_set(err, JITSVC_ERR_SHAPE, "%s: this input gives the %s, expected the %s",
                          t->name, got, expected);
    }
    arena_free(&texts);
    return status;
}

static jitsvc_status open_sums(total *t, const value_form *form, uint64_t memory_bytes,
                               jitsvc_error *err)
{
    if (t->merges || total_is_median(t))
        return JITSVC_OK;
    sample_values values = sample_values_of(form, t->native);
    uint64_t bytes = sums_bytes(&values, t->op);
    if (bytes <= memory_bytes && (t->sums = sums_open(&values, t->op)))
        return JITSVC_OK;
    /* Reported as an error of the pipeline, which ends the run: every input would fail alike. */
    return error_set(err, JITSVC_ERR_PLUGIN,
                     "%s: its sums over the files need %" PRIu64 " MiB, which is more memory than "
                     "the run has; select or crop a part first",
                     t->name, bytes >> 20);
}

jitsvc_status total_accept(total *t, arena *memory, const value_form *forms, uint64_t memory_bytes,
                           jitsvc_error *err)
{
    if (t->forms) {
        if (!t->merges)
            form_keep_common(memory, t->forms, forms);
        return JITSVC_OK;
    }
    jitsvc_status status = open_sums(t, forms, memory_bytes, err);
    if (status == JITSVC_OK)
        t->forms = arena_alloc(memory, t->result_count * sizeof *t->forms);
    for (size_t i = 0; status == JITSVC_OK && i < t->result_count; i++)
        t->forms[i] = value_form_copy(memory, &forms[i]);
    return status;
}

static bool order_matters(const total *t)
{
    for (size_t i = 0; i < t->result_count; i++) {
        merge_rule rule = merge_rule_of(t->merges[i].merge_text);
        dtype type = t->forms[i].layout.type;
        if (type != DT_NONE && (type != DT_I64 || rule == MERGE_EXPRESSION))
            return true;
    }
    return false;
}

static size_t entry_bytes(const total *t)
{
    return NAME_BYTES + share_offset(t->forms, t->result_count);
}

void total_add_measure(total *t, uint64_t name, const char *data)
{
    size_t bytes = entry_bytes(t), start = t->shares.size;
    strbuf_add(&t->shares, &name, NAME_BYTES);
    strbuf_add(&t->shares, data, bytes - NAME_BYTES);
    /* Counts that would overflow are left unmerged, so that total_finish() reports them. */
    char *entry = t->shares.data + start;
    if (start != bytes || order_matters(t))
        return;
    if (merge_shares(t, entry + NAME_BYTES, t->shares.data + NAME_BYTES, NULL) != JITSVC_OK) {
        memcpy(entry + NAME_BYTES, data, bytes - NAME_BYTES);
        return;
    }
    memcpy(t->shares.data, entry, bytes);
    strbuf_truncate(&t->shares, bytes);
}

jitsvc_status total_merge(total *t, arena *memory, const total *other, jitsvc_error *err)
{
    if (!other->forms)
        return JITSVC_OK;
    jitsvc_status status = total_check(t, other->forms, err);
    if (status == JITSVC_OK)
        status = total_accept(t, memory, other->forms, UINT64_MAX, err);
    if (status == JITSVC_OK && t->sums)
        sums_merge(t->sums, other->sums);
    for (size_t at = 0; status == JITSVC_OK && at < other->shares.size; at += entry_bytes(t)) {
        uint64_t name;
        memcpy(&name, other->shares.data + at, NAME_BYTES);
        total_add_measure(t, name, other->shares.data + at + NAME_BYTES);
    }
    return status;
}

static void merges_wire(wire *w, total *t)
{
    t->merges = wire_room(w, t->merges, t->result_count, sizeof *t->merges);
    for (merged_output *o = t->merges; o < t->merges + t->result_count; o++) {
        o->name = wire_text(w, o->name);
        o->merge_text = wire_text(w, o->merge_text);
        wire_expect(w, o->name && o->merge_text);
    }
    if (w->reading && wire_is_sound(w))
        wire_expect(w, merge_parse(w->memory, t->merges, t->result_count, NULL) == JITSVC_OK);
}

static void state_wire(wire *w, total *t)
{
    t->forms = wire_room(w, t->forms, t->result_count, sizeof *t->forms);
    for (value_form *form = t->forms; form < t->forms + t->result_count; form++) {
        value_form_wire(w, form);
        const layout *l = &form->layout;
        wire_expect(w, t->merges || (l->type != DT_NONE && l->source.no_data != NO_DATA_MASK));
        wire_expect(w, !w->reading || total_is_median(t) || value_form_bytes(form) <= w->size);
    }
    if (w->reading && wire_is_sound(w))
        open_sums(t, t->forms, UINT64_MAX, &w->failure);
    if (t->sums)
        sums_wire(w, t->sums);
    size_t bytes = (size_t)wire_within(w, (int64_t)t->shares.size, 0, (int64_t)w->size);
    if (wire_expect(w, bytes % entry_bytes(t) == 0) && w->reading &&
        !strbuf_reserve(&t->shares, bytes))
        (void)error_memory(&w->failure, w->path);
    if (wire_is_sound(w) && bytes > 0)
        wire_bytes(w, w->reading ? strbuf_extend(&t->shares, bytes) : t->shares.data, bytes);
}

void total_wire(wire *w, total *t)
{
    t->name = wire_text(w, t->name);
    t->step_index = (size_t)wire_number(w, (int64_t)t->step_index);
    t->op = wire_within(w, t->op, PROJECT_MAX, PROJECT_STD);
    t->native = wire_number(w, t->native);
    t->result_count = (size_t)wire_within(w, (int64_t)t->result_count, 1, MOST_RESULTS);
    if (wire_number(w, t->merges != NULL))
        merges_wire(w, t);
    if (wire_number(w, t->forms != NULL))
        state_wire(w, t);
}

value_form total_result_form(const total *t, size_t result)
{
    value_form form = t->forms[result];
    if (t->merges)
        return form;
    form.layout = projected_layout(&form.layout, t->op);
    bool computed = t->op == PROJECT_SUM || t->op == PROJECT_STD;
    form.change = value_change_of_both(form.change, computed ? VALUES_COMPUTED : VALUES_RESAMPLED);
    return form;
}

static int compare_entries(const void *a, const void *b, void *bytes)
{
    return memcmp(a, b, *(const size_t *)bytes);
}

jitsvc_status total_finish(total *t, size_t input_count, strbuf *out, jitsvc_error *err)
{
    value_form first = total_result_form(t, 0);
    size_t bytes = t->merges ? entry_bytes(t) : value_form_bytes(&first);
    strbuf_truncate(out, 0);
    if (!strbuf_reserve(out, bytes))
        return error_memory(err, t->name);
    if (!t->merges) {
        char *planes = strbuf_extend(out, bytes);
        if (t->sums)
            sums_finish(t->sums, input_count, planes);
        return JITSVC_OK;
    }
    qsort_r(t->shares.data, t->shares.size / bytes, bytes, compare_entries, &bytes);
    strbuf_add(out, t->shares.data + NAME_BYTES, bytes - NAME_BYTES);
    jitsvc_status status = JITSVC_OK;
    for (size_t at = bytes; at < t->shares.size && status == JITSVC_OK; at += bytes)
        status = merge_shares(t, out->data, t->shares.data + at + NAME_BYTES, err);
    return status;
}
