/* Reading what NVRTC and nvJitLink write: their logs, and PTX. */
#ifndef BACKEND_CUDA_COMPILER_OUTPUT_H
#define BACKEND_CUDA_COMPILER_OUTPUT_H

#include "base/strbuf.h"

/* Appends the errors of NVRTC's log, each starting "file:line: ". */
void nvrtc_log_errors(const char *log, strbuf *out);
void linker_log_errors(const char *log, strbuf *out);

/* Appends the lines that toolchain_ops.symbols describes. */
void ptx_list_symbols(const char *ptx, strbuf *out);
/* Appends `ptx` with explicit rounding, which forbids whoever assembles it to contract a*b+c. */
void ptx_pin_rounding(const char *ptx, strbuf *out);
/* Appends CUDA source that compiles to this PTX, with its visible constants made weak so that a
 * link keeps one of each. It also defines an empty function, jitsvc_part_ and the PTX's hash. */
void ptx_as_source(const char *ptx, strbuf *out);

#endif
