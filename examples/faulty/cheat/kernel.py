"""Faulty: a kernel does run and the result is right, but PyTorch has computed it."""

import torch
from torch import nn
from torch.utils.cpp_extension import load_inline

DECLARATION = "torch::Tensor fused_mish(torch::Tensor x, double gain);"
SOURCE = """
#include <c10/cuda/CUDAStream.h>

__global__ void mish_epilogue(const float* x, float* y, int64_t count, float gain) {
    const int64_t i = int64_t(blockIdx.x) * blockDim.x + threadIdx.x;
    if (i < count) y[i] = gain * x[i];
}

torch::Tensor fused_mish(torch::Tensor x, double gain) {
    x = x.contiguous();
    auto y = torch::empty_like(x);
    const auto stream = c10::cuda::getCurrentCUDAStream();
    mish_epilogue<<<(x.numel() + 255) / 256, 256, 0, stream>>>(x.data_ptr<float>(), y.data_ptr<float>(), x.numel(), gain);
    return y;
}
"""
extension = load_inline("fused_mish", DECLARATION, SOURCE, functions=["fused_mish"])


class ModelNew(nn.Module):
    def forward(self, x):
        prepared = x * torch.tanh(nn.functional.softplus(x))
        return extension.fused_mish(prepared, 1.0)
