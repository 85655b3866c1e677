/* What every unit starts with: the C headers' contents, CUDA's built-ins where the compiler lacks
 * them, and the way to define a kernel that the host can launch.
 *
 *   JITSVC_CUDA, JITSVC_CPU   one is 1 and the other 0
 *   JITSVC_QUICK              1 if the job is so small that a short compile matters most, else 0
 *   JITSVC_KERNEL(name, bounds, Args, function)
 *       At global scope, defines the kernel `name`, whose every thread calls
 *       `function(const Args &)`. `bounds` is `__launch_bounds__(...)` or nothing. */
#pragma once

#ifdef __CUDACC_RTC__
#define JITSVC_CUDA 1
#define JITSVC_CPU 0
#else
#define JITSVC_CUDA 0
#define JITSVC_CPU 1
#endif

#ifndef JITSVC_QUICK
#define JITSVC_QUICK 0
#endif

#define JITSVC_INLINED __attribute__((always_inline))

/* What is within JITSVC_CHECKED() is compiled only under --sanitize. JITSVC_CHECK_AT_ONCE() runs a
 * statement. Under --sanitize, `allowed` first checks all its memory at once; if that fails, each
 * access is checked by itself, which finds the place. */
#if JITSVC_SANITIZE
#define JITSVC_CHECKED(...) __VA_ARGS__
#define JITSVC_CHECK_AT_ONCE(allowed, ...)                                                         \
    jitsvc_cpu_run(allowed, [&]() JITSVC_INLINED { __VA_ARGS__; })
#else
#define JITSVC_CHECKED(...)
#define JITSVC_CHECK_AT_ONCE(allowed, ...) __VA_ARGS__
#endif

#include "jitsvc/c_headers.cuh"

#if JITSVC_CUDA
#include "jitsvc/cuda.cuh"

/* The attribute is spelt out because `__global__` is redefined around a plugin's text. */
#define JITSVC_KERNEL(name, bounds, Args, function)                                                \
    extern "C" __attribute__((global)) void bounds name(const __grid_constant__ Args arguments)    \
    {                                                                                              \
        function(arguments);                                                                       \
    }
#else
#include "jitsvc/cpu/language.cuh"

#include "jitsvc/cpu/atomics.cuh"
#include "jitsvc/cpu/intrinsics.cuh"
#include "jitsvc/cpu/math.cuh"
#include "jitsvc/cpu/packed.cuh"
#include "jitsvc/cpu/threads.cuh"

#define JITSVC_KERNEL(name, bounds, Args, function)                                                \
    extern "C" void name(jitsvc_cpu_block *block, const Args *__restrict__ arguments)              \
    {                                                                                              \
        ::jitsvc::cpu::thread_loop threads(block);                                                 \
        do                                                                                         \
            threads.begin(), function(*arguments);                                                 \
        while (threads.next());                                                                    \
    }

/* The host's assembler would take some PTX for its own language. */
#pragma GCC poison asm __asm __asm__
#endif

#include "jitsvc/complex.cuh"
#include "jitsvc/std.cuh"
