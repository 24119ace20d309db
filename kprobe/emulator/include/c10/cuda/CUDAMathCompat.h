#pragma once
#include <kpemu/math.h>

namespace c10::cuda::compat {
using ::abs, ::ceil, ::copysign, ::exp, ::floor, ::log, ::log1p, ::max, ::min, ::normcdf, ::pow, ::rsqrt, ::sincos,
    ::sqrt, ::tan, ::tanh;
}
