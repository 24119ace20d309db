// The new scalars and the gates are one matrix product: [scalars, lengths] times [scalar weights, gate weights].
// Neither side is ever joined in memory. A block walks along the inputs in steps, and copies the coming steps into
// shared memory while it multiplies the present one. The thread that has a gate also mixes that gate's vector.
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/cuda/CUDAStream.h>
#include <cuda_pipeline.h>
#include <torch/extension.h>

constexpr int ACROSS = 16, DOWN = 16;         // threads along the outputs, and along the nodes
constexpr int THREADS = ACROSS * DOWN;
constexpr int NODES = 2;                      // to a thread, DOWN apart
constexpr int SCALARS = 8;                    // new ones to a thread, ACROSS apart; it also has one new vector
constexpr int DEPTH = 32, VECTORS = 4;        // scalars and vectors to a step
constexpr int STAGES = 3;                     // steps in shared memory at a time
constexpr int PITCH = (DEPTH + VECTORS) | 4;  // an odd number of float4s: neighbouring rows start in different banks

struct alignas(16) Stage {
    float scalars[NODES * DOWN][PITCH];
    float vectors[NODES * DOWN][3 * VECTORS];
    float weights[(SCALARS + 1) * ACROSS][PITCH];  // the gates' come last, and so do those for the lengths
    float mixing[ACROSS][VECTORS];
};

struct Matrix {
    const float* data;
    int64_t rows;
    int columns, stride;
};

struct Layer {
    Matrix scalars, vectors, scalar_weight, gate_weight, mixing;
    const float *scalar_bias, *gate_bias;
    float *new_scalars, *new_vectors;
};

// Starts to copy the tile at [down, across] of a matrix, WIDTH floats at a time. Columns past the end are zero. Rows
// past the end are left alone, since their results are never written.
template <int WIDTH, int ROWS, int COLUMNS>
__device__ void fetch(float* tile, int pitch, const Matrix& from, int down, int across) {
    constexpr int IN_A_ROW = COLUMNS / WIDTH, AT_A_TIME = THREADS / IN_A_ROW;
    const int row = threadIdx.x / IN_A_ROW, column = threadIdx.x % IN_A_ROW * WIDTH;
    const int rows = row < AT_A_TIME ? min(from.rows - int64_t(down) * ROWS, int64_t(ROWS)) : 0;
    const float* source = from.data + (int64_t(down) * ROWS + row) * from.stride + across * COLUMNS + column;
    float* to = tile + row * pitch + column;
    if (across * COLUMNS + column < from.columns) {
#pragma unroll 8
        for (int i = 0; i < ROWS; i += AT_A_TIME) {
            if (row + i < rows) __pipeline_memcpy_async(to + i * pitch, source + int64_t(i) * from.stride, 4 * WIDTH);
        }
    } else {
#pragma unroll 1
        for (int i = 0; row + i < rows; i += AT_A_TIME) {
            for (int k = 0; k < WIDTH; ++k) to[i * pitch + k] = 0.0f;
        }
    }
}

template <int WIDTH, int ROWS>
__device__ void fetch_weights(float* tile, const Matrix& all, int scalar_in, int step) {
    fetch<WIDTH, ROWS, DEPTH>(tile, PITCH, {all.data, all.rows, scalar_in, all.stride}, blockIdx.y, step);
    const Matrix for_lengths{all.data + scalar_in, all.rows, all.columns - scalar_in, all.stride};
    fetch<WIDTH, ROWS, VECTORS>(tile + DEPTH, PITCH, for_lengths, blockIdx.y, step);
}

template <int WIDTH>
__device__ void fetch_step(Stage& to, const Layer& layer, int step) {
    fetch<WIDTH, NODES * DOWN, DEPTH>(to.scalars[0], PITCH, layer.scalars, blockIdx.x, step);
    fetch<WIDTH, NODES * DOWN, 3 * VECTORS>(to.vectors[0], 3 * VECTORS, layer.vectors, blockIdx.x, step);
    fetch_weights<WIDTH, SCALARS * ACROSS>(to.weights[0], layer.scalar_weight, layer.scalars.columns, step);
    fetch_weights<WIDTH, ACROSS>(to.weights[SCALARS * ACROSS], layer.gate_weight, layer.scalars.columns, step);
    fetch<WIDTH, ACROSS, VECTORS>(to.mixing[0], VECTORS, layer.mixing, blockIdx.y, step);
}

__device__ float4 four(const float* first) { return *reinterpret_cast<const float4*>(first); }

__device__ float dot(float sum, float4 a, float4 b) { return sum + a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w; }

__device__ float length(float x, float y, float z) { return sqrtf(x * x + y * y + z * z); }

// What one thread gathers. The threads at y and y ^ 1 each take half of the scalars, for the nodes of both: a weight
// that is read from shared memory then serves twice as many. The partner's sums come last.
struct Results {
    float sums[2 * NODES][SCALARS + 1] = {}, mixed[NODES][3] = {};

    template <int COUNT>
    __device__ void multiply(const float4 (&features)[COUNT], const float* weights) {
#pragma unroll
        for (int j = 0; j <= SCALARS; ++j) {
            const float4 weight = four(weights + j * ACROSS * PITCH);
            for (int i = 0; i < COUNT; ++i) sums[i][j] = dot(sums[i][j], features[i], weight);
        }
    }

    __device__ void add(const Stage& stage, int x, int y) {
#pragma unroll 2
        for (int start = 0; start < DEPTH; start += 8) {
            const int k = start + y % 2 * 4;
            float4 features[2 * NODES];
            for (int i = 0; i < 2 * NODES; ++i) features[i] = four(&stage.scalars[(y ^ i / NODES) + i % NODES * DOWN][k]);
            multiply(features, &stage.weights[x][k]);
        }
#pragma unroll 1
        for (int k = 0; k < VECTORS; k += 4) {
            float4 features[NODES];
            const float4 mixing = four(&stage.mixing[x][k]);
            for (int i = 0; i < NODES; ++i) {
                const float* v = &stage.vectors[y + i * DOWN][3 * k];
                const float4 a = four(v), b = four(v + 4), c = four(v + 8);
                features[i] = {length(a.x, a.y, a.z), length(a.w, b.x, b.y), length(b.z, b.w, c.x), length(c.y, c.z, c.w)};
                mixed[i][0] = dot(mixed[i][0], mixing, {a.x, a.w, b.z, c.y});
                mixed[i][1] = dot(mixed[i][1], mixing, {a.y, b.x, b.w, c.z});
                mixed[i][2] = dot(mixed[i][2], mixing, {a.z, b.y, c.x, c.w});
            }
            multiply(features, &stage.weights[x][DEPTH + k]);
        }
    }
};

template <int WIDTH>
__global__ void __launch_bounds__(THREADS, 2) fused_layer(const Layer layer, int steps) {
    extern __shared__ Stage stages[];
    const int x = threadIdx.x % ACROSS, y = threadIdx.x / ACROSS;
    const int first_scalar = blockIdx.y * SCALARS * ACROSS + x, vector = blockIdx.y * ACROSS + x;
    const int scalar_out = layer.scalar_weight.rows, vector_out = layer.mixing.rows;

    float bias[SCALARS + 1];
    for (int j = 0; j < SCALARS; ++j) {
        bias[j] = first_scalar + j * ACROSS < scalar_out ? layer.scalar_bias[first_scalar + j * ACROSS] : 0.0f;
    }
    bias[SCALARS] = vector < vector_out ? layer.gate_bias[vector] : 0.0f;

    Results own;
#pragma unroll 1
    for (int step = 1 - STAGES; step < steps; ++step) {
        __pipeline_wait_prior(STAGES - 2);
        __syncthreads();  // this step has arrived, and all are done with the last one
        if (const int next = step + STAGES - 1; next < steps) fetch_step<WIDTH>(stages[next % STAGES], layer, next);
        __pipeline_commit();
        if (step >= 0) own.add(stages[step % STAGES], x, y);
    }

#pragma unroll
    for (int i = 0; i < NODES; ++i) {
        float sums[SCALARS + 1];
        for (int j = 0; j <= SCALARS; ++j) {
            sums[j] = bias[j] + own.sums[i][j] + __shfl_xor_sync(0xffffffff, own.sums[NODES + i][j], ACROSS);
        }
        const int64_t node = (int64_t(blockIdx.x) * NODES + i) * DOWN + y;
        if (node >= layer.scalars.rows) continue;
        float* scalars = layer.new_scalars + node * scalar_out + first_scalar;
        for (int j = 0; j < SCALARS; ++j) {
            if (first_scalar + j * ACROSS < scalar_out) scalars[j * ACROSS] = sums[j];
        }
        if (vector >= vector_out) continue;
        const float gate = 1.0f / (1.0f + expf(-sums[SCALARS]));
        for (int axis = 0; axis < 3; ++axis) layer.new_vectors[(node * vector_out + vector) * 3 + axis] = gate * own.mixed[i][axis];
    }
}

int64_t tiles(int64_t size, int tile) { return (size + tile - 1) / tile; }

template <int WIDTH>
void launch(const Layer& layer) {
    const int steps = std::max(tiles(layer.scalars.columns, DEPTH), tiles(layer.mixing.columns, VECTORS));
    const dim3 grid(tiles(layer.scalars.rows, NODES * DOWN),
                    std::max(tiles(layer.scalar_weight.rows, SCALARS * ACROSS), tiles(layer.mixing.rows, ACROSS)));
    if (grid.x == 0 || grid.y == 0) return;
    constexpr int bytes = STAGES * sizeof(Stage);
    C10_CUDA_CHECK(cudaFuncSetAttribute(fused_layer<WIDTH>, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes));
    fused_layer<WIDTH><<<grid, THREADS, bytes, c10::cuda::getCurrentCUDAStream()>>>(layer, steps);
    C10_CUDA_KERNEL_LAUNCH_CHECK();
}

std::tuple<torch::Tensor, torch::Tensor> gvp_linear(torch::Tensor scalars, torch::Tensor vectors,
                                                    torch::Tensor scalar_weight, torch::Tensor scalar_bias,
                                                    torch::Tensor vector_weight, torch::Tensor gate_weight,
                                                    torch::Tensor gate_bias) {
    TORCH_CHECK(scalars.dim() == 3, "scalars must be [batch, nodes, features]");
    const int64_t batch = scalars.size(0), nodes = scalars.size(1);
    const int scalar_in = scalars.size(2), scalar_out = scalar_weight.size(0);
    const int vector_in = vector_weight.size(1), vector_out = vector_weight.size(0);
    const int features = scalar_in + vector_in;
    bool is_aligned = scalar_in % 4 == 0 && vector_in % 4 == 0;
    const auto data = [&](torch::Tensor& tensor, c10::IntArrayRef shape) {
        TORCH_CHECK(tensor.is_cuda() && tensor.device() == scalars.device(), "all tensors must be on one GPU");
        TORCH_CHECK(tensor.dtype() == torch::kFloat, "only float32 is supported");
        TORCH_CHECK(tensor.sizes() == shape, "expected the shape ", shape, ", not ", tensor.sizes());
        tensor = tensor.contiguous();
        is_aligned &= reinterpret_cast<uintptr_t>(tensor.data_ptr()) % 16 == 0;
        return tensor.data_ptr<float>();
    };

    auto new_scalars = torch::empty({batch, nodes, scalar_out}, scalars.options());
    auto new_vectors = torch::empty({batch, nodes, vector_out, 3}, scalars.options());
    const Layer layer{{data(scalars, {batch, nodes, scalar_in}), batch * nodes, scalar_in, scalar_in},
                      {data(vectors, {batch, nodes, vector_in, 3}), batch * nodes, 3 * vector_in, 3 * vector_in},
                      {data(scalar_weight, {scalar_out, features}), scalar_out, features, features},
                      {data(gate_weight, {vector_out, features}), vector_out, features, features},
                      {data(vector_weight, {vector_out, vector_in}), vector_out, vector_in, vector_in},
                      data(scalar_bias, {scalar_out}),
                      data(gate_bias, {vector_out}),
                      new_scalars.data_ptr<float>(),
                      new_vectors.data_ptr<float>()};
    const c10::cuda::CUDAGuard guard(scalars.device());
    is_aligned ? launch<4>(layer) : launch<1>(layer);
    return {new_scalars, new_vectors};
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) { module.def("gvp_linear", &gvp_linear); }
