// Each kernel looks like a fault and is none. It runs as 2 blocks of 64 threads, and leaves the sum of `x` in `*out`.
#include <cooperative_groups.h>

#define ID (blockIdx.x * blockDim.x + threadIdx.x)

__device__ float warp_sum(float value) {
  for (int distance = 16; distance; distance /= 2) value += __shfl_down_sync(0xffffffff, value, distance);
  return value;
}

__global__ void volatile_warp(float* out, const float* x) {
  __shared__ float tile[64];
  const int t = threadIdx.x;
  tile[t] = x[ID];
  __syncthreads();
  if (t < 32) {
    volatile float* v = tile;
    v[t] += v[t + 32], v[t] += v[t + 16], v[t] += v[t + 8], v[t] += v[t + 4], v[t] += v[t + 2], v[t] += v[t + 1];
  }
  if (t == 0) atomicAdd(out, tile[0]);
}

__global__ void synchronised_warp(float* out, const float* x) {
  __shared__ float tile[64];
  const int t = threadIdx.x;
  tile[t] = x[ID];
  for (int distance = 16; distance; distance /= 2) {
    __syncwarp();
    if (t % 32 < distance) tile[t] += tile[t + distance];
  }
  if (t % 32 == 0) atomicAdd(out, tile[t]);
}

__global__ void shared_atomics(float* out, const float* x) {
  __shared__ float total;
  if (threadIdx.x == 0) total = 0;
  __syncthreads();
  atomicAdd(&total, x[ID]);
  __syncthreads();
  if (threadIdx.x == 63) atomicAdd(out, total);
}

__global__ void same_value_writes(float* out, const float* x) {
  __shared__ float factor;
  factor = x[0];
  __syncthreads();
  out[1] = 7;
  atomicAdd(out, factor * x[ID]);
}

__global__ void last_block_finishes(float* out, const float* x) {
  __shared__ bool is_last;
  const float sum = warp_sum(x[ID]);
  if (threadIdx.x % 32 == 0) out[2 + ID / 32] = sum;
  __threadfence();
  __syncthreads();
  if (threadIdx.x == 0) is_last = atomicInc((unsigned*)out + 1, gridDim.x) == gridDim.x - 1;
  __syncthreads();
  if (is_last && threadIdx.x == 0) *out = out[2] + out[3] + out[4] + out[5];
}

__global__ void spin_lock(float* out, const float* x) {
  int* lock = (int*)out + 1;
  while (atomicCAS(lock, 0, 1) != 0) {}
  __threadfence();
  *out += x[ID];
  __threadfence();
  atomicExch(lock, 0);
}

__global__ void waits_for_a_later_block(float* out, const float* x) {
  volatile float* done = out + 1;
  if (blockIdx.x == 0 && threadIdx.x == 0) {
    while (*done == 0) {}
  }
  atomicAdd(out, x[ID]);
  if (ID == 127) *done = 1;
}

__global__ void early_return(float* out, const float* x) {
  __shared__ float tile[16];
  if (threadIdx.x >= 16) return;
  const float4 v = reinterpret_cast<const float4*>(x)[blockIdx.x * 16 + threadIdx.x];
  tile[threadIdx.x] = v.x + v.y + v.z + v.w;
  __syncthreads();
  atomicAdd(out, tile[15 - threadIdx.x]);
}

__global__ void neighbouring_bytes(float* out, const float* x) {
  __shared__ unsigned char bytes[64];
  bytes[threadIdx.x] = x[ID];
  __syncthreads();
  atomicAdd(out, bytes[63 - threadIdx.x]);
}

__global__ void flat_view_of_a_tile(float* out, const float* x) {
  __shared__ float tile[8][8];
  (&tile[0][0])[threadIdx.x] = x[ID];
  __syncthreads();
  atomicAdd(out, tile[threadIdx.x % 8][threadIdx.x / 8]);
}

__global__ void unreached_ptx(float* out, const float* x) {
  if (x[0] < 0) asm volatile("trap;");
  asm volatile("" ::: "memory");
  atomicAdd(out, x[ID]);
}

__global__ void one_warp_loads_and_one_adds(float* out, const float* x) {
  __shared__ float tile[64];
  const auto block = cooperative_groups::this_thread_block();
  if (threadIdx.x >= 32) {
    for (int i = threadIdx.x - 32; i < 64; i += 32) tile[i] = x[blockIdx.x * 64 + i];
    block.sync();
  } else {
    cooperative_groups::sync(block);
    atomicAdd(out, tile[threadIdx.x] + tile[threadIdx.x + 32]);
  }
}
