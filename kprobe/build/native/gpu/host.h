// What nvcc gives the host code of a CUDA source, for g++.
#pragma once

#include <assert.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <cmath>
#include <cstdlib>
#include <new>

#include <cuda_runtime_api.h>
#include <channel_descriptor.h>

// cuda_runtime.h shows its templates (cudaMemcpyToSymbol, cudaFuncSetAttribute) to nvcc alone. Ask as nvcc, but
// without the device's own functions.
#define __COMMON_FUNCTIONS_H__
#define __DEVICE_FUNCTIONS_H__
#define __DEVICE_LAUNCH_PARAMETERS_H__
#define __CUDACC__
#include <cuda_runtime.h>
#undef __CUDACC__

#include "stub.h"

// A kernel that the split missed must never run as a host function.
#undef __global__
#define __global__ kprobe_kernel_was_not_split
#define KPROBE_STUB __attribute__((visibility("hidden"), noipa))
#define __launch_bounds__(...)
#undef __cluster_dims__
#define __cluster_dims__(...)

extern "C" unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes, CUstream_st* stream);

namespace kprobe {

inline void configure(dim3 grid, dim3 block = 1, size_t shared_bytes = 0, cudaStream_t stream = nullptr) {
  __cudaPushCallConfiguration(grid, block, shared_bytes, stream);
}

// Never defined: host code that calls a device function does not link.
[[noreturn]] void device_only();

}  // namespace kprobe

// PyTorch shows this to nvcc alone. It is part of a kernel's name, so it must stand where PyTorch has it.
#if __has_include(<torch/headeronly/core/TensorAccessor.h>)
#define KPROBE_ACCESSOR_NAMESPACE torch::headeronly
#else
#define KPROBE_ACCESSOR_NAMESPACE at
#endif
namespace KPROBE_ACCESSOR_NAMESPACE {
template <typename T>
struct RestrictPtrTraits {
  using PtrType = T* __restrict__;
};
}  // namespace KPROBE_ACCESSOR_NAMESPACE
namespace at {
using KPROBE_ACCESSOR_NAMESPACE::RestrictPtrTraits;
}

// Empty, so that `using` lines survive, and so that an error names what is missing from them.
namespace at::cuda {}
namespace c10::cuda {}
namespace nvcuda::wmma {}
namespace cooperative_groups {}

#define KPROBE_ORDER_INTEGERS(T)                   \
  KPROBE_ORDER(T, T, T)                            \
  KPROBE_ORDER(unsigned T, unsigned T, unsigned T) \
  KPROBE_ORDER(unsigned T, T, unsigned T)          \
  KPROBE_ORDER(unsigned T, unsigned T, T)
#define KPROBE_ORDER(Result, A, B)                                                  \
  inline Result min(A a, B b) { return (Result)a < (Result)b ? (Result)a : (Result)b; } \
  inline Result max(A a, B b) { return (Result)a > (Result)b ? (Result)a : (Result)b; }
KPROBE_ORDER_INTEGERS(int)
KPROBE_ORDER_INTEGERS(long)
KPROBE_ORDER_INTEGERS(long long)
#undef KPROBE_ORDER_INTEGERS
#undef KPROBE_ORDER

// C23 took these over.
#if __GLIBC__ * 100 + __GLIBC_MINOR__ < 242
inline double rsqrt(double x) { return 1 / sqrt(x); }
inline float rsqrtf(float x) { return 1 / sqrt(double(x)); }
#endif
inline float rsqrt(float x) { return rsqrtf(x); }

inline float min(float a, float b) { return fminf(a, b); }
inline float max(float a, float b) { return fmaxf(a, b); }
inline double min(double a, double b) { return fmin(a, b); }
inline double max(double a, double b) { return fmax(a, b); }
inline double min(float a, double b) { return fmin(a, b); }
inline double max(float a, double b) { return fmax(a, b); }
inline double min(double a, float b) { return fmin(a, b); }
inline double max(double a, float b) { return fmax(a, b); }
