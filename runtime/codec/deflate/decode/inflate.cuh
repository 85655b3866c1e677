/* The second kernel, which expands runs. Where streams are split it runs twice: to measure every
 * run, and then to expand those that the host has chained into the streams.
 *
 * Each thread decodes a stretch of bits, at first from a guess. A Huffman decoder that starts in
 * mid-code soon falls into step, so the guess usually ends in the right place all the same. A
 * thread starts again from where its neighbour ended, until nobody has to. */
#pragma once
#include "codec/deflate/decode/find.cuh"
#include "codec/deflate/decode/tables.cuh"

namespace jitsvc::codec
{

constexpr u32 STRETCH_BITS = 512;
/* In `sources`, this marks a value. Without it, an entry is the place of an earlier byte. */
constexpr u32 LITERAL = 1u << 31;

/* The inverse of graded_symbol(). */
__device__ inline u32 graded_value(bit_reader &in, u32 symbol, u32 detail)
{
    u32 extra_length = max(symbol >> detail, 1u) - 1;
    return ((symbol - (extra_length << detail)) << extra_length) + in.take(extra_length);
}

class run_decoder
{
  public:
    /* Writes the run's bytes from `offset` of the stream on, unless that is RUN_UNUSED. */
    __device__ run_decoder(const inflate_job &job, stream_entry &entry, block_tables &tables,
                           u32 start, int offset)
        : job(job), entry(entry), tables(tables), writes(offset >= 0),
          end_bit(8 * (entry.packed_at + entry.packed_bytes)), first_byte(entry.plain_at),
          room(entry.plain_bytes - max(offset, 0)), next(first_byte + max(offset, 0)),
          position(start)
    {
    }

    /* Every thread of the block gets the same answer. */
    __device__ run_record decode()
    {
        while (decode_block()) {
            u32 cell = position / CELL_BITS;
            if (tables.final)
                return {finish() ? RUN_FINAL : RUN_FAILED, bytes, RUN_UNUSED};
            if (job.starts && job.starts[cell] == position)
                return {(int)(job.set.count + cell), bytes, RUN_UNUSED};
        }
        return {RUN_FAILED, 0, RUN_UNUSED};
    }

  private:
    enum ending : u32 { GOES_ON, BLOCK_ENDS, BAD_CODE };
    struct stretch {
        u32 end, bytes;
        ending how;
    };

    const inflate_job &job;
    stream_entry &entry;
    block_tables &tables;
    const bool writes;
    const u32 end_bit, first_byte; /* of the stream, among all the packed bits and plain bytes */
    const u32 room, next;          /* for the run's bytes, and where they start */
    u32 position, bytes = 0, turns = 0;

    __device__ bool within_bounds() const
    {
        return position < end_bit && bytes <= room && turns < job.max_turns;
    }

    /* Whether just the checksum is left, and nothing to be written. */
    __device__ bool finish() const
    {
        u32 end = (position + 7) / 8;
        if (8 * (end + CHECKSUM_BYTES) != end_bit || (writes && bytes != room))
            return false;
        if (writes && threadIdx.x == 0)
            entry.stated_adler = load_word((const u8 *)job.set.packed + end, 0x0123);
        return true;
    }

    __device__ bool decode_block()
    {
        tables.read(job.set, position);
        position = tables.data_start;
        turns++;
        ending how = tables.type == BAD_BLOCK ? BAD_CODE : GOES_ON;
        while (how == GOES_ON && within_bounds())
            how = tables.type == STORED ? copy_stored() : decode_tile();
        return how == BLOCK_ENDS && within_bounds();
    }

    __device__ ending copy_stored()
    {
        const u8 *from = (const u8 *)job.set.packed + position / 8;
        const u32 at = next + bytes;
        position += 8 * tables.stored_bytes;
        bytes += tables.stored_bytes;
        turns += tables.stored_bytes / (blockDim.x * STRETCH_BITS / 8);
        if (writes && within_bounds())
            for (u32 i = threadIdx.x; i < tables.stored_bytes; i += blockDim.x)
                job.sources[at + i] = LITERAL | from[i];
        return BLOCK_ENDS;
    }

    __device__ void write_match(u32 at, u32 length, u32 distance) const
    {
        if (distance > at - first_byte)
            entry.state = STREAM_FAILED; /* so its sources will not be followed */
        /* A match that overlaps itself points at its first turn, which keeps chains short. */
        for (u32 i = 0, k = 0; i < length; i++, k = k + 1 == distance ? 0 : k + 1)
            job.sources[at + i] = at - distance + k;
    }

    /* Decodes the tokens that start from bit `from` up to `limit`. */
    template <bool Writes>
    __device__ stretch decode_stretch(u32 from, u32 limit, u32 at = 0) const
    {
        bit_reader in(job.set, from);
        u32 made = 0;
        while (in.at() < limit) {
            u32 symbol = tables.symbols.decode(in), length = 1;
            if (symbol < END_OF_BLOCK) {
                if (Writes)
                    job.sources[at + made] = LITERAL | symbol;
            } else if (symbol == END_OF_BLOCK || symbol >= MAX_SYMBOLS) {
                return {in.at(), made, symbol == END_OF_BLOCK ? BLOCK_ENDS : BAD_CODE};
            } else {
                length = symbol == MAX_SYMBOLS - 1
                             ? MAX_MATCH
                             : graded_value(in, symbol - FIRST_LENGTH_SYMBOL, 2) + MIN_MATCH;
                symbol = tables.distances.decode(in);
                if (symbol >= DISTANCE_SYMBOLS)
                    return {in.at(), made, BAD_CODE};
                u32 distance = graded_value(in, symbol, 1) + 1;
                if (Writes)
                    write_match(at + made, length, distance);
            }
            made += length;
        }
        return {in.at(), made, GOES_ON};
    }

    /* The threads up to the first that does not go on are right once none has to start again. */
    __device__ ending decode_tile()
    {
        __shared__ stretch stretches[INFLATE_THREADS];
        __shared__ u32 last;
        const u32 t = threadIdx.x, limit = position + (t + 1) * STRETCH_BITS;
        u32 from = limit - STRETCH_BITS;
        bool guessing = true;
        do {
            if (guessing)
                stretches[t] = decode_stretch<false>(from, limit);
            if (t == 0)
                last = blockDim.x - 1;
            __syncthreads();
            guessing = t > 0 && stretches[t - 1].how == GOES_ON && stretches[t - 1].end != from;
            from = guessing ? stretches[t - 1].end : from;
            if (stretches[t].how != GOES_ON)
                atomicMin(&last, t);
            turns++;
            __syncthreads();
        } while (__syncthreads_or(guessing && t <= last));

        const bool counts = t <= last;
        const stretch closing = stretches[last];
        running_sum made = block_sum<INFLATE_THREADS>(counts ? stretches[t].bytes : 0, blockDim.x);
        if (writes && counts && bytes + made.total <= room)
            decode_stretch<true>(from, limit, next + bytes + made.before);
        position = closing.end;
        bytes += made.total;
        return closing.how;
    }
};

/* Deflate with a window of at most 32 KB, and no preset dictionary. */
__device__ inline bool opens_as_zlib(const stream_set &set, const stream_entry &entry)
{
    u32 header = load_word((const u8 *)set.packed + entry.packed_at, 0x0123) >> 16;
    return entry.packed_bytes > ZLIB_HEADER_BYTES && (header & 0x8f20) == 0x0800 &&
           header % 31 == 0;
}

__device__ inline void inflate_run(const inflate_job &job)
{
    __shared__ block_tables tables;
    __shared__ int offset;
    if (threadIdx.x == 0)
        offset = !job.sources ? RUN_UNUSED : job.runs ? job.runs[blockIdx.x].offset : 0;
    __syncthreads();
    if (job.sources && offset == RUN_UNUSED)
        return;
    const bool opens = blockIdx.x < job.set.count;
    const u32 cell = blockIdx.x - job.set.count;
    stream_entry &entry = opens ? job.set.entries[blockIdx.x] : stream_of_cell(job.set, cell);
    const u32 start = !opens                          ? job.starts[cell]
                      : opens_as_zlib(job.set, entry) ? 8 * (entry.packed_at + ZLIB_HEADER_BYTES)
                                                      : NO_START;
    run_record record = {RUN_FAILED, 0, RUN_UNUSED};
    if (start != NO_START)
        record = run_decoder(job, entry, tables, start, offset).decode();
    if (threadIdx.x == 0 && !job.sources)
        job.runs[blockIdx.x] = record;
    else if (threadIdx.x == 0 && record.next == RUN_FAILED)
        entry.state = STREAM_FAILED;
}

} // namespace jitsvc::codec
