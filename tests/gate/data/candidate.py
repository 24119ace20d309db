import torch
from torch.utils.cpp_extension import load_inline

SOURCE = """
__global__ void row_mean_kernel(const float* values, const int64_t* row_ptr, float* out, int rows) {
    const int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= rows) return;
    float sum = 0.0f;
    for (int64_t i = row_ptr[row]; i < row_ptr[row + 1]; ++i) sum += values[i];
    const int64_t count = row_ptr[row + 1] - row_ptr[row];
    out[row] = count ? sum / count : 0.0f;
}

torch::Tensor row_mean(torch::Tensor values, torch::Tensor row_ptr) {
    const int rows = row_ptr.numel() - 1;
    auto out = torch::empty({rows}, values.options());
    row_mean_kernel<<<rows / 64 + 1, 64>>>(
        values.data_ptr<float>(), row_ptr.data_ptr<int64_t>(), out.data_ptr<float>(), rows);
    return out;
}
"""
extension = load_inline(
    "row_mean", "torch::Tensor row_mean(torch::Tensor values, torch::Tensor row_ptr);", SOURCE, functions=["row_mean"]
)


class ModelNew(torch.nn.Module):
    def forward(self, values, row_ptr):
        return extension.row_mean(values.contiguous(), row_ptr.contiguous())
