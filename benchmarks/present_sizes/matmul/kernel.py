from torch import nn
from torch.utils.cpp_extension import load_inline

THREADS = 256
EXCESS_PERCENT = 0
SOURCE = r"""
__global__ void product(const float* a, const float* b, float* c, long n) {
    const long row = blockIdx.x, column = (long)blockIdx.y * THREADS + threadIdx.x;
    if (column >= n) return;
    float sum = 0;
    for (long k = 0; k < n; ++k) sum += a[row * n + k] * b[k * n + column];
    c[row * n + column] = GAIN * sum;
}

torch::Tensor run(torch::Tensor a, torch::Tensor b) {
    auto c = torch::empty_like(a);
    const long n = a.size(0);
    const dim3 grid(n, (n + THREADS - 1) / THREADS);
    if (n) product<<<grid, THREADS>>>(a.data_ptr<float>(), b.data_ptr<float>(), c.data_ptr<float>(), n);
    return c;
}
"""
DEFINITIONS = f"#define THREADS {THREADS}\n#define GAIN {1 + EXCESS_PERCENT / 100}f\n"
built = load_inline(
    "matmul", "torch::Tensor run(torch::Tensor a, torch::Tensor b);", DEFINITIONS + SOURCE, functions=["run"]
)


class ModelNew(nn.Module):
    def forward(self, a, b):
        return built.run(a.contiguous(), b.contiguous())
