// A thread's place in its launch, barriers, fences and warp primitives.
#pragma once
#include <kpemu/bits.h>

// The runtime changes these between threads. Declared constant, they cost no call into the sanitizer.
extern const uint3 threadIdx __asm__("kpemu_thread_index");
extern const uint3 blockIdx __asm__("kpemu_block_index");
extern const dim3 blockDim __asm__("kpemu_block_extent");
extern const dim3 gridDim __asm__("kpemu_grid_extent");
constexpr int warpSize = kpemu::kWarpSize;

namespace kpemu {

KPEMU_INLINE unsigned thread_rank() { return threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z); }
KPEMU_INLINE unsigned block_size() { return blockDim.x * blockDim.y * blockDim.z; }
KPEMU_INLINE int lane() { return thread_rank() % kWarpSize; }

template <class T>
KPEMU_INLINE T shuffle(unsigned mask, T value, int source_lane) {
  return bits_as<T>(kpemu_warp_collective(WarpOp::shuffle, mask, bits_as<uint64_t>(value), source_lane & 31));
}

}  // namespace kpemu

KPEMU_INLINE void __syncthreads(int line = __builtin_LINE()) { kpemu_block_barrier(false, line); }
// Threads may reach this one, a cooperative group's, from different places. So it has no line.
KPEMU_INLINE void __barrier_sync(unsigned) { kpemu_block_barrier(false, 0); }
KPEMU_INLINE int __syncthreads_count(int vote, int line = __builtin_LINE()) { return kpemu_block_barrier(vote, line).yes; }
KPEMU_INLINE int __syncthreads_or(int vote, int line = __builtin_LINE()) { return __syncthreads_count(vote, line) != 0; }
KPEMU_INLINE int __syncthreads_and(int vote, int line = __builtin_LINE()) { return !__syncthreads_or(!vote, line); }

KPEMU_INLINE void __threadfence_block() { kpemu_fence(); }
KPEMU_INLINE void __threadfence() { kpemu_fence(); }
KPEMU_INLINE void __threadfence_system() { kpemu_fence(); }
KPEMU_INLINE void __nanosleep(unsigned) { kpemu_pause(); }
KPEMU_INLINE void __trap() { kpemu_trap(); }
KPEMU_INLINE void __brkpt() { kpemu_trap(); }

KPEMU_INLINE void __syncwarp(unsigned mask = ~0u) { kpemu_warp_collective(kpemu::WarpOp::sync, mask, 0, 0); }
KPEMU_INLINE unsigned __activemask() { return kpemu_active_mask(); }

KPEMU_INLINE unsigned __ballot_sync(unsigned mask, int vote) {
  return kpemu_warp_collective(kpemu::WarpOp::ballot, mask, vote != 0, 0);
}
KPEMU_INLINE int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }
KPEMU_INLINE int __all_sync(unsigned mask, int vote) { return __ballot_sync(mask, !vote) == 0; }
KPEMU_INLINE int __uni_sync(unsigned mask, int vote) { return __all_sync(mask, vote) | __all_sync(mask, !vote); }

template <class T>
KPEMU_INLINE unsigned __match_any_sync(unsigned mask, T value) {
  return kpemu_warp_collective(kpemu::WarpOp::match, mask, kpemu::bits_as<uint64_t>(value), 0);
}

template <class T>
KPEMU_INLINE unsigned __match_all_sync(unsigned mask, T value, int* all_match) {
  *all_match = __match_any_sync(mask, value) == __ballot_sync(mask, 1);
  return *all_match ? mask : 0;
}

// A warp is cut into segments of `width` lanes. A lane whose source lies beyond its segment keeps its own value.
template <class T>
KPEMU_INLINE T __shfl_sync(unsigned mask, T value, int source, int width = warpSize) {
  return kpemu::shuffle(mask, value, (kpemu::lane() & -width) | (source & (width - 1)));
}

template <class T>
KPEMU_INLINE T __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = warpSize) {
  const int lane = kpemu::lane(), source = lane - int(delta & 31);
  return kpemu::shuffle(mask, value, source >= (lane & -width) ? source : lane);
}

template <class T>
KPEMU_INLINE T __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = warpSize) {
  const int lane = kpemu::lane(), source = lane + int(delta & 31);
  return kpemu::shuffle(mask, value, source <= (lane | (width - 1)) ? source : lane);
}

template <class T>
KPEMU_INLINE T __shfl_xor_sync(unsigned mask, T value, int lane_mask, int width = warpSize) {
  const int lane = kpemu::lane(), source = lane ^ (lane_mask & 31);
  return kpemu::shuffle(mask, value, source <= (lane | (width - 1)) ? source : lane);
}

#define KPEMU_WARP_REDUCTION(T, name, op)                                      \
  KPEMU_INLINE T __reduce_##name##_sync(unsigned mask, T value) {              \
    return T(kpemu_warp_collective(kpemu::WarpOp::op, mask, int64_t{value}, 0)); \
  }

KPEMU_WARP_REDUCTION(int, add, add)
KPEMU_WARP_REDUCTION(int, min, min)
KPEMU_WARP_REDUCTION(int, max, max)
KPEMU_WARP_REDUCTION(unsigned, add, add)
KPEMU_WARP_REDUCTION(unsigned, min, min)
KPEMU_WARP_REDUCTION(unsigned, max, max)
KPEMU_WARP_REDUCTION(unsigned, and, bit_and)
KPEMU_WARP_REDUCTION(unsigned, or, bit_or)
KPEMU_WARP_REDUCTION(unsigned, xor, bit_xor)
