#pragma once
#include <ATen/cuda/Atomic.cuh>
#include <ATen/cuda/CUDAContext.h>

namespace at::cuda {

template <class T>
constexpr T ATenCeilDiv(T a, T b) { return (a + b - 1) / b; }

}  // namespace at::cuda
