/* Deflate's bit order: the first bit is the lowest of a byte. */
#ifndef IMAGE_PNG_FAST_BITS_H
#define IMAGE_PNG_FAST_BITS_H

#include <endian.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* For code that must be compiled anew for each caller's constants or instruction set. */
#define ALWAYS_INLINE static inline __attribute__((always_inline))

enum { BITS_MAX_PUT = 56, LITLEN_SYMBOLS = 286 };

/* Writes eight bytes at a time, so its buffer needs that many to spare. */
typedef struct {
    uint8_t *at;
    uint64_t pending; /* the `count` bits (under 8) that are already in `*at` */
    unsigned count;
} bit_writer;

/* Codes are stored reversed, ready for bits_put(). */
typedef struct {
    uint64_t bits[LITLEN_SYMBOLS];
    uint8_t lengths[LITLEN_SYMBOLS];
} huffman_code;

ALWAYS_INLINE void bits_put(bit_writer *w, uint64_t value, unsigned count)
{
    w->pending |= value << w->count;
    uint64_t stored = htole64(w->pending);
    memcpy(w->at, &stored, sizeof stored);
    count += w->count;
    w->at += count / 8;
    w->pending >>= count & ~7u;
    w->count = count % 8;
}

ALWAYS_INLINE void bits_align(bit_writer *w)
{
    bits_put(w, 0, -w->count % 8);
}

ALWAYS_INLINE void bits_put_symbol(bit_writer *w, const huffman_code *code, unsigned symbol)
{
    bits_put(w, code->bits[symbol], code->lengths[symbol]);
}

/* The writer's inner loop. Four codes are joined before they meet the writer, so that the chain of
 * dependent operations has one link for every four bytes. */
ALWAYS_INLINE void bits_put_literals(bit_writer *writer, const huffman_code *code,
                                     const uint8_t *data, size_t bytes)
{
    bit_writer w = *writer; /* a copy stays in registers, since byte stores cannot alias it */
    const uint8_t *end = data + bytes, *fours_end = end - bytes % 4;
    for (; data != fours_end; data += 4) {
        unsigned a = code->lengths[data[0]], b = code->lengths[data[1]], c = code->lengths[data[2]];
        unsigned count = a + b + c + code->lengths[data[3]];
        uint64_t joined = code->bits[data[3]] << c | code->bits[data[2]];
        joined = (joined << b | code->bits[data[1]]) << a | code->bits[data[0]];
        if (__builtin_expect(count > BITS_MAX_PUT, 0)) {
            bits_put(&w, joined & 0xff, 8);
            joined >>= 8, count -= 8;
        }
        bits_put(&w, joined, count);
    }
    for (; data != end; data++)
        bits_put_symbol(&w, code, *data);
    *writer = w;
}

#endif
