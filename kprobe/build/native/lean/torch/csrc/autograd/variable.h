#pragma once

#include <ATen/core/Tensor.h>

namespace torch::autograd {

// All that the factory functions need. The binding library forwards it to the real one.
at::Tensor make_variable(at::Tensor data, bool requires_grad = false);

}  // namespace torch::autograd
