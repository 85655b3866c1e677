/* A small square is sorted; a large one has its median found by counting. On a GPU, 3x3 over 8 or
 * 16 bits has a faster pass of its own, in median_packed.cuh. */
#include "../common/rank.cuh"
#include "median_packed.cuh"

/* Batcher's merge exchange: the comparisons that sort `Count` values, whatever they are. */
template <int Count>
struct network {
    int size = 0, lower[Count * 10] = {}, upper[Count * 10] = {};

    __device__ constexpr network()
    {
        int top = 1;
        while (2 * top < Count)
            top *= 2;
        for (int p = top; p > 0; p /= 2)
            for (int q = top, r = 0, gap = p; gap > 0; gap = q - p, q /= 2, r = p)
                for (int i = 0; i + gap < Count; i++)
                    if ((i & p) == r)
                        lower[size] = i, upper[size++] = i + gap;
    }
};

template <int Count>
constexpr network<Count> network_for;

/* Makes comparisons First..End-1. The compiler drops those that the middle value does not need. */
template <int First, int End, class Value, int Count>
__device__ __forceinline__ void exchange(Value (&values)[Count])
{
    if constexpr (End - First == 1) {
        constexpr int lower = network_for<Count>.lower[First];
        constexpr int upper = network_for<Count>.upper[First];
        Value a = values[lower], b = values[upper];
        values[lower] = jitsvc_lesser(a, b), values[upper] = jitsvc_greater(a, b);
    } else if constexpr (End > First) {
        exchange<First, (First + End) / 2>(values);
        exchange<(First + End) / 2, End>(values);
    }
}

template <int Radius>
__device__ __forceinline__ auto by_sorting(const auto &window, int channel)
{
    constexpr int side = 2 * Radius + 1, count = side * side;
    decltype(window(0, 0, 0)) values[count];
#if JITSVC_CUDA
#pragma unroll
#else
#pragma GCC unroll 49
#endif
    for (int i = 0; i < count; i++)
        values[i] = window(i % side - Radius, i / side - Radius, channel);
    exchange<0, network_for<count>.size>(values);
    return values[count / 2];
}

/* Finds the median's key a bit at a time: the greatest with at most half the square below it. */
template <class Keys>
__device__ __forceinline__ auto by_counting(const auto &window, int channel, int radius)
{
    using value = decltype(window(0, 0, 0));
    int half = (2 * radius + 1) * (2 * radius + 1) / 2;
    value key = value{} + Keys::first;
#pragma unroll 1
    for (int bit = Keys::bits - 1; bit >= 0; bit--) {
        value trial = key ^ (int)(1u << bit), below = {};
#pragma unroll 1
        for (int dy = -radius; dy <= radius; dy++)
            for (int dx = -radius; dx <= radius; dx++)
                below = window(dx, dy, channel) < trial ? below + 1 : below;
        key = below <= half ? trial : key;
    }
    return key;
}

/* The stored integers as keys, which have fewer bits to find than a float's. */
template <class Format>
struct level_keys {
    using cell = int;
    static constexpr int bits = 8 * sizeof(typename Format::sample), first = 0;

    static __device__ bool scaled(int channel)
    {
        return !Format::native || jitsvc_component<Format::channels>(channel) == 3;
    }
    static __device__ int from_sample(float v, int channel)
    {
        return (int)(v * (scaled(channel) ? Format::maximum : 1) + 0.5f);
    }
    static __device__ float to_sample(int key, int channel)
    {
        return (float)key / (scaled(channel) ? Format::maximum : 1);
    }
};

template <class Keys, int Radius, class Source>
__device__ __forceinline__ void take_medians(const Source &src, const auto &dst)
{
    auto filter = [](const auto &window, auto &result) {
#pragma unroll 1
        for (int c = 0; c < Source::channels; c++) {
            if constexpr (Radius <= 3)
                result[c] = by_sorting<Radius>(window, c);
            else
                result[c] = by_counting<Keys>(window, c, Radius);
        }
    };
    jitsvc_filter_windows<Keys, Radius <= 8>(src, dst, make_int2(Radius, Radius), filter);
}

template <class Source, class Radius>
__global__ void median(const Source &src, const auto &dst, Radius)
{
    if constexpr (Radius::value > 3 && Source::stored::integer && !Source::fused)
        take_medians<level_keys<typename Source::stored>, Radius::value>(src, dst);
    else
        take_medians<jitsvc_keys<>, Radius::value>(src, dst);
}
