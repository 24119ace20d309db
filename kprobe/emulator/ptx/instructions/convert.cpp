// Conversions. Most go in steps, by way of a float or of a wide integer.
#include "decoder.h"

namespace kpemu::ptx {
namespace {

template <class Visit>
void with_format(Decoder& d, Type type, Visit visit) {
  switch (type) {
    case Type::f16: case Type::f16x2: return visit.template operator()<Half>();
    case Type::bf16: case Type::bf16x2: return visit.template operator()<BFloat>();
    case Type::e4m3x2: return visit.template operator()<E4M3>();
    case Type::e5m2x2: return visit.template operator()<E5M2>();
    case Type::e3m2x2: return visit.template operator()<E3M2>();
    case Type::e2m3x2: return visit.template operator()<E2M3>();
    case Type::e2m1x2: return visit.template operator()<E2M1>();
    default: d.refuse();
  }
}

bool is_pair(Type type) { return kTypes[unsigned(type)].name.ends_with("x2"); }

// The power of two that is next below or above.
uint32_t exponent_only(float value, bool rounds_up, bool saturates) {
  const uint32_t magnitude = as_bits(value) & 0x7FFFFFFF, exponent = magnitude >> 23;
  if (value != value) return 0xFF;
  const bool is_exact = exponent ? magnitude << 9 == 0 : magnitude <= 1 << 22;
  return std::min<uint32_t>(exponent + (rounds_up && !is_exact), saturates ? 0xFE : 0xFF);
}

class Conversion {
 public:
  explicit Conversion(Decoder& d)
      : d(d), to_(d.type(0)), from_(d.type(1)), to_integral_(d.take_one_of({"rni", "rzi", "rmi", "rpi"})), ties_away_(d.take("rna")),
        rounding_(d.take_rounding()), flushes_(d.take("ftz")), saturates_(d.take("sat")), rectifies_(d.take("relu")),
        stays_finite_(d.take("satfinite")) {}

  void emit() {
    const Value result = d.value(0), source = d.value(1, from_);
    if (is_pair(to_)) return to_pair(result);
    if (!is_floating(from_)) is_floating(to_) ? integer_to_float(result, source) : between_integers(result, source);
    else is_floating(to_) ? between_floats(result, source) : float_to_integer(result, source);
    if (bits_of(to_) < 64) d.extend_into_register(d.operand(0), is_signed(to_));
  }

 private:
  // To 32 bits, from a type that has no more.
  void extend(Value result, Value value, Type type) {
    const auto emit = [&]<class T>() { d.compute([](T a) -> uint32_t { return a; }, result, {value}); };
    if (bits_of(type) == 8) return is_signed(type) ? emit.operator()<int8_t>() : emit.operator()<uint8_t>();
    if (bits_of(type) == 16) return is_signed(type) ? emit.operator()<int16_t>() : emit.operator()<uint16_t>();
    d.copy(result.low, value.low);
  }

  Value at_least_a_word(Value value) {
    if (bits_of(from_) >= 32) return value;
    const Value word = d.temporary();
    return extend(word, value, from_), word;
  }

  template <class Visit>
  static void with_wide_integer(Type type, Visit visit) {
    if (bits_of(type) == 64) return is_signed(type) ? visit.template operator()<int64_t>() : visit.template operator()<uint64_t>();
    is_signed(type) ? visit.template operator()<int32_t>() : visit.template operator()<uint32_t>();
  }

  Value least() const { return d.constant(is_signed(to_) ? ~uint64_t{0} << (bits_of(to_) - 1) : 0); }
  Value most() const { return d.constant(~uint64_t{0} >> (64 - bits_of(to_) + is_signed(to_))); }

  void between_integers(Value result, Value source) {
    if (saturates_) {
      with_wide_integer(from_, [&]<class T>() {
        source = d.computed([](T a, int64_t least, uint64_t most) -> uint64_t { return std::clamp<__int128>(a, least, std::max<__int128>(least, most)); },
                            {at_least_a_word(source), least(), most()});
      });
    }
    if (bits_of(to_) < 64) {
      // A narrower signed source still has to lose its sign above an unsigned result.
      if (!saturates_ && bits_of(from_) < bits_of(to_)) source = at_least_a_word(source);
      return extend(result, source, to_);
    }
    if (saturates_ || bits_of(from_) == 64) return void(d.compute([](uint64_t a) { return a; }, result, {source}));
    if (is_signed(from_)) d.compute([](int32_t a) -> int64_t { return a; }, result, {at_least_a_word(source)});
    else d.compute([](uint32_t a) -> uint64_t { return a; }, result, {at_least_a_word(source)});
  }

  void integer_to_float(Value result, Value source) {
    const Value word = at_least_a_word(source), wide = to_ == Type::f64 ? result : d.temporary();
    with_wide_integer(from_, [&]<class T>() {
      if (to_ == Type::f32) d.round(d.compute([](T a) -> float { return a; }, result, {word}), rounding_);
      else d.round(d.compute([](T a) -> double { return a; }, wide, {word}), rounding_);
    });
    if (bits_of(to_) == 16) narrow(result, d.computed([](double a) { return round_to_odd(a); }, {wide}));
    else if (saturates_) d.refuse();
  }

  // A double stays one.
  Value widened(Value value, unsigned element = 0) {
    if (from_ == Type::f64) return value;
    if (from_ == Type::f32) return flushes_ ? d.computed([](float a) { return flush_subnormal(a); }, {value}) : value;
    const Value single = d.temporary();
    return widen(single, value, element), single;
  }

  void widen(Value result, Value value, unsigned element) {
    if (element) value = d.computed([](uint32_t a, uint32_t shift) { return a >> (shift & 31); }, {value, d.constant(bits_of(from_) / 2)});
    if (from_ == Type::ue8m0x2) {
      return void(d.compute([](uint8_t a) -> uint32_t { return a == 0xFF ? 0x7FFFFFFF : a ? a << 23 : 1 << 22; }, result, {value}));
    }
    with_format(d, from_, [&]<class Format>() { d.compute([](uint32_t a) { return Format::decode(a); }, result, {value}); });
  }

  template <class T>
  Value integral(Value value) {
    switch (to_integral_) {
      case 0: return d.computed([](T a) { return std::nearbyint(a); }, {value});
      case 1: return d.computed([](T a) { return std::trunc(a); }, {value});
      case 2: return d.computed([](T a) { return std::floor(a); }, {value});
      case 3: return d.computed([](T a) { return std::ceil(a); }, {value});
      default: return value;
    }
  }

  // It saturates. A NaN gives zero, or the top bit alone where either type has 64 bits.
  template <class From>
  void truncate(Value result, Value value) {
    const Value for_nan = d.constant(from_ == Type::f64 || bits_of(to_) == 64 ? ~uint64_t{0} << (bits_of(to_) - 1) : 0);
    with_wide_integer(to_, [&]<class T>() {
      d.compute([](From a, T least, T most, T for_nan) { return a != a ? for_nan : a >= From(most) ? most : a <= From(least) ? least : T(a); },
                result, {to_integral_ == 1 ? value : integral<From>(value), least(), most(), for_nan});
    });
  }

  void float_to_integer(Value result, Value source) { from_ == Type::f64 ? truncate<double>(result, source) : truncate<float>(result, widened(source)); }

  void between_floats(Value result, Value source) {
    if (to_ == Type::f32 && bits_of(from_) == 16 && !saturates_ && !flushes_) return widen(result, source, 0);
    Value value = from_ == Type::f64 ? integral<double>(source) : integral<float>(widened(source));
    if (to_ == Type::f64) {
      if (from_ != Type::f64) value = d.computed([](float a) -> double { return a; }, {value});
      return void(d.compute([](double a, uint32_t saturates) { return !saturates ? a : a > 0 ? std::min(a, 1.0) : 0.0; }, result, {value, d.constant(saturates_)}));
    }
    if (from_ == Type::f64 && to_ == Type::f32) {
      const Value wide = std::exchange(value, d.temporary());
      d.round(d.compute([](double a) -> float { return a; }, value, {wide}), rounding_);
    } else if (from_ == Type::f64) {
      value = d.computed([](double a) { return round_to_odd(a); }, {value});
    }
    narrow(result, value);
  }

  Value clamped(Value value, float least, float most) {
    return d.computed([](float a, float least, float most) { return a <= least ? least : a > most ? most : a; },
                      {value, d.constant(as_bits(least)), d.constant(as_bits(most))});
  }

  // From a float, to one element of the result's type.
  void narrow(Value result, Value value) {
    if (saturates_) value = d.computed([](float a) { return a > 0 ? std::min(a, 1.0f) : 0.0f; }, {value});
    if (rectifies_) value = clamped(value, 0, INFINITY);
    if (to_ == Type::f32) return flushes_ ? void(d.compute([](float a) { return flush_subnormal(a); }, result, {value})) : d.copy(result.low, value.low);
    if (to_ == Type::tf32) return to_tf32(result, stays_finite_ ? clamped(value, -0x1.ffcp127f, 0x1.ffcp127f) : value);
    if (to_ == Type::ue8m0x2) {
      return void(d.compute([](float a, uint32_t up, uint32_t saturates) { return exponent_only(a, up, saturates); }, result,
                            {value, d.constant(rounding_ == Rounding::up), d.constant(stays_finite_)}));
    }
    with_format(d, to_, [&]<class Format>() {
      if (stays_finite_) value = clamped(value, -Format::largest(), Format::largest());
      if (rounding_ == Rounding::nearest) return void(d.compute([](float a) { return Format::encode(a); }, result, {value}));
      if constexpr (Format::kSignShift != 15) d.refuse();
      else d.compute([](float a, uint32_t rounding) { return Format::encode(a, Rounding(rounding)); }, result, {value, d.constant(unsigned(rounding_))});
    });
  }

  void to_tf32(Value result, Value value) {
    const Value half = d.constant(ties_away_ ? 0x1000 : rounding_ == Rounding::nearest ? 0xFFF : 0);
    d.compute([](float a, uint32_t half) { return a != a ? 0x7FFFE000 : (as_bits(a) + half + (half & as_bits(a) >> 13 & 1)) & ~0x1FFFu; }, result, {value, half});
  }

  // Of two sources, the first becomes the upper element.
  void to_pair(Value result) {
    const Value lower = d.temporary(), upper = d.temporary();
    narrow(upper, widened(d.value(1, from_), is_pair(from_)));
    narrow(lower, widened(d.value(is_pair(from_) ? 1 : 2, from_)));
    d.compute([](uint32_t lower, uint32_t upper, uint32_t shift) { return lower | upper << (shift & 31); }, result, {lower, upper, d.constant(bits_of(to_) / 2)});
  }

  Decoder& d;
  const Type to_, from_;
  const int to_integral_;
  const bool ties_away_;
  const Rounding rounding_;
  const bool flushes_, saturates_, rectifies_, stays_finite_;
};

// Two saturated integers, below what is left of a third operand.
void decode_pack(Decoder& d) {
  const unsigned bits = bits_of(d.type());
  if (!d.take("sat") || bits > 16) d.refuse();
  const Value least = d.constant(is_signed(d.type()) ? -(1 << (bits - 1)) : 0), rest = d.operand_count() > 3 ? d.value(3) : d.constant(0);
  d.compute([](int32_t a, int32_t b, uint32_t rest, int32_t least, uint32_t bits) {
    const uint32_t mask = (1u << (bits &= 31)) - 1;
    const auto field = [&](int32_t value) { return std::min<int32_t>(std::max(value, least), least + mask) & mask; };
    return (rest << bits | field(a)) << bits | field(b);
  }, d.value(0), {d.value(1), d.value(2), rest, least, d.constant(bits)});
}

const Definitions kDefinitions{
    {"cvt", Domain::any, [](Decoder& d) { Conversion(d).emit(); }},
    {"cvt.pack", Domain::any, &decode_pack},
};

}  // namespace
}  // namespace kpemu::ptx
