/* Fourier transforms on the CPU, through KISS FFT. */
#ifndef BACKEND_CPU_FFT_H
#define BACKEND_CPU_FFT_H

#include "backend/backend.h"

enum { CPU_FFT_PLANS = 8 };

/* The plans used last, newest first. Starts zeroed. */
typedef struct {
    struct cpu_fft_plan *plans[CPU_FFT_PLANS];
} cpu_fft_cache;

jitsvc_status cpu_fft(cpu_fft_cache *cache, const fft_desc *fft, jitsvc_error *err);
void cpu_fft_clear(cpu_fft_cache *cache);

#endif
