/* The product of 0.9375 (1 - v^2)^2 is 0.9375^nd times the square of the product of 1 - v^2, which
 * leaves three operations for each dimension. Each z[i] is summed in an order that depends on x
 * alone, so cutting y among devices changes no bit. */
#include "../common/lanes.cuh"

__device__ float scaled(double sum, int nd)
{
    for (int j = 0; j < nd; j++)
        sum *= 0.9375;
    return (float)sum;
}

#if JITSVC_CUDA

/* A warp takes this many points of y, and its lanes share out the points of x. */
constexpr int points = 8;
/* Sums move from float to double after this many points of x. */
constexpr int run = 32 * 256;

__device__ inline float closeness(float y, float x)
{
    float v = y - x;
    return __saturatef(__fmaf_rn(-v, v, 1));
}

template <int Dims>
struct alignas(Dims == 4 ? 16 : 4) point {
    float at[Dims];
};

/* With few dimensions the warp's points of y stay in registers. */
template <int Dims>
__device__ __forceinline__ void add_run(const float *const (&y)[points], const float *x, int count,
                                        float (&sums)[points])
{
    float own[points][Dims];
#pragma unroll
    for (int i = 0; i < points * Dims; i++)
        own[i / Dims][i % Dims] = y[i / Dims][i % Dims];
#pragma unroll 4
    for (int k = threadIdx.x; k < count; k += 32) {
        point<Dims> other = ((const point<Dims> *)x)[k];
#pragma unroll
        for (int i = 0; i < points; i++) {
            float product = closeness(own[i][0], other.at[0]);
#pragma unroll
            for (int j = 1; j < Dims; j++)
                product *= closeness(own[i][j], other.at[j]);
            sums[i] = __fmaf_rn(product, product, sums[i]);
        }
    }
}

__device__ __forceinline__ void add_any_run(const float *const (&y)[points], const float *x,
                                            int count, int nd, float (&sums)[points])
{
    for (int k = threadIdx.x; k < count; k += 32) {
        float products[points];
#pragma unroll
        for (float &product : products)
            product = 1;
#pragma unroll 1
        for (int j = 0; j < nd; j++) {
            float other = x[(long long)k * nd + j];
#pragma unroll
            for (int i = 0; i < points; i++)
                products[i] *= closeness(y[i][j], other);
        }
#pragma unroll
        for (int i = 0; i < points; i++)
            sums[i] = __fmaf_rn(products[i], products[i], sums[i]);
    }
}

__global__ void kde_cuda(const float *y, const float *x, float *z, long long ny, long long nx,
                         int nd)
{
    long long first = ((long long)blockIdx.x * blockDim.y + threadIdx.y) * points;
    if (first >= ny)
        return;
    double total = 0; /* lane i holds the sum for point i */
    for (long long done = 0; done < nx; done += run) {
        const float *own[points], *others = x + done * nd;
#pragma unroll
        for (int i = 0; i < points; i++)
            own[i] = y + min(first + i, ny - 1) * nd;
        int count = (int)min(nx - done, (long long)run);
        float sums[points] = {};
        if (nd == 4 && (size_t)x % 16 == 0)
            add_run<4>(own, others, count, sums);
        else if (nd == 3)
            add_run<3>(own, others, count, sums);
        else if (nd == 2)
            add_run<2>(own, others, count, sums);
        else if (nd == 1)
            add_run<1>(own, others, count, sums);
        else
            add_any_run(own, others, count, nd, sums);
#pragma unroll
        for (int i = 0; i < points; i++) {
#pragma unroll
            for (int gap = 16; gap > 0; gap /= 2)
                sums[i] += __shfl_xor_sync(~0u, sums[i], gap);
            if (threadIdx.x == i)
                total += sums[i];
        }
    }
    if (threadIdx.x < points && first + threadIdx.x < ny)
        z[first + threadIdx.x] = scaled(total, nd);
}

#else

/* A block takes this many points of y, side by side in vectors, and `run` points of x at a time. */
constexpr int points = 64, vectors = points / jitsvc_lane_count, run = 64;

/* Multiplies one dimension's factors in. `y` and `x` point to it in their first point. */
inline void multiply_in(const float *y, int own_count, const float *x, int count, long nd,
                        jitsvc_floats (&products)[run][vectors])
{
    jitsvc_floats own[vectors], zero = {};
    for (int i = 0; i < points; i++)
        own[i / jitsvc_lane_count][i % jitsvc_lane_count] = y[min(i, own_count - 1) * nd];
    for (int k = 0; k < count; k++) {
        float other = x[k * nd];
        for (int i = 0; i < vectors; i++) {
            jitsvc_floats v = own[i] - other;
            products[k][i] *= jitsvc_greater(1 - v * v, zero);
        }
    }
}

__global__ void kde_cpu(const float *y, const float *x, float *z, long long ny, long long nx,
                        int nd)
{
    long long first = (long long)blockIdx.x * points;
    int own_count = (int)min(ny - first, (long long)points);
    double totals[points] = {};
    for (long long done = 0; done < nx; done += run) {
        int count = (int)min(nx - done, (long long)run);
        jitsvc_floats products[run][vectors], sums[vectors] = {};
        for (int k = 0; k < count; k++)
            for (jitsvc_floats &product : products[k])
                product = jitsvc_floats{} + 1;
        for (int j = 0; j < nd; j++)
            multiply_in(y + first * nd + j, own_count, x + done * nd + j, count, nd, products);
        for (int k = 0; k < count; k++)
            for (int i = 0; i < vectors; i++)
                sums[i] += products[k][i] * products[k][i];
        for (int i = 0; i < points; i++)
            totals[i] += sums[i / jitsvc_lane_count][i % jitsvc_lane_count];
    }
    for (int i = 0; i < own_count; i++)
        z[first + i] = scaled(totals[i], nd);
}

#endif
