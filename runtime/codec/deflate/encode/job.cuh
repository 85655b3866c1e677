/* What the host tells the encoder's kernels, and what they report; both C and CUDA include this.
 *
 * An image is cut into strips of rows, each one stream: a PNG has one, a TIFF many. A strip's
 * filtered bytes are cut into segments, which compress independently, one per block of threads. */
#pragma once

enum {
    SEGMENT_BYTES = 32768,
    DEFLATE_THREADS = 512,
    FRAME_THREADS = 256,
    /* A segment is compressed into a slot, with room on both sides for its framing. */
    SLOT_HEADROOM = 16,
    SLOT_BYTES = SEGMENT_BYTES + 64,
    CANDIDATE_BYTES = 2 * SEGMENT_BYTES,
    LAUNCH_PAGES = 16,
    /* Columns are counted in 32 bits. */
    MAX_ROW_BYTES = 1 << 30
};

typedef struct {
    unsigned bytes; /* with its framing */
    /* The segment's terms of the two sums of Adler-32. */
    unsigned short adler_low, adler_high;
    /* Of a sample of its phrases, how many stand earlier in the segment too. */
    unsigned phrases, repeats;
} segment_record;

typedef struct {
    const unsigned char *samples;
    unsigned long long height, strip_rows, strip_segments;
    unsigned row_bytes, pixel_bytes, sample_bytes;
    unsigned png;         /* else the rows have no filter */
    unsigned gzip;        /* else a stream is framed as zlib */
    unsigned differenced; /* by TIFF's horizontal predictor; for samples of up to four bytes */

    /* Block i takes segment first_segment + i * segment_step. */
    unsigned block_count;
    unsigned long long first_segment, segment_step;
    unsigned char *slots;      /* one per block */
    unsigned char *candidates; /* CANDIDATE_BYTES per block, for jitsvc_search */
    segment_record *reports;   /* one per block, in the host's memory */
    segment_record *records;   /* one per segment of the image */
    unsigned char *output;     /* the framed segments, end to end */
} encode_job;

/* Small pages share a launch, in which each has a row of blocks. */
typedef struct {
    encode_job pages[LAUNCH_PAGES];
} encode_launch;
