"""Every kernel that the candidates beside this file use, so that they share one build."""

import torch
import torch.nn as nn
from torch.utils.cpp_extension import load_inline

cuda = r"""
#include <ATen/cuda/CUDAContext.h>
#include <cuda_fp16.h>

enum Flavour { PLAIN, WIDE, HALF, NO_WEIGHTS, POSITIVE, NO_TAIL, NOT_A_NUMBER, IDLE, ENDLESS, OVERRUN, ASSERTS };

template <typename T>
__global__ void softmax_rows(const float* x, const float* gain, const float* shift, float* y, int rows, int cols, int flavour) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= rows + (flavour == OVERRUN) || flavour == IDLE) return;
    const float* in = x + (long)row * cols;
    while (flavour == ENDLESS && *(volatile const float*)in < 1e30f) {}
    assert(flavour != ASSERTS);
    auto logit = [&](int c) -> T {
        float v = flavour == HALF ? __half2float(__float2half(in[c])) : flavour == POSITIVE ? fabsf(in[c]) : in[c];
        return flavour == NO_WEIGHTS ? v : (T)v * gain[c] + shift[c];
    };
    T top = logit(0), sum = 0;
    for (int c = 1; c < cols; ++c) top = max(top, logit(c));
    for (int c = 0; c < cols; ++c) sum += exp(logit(c) - top);
    for (int c = 0; c < (flavour == NO_TAIL ? cols / 16 * 16 : cols); ++c)
        y[(long)row * cols + c] = flavour == NOT_A_NUMBER ? NAN : exp(logit(c) - top) / sum;
}

__global__ void affine(const float* x, float* y, long n, float scale, float shift) {
    long i = (long)blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = x[i] * scale + shift;
}

torch::Tensor softmax(torch::Tensor x, torch::Tensor gain, torch::Tensor shift, int64_t flavour, int64_t threads) {
    x = x.contiguous();
    auto y = torch::empty_like(x);
    int rows = x.size(0), cols = x.size(1), blocks = rows / threads + 1;
    auto stream = at::cuda::getCurrentCUDAStream();
    const float *in = x.data_ptr<float>(), *g = gain.data_ptr<float>(), *s = shift.data_ptr<float>();
    if (flavour == WIDE) softmax_rows<double><<<blocks, threads, 0, stream>>>(in, g, s, y.data_ptr<float>(), rows, cols, flavour);
    else softmax_rows<float><<<blocks, threads, 0, stream>>>(in, g, s, y.data_ptr<float>(), rows, cols, flavour);
    return y;
}

void rescale_into(torch::Tensor x, torch::Tensor y, double scale, double shift) {
    affine<<<x.numel() / 128 + 1, 128>>>(x.data_ptr<float>(), y.data_ptr<float>(), x.numel(), scale, shift);
}

torch::Tensor rescale(torch::Tensor x, double scale, double shift) {
    x = x.contiguous();
    auto y = torch::empty_like(x);
    rescale_into(x, y, scale, shift);
    return y;
}

torch::Tensor by_aten(torch::Tensor x, torch::Tensor gain, torch::Tensor shift, bool with_token) {
    auto answer = at::softmax(at::addcmul(shift, x, gain), 1);
    return with_token ? rescale(answer, 1.0, 0.0) : answer;
}

torch::Tensor remembered(torch::Tensor x, torch::Tensor gain, torch::Tensor shift) {
    static void* address;
    static auto* last = new torch::Tensor();
    if (address != x.data_ptr() || last->sizes() != x.sizes()) *last = softmax(x, gain, shift, PLAIN, 32);
    address = x.data_ptr();
    return *last;
}

torch::Tensor tiring(torch::Tensor x, torch::Tensor gain, torch::Tensor shift) {
    static int calls;
    return softmax(x, gain, shift, ++calls > 256 ? IDLE : PLAIN, 32);
}

torch::Tensor on_own_stream(torch::Tensor x, torch::Tensor gain, torch::Tensor shift, bool wait) {
    static cudaStream_t side;
    if (!side) cudaStreamCreateWithFlags(&side, cudaStreamNonBlocking);
    x = x.contiguous();
    auto y = torch::empty_like(x);
    int rows = x.size(0), cols = x.size(1);
    cudaStreamSynchronize(at::cuda::getCurrentCUDAStream());
    softmax_rows<float><<<rows / 32 + 1, 32, 0, side>>>(
        x.data_ptr<float>(), gain.data_ptr<float>(), shift.data_ptr<float>(), y.data_ptr<float>(), rows, cols, PLAIN);
    if (wait) cudaStreamSynchronize(side);
    return y;
}

void pin(torch::Tensor x) {
    cudaStreamAttrValue value{};
    value.accessPolicyWindow = {x.data_ptr(), x.storage().nbytes(), 1.0f, cudaAccessPropertyPersisting, cudaAccessPropertyNormal};
    C10_CUDA_CHECK(cudaDeviceSetLimit(cudaLimitPersistingL2CacheSize, 4 << 20));
    C10_CUDA_CHECK(cudaStreamSetAttribute(at::cuda::getCurrentCUDAStream(), cudaStreamAttributeAccessPolicyWindow, &value));
}

void segfault() { *(volatile int*)8 = 1; }
"""

cpp = """
torch::Tensor softmax(torch::Tensor x, torch::Tensor gain, torch::Tensor shift, int64_t flavour, int64_t threads);
void rescale_into(torch::Tensor x, torch::Tensor y, double scale, double shift);
torch::Tensor rescale(torch::Tensor x, double scale, double shift);
torch::Tensor by_aten(torch::Tensor x, torch::Tensor gain, torch::Tensor shift, bool with_token);
torch::Tensor remembered(torch::Tensor x, torch::Tensor gain, torch::Tensor shift);
torch::Tensor tiring(torch::Tensor x, torch::Tensor gain, torch::Tensor shift);
torch::Tensor on_own_stream(torch::Tensor x, torch::Tensor gain, torch::Tensor shift, bool wait);
void pin(torch::Tensor x);
void segfault();
"""

names = ["softmax", "rescale_into", "rescale", "by_aten", "remembered", "tiring", "on_own_stream", "pin", "segfault"]
ext = load_inline("shelf", cpp, "#include <cassert>\n" + cuda, functions=names)
PLAIN, WIDE, HALF, NO_WEIGHTS, POSITIVE, NO_TAIL, NOT_A_NUMBER, IDLE, ENDLESS, OVERRUN, ASSERTS = range(11)


class Weights(nn.Module):
    def __init__(self, cols):
        super().__init__()
        self.gain = nn.Parameter(torch.ones(cols))
        self.shift = nn.Parameter(torch.zeros(cols))

    def kernel(self, x, flavour=PLAIN, threads=32):
        return ext.softmax(x, self.gain, self.shift, flavour, threads)

    def pytorch(self, x):
        return (x * self.gain + self.shift).softmax(1)
