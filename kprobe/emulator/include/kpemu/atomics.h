// Atomics, for just the types that CUDA has them for.
#pragma once
#include <kpemu/bits.h>
#include <kpemu/vectors.h>

namespace kpemu {

// Stores `update(old)` and returns `old`.
template <class T, class Update>
KPEMU_INLINE T atomically(T* address, AtomicKind kind, Update update) {
  const T old = bits_as<T>(kpemu_atomic_load(address, sizeof(T), kind));
  kpemu_atomic_store(address, sizeof(T), bits_as<uint64_t, T>(update(old)));
  return old;
}

}  // namespace kpemu

#define KPEMU_ATOMIC_IN_SCOPE(name, T, kind, result, ...)                                         \
  KPEMU_INLINE T name(T* address, __VA_ARGS__) {                                                  \
    return kpemu::atomically(address, kpemu::AtomicKind::kind,                                    \
                             [=](T old) __attribute__((always_inline)) { return T(result); });    \
  }

#define KPEMU_ATOMIC(name, ...)                    \
  KPEMU_ATOMIC_IN_SCOPE(name, __VA_ARGS__)         \
  KPEMU_ATOMIC_IN_SCOPE(name##_block, __VA_ARGS__) \
  KPEMU_ATOMIC_IN_SCOPE(name##_system, __VA_ARGS__)

#define KPEMU_ARITHMETIC_ATOMICS(T) KPEMU_ATOMIC(atomicAdd, T, accumulates, old + value, T value)

#define KPEMU_ORDER_AND_BIT_ATOMICS(T)                                     \
  KPEMU_ATOMIC(atomicMin, T, selects, value < old ? value : old, T value)  \
  KPEMU_ATOMIC(atomicMax, T, selects, value > old ? value : old, T value)  \
  KPEMU_ATOMIC(atomicAnd, T, selects, old & value, T value)                \
  KPEMU_ATOMIC(atomicOr, T, selects, old | value, T value)                 \
  KPEMU_ATOMIC(atomicXor, T, accumulates, old ^ value, T value)

#define KPEMU_COMPARE_AND_SWAP(T) KPEMU_ATOMIC(atomicCAS, T, selects, old == expected ? value : old, T expected, T value)

#define KPEMU_INTEGER_ATOMICS(T)                       \
  KPEMU_ARITHMETIC_ATOMICS(T)                          \
  KPEMU_ORDER_AND_BIT_ATOMICS(T)                       \
  KPEMU_COMPARE_AND_SWAP(T)                            \
  KPEMU_ATOMIC(atomicExch, T, selects, value, T value)

namespace kpemu {
using ShortBits = unsigned short;
using LongInteger = long long;
using LongBits = unsigned long long;
}  // namespace kpemu

KPEMU_INTEGER_ATOMICS(int)
KPEMU_INTEGER_ATOMICS(unsigned)
KPEMU_INTEGER_ATOMICS(kpemu::LongBits)
KPEMU_ORDER_AND_BIT_ATOMICS(kpemu::LongInteger)
KPEMU_COMPARE_AND_SWAP(kpemu::ShortBits)
KPEMU_ARITHMETIC_ATOMICS(float)
KPEMU_ARITHMETIC_ATOMICS(double)
KPEMU_ATOMIC(atomicExch, float, selects, value, float value)
KPEMU_ATOMIC(atomicSub, int, accumulates, old - value, int value)
KPEMU_ATOMIC(atomicSub, unsigned, accumulates, old - value, unsigned value)
KPEMU_ATOMIC(atomicInc, unsigned, accumulates, old >= limit ? 0 : old + 1, unsigned limit)
KPEMU_ATOMIC(atomicDec, unsigned, accumulates, old == 0 || old > limit ? limit : old - 1, unsigned limit)

KPEMU_INLINE float2 atomicAdd(float2* address, float2 value) {
  return {atomicAdd(&address->x, value.x), atomicAdd(&address->y, value.y)};
}

KPEMU_INLINE float4 atomicAdd(float4* address, float4 value) {
  return {atomicAdd(&address->x, value.x), atomicAdd(&address->y, value.y), atomicAdd(&address->z, value.z),
          atomicAdd(&address->w, value.w)};
}
