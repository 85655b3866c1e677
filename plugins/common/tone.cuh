/* Curves over one sample. They choose by selecting, not by branching, so CPU loops vectorise. */
#pragma once

/* NaN passes through, as in numpy.clip; fminf and fmaxf would turn it into a bound. */
__device__ inline float jitsvc_clamp(float v, float low, float high)
{
    v = v < low ? low : v;
    return v > high ? high : v;
}

/* How far `v` is from `low` (0) towards `high` (1). An empty range, such as the percentiles of a
 * blank image give, is a step at `low`. */
__device__ inline float jitsvc_fraction(float v, float low, float high)
{
    float step = v > low ? 1 : v <= low ? 0 : v;
    return high == low ? step : (v - low) / (high - low);
}

/* `v` to a positive power, mirrored about zero: sharpening and resizing leave slightly negative
 * samples, and powf would make them NaN. */
__device__ inline float jitsvc_power(float v, float exponent)
{
    /* On a GPU __powf is a few instructions, and good to about a millionth. */
    float raised = copysignf(__powf(fabsf(v), exponent), v);
    return exponent == 1 ? v : raised;
}
