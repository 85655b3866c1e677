/* <math.h> takes whole numbers and mixed types as double, where NVRTC's built-ins alone would find
 * `sqrt(2)` and `pow(x, 2.2)` ambiguous. */
#pragma once

namespace jitsvc::cuda
{
template <class T>
concept number = !__is_class(T) && requires(T value)
{
    value * 1.0;
};
} // namespace jitsvc::cuda

#define JITSVC_WIDEN_1(name)                                                                       \
    template <jitsvc::cuda::number X>                                                              \
    __device__ __forceinline__ double name(X x)                                                    \
    {                                                                                              \
        return name((double)x);                                                                    \
    }
#define JITSVC_WIDEN_2(name)                                                                       \
    template <jitsvc::cuda::number X, jitsvc::cuda::number Y>                                      \
    __device__ __forceinline__ double name(X x, Y y)                                               \
    {                                                                                              \
        return name((double)x, (double)y);                                                         \
    }
JITSVC_WIDEN_1(acos)
JITSVC_WIDEN_1(asin)
JITSVC_WIDEN_1(atan)
JITSVC_WIDEN_1(cbrt)
JITSVC_WIDEN_1(ceil)
JITSVC_WIDEN_1(cos)
JITSVC_WIDEN_1(exp)
JITSVC_WIDEN_1(exp2)
JITSVC_WIDEN_1(fabs)
JITSVC_WIDEN_1(floor)
JITSVC_WIDEN_1(lgamma)
JITSVC_WIDEN_1(log)
JITSVC_WIDEN_1(log10)
JITSVC_WIDEN_1(log2)
JITSVC_WIDEN_1(rint)
JITSVC_WIDEN_1(round)
JITSVC_WIDEN_1(rsqrt)
JITSVC_WIDEN_1(sin)
JITSVC_WIDEN_1(sqrt)
JITSVC_WIDEN_1(tan)
JITSVC_WIDEN_1(tanh)
JITSVC_WIDEN_1(tgamma)
JITSVC_WIDEN_1(trunc)
JITSVC_WIDEN_2(atan2)
JITSVC_WIDEN_2(copysign)
JITSVC_WIDEN_2(fmax)
JITSVC_WIDEN_2(fmin)
JITSVC_WIDEN_2(fmod)
JITSVC_WIDEN_2(hypot)
JITSVC_WIDEN_2(pow)
