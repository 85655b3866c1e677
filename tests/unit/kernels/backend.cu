/* The kernels of test_backend.c. Each takes the same arguments. */
#include "jitsvc/image.cuh"

struct job {
    unsigned *out;
    const unsigned *in;
    long long n;
};

#define KERNEL(name)                                                                               \
    static __device__ void name##_body(const job &);                                               \
    JITSVC_KERNEL(name, , job, name##_body)                                                        \
    static __device__ void name##_body([[maybe_unused]] const job &a)

/* The other unit defines these. */
extern "C" {
extern __constant__ unsigned shared_constant[2];
extern __device__ unsigned shared_counter;
__device__ unsigned gamma(unsigned);
}

static __device__ unsigned rank_in_block()
{
    return threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
}

static __device__ unsigned rank_in_grid()
{
    unsigned block = blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z);
    return block * blockDim.x * blockDim.y * blockDim.z + rank_in_block();
}

KERNEL(number_threads)
{
    if (a.n)
        __syncthreads();
    a.out[rank_in_grid()] += rank_in_grid() + 1;
}

KERNEL(use_other_unit)
{
    unsigned (*volatile function)(unsigned) = gamma;
    a.out[threadIdx.x] = function(shared_constant[1]);
    atomicAdd(&shared_counter, 1);
}

/* The first `n` threads leave early; the rest reverse their values. */
KERNEL(reverse_after_exits)
{
    __shared__ unsigned values[1024];
    if (threadIdx.x < a.n)
        return;
    values[threadIdx.x] = a.in[rank_in_grid()];
    __syncthreads();
    a.out[rank_in_grid()] = values[blockDim.x - 1 - threadIdx.x + a.n];
}

KERNEL(sum_dynamic_shared)
{
    extern __shared__ unsigned parts[];
    extern __shared__ __align__(16) int same_parts[];
    for (int i = threadIdx.x; i < a.n; i += blockDim.x)
        parts[i] = i + blockIdx.x;
    __syncthreads();
    for (int i = a.n - 1 - threadIdx.x; i >= 0; i -= blockDim.x)
        atomicAdd(a.out + blockIdx.x, same_parts[i]);
}

KERNEL(use_atomics)
{
    unsigned value = a.in[rank_in_grid()];
    atomicAdd((unsigned long long *)a.out, value);
    atomicMax(a.out + 2, value);
    atomicMin((int *)a.out + 3, (int)value);
    atomicXor(a.out + 4, value);
    atomicAdd((float *)a.out + 5, 0.5f);
    atomicInc(a.out + 6, 999);
    for (unsigned seen = 0, was; (was = atomicCAS(a.out + 7, seen, seen + 2)) != seen;)
        seen = was;
}

/* settle() must keep these from being contracted. */
KERNEL(multiply_then_add)
{
    const float *in = (const float *)a.in;
    float4 product = jitsvc::settle<4>(make_float4(in[0] * in[1], 0, 0, 0));
    a.out[0] = __float_as_uint(product.x + in[2]);
}

KERNEL(print_rank)
{
    printf("rank %d of %lld, %.1f %s\n", (int)threadIdx.x, a.n, 2.5, "ok");
}

KERNEL(fail_assertion)
{
    if (a.n)
        __syncthreads();
    assert(rank_in_grid() != 70);
}

KERNEL(wait_for_ever)
{
    if (threadIdx.x < 16)
        __syncwarp();
    else
        __syncthreads();
}

/* Leaves the line of a failed expectation in out[0]. */
#define EXPECT(...) ((__VA_ARGS__) ? 0 : atomicMax(a.out, __LINE__))

/* For a block of 8 x 10 threads, whose third warp is half full. */
KERNEL(check_warps)
{
    const unsigned rank = rank_in_block(), lane = rank % 32, base = rank - lane;
    EXPECT(__syncthreads_count(rank % 3 == 0) == 27);
    EXPECT(__syncthreads_or(rank == 79) && !__syncthreads_and(rank != 79));
    volatile __shared__ int flag;
    flag = 0;
    __syncthreads();
    if (rank == 79)
        flag = 1;
    while (rank == 0 && !flag)
        __nanosleep(10);
    const unsigned all = rank < 64 ? ~0u : 0xffffu, size = __popc(all);
    EXPECT(__shfl_sync(all, rank, 5) == base + 5);
    EXPECT(__shfl_sync(all, rank, 9, 8) == rank / 8 * 8 + 1);
    EXPECT(__shfl_up_sync(all, rank * 0.5, 3) == (lane >= 3 ? rank - 3 : rank) * 0.5);
    EXPECT(__shfl_down_sync(all, rank * 0.5f, 3, 16) == (lane % 16 < 13 ? rank + 3 : rank) * 0.5f);
    EXPECT(__shfl_xor_sync(all, (long long)rank << 33, 6) == (long long)(rank ^ 6) << 33);
    EXPECT(__ballot_sync(all, lane % 4 == 1) == (0x22222222 & all));
    EXPECT(__any_sync(all, lane == 15) && !__all_sync(all, lane != 15) && __uni_sync(all, 0));
    EXPECT(__match_any_sync(all, lane / 4) == 15u << lane / 4 * 4);
    int same;
    EXPECT(__match_all_sync(all, base, &same) == all && same);
    EXPECT(__match_all_sync(all, lane, &same) == 0 && !same);
    EXPECT(__reduce_add_sync(all, lane) == size * (size - 1) / 2);
    EXPECT(__reduce_min_sync(all, 3 - (int)lane) == 4 - (int)size);
    EXPECT(__reduce_or_sync(all, 1u << lane) == all);

    const unsigned odd = __ballot_sync(all, lane % 2);
    if (lane % 2)
        EXPECT(__shfl_sync(odd, rank, 3) == base + 3);
    else
        EXPECT(__ballot_sync(all & ~odd, 1) == (0x55555555 & all));
    __syncwarp(all);
    if (lane < 4) {
        unsigned active = __activemask();
        EXPECT(active >> lane & 1 && active < 16);
    }
}

/* The expected values are those of CUDA's documentation. `a.n` is 0, but not at compile time. */
KERNEL(check_intrinsics)
{
    const unsigned u = a.n;
    const float f = a.n, nan = NAN + f;
    EXPECT(fminf(nan, 2) == 2 && fminf(2, nan) == 2 && fmaxf(nan, -2) == -2 && max(f, nan) == 0);
    EXPECT(max(0.25f + f, 0.75f) == 0.75f && min(-1, u + 5) == 5 && abs(f - 1.5f) == 1.5f);
    EXPECT(roundf(f + 2.5f) == 3 && roundf(f - 0.49999997f) == 0 && rintf(f + 2.5f) == 2);
    EXPECT(__saturatef(nan) == 0 && __saturatef(f + 7) == 1 && sinpif(f + 3) == 0);
    EXPECT(isnan(nan) && isinf(1 / f) && !isfinite(-1 / f) && signbit(-f));
    EXPECT(__float2int_rn(f + 3e9f) == INT_MAX && __float2int_rd(f - 0.5f) == -1);
    EXPECT(__float2uint_rz(f - 4) == 0 && __float2int_rz(nan) == 0);
    EXPECT(__fadd_ru(f + 1, 1e-30f) == 1 + FLT_EPSILON && __fadd_rz(f + 1, -1e-30f) < 1);
    EXPECT(__int2float_rz(u + 16777219) == 16777218 && __int2float_rn(u + 16777219) == 16777220);
    EXPECT(__clz(u) == 32 && __ffs(u + 8) == 4 && __brev(u + 6) == 0x60000000);
    EXPECT(__byte_perm(u + 0x33221100, 0x77665544, 0x7140) == 0x77114400);
    EXPECT(__funnelshift_r(u + 0x89abcdef, 0x01234567, 40) == 0x6789abcd);
    EXPECT(__funnelshift_lc(u + 0x89abcdef, 0x01234567, 40) == 0x89abcdef);
    EXPECT(__dp4a(u + 0x01020304, 0xff010101, 1u) == 265 &&
           __dp4a((int)u - 1, 0x01010101, 0) == -4);
    EXPECT(__vaddus4(u + 0xf0100001, 0x20100001) == 0xff200002);
    EXPECT(__vcmpgtu2(u + 0x00050001, 0x00020003) == 0xffff0000);
    EXPECT(__vsadu4(u + 0x0a000300, 0x00040100) == 16 && __vimin3_u16x2(u + 9, 0x10004, 7) == 4);
    EXPECT(std::abs(std::pow(f + 2, 0.5) - M_SQRT2) < 1e-15 && sqrt(u + 16) == 4);
    EXPECT(fabsf(erfinvf(erff(f + 0.75f)) - 0.75f) < 1e-6f && CUDART_PI_F == (float)M_PI);
    EXPECT(fabsf(__powf(f + 0.3f, 2.4f) - 0.05560208f) < 2e-7f && __powf(f, 0.5f) == 0);
    EXPECT(__powf(f + 1, 2.2f) == 1 && isnan(__powf(f - 1, 2)) && isinf(__powf(1 / f, 2)));
#if JITSVC_CPU
    EXPECT(fabsf(__powf(f + 0x1.8p-140f, 0.25f) / 0x1p-35f - 1.1066819f) < 1e-5f);
    EXPECT(isnan(__powf(f / f, 2)) && isinf(__powf(f, -2)) && __powf(1 / f, -0.001f) == 0);
#endif
    cuComplex quotient = cuCdivf(make_cuComplex(f - 5, 10), make_cuComplex(3, 4));
    EXPECT(cuCabsf(cuCsubf(quotient, make_cuComplex(1, 2))) < 1e-6f);
    static_assert(alignof(float4) == 16 && alignof(uchar4) == 4 && sizeof(short3) == 6);
    static_assert(offsetof(job, n) == 16 && INFINITY > FLT_MAX && sizeof(std::uint64_t) == 8);

    unsigned *heap = (unsigned *)malloc(8);
    memset(heap, 1, 8);
    for (unsigned step : {1, 2})
        heap[1] += step;
    EXPECT(heap[1] == 0x01010104);
    free(heap);
}

/* Applies many exact intrinsics to three words, for comparing one back end with the other. */
KERNEL(apply_intrinsics)
{
    const unsigned *in = a.in + 3 * rank_in_grid(), x = in[0], y = in[1], z = in[2];
    const float f = __uint_as_float(x), g = (int)y / 4096.0f, h = (int)z / 1e6f;
    const auto bits = [](float v) { return isnan(v) ? ~0u : __float_as_uint(v + 0.0f); };
    const auto fold = [](unsigned long long v) { return (unsigned)(v ^ v >> 32); };
#define BOTH(name) name##2(x, y), name##4(x, y)
#define ROUNDED(wrap, name, ...)                                                                   \
    wrap(name##_rn(__VA_ARGS__)), wrap(name##_rz(__VA_ARGS__)), wrap(name##_ru(__VA_ARGS__)),      \
        wrap(name##_rd(__VA_ARGS__))
    /* clang-format off */
    const unsigned results[] = {
        BOTH(__vadd), BOTH(__vsub), BOTH(__vaddss), BOTH(__vsubus), BOTH(__vhaddu), BOTH(__vavgs),
        BOTH(__vavgu), BOTH(__vabsdiffs), BOTH(__vsads), BOTH(__vmins), BOTH(__vcmples),
        BOTH(__vsetgtu), __vabsss2(x), __vabs4(x), __vnegss4(x), __vimax3_s16x2(x, y, z),
        ROUNDED(fold, __float2int, f), ROUNDED(fold, __float2uint, f), ROUNDED(fold, __float2ll, f),
        ROUNDED(fold, __double2uint, f), ROUNDED(bits, __uint2float, x),
        ROUNDED(bits, __fmaf, f, g, h), ROUNDED(bits, __fdiv, g, h), ROUNDED(bits, __fsqrt, f),
        __byte_perm(x, y, z), __funnelshift_l(x, y, z), __funnelshift_rc(x, y, z % 64),
        __dp2a_hi(x, y, z), fold(__dp2a_lo((int)x, (int)y, (int)z)), fold(__mul24(x, y)),
        fold(__mulhi(x, y)), fold(__rhadd(x, y)), __sad(x, y, z), fold(__brevll(x * 77777ull)),
        __fns(x, y % 32, (int)(z % 9) - 4), bits(roundf(g)), bits(fminf(f, g)), bits(fmodf(g, h))};
    /* clang-format on */
    for (unsigned i = 0; i < sizeof results / sizeof *results; i++)
        a.out[rank_in_grid() * a.n + i] = results[i];
}
