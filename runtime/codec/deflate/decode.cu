/* The device's decoder for PNG, and for deflated strips and tiles: see docs/codecs.md. */
#include "jitsvc/prelude.cuh"

#include "codec/chunks/place.cuh"
#include "codec/deflate/decode/resolve.cuh"
#include "codec/png/unfilter.cuh"

using namespace jitsvc::codec;

JITSVC_KERNEL(jitsvc_find, __launch_bounds__(FIND_THREADS), inflate_job, find_start)
/* Three blocks leave each thread 40 registers, which is enough. */
JITSVC_KERNEL(jitsvc_inflate, __launch_bounds__(INFLATE_THREADS, 3), inflate_job, inflate_run)
JITSVC_KERNEL(jitsvc_resolve, __launch_bounds__(RESOLVE_THREADS), inflate_job, resolve_slices)
JITSVC_KERNEL(jitsvc_place, __launch_bounds__(PLACE_THREADS), place_job, place_lines)
JITSVC_KERNEL(jitsvc_unfilter, __launch_bounds__(UNFILTER_THREADS), unfilter_job, unfilter_band)
