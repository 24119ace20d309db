// Three launches: normalise and project to queries, keys, values and gates; attend and gate; project again.
// Every tensor keeps the input's layout, [batch, sequences, residues, channels], so nothing is transposed.
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/cuda/CUDAStream.h>
#include <torch/extension.h>

constexpr int SIDE = 16;           // a block of `project` is SIDE x SIDE threads
constexpr int EACH = 4;            // a thread has EACH x EACH results, SIDE apart
constexpr int TILE = SIDE * EACH;  // rows, columns and depth of a tile
constexpr int QUERIES = 64;        // threads to a block of `attend`
constexpr int KEYS = 64;           // keys to a tile

// blockIdx.z picks the layer. A bias may be null.
struct Layers {
    const float* weight[4];
    const float* bias[4];
};
struct Norm {
    const float *weight, *bias;
    float eps;
};

// Indexing a kernel's argument by a variable would copy it to local memory.
__device__ const float* pick(const float* const (&four)[4], int index) {
    return index < 2 ? (index == 0 ? four[0] : four[1]) : (index == 2 ? four[2] : four[3]);
}

__device__ float dot(float sum, const float* a, const float* b) {
    const float4 u = *reinterpret_cast<const float4*>(a), v = *reinterpret_cast<const float4*>(b);
    return sum + u.x * v.x + u.y * v.y + u.z * v.z + u.w * v.w;
}

// Over the SIDE threads that share threadIdx.y.
__device__ float row_sum(float value) {
    for (int step = 1; step < SIDE; step *= 2) value += __shfl_xor_sync(0xffffffff, value, step);
    return value;
}

template <bool NORMALISE>
__global__ void __launch_bounds__(SIDE * SIDE)
project(const float* __restrict__ in, float* __restrict__ out, const Layers layers, const Norm norm, int64_t rows,
        int channels) {
    // The padding makes neighbouring rows start in different banks.
    __shared__ __align__(16) float inputs[TILE][TILE + 4];
    __shared__ __align__(16) float weights[TILE][TILE + 4];
    const float *weight = pick(layers.weight, blockIdx.z), *bias = pick(layers.bias, blockIdx.z);
    const int x = threadIdx.x, y = threadIdx.y;
    const int64_t first_row = int64_t(blockIdx.x) * TILE + y;
    const int first_column = blockIdx.y * TILE;

    // Rows past the end repeat the last one, and are never written.
    const float* source[EACH];
    float mean[EACH] = {}, scale[EACH] = {};
#pragma unroll
    for (int i = 0; i < EACH; ++i) {
        source[i] = in + (first_row + i * SIDE < rows ? first_row + i * SIDE : rows - 1) * channels;
        if (!NORMALISE) continue;
        float sum = 0.0f, squares = 0.0f;
        for (int k = x; k < channels; k += SIDE) sum += source[i][k];
        mean[i] = row_sum(sum) / channels;
        for (int k = x; k < channels; k += SIDE) squares += (source[i][k] - mean[i]) * (source[i][k] - mean[i]);
        scale[i] = rsqrtf(row_sum(squares) / channels + norm.eps);
    }

    float sums[EACH][EACH] = {};
    for (int start = 0; start < channels; start += TILE) {
#pragma unroll
        for (int j = 0; j < EACH; ++j) {
            const int k = start + x + j * SIDE;
#pragma unroll
            for (int i = 0; i < EACH; ++i) {
                const int column = first_column + y + i * SIDE;
                float value = k < channels ? source[i][k] : 0.0f;
                if (NORMALISE && k < channels) value = (value - mean[i]) * scale[i] * norm.weight[k] + norm.bias[k];
                inputs[y + i * SIDE][k - start] = value;
                weights[y + i * SIDE][k - start] = k < channels && column < channels ? weight[column * channels + k] : 0.0f;
            }
        }
        __syncthreads();
        for (int k = 0; k < TILE; k += 4) {
#pragma unroll
            for (int i = 0; i < EACH; ++i) {
#pragma unroll
                for (int j = 0; j < EACH; ++j) sums[i][j] = dot(sums[i][j], &inputs[y + i * SIDE][k], &weights[x + j * SIDE][k]);
            }
        }
        __syncthreads();
    }

#pragma unroll
    for (int i = 0; i < EACH; ++i) {
#pragma unroll
        for (int j = 0; j < EACH; ++j) {
            const int64_t row = first_row + i * SIDE;
            const int column = first_column + x + j * SIDE;
            if (row >= rows || column >= channels) continue;
            out[(blockIdx.z * rows + row) * channels + column] = sums[i][j] + (bias ? bias[column] : 0.0f);
        }
    }
}

// A block has one head of one column, and a thread one query, padded with zeros to WIDTH channels. The softmax is
// online: a thread keeps the largest score so far, and rescales what it has gathered when a larger one comes.
template <int WIDTH>
__global__ void __launch_bounds__(QUERIES)
attend(const float* __restrict__ projected, const bool* __restrict__ mask, float* __restrict__ out, int64_t size,
       int sequences, int residues, int heads, int width) {
    __shared__ __align__(16) float keys[KEYS][WIDTH];
    __shared__ __align__(16) float values[KEYS][WIDTH];
    __shared__ bool visible[KEYS];
    const int head = blockIdx.x % heads, residue = blockIdx.x / heads % residues;
    const int64_t batch = blockIdx.x / heads / residues;
    const auto position = [&](int sequence) { return (batch * sequences + sequence) * residues + residue; };
    const auto offset = [&](int sequence) { return (position(sequence) * heads + head) * width; };
    const int own = blockIdx.y * QUERIES + threadIdx.x;

    __align__(16) float query[WIDTH];
    const float scale = rsqrtf(width);
#pragma unroll
    for (int c = 0; c < WIDTH; ++c) query[c] = own < sequences && c < width ? projected[offset(own) + c] * scale : 0.0f;

    float peak = -INFINITY, total = 0.0f, gathered[WIDTH] = {};
    for (int start = 0; start < sequences; start += KEYS) {
        const int count = min(KEYS, sequences - start);
#pragma unroll 8
        for (int i = threadIdx.x; i < count * WIDTH; i += QUERIES) {
            const int key = i / WIDTH, c = i % WIDTH;
            keys[key][c] = c < width ? projected[size + offset(start + key) + c] : 0.0f;
            values[key][c] = c < width ? projected[2 * size + offset(start + key) + c] : 0.0f;
        }
        for (int key = threadIdx.x; key < count; key += QUERIES) visible[key] = mask[position(start + key)];
        __syncthreads();

        for (int key = 0; key < count; ++key) {
            if (!visible[key]) continue;
            float score = 0.0f;
#pragma unroll
            for (int c = 0; c < WIDTH; c += 4) score = dot(score, &query[c], &keys[key][c]);
            const float new_peak = fmaxf(peak, score);
            const float kept = __expf(peak - new_peak), share = __expf(score - new_peak);
            peak = new_peak;
            total = total * kept + share;
#pragma unroll
            for (int c = 0; c < WIDTH; ++c) gathered[c] = gathered[c] * kept + share * values[key][c];
        }
        __syncthreads();
    }

    if (own >= sequences) return;
    const float normaliser = total > 0.0f ? 1.0f / total : 0.0f;  // a column with nothing visible attends to nothing
#pragma unroll
    for (int c = 0; c < WIDTH; ++c) {
        if (c >= width) continue;
        out[offset(own) + c] = gathered[c] * normaliser / (1.0f + __expf(-projected[3 * size + offset(own) + c]));
    }
}

template <int WIDTH>
void launch_attend(const torch::Tensor& projected, const torch::Tensor& mask, torch::Tensor& out, int heads) {
    const int sequences = out.size(1), residues = out.size(2);
    const dim3 grid(out.size(0) * residues * heads, (sequences + QUERIES - 1) / QUERIES);
    attend<WIDTH><<<grid, QUERIES, 0, c10::cuda::getCurrentCUDAStream()>>>(
        projected.data_ptr<float>(), mask.data_ptr<bool>(), out.data_ptr<float>(), out.numel(), sequences, residues,
        heads, out.size(3) / heads);
}

torch::Tensor msa_attention(torch::Tensor msa, torch::Tensor mask, torch::Tensor norm_weight, torch::Tensor norm_bias,
                            torch::Tensor query_weight, torch::Tensor key_weight, torch::Tensor value_weight,
                            torch::Tensor gate_weight, torch::Tensor gate_bias, torch::Tensor out_weight,
                            torch::Tensor out_bias, int64_t heads, double eps) {
    TORCH_CHECK(msa.dim() == 4, "the alignment must be [batch, sequences, residues, channels]");
    TORCH_CHECK(mask.dtype() == torch::kBool && mask.sizes() == msa.sizes().slice(0, 3) && mask.device() == msa.device(),
                "the mask must be [batch, sequences, residues], in bool, on the alignment's device");
    const int channels = msa.size(3);
    TORCH_CHECK(heads > 0 && channels % heads == 0 && channels / heads <= 64, "a head must have 1 to 64 channels");
    const auto data = [&](torch::Tensor& tensor, c10::IntArrayRef shape) {
        TORCH_CHECK(tensor.is_cuda() && tensor.device() == msa.device(), "all tensors must be on one GPU");
        TORCH_CHECK(tensor.dtype() == torch::kFloat, "only float32 is supported");
        TORCH_CHECK(tensor.sizes() == shape, "expected the shape ", shape, ", not ", tensor.sizes());
        tensor = tensor.contiguous();
        return tensor.data_ptr<float>();
    };
    const auto matrix = [&](torch::Tensor& tensor) { return data(tensor, {channels, channels}); };
    const float* in = data(msa, msa.sizes());
    const Norm norm{data(norm_weight, {channels}), data(norm_bias, {channels}), float(eps)};
    const Layers before{{matrix(query_weight), matrix(key_weight), matrix(value_weight), matrix(gate_weight)},
                        {nullptr, nullptr, nullptr, data(gate_bias, {channels})}};
    const Layers after{{matrix(out_weight)}, {data(out_bias, {channels})}};

    const c10::cuda::CUDAGuard guard(msa.device());
    auto out = torch::empty(msa.sizes(), msa.options());
    if (out.numel() == 0) return out;
    auto projected = torch::empty({4, msa.numel()}, msa.options());
    auto attended = torch::empty(msa.sizes(), msa.options());
    const int64_t rows = mask.numel();
    const int row_tiles = (rows + TILE - 1) / TILE, column_tiles = (channels + TILE - 1) / TILE;
    const auto stream = c10::cuda::getCurrentCUDAStream();

    project<true><<<dim3(row_tiles, column_tiles, 4), dim3(SIDE, SIDE), 0, stream>>>(
        in, projected.data_ptr<float>(), before, norm, rows, channels);
    if (channels / heads <= 16) {
        launch_attend<16>(projected, mask.contiguous(), attended, heads);
    } else if (channels / heads <= 32) {
        launch_attend<32>(projected, mask.contiguous(), attended, heads);
    } else {
        launch_attend<64>(projected, mask.contiguous(), attended, heads);
    }
    project<false><<<dim3(row_tiles, column_tiles), dim3(SIDE, SIDE), 0, stream>>>(
        attended.data_ptr<float>(), out.data_ptr<float>(), after, norm, rows, channels);
    C10_CUDA_KERNEL_LAUNCH_CHECK();
    return out;
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) { module.def("msa_attention", &msa_attention); }
