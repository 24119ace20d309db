#pragma once
#include <cooperative_groups/scan.h>

namespace cooperative_groups {

template <class T, class Operator>
KPEMU_INLINE T reduce(const coalesced_group& group, T value, Operator combine) {
  return group.shfl(inclusive_scan(group, value, combine), group.size() - 1);
}

template <unsigned kSize, class Parent, class T, class Operator>
KPEMU_INLINE T reduce(const thread_block_tile<kSize, Parent>& tile, T value, Operator combine) {
  for (unsigned mask = kSize / 2; mask; mask /= 2) value = combine(value, tile.shfl_xor(value, mask));
  return value;
}

}  // namespace cooperative_groups
