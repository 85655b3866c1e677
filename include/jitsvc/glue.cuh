/* What generated code uses to call a plugin's functions and to fill its variables. */
#pragma once
#include "jitsvc/signature.cuh"

namespace jitsvc::glue
{

/* The type of the numbers in a variable: a number, one of CUDA's vectors, or an array of either. */
template <class T>
struct numbers_in {
    using type = T;
};
template <class T, size_t Count>
struct numbers_in<T[Count]> : numbers_in<T> {
};
template <class T>
concept built_in_vector = requires(T v)
{
    v.x;
    v.y;
}
&&(same<T, float2> || same<T, float3> || same<T, float4> || same<T, double2> || same<T, double3> ||
   same<T, double4> || same<T, int2> || same<T, int3> || same<T, int4> || same<T, uint2> ||
   same<T, uint3> || same<T, uint4> || same<T, short2> || same<T, short3> || same<T, short4> ||
   same<T, ushort2> || same<T, ushort3> || same<T, ushort4> || same<T, char2> || same<T, char3> ||
   same<T, char4> || same<T, uchar2> || same<T, uchar3> || same<T, uchar4>);
template <built_in_vector T>
struct numbers_in<T> {
    using type = decltype(T::x);
};

/* What the host needs to fill one: its bytes << 8 | the type_code of its numbers. */
template <class T>
constexpr unsigned long long contents = sizeof(T) << 8 | type_code<typename numbers_in<T>::type>;
/* A `Count` of 0 is a list. */
template <class T, int Count>
constexpr bool can_fill = type_code<typename numbers_in<T>::type> != 0 &&
                          (Count == 0 || sizeof(T) == Count * sizeof(typename numbers_in<T>::type));

__device__ constexpr bool same_text(const char *a, const char *b)
{
    while (*a && *a == *b)
        a++, b++;
    return *a == *b;
}

/* A grid too long in y or z is launched with that axis and x changed over; this changes back. */
template <int Axis, class Triple>
__device__ __forceinline__ Triple turned(Triple t)
{
    return Axis == 0 ? t : Axis == 1 ? Triple{t.y, t.x, t.z} : Triple{t.z, t.y, t.x};
}

/* Gives a variable back the value that it had at the first call. One block of at most 256 threads
 * runs this; each keeps its own share, and so needs no barrier. */
template <class Owner, int Ordinal, class T>
__device__ __forceinline__ void restore(T &variable)
{
    static unsigned char first[sizeof(T)];
    static bool kept[256];
    unsigned char *now = (unsigned char *)__builtin_addressof(variable);
    unsigned char *to = kept[threadIdx.x] ? now : first, *from = to == now ? first : now;
    for (size_t i = threadIdx.x; i < sizeof(T); i += blockDim.x)
        to[i] = from[i];
    kept[threadIdx.x] = true;
}

} // namespace jitsvc::glue

/* Whether the two expand to the same text. */
#define JITSVC_SAME_TEXT(a, b) ::jitsvc::glue::same_text(JITSVC_TEXT(a), JITSVC_TEXT(b))
#define JITSVC_TEXT(a) #a

/* A pixel service as other units call it: one pixel at a time, and on the CPU also a tile. There
 * the words are copied, so that stores to pixels cannot be thought to change them. */
#define JITSVC_PIXEL_STEP(name) extern "C" __device__ float4 name(float4 p, const jitsvc::word *w)
#define JITSVC_TILE_STEP(name)                                                                     \
    extern "C" void name##_tile(jitsvc::tile &t, int n, const jitsvc::word *w)

#if JITSVC_CUDA
#define JITSVC_LOCAL_WORDS const auto &
#define JITSVC_DECLARE_STEP(name) JITSVC_PIXEL_STEP(name);
#define JITSVC_DEFINE_STEP(name, word_count)                                                       \
    JITSVC_PIXEL_STEP(name) JITSVC_INLINED;                                                        \
    JITSVC_PIXEL_STEP(name)                                                                        \
    {                                                                                              \
        return jitsvc::glue::name##_caller::run(w, p);                                             \
    }
#else
#define JITSVC_LOCAL_WORDS const auto
#define JITSVC_DECLARE_STEP(name)                                                                  \
    JITSVC_PIXEL_STEP(name);                                                                       \
    JITSVC_TILE_STEP(name);
#define JITSVC_DEFINE_STEP(name, word_count)                                                       \
    JITSVC_PIXEL_STEP(name)                                                                        \
    {                                                                                              \
        return jitsvc::glue::name##_caller::run(w, p);                                             \
    }                                                                                              \
    JITSVC_TILE_STEP(name) __attribute__((flatten));                                               \
    JITSVC_TILE_STEP(name)                                                                         \
    {                                                                                              \
        jitsvc::words<word_count> own;                                                             \
        for (int i = 0; i < word_count; i++)                                                       \
            own.at[i] = w[i];                                                                      \
        jitsvc::run_tile(t, n,                                                                     \
                         [&](float4 p) { return jitsvc::glue::name##_caller::run(own.at, p); });   \
    }
#endif
