"""Faulty: nothing makes a warp wait until the other warps have stored their maxima."""

from torch import nn
from torch.utils.cpp_extension import load_inline

DECLARATION = "torch::Tensor scale_rows(torch::Tensor x);"
SOURCE = """
#include <c10/cuda/CUDAStream.h>

constexpr int WARPS = 4;

__global__ void scale_row(const float* x, float* y, int columns) {
    __shared__ float warp_peak[WARPS];
    x += int64_t(blockIdx.x) * columns;
    y += int64_t(blockIdx.x) * columns;

    float peak = 1e-6f;
    for (int i = threadIdx.x; i < columns; i += blockDim.x) peak = fmaxf(peak, fabsf(x[i]));
    for (int step = 1; step < 32; step *= 2) peak = fmaxf(peak, __shfl_xor_sync(0xffffffff, peak, step));
    if (threadIdx.x % 32 == 0) warp_peak[threadIdx.x / 32] = peak;

    for (int warp = 0; warp < WARPS; ++warp) peak = fmaxf(peak, warp_peak[warp]);
    for (int i = threadIdx.x; i < columns; i += blockDim.x) y[i] = x[i] / peak;
}

torch::Tensor scale_rows(torch::Tensor x) {
    x = x.contiguous();
    auto y = torch::empty_like(x);
    const auto stream = c10::cuda::getCurrentCUDAStream();
    scale_row<<<x.size(0), 32 * WARPS, 0, stream>>>(x.data_ptr<float>(), y.data_ptr<float>(), x.size(1));
    return y;
}
"""
extension = load_inline("scale_rows", DECLARATION, SOURCE, functions=["scale_rows"])


class ModelNew(nn.Module):
    def forward(self, x):
        return extension.scale_rows(x)
