#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
#include <cuda_pipeline.h>

namespace cg = cooperative_groups;

__global__ void block_sums(float* out, const float* x) {
  __shared__ float partial[32];
  const cg::thread_block block = cg::this_thread_block();
  const cg::thread_block_tile<32> warp = cg::tiled_partition<32>(block);
  const float sum = cg::reduce(warp, x[cg::this_grid().thread_rank()], cg::plus<float>());
  if (warp.thread_rank() == 0) partial[warp.meta_group_rank()] = sum;
  block.sync();
  const float total = cg::reduce(warp, warp.thread_rank() < warp.meta_group_size() ? partial[warp.thread_rank()] : 0.f,
                                 cg::plus<float>());
  if (block.thread_rank() == 0) out[block.group_index().x] = total;
}

__global__ void tiles(int* out) {
  const auto tile = cg::tiled_partition<8>(cg::tiled_partition<16>(cg::this_thread_block()));
  const int id = threadIdx.x;
  const int results[] = {int(tile.meta_group_rank()), tile.shfl(id, 2), tile.shfl_down(id, 3), tile.shfl_up(id, 3),
                         int(tile.shfl_xor(make_float4(0, 0, 0, id), 1).w), int(tile.ballot(id % 2)),
                         cg::inclusive_scan(tile, 1), cg::exclusive_scan(tile, 2), cg::reduce(tile, id, cg::greater<int>())};
  for (int k = 0; k < 9; ++k) out[id * 9 + k] = results[k];
}

__global__ void partitions(int* out) {
  const int id = threadIdx.x;
  const auto same = cg::labeled_partition(cg::tiled_partition<32>(cg::this_thread_block()), id % 3);
  out[id] = cg::reduce(same, id, cg::plus<int>());
  if (id % 5 == 0) {
    const cg::coalesced_group active = cg::coalesced_threads();
    out[32 + id] = 100 * active.size() + active.thread_rank();
  }
}

__global__ void rotate_blocks(int* out, int* scratch) {
  const cg::grid_group grid = cg::this_grid();
  __shared__ int own;
  if (threadIdx.x == 0) own = blockIdx.x;
  scratch[grid.thread_rank()] = grid.thread_rank();
  grid.sync();  // here
  out[grid.thread_rank()] = scratch[(grid.thread_rank() + blockDim.x) % grid.size()] + 1000 * own;
}

__global__ void staged_copies(float* out, const float* x) {
  __shared__ __align__(16) float first[128], second[128];
  const auto block = cg::this_thread_block();
  __pipeline_memcpy_async(second + 4 * threadIdx.x, x + 4 * threadIdx.x, 16, 4);
  __pipeline_commit();
  __pipeline_wait_prior(0);
  cg::memcpy_async(block, first, x, sizeof first);
  cg::wait(block);
  for (int i = threadIdx.x; i < 128; i += 32) out[i] = first[127 - i] + second[i];
}
