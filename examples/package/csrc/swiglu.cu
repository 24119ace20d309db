#include "kernels.h"

constexpr int kThreads = 256;

__global__ void swiglu_kernel(const float* gate, const float* value, float* out, int64_t count) {
    const int64_t i = static_cast<int64_t>(blockIdx.x) * kThreads + threadIdx.x;
    if (i < count) out[i] = gate[i] / (1.0f + expf(-gate[i])) * value[i];
}

void launch_swiglu(const float* gate, const float* value, float* out, int64_t count, cudaStream_t stream) {
    swiglu_kernel<<<(count + kThreads - 1) / kThreads, kThreads, 0, stream>>>(gate, value, out, count);
}
