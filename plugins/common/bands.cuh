/* The weights of a separable filter along one axis, worked out by a pass of their own.
 *
 * A band is four neighbouring outputs and the run of inputs, or taps, that any of them weighs. Each
 * tap has a float4: its weight in each output. So an input is fetched once for four sums, and
 * edges, radius and scale are all in the table and not in the code. */
#pragma once
#include "lanes.cuh"

/* A table has `slots` float4s for each band: the range of its taps, then their weights. */
struct jitsvc_bands {
    float4 *table;
    int band_pitch, tap_pitch;

    /* On a GPU neighbouring threads take neighbouring bands of a row, so those lie side by side. */
    static __device__ jitsvc_bands across(float *table, int slots, int width)
    {
        return JITSVC_CUDA ? jitsvc_bands{(float4 *)table, 1, (width + 3) / 4} : down(table, slots);
    }
    static __device__ jitsvc_bands down(float *table, int slots)
    {
        return {(float4 *)table, slots, 1};
    }
    /* From the first tap to one past the last. */
    __device__ int2 &range(int band) const
    {
        return *(int2 *)(table + (long long)band * band_pitch);
    }
    /* `tap` counts from the band's first. */
    __device__ float4 *weights(int band, int tap) const
    {
        return table + (long long)band * band_pitch + (tap + 1LL) * tap_pitch;
    }
};

/* Whether stored integers are summed as they are, and scaled by the weights. A GPU even takes their
 * bits as a denormal float, level * 2^-149, which saves converting them. */
template <class Source>
constexpr bool jitsvc_sums_levels =
    !Source::fused && !Source::stored::bgr && Source::channels % 2 == 1 &&
    sizeof(typename Source::sample) <= (JITSVC_CUDA ? 2 : 1);

/* Fills in the weights of one output, which sum to `gain`. `axis.range(output)` gives the inputs
 * that it weighs, all inside the image, and `axis.weight(output, input)` how much. Outputs past the
 * last, which fill up its band, repeat it. */
__device__ void jitsvc_fill_band(jitsvc_bands bands, const auto &axis, int slot, int outputs,
                                 float gain)
{
    int band = slot / 4, output = min(slot, outputs - 1);
    int first = axis.range(4 * band).x, end = axis.range(min(4 * band + 3, outputs - 1)).y;
    int2 own = axis.range(output);
    auto weight = [&](int input) -> float & {
        return (&bands.weights(band, input - first)->x)[slot % 4];
    };
    if (slot % 4 == 0)
        bands.range(band) = make_int2(first, end);

    double total = 0;
    for (int input = first; input < end; input++)
        total += weight(input) = input >= own.x && input < own.y ? axis.weight(output, input) : 0;
    float share = total != 0 ? (float)total : 1;
    for (int input = own.x; input < own.y; input++)
        weight(input) = weight(input) / share * gain;
}

/* The body of the pass that makes both tables. It strides, so any grid will do. */
template <class Source>
__device__ void jitsvc_fill_bands(const Source &, jitsvc_bands across, const auto &across_axis,
                                  int width, jitsvc_bands down, const auto &down_axis, int height)
{
    using stored = typename Source::stored;
    constexpr bool levels = jitsvc_sums_levels<Source>;
    constexpr bool denormal = levels && JITSVC_CUDA;
    constexpr float unit = levels && !stored::native ? stored::maximum : 1;
    constexpr float down_gain = denormal ? 0x1p126f : 1;
    constexpr float across_gain = (denormal ? 0x1p23f : 1) / unit;
    long long columns = (width + 3LL) / 4 * 4, rows = (height + 3LL) / 4 * 4;

    /* Whole bands, so that cores do not share cache lines more than they must. */
    constexpr int run = JITSVC_CUDA ? 1 : 4;
    for (long long i = ((long long)blockIdx.x * blockDim.x + threadIdx.x) * run; i < columns + rows;
         i += (long long)gridDim.x * blockDim.x * run) {
        for (long long slot = i; slot < i + run; slot++) {
            bool in_row = slot < columns;
            jitsvc_fill_band(in_row ? across : down, in_row ? across_axis : down_axis,
                             (int)(in_row ? slot : slot - columns), in_row ? width : height,
                             in_row ? across_gain : down_gain);
        }
    }
}

/* Adds one tap to a band's four sums. Where the source may hold NaN or infinity, it is kept from
 * the outputs that give it no weight. */
template <class Source, class Value, int Count>
__device__ __forceinline__ void jitsvc_add_tap(Value (&sums)[4][Count], float4 weights,
                                               const Value (&values)[Count])
{
    constexpr bool finite = Source::stored::integer && !Source::fused;
    const float weight[4] = {weights.x, weights.y, weights.z, weights.w};
#pragma unroll
    for (int output = 0; output < 4; output++) {
        if (!finite && weight[output] == 0)
            continue;
#pragma unroll
        for (int i = 0; i < Count; i++)
            sums[output][i] = jitsvc_mad(weight[output], values[i], sums[output][i]);
    }
}
