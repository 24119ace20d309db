#include <cuda_bf16.h>
#include <cuda_fp16.h>

#define STORE(T, ...)                                         \
  const T results[] = {__VA_ARGS__};                          \
  constexpr int count = sizeof results / sizeof(T);           \
  for (int k = 0; k < count; ++k) out[i * count + k] = results[k]

#define FIRST_INDEX const int i = blockIdx.x * blockDim.x + threadIdx.x

__global__ void math(float* out, const float* in) {
  FIRST_INDEX;
  const float x = in[i], p = fabsf(x) + 0.1f;
  STORE(float, __expf(x), __logf(p), rsqrtf(p), __powf(p, x), __fdividef(x, p), __saturatef(x), __sinf(x), tanhf(x),
        erff(x), erfinvf(tanhf(x) / 2), normcdff(x), erfcxf(x), sinpif(x), __frcp_rn(p), __fmaf_rn(x, x, p), rcbrtf(p),
        max(x, NAN), exp10f(x), normcdfinvf(1 / (1 + p)));
}

__global__ void directed(float* out, const float* in) {
  FIRST_INDEX;
  STORE(float, __fdiv_rd(in[i], 3), __fdiv_ru(in[i], 3), __fdiv_rz(in[i], 3));
}

__global__ void to_half(__half* out, const float* x) {
  FIRST_INDEX;
  STORE(__half, __float2half(x[i]), __float2half_rd(x[i]), __float2half_ru(x[i]), __float2half_rz(x[i]));
}

__global__ void to_bfloat16(__nv_bfloat16* out, const float* x) {
  FIRST_INDEX;
  STORE(__nv_bfloat16, __float2bfloat16(x[i]), __float2bfloat16_rd(x[i]), __float2bfloat16_ru(x[i]),
        __float2bfloat16_rz(x[i]));
}

__global__ void from_half(float2* out, const __half2* x) {
  FIRST_INDEX;
  out[i] = __half22float2(x[i]);
}

__global__ void from_bfloat16(float2* out, const __nv_bfloat162* x) {
  FIRST_INDEX;
  out[i] = __bfloat1622float2(x[i]);
}

template <class Pair>
__device__ void pair_arithmetic(Pair* out, Pair* total, Pair a, Pair b) {
  FIRST_INDEX;
  Pair next = a;
  ++next;
  STORE(Pair, __hadd2(a, b), a - b, a * b, __h2div(a, b), __hfma2(a, b, a), __hmax2(a, b), __habs2(a), -a, h2exp(a),
        __hgt2(a, b), __lowhigh2highlow(a), __shfl_xor_sync(0xffffffff, a, 1), next, Pair(a.x * b.x, __hmin(a.y, b.y)));
  atomicAdd(total, __hgt2(a, b));
}

__global__ void half_pairs(__half2* out, __half2* total, const __half2* a, const __half2* b) {
  pair_arithmetic(out, total, a[threadIdx.x], b[threadIdx.x]);
}

__global__ void bfloat16_pairs(__nv_bfloat162* out, __nv_bfloat162* total, const __nv_bfloat162* a, const __nv_bfloat162* b) {
  pair_arithmetic(out, total, a[threadIdx.x], b[threadIdx.x]);
}

__global__ void packed_halves(uint4* out, const uint4* x) {
  union {
    uint4 bits;
    __half2 pairs[4];
  } pack{x[threadIdx.x]};
  for (__half2& pair : pack.pairs) pair = __hmul2(pair, __half2(__half2_raw{0x4000, 0x4000}));
  out[threadIdx.x] = pack.bits;
}
