// Any size in three launches: normalise and project to queries, keys, values and gates; attend and gate; project again.
// Every tensor keeps the input's layout, [batch, sequences, residues, channels], so nothing is transposed.
// A small problem mostly waits, so each kernel asks for all of a tile before it uses any, and starts early.
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/cuda/CUDAStream.h>
#include <torch/extension.h>

#include <cfloat>

#include "common.cuh"

constexpr int THREADS = 128;
constexpr int ACROSS = 16, DOWN = THREADS / ACROSS;  // the threads of `project`
constexpr int EACH = 4;                              // rows to a thread, DOWN apart; it has 4 columns, ACROSS apart
constexpr int TILE = 4 * ACROSS;                     // columns and depth of a tile
constexpr int PARTS = 4, QUERIES = THREADS / PARTS;  // the threads of `attend`: PARTS share a query's keys
constexpr int KEYS = 64;                             // to a tile
constexpr int RUN = 4;                               // keys between two rescalings

// Indexing a kernel's argument by a variable would copy it to local memory.
__device__ const float* pick(const float* const (&all)[4], int index) {
    return index < 2 ? (index == 0 ? all[0] : all[1]) : (index == 2 ? all[2] : all[3]);
}

// From Hopper on, a kernel may start before the last one has ended, and wait only where it needs that one's results.
__device__ void await_last_kernel() {
#if __CUDA_ARCH__ >= 900
    cudaGridDependencySynchronize();
#endif
}

// Only `attend` does so. Blocks that start beside the first kernel's would crowd onto the few processors with room.
__device__ void let_next_kernel_start() {
#if __CUDA_ARCH__ >= 900
    cudaTriggerProgrammaticLaunchCompletion();
#endif
}

// row[k] to row[k + 3], and `outside` from row[size] on. Where rows are aligned, that is one load.
template <bool ALIGNED>
__device__ float4 load(const float* row, int k, int size, float outside = 0.0f) {
    if (ALIGNED && k < size) return *reinterpret_cast<const float4*>(row + k);
    const auto one = [&](int i) { return !ALIGNED && i < size ? row[i] : outside; };
    return {one(k), one(k + 1), one(k + 2), one(k + 3)};
}

// The mean of each row, and the inverse of its deviation. ACROSS neighbouring threads share a row.
template <bool ALIGNED>
__device__ void measure(const float* (&rows)[EACH], int channels, float eps, float (&mean)[EACH],
                        float (&scale)[EACH]) {
    const float share = 1.0f / channels;
#pragma unroll 1
    for (int k = threadIdx.x % ACROSS * 4; k < channels; k += TILE) {
        for (int i = 0; i < EACH; ++i) mean[i] = dot(mean[i], load<ALIGNED>(rows[i], k, channels), {1, 1, 1, 1});
    }
    for (int i = 0; i < EACH; ++i) mean[i] = sum_of_lanes<1, ACROSS>(mean[i]) * share;
#pragma unroll 1
    for (int k = threadIdx.x % ACROSS * 4; k < channels; k += TILE) {
        for (int i = 0; i < EACH; ++i) {
            const float4 v = load<ALIGNED>(rows[i], k, channels, mean[i]);
            const float4 centred{v.x - mean[i], v.y - mean[i], v.z - mean[i], v.w - mean[i]};
            scale[i] = dot(scale[i], centred, centred);
        }
    }
    for (int i = 0; i < EACH; ++i) scale[i] = rsqrtf(sum_of_lanes<1, ACROSS>(scale[i]) * share + eps);
}

template <bool ALIGNED, bool NORMALISE>
__global__ void __launch_bounds__(THREADS)
project(const float* in, float* out, const Layers layers, const Norm norm, int64_t rows, int channels) {
    // The padding makes neighbouring rows start in different banks.
    __shared__ __align__(16) float inputs[EACH * DOWN][TILE + 4];
    __shared__ __align__(16) float weights[TILE][TILE + 4];
    const float *weight = pick(layers.weight, blockIdx.z), *bias = pick(layers.bias, blockIdx.z);
    const int64_t first_row = int64_t(blockIdx.x) * EACH * DOWN;
    const int first_column = blockIdx.y * TILE;
    // In loading, a row's threads are neighbours. In multiplying, neighbouring lanes read the same weights, and every
    // second one the same rows.
    const int lane = threadIdx.x % ACROSS * 4, line = threadIdx.x / ACROSS;
    const int x = threadIdx.x / 2 % ACROSS, y = line / 2 * 2 + threadIdx.x % 2;

    // Rows and columns past the end repeat the last one, and are never written.
    const float* source[EACH];
    float offset[4], mean[EACH] = {}, scale[EACH] = {}, sums[EACH][4] = {};
    for (int i = 0; i < EACH; ++i) source[i] = in + min(first_row + line + i * DOWN, rows - 1) * channels;
    for (int j = 0; j < 4; ++j) offset[j] = bias ? bias[min(first_column + x + j * ACROSS, channels - 1)] : 0.0f;

#pragma unroll 1
    for (int start = 0; start < channels; start += TILE) {
        float4 input[EACH], column[TILE / DOWN];
        for (int j = 0; j < TILE / DOWN; ++j) {
            const int64_t index = min(first_column + line + j * DOWN, channels - 1);
            column[j] = load<ALIGNED>(weight + index * channels, start + lane, channels);
        }
        if (!NORMALISE) await_last_kernel();
        for (int i = 0; i < EACH; ++i) input[i] = load<ALIGNED>(source[i], start + lane, channels);
        if (NORMALISE) {
            const float4 w = load<ALIGNED>(norm.weight, start + lane, channels);
            const float4 b = load<ALIGNED>(norm.bias, start + lane, channels);
            if (start == 0) measure<ALIGNED>(source, channels, norm.eps, mean, scale);
            for (int i = 0; i < EACH; ++i) {
                const auto normal = [&](float value) { return (value - mean[i]) * scale[i]; };
                const float4 v = input[i];
                input[i] = {normal(v.x) * w.x + b.x, normal(v.y) * w.y + b.y,
                            normal(v.z) * w.z + b.z, normal(v.w) * w.w + b.w};
            }
        }
        for (int i = 0; i < EACH; ++i) four(&inputs[line + i * DOWN][lane]) = input[i];
        for (int j = 0; j < TILE / DOWN; ++j) four(&weights[line + j * DOWN][lane]) = column[j];
        __syncthreads();
#pragma unroll
        for (int k = 0; k < TILE; k += 4) {
            for (int i = 0; i < EACH; ++i) {
                const float4 a = four(&inputs[y + i * DOWN][k]);
                for (int j = 0; j < 4; ++j) sums[i][j] = dot(sums[i][j], a, four(&weights[x + j * ACROSS][k]));
            }
        }
        __syncthreads();
    }

    for (int i = 0; i < EACH; ++i) {
        const int64_t row = first_row + y + i * DOWN;
        float* to = out + (blockIdx.z * rows + row) * channels + first_column + x;
        for (int j = 0; j < 4; ++j) {
            if (row < rows && first_column + x + j * ACROSS < channels) to[j * ACROSS] = sums[i][j] + offset[j];
        }
    }
}

// ROWS sequences of one head into shared memory, padded with zeros.
template <bool ALIGNED, int ROWS, int PADDED>
__device__ void fetch(float (&tile)[ROWS][PADDED], const float* first, int64_t stride, int count, int width) {
    constexpr int WIDTH = PADDED - 4;
#pragma unroll
    for (int start = 0; start < ROWS * WIDTH; start += 4 * THREADS) {
        const int row = (start + 4 * threadIdx.x) / WIDTH, c = 4 * threadIdx.x % WIDTH;
        four(&tile[row][c]) = load<ALIGNED>(first + row * stride, c, row < count ? width : 0);
    }
}

// A block has QUERIES queries of one head in one column, each padded to WIDTH channels. The softmax is online: a
// thread keeps the largest score so far, and rescales what it has gathered when a larger one comes.
template <bool ALIGNED, int WIDTH>
__global__ void __launch_bounds__(THREADS)
attend(const float* projected, const bool* mask, float* out, int64_t size, int sequences, int residues, int heads,
       int width) {
    __shared__ __align__(16) float queries[QUERIES][WIDTH + 4];
    __shared__ __align__(16) float keys[KEYS][WIDTH + 4];
    __shared__ __align__(16) float values[KEYS][WIDTH + 4];
    __shared__ bool visible[KEYS];
    const int head = blockIdx.x % heads, residue = blockIdx.x / heads % residues;
    const int64_t position = int64_t(blockIdx.x / heads / residues) * sequences * residues + residue;
    const int64_t stride = int64_t(residues) * heads * width, top = (position * heads + head) * width;
    const int first_query = blockIdx.y * QUERIES;
    constexpr int SPAN = 32 / PARTS;  // queries to a warp
    const int own = threadIdx.x / 32 * SPAN + threadIdx.x % SPAN, part = threadIdx.x % 32 / SPAN;
    let_next_kernel_start();

    // The peak starts finite, so that a hidden key's share is exp(-inf) and never NaN.
    float peak = -FLT_MAX, total = 0.0f, gathered[WIDTH] = {};
    const float scale = rsqrtf(width);
    for (int start = 0; start < sequences; start += KEYS) {
        const int key = start + threadIdx.x;
        const bool is_visible = threadIdx.x < KEYS && key < sequences && mask[position + int64_t(key) * residues];
        await_last_kernel();
        if (start == 0) {
            fetch<ALIGNED>(queries, projected + top + first_query * stride, stride, sequences - first_query, width);
        }
        fetch<ALIGNED>(keys, projected + size + top + start * stride, stride, sequences - start, width);
        fetch<ALIGNED>(values, projected + 2 * size + top + start * stride, stride, sequences - start, width);
        if (threadIdx.x < KEYS) visible[threadIdx.x] = is_visible;
        __syncthreads();

        float4 query[WIDTH / 4];
        for (int c = 0; c < WIDTH / 4; ++c) query[c] = four(&queries[own][4 * c]);
#pragma unroll 1
        for (int first = part; first < KEYS; first += RUN * PARTS) {
            float scores[RUN] = {}, new_peak = peak;
#pragma unroll
            for (int i = 0; i < RUN; ++i) {
                float* channels = keys[first + i * PARTS];
                for (int c = 0; c < WIDTH / 4; ++c) scores[i] = dot(scores[i], query[c], four(channels + 4 * c));
                scores[i] = visible[first + i * PARTS] ? scores[i] * scale : -INFINITY;
                new_peak = fmaxf(new_peak, scores[i]);
            }
            const float kept = __expf(peak - new_peak);
            peak = new_peak;
            total *= kept;
            for (int c = 0; c < WIDTH; ++c) gathered[c] *= kept;
#pragma unroll
            for (int i = 0; i < RUN; ++i) {
                const float share = __expf(scores[i] - peak);
                total += share;
                for (int c = 0; c < WIDTH; ++c) gathered[c] += share * values[first + i * PARTS][c];
            }
        }
        __syncthreads();
    }

    // Join the parts. Their results go through shared memory, so that neighbouring threads write neighbouring channels.
    float highest = peak;
    for (int step = SPAN; step < 32; step *= 2) highest = fmaxf(highest, __shfl_xor_sync(0xffffffff, highest, step));
    const float kept = __expf(peak - highest);
    total = sum_of_lanes<SPAN, 32>(total * kept);
    const float factor = total > 0.0f ? __fdividef(kept, total) : 0.0f;  // nothing visible: it attends to nothing
#pragma unroll
    for (int c = 0; c < WIDTH; ++c) {
        const float sum = sum_of_lanes<SPAN, 32>(gathered[c] * factor);
        if (part == 0) queries[own][c] = sum;
    }
    __syncthreads();

    const int row = threadIdx.x / PARTS;
    const int64_t at = top + (first_query + row) * stride;
    const int end = first_query + row < sequences ? width : 0;
    for (int c = threadIdx.x % PARTS * 4; c < end; c += PARTS * 4) {
        const float4 gate = load<ALIGNED>(projected + 3 * size + at, c, end);
        const float logits[] = {gate.x, gate.y, gate.z, gate.w};
        for (int i = 0; i < 4; ++i) {
            if (ALIGNED || c + i < end) out[at + c + i] = __fdividef(queries[row][c + i], 1.0f + __expf(-logits[i]));
        }
    }
}

int tiles(int64_t size, int tile) { return (size + tile - 1) / tile; }

// Starts a kernel early, if it was compiled with `await_last_kernel` in it.
template <typename Kernel, typename... Arguments>
void launch_early(Kernel kernel, dim3 grid, Arguments... arguments) {
    cudaFuncAttributes compiled;
    C10_CUDA_CHECK(cudaFuncGetAttributes(&compiled, kernel));
    cudaLaunchAttribute early{cudaLaunchAttributeProgrammaticStreamSerialization};
    early.val.programmaticStreamSerializationAllowed = compiled.ptxVersion >= 90;
    const cudaLaunchConfig_t config{grid, dim3(THREADS), 0, c10::cuda::getCurrentCUDAStream(), &early, 1};
    C10_CUDA_CHECK(cudaLaunchKernelEx(&config, kernel, arguments...));
}

template <bool ALIGNED>
torch::Tensor launch(const torch::Tensor& msa, const torch::Tensor& mask, Norm norm, Layers before, Layers after,
                     int heads) {
    const int sequences = msa.size(1), residues = msa.size(2), channels = msa.size(3), width = channels / heads;
    const int64_t rows = mask.numel(), size = msa.numel();
    auto out = torch::empty(msa.sizes(), msa.options());
    if (size == 0) return out;
    auto workspace = torch::empty({5, size}, msa.options());
    float *projected = workspace.data_ptr<float>(), *attended = projected + 4 * size;
    const auto stream = c10::cuda::getCurrentCUDAStream();
    const int row_tiles = tiles(rows, EACH * DOWN), column_tiles = tiles(channels, TILE);
    const auto attention = width <= 16 ? attend<ALIGNED, 16> : width <= 32 ? attend<ALIGNED, 32> : attend<ALIGNED, 64>;

    project<ALIGNED, true><<<dim3(row_tiles, column_tiles, 4), THREADS, 0, stream>>>(
        msa.data_ptr<float>(), projected, before, norm, rows, channels);
    C10_CUDA_KERNEL_LAUNCH_CHECK();
    launch_early(attention, dim3(msa.size(0) * residues * heads, tiles(sequences, QUERIES)), projected,
                 mask.data_ptr<bool>(), attended, size, sequences, residues, heads, width);
    launch_early(project<ALIGNED, false>, dim3(row_tiles, column_tiles), attended, out.data_ptr<float>(), after, norm,
                 rows, channels);
    return out;
}

torch::Tensor msa_attention(torch::Tensor msa, torch::Tensor mask, torch::Tensor norm_weight, torch::Tensor norm_bias,
                            torch::Tensor query_weight, torch::Tensor key_weight, torch::Tensor value_weight,
                            torch::Tensor gate_weight, torch::Tensor gate_bias, torch::Tensor out_weight,
                            torch::Tensor out_bias, int64_t heads, double eps) {
    TORCH_CHECK(msa.dim() == 4, "the alignment must be [batch, sequences, residues, channels]");
    TORCH_CHECK(mask.sizes() == msa.sizes().slice(0, 3), "the mask must be [batch, sequences, residues]");
    TORCH_CHECK(mask.dtype() == torch::kBool && mask.device() == msa.device(), "the mask must be bool, on that GPU");
    const int channels = msa.size(3);
    TORCH_CHECK(heads > 0 && channels % heads == 0 && channels / heads <= 64, "a head must have 1 to 64 channels");
    bool is_aligned = channels / heads % 4 == 0;
    const auto data = [&](torch::Tensor& tensor, c10::IntArrayRef shape) {
        TORCH_CHECK(tensor.is_cuda() && tensor.device() == msa.device(), "all tensors must be on one GPU");
        TORCH_CHECK(tensor.dtype() == torch::kFloat, "only float32 is supported");
        TORCH_CHECK(tensor.sizes() == shape, "expected the shape ", shape, ", not ", tensor.sizes());
        tensor = tensor.contiguous();
        is_aligned &= reinterpret_cast<uintptr_t>(tensor.data_ptr()) % 16 == 0;
        return tensor.data_ptr<float>();
    };
    const auto matrix = [&](torch::Tensor& tensor) { return data(tensor, {channels, channels}); };
    data(msa, msa.sizes());
    const Norm norm{data(norm_weight, {channels}), data(norm_bias, {channels}), float(eps)};
    const Layers before{{matrix(query_weight), matrix(key_weight), matrix(value_weight), matrix(gate_weight)},
                        {nullptr, nullptr, nullptr, data(gate_bias, {channels})}};
    const Layers after{{matrix(out_weight)}, {data(out_bias, {channels})}};

    const c10::cuda::CUDAGuard guard(msa.device());
    if (is_aligned && is_short_column(msa, heads)) {
        return attend_in_one_launch(msa, mask.contiguous(), norm, before, after);
    }
    return (is_aligned ? launch<true> : launch<false>)(msa, mask.contiguous(), norm, before, after, heads);
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) { module.def("msa_attention", &msa_attention); }
