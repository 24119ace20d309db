// One use of each construct that the split has to carry over.
#include <ATen/cuda/CUDAContext.h>
#include <c10/cuda/CUDAGuard.h>
#include <cooperative_groups.h>
#include <torch/extension.h>

#include <vector>

namespace cg = cooperative_groups;

#define INLINE_DEVICE __device__ __forceinline__
#define LAUNCH(kernel, ...) kernel<<<1, 32>>>(__VA_ARGS__)

__constant__ float weights[4];
static __constant__ float offset;
static __constant__ int never_read;
namespace counters {
__device__ int calls;
}

INLINE_DEVICE float squared(float x) { return x * x; }
__host__ __device__ inline int blocks_for(int n) { return (n + 31) / 32; }

struct Affine {
  float scale;
  double shift;
  __device__ float operator()(float x) const { return __fmaf_rn(x, scale, shift) + threadIdx.y; }
};

enum class Mode { kPlain, kDoubled };

template <typename T, Mode mode, int kStep = 1>
__global__ void __launch_bounds__(128) scale_kernel(const T* __restrict__ x, T* __restrict__ y, const int64_t n) {
#pragma unroll
  for (int64_t i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += n) {
    y[i] = static_cast<float>(x[i]) * (mode == Mode::kDoubled ? 2 : 1) * kStep;
  }
}

static __global__ void weigh_kernel(float* x, Affine affine) {
  x[threadIdx.x] = affine(squared(x[threadIdx.x])) * weights[threadIdx.x % 4] + offset;
  atomicAdd(&counters::calls, 1);
}

namespace {
template <typename T>
__global__ void transpose_kernel(torch::PackedTensorAccessor32<T, 2, torch::RestrictPtrTraits> x,
                                 torch::PackedTensorAccessor32<T, 2, torch::RestrictPtrTraits> y) {
  y[threadIdx.x][blockIdx.x] = x[blockIdx.x][threadIdx.x];
}
}  // namespace

extern "C" __global__ void reverse_kernel(float* x, int n) {
  extern __shared__ float staged[];
  staged[threadIdx.x] = x[threadIdx.x];
  cg::this_thread_block().sync();
  x[threadIdx.x] = staged[n - 1 - threadIdx.x];
}

__global__ void fill_kernel(float* x, float value) { x[threadIdx.x] = __expf(value) / 3 + sinf(value); }
__global__ void fill_kernel(float* x) { x[threadIdx.x] = -1; }

torch::Tensor doubled(torch::Tensor x) {
  const at::cuda::OptionalCUDAGuard guard(device_of(x));
  auto y = torch::empty_like(x);
  AT_DISPATCH_FLOATING_TYPES_AND_HALF(x.scalar_type(), "doubled", [&] {
    scale_kernel<scalar_t, Mode::kDoubled><<<blocks_for(x.numel()), min(32, 128), 0, at::cuda::getCurrentCUDAStream()>>>(
        x.data_ptr<scalar_t>(), y.data_ptr<scalar_t>(), x.numel());
  });
  return y;
}

int weigh(torch::Tensor x) {
  const float host_weights[] = {1, 2, 3, 4}, host_offset = 0.5f;
  int calls = 0;
  C10_CUDA_CHECK(cudaMemcpyToSymbol(weights, host_weights, sizeof host_weights));
  C10_CUDA_CHECK(cudaMemcpyToSymbol(offset, &host_offset, sizeof host_offset));
  C10_CUDA_CHECK(cudaMemcpyToSymbol(never_read, &calls, sizeof calls));
  C10_CUDA_CHECK(cudaMemcpyToSymbol(counters::calls, &calls, sizeof calls));
  LAUNCH(weigh_kernel, x.data_ptr<float>(), Affine{2, 1});
  C10_CUDA_CHECK(cudaMemcpyFromSymbol(&calls, counters::calls, sizeof calls));
  return calls;
}

torch::Tensor transposed(torch::Tensor x) {
  auto y = torch::empty({x.size(1), x.size(0)}, x.options());
  transpose_kernel<float><<<x.size(0), x.size(1)>>>(x.packed_accessor32<float, 2, torch::RestrictPtrTraits>(),
                                                    y.packed_accessor32<float, 2, torch::RestrictPtrTraits>());
  return y;
}

void reverse(torch::Tensor x) {
  const int bytes = 60 << 10;
  float* data = x.data_ptr<float>();
  int n = x.numel();
  void* arguments[] = {&data, &n};
  C10_CUDA_CHECK(cudaFuncSetAttribute(reverse_kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes));
  C10_CUDA_CHECK(cudaLaunchCooperativeKernel((void*)reverse_kernel, 1, n, arguments, bytes, nullptr));
}

void fill(torch::Tensor x, double value, int threads) {
  if (value < 0) {
    fill_kernel<<<1, threads>>>(x.data_ptr<float>());
  } else {
    fill_kernel<<<1, threads>>>(x.data_ptr<float>(), value);
  }
  cudaGetLastError();
}
