/* What the host tells the kernels that inflate, and what they report; C and CUDA include this.
 *
 * A block of threads decodes a run of deflate blocks. One run starts each zlib stream. Long streams
 * are also split: the packed bytes are cut into cells, and where a deflate block seems to start in
 * a cell, so does a run. A run ends where it meets another. The streams' runs are numbered first,
 * and then the cells'. */
#pragma once
#include "codec/chunks/stream_set.cuh"

enum {
    CELL_BYTES = 8192,
    FIND_THREADS = 256,
    /* A stream that is one run needs many threads. The short runs of a split stream would leave
     * most of them idle. */
    INFLATE_THREADS = 512,
    SPLIT_THREADS = 128,
    RESOLVE_THREADS = 512,
    RESOLVE_SLICES = RESOLVE_THREADS / 32 /* a warp takes one in each turn */
};

enum { RUN_FAILED = -1, RUN_FINAL = -2, RUN_UNUSED = -1 };

typedef struct {
    int next;       /* the run that follows, RUN_FINAL or RUN_FAILED */
    unsigned bytes; /* that it inflates to */
    int offset;     /* of those bytes in their stream, or RUN_UNUSED; the host fills it in */
} run_record;

typedef struct {
    stream_set set;
    unsigned max_turns;   /* at a header or a tile of bits, before a run is given up */
    unsigned split_bytes; /* longer streams are split */
    unsigned resolve_turns;
    /* These two are null if no stream is. */
    unsigned *starts; /* per cell: the bit at which its run starts, or all ones */
    run_record *runs; /* in the host's memory */
    /* Per plain byte: its value, or the byte that it copies. Null while runs are only measured. */
    unsigned *sources;
} inflate_job;
