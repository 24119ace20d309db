// The output is many times the input, so writing it is the whole cost. A block takes a tile of distances, works out
// each one's cosine once, and then writes the tile's part of the output in order, 16 bytes to a thread.
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/cuda/CUDAStream.h>
#include <torch/extension.h>

constexpr int THREADS = 256;
constexpr int TILE = 128;  // distances to a block

template <int WIDTH>
struct alignas(4 * WIDTH) Pack {
    float values[WIDTH];
};

// threadIdx.x picks a pack of WIDTH Gaussians, and threadIdx.y a distance.
template <int WIDTH>
__global__ void expand(const float* __restrict__ distances, const float* __restrict__ offsets,
                       Pack<WIDTH>* __restrict__ out, int64_t count, int packs, float coeff, float cutoff) {
    __shared__ float distance[TILE], fade[TILE];
    const int64_t first = int64_t(blockIdx.x) * TILE;
    const int rows = count - first < TILE ? int(count - first) : TILE;

    for (int row = threadIdx.y * blockDim.x + threadIdx.x; row < rows; row += blockDim.x * blockDim.y) {
        const float d = distances[first + row];
        distance[row] = d;
        fade[row] = d < cutoff ? 0.5f * (1.0f + cospif(d / cutoff)) : 0.0f;
    }
    __syncthreads();

    for (int pack = threadIdx.x; pack < packs; pack += blockDim.x) {
        float centre[WIDTH];
        for (int i = 0; i < WIDTH; ++i) centre[i] = offsets[pack * WIDTH + i];
        for (int row = threadIdx.y; row < rows; row += blockDim.y) {
            const float d = distance[row], scale = fade[row];
            Pack<WIDTH> result;
            for (int i = 0; i < WIDTH; ++i) result.values[i] = scale * __expf(coeff * (d - centre[i]) * (d - centre[i]));
            out[(first + row) * packs + pack] = result;
        }
    }
}

template <int WIDTH>
void launch(const torch::Tensor& distances, const torch::Tensor& offsets, torch::Tensor& out, float coeff, float cutoff) {
    const int packs = offsets.numel() / WIDTH;
    const int across = std::min(packs, 32);
    const int64_t count = distances.numel();
    expand<WIDTH><<<(count + TILE - 1) / TILE, dim3(across, THREADS / across), 0, c10::cuda::getCurrentCUDAStream()>>>(
        distances.data_ptr<float>(), offsets.data_ptr<float>(), reinterpret_cast<Pack<WIDTH>*>(out.data_ptr<float>()),
        count, packs, coeff, cutoff);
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
        launch<4>(distances, offsets, out, coeff, cutoff);
    } else {
        launch<1>(distances, offsets, out, coeff, cutoff);
    }
    return out;
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) { module.def("rbf_expansion", &rbf_expansion); }
