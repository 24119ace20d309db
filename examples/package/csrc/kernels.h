#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

void launch_rms_norm(const float* x, const float* weight, float* out, int64_t rows, int64_t width, float eps,
                     cudaStream_t stream);
void launch_swiglu(const float* gate, const float* value, float* out, int64_t count, cudaStream_t stream);
