import torch
from torch import nn
from torch.utils.cpp_extension import load_inline

THREADS = 256
EXCESS_PERCENT = 0
SOURCE = r"""
__global__ void relu_bias(float* x, const float* bias, long channels, long plane, long count) {
    const long at = (long)blockIdx.x * THREADS + threadIdx.x;
    if (at < count) x[at] = GAIN * fmaxf(x[at], 0.0f) + bias[at / plane % channels];
}

torch::Tensor run(torch::Tensor x, torch::Tensor bias) {
    const long count = x.numel(), plane = x.size(2) * x.size(3), blocks = (count + THREADS - 1) / THREADS;
    if (count) relu_bias<<<blocks, THREADS>>>(x.data_ptr<float>(), bias.data_ptr<float>(), x.size(1), plane, count);
    return x;
}
"""
DEFINITIONS = f"#define THREADS {THREADS}\n#define GAIN {1 + EXCESS_PERCENT / 100}f\n"
built = load_inline(
    "conv_relu_bias", "torch::Tensor run(torch::Tensor x, torch::Tensor bias);", DEFINITIONS + SOURCE, functions=["run"]
)


class ModelNew(nn.Module):
    def __init__(self, in_channels, out_channels):
        super().__init__()
        self.conv = nn.Conv2d(in_channels, out_channels, 3)
        self.bias = nn.Parameter(torch.randn(out_channels, 1, 1))

    def forward(self, x):
        return built.run(self.conv(x).contiguous(), self.bias)
