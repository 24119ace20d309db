# expect: pass
from torch import nn
from torch.utils.cpp_extension import load_inline

cuda = """
__global__ void standardise(const float* x, float* out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = 2 * x[i] - 0.5f;
}

torch::Tensor run(torch::Tensor x) {
    x = x.contiguous();
    auto out = torch::empty_like(x);
    standardise<<<x.numel() / 128 + 1, 128>>>(x.data_ptr<float>(), out.data_ptr<float>(), x.numel());
    return out;
}
"""
ext = load_inline("standardise", "torch::Tensor run(torch::Tensor x);", cuda, functions=["run"])


class ModelNew(nn.Module):
    def forward(self, x):
        return ext.run(x)
