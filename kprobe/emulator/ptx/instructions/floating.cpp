// Floating-point arithmetic, at every width. An operation is written once, for any type that it is computed in.
// Those that a GPU approximates are computed as well as the C library does.
#include "decoder.h"

namespace kpemu::ptx {
namespace {

enum Widths : unsigned { kSingle = 1, kDouble = 2, kHalves = 4, kAll = 7, kHalvesNeedDoubles = 8 };

template <class T, size_t>
using Each = T;

template <class Operation, class T, size_t... kIndices>
struct Plain {
  T operator()(Each<T, kIndices>... a) const { return Operation{}(a...); }
};

template <class Operation, size_t... kIndices>
struct Flushing {
  float operator()(Each<float, kIndices>... a) const { return flush_subnormal(Operation{}(flush_subnormal(a)...)); }
};

// On both halves of a word, also where only the lower one is meant.
template <class Operation, class Format, class Wide, size_t... kIndices>
struct Packed {
  static KPEMU_INLINE uint32_t half(Each<uint32_t, kIndices>... a) {
    const Wide exact = Operation{}(Wide(Format::decode(a))...);
    if constexpr (std::is_same_v<Wide, double>) return Format::encode(round_to_odd(exact));
    else return Format::encode(exact);
  }
  KPEMU_INLINE uint32_t operator()(Each<uint32_t, kIndices>... a) const { return half(a...) | half((a >> 16)...) << 16; }
};

template <unsigned kWidths, class Operation, size_t... kIndices>
void emit(Decoder& d, Value result, const Value* sources, bool flushes, Rounding rounding, std::index_sequence<kIndices...>) {
  using Wide = std::conditional_t<kWidths & kHalvesNeedDoubles, double, float>;
  const Type type = d.type();
  const auto single = [&](Value result, std::initializer_list<Value> sources) {
    d.round(flushes ? d.compute(Flushing<Operation, kIndices...>{}, result, sources) : d.compute(Plain<Operation, float, kIndices...>{}, result, sources), rounding);
  };
  if (type == Type::f32 || type == Type::f32x2) {
    single(result, {sources[kIndices]...});
    if (type == Type::f32x2) single(d.of_row(result.high), {d.of_row(sources[kIndices].high)...});
    return;
  }
  if constexpr (kWidths & kDouble) {
    if (type == Type::f64) return d.round(d.compute(Plain<Operation, double, kIndices...>{}, result, {sources[kIndices]...}), rounding);
  }
  if constexpr (kWidths & kHalves) {
    if (type == Type::f16 || type == Type::f16x2) return void(d.compute(Packed<Operation, Half, Wide, kIndices...>{}, result, {sources[kIndices]...}));
    if (type == Type::bf16 || type == Type::bf16x2) return void(d.compute(Packed<Operation, BFloat, Wide, kIndices...>{}, result, {sources[kIndices]...}));
  }
  d.refuse();
}

struct Saturate {
  template <class T>
  T operator()(T a) const { return a > 0 ? (a < 1 ? a : T(1)) : T(0); }
};

struct Rectify {
  template <class T>
  T operator()(T a) const { return a <= 0 ? T(0) : a; }
};

template <bool kIsMax, bool kKeepsNan>
struct Extreme {
  template <class T>
  KPEMU_INLINE T operator()(T a, T b) const {
    using Bits = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;
    const Bits x = __builtin_bit_cast(Bits, a), y = __builtin_bit_cast(Bits, b);
    // Of the two zeros, the negative one is the less.
    const T of_equals = __builtin_bit_cast(T, kIsMax ? x & y : x | y), of_numbers = a == b ? of_equals : (a < b) == kIsMax ? b : a;
    return a != a ? (kKeepsNan ? a : b) : b != b ? (kKeepsNan ? b : a) : of_numbers;
  }
};

Value without_subnormal_halves(Decoder& d, Value value, Value result) {
  d.compute([](uint32_t a) { return a & ((a & 0x7C00 ? 0xFFFF : 0x8000) | (a & 0x7C000000 ? 0xFFFF0000 : 0x80000000)); }, result, {value});
  return result;
}

template <size_t kArity, unsigned kWidths, class Operation>
void arithmetic(Decoder& d, Operation) {
  if (d.type_count() != 1 || d.operand_count() != kArity + 1) d.refuse();
  d.ignore({"approx", "full"});
  const bool flushes = d.take("ftz"), flushes_halves = flushes && (d.type() == Type::f16 || d.type() == Type::f16x2);
  const Value result = d.value(0);
  Value sources[kArity];
  for (size_t index = 0; index < kArity; ++index) {
    sources[index] = d.value(index + 1, d.type());
    if (flushes_halves) sources[index] = without_subnormal_halves(d, sources[index], d.temporary());
  }
  emit<kWidths, Operation>(d, result, sources, flushes, d.take_rounding(), std::make_index_sequence<kArity>());
  if (flushes_halves) without_subnormal_halves(d, result, result);
  if (d.take("sat")) emit<kAll, Saturate>(d, result, &result, false, Rounding::nearest, std::index_sequence<0>());
  if (d.take("relu")) emit<kAll, Rectify>(d, result, &result, false, Rounding::nearest, std::index_sequence<0>());
}

template <bool kIsMax, bool kKeepsNan>
void extreme_of_all(Decoder& d) {
  if (d.operand_count() == 3) return arithmetic<2, kAll>(d, Extreme<kIsMax, kKeepsNan>{});
  const bool flushes = d.take("ftz");
  const Value first[] = {d.value(1, d.type()), d.value(2, d.type())}, second[] = {d.temporary(), d.value(3, d.type())};
  emit<kAll, Extreme<kIsMax, kKeepsNan>>(d, second[0], first, flushes, Rounding::nearest, std::index_sequence<0, 1>());
  emit<kAll, Extreme<kIsMax, kKeepsNan>>(d, d.value(0), second, flushes, Rounding::nearest, std::index_sequence<0, 1>());
}

template <bool kIsMax>
void decode_extreme(Decoder& d) { d.take("NaN") ? extreme_of_all<kIsMax, true>(d) : extreme_of_all<kIsMax, false>(d); }

void decode_fma(Decoder& d) { arithmetic<3, kAll | kHalvesNeedDoubles>(d, [](auto a, auto b, auto c) { return std::fma(a, b, c); }); }

// `div.approx` multiplies by a reciprocal, which is zero for the largest divisors.
void decode_div(Decoder& d) {
  if (d.take("approx")) return arithmetic<2, kSingle>(d, [](float a, float b) { return std::fabs(b) > 0x1p126f ? a * std::copysign(0.0f, b) : a / b; });
  arithmetic<2, kSingle | kDouble>(d, [](auto a, auto b) { return a / b; });
}

// Only among halves is this arithmetic, which gives every NaN the same bits.
template <bool kNegates>
void decode_sign(Decoder& d) {
  const Type type = d.type();
  if (type != Type::f32 && type != Type::f64) return arithmetic<1, kHalves>(d, [](auto a) { return kNegates ? -a : std::fabs(a); });
  Value source = d.value(1, type);
  if (d.take("ftz")) source = d.computed([](float a) { return flush_subnormal(a); }, {source});
  const Value signs = d.constant(type == Type::f64 ? uint64_t{1} << 63 : 0x80000000);
  with_word_type(d, type, [&]<class T>() { d.compute([](T a, T signs) { return kNegates ? a ^ signs : a & ~signs; }, d.value(0), {source, signs}); });
}

void decode_copysign(Decoder& d) {
  if (d.type() == Type::f64) d.define([](double sign, double a) { return std::copysign(a, sign); });
  else d.define([](float sign, float a) { return std::copysign(a, sign); });
}

void decode_test(Decoder& d) {
  constexpr uint32_t kNan = 1 << FP_NAN, kInfinite = 1 << FP_INFINITE, kSubnormal = 1 << FP_SUBNORMAL, kNormal = 1 << FP_NORMAL | 1 << FP_ZERO;
  constexpr uint32_t kClasses[] = {0, kNormal | kSubnormal, kInfinite, ~kNan, kNan, kNormal, kSubnormal};
  const Value classes = d.constant(kClasses[1 + d.take_one_of({"finite", "infinite", "number", "notanumber", "normal", "subnormal"})]);
  if (d.type() == Type::f64) d.define([](double a, uint32_t classes) { return predicate(classes >> std::fpclassify(a) & 1); }, {classes});
  else d.define([](float a, uint32_t classes) { return predicate(classes >> std::fpclassify(a) & 1); }, {classes});
}

#define KPEMU_PTX_ARITHMETIC(name, arity, widths, ...) {name, Domain::floating, [](Decoder& d) { arithmetic<arity, widths>(d, __VA_ARGS__); }}

const Definitions kDefinitions{
    KPEMU_PTX_ARITHMETIC("add", 2, kAll, [](auto a, auto b) { return a + b; }),
    KPEMU_PTX_ARITHMETIC("sub", 2, kAll, [](auto a, auto b) { return a - b; }),
    KPEMU_PTX_ARITHMETIC("mul", 2, kAll, [](auto a, auto b) { return a * b; }),
    KPEMU_PTX_ARITHMETIC("rcp", 1, kSingle | kDouble, [](auto a) { return 1 / a; }),
    KPEMU_PTX_ARITHMETIC("sqrt", 1, kSingle | kDouble, [](auto a) { return std::sqrt(a); }),
    KPEMU_PTX_ARITHMETIC("rsqrt", 1, kSingle | kDouble, [](auto a) { return 1 / std::sqrt(double(a)); }),
    KPEMU_PTX_ARITHMETIC("sin", 1, kSingle, [](float a) { return std::sin(a); }),
    KPEMU_PTX_ARITHMETIC("cos", 1, kSingle, [](float a) { return std::cos(a); }),
    KPEMU_PTX_ARITHMETIC("lg2", 1, kSingle, [](float a) { return std::log2(a); }),
    KPEMU_PTX_ARITHMETIC("ex2", 1, kSingle | kHalves, [](float a) { return std::exp2(a); }),
    KPEMU_PTX_ARITHMETIC("tanh", 1, kSingle | kHalves, [](float a) { return std::tanh(a); }),
    {"fma", Domain::floating, &decode_fma},
    {"mad", Domain::floating, &decode_fma},
    {"div", Domain::floating, &decode_div},
    {"min", Domain::floating, &decode_extreme<false>},
    {"max", Domain::floating, &decode_extreme<true>},
    {"abs", Domain::floating, &decode_sign<false>},
    {"neg", Domain::floating, &decode_sign<true>},
    {"copysign", Domain::floating, &decode_copysign},
    {"testp", Domain::floating, &decode_test},
};

}  // namespace
}  // namespace kpemu::ptx
