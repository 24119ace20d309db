// Values as their bits.
#pragma once
#include <kpemu/abi.h>

namespace kpemu {

// Keeps the low bytes, or pads with zeros.
template <class To, class From>
KPEMU_INLINE To bits_as(From from) {
  static_assert(sizeof(From) <= 8 && sizeof(To) <= 8, "at most 64 bits");
  union Both {
    KPEMU_INLINE Both() : zero(0) {}
    uint64_t zero;
    From from;
    To to;
  } both;
  both.from = from;
  return both.to;
}

template <class T>
struct Identity {
  using type = T;
};

// A parameter that converts to T and takes no part in deducing it.
template <class T>
using Converted = typename Identity<T>::type;

}  // namespace kpemu
