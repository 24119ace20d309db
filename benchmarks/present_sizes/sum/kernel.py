from torch import nn
from torch.utils.cpp_extension import load_inline

THREADS = 256
EXCESS_PERCENT = 0
SOURCE = r"""
__global__ void add_rows(const float* x, float* y, long height, long width, long count) {
    const long at = (long)blockIdx.x * THREADS + threadIdx.x;
    if (at >= count) return;
    float sum = 0;
    for (long row = 0; row < height; ++row) sum += x[(at / width * height + row) * width + at % width];
    y[at] = GAIN * sum;
}

torch::Tensor run(torch::Tensor x) {
    auto y = torch::empty({x.size(0), 1, x.size(2)}, x.options());
    const long count = y.numel(), blocks = (count + THREADS - 1) / THREADS;
    if (count) add_rows<<<blocks, THREADS>>>(x.data_ptr<float>(), y.data_ptr<float>(), x.size(1), x.size(2), count);
    return y;
}
"""
DEFINITIONS = f"#define THREADS {THREADS}\n#define GAIN {1 + EXCESS_PERCENT / 100}f\n"
built = load_inline("sum", "torch::Tensor run(torch::Tensor x);", DEFINITIONS + SOURCE, functions=["run"])


class ModelNew(nn.Module):
    def forward(self, x):
        return built.run(x.contiguous())
