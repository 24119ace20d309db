// A node's scores are one run of memory, [edges, heads]. A warp reads it in order, so a lane always meets the same
// head, and the lanes of a head combine by shuffles. A hub would hold its warp up for long: the whole block takes it.
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/cuda/CUDAStream.h>
#include <torch/extension.h>

constexpr int WARP = 32;
constexpr int WARPS = 16;  // and so nodes, to a block
constexpr int HUB = 512;   // scores, above which a node is a hub

struct Max {
    __device__ float operator()(float a, float b) const { return fmaxf(a, b); }
};
struct Sum {
    __device__ float operator()(float a, float b) const { return a + b; }
};

// Combines the values of the threads that share a head: every `width`-th of a warp, or of the block.
template <bool WHOLE_BLOCK, typename Combine>
__device__ float reduce(float value, int width, Combine combine) {
    for (int step = width; step < WARP; step *= 2) value = combine(value, __shfl_xor_sync(0xffffffff, value, step));
    if (WHOLE_BLOCK) {
        __shared__ float partial[WARPS][WARP];
        const int lane = threadIdx.x % WARP;
        partial[threadIdx.x / WARP][lane] = value;
        __syncthreads();
        value = partial[0][lane];
        for (int warp = 1; warp < WARPS; ++warp) value = combine(value, partial[warp][lane]);
        __syncthreads();  // the next hub writes `partial` again
    }
    return value;
}

template <bool WHOLE_BLOCK>
__device__ void softmax(const float* __restrict__ scores, float* __restrict__ out, int begin, int end, int heads,
                        int width) {
    const int team = WHOLE_BLOCK ? WARPS * WARP : WARP;
    const int rank = threadIdx.x % team;
    const int head = blockIdx.y * width + rank % width;
    const int64_t first = int64_t(begin + rank / width) * heads + head;
    const int64_t last = head < heads ? int64_t(end) * heads : 0;  // a spare lane only joins the reductions
    const int step = team / width * heads;

    float peak = -INFINITY, total = 0.0f;
#pragma unroll 4
    for (int64_t i = first; i < last; i += step) peak = fmaxf(peak, scores[i]);
    peak = reduce<WHOLE_BLOCK>(peak, width, Max());
#pragma unroll 4
    for (int64_t i = first; i < last; i += step) total += __expf(scores[i] - peak);
    const float scale = 1.0f / reduce<WHOLE_BLOCK>(total, width, Sum());
#pragma unroll 4
    for (int64_t i = first; i < last; i += step) out[i] = __expf(scores[i] - peak) * scale;
}

// `width` heads, a power of two, lie side by side in a warp; blockIdx.y covers the rest.
__global__ void __launch_bounds__(WARPS * WARP)
softmax_by_node(const int* __restrict__ row_ptr, const float* __restrict__ scores, float* __restrict__ out, int nodes,
                int heads, int width) {
    // Hubs tend to be neighbours, so a block's nodes lie far apart.
    __shared__ int2 rows[WARPS];
    if (threadIdx.x < WARPS) {
        const int node = blockIdx.x + threadIdx.x * gridDim.x;
        rows[threadIdx.x] = node < nodes ? make_int2(row_ptr[node], row_ptr[node + 1]) : make_int2(0, 0);
    }
    __syncthreads();

    const int most_edges = HUB / width;
    const int2 own = rows[threadIdx.x / WARP];
    if (own.y - own.x <= most_edges) softmax<false>(scores, out, own.x, own.y, heads, width);
    for (const int2 row : rows) {
        if (row.y - row.x > most_edges) softmax<true>(scores, out, row.x, row.y, heads, width);
    }
}

torch::Tensor edge_softmax(torch::Tensor row_ptr, torch::Tensor scores) {
    TORCH_CHECK(scores.is_cuda() && row_ptr.device() == scores.device(), "all tensors must be on one GPU");
    TORCH_CHECK(row_ptr.dim() == 1 && row_ptr.dtype() == torch::kInt, "row_ptr must be a vector of int32");
    TORCH_CHECK(scores.dim() == 2 && scores.dtype() == torch::kFloat, "scores must be [edges, heads], in float32");
    const c10::cuda::CUDAGuard guard(scores.device());
    row_ptr = row_ptr.contiguous();
    scores = scores.contiguous();

    auto out = torch::empty(scores.sizes(), scores.options());
    if (out.numel() == 0) return out;
    const int nodes = row_ptr.size(0) - 1, heads = scores.size(1);
    int width = 1;
    while (width < heads && width < WARP) width *= 2;
    const dim3 grid((nodes + WARPS - 1) / WARPS, (heads + width - 1) / width);
    softmax_by_node<<<grid, WARPS * WARP, 0, c10::cuda::getCurrentCUDAStream()>>>(
        row_ptr.data_ptr<int>(), scores.data_ptr<float>(), out.data_ptr<float>(), nodes, heads, width);
    C10_CUDA_KERNEL_LAUNCH_CHECK();
    return out;
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) { module.def("edge_softmax", &edge_softmax); }
