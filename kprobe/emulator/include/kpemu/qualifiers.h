// CUDA's qualifiers. `__shared__` and `__noinline__` are rewritten in the source instead.
#pragma once

#define __host__
#define __device__
#define __constant__
#define __managed__
#define __grid_constant__
// A kernel keeps a body of its own, so that its address identifies it.
#define __global__ __attribute__((noipa))
#define __forceinline__ inline
#define __inline_hint__
#define __launch_bounds__(...)
#define __maxnreg__(count)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __builtin_align__(bytes) __align__(bytes)
#define CUDART_CB
