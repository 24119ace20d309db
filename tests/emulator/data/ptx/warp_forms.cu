// The instructions that a warp or a warpgroup runs together, one form to a kernel. A name that ends in `of_X_to_Y` gets
// operands of type X and sums of type Y, and the others get random bits. Those named `group_` run in 128 threads.
#include <cuda.h>
#include <cuda_bf16.h>
#include <mma.h>

#include <cstdint>
#include <cuda/ptx>

namespace ptx = cuda::ptx;
using namespace nvcuda;

#define PARAMETERS uint32_t *out, const uint32_t *in, const CUtensorMap *maps
constexpr int kWords = 4096;

// For a matrix of 128 16-bit elements to a row. A box has 16 rows, each as long as the swizzle.
extern "C" int encode(CUtensorMap* map, void* data, int rows, int swizzle) {
  const cuuint64_t dimensions[] = {128, cuuint64_t(rows)}, strides[] = {256};
  const cuuint32_t box[] = {swizzle ? 8u << swizzle : 24u, 16}, steps[] = {1, 1};
  return cuTensorMapEncodeTiled(map, CU_TENSOR_MAP_DATA_TYPE_FLOAT16, 2, data, dimensions, strides, box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
                                CUtensorMapSwizzle(swizzle), CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
}

__device__ __noinline__ uint32_t* staged(const uint32_t* in) {
  __shared__ alignas(1024) uint32_t words[kWords];
  for (int i = threadIdx.x; i < kWords; i += blockDim.x) words[i] = in[i];
  ptx::fence_proxy_async();
  __syncthreads();
  return words;
}

// %0 to %7 are the thread's words of `out`, %8 to %13 are operands, %14 is an address, and %15 and %16 are descriptors.
#define RUN(text, address, left, right)                                                                                     \
  uint32_t* d = out + 8 * threadIdx.x;                                                                                      \
  const uint32_t* a = in + 6 * threadIdx.x;                                                                                 \
  asm volatile("{ .reg .pred p; .reg .b64 w<10>; " text " }"                                                                \
               : "+r"(d[0]), "+r"(d[1]), "+r"(d[2]), "+r"(d[3]), "+r"(d[4]), "+r"(d[5]), "+r"(d[6]), "+r"(d[7])             \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(a[4]), "r"(a[5]), "r"(address), "l"(left), "l"(right) : "memory")
#define FORM(text) RUN(text, 0, 0ul, 0ul)

__global__ void mma_k8_of_f16_to_f32(PARAMETERS) { FORM("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%8, %9}, {%12}, {%0, %1, %2, %3};"); }
__global__ void mma_k16_of_f16_to_f32(PARAMETERS) { FORM("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%8, %9, %10, %11}, {%12, %13}, {%0, %1, %2, %3};"); }
__global__ void mma_k8_of_bf16_to_f32(PARAMETERS) { FORM("mma.sync.aligned.m16n8k8.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%8, %9}, {%12}, {%0, %1, %2, %3};"); }
__global__ void mma_k16_of_bf16_to_f32(PARAMETERS) { FORM("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%8, %9, %10, %11}, {%12, %13}, {%0, %1, %2, %3};"); }
__global__ void mma_k8_of_f16_to_f16(PARAMETERS) { FORM("mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 {%0, %1}, {%8, %9}, {%12}, {%0, %1};"); }
__global__ void mma_k16_of_f16_to_f16(PARAMETERS) { FORM("mma.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16 {%0, %1}, {%8, %9, %10, %11}, {%12, %13}, {%0, %1};"); }
__global__ void mma_k4_of_f32_to_f32(PARAMETERS) { FORM("mma.sync.aligned.m16n8k4.row.col.f32.tf32.tf32.f32 {%0, %1, %2, %3}, {%8, %9}, {%12}, {%0, %1, %2, %3};"); }
__global__ void mma_k8_of_f32_to_f32(PARAMETERS) { FORM("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0, %1, %2, %3}, {%8, %9, %10, %11}, {%12, %13}, {%0, %1, %2, %3};"); }
__global__ void mma_k32_of_e4m3_to_f32(PARAMETERS) { FORM("mma.sync.aligned.m16n8k32.row.col.f32.e4m3.e4m3.f32 {%0, %1, %2, %3}, {%8, %9, %10, %11}, {%12, %13}, {%0, %1, %2, %3};"); }
__global__ void mma_k32_of_e5m2_to_f32(PARAMETERS) { FORM("mma.sync.aligned.m16n8k32.row.col.f32.e5m2.e5m2.f32 {%0, %1, %2, %3}, {%8, %9, %10, %11}, {%12, %13}, {%0, %1, %2, %3};"); }
__global__ void mma_m8_bytes(PARAMETERS) { FORM("mma.sync.aligned.m8n8k16.row.col.s32.s8.u8.s32 {%0, %1}, {%8}, {%12}, {%0, %1};"); }
__global__ void mma_k16_bytes(PARAMETERS) { FORM("mma.sync.aligned.m16n8k16.row.col.s32.u8.s8.s32 {%0, %1, %2, %3}, {%8, %9}, {%12}, {%0, %1, %2, %3};"); }
__global__ void mma_k32_bytes(PARAMETERS) { FORM("mma.sync.aligned.m16n8k32.row.col.satfinite.s32.s8.s8.s32 {%0, %1, %2, %3}, {%8, %9, %10, %11}, {%12, %13}, {%0, %1, %2, %3};"); }
__global__ void mma_m8_nibbles(PARAMETERS) { FORM("mma.sync.aligned.m8n8k32.row.col.s32.s4.s4.s32 {%0, %1}, {%8}, {%12}, {%0, %1};"); }
__global__ void mma_k64_nibbles(PARAMETERS) { FORM("mma.sync.aligned.m16n8k64.row.col.s32.s4.u4.s32 {%0, %1, %2, %3}, {%8, %9, %10, %11}, {%12, %13}, {%0, %1, %2, %3};"); }
__global__ void mma_k4_of_f64_to_f64(PARAMETERS) {
  FORM("mov.b64 w0, {%0, %1}; mov.b64 w1, {%2, %3}; mov.b64 w2, {%4, %5}; mov.b64 w3, {%6, %7};"
       "mov.b64 w4, {%8, %9}; mov.b64 w5, {%10, %11}; mov.b64 w6, {%12, %13};"
       "mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {w0, w1, w2, w3}, {w4, w5}, {w6}, {w0, w1, w2, w3};"
       "mov.b64 {%0, %1}, w0; mov.b64 {%2, %3}, w1; mov.b64 {%4, %5}, w2; mov.b64 {%6, %7}, w3;");
}

__global__ void shuffles(PARAMETERS) {
  FORM("shfl.sync.up.b32 %0|p, %8, 3, 0x1000, -1; selp.b32 %1, 1, 0, p; shfl.sync.down.b32 %2|p, %8, 5, 0x181f, -1; selp.b32 %3, 1, 0, p;"
       "shfl.sync.bfly.b32 %4, %8, 21, 0x1f, -1; shfl.sync.idx.b32 %5, %8, %9, 0x101f, -1; shfl.sync.bfly.b32 %6, %8, 9, 0x181f, -1;"
       "shfl.sync.idx.b32 %7, %8, %9, 0x0b, -1;");
}
__global__ void votes(PARAMETERS) {
  FORM("setp.lt.s32 p, %8, 0; vote.sync.ballot.b32 %0, !p, -1; vote.sync.any.pred p, p, -1; selp.b32 %1, 1, 0, p;"
       "and.b32 %2, %9, 3; match.any.sync.b32 %3, %2, -1; match.all.sync.b32 %4, %2, -1; elect.sync %5|p, -1; selp.b32 %5, 1, 0, p;"
       "setp.lt.s32 p, %10, 0; vote.sync.uni.pred p, p, -1; selp.b32 %6, 1, 0, p; mov.b32 %7, %%lanemask_le;");
}
__global__ void reductions(PARAMETERS) {
  FORM("redux.sync.add.s32 %0, %8, -1; redux.sync.min.s32 %1, %8, -1; redux.sync.max.u32 %2, %8, -1; redux.sync.min.u32 %3, %8, -1;"
       "redux.sync.and.b32 %4, %8, -1; redux.sync.or.b32 %5, %8, -1; redux.sync.xor.b32 %6, %8, -1;");
}

// Each lane names another line of 16 bytes.
#define ON_LINES(text) uint32_t* words = staged(in); RUN(text, uint32_t(__cvta_generic_to_shared(words + threadIdx.x * 7 % 32 * 4)), 0ul, 0ul)
__global__ void load_tiles(PARAMETERS) {
  ON_LINES("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%0}, [%14]; ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%1, %2}, [%14];"
           "ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%4, %5, %6, %7}, [%14]; movmatrix.sync.aligned.m8n8.trans.b16 %3, %8;");
}
__global__ void load_transposed_tiles(PARAMETERS) {
  ON_LINES("ldmatrix.sync.aligned.m8n8.x1.trans.shared.b16 {%0}, [%14]; ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%1, %2}, [%14];"
           "ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%4, %5, %6, %7}, [%14];");
}
__global__ void store_tiles(PARAMETERS) {
  ON_LINES("stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%14], {%8, %9, %10, %11}; stmatrix.sync.aligned.m8n8.x2.shared.b16 [%14+512], {%12, %13};");
  __syncthreads();
  for (int i = 0; i < 8; ++i) d[i] = words[8 * threadIdx.x + i];
}
__global__ void copies_with_zero_fill(PARAMETERS) {
  uint32_t* words = staged(in);
  RUN("cp.async.cg.shared.global [%14], [%15], 16, 6; cp.async.ca.shared.global [%14+16], [%15+16], 8; cp.async.ca.shared.global [%14+24], [%15+32], 4, 0;"
      "cp.async.wait_all; ld.shared.v4.b32 {%0, %1, %2, %3}, [%14]; ld.shared.v4.b32 {%4, %5, %6, %7}, [%14+16];",
      uint32_t(__cvta_generic_to_shared(words + 8 * threadIdx.x)), __cvta_generic_to_global(in + 1024 + 12 * threadIdx.x), 0ul);
}

// Programs count on where the elements of an accumulator lie, though the manual does not promise it.
template <int M, int N, int K, class T, class Stored, class Layout>
__device__ void wmma_product(uint32_t* out, const uint32_t* in) {
  wmma::fragment<wmma::matrix_a, M, N, K, T, Layout> left;
  wmma::fragment<wmma::matrix_b, M, N, K, T, Layout> right;
  wmma::fragment<wmma::accumulator, M, N, K, float> sums;
  wmma::load_matrix_sync(left, reinterpret_cast<const Stored*>(in), 32);
  wmma::load_matrix_sync(right, reinterpret_cast<const Stored*>(in + 2048), 32);
  for (int i = 0; i < 8; ++i) sums.x[i] = __uint_as_float(out[8 * threadIdx.x + i]);
  wmma::mma_sync(sums, left, right, sums);
  for (int i = 0; i < 8; ++i) out[8 * threadIdx.x + i] = __float_as_uint(sums.x[i]);
}
__global__ void wmma_square_of_f16_to_f32(PARAMETERS) { wmma_product<16, 16, 16, half, half, wmma::row_major>(out, in); }
__global__ void wmma_tall_of_f16_to_f32(PARAMETERS) { wmma_product<32, 8, 16, half, half, wmma::col_major>(out, in); }
__global__ void wmma_wide_of_bf16_to_f32(PARAMETERS) { wmma_product<8, 32, 16, nv_bfloat16, nv_bfloat16, wmma::row_major>(out, in); }
__global__ void wmma_square_of_f32_to_f32(PARAMETERS) { wmma_product<16, 16, 8, wmma::precision::tf32, float, wmma::col_major>(out, in); }

// `mode` is 0 for no swizzle, and 1 to 3 for one of 128, 64 and 32 bytes.
__device__ uint64_t descriptor(const uint32_t* start, uint64_t leading, uint64_t stride, uint64_t mode) {
  return (__cvta_generic_to_shared(start) & 0x3FFFF) >> 4 | leading >> 4 << 16 | stride >> 4 << 32 | mode << 62;
}
#define GROUP(form, operands, skipped, leading, stride, mode)                                                               \
  const uint32_t* words = staged(in);                                                                                       \
  RUN("wgmma.fence.sync.aligned; wgmma.mma_async.sync.aligned." form " " operands ";"                                       \
      "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;",                                                  \
      0, descriptor(words + skipped / 4, leading, stride, mode), descriptor(words + 2048 + skipped / 4, leading, stride, mode))
#define SUMS "{%0, %1, %2, %3, %4, %5, %6, %7}, "
#define HALVES "m64n16k16.f32.f16.f16"
__global__ void group_plain_of_f16_to_f32(PARAMETERS) { GROUP(HALVES, SUMS "%15, %16, 1, 1, 1, 0, 0", 0, 128, 512, 0); }
__global__ void group_swizzle128_of_f16_to_f32(PARAMETERS) { GROUP(HALVES, SUMS "%15, %16, 1, 1, -1, 0, 0", 96, 16, 1024, 1); }
__global__ void group_swizzle64_of_f16_to_f32(PARAMETERS) { GROUP(HALVES, SUMS "%15, %16, 0, 1, 1, 0, 0", 32, 16, 512, 2); }
__global__ void group_swizzle32_of_f16_to_f32(PARAMETERS) { GROUP(HALVES, SUMS "%15, %16, 1, -1, -1, 0, 0", 0, 16, 256, 3); }
__global__ void group_transposed_of_f16_to_f32(PARAMETERS) { GROUP(HALVES, SUMS "%15, %16, 1, 1, 1, 1, 1", 0, 128, 512, 0); }
__global__ void group_transposed128_of_f16_to_f32(PARAMETERS) { GROUP(HALVES, SUMS "%15, %16, 1, 1, 1, 1, 1", 0, 4096, 1024, 1); }
__global__ void group_transposed64_of_f16_to_f32(PARAMETERS) { GROUP(HALVES, SUMS "%15, %16, 1, 1, 1, 1, 1", 0, 2048, 512, 2); }
__global__ void group_transposed32_of_f16_to_f32(PARAMETERS) { GROUP(HALVES, SUMS "%15, %16, 1, 1, 1, 1, 1", 0, 1024, 256, 3); }
__global__ void group_registers_of_bf16_to_f32(PARAMETERS) { GROUP("m64n16k16.f32.bf16.bf16", SUMS "{%8, %9, %10, %11}, %16, 1, 1, 1, 1", 0, 4096, 1024, 1); }
__global__ void group_wide_of_f16_to_f16(PARAMETERS) { GROUP("m64n32k16.f16.f16.f16", SUMS "%15, %16, 1, 1, 1, 0, 0", 0, 16, 1024, 1); }
__global__ void group_swizzle128_of_f32_to_f32(PARAMETERS) { GROUP("m64n16k8.f32.tf32.tf32", SUMS "%15, %16, 1, 1, 1", 32, 16, 1024, 1); }
__global__ void group_swizzle128_of_e4m3_to_f32(PARAMETERS) { GROUP("m64n16k32.f32.e4m3.e4m3", SUMS "%15, %16, 1, 1, 1", 64, 16, 1024, 1); }
__global__ void group_registers_of_e5m2_to_f32(PARAMETERS) { GROUP("m64n16k32.f32.e5m2.e5m2", SUMS "{%8, %9, %10, %11}, %16, 1, 1, 1", 0, 16, 512, 2); }
__global__ void group_bytes(PARAMETERS) { GROUP("m64n16k32.s32.s8.u8", SUMS "%15, %16, 1", 0, 128, 256, 0); }

// The first four maps are of `in` and the next four of `out`, each with another swizzle.
__device__ void load_box(uint32_t* out, const uint32_t* in, const CUtensorMap* maps, int swizzle, int column, int row) {
  __shared__ uint64_t full;
  if (threadIdx.x == 0) ptx::mbarrier_init(&full, 1);
  uint32_t* words = staged(in);
  if (threadIdx.x == 0) {
    const int corner[] = {column, row};
    ptx::mbarrier_arrive_expect_tx(ptx::sem_release, ptx::scope_cta, ptx::space_shared, &full, 16 * (swizzle ? 16 << swizzle : 48));
    ptx::cp_async_bulk_tensor(ptx::space_cluster, ptx::space_global, words, maps + swizzle, corner, &full);
  }
  while (!ptx::mbarrier_try_wait_parity(&full, 0)) {}
  for (int i = 0; i < 8; ++i) out[8 * threadIdx.x + i] = words[8 * threadIdx.x + i];
}
__global__ void group_load_box(PARAMETERS) { load_box(out, in, maps, 0, -8, -3); }
__global__ void group_load_box32(PARAMETERS) { load_box(out, in, maps, 1, 120, 5); }
__global__ void group_load_box64(PARAMETERS) { load_box(out, in, maps, 2, 8, 57); }
__global__ void group_load_box128(PARAMETERS) { load_box(out, in, maps, 3, 72, 1); }

template <bool kAdds>
__device__ void store_box(const uint32_t* in, const CUtensorMap* map, int column, int row) {
  const uint32_t* words = staged(in);
  const int corner[] = {column, row};
  if (threadIdx.x) return;
  if (kAdds) ptx::cp_reduce_async_bulk_tensor(ptx::space_global, ptx::space_shared, ptx::op_add, map, corner, words);
  else ptx::cp_async_bulk_tensor(ptx::space_global, ptx::space_shared, map, corner, words);
  ptx::cp_async_bulk_commit_group();
  ptx::cp_async_bulk_wait_group(ptx::n32_t<0>());
}
__global__ void group_store_box(PARAMETERS) { store_box<false>(in, maps + 4, 112, 3); }
__global__ void group_store_box128(PARAMETERS) { store_box<false>(in, maps + 7, 80, 0); }
__global__ void group_add_box64_of_f16_to_f16(PARAMETERS) { store_box<true>(in, maps + 6, 8, 2); }
