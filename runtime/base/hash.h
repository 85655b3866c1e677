/* 128-bit content hashes (XXH3): the same on every machine and in every release. They detect
 * change and damage; they are no defence against forgery. */
#ifndef BASE_HASH_H
#define BASE_HASH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    uint64_t low, high;
} digest;

typedef struct {
    char text[33];
} digest_text;

digest hash_bytes(const void *data, size_t bytes);
/* Folds one more field into `sum`, which starts zeroed. Order and field boundaries count. */
void hash_add(digest *sum, const void *data, size_t bytes);
void hash_add_text(digest *sum, const char *text); /* NULL counts as "" */
bool digest_equal(digest a, digest b);
digest_text digest_hex(digest value);

#endif
