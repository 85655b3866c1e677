/* Each sample has a few words, in one of three ways:
 *
 *   an extreme   its bits, changed so that the one wanted is the greatest unsigned number
 *   integers     their sum; for a deviation also those of the two halves of their squares
 *   floats       an exact_sum, and for a deviation another of their squares. The square of an
 *                8-byte sample does not fit in a double, so a third sums what rounding lost.
 *
 * Inputs that lack the sample are counted apart, in memory that is otherwise never touched. */
#include "batch/across/sums.h"

#include "base/bytes.h"
#include "base/threads.h"
#include "batch/across/exact_sum.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

__extension__ typedef __int128 int128;

enum { BANDS = 64, CHUNK_SAMPLES = 1024, EXACT_WORDS = sizeof(exact_sum) / sizeof(int64_t) };
typedef enum { BY_EXTREME, BY_INTEGERS, BY_FLOATS } method;

struct plane_sums {
    sample_values values;
    projection op;
    method by;
    size_t width; /* words for a sample */
    void *words;
    uint32_t *missing;
    atomic_bool any_missing;
    atomic_uint turn;
    pthread_mutex_t locks[BANDS];
};

static bool is_float(dtype type)
{
    return *dtype_name(type) == 'f';
}

static method method_for(dtype type, projection op)
{
    if (op == PROJECT_MAX || op == PROJECT_MIN)
        return BY_EXTREME;
    return is_float(type) || dtype_bytes(type) == 8 ? BY_FLOATS : BY_INTEGERS;
}

static size_t width_for(dtype type, projection op)
{
    if (method_for(type, op) == BY_FLOATS)
        return (op != PROJECT_STD ? 1 : dtype_bytes(type) == 8 ? 3 : 2) * (size_t)EXACT_WORDS;
    return op == PROJECT_STD ? 3 : 1;
}

uint64_t sums_bytes(const sample_values *values, projection op)
{
    return values->count * (width_for(values->type, op) * sizeof(int64_t) + sizeof(uint32_t));
}

plane_sums *sums_open(const sample_values *values, projection op)
{
    plane_sums *s = mem_alloc(sizeof *s);
    s->values = *values;
    s->op = op;
    s->by = method_for(values->type, op);
    s->width = width_for(values->type, op);
    s->words = calloc(values->count + 1, s->width * sizeof(int64_t));
    s->missing = calloc(values->count + 1, sizeof *s->missing);
    for (size_t i = 0; i < BANDS; i++)
        pthread_mutex_init(&s->locks[i], NULL);
    if (s->words && s->missing)
        return s;
    sums_close(s);
    return NULL;
}

void sums_close(plane_sums *s)
{
    if (!s)
        return;
    free(s->words);
    free(s->missing);
    free(s);
}

/* What turns a sample's bits into their order, and back. */
typedef struct {
    size_t bytes;
    uint64_t sign, always, if_negative;
} ordering;

static ordering ordering_of(const plane_sums *s)
{
    dtype type = s->values.type;
    uint64_t sign = (uint64_t)1 << (8 * dtype_bytes(type) - 1), all = sign | (sign - 1);
    bool has_sign = is_float(type) || *dtype_name(type) == 'i';
    return (ordering){dtype_bytes(type), sign,
                      (has_sign ? sign : 0) ^ (s->op == PROJECT_MIN ? all : 0),
                      is_float(type) ? sign - 1 : 0};
}

static uint64_t bits_at(const void *data, size_t bytes, size_t at)
{
    return bytes == 2   ? ((const uint16_t *)data)[at]
           : bytes == 1 ? ((const uint8_t *)data)[at]
           : bytes == 4 ? ((const uint32_t *)data)[at]
                        : ((const uint64_t *)data)[at];
}

static void add_extremes(plane_sums *s, const void *planes, size_t first, size_t count,
                         const double *numbers)
{
    ordering o = ordering_of(s);
    uint64_t *best = (uint64_t *)s->words + first;
    for (size_t i = 0; i < count; i++) {
        uint64_t bits = bits_at(planes, o.bytes, first + i);
        uint64_t key = bits ^ o.always ^ (bits & o.sign ? o.if_negative : 0);
        if (key > best[i] && !isnan(numbers[i]))
            best[i] = key;
    }
}

static void add_integers(plane_sums *s, size_t first, size_t count, const double *numbers)
{
    size_t width = s->width;
    int64_t *sum = (int64_t *)s->words + first * width;
    for (size_t i = 0; i < count; i++, sum += width) {
        int64_t value = isnan(numbers[i]) ? 0 : (int64_t)numbers[i];
        sum[0] += value;
        if (width == 1)
            continue;
        uint64_t square = (uint64_t)value * (uint64_t)value;
        sum[1] += (int64_t)(square >> 32);
        sum[2] += (uint32_t)square;
    }
}

static void add_floats(plane_sums *s, size_t first, size_t count, const double *numbers)
{
    size_t width = s->width / EXACT_WORDS;
    exact_sum *sum = (exact_sum *)s->words + first * width;
    for (size_t i = 0; i < count; i++, sum += width) {
        if (isnan(numbers[i]))
            continue;
        exact_sum_add(sum, numbers[i]);
        double square = numbers[i] * numbers[i];
        if (width > 1)
            exact_sum_add(sum + 1, square);
        if (width > 2 && isfinite(square))
            exact_sum_add(sum + 2, fma(numbers[i], numbers[i], -square));
    }
}

static void add_chunk(plane_sums *s, const void *planes, size_t first, size_t count)
{
    double numbers[CHUNK_SAMPLES];
    sample_values_read(&s->values, planes, first, count, numbers);
    const sample_values *v = &s->values;
    bool may_lack = is_float(v->type) || v->alpha > 0 || !isnan(v->no_data), lacks = false;
    for (size_t i = 0; may_lack && i < count; i++)
        if (isnan(numbers[i]))
            s->missing[first + i]++, lacks = true;
    if (lacks)
        s->any_missing = true;
    if (s->by == BY_EXTREME)
        add_extremes(s, planes, first, count, numbers);
    else if (s->by == BY_INTEGERS)
        add_integers(s, first, count, numbers);
    else
        add_floats(s, first, count, numbers);
}

static size_t band_start(const plane_sums *s, size_t band)
{
    return s->values.count * band / BANDS;
}

/* Threads start far apart, and take a busy band only when no other is left. */
void sums_add(plane_sums *s, const void *planes)
{
    bool added[BANDS] = {0};
    size_t band = s->turn++ * 25 % BANDS, passed = 0;
    for (size_t left = BANDS; left > 0; band = (band + 1) % BANDS) {
        if (added[band])
            continue;
        if (passed++ >= left)
            pthread_mutex_lock(&s->locks[band]);
        else if (pthread_mutex_trylock(&s->locks[band]) != 0)
            continue;
        for (size_t at = band_start(s, band), end = band_start(s, band + 1); at < end;
             at += CHUNK_SAMPLES)
            add_chunk(s, planes, at, smaller(CHUNK_SAMPLES, end - at));
        pthread_mutex_unlock(&s->locks[band]);
        added[band] = true;
        left--;
        passed = 0;
    }
}

void sums_merge(plane_sums *s, const plane_sums *other)
{
    size_t words = s->values.count * s->width;
    uint64_t *own = s->words;
    const uint64_t *theirs = other->words;
    for (size_t i = 0; s->by != BY_FLOATS && i < words; i++)
        own[i] = s->by == BY_INTEGERS ? own[i] + theirs[i]
                 : own[i] > theirs[i] ? own[i]
                                      : theirs[i];
    for (size_t i = 0; s->by == BY_FLOATS && i < words / EXACT_WORDS; i++)
        exact_sum_merge((exact_sum *)s->words + i, ((const exact_sum *)other->words)[i]);
    for (size_t i = 0; other->any_missing && i < s->values.count; i++)
        s->missing[i] += other->missing[i];
    s->any_missing = s->any_missing || other->any_missing;
}

void sums_wire(wire *w, plane_sums *s)
{
    wire_bytes(w, s->words, s->values.count * s->width * sizeof(int64_t));
    s->any_missing = wire_number(w, s->any_missing);
    if (s->any_missing)
        wire_bytes(w, s->missing, s->values.count * sizeof *s->missing);
}

/* What stands where no input had a sample: 0 in a hidden pixel, the no-data value, or NaN. */
static uint64_t bits_of_nothing(const plane_sums *s, size_t at, size_t input_count)
{
    const sample_values *v = &s->values;
    uint64_t bits = 0;
    float single = (float)v->no_data;
    if (v->alpha > 0 && s->missing[at - at % v->channels + v->alpha] == input_count)
        return 0;
    if (v->type == DT_F32)
        memcpy(&bits, &single, sizeof single);
    else if (v->type == DT_F64)
        memcpy(&bits, &v->no_data, sizeof bits);
    else if (v->type == DT_F16)
        bits = 0x7e00;
    else if (!isnan(v->no_data))
        bits = v->no_data < 0        ? (uint64_t)(int64_t)v->no_data
               : v->no_data < 0x1p64 ? (uint64_t)v->no_data
                                     : UINT64_MAX;
    return bits;
}

static long double deviation(const plane_sums *s, size_t at, size_t count)
{
    if (s->by == BY_INTEGERS) {
        const int64_t *sum = (const int64_t *)s->words + at * s->width;
        int128 squares = ((int128)sum[1] << 32) + sum[2];
        return sqrtl((long double)(squares * (int128)count - (int128)sum[0] * sum[0])) / count;
    }
    size_t width = s->width / EXACT_WORDS;
    const exact_sum *sum = (const exact_sum *)s->words + width * at;
    if (width > 2) { /* as below, in a slower type */
        quad total = exact_sum_quad(sum);
        quad squares = exact_sum_quad(sum + 1) + exact_sum_quad(sum + 2);
        quad scatter = squares - total * total / count;
        return scatter <= squares * 0x1p-109 ? 0 : sqrtl((long double)scatter / count);
    }
    long double total = exact_sum_value(sum), squares = exact_sum_value(sum + 1);
    long double scatter = squares - total * total / count;
    /* A scatter below this is only rounding error from squaring and summing. */
    return scatter <= squares * 0x1p-61L ? 0 : sqrtl(scatter / count);
}

static float result_at(const plane_sums *s, size_t at, size_t count)
{
    if (count == 0)
        return NAN;
    double scale = sample_scale(&s->values, at);
    bool is_alpha = sample_is_alpha(&s->values, at); /* which is always the mean */
    if (s->op == PROJECT_STD && !is_alpha)
        return (float)(deviation(s, at, count) / scale);
    const int64_t *words = (const int64_t *)s->words + at * s->width;
    long double total =
        s->by == BY_INTEGERS ? *words : exact_sum_value((const exact_sum *)(const void *)words);
    return (float)(total / scale / (s->op == PROJECT_SUM && !is_alpha ? 1 : count));
}

typedef struct {
    const plane_sums *sums;
    size_t input_count;
    void *out;
} finishing;

static void finish_band(void *user, size_t band)
{
    const finishing *f = user;
    const plane_sums *s = f->sums;
    ordering o = ordering_of(s);
    for (size_t at = band_start(s, band), end = band_start(s, band + 1); at < end; at++) {
        size_t count = f->input_count - (s->any_missing ? s->missing[at] : 0);
        if (s->by != BY_EXTREME) {
            ((float *)f->out)[at] = result_at(s, at, count);
            continue;
        }
        uint64_t bits = ((const uint64_t *)s->words)[at] ^ o.always;
        bits = count ? bits ^ (bits & o.sign ? o.if_negative : 0)
                     : bits_of_nothing(s, at, f->input_count);
        memcpy((char *)f->out + at * o.bytes, &bits, o.bytes); /* the low bytes come first */
    }
}

void sums_finish(const plane_sums *s, size_t input_count, void *out)
{
    parallel_for(BANDS, finish_band, &(finishing){s, input_count, out});
    if (s->by != BY_EXTREME)
        sample_values_clear_hidden(&s->values, out);
}
