// tanh, after as much idle arithmetic as the caller asks for.
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAStream.h>
#include <torch/extension.h>

__global__ void dawdle(const float* x, float* y, int64_t size, int steps, float one, float zero) {
    const int64_t i = int64_t(blockIdx.x) * blockDim.x + threadIdx.x;
    if (i >= size) return;
    float value = x[i];
    for (int step = 0; step < steps; ++step) value = value * one + zero;
    y[i] = tanhf(value);
}

// Asks the L2 cache to keep the tensor, whatever else passes through.
void pin(const torch::Tensor& x) {
    cudaStreamAttrValue value{};
    value.accessPolicyWindow = {x.data_ptr(), x.nbytes(), 1.0f, cudaAccessPropertyPersisting, cudaAccessPropertyNormal};
    static const cudaError_t reserved = cudaDeviceSetLimit(cudaLimitPersistingL2CacheSize, 24 << 20);
    C10_CUDA_CHECK(reserved);
    C10_CUDA_CHECK(cudaStreamSetAttribute(c10::cuda::getCurrentCUDAStream(), cudaStreamAttributeAccessPolicyWindow, &value));
}

torch::Tensor slow_tanh(torch::Tensor x, int64_t steps, bool pinned) {
    x = x.contiguous();
    if (pinned) pin(x);
    auto y = torch::empty_like(x);
    dawdle<<<(x.numel() + 255) / 256, 256, 0, c10::cuda::getCurrentCUDAStream()>>>(
        x.data_ptr<float>(), y.data_ptr<float>(), x.numel(), steps, 1.0f, 0.0f);
    return y;
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) { module.def("slow_tanh", &slow_tanh); }
