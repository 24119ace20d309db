#include "kernels.h"

constexpr int kWarp = 32;

// One warp to a row.
__global__ void rms_norm_kernel(const float* x, const float* weight, float* out, int64_t width, float eps) {
    const int64_t row = blockIdx.x * width;
    float squares = 0.0f;
    for (int64_t i = threadIdx.x; i < width; i += kWarp) squares += x[row + i] * x[row + i];
    for (int step = kWarp / 2; step > 0; step /= 2) squares += __shfl_xor_sync(0xffffffffu, squares, step);
    const float scale = rsqrtf(squares / width + eps);
    for (int64_t i = threadIdx.x; i < width; i += kWarp) out[row + i] = x[row + i] * scale * weight[i];
}

void launch_rms_norm(const float* x, const float* weight, float* out, int64_t rows, int64_t width, float eps,
                     cudaStream_t stream) {
    rms_norm_kernel<<<rows, kWarp, 0, stream>>>(x, weight, out, width, eps);
}
