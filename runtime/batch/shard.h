/* Cutting a batch into parts that need not talk to each other. */
#ifndef BATCH_SHARD_H
#define BATCH_SHARD_H

#include "base/memory.h"

#include <stdbool.h>

typedef struct {
    unsigned index, count; /* a count of 0: the batch is not cut */
} shard;

/* "I/N", "auto" for a Slurm array's or an Indexed Job's environment, or NULL for none. */
jitsvc_status shard_parse(const char *text, shard *out, jitsvc_error *err);
/* By `name`, a path below its root, alone: the same on every machine and in every release. */
bool shard_owns(shard part, const char *name);
/* Where this shard writes its part of `path`: levels.csv gives levels.shard-3-of-8.csv. */
const char *shard_file(arena *a, shard part, const char *path);
/* The shard that such a name speaks of; a count of 0 for any other name. */
shard shard_of_file(const char *path);

#endif
