/* What the prelude offers on both back ends. A test compiles each name with both compilers. */
#include "backend/common.h"
#include "base/text.h"

#include <string.h>

#define REAL(name) " " name " " name "f"
#define VECTORS(type) " make_" type "1 make_" type "2 make_" type "3 make_" type "4"
#define ATOMIC(name) " atomic" name " atomic" name "_block atomic" name "_system"
#define ROUNDED(name) " __" name "_rn __" name "_rz __" name "_ru __" name "_rd"
#define PACKED(name) " __v" name "2 __v" name "4"
#define PACKED_BOTH(name) PACKED(name "s") PACKED(name "u")

/* clang-format off */
const char builtin_names[] =
    " abs labs llabs min max umin umax llmin llmax ullmin ullmax isfinite isinf isnan signbit"
    " malloc free memcpy memset printf clock clock64 fdividef"
    REAL("acos") REAL("acosh") REAL("asin") REAL("asinh") REAL("atan") REAL("atan2") REAL("atanh")
    REAL("cbrt") REAL("ceil") REAL("copysign") REAL("cos") REAL("cosh") REAL("cospi") REAL("erf")
    REAL("erfc") REAL("erfcinv") REAL("erfinv") REAL("exp") REAL("exp10") REAL("exp2") REAL("expm1")
    REAL("fabs") REAL("fdim") REAL("floor") REAL("fma") REAL("fmax") REAL("fmin") REAL("fmod")
    REAL("frexp") REAL("hypot") REAL("ilogb") REAL("j0") REAL("j1") REAL("jn") REAL("ldexp")
    REAL("lgamma") REAL("llrint") REAL("llround") REAL("log") REAL("log10") REAL("log1p")
    REAL("log2") REAL("logb") REAL("lrint") REAL("lround") REAL("modf") REAL("nan")
    REAL("nearbyint") REAL("nextafter") REAL("norm3d") REAL("norm4d") REAL("normcdf")
    REAL("normcdfinv") REAL("pow") REAL("rcbrt") REAL("remainder") REAL("remquo") REAL("rhypot")
    REAL("rint") REAL("rnorm3d") REAL("rnorm4d") REAL("round") REAL("rsqrt") REAL("scalbn")
    REAL("sin") REAL("sincos") REAL("sincospi") REAL("sinh") REAL("sinpi") REAL("sqrt") REAL("tan")
    REAL("tanh") REAL("tgamma") REAL("trunc") REAL("y0") REAL("y1") REAL("yn")

    VECTORS("char") VECTORS("uchar") VECTORS("short") VECTORS("ushort") VECTORS("int")
    VECTORS("uint") VECTORS("long") VECTORS("ulong") VECTORS("longlong") VECTORS("ulonglong")
    VECTORS("float") VECTORS("double")

    " make_cuComplex make_cuFloatComplex make_cuDoubleComplex cuComplexFloatToDouble"
    " cuComplexDoubleToFloat"
    REAL("cuCreal") REAL("cuCimag") REAL("cuCabs") REAL("cuConj") REAL("cuCadd") REAL("cuCsub")
    REAL("cuCmul") REAL("cuCdiv") REAL("cuCfma")

    ATOMIC("Add") ATOMIC("Sub") ATOMIC("And") ATOMIC("Or") ATOMIC("Xor") ATOMIC("Exch")
    ATOMIC("Min") ATOMIC("Max") ATOMIC("Inc") ATOMIC("Dec") ATOMIC("CAS")

    " __syncthreads __syncthreads_and __syncthreads_count __syncthreads_or __syncwarp __activemask"
    " __threadfence __threadfence_block __threadfence_system __nanosleep __trap"
    " __shfl_sync __shfl_up_sync __shfl_down_sync __shfl_xor_sync __ballot_sync __any_sync"
    " __all_sync __uni_sync __match_any_sync __match_all_sync"

    " __saturatef __fdividef __expf __exp10f __logf __log2f __log10f __powf __sinf __cosf __tanf"
    " __sincosf __frsqrt_rn __dadd_rn __dsub_rn __dmul_rn __ddiv_rn __drcp_rn __dsqrt_rn __fma_rn"
    ROUNDED("fadd") ROUNDED("fsub") ROUNDED("fmul") ROUNDED("fdiv") ROUNDED("frcp") ROUNDED("fsqrt")
    ROUNDED("fmaf") ROUNDED("float2int") ROUNDED("float2uint") ROUNDED("float2ll")
    ROUNDED("float2ull") ROUNDED("double2int") ROUNDED("double2uint") ROUNDED("double2ll")
    ROUNDED("double2ull") ROUNDED("double2float") ROUNDED("int2float") ROUNDED("uint2float")
    ROUNDED("ll2float") ROUNDED("ull2float") ROUNDED("ll2double") ROUNDED("ull2double")
    " __int2double_rn __uint2double_rn __float_as_int __float_as_uint __int_as_float"
    " __uint_as_float __double_as_longlong __longlong_as_double __double2hiint __double2loint"
    " __hiloint2double"

    " __popc __popcll __clz __clzll __ffs __ffsll __brev __brevll __byte_perm __fns __mul24"
    " __umul24 __mulhi __umulhi __mul64hi __umul64hi __hadd __rhadd __uhadd __urhadd __sad __usad"
    " __funnelshift_l __funnelshift_lc __funnelshift_r __funnelshift_rc __dp4a __dp2a_lo __dp2a_hi"
    " __ldg __ldca __ldcg __ldcs __ldcv __ldlu __stcg __stcs __stwb __stwt"

    PACKED("add") PACKED("sub") PACKED("addus") PACKED("subus") PACKED("addss") PACKED("subss")
    PACKED("haddu") PACKED("neg") PACKED("negss") PACKED("abs") PACKED("absss") PACKED("cmpeq")
    PACKED("cmpne") PACKED("seteq") PACKED("setne") PACKED_BOTH("avg") PACKED_BOTH("absdiff")
    PACKED_BOTH("sad") PACKED_BOTH("min") PACKED_BOTH("max") PACKED_BOTH("cmplt")
    PACKED_BOTH("cmple") PACKED_BOTH("cmpgt") PACKED_BOTH("cmpge") PACKED_BOTH("setlt")
    PACKED_BOTH("setle") PACKED_BOTH("setgt") PACKED_BOTH("setge")
    " ";
/* clang-format on */

static const char supplied_headers[] =
    " assert.h float.h inttypes.h limits.h math.h stdbool.h stddef.h stdint.h stdio.h stdlib.h"
    " string.h time.h ctime memory.h stdalign.h sys/types.h device_types.h driver_types.h"
    " cassert cfloat cinttypes climits cmath cstddef cstdint cstdio cstdlib cstring"
    " initializer_list new builtin_types.h cuComplex.h cuda.h cuda_runtime.h cuda_runtime_api.h"
    " device_atomic_functions.h device_functions.h device_launch_parameters.h host_defines.h"
    " math_constants.h math_functions.h vector_functions.h vector_types.h ";

bool toolchain_is_builtin(const char *name)
{
    return word_listed(builtin_names, name, strlen(name));
}

bool toolchain_supplies_header(const char *name)
{
    return word_listed(supplied_headers, name, strlen(name));
}

static bool names_header(const char *text, const char *name)
{
    for (const char *at = text; (at = strstr(at, name)); at++)
        if (at > text && strchr("<\"", at[-1]))
            return true;
    return false;
}

/* CUDA 12.4's <cuda/std/limits> has a "climits" of its own, which an empty one must not hide
 * without need. */
source_file *unit_includes(const unit_source *unit, arena *memory, size_t *count)
{
    source_file *files = NULL;
    *count = 0;
    for (size_t i = 0; i < embedded_file_count; i++)
        *PUSH(memory, files, *count) = embedded_files[i];
    for (size_t i = 0; i < unit->header_count; i++)
        *PUSH(memory, files, *count) = unit->headers[i];
    for (char *rest = arena_string(memory, supplied_headers), *name; (name = strsep(&rest, " "));) {
        bool named = *name && names_header(unit->main.text, name);
        for (size_t i = 0; *name && i < unit->header_count && !named; i++)
            named = names_header(unit->headers[i].text, name);
        if (named)
            *PUSH(memory, files, *count) = (source_file){name, ""};
    }
    return files;
}
