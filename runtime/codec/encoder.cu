/* The device encoder for PNG and deflate TIFF. docs/encoder.md explains how it works. */
#include "jitsvc/prelude.cuh"

#include "codec/deflate.cuh"
#include "codec/frame.cuh"

JITSVC_KERNEL(jitsvc_deflate, __launch_bounds__(DEFLATE_THREADS, 2), encode_job,
              jitsvc::codec::deflate_segment)
JITSVC_KERNEL(jitsvc_frame, __launch_bounds__(FRAME_THREADS), encode_job,
              jitsvc::codec::frame_segment)
