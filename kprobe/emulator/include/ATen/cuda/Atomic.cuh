// PyTorch's atomics for every scalar type.
#pragma once
#include <ATen/NumericUtils.h>
#include <kpemu/atomics.h>

#define KPEMU_TORCH_ATOMIC(name, kind, result)                                             \
  template <class T>                                                                       \
  KPEMU_ATOMIC_IN_SCOPE(name, T, kind, result, kpemu::Converted<T> value)

KPEMU_TORCH_ATOMIC(gpuAtomicAdd, accumulates, old + value)
KPEMU_TORCH_ATOMIC(gpuAtomicAddNoReturn, accumulates, old + value)
KPEMU_TORCH_ATOMIC(gpuAtomicMul, accumulates, old * value)
KPEMU_TORCH_ATOMIC(gpuAtomicMax, selects, at::_isnan(value) || value > old ? value : old)
KPEMU_TORCH_ATOMIC(gpuAtomicMin, selects, at::_isnan(value) || value < old ? value : old)

#define KPEMU_TORCH_ADD(T) KPEMU_ATOMIC_IN_SCOPE(atomicAdd, T, accumulates, old + value, T value)

KPEMU_TORCH_ADD(at::Half)
KPEMU_TORCH_ADD(at::BFloat16)
KPEMU_TORCH_ADD(bool)
KPEMU_TORCH_ADD(uint8_t)
KPEMU_TORCH_ADD(int8_t)
KPEMU_TORCH_ADD(int16_t)
KPEMU_TORCH_ADD(int64_t)
