/* The std:: spellings of <cstdint>, <cstddef>, <cmath>, <cstdlib>, <cstring> and <cstdio>. */
#pragma once

namespace std
{
using ::int8_t, ::int16_t, ::int32_t, ::int64_t, ::uint8_t, ::uint16_t, ::uint32_t, ::uint64_t;
using ::intptr_t, ::uintptr_t, ::intmax_t, ::uintmax_t, ::size_t, ::ptrdiff_t;

using ::abs, ::labs, ::llabs, ::malloc, ::free, ::memcpy, ::memset, ::printf;

using ::acos, ::asin, ::atan, ::atan2, ::cos, ::sin, ::tan, ::cosf, ::sinf, ::tanf, ::atan2f;
using ::acosh, ::asinh, ::atanh, ::cosh, ::sinh, ::tanh, ::erf, ::erfc, ::lgamma, ::tgamma;
using ::cbrt, ::hypot, ::pow, ::sqrt, ::powf, ::sqrtf, ::fabs, ::fabsf, ::fdim, ::fma, ::fmaf;
using ::ceil, ::floor, ::nearbyint, ::rint, ::round, ::trunc, ::ceilf, ::floorf, ::roundf;
using ::copysign, ::frexp, ::ilogb, ::ldexp, ::logb, ::modf, ::nextafter, ::scalbn;
using ::exp, ::exp2, ::expm1, ::log, ::log10, ::log1p, ::log2, ::expf, ::logf;
using ::fmax, ::fmin, ::fmod, ::remainder, ::remquo, ::fmaxf, ::fminf, ::fmodf;
using ::isfinite, ::isinf, ::isnan, ::signbit, ::llrint, ::llround, ::lrint, ::lround;
} // namespace std
