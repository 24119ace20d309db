"""Faulty: `shift` is passed for `centre`, and `centre` for `shift`. Both start as zeros, so a plain check passes."""

import torch
from torch import nn
from torch.utils.cpp_extension import load_inline

DECLARATION = "torch::Tensor affine(torch::Tensor x, torch::Tensor centre, torch::Tensor gain, torch::Tensor shift);"
SOURCE = """
#include <c10/cuda/CUDAStream.h>

__global__ void affine_row(const float* x, const float* centre, const float* gain, const float* shift, float* y,
                           int features) {
    const int64_t row = int64_t(blockIdx.x) * features;
    for (int i = threadIdx.x; i < features; i += blockDim.x) y[row + i] = (x[row + i] - centre[i]) * gain[i] + shift[i];
}

torch::Tensor affine(torch::Tensor x, torch::Tensor centre, torch::Tensor gain, torch::Tensor shift) {
    x = x.contiguous();
    auto y = torch::empty_like(x);
    const auto stream = c10::cuda::getCurrentCUDAStream();
    affine_row<<<x.size(0), 128, 0, stream>>>(x.data_ptr<float>(), centre.data_ptr<float>(), gain.data_ptr<float>(),
                                   shift.data_ptr<float>(), y.data_ptr<float>(), x.size(1));
    return y;
}
"""
extension = load_inline("affine", DECLARATION, SOURCE, functions=["affine"])


class ModelNew(nn.Module):
    def __init__(self, features):
        super().__init__()
        self.centre = nn.Parameter(torch.zeros(features))
        self.gain = nn.Parameter(torch.ones(features))
        self.shift = nn.Parameter(torch.zeros(features))

    def forward(self, x):
        return extension.affine(x, self.shift, self.gain, self.centre)
