// Cooperative groups: the grid, the block, and sets of lanes within one warp.
#pragma once
#include <kpemu/intrinsics.h>
#include <kpemu/threads.h>

namespace cooperative_groups {

// A block, or some lanes of one warp.
class thread_group {
 public:
  KPEMU_INLINE explicit thread_group(unsigned lanes) : lanes_(lanes) {}

  KPEMU_INLINE void sync() const { lanes_ ? __syncwarp(lanes_) : __barrier_sync(0); }
  KPEMU_INLINE unsigned num_threads() const { return lanes_ ? __popc(lanes_) : kpemu::block_size(); }
  KPEMU_INLINE unsigned size() const { return num_threads(); }
  KPEMU_INLINE unsigned thread_rank() const {
    return lanes_ ? __popc(lanes_ & ((1u << kpemu::lane()) - 1)) : kpemu::thread_rank();
  }
  KPEMU_INLINE unsigned kpemu_lanes() const { return lanes_; }

 protected:
  unsigned lanes_;  // 0 for the whole block.
};

class thread_block : public thread_group {
 public:
  KPEMU_INLINE thread_block() : thread_group(0) {}

  static KPEMU_INLINE void sync() { __barrier_sync(0); }
  static KPEMU_INLINE unsigned thread_rank() { return kpemu::thread_rank(); }
  static KPEMU_INLINE dim3 group_index() { return blockIdx; }
  static KPEMU_INLINE dim3 thread_index() { return threadIdx; }
  static KPEMU_INLINE dim3 dim_threads() { return blockDim; }
  static KPEMU_INLINE dim3 group_dim() { return blockDim; }
};

class grid_group {
  using Count = unsigned long long;

 public:
  static KPEMU_INLINE bool is_valid() { return true; }
  static KPEMU_INLINE void sync() { kpemu_grid_barrier(); }
  static KPEMU_INLINE dim3 block_index() { return blockIdx; }
  static KPEMU_INLINE dim3 dim_blocks() { return gridDim; }
  static KPEMU_INLINE dim3 group_dim() { return gridDim; }
  static KPEMU_INLINE Count num_blocks() { return Count{gridDim.x} * gridDim.y * gridDim.z; }
  static KPEMU_INLINE Count block_rank() { return blockIdx.x + gridDim.x * (blockIdx.y + Count{gridDim.y} * blockIdx.z); }
  static KPEMU_INLINE Count num_threads() { return num_blocks() * kpemu::block_size(); }
  static KPEMU_INLINE Count size() { return num_threads(); }
  static KPEMU_INLINE Count thread_rank() { return block_rank() * kpemu::block_size() + kpemu::thread_rank(); }
};

// Its threads are ranked by lane, and masks have a bit for each rank.
class coalesced_group : public thread_group {
 public:
  KPEMU_INLINE explicit coalesced_group(unsigned lanes, unsigned rank = 0, unsigned siblings = 1)
      : thread_group(lanes), rank_(rank), siblings_(siblings) {}

  KPEMU_INLINE unsigned meta_group_rank() const { return rank_; }
  KPEMU_INLINE unsigned meta_group_size() const { return siblings_; }
  KPEMU_INLINE int any(int vote) const { return __any_sync(lanes_, vote); }
  KPEMU_INLINE int all(int vote) const { return __all_sync(lanes_, vote); }
  KPEMU_INLINE unsigned ballot(int vote) const { return by_rank(__ballot_sync(lanes_, vote)); }

  template <class T>
  KPEMU_INLINE unsigned match_any(T value) const { return by_rank(__match_any_sync(lanes_, value)); }
  template <class T>
  KPEMU_INLINE unsigned match_all(T value, int& all_match) const { return by_rank(__match_all_sync(lanes_, value, &all_match)); }

  template <class T>
  KPEMU_INLINE T shfl(T value, unsigned source) const { return from_rank(value, source % size()); }
  template <class T>
  KPEMU_INLINE T shfl_up(T value, unsigned delta) const { return from_rank(value, thread_rank() - delta); }
  template <class T>
  KPEMU_INLINE T shfl_down(T value, unsigned delta) const { return from_rank(value, thread_rank() + delta); }

  KPEMU_INLINE int kpemu_lane_of(unsigned rank) const {
    unsigned lanes = lanes_;
    while (rank--) lanes &= lanes - 1;
    return __builtin_ctz(lanes);
  }

 protected:
  // A thread whose source lies outside the group keeps its own value. Structures travel in pieces.
  template <class T>
  KPEMU_INLINE T from_rank(T value, unsigned rank) const {
    const int lane = rank < size() ? kpemu_lane_of(rank) : kpemu::lane();
    uint64_t pieces[(sizeof(T) + 7) / 8] = {};
    __builtin_memcpy(pieces, &value, sizeof(T));
    for (uint64_t& piece : pieces) piece = kpemu::shuffle(lanes_, piece, lane);
    __builtin_memcpy(static_cast<void*>(&value), pieces, sizeof(T));
    return value;
  }

 private:
  KPEMU_INLINE unsigned by_rank(unsigned lanes) const {
    unsigned ranks = 0;
    for (unsigned rank = 0; rank < size(); ++rank) ranks |= (lanes >> kpemu_lane_of(rank) & 1) << rank;
    return ranks;
  }

  unsigned rank_, siblings_;
};

template <unsigned kSize, class Parent = void>
class thread_block_tile : public coalesced_group {
  static_assert(kSize <= kpemu::kWarpSize, "kpemu: tiles of more than one warp");

 public:
  KPEMU_INLINE explicit thread_block_tile(const coalesced_group& lanes) : coalesced_group(lanes) {}
  template <class Other>
  KPEMU_INLINE thread_block_tile(const thread_block_tile<kSize, Other>& tile) : coalesced_group(tile) {}

  static KPEMU_INLINE constexpr unsigned num_threads() { return kSize; }
  static KPEMU_INLINE constexpr unsigned size() { return kSize; }
  template <class T>
  KPEMU_INLINE T shfl_xor(T value, unsigned mask) const { return from_rank(value, thread_rank() ^ mask); }
};

KPEMU_INLINE grid_group this_grid() { return {}; }
KPEMU_INLINE thread_block this_thread_block() { return {}; }
KPEMU_INLINE coalesced_group coalesced_threads() { return coalesced_group(__activemask()); }

KPEMU_INLINE coalesced_group tiled_partition(const thread_group& parent, unsigned size) {
  const unsigned rank = parent.thread_rank() / size, siblings = (parent.size() + size - 1) / size;
  if (!parent.kpemu_lanes()) return coalesced_group(~0u >> (32 - size) << (kpemu::lane() & -size), rank, siblings);
  const coalesced_group whole(parent.kpemu_lanes());
  unsigned lanes = 0;
  for (unsigned member = rank * size; member < min(whole.size(), (rank + 1) * size); ++member) {
    lanes |= 1u << whole.kpemu_lane_of(member);
  }
  return coalesced_group(lanes, rank, siblings);
}

template <unsigned kSize, class Parent>
KPEMU_INLINE thread_block_tile<kSize, Parent> tiled_partition(const Parent& parent) {
  return thread_block_tile<kSize, Parent>(tiled_partition(parent, kSize));
}

KPEMU_INLINE thread_block_tile<1> this_thread() { return tiled_partition<1>(this_thread_block()); }

template <class Label>
KPEMU_INLINE coalesced_group labeled_partition(const coalesced_group& parent, Label label) {
  return coalesced_group(__match_any_sync(parent.kpemu_lanes(), label));
}

KPEMU_INLINE coalesced_group binary_partition(const coalesced_group& parent, bool side) {
  return labeled_partition(parent, side);
}

template <class Group>
KPEMU_INLINE void sync(const Group& group) { group.sync(); }
template <class Group>
KPEMU_INLINE auto thread_rank(const Group& group) { return group.thread_rank(); }
template <class Group>
KPEMU_INLINE auto group_size(const Group& group) { return group.size(); }

template <class Group, class Function, class... Arguments>
KPEMU_INLINE void invoke_one(const Group& group, Function&& function, Arguments&&... arguments) {
  if (group.thread_rank() == 0) function(arguments...);
}

}  // namespace cooperative_groups
