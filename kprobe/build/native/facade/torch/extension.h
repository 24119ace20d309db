// The part of the real header that kernels use, without the neural network library and without pybind11.
#pragma once

#include <kprobe/binding.h>
#include <torch/cuda.h>
#include <torch/types.h>

namespace torch {
using NoGradGuard = at::NoGradGuard;
}
