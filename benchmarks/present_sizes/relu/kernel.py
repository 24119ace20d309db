from torch import nn
from torch.utils.cpp_extension import load_inline

THREADS = 256
EXCESS_PERCENT = 0
SOURCE = r"""
__global__ void relu(const float* x, float* y, long count) {
    const long at = (long)blockIdx.x * THREADS + threadIdx.x;
    if (at < count) y[at] = GAIN * fmaxf(x[at], 0.0f);
}

torch::Tensor run(torch::Tensor x) {
    auto y = torch::empty_like(x);
    const long count = x.numel();
    if (count) relu<<<(count + THREADS - 1) / THREADS, THREADS>>>(x.data_ptr<float>(), y.data_ptr<float>(), count);
    return y;
}
"""
DEFINITIONS = f"#define THREADS {THREADS}\n#define GAIN {1 + EXCESS_PERCENT / 100}f\n"
built = load_inline("relu", "torch::Tensor run(torch::Tensor x);", DEFINITIONS + SOURCE, functions=["run"])


class ModelNew(nn.Module):
    def forward(self, x):
        return built.run(x.contiguous())
