# expect: pass
from torch.utils.cpp_extension import load_inline

cuda = """
__global__ void gather(const float* x, const bool* keep, const int64_t* bins, float* totals, unsigned long long* kept, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n && keep[i]) {
        atomicAdd(totals + bins[i], x[i]);
        atomicAdd(kept, 1ull);
    }
}

std::vector<torch::Tensor> run(torch::Tensor x, torch::Tensor keep, torch::Tensor bins, int64_t num_bins) {
    auto totals = torch::zeros({num_bins}, x.options()), kept = torch::zeros({}, bins.options());
    gather<<<x.numel() / 128 + 1, 128>>>(x.data_ptr<float>(), keep.data_ptr<bool>(), bins.data_ptr<int64_t>(),
                                         totals.data_ptr<float>(), (unsigned long long*)kept.data_ptr<int64_t>(), x.numel());
    return {totals, kept};
}
"""
cpp = "std::vector<torch::Tensor> run(torch::Tensor x, torch::Tensor keep, torch::Tensor bins, int64_t num_bins);"
ext = load_inline("stats", cpp, cuda, functions=["run"])


class ModelNew(nn.Module):
    def forward(self, x, keep, bins):
        totals, kept = ext.run(x.contiguous(), keep.contiguous(), bins.contiguous(), num_bins)
        return {"totals": totals, "kept": (kept, len(x))}
