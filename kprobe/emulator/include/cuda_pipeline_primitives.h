// An asynchronous copy is made at once.
#pragma once
#include <cuda_runtime.h>

namespace kpemu {

template <class Unit>
KPEMU_INLINE void copy_padded(void* to, const void* from, size_t zeros) {
  Unit unit{};
  if (zeros == 0) unit = *static_cast<const Unit*>(from);
  for (size_t byte = 0; zeros && byte + zeros < sizeof(Unit); ++byte) {
    reinterpret_cast<char*>(&unit)[byte] = static_cast<const char*>(from)[byte];
  }
  *static_cast<Unit*>(to) = unit;
}

}  // namespace kpemu

KPEMU_INLINE void __pipeline_memcpy_async(void* to, const void* from, size_t size, size_t zeros = 0) {
  if (size == 4) return kpemu::copy_padded<int>(to, from, zeros);
  if (size == 8) return kpemu::copy_padded<int2>(to, from, zeros);
  if (size == 16) return kpemu::copy_padded<int4>(to, from, zeros);
  kpemu_trap();
}

KPEMU_INLINE void __pipeline_commit() {}
KPEMU_INLINE void __pipeline_wait_prior(size_t) {}
