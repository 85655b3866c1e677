/* The device's encoder for PNG and deflate TIFF, and its decoder for PNG: see docs/encoder.md. */
#include "jitsvc/prelude.cuh"

#include "codec/decode/resolve.cuh"
#include "codec/decode/unfilter.cuh"
#include "codec/encode/deflate.cuh"
#include "codec/encode/frame.cuh"

using namespace jitsvc::codec;

/* While one block of a multiprocessor builds its Huffman tree, others have work. */
#if __CUDA_ARCH__ >= 800
#define DEFLATE_BLOCKS 3
#else
#define DEFLATE_BLOCKS 2
#endif

JITSVC_KERNEL(jitsvc_deflate, __launch_bounds__(DEFLATE_THREADS, DEFLATE_BLOCKS), encode_job,
              deflate_segment)
JITSVC_KERNEL(jitsvc_frame, __launch_bounds__(FRAME_THREADS), encode_job, frame_segment)

JITSVC_KERNEL(jitsvc_find, __launch_bounds__(FIND_THREADS), decode_job, find_start)
JITSVC_KERNEL(jitsvc_inflate, __launch_bounds__(INFLATE_THREADS), decode_job, inflate_run)
JITSVC_KERNEL(jitsvc_resolve, __launch_bounds__(RESOLVE_THREADS), decode_job, resolve_bytes)
JITSVC_KERNEL(jitsvc_unfilter, __launch_bounds__(UNFILTER_THREADS), decode_job, unfilter_band)
