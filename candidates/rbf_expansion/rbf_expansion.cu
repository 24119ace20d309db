// The output is many times the input, so writing it is the whole cost. A block takes a tile of distances, works out
// each one's cosine once, and then writes the tile's part of the output in order, 16 bytes to a thread.
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/cuda/CUDAStream.h>
#include <torch/extension.h>

constexpr int THREADS = 256;
constexpr int TILE = 64;        // distances to a block
constexpr int BURST = 1 << 19;  // distances that are read ahead at a time
constexpr int SECTOR = 8;       // floats that the cache fetches together

// Memory loses time whenever it turns from writing to reading. So the first blocks of each burst draw the whole next
// burst into the L2 cache, where the streaming stores leave it alone. That makes the kernel a tenth faster.
__device__ void read_ahead(const volatile float* distances, int64_t first, int64_t count, int rank, int threads) {
    const int64_t ahead = (first % BURST / TILE * threads + rank) * SECTOR, own = first / BURST * BURST + ahead;
    if (ahead >= BURST) return;
    if (own + BURST < count) (void)distances[own + BURST];
    if (first < BURST && own < count) (void)distances[own];
}

// threadIdx.x picks a pack of Gaussians, and threadIdx.y a distance. A Pack is a float4 or a float.
template <typename Pack>
__global__ void expand(const float* __restrict__ distances, const float* __restrict__ offsets, Pack* __restrict__ out,
                       int64_t count, int packs, float coeff, float cutoff) {
    constexpr int WIDTH = sizeof(Pack) / sizeof(float);
    __shared__ float distance[TILE], fade[TILE];
    const int64_t first = int64_t(blockIdx.x) * TILE;
    const int rows = min(count - first, int64_t(TILE)), rank = threadIdx.y * blockDim.x + threadIdx.x;

    read_ahead(distances, first, count, rank, blockDim.x * blockDim.y);
    if (rank < rows) {
        const float d = distances[first + rank];
        distance[rank] = d;
        fade[rank] = d < cutoff ? 0.5f * (1.0f + cospif(__fdiv_rn(d, cutoff))) : 0.0f;
    }
    float centre[WIDTH];
    const auto load_centres = [&](int pack) {
        for (int i = 0; i < WIDTH; ++i) centre[i] = offsets[min(pack, packs - 1) * WIDTH + i];
    };
    load_centres(threadIdx.x);  // before the barrier, so that one wait for memory serves both loads
    __syncthreads();

    for (int pack = threadIdx.x; pack < packs; load_centres(pack += blockDim.x)) {
#pragma unroll 4
        for (int row = threadIdx.y; row < rows; row += blockDim.y) {
            const float d = distance[row], scale = fade[row];
            alignas(Pack) float values[WIDTH];
            for (int i = 0; i < WIDTH; ++i) values[i] = scale * expf(coeff * (d - centre[i]) * (d - centre[i]));
            __stcs(out + (first + row) * packs + pack, *reinterpret_cast<Pack*>(values));
        }
    }
}

template <typename Pack>
void launch(const torch::Tensor& distances, const torch::Tensor& offsets, torch::Tensor& out, float coeff,
            float cutoff) {
    const int packs = offsets.nbytes() / sizeof(Pack);
    const int across = std::min(packs, 32);
    const int64_t count = distances.numel();
    expand<<<(count + TILE - 1) / TILE, dim3(across, THREADS / across), 0, c10::cuda::getCurrentCUDAStream()>>>(
        distances.data_ptr<float>(), offsets.data_ptr<float>(), static_cast<Pack*>(out.data_ptr()), count, packs, coeff,
        cutoff);
    C10_CUDA_KERNEL_LAUNCH_CHECK();
}

torch::Tensor rbf_expansion(torch::Tensor distances, torch::Tensor offsets, double coeff, double cutoff) {
    TORCH_CHECK(distances.is_cuda() && offsets.device() == distances.device(), "all tensors must be on one GPU");
    TORCH_CHECK(distances.dtype() == torch::kFloat && offsets.dtype() == torch::kFloat, "only float32 is supported");
    const c10::cuda::CUDAGuard guard(distances.device());
    distances = distances.contiguous();
    offsets = offsets.contiguous();

    auto shape = distances.sizes().vec();
    shape.push_back(offsets.numel());
    auto out = torch::empty(shape, distances.options());
    if (out.numel() == 0) return out;
    if (offsets.numel() % 4 == 0) {
        launch<float4>(distances, offsets, out, coeff, cutoff);
    } else {
        launch<float>(distances, offsets, out, coeff, cutoff);
    }
    return out;
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) { module.def("rbf_expansion", &rbf_expansion); }
