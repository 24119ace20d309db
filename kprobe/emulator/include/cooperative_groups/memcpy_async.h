// The copy is made at once, each thread taking its share, so only the barrier in `wait` is left to matter.
#pragma once
#include <cooperative_groups.h>

namespace cooperative_groups {

template <class Group, class T>
KPEMU_INLINE void memcpy_async(const Group& group, T* to, const T* from, size_t bytes) {
  for (size_t byte = group.thread_rank(); byte < bytes; byte += group.size()) {
    reinterpret_cast<char*>(to)[byte] = reinterpret_cast<const char*>(from)[byte];
  }
}

template <class Group, class T>
KPEMU_INLINE void memcpy_async(const Group& group, T* to, size_t room, const T* from, size_t count) {
  memcpy_async(group, to, from, min(room, count) * sizeof(T));
}

template <class Group>
KPEMU_INLINE void wait(const Group& group) { group.sync(); }

template <unsigned kStages, class Group>
KPEMU_INLINE void wait_prior(const Group& group) { group.sync(); }

}  // namespace cooperative_groups
