"""PyTorch's graph class keeps the emulator from following these, so only compute-sanitizer can see a race."""

from torch.utils.cpp_extension import load_inline

cuda = r"""
#include <ATen/cuda/CUDAContext.h>
#include <ATen/cuda/CUDAGraph.h>

template <int Fault>
__global__ void cube(const float* x, float* y, int cols) {
    __shared__ float row[128];
    float value = x[blockIdx.x * cols + threadIdx.x];
    if (Fault == 2) value += 0.0f * isnan(((const volatile float*)x)[blockIdx.x * cols + threadIdx.x + 1]);
    asm("mul.f32 %0, %1, %2;" : "=f"(row[threadIdx.x]) : "f"(value), "f"(value * value));
    __syncthreads();
    y[blockIdx.x * cols + threadIdx.x] = row[cols - 1 - threadIdx.x];
    if (Fault == 1) {
        __nanosleep(100000);
        *(volatile float*)&row[threadIdx.x] = -1234.5f;
    }
}

void into(torch::Tensor x, torch::Tensor y, int64_t fault) {
    TORCH_CHECK(x.size(1) <= 128 && x.is_contiguous());
    if (!x.numel()) return;
    auto kernel = fault == 1 ? cube<1> : fault == 2 ? cube<2> : cube<0>;
    kernel<<<x.size(0), x.size(1), 0, at::cuda::getCurrentCUDAStream()>>>(x.data_ptr<float>(), y.data_ptr<float>(), x.size(1));
}

torch::Tensor by_graph(torch::Tensor x, bool through_pytorch) {
    if (!x.numel()) return torch::empty_like(x);
    static torch::Tensor in, out;
    static std::unique_ptr<at::cuda::CUDAGraph> wrapped;
    static cudaGraphExec_t plain;
    if (!in.defined() || in.sizes() != x.sizes()) {
        TORCH_CHECK(x.size(1) <= 128);
        in = torch::empty(x.sizes(), x.options()), out = torch::empty_like(in);
        auto own = at::cuda::getCurrentCUDAStream(), side = at::cuda::getStreamFromPool();
        at::cuda::setCurrentCUDAStream(side);
        cudaGraph_t graph;
        if (through_pytorch) (wrapped = std::make_unique<at::cuda::CUDAGraph>())->capture_begin();
        else cudaStreamBeginCapture(side, cudaStreamCaptureModeGlobal);
        into(in, out, 0);
        if (through_pytorch) wrapped->capture_end();
        else cudaStreamEndCapture(side, &graph), cudaGraphInstantiate(&plain, graph, 0);
        at::cuda::setCurrentCUDAStream(own);
    }
    in.copy_(x);
    if (through_pytorch) wrapped->replay();
    else cudaGraphLaunch(plain, at::cuda::getCurrentCUDAStream());
    return out.clone();
}
"""
cpp = "void into(torch::Tensor x, torch::Tensor y, int64_t fault); torch::Tensor by_graph(torch::Tensor x, bool through_pytorch);"
ext = load_inline("cube", cpp, cuda, functions=["into", "by_graph"])


def cube(x, fault):
    y = x.new_empty(x.shape)
    ext.into(x.contiguous(), y, fault)
    return y
