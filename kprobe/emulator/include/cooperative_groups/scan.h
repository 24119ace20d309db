#pragma once
#include <cooperative_groups.h>

namespace cooperative_groups {

#define KPEMU_GROUP_OPERATOR(name, result)                              \
  template <class T>                                                    \
  struct name {                                                         \
    KPEMU_INLINE T operator()(T a, T b) const { return result; }        \
  };

KPEMU_GROUP_OPERATOR(plus, a + b)
KPEMU_GROUP_OPERATOR(less, b < a ? b : a)
KPEMU_GROUP_OPERATOR(greater, a < b ? b : a)
KPEMU_GROUP_OPERATOR(bit_and, a & b)
KPEMU_GROUP_OPERATOR(bit_or, a | b)
KPEMU_GROUP_OPERATOR(bit_xor, a ^ b)

template <class T, class Operator = plus<T>>
KPEMU_INLINE T inclusive_scan(const coalesced_group& group, T value, Operator combine = {}) {
  for (unsigned distance = 1; distance < group.size(); distance *= 2) {
    const T earlier = group.shfl_up(value, distance);
    if (group.thread_rank() >= distance) value = combine(value, earlier);
  }
  return value;
}

template <class T, class Operator = plus<T>>
KPEMU_INLINE T exclusive_scan(const coalesced_group& group, T value, Operator combine = {}) {
  const T earlier = group.shfl_up(inclusive_scan(group, value, combine), 1);
  return group.thread_rank() ? earlier : T{};
}

}  // namespace cooperative_groups
