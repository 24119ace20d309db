# KERNEL
KERNEL = """
#include <ATen/cuda/CUDAContext.h>
#define STREAM at::cuda::getCurrentCUDAStream()
__global__ void relu_kernel(const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = fmaxf(x[i], 0.0f);
}
#define RELU(x, y) relu_kernel<<<(x.numel() + 255) / 256, 256, 0, STREAM>>>(x.data_ptr<float>(), y.data_ptr<float>(), x.numel())
"""
# CUDA
CUDA = KERNEL + """
torch::Tensor run(torch::Tensor x) {
    auto y = torch::empty_like(x);
    RELU(x, y);
    return y;
}
"""
# CPP
CPP = "torch::Tensor run(torch::Tensor x);"
# ext
ext = load_inline("ext", CPP, CUDA, functions=["run"])
# tiled
@triton.jit
def tiled(x_ptr, y_ptr, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y_ptr + at, tl.maximum(tl.load(x_ptr + at, mask=at < n), 0.0), mask=at < n)
# by_triton
def by_triton(x):
    y = torch.empty_like(x)
    tiled[(triton.cdiv(x.numel(), 256),)](x, y, x.numel(), BLOCK=256)
    return y
# CallsRun
class CallsRun(nn.Module):
    def forward(self, x):
        return ext.run(x)
