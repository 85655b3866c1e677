/* How the host's arguments reach generated kernels: as a run of 8-byte words. Bundles hold compiled
 * kernels, so the meaning of the words, here and in image.cuh and stages.cuh, is a stored format.
 */
#pragma once
#include "jitsvc/prelude.cuh"

extern "C" {
extern __constant__ float jitsvc_full_scale;
}

namespace jitsvc
{

union word {
    void *pointer;
    long long integer;
    int pair[2];
    float real[2];
};

template <int Count>
struct words {
    word at[Count > 0 ? Count : 1];
};

template <class A, class B>
constexpr bool same = false;
template <class A>
constexpr bool same<A, A> = true;

/* What a parameter with `constant = true` is to a function that declares it `auto`. */
template <class T, T Value>
struct constant {
    static constexpr T value = Value;
    __device__ constexpr operator T() const
    {
        return Value;
    }
};

/* 1, or under `range = native` the maximum of the input's type. */
__device__ __forceinline__ float full_scale()
{
    return jitsvc_full_scale;
}

} // namespace jitsvc
