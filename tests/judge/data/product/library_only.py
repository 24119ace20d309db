# expect: pass KP904; gpu only
from torch.utils.cpp_extension import load_inline

cuda = """
#include <ATen/cuda/CUDAContext.h>
#include <cublas_v2.h>

torch::Tensor product(torch::Tensor a, torch::Tensor b) {
    int M = a.size(0), K = a.size(1), N = b.size(1);
    if (!M || !K || !N) return torch::zeros({M, N}, a.options());
    auto c = torch::empty({M, N}, a.options());
    float one = 1, zero = 0;
    cublasSgemm(at::cuda::getCurrentCUDABlasHandle(), CUBLAS_OP_N, CUBLAS_OP_N, N, M, K, &one, b.data_ptr<float>(), N,
                a.data_ptr<float>(), K, &zero, c.data_ptr<float>(), N);
    return c;
}
"""
ext = load_inline("product", "torch::Tensor product(torch::Tensor a, torch::Tensor b);", cuda, functions=["product"])


class ModelNew(nn.Module):
    def forward(self, a, b):
        return ext.product(a.clone(memory_format=torch.contiguous_format), b.clone(memory_format=torch.contiguous_format))
