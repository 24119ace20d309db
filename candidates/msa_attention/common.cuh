#pragma once
#include <torch/extension.h>

// Query, key, value and gate, or only the last projection. A bias may be null.
struct Layers {
    const float* weight[4];
    const float* bias[4];
};
struct Norm {
    const float *weight, *bias;
    float eps;
};

bool is_short_column(const torch::Tensor& msa, int heads);
torch::Tensor attend_in_one_launch(const torch::Tensor& msa, const torch::Tensor& mask, Norm norm, Layers before,
                                   Layers after);

__device__ inline float4& four(float* first) { return *reinterpret_cast<float4*>(first); }

__device__ inline float dot(float sum, float4 a, float4 b) {
    return sum + a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w;
}

// Over the lanes whose numbers differ in the bits from FIRST up to END.
template <int FIRST, int END>
__device__ float sum_of_lanes(float value) {
    for (int step = FIRST; step < END; step *= 2) value += __shfl_xor_sync(0xffffffff, value, step);
    return value;
}
