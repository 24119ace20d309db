// Conversions, arithmetic with a stated rounding, bit operations, and loads and stores with cache hints.
#pragma once
#include <kpemu/bits.h>
#include <kpemu/math.h>
#include <kpemu/vectors.h>

namespace kpemu {

enum class Rounding { rn, rz, ru, rd };

// Saturates, and gives 0 for NaN.
template <class Integer>
KPEMU_INLINE Integer to_integer(double x, Rounding rounding) {
  constexpr bool is_signed = Integer(-1) < 0;
  constexpr Integer highest = Integer(~0ull >> (64 - 8 * sizeof(Integer) + is_signed)), lowest = Integer(~highest);
  x = rounding == Rounding::rn ? rint(x) : rounding == Rounding::rz ? trunc(x) : rounding == Rounding::ru ? ceil(x) : floor(x);
  return x != x ? 0 : x >= double(highest) ? highest : x <= double(lowest) ? lowest : Integer(x);
}

// `exact` has more precision than Real.
template <class Real, class Wider>
KPEMU_INLINE Real rounded(Wider exact, Rounding rounding) {
  const Real nearest = Real(exact);
  const bool wants_up = rounding == Rounding::ru || (rounding == Rounding::rz && exact < 0);
  if (rounding == Rounding::rn || !(wants_up ? nearest < exact : nearest > exact)) return nearest;
  return nextafter(nearest, Real(wants_up ? INFINITY : -INFINITY));
}

// Keeps a product from being contracted into a fused multiply-add.
template <class Real>
KPEMU_INLINE Real uncontracted(Real x) {
  __asm__("" : "+g"(x));
  return x;
}

}  // namespace kpemu

#define KPEMU_IN_EACH_ROUNDING(define, ...) \
  define(rn, __VA_ARGS__) define(rz, __VA_ARGS__) define(ru, __VA_ARGS__) define(rd, __VA_ARGS__)

#define KPEMU_INTEGER_CONVERSIONS(mode, real, Real, integer, Integer)                                                 \
  KPEMU_INLINE Integer __##real##2##integer##_##mode(Real x) { return kpemu::to_integer<Integer>(x, kpemu::Rounding::mode); } \
  KPEMU_INLINE Real __##integer##2##real##_##mode(Integer x) {                                                        \
    return kpemu::rounded<Real, long double>(x, kpemu::Rounding::mode);                                               \
  }

#define KPEMU_CONVERSIONS(mode, Real)                                 \
  KPEMU_INTEGER_CONVERSIONS(mode, Real, Real, int, int)               \
  KPEMU_INTEGER_CONVERSIONS(mode, Real, Real, uint, unsigned)         \
  KPEMU_INTEGER_CONVERSIONS(mode, Real, Real, ll, long long)          \
  KPEMU_INTEGER_CONVERSIONS(mode, Real, Real, ull, unsigned long long)

#define KPEMU_ROUNDED(mode, name, Real, Wider, exact, ...)                         \
  KPEMU_INLINE Real name##_##mode(__VA_ARGS__) {                                   \
    using W = Wider;                                                               \
    return kpemu::uncontracted(kpemu::rounded<Real, W>(exact, kpemu::Rounding::mode)); \
  }

#define KPEMU_ARITHMETIC(mode, prefix, Real, Wider)                            \
  KPEMU_ROUNDED(mode, prefix##add, Real, Wider, W(a) + b, Real a, Real b)      \
  KPEMU_ROUNDED(mode, prefix##sub, Real, Wider, W(a) - b, Real a, Real b)      \
  KPEMU_ROUNDED(mode, prefix##mul, Real, Wider, W(a) * b, Real a, Real b)      \
  KPEMU_ROUNDED(mode, prefix##div, Real, Wider, W(a) / b, Real a, Real b)      \
  KPEMU_ROUNDED(mode, prefix##rcp, Real, Wider, 1 / W(a), Real a)              \
  KPEMU_ROUNDED(mode, prefix##sqrt, Real, Wider, sqrt(W(a)), Real a)

KPEMU_IN_EACH_ROUNDING(KPEMU_CONVERSIONS, float)
KPEMU_IN_EACH_ROUNDING(KPEMU_CONVERSIONS, double)
KPEMU_IN_EACH_ROUNDING(KPEMU_ARITHMETIC, __f, float, double)
KPEMU_IN_EACH_ROUNDING(KPEMU_ARITHMETIC, __d, double, long double)
KPEMU_IN_EACH_ROUNDING(KPEMU_ROUNDED, __fmaf, float, double, W(a) * b + c, float a, float b, float c)
KPEMU_IN_EACH_ROUNDING(KPEMU_ROUNDED, __double2float, float, double, a, double a)

KPEMU_INLINE double __fma_rn(double a, double b, double c) { return fma(a, b, c); }
KPEMU_INLINE float __fmaf_ieee_rn(float a, float b, float c) { return fmaf(a, b, c); }
KPEMU_INLINE float __frsqrt_rn(float x) { return rsqrtf(x); }

KPEMU_INLINE int __float_as_int(float x) { return kpemu::bits_as<int>(x); }
KPEMU_INLINE unsigned __float_as_uint(float x) { return kpemu::bits_as<unsigned>(x); }
KPEMU_INLINE float __int_as_float(int x) { return kpemu::bits_as<float>(x); }
KPEMU_INLINE float __uint_as_float(unsigned x) { return kpemu::bits_as<float>(x); }
KPEMU_INLINE long long __double_as_longlong(double x) { return kpemu::bits_as<long long>(x); }
KPEMU_INLINE double __longlong_as_double(long long x) { return kpemu::bits_as<double>(x); }
KPEMU_INLINE int __double2hiint(double x) { return int(__double_as_longlong(x) >> 32); }
KPEMU_INLINE int __double2loint(double x) { return int(__double_as_longlong(x)); }
KPEMU_INLINE double __hiloint2double(int high, int low) { return __longlong_as_double(uint64_t(high) << 32 | unsigned(low)); }

KPEMU_INLINE int __popc(unsigned x) { return __builtin_popcount(x); }
KPEMU_INLINE int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
KPEMU_INLINE int __clz(int x) { return x ? __builtin_clz(x) : 32; }
KPEMU_INLINE int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
KPEMU_INLINE int __ffs(int x) { return __builtin_ffs(x); }
KPEMU_INLINE int __ffsll(long long x) { return __builtin_ffsll(x); }

KPEMU_INLINE unsigned long long __brevll(unsigned long long x) {
  unsigned long long reversed = 0;
  for (int bit = 0; bit < 64; ++bit) reversed = reversed << 1 | (x >> bit & 1);
  return reversed;
}
KPEMU_INLINE unsigned __brev(unsigned x) { return __brevll(x) >> 32; }

KPEMU_INLINE int __mulhi(int a, int b) { return int64_t{a} * b >> 32; }
KPEMU_INLINE unsigned __umulhi(unsigned a, unsigned b) { return uint64_t{a} * b >> 32; }
KPEMU_INLINE long long __mul64hi(long long a, long long b) { return __int128_t{a} * b >> 64; }
KPEMU_INLINE unsigned long long __umul64hi(unsigned long long a, unsigned long long b) { return __uint128_t{a} * b >> 64; }
KPEMU_INLINE int __mul24(int a, int b) { return (a << 8 >> 8) * (b << 8 >> 8); }
KPEMU_INLINE unsigned __umul24(unsigned a, unsigned b) { return (a & 0xFFFFFF) * (b & 0xFFFFFF); }
KPEMU_INLINE int __rhadd(int a, int b) { return (int64_t{a} + b + 1) >> 1; }
KPEMU_INLINE unsigned __uhadd(unsigned a, unsigned b) { return (uint64_t{a} + b) >> 1; }
KPEMU_INLINE unsigned __urhadd(unsigned a, unsigned b) { return (uint64_t{a} + b + 1) >> 1; }
KPEMU_INLINE unsigned __sad(int a, int b, unsigned c) { return unsigned(max(a, b)) - min(a, b) + c; }
KPEMU_INLINE unsigned __usad(unsigned a, unsigned b, unsigned c) { return max(a, b) - min(a, b) + c; }

KPEMU_INLINE unsigned __funnelshift_l(unsigned low, unsigned high, unsigned shift) {
  return (uint64_t{high} << 32 | low) << (shift & 31) >> 32;
}
KPEMU_INLINE unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
  return (uint64_t{high} << 32 | low) >> (shift & 31);
}
KPEMU_INLINE unsigned __funnelshift_lc(unsigned low, unsigned high, unsigned shift) {
  return shift < 32 ? __funnelshift_l(low, high, shift) : low;
}
KPEMU_INLINE unsigned __funnelshift_rc(unsigned low, unsigned high, unsigned shift) {
  return shift < 32 ? __funnelshift_r(low, high, shift) : high;
}

KPEMU_INLINE unsigned __byte_perm(unsigned low, unsigned high, unsigned selectors) {
  unsigned result = 0;
  for (int byte = 0; byte < 4; ++byte) {
    result |= unsigned((uint64_t{high} << 32 | low) >> 8 * (selectors >> 4 * byte & 7) & 0xFF) << 8 * byte;
  }
  return result;
}

KPEMU_INLINE int __dp4a(int a, int b, int sum) {
  for (int shift = 0; shift < 32; shift += 8) sum += int8_t(a >> shift) * int8_t(b >> shift);
  return sum;
}
KPEMU_INLINE unsigned __dp4a(unsigned a, unsigned b, unsigned sum) {
  for (int shift = 0; shift < 32; shift += 8) sum += uint8_t(a >> shift) * uint8_t(b >> shift);
  return sum;
}
KPEMU_INLINE int __dp4a(char4 a, char4 b, int sum) { return __dp4a(kpemu::bits_as<int>(a), kpemu::bits_as<int>(b), sum); }
KPEMU_INLINE unsigned __dp4a(uchar4 a, uchar4 b, unsigned sum) {
  return __dp4a(kpemu::bits_as<unsigned>(a), kpemu::bits_as<unsigned>(b), sum);
}

#define KPEMU_HINTED_LOAD(name) \
  template <class T>            \
  KPEMU_INLINE T name(const T* address) { return *address; }
#define KPEMU_HINTED_STORE(name) \
  template <class T>             \
  KPEMU_INLINE void name(T* address, kpemu::Converted<T> value) { *address = value; }

KPEMU_HINTED_LOAD(__ldg)
KPEMU_HINTED_LOAD(__ldca)
KPEMU_HINTED_LOAD(__ldcg)
KPEMU_HINTED_LOAD(__ldcs)
KPEMU_HINTED_LOAD(__ldlu)
KPEMU_HINTED_LOAD(__ldcv)
KPEMU_HINTED_STORE(__stwb)
KPEMU_HINTED_STORE(__stcg)
KPEMU_HINTED_STORE(__stcs)
KPEMU_HINTED_STORE(__stwt)

#define __builtin_assume(condition) ((void)0)

// Only PTX has a use for the result.
KPEMU_INLINE size_t __cvta_generic_to_shared(const void* address) { return reinterpret_cast<size_t>(address); }
KPEMU_INLINE size_t __cvta_generic_to_global(const void* address) { return reinterpret_cast<size_t>(address); }
