/* The loops of png_fast_loops.h for AVX2. Whatever is shorter than a vector goes to the portable
 * ones, so nothing is read or written outside a row. */
#include "image/png_fast_loops.h"

#ifdef __x86_64__

#include <immintrin.h>

#define AVX2 __attribute__((target("avx2,bmi,bmi2")))

enum { VECTOR_BYTES = 32, WORD_BYTES = 8 };

AVX2 ALWAYS_INLINE __m256i load(const uint8_t *from)
{
    return _mm256_loadu_si256((const __m256i *)from);
}

AVX2 ALWAYS_INLINE void store(uint8_t *to, __m256i value)
{
    _mm256_storeu_si256((__m256i *)to, value);
}

/* The instruction rounds up, and PNG down. */
AVX2 ALWAYS_INLINE __m256i average(__m256i a, __m256i b)
{
    return _mm256_sub_epi8(_mm256_avg_epu8(a, b), (a ^ b) & _mm256_set1_epi8(1));
}

AVX2 ALWAYS_INLINE __m256i at_least_double(__m256i a, __m256i b)
{
    return _mm256_cmpeq_epi8(_mm256_min_epu8(_mm256_subs_epu8(a, b), b), b);
}

/* In eight bits: the corner wins only in the middle third between the other two. */
AVX2 ALWAYS_INLINE __m256i paeth(__m256i left, __m256i above, __m256i corner)
{
    __m256i low = _mm256_min_epu8(left, above), high = _mm256_max_epu8(left, above);
    __m256i to_high = _mm256_subs_epu8(high, corner), to_low = _mm256_subs_epu8(corner, low);
    __m256i not_high = _mm256_blendv_epi8(corner, low, at_least_double(to_low, to_high));
    return _mm256_blendv_epi8(not_high, high, at_least_double(to_high, to_low));
}

AVX2 ALWAYS_INLINE __m256i residuals(row_filter filter, const row_span *s, size_t at)
{
    const uint8_t *row = s->row + at, *above = s->above + at;
    switch (filter) {
    case ROW_FILTER_SUB:
        return _mm256_sub_epi8(load(row), load(row - s->pixel_bytes));
    case ROW_FILTER_UP:
        return _mm256_sub_epi8(load(row), load(above));
    case ROW_FILTER_AVERAGE:
        return _mm256_sub_epi8(load(row), average(load(row - s->pixel_bytes), load(above)));
    case ROW_FILTER_PAETH:
        return _mm256_sub_epi8(load(row), paeth(load(row - s->pixel_bytes), load(above),
                                                load(above - s->pixel_bytes)));
    default:
        return load(row);
    }
}

AVX2 ALWAYS_INLINE __m256i look_up(const uint8_t table[16], __m256i indices)
{
    __m256i both = _mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *)table));
    return _mm256_shuffle_epi8(both, indices);
}

/* As four partial sums. */
AVX2 ALWAYS_INLINE __m256i cost_of(__m256i residual)
{
    __m256i size = _mm256_abs_epi8(residual), fifteen = _mm256_set1_epi8(15);
    __m256i small = look_up(png_cost_of_small, _mm256_min_epu8(size, fifteen));
    __m256i large = look_up(png_cost_of_large, _mm256_srli_epi16(size, 4) & fifteen);
    return _mm256_sad_epu8(_mm256_add_epi8(small, large), _mm256_setzero_si256());
}

AVX2 static void measure(const row_span *span, size_t step_bytes, uint64_t costs[ROW_FILTER_COUNT])
{
    __m256i none = _mm256_setzero_si256(), sub = none, up = none, mean = none, nearest = none;
    for (size_t at = 0; at + PROBE_BYTES <= span->bytes; at += step_bytes) {
        none += cost_of(residuals(ROW_FILTER_NONE, span, at));
        sub += cost_of(residuals(ROW_FILTER_SUB, span, at));
        up += cost_of(residuals(ROW_FILTER_UP, span, at));
        mean += cost_of(residuals(ROW_FILTER_AVERAGE, span, at));
        nearest += cost_of(residuals(ROW_FILTER_PAETH, span, at));
    }
    const __m256i sums[ROW_FILTER_COUNT] = {none, sub, up, mean, nearest};
    for (size_t i = 0; i < ROW_FILTER_COUNT; i++)
        costs[i] += sums[i][0] + sums[i][1] + sums[i][2] + sums[i][3];
}

/* The last vector overlaps the one before it. */
AVX2 ALWAYS_INLINE void filter_vectors(row_filter filter, row_span s, uint8_t *out)
{
    size_t last = s.bytes - VECTOR_BYTES;
    for (size_t at = 0; at < last; at += VECTOR_BYTES)
        store(out + at, residuals(filter, &s, at));
    store(out + last, residuals(filter, &s, last));
}

AVX2 static void filter_span(row_filter filter, const row_span *span, uint8_t *out)
{
    if (span->bytes < VECTOR_BYTES)
        png_portable_loops.filter(filter, span, out);
    else if (filter == ROW_FILTER_PAETH)
        filter_vectors(ROW_FILTER_PAETH, *span, out);
    else
        filter_vectors(filter, *span, out);
}

/* A pixel in 16-bit lanes, and whatever follows it in the lanes that are left. */
AVX2 ALWAYS_INLINE __m128i load_pixel(const uint8_t *from)
{
    return _mm_cvtepu8_epi16(_mm_loadl_epi64((const __m128i *)from));
}

/* Each pixel waits for the one on its left, so what counts here is the depth from `left` to the
 * result, and not the number of operations. */
AVX2 ALWAYS_INLINE __m128i predict_pixel(row_filter filter, __m128i left, __m128i above,
                                         __m128i corner)
{
    if (filter == ROW_FILTER_SUB)
        return left;
    if (filter == ROW_FILTER_AVERAGE)
        return _mm_srli_epi16(_mm_add_epi16(left, above), 1);
    __m128i known = _mm_sub_epi16(_mm_mullo_epi16(corner, _mm_set1_epi16(3)), above);
    __m128i pivot = _mm_sub_epi16(known, left);
    __m128i low = _mm_min_epi16(left, above), high = _mm_max_epi16(left, above);
    __m128i not_high = _mm_blendv_epi8(low, corner, _mm_cmpgt_epi16(high, pivot));
    return _mm_blendv_epi8(high, not_high, _mm_cmpgt_epi16(pivot, low));
}

/* Each store spills into the next pixels, which are written after it. Returns the bytes done. */
AVX2 ALWAYS_INLINE size_t unfilter_pixels(row_filter filter, const uint8_t *filtered,
                                          const uint8_t *above, size_t pixel_bytes, size_t bytes,
                                          uint8_t *row)
{
    if (bytes < WORD_BYTES)
        return 0;
    __m128i left = load_pixel(row - pixel_bytes), corner = load_pixel(above - pixel_bytes);
    size_t at = 0;
    for (; at + WORD_BYTES <= bytes; at += pixel_bytes) {
        __m128i up = load_pixel(above + at);
        left = _mm_add_epi8(load_pixel(filtered + at), predict_pixel(filter, left, up, corner));
        _mm_storel_epi64((__m128i *)(row + at), _mm_packus_epi16(left, left));
        corner = up;
    }
    return at;
}

AVX2 static void unfilter(row_filter filter, const uint8_t *filtered, const uint8_t *above,
                          size_t pixel_bytes, size_t bytes, uint8_t *row)
{
    size_t at = 0;
    switch (filter) {
    case ROW_FILTER_SUB:
        at = unfilter_pixels(ROW_FILTER_SUB, filtered, above, pixel_bytes, bytes, row);
        break;
    case ROW_FILTER_UP:
        for (; at + VECTOR_BYTES <= bytes; at += VECTOR_BYTES)
            store(row + at, _mm256_add_epi8(load(filtered + at), load(above + at)));
        break;
    case ROW_FILTER_AVERAGE:
        at = unfilter_pixels(ROW_FILTER_AVERAGE, filtered, above, pixel_bytes, bytes, row);
        break;
    case ROW_FILTER_PAETH:
        at = unfilter_pixels(ROW_FILTER_PAETH, filtered, above, pixel_bytes, bytes, row);
        break;
    default:
        memcpy(row, filtered, bytes);
        return;
    }
    png_portable_loops.unfilter(filter, filtered + at, above + at, pixel_bytes, bytes - at,
                                row + at);
}

AVX2 static void swap_pairs(uint8_t *data, size_t bytes)
{
    size_t at = 0;
    for (; at + VECTOR_BYTES <= bytes; at += VECTOR_BYTES) {
        __m256i pairs = load(data + at);
        store(data + at, _mm256_slli_epi16(pairs, 8) | _mm256_srli_epi16(pairs, 8));
    }
    png_portable_loops.swap_pairs(data + at, bytes - at);
}

AVX2 static size_t find_zeros(const uint8_t *data, size_t bytes)
{
    size_t at = 0;
    for (; at + VECTOR_BYTES <= bytes; at += VECTOR_BYTES) {
        __m256i zero_words = _mm256_cmpeq_epi64(load(data + at), _mm256_setzero_si256());
        unsigned mask = _mm256_movemask_pd(_mm256_castsi256_pd(zero_words));
        if (mask & mask >> 1 & 5) /* both words of either half */
            break;
    }
    return at + png_portable_loops.find_zeros(data + at, bytes - at);
}

/* The same source as the portable one: BMI2's shifts make it faster. */
AVX2 static void put_literals(bit_writer *w, const huffman_code *code, const uint8_t *data,
                              size_t bytes)
{
    bits_put_literals(w, code, data, bytes);
}

const png_loops *png_avx2_loops(void)
{
    static const png_loops loops = {measure,    filter_span, unfilter,
                                    swap_pairs, find_zeros,  put_literals};
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2") ? &loops : NULL;
}

#else

const png_loops *png_avx2_loops(void)
{
    return NULL;
}

#endif
