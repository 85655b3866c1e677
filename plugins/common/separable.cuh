/* A filter that runs down the columns and then along the rows, in one pass over the image, with
 * premultiplied alpha. Both back ends give it as
 *
 *     jitsvc_separable<Chunk>(src, dst, across, down, combine)
 *
 * which stores combine(original pixel, filtered pixel), or without `combine` the filtered pixel. It
 * strides, so any one-dimensional grid will do. A block is one thread on the CPU. On a GPU it is
 * 32 by 512 / Chunk threads, where `Chunk`, 128 or 256, is the input columns that a warp holds. */
#pragma once
#include "bands.cuh"
#include "colour.cuh"

struct jitsvc_no_combine {
};

#if JITSVC_CUDA
#include "separable_cuda.cuh"
#else
#include "separable_cpu.cuh"
#endif
