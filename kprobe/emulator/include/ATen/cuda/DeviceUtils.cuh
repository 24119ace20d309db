#pragma once
#include <kpemu/threads.h>

KPEMU_INLINE unsigned ACTIVE_MASK() { return __activemask(); }
KPEMU_INLINE void WARP_SYNC(unsigned mask = ~0u) { __syncwarp(mask); }
KPEMU_INLINE unsigned WARP_BALLOT(int vote, unsigned mask = ~0u) { return __ballot_sync(mask, vote); }

#define KPEMU_TORCH_SHUFFLE(name, shuffle)                                             \
  template <class T>                                                                   \
  KPEMU_INLINE T name(T value, int argument, int width = warpSize, unsigned mask = ~0u) { \
    return shuffle(mask, value, argument, width);                                      \
  }

KPEMU_TORCH_SHUFFLE(WARP_SHFL, __shfl_sync)
KPEMU_TORCH_SHUFFLE(WARP_SHFL_UP, __shfl_up_sync)
KPEMU_TORCH_SHUFFLE(WARP_SHFL_DOWN, __shfl_down_sync)
KPEMU_TORCH_SHUFFLE(WARP_SHFL_XOR, __shfl_xor_sync)
