/* What <cuComplex.h> offers. A c64 buffer is an array of cuComplex, which is float2. */
#pragma once

#define CU_COMPLEX_H_ /* so that a toolkit header that includes the real one does not clash */

typedef float2 cuFloatComplex, cuComplex, cufftComplex;
typedef double2 cuDoubleComplex, cufftDoubleComplex;

#define JITSVC_COMPLEX(Complex, Real, f)                                                           \
    __device__ __forceinline__ Complex make_##Complex(Real re, Real im)                            \
    {                                                                                              \
        return {re, im};                                                                           \
    }                                                                                              \
    __device__ __forceinline__ Real cuCreal##f(Complex z)                                          \
    {                                                                                              \
        return z.x;                                                                                \
    }                                                                                              \
    __device__ __forceinline__ Real cuCimag##f(Complex z)                                          \
    {                                                                                              \
        return z.y;                                                                                \
    }                                                                                              \
    __device__ __forceinline__ Real cuCabs##f(Complex z)                                           \
    {                                                                                              \
        return hypot##f(z.x, z.y);                                                                 \
    }                                                                                              \
    __device__ __forceinline__ Complex cuConj##f(Complex z)                                        \
    {                                                                                              \
        return {z.x, -z.y};                                                                        \
    }                                                                                              \
    __device__ __forceinline__ Complex cuCadd##f(Complex a, Complex b)                             \
    {                                                                                              \
        return {a.x + b.x, a.y + b.y};                                                             \
    }                                                                                              \
    __device__ __forceinline__ Complex cuCsub##f(Complex a, Complex b)                             \
    {                                                                                              \
        return {a.x - b.x, a.y - b.y};                                                             \
    }                                                                                              \
    __device__ __forceinline__ Complex cuCmul##f(Complex a, Complex b)                             \
    {                                                                                              \
        return {a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x};                                     \
    }                                                                                              \
    __device__ __forceinline__ Complex cuCfma##f(Complex a, Complex b, Complex c)                  \
    {                                                                                              \
        return cuCadd##f(cuCmul##f(a, b), c);                                                      \
    }                                                                                              \
    /* Scaling the divisor first keeps its square from overflowing. */                             \
    __device__ __forceinline__ Complex cuCdiv##f(Complex a, Complex b)                             \
    {                                                                                              \
        Real scale = fabs##f(b.x) + fabs##f(b.y);                                                  \
        Complex unit = {b.x / scale, -b.y / scale}, top = cuCmul##f(a, unit);                      \
        Real bottom = b.x * unit.x - b.y * unit.y;                                                 \
        return {top.x / bottom, top.y / bottom};                                                   \
    }
JITSVC_COMPLEX(cuFloatComplex, float, f)
JITSVC_COMPLEX(cuDoubleComplex, double, )
#undef JITSVC_COMPLEX

__device__ __forceinline__ cuComplex make_cuComplex(float re, float im)
{
    return {re, im};
}

__device__ __forceinline__ cuDoubleComplex cuComplexFloatToDouble(cuFloatComplex z)
{
    return {z.x, z.y};
}

__device__ __forceinline__ cuFloatComplex cuComplexDoubleToFloat(cuDoubleComplex z)
{
    return {(float)z.x, (float)z.y};
}
