// Memory that nobody has written repeats a word that the judge chooses.
#pragma once
#include <kpemu/abi.h>
#include <wchar.h>

namespace kpemu::poison {

constexpr uint64_t kNone = ~uint64_t{0};  // Equal to no 32-bit word.
inline uint64_t word = kNone;

// Regions are aligned and padded, so the last word may be written whole.
inline void fill(uintptr_t begin, size_t bytes) {
  static_assert(sizeof(wchar_t) == 4);
  if (word != kNone) wmemset(reinterpret_cast<wchar_t*>(begin), static_cast<wchar_t>(word), (bytes + 3) / 4);
}

}  // namespace kpemu::poison
