#include <ATen/core/Tensor.h>
#include <ATen/ops/empty_like.h>
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAGuard.h>
#include <torch/library.h>

#include "kernels.h"

namespace {

at::Tensor dense(const at::Tensor& tensor) {
    TORCH_CHECK(tensor.is_cuda() && tensor.scalar_type() == at::kFloat, "expected a float32 CUDA tensor");
    return tensor.contiguous();
}

at::Tensor rms_norm(const at::Tensor& input, const at::Tensor& scales, double eps) {
    const at::Tensor x = dense(input), weight = dense(scales);
    TORCH_CHECK(weight.numel() == x.size(-1), "expected one weight for each column");
    const c10::cuda::CUDAGuard guard(x.device());
    at::Tensor out = at::empty_like(x);
    if (x.numel() == 0) return out;
    launch_rms_norm(x.data_ptr<float>(), weight.data_ptr<float>(), out.data_ptr<float>(), x.numel() / x.size(-1),
                    x.size(-1), eps, c10::cuda::getCurrentCUDAStream());
    C10_CUDA_KERNEL_LAUNCH_CHECK();
    return out;
}

at::Tensor swiglu(const at::Tensor& gates, const at::Tensor& values) {
    const at::Tensor gate = dense(gates), value = dense(values);
    TORCH_CHECK(gate.sizes() == value.sizes(), "expected tensors of one shape");
    const c10::cuda::CUDAGuard guard(gate.device());
    at::Tensor out = at::empty_like(gate);
    if (gate.numel() == 0) return out;
    launch_swiglu(gate.data_ptr<float>(), value.data_ptr<float>(), out.data_ptr<float>(), gate.numel(),
                  c10::cuda::getCurrentCUDAStream());
    C10_CUDA_KERNEL_LAUNCH_CHECK();
    return out;
}

}  // namespace

TORCH_LIBRARY(tinyops, m) {
    m.def("rms_norm(Tensor x, Tensor weight, float eps) -> Tensor");
    m.def("swiglu(Tensor gate, Tensor value) -> Tensor");
}

TORCH_LIBRARY_IMPL(tinyops, CUDA, m) {
    m.impl("rms_norm", &rms_norm);
    m.impl("swiglu", &swiglu);
}
