#include "../common/colour.cuh"
#include "../common/tone.cuh"

/* For the expression to call. CUDA's own min and max find `max(0, v)` ambiguous. */
__device__ float min(auto a, auto b)
{
    return fminf(a, b);
}

__device__ float max(auto a, auto b)
{
    return fmaxf(a, b);
}

__device__ float clamp(float v, float low, float high)
{
    return jitsvc_clamp(v, low, high);
}

/* `code` is the user's expression, as a function of the manifest's `arguments`. */
__device__ float4 expr(float4 p, auto code, float k1, float k2)
{
    auto evaluate = [&](float v) { return code(v, p, p.x, p.y, p.z, p.w, k1, k2); };
    using result = decltype(evaluate(0));

    if constexpr (jitsvc::same<result, float4>) {
        return evaluate(p.x);
    } else if constexpr (jitsvc::same<result, float3>) {
        float3 colours = evaluate(p.x);
        return make_float4(colours.x, colours.y, colours.z, p.w);
    } else {
        return jitsvc_map_colours(p, [&](float v) { return (float)evaluate(v); });
    }
}
