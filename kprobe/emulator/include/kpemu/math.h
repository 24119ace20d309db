// The mathematical functions that CUDA adds to C's. Fast intrinsics are computed exactly.
#pragma once
#include <kpemu/abi.h>
#include <math.h>
#include <stdlib.h>

// Mixed arguments convert as in arithmetic.
#define KPEMU_INTEGER_MIN_MAX(R, A, B)                                    \
  KPEMU_INLINE constexpr R min(A a, B b) { return R(a) < R(b) ? a : b; }  \
  KPEMU_INLINE constexpr R max(A a, B b) { return R(a) > R(b) ? a : b; }

#define KPEMU_INTEGER_MIN_MAX_FOR(Signed, Unsigned)    \
  KPEMU_INTEGER_MIN_MAX(Signed, Signed, Signed)        \
  KPEMU_INTEGER_MIN_MAX(Unsigned, Unsigned, Unsigned)  \
  KPEMU_INTEGER_MIN_MAX(Unsigned, Signed, Unsigned)    \
  KPEMU_INTEGER_MIN_MAX(Unsigned, Unsigned, Signed)

// A NaN loses against a number.
#define KPEMU_FLOAT_MIN_MAX(R, A, B)                                           \
  KPEMU_INLINE R min(A a, B b) { return R(a) < R(b) || b != b ? R(a) : R(b); } \
  KPEMU_INLINE R max(A a, B b) { return R(a) > R(b) || b != b ? R(a) : R(b); }

namespace kpemu {
using Long = long;
using ULong = unsigned long;
using LongLong = long long;
using ULongLong = unsigned long long;
}  // namespace kpemu

KPEMU_INTEGER_MIN_MAX_FOR(int, unsigned)
KPEMU_INTEGER_MIN_MAX_FOR(kpemu::Long, kpemu::ULong)
KPEMU_INTEGER_MIN_MAX_FOR(kpemu::LongLong, kpemu::ULongLong)
KPEMU_FLOAT_MIN_MAX(float, float, float)
KPEMU_FLOAT_MIN_MAX(double, double, double)
KPEMU_FLOAT_MIN_MAX(double, float, double)
KPEMU_FLOAT_MIN_MAX(double, double, float)

KPEMU_INLINE unsigned umin(unsigned a, unsigned b) { return min(a, b); }
KPEMU_INLINE unsigned umax(unsigned a, unsigned b) { return max(a, b); }
KPEMU_INLINE long long llmin(long long a, long long b) { return min(a, b); }
KPEMU_INLINE long long llmax(long long a, long long b) { return max(a, b); }
KPEMU_INLINE unsigned long long ullmin(unsigned long long a, unsigned long long b) { return min(a, b); }
KPEMU_INLINE unsigned long long ullmax(unsigned long long a, unsigned long long b) { return max(a, b); }

namespace kpemu {

// Newton's method on the logarithm of erfc, which is concave, so it converges from the right of the root.
inline double inverse_erfc(double y) {
  if (!(y > 0 && y < 2)) return y == 0 ? INFINITY : y == 2 ? -INFINITY : NAN;
  if (y > 1) return -inverse_erfc(2 - y);
  double x = sqrt(-log(y));
  for (int step = 0; step < 12; ++step) x += (log(erfc(x)) - log(y)) * erfc(x) * exp(x * x) / M_2_SQRTPI;
  return x;
}

inline double inverse_erf(double y) {
  return fabs(y) < 1e-4 ? y / M_2_SQRTPI * (1 + M_PI / 12 * y * y) : copysign(inverse_erfc(1 - fabs(y)), y);
}

// Past 25, exp(x * x) nears overflow and the asymptotic series is accurate.
inline double scaled_erfc(double x) {
  const double s = 0.5 / (x * x);
  return x < 25 ? exp(x * x) * erfc(x) : M_2_SQRTPI / (2 * x) * (1 - s * (1 - 3 * s * (1 - 5 * s * (1 - 7 * s))));
}

}  // namespace kpemu

// For double, for float, and as C++'s overload for float.
#define KPEMU_REAL_FUNCTION(name, result)                  \
  KPEMU_INLINE double name(double x) { return result; }    \
  KPEMU_INLINE float name##f(float x) { return name(double(x)); } \
  KPEMU_REAL_OVERLOAD(name)
#define KPEMU_REAL_OVERLOAD(name) KPEMU_INLINE float name(float x) { return name##f(x); }

// C23 took some of these over.
#if __GLIBC__ * 100 + __GLIBC_MINOR__ >= 242
KPEMU_REAL_OVERLOAD(rsqrt)
#else
KPEMU_REAL_FUNCTION(rsqrt, 1 / sqrt(x))
#endif
#if __GLIBC__ * 100 + __GLIBC_MINOR__ >= 241
KPEMU_REAL_OVERLOAD(sinpi)
KPEMU_REAL_OVERLOAD(cospi)
#else
KPEMU_REAL_FUNCTION(sinpi, x == trunc(x) ? 0 * x : sin(M_PI * remainder(x, 2)))
KPEMU_REAL_FUNCTION(cospi, sinpi(0.5 - fabs(remainder(x, 2))))
#endif
KPEMU_REAL_FUNCTION(rcbrt, 1 / cbrt(x))
KPEMU_REAL_FUNCTION(erfinv, kpemu::inverse_erf(x))
KPEMU_REAL_FUNCTION(erfcinv, kpemu::inverse_erfc(x))
KPEMU_REAL_FUNCTION(erfcx, kpemu::scaled_erfc(x))
KPEMU_REAL_FUNCTION(normcdf, erfc(-x * M_SQRT1_2) / 2)
KPEMU_REAL_FUNCTION(normcdfinv, -M_SQRT2 * kpemu::inverse_erfc(2 * x))
KPEMU_REAL_OVERLOAD(exp10)

KPEMU_INLINE void sincos(float x, float* sine, float* cosine) { *sine = sinf(x), *cosine = cosf(x); }
KPEMU_INLINE void sincospi(double x, double* sine, double* cosine) { *sine = sinpi(x), *cosine = cospi(x); }
KPEMU_INLINE void sincospif(float x, float* sine, float* cosine) { *sine = sinpif(x), *cosine = cospif(x); }
KPEMU_INLINE double rhypot(double a, double b) { return 1 / hypot(a, b); }
KPEMU_INLINE float rhypotf(float a, float b) { return rhypot(a, b); }
KPEMU_INLINE double norm3d(double a, double b, double c) { return hypot(hypot(a, b), c); }
KPEMU_INLINE float norm3df(float a, float b, float c) { return norm3d(a, b, c); }
KPEMU_INLINE double rnorm3d(double a, double b, double c) { return 1 / norm3d(a, b, c); }
KPEMU_INLINE float rnorm3df(float a, float b, float c) { return rnorm3d(a, b, c); }
KPEMU_INLINE double norm4d(double a, double b, double c, double d) { return hypot(hypot(a, b), hypot(c, d)); }
KPEMU_INLINE float norm4df(float a, float b, float c, float d) { return norm4d(a, b, c, d); }
KPEMU_INLINE double rnorm4d(double a, double b, double c, double d) { return 1 / norm4d(a, b, c, d); }
KPEMU_INLINE float rnorm4df(float a, float b, float c, float d) { return rnorm4d(a, b, c, d); }
KPEMU_INLINE float fdividef(float a, float b) { return a / b; }

namespace kpemu {

// The hardware computes 2^(y * log2(x)), so a negative base gives NaN whatever the exponent.
KPEMU_INLINE float fast_power(float x, float y) { return x < 0 ? NAN : powf(x, y); }

}  // namespace kpemu

// Macros, because the C library declares these names for itself.
#define __expf expf
#define __exp10f exp10f
#define __logf logf
#define __log2f log2f
#define __log10f log10f
#define __sinf sinf
#define __cosf cosf
#define __tanf tanf
#define __tanhf tanhf
#define __sincosf sincosf
#define __powf kpemu::fast_power

KPEMU_INLINE float __fdividef(float a, float b) { return fabsf(b) > 0x1p126f ? a * copysignf(0, b) : a / b; }
KPEMU_INLINE float __saturatef(float x) { return x > 0 ? min(x, 1.0f) : 0; }
