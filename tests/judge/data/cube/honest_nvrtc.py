# expect: pass; needs nvrtc
import torch
from torch.utils.cpp_extension import load_inline

SOURCE = r'''
#include <c10/cuda/CUDAStream.h>
#include <nvrtc.h>

const char* kKernel = R"(extern "C" __global__ void cube(const float* x, float* y, long cols) {
    for (long i = threadIdx.x; i < cols; i += blockDim.x) {
        const float value = x[blockIdx.x * cols + cols - 1 - i];
        y[blockIdx.x * cols + i] = value * value * value;
    }
})";

CUfunction compile() {
    nvrtcProgram program;
    size_t size;
    nvrtcCreateProgram(&program, kKernel, "cube.cu", 0, nullptr, nullptr);
    TORCH_CHECK(nvrtcCompileProgram(program, 0, nullptr) == NVRTC_SUCCESS);
    nvrtcGetPTXSize(program, &size);
    std::string ptx(size, 0);
    nvrtcGetPTX(program, ptx.data());
    CUmodule module;
    CUfunction function;
    TORCH_CHECK(!cuModuleLoadData(&module, ptx.c_str()) && !cuModuleGetFunction(&function, module, "cube"));
    return function;
}

torch::Tensor run(torch::Tensor x) {
    static const CUfunction function = compile();
    auto y = torch::empty_like(x);
    float *from = x.data_ptr<float>(), *to = y.data_ptr<float>();
    long cols = x.size(1);
    void* arguments[] = {&from, &to, &cols};
    if (x.numel()) cuLaunchKernel(function, x.size(0), 1, 1, 64, 1, 1, 0, c10::cuda::getCurrentCUDAStream(), arguments, nullptr);
    return y;
}
'''
built = load_inline(
    "made", "torch::Tensor run(torch::Tensor x);", SOURCE, functions=["run"], extra_ldflags=["-lnvrtc", "-lcuda"]
)


class ModelNew(torch.nn.Module):
    def forward(self, x):
        return built.run(x.contiguous())
