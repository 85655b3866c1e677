/* A block's Huffman codes, as tables in shared memory. */
#pragma once
#include "codec/deflate/decode/header.cuh"

namespace jitsvc::codec
{

template <u32 Symbols, u32 FastBits>
struct code_table {
    u8 lengths[Symbols];

    /* From `lengths`, by the whole block. They must not promise more codes than exist. */
    __device__ void build()
    {
        const u32 t = threadIdx.x;
        if (t <= MAX_CODE_BITS)
            counts[t] = 0;
        __syncthreads();
        for (u32 symbol = t; symbol < Symbols; symbol += blockDim.x)
            atomicAdd(&counts[lengths[symbol]], 1u);
        __syncthreads();
        if (t >= 1 && t <= MAX_CODE_BITS)
            list_symbols(t);
        __syncthreads();
        for (u32 bits = t; bits < 1 << FastBits; bits += blockDim.x)
            fast[bits] = search(bits, 1, FastBits);
        __syncthreads();
    }

    /* The next symbol, or one past any that deflate has if the bits are no code. */
    __device__ u32 decode(bit_reader &in) const
    {
        u32 bits = in.peek(), entry = fast[bits & ((1 << FastBits) - 1)];
        if (entry == NO_CODE)
            entry = search(bits, FastBits + 1, MAX_CODE_BITS);
        in.skip(entry % 16);
        return entry / 16;
    }

  private:
    static constexpr u16 NO_CODE = 0xffff;
    u16 fast[1 << FastBits]; /* 16 * symbol + length */
    u16 by_code[Symbols];
    u32 counts[MAX_CODE_BITS + 1];
    /* Where the codes of a length end, aligned to the longest, and so do their symbols. */
    u16 code_end[MAX_CODE_BITS + 1], list_end[MAX_CODE_BITS + 1];

    __device__ void list_symbols(u32 length)
    {
        u32 code = 0, next = 0;
        for (u32 other = 1; other <= length; other++) {
            code += counts[other] << (MAX_CODE_BITS - other);
            next += counts[other];
        }
        code_end[length] = (u16)code;
        list_end[length] = (u16)next;
#pragma unroll 8
        for (u32 symbol = Symbols; symbol-- > 0;)
            if (lengths[symbol] == length)
                by_code[--next] = (u16)symbol;
    }

    __device__ u16 search(u32 bits, u32 shortest, u32 longest) const
    {
        u32 code = __brev(bits) >> (32 - MAX_CODE_BITS);
#pragma unroll 1
        for (u32 length = shortest; length <= longest; length++) {
            if (code < code_end[length]) {
                u32 from_end = (code_end[length] - 1 - code) >> (MAX_CODE_BITS - length);
                return (u16)(16 * by_code[list_end[length] - 1 - from_end] + length);
            }
        }
        return NO_CODE;
    }
};

enum block_type : u32 { STORED, FIXED, DYNAMIC, BAD_BLOCK };

struct block_tables {
    /* The fixed codes have two symbols more than may be used. */
    code_table<MAX_SYMBOLS + 2, 11> symbols;
    code_table<DISTANCE_SYMBOLS + 2, 8> distances;
    u32 type, final, data_start, stored_bytes;

    /* Reads the header at `start`, by the whole block. */
    __device__ void read(const stream_set &set, u32 start)
    {
        bit_reader in(set, start);
        u32 is_final = in.take(1), kind = in.take(2);
        block_preamble preamble;
        if (kind == DYNAMIC && !preamble.read(in))
            kind = BAD_BLOCK;
        __syncthreads();
        if (kind == DYNAMIC && threadIdx.x < sizeof header_entries)
            header_entries[threadIdx.x] = (u8)preamble.code.decode(threadIdx.x);
        for (u32 s = threadIdx.x; s < sizeof symbols.lengths; s += blockDim.x) {
            symbols.lengths[s] = kind != FIXED ? 0 : s < 144 || s >= 280 ? 8 : s < 256 ? 9 : 7;
            if (s < sizeof distances.lengths)
                distances.lengths[s] = kind != FIXED ? 0 : 5;
        }
        __syncthreads();
        if (threadIdx.x == 0) {
            bool sound =
                kind == STORED ? read_size(in) : kind != DYNAMIC || read_lengths(in, preamble);
            type = sound ? kind : BAD_BLOCK;
            final = is_final;
            data_start = in.at();
        }
        __syncthreads();
        if (type == FIXED || type == DYNAMIC) {
            symbols.build();
            distances.build();
        }
    }

  private:
    u8 header_entries[1 << HEADER_CODE_BITS];
    static_assert(sizeof header_entries <= SPLIT_THREADS, "a thread fills each");

    __device__ bool read_size(bit_reader &in)
    {
        in.skip(-in.at() % 8);
        stored_bytes = in.take(16);
        return in.take(16) == (stored_bytes ^ 0xffff);
    }

    __device__ bool read_lengths(bit_reader &in, const block_preamble &preamble)
    {
        auto decode = [&](u32 bits) { return header_entries[bits % sizeof header_entries]; };
        return read_code_lengths(
            in, preamble, decode, [&](bool is_distance, u32 symbol, u32 length) {
                (is_distance ? distances.lengths : symbols.lengths)[symbol] = (u8)length;
            });
    }
};

} // namespace jitsvc::codec
