// The 16-bit floating-point formats. They compute in double, which is exact enough to round only once.
#pragma once
#include <cuda_runtime.h>
#include <kpemu/atomics.h>
#include <kpemu/intrinsics.h>

#include <limits>
#include <type_traits>

namespace kpemu {

template <int kDigits>
struct SmallFormat {
  static constexpr int kFractionBits = kDigits - 1, kBias = (1 << (14 - kFractionBits)) - 1;
  static constexpr unsigned kInfinity = 0x7FFF >> kFractionBits << kFractionBits, kNan = 0x7FFF;

  static KPEMU_INLINE float decode(unsigned short bits) {
    const unsigned sign = (bits & 0x8000u) << 16, magnitude = bits & 0x7FFFu;
    if (kBias == 127) return bits_as<float>(unsigned{bits} << 16);
    const unsigned shifted = magnitude << (23 - kFractionBits);
    if (magnitude >= kInfinity) return bits_as<float>(sign | 0x7F800000 | shifted);
    return bits_as<float>(sign | shifted) * bits_as<float>(unsigned{254 - kBias} << 23);
  }

  static inline unsigned short encode(double x, Rounding rounding = Rounding::rn) {
    if (x != x) return kNan;
    const uint64_t bits = bits_as<uint64_t>(x);
    const unsigned sign = bits >> 63 << 15;
    const int exponent = int(bits >> 52 & 0x7FF) - 1023 + kBias;
    const bool away = rounding == (sign ? Rounding::rd : Rounding::ru);
    if (exponent > 2 * kBias) return sign | (kInfinity - !(rounding == Rounding::rn || away || __builtin_isinf(x)));
    if (x == 0) return sign;
    // Subnormals lose further digits. A carry out of the fraction raises the exponent, as it should.
    const int dropped = min(52 - kFractionBits + max(1 - exponent, 0), 63);
    const uint64_t digits = (bits << 12 >> 12) | uint64_t{1} << 52, unit = uint64_t{1} << dropped;
    const uint64_t bias = rounding == Rounding::rn ? unit / 2 - 1 + (digits >> dropped & 1) : away ? unit - 1 : 0;
    return sign | ((max(exponent - 1, 0) << kFractionBits) + ((digits + bias) >> dropped));
  }
};

// PyTorch's type of the same format. Under nvcc it is PyTorch that declares these conversions.
// The limits of any other type must not be touched: its header may specialise them only later.
template <class T, int kDigits, class = decltype(T::from_bits())>
constexpr bool is_torch_twin = std::numeric_limits<T>::digits == kDigits;
template <class T, int kDigits>
using IfTorchTwin = std::enable_if_t<is_torch_twin<T, kDigits>>;

}  // namespace kpemu
