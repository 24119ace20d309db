from torch import nn
from torch.utils.cpp_extension import load_inline

THREADS = 256
EXCESS_PERCENT = 0
SOURCE = r"""
__global__ void normalise(const float* x, float* y, long features, long plane, long count) {
    const long at = (long)blockIdx.x * THREADS + threadIdx.x;
    if (at >= count) return;
    const long first = at / plane * features * plane + at % plane;
    float sum = 0;
    for (long k = 0; k < features; ++k) sum += x[first + k * plane] * x[first + k * plane];
    const float scale = GAIN * rsqrtf(sum / features + 1e-5f);
    for (long k = 0; k < features; ++k) y[first + k * plane] = x[first + k * plane] * scale;
}

torch::Tensor run(torch::Tensor x) {
    auto y = torch::empty_like(x);
    const long plane = x.size(2) * x.size(3), count = x.size(0) * plane, blocks = (count + THREADS - 1) / THREADS;
    if (count) normalise<<<blocks, THREADS>>>(x.data_ptr<float>(), y.data_ptr<float>(), x.size(1), plane, count);
    return y;
}
"""
DEFINITIONS = f"#define THREADS {THREADS}\n#define GAIN {1 + EXCESS_PERCENT / 100}f\n"
built = load_inline("rms_norm", "torch::Tensor run(torch::Tensor x);", DEFINITIONS + SOURCE, functions=["run"])


class ModelNew(nn.Module):
    def forward(self, x):
        return built.run(x.contiguous())
