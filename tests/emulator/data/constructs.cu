constexpr unsigned kAll = 0xffffffff;

__global__ void coordinates(int* out) {
  const int block = blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z);
  const int thread = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
  int* own = out + 6 * (block * blockDim.x * blockDim.y * blockDim.z + thread);
  own[0] = blockIdx.z, own[1] = blockIdx.y, own[2] = blockIdx.x;
  own[3] = threadIdx.z, own[4] = threadIdx.y, own[5] = threadIdx.x;
}

__global__ void tiled_product(float* c, const float* a, const float* b, int n) {
  __shared__ float left[8][8], right[8][8 + 1];
  const int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * 8 + y, column = blockIdx.x * 8 + x;
  float sum = 0;
  for (int start = 0; start < n; start += 8) {
    left[y][x] = row < n && start + x < n ? a[row * n + start + x] : 0;
    right[y][x] = column < n && start + y < n ? b[(start + y) * n + column] : 0;
    __syncthreads();
#pragma unroll
    for (int k = 0; k < 8; ++k) sum += left[y][k] * right[k][x];
    __syncthreads();
  }
  if (row < n && column < n) c[row * n + column] = sum;
}

template <class T>
__device__ T* dynamic_memory() {
  extern __shared__ __align__(16) unsigned char bytes[];
  return reinterpret_cast<T*>(bytes);
}

__global__ void reverse_rows(double* out, const double* x) {
  double* row = dynamic_memory<double>();
  row[threadIdx.x] = x[blockIdx.x * blockDim.x + threadIdx.x];
  __syncthreads();
  out[blockIdx.x * blockDim.x + threadIdx.x] = row[blockDim.x - 1 - threadIdx.x];
}

__global__ void shuffles(int* out, int width) {
  const int value = threadIdx.x;
  out[value] = __shfl_sync(kAll, value, 3, width);
  out[64 + value] = __shfl_up_sync(kAll, value, 2, width);
  out[128 + value] = __shfl_down_sync(kAll, double(value), 2, width);
  out[192 + value] = __shfl_xor_sync(kAll, (long long)value, 5, width);
}

__global__ void votes(unsigned* out) {
  const int lane = threadIdx.x;
  unsigned* own = out + 8 * lane;
  int same;
  own[0] = __ballot_sync(kAll, lane % 4 == 0);
  own[1] = __any_sync(kAll, lane == 7) + 2 * __all_sync(kAll, lane != 7);
  own[2] = __match_any_sync(kAll, lane / 8);
  own[3] = __match_all_sync(kAll, 5, &same) & same;
  own[4] = __reduce_add_sync(kAll, lane);
  own[5] = -__reduce_min_sync(kAll, -lane);
  own[6] = __syncthreads_count(lane < 5) + 100 * __syncthreads_and(lane < 5) + 1000 * __syncthreads_or(lane < 5);
  if (lane % 2) own[7] = __activemask();
}

__global__ void masked_halves(int* out) {
  const int lane = threadIdx.x;
  if (lane < 16) {
    out[lane] = __shfl_sync(0x0000ffff, lane, 1);
  } else {
    out[lane] = __reduce_max_sync(0xffff0000, lane);
  }
}

__global__ void integer_atomics(int* out) {
  const int id = blockIdx.x * blockDim.x + threadIdx.x;
  atomicAdd(out, id), atomicSub(out + 1, 1), atomicMin(out + 2, -id), atomicMax(out + 3, id);
  atomicOr(out + 4, 1 << id % 8), atomicXor(out + 5, id + 1), atomicAnd(out + 6, 0), atomicExch(out + 7, 9);
  atomicInc((unsigned*)out + 8, 9), atomicDec((unsigned*)out + 9, 9), atomicAdd((unsigned long long*)(out + 10), 1ull << 32);
}

__global__ void float_atomics(float* out, const float* x) {
  const float value = x[blockIdx.x * blockDim.x + threadIdx.x];
  atomicAdd(out, value);
  int* largest = (int*)(out + 1);
  for (int seen = *largest, assumed = ~seen; assumed != seen;) {
    assumed = seen;
    seen = atomicCAS(largest, assumed, __float_as_int(fmaxf(value, __int_as_float(assumed))));
  }
}

__global__ void vectors(float4* out, const float* x) {
  const float4 v = __ldg(reinterpret_cast<const float4*>(x) + threadIdx.x);
  const float2 low = reinterpret_cast<const float2*>(x)[2 * threadIdx.x];
  out[threadIdx.x] = make_float4(v.w, v.z, low.y, low.x);
}
static_assert(alignof(float4) == 16 && alignof(float3) == 4 && alignof(uchar4) == 4 && sizeof(double2) == 16);

__global__ void bits(int* out, int x) {
  const int results[] = {__popc(x), __clz(x), __ffs(x), int(__brev(x) >> 20), __mulhi(x, 1 << 30), __clz(0),
                         int(__byte_perm(x, 0, 0x4401)), __dp4a(x, 0x0102, 1), int(__funnelshift_r(0, x, 28)),
                         __float2int_rn(2.5f), __float2int_ru(2.1f), __float2int_rz(x * 1e20f), 7 / (x - out[0])};
  for (int i = 0; i < 13; ++i) out[i] = results[i];
}

__constant__ float coefficients[3];
__device__ int calls;

__global__ void polynomial(float* x) {
  x[threadIdx.x] = coefficients[0] + x[threadIdx.x] * (coefficients[1] + x[threadIdx.x] * coefficients[2]);
  atomicAdd(&calls, 1);
}

extern "C" int set_coefficients(const float* values, int count) {
  cudaMemcpyToSymbol(coefficients, values, count * sizeof(float));
  return cudaGetLastError();
}

extern "C" int count_calls() {
  int count;
  cudaMemcpyFromSymbol(&count, calls, sizeof count);
  return count;
}

namespace detail {
template <class T, int kStep>
static __global__ void __launch_bounds__(64) add(T* x, T more = 0) {
  extern __shared__ int staged[];
  staged[threadIdx.x] = x[threadIdx.x];
  x[threadIdx.x] = staged[threadIdx.x] + kStep + more;
}
}  // namespace detail

extern "C" int through_streams(int joins) {
  int *memory, result;
  cudaStream_t side;
  cudaEvent_t done;
  cudaMalloc(&memory, 4 * sizeof(int));
  cudaMemset(memory, 0, 4 * sizeof(int));
  detail::add<int, (2 > 1)><<<dim3(1), 4, 16>>>(memory);
  cudaFuncSetAttribute(detail::add<int, 10>, cudaFuncAttributeMaxDynamicSharedMemorySize, 100000);
  cudaStreamCreateWithFlags(&side, cudaStreamNonBlocking);
  cudaEventCreate(&done);
  detail::add<int, 10><<<1, 4, 100000, side>>>(memory, 100);
  cudaEventRecord(done, side);
  if (joins) cudaStreamWaitEvent(0, done);
  cudaMemcpy(&result, memory + 3, sizeof result, cudaMemcpyDeviceToHost);
  cudaEventDestroy(done);
  return cudaGetLastError() == cudaSuccess ? result : -1;
}

extern "C" int multiprocessors() {
  cudaDeviceProp properties;
  int count;
  cudaGetDeviceProperties(&properties, 0);
  cudaDeviceGetAttribute(&count, cudaDevAttrMultiProcessorCount, 0);
  return count == properties.multiProcessorCount ? count : -1;
}

__global__ void count_from(int* out, long first) {
  cudaGridDependencySynchronize();
  out[blockIdx.x * blockDim.x + threadIdx.x] = first + threadIdx.x;
}

extern "C" int launch_configured(const unsigned* c, void** arguments) {
  cudaLaunchAttribute early{cudaLaunchAttributeProgrammaticStreamSerialization};
  early.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{dim3(c[0]), dim3(c[3]), 0, nullptr, &early, 1};
  return cudaLaunchKernelEx(&config, count_from, *static_cast<int**>(arguments[0]), -5);
}
