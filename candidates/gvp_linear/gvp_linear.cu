// The new scalars and the gates are one matrix product: [scalars, lengths] times [scalar weights, gate weights].
// Neither side is ever joined in memory. A block walks along the inputs in steps: half of its threads copy the coming
// steps into shared memory while the others multiply. The thread that has a gate also mixes that gate's vector.
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/cuda/CUDAStream.h>
#include <cooperative_groups.h>
#include <cuda_pipeline.h>
#include <torch/extension.h>

constexpr int ACROSS = 16, DOWN = 8;  // threads that multiply: along the outputs, and along the nodes
constexpr int HALF = ACROSS * DOWN;   // of a block
constexpr int NODES = 4;              // to a thread, DOWN apart
constexpr int SCALARS = 8;            // new ones to a thread, ACROSS apart; it also has one new vector
constexpr int DEPTH = 32;             // scalars to a step, which also takes 4 vectors
constexpr int STAGES = 3;             // steps in shared memory at a time

// Each row is an odd number of float4s long, so that neighbouring rows start in different banks.
struct alignas(16) Stage {
    float scalars[NODES * DOWN][DEPTH + 4];
    float vectors[NODES * DOWN][4 * 3];
    float weights[(SCALARS + 1) * ACROSS][DEPTH + 4];  // the gates' come last, and so do those for the lengths
    float mixing[ACROSS][4];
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

// Starts to copy a tile, WIDTH floats at a time. What lies outside the matrix is zero, so edges need no other care.
template <int WIDTH, int ROWS, int COLUMNS>
__device__ void fetch(float* tile, int stride, const Matrix& from, int64_t first_row, int first_column) {
#pragma unroll 8
    for (int start = 0; start < ROWS * COLUMNS; start += HALF * WIDTH) {
        const unsigned i = start + threadIdx.x % HALF * WIDTH, row = i / COLUMNS, column = i % COLUMNS;
        if (row >= ROWS) break;
        float* to = tile + row * stride + column;
        if (first_row + row < from.rows && first_column + int(column) < from.columns) {
            __pipeline_memcpy_async(to, from.data + (first_row + row) * from.stride + first_column + column, 4 * WIDTH);
        } else {
            for (int k = 0; k < WIDTH; ++k) to[k] = 0.0f;
        }
    }
}

template <int WIDTH, int ROWS>
__device__ void fetch_weights(float* tile, const Matrix& weight, int scalar_in, int step) {
    const Matrix for_scalars{weight.data, weight.rows, scalar_in, weight.stride};
    fetch<WIDTH, ROWS, DEPTH>(tile, DEPTH + 4, for_scalars, blockIdx.y * ROWS, step * DEPTH);
    fetch<WIDTH, ROWS, 4>(tile + DEPTH, DEPTH + 4, weight, blockIdx.y * ROWS, scalar_in + step * 4);
}

// Unlike __syncthreads, a group's barrier may be reached from two places. At the one for a step, that step has arrived,
// and the one before it is used up.
template <int WIDTH>
__device__ void fetch_steps(Stage* stages, const Layer& layer, int steps) {
    const int64_t first_node = int64_t(blockIdx.x) * NODES * DOWN;
    for (int step = 0; step < steps + STAGES - 2; ++step) {
        if (step < steps) {
            Stage& to = stages[step % STAGES];
            fetch<WIDTH, NODES * DOWN, DEPTH>(to.scalars[0], DEPTH + 4, layer.scalars, first_node, step * DEPTH);
            fetch<WIDTH, NODES * DOWN, 12>(to.vectors[0], 12, layer.vectors, first_node, step * 12);
            fetch_weights<WIDTH, SCALARS * ACROSS>(to.weights[0], layer.scalar_weight, layer.scalars.columns, step);
            fetch_weights<WIDTH, ACROSS>(to.weights[SCALARS * ACROSS], layer.gate_weight, layer.scalars.columns, step);
            fetch<WIDTH, ACROSS, 4>(to.mixing[0], 4, layer.mixing, blockIdx.y * ACROSS, step * 4);
        }
        __pipeline_commit();
        __pipeline_wait_prior(STAGES - 2);
        if (step >= STAGES - 2) cooperative_groups::this_thread_block().sync();
    }
}

__device__ float4 four(const float* first) { return *reinterpret_cast<const float4*>(first); }

__device__ float dot(float sum, float4 a, float4 b) { return sum + a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w; }

__device__ float length(float x, float y, float z) { return sqrtf(x * x + y * y + z * z); }

// 4 features, for all of a thread's results: 13 loads of 16 bytes feed 144 multiplications.
__device__ void multiply(float (&sums)[NODES][SCALARS + 1], const float4 (&features)[NODES], const float* weights) {
#pragma unroll
    for (int j = 0; j <= SCALARS; ++j) {
        const float4 weight = four(weights + j * ACROSS * (DEPTH + 4));
#pragma unroll
        for (int i = 0; i < NODES; ++i) sums[i][j] = dot(sums[i][j], features[i], weight);
    }
}

__device__ void multiply_steps(const Stage* stages, const Layer& layer, int steps) {
    // Neighbouring lanes read the same weights, and every second one the same nodes.
    const int x = threadIdx.x / 2 % ACROSS, y = threadIdx.x / (2 * ACROSS) * 2 + threadIdx.x % 2;
    const int64_t first_node = int64_t(blockIdx.x) * NODES * DOWN;
    const int first_scalar = blockIdx.y * SCALARS * ACROSS + x, vector = blockIdx.y * ACROSS + x;
    const int scalar_out = layer.scalar_weight.rows, vector_out = layer.mixing.rows;

    float bias[SCALARS + 1], sums[NODES][SCALARS + 1] = {}, mixed[NODES][3] = {};
#pragma unroll
    for (int j = 0; j < SCALARS; ++j) {
        bias[j] = first_scalar + j * ACROSS < scalar_out ? layer.scalar_bias[first_scalar + j * ACROSS] : 0.0f;
    }
    bias[SCALARS] = vector < vector_out ? layer.gate_bias[vector] : 0.0f;

    for (int step = 0; step < steps; ++step) {
        cooperative_groups::this_thread_block().sync();
        const Stage& stage = stages[step % STAGES];
        float4 features[NODES];
#pragma unroll 2
        for (int k = 0; k < DEPTH; k += 4) {
#pragma unroll
            for (int i = 0; i < NODES; ++i) features[i] = four(&stage.scalars[y + i * DOWN][k]);
            multiply(sums, features, &stage.weights[x][k]);
        }
        const float4 mixing = four(stage.mixing[x]);
#pragma unroll
        for (int i = 0; i < NODES; ++i) {
            const float* v = stage.vectors[y + i * DOWN];
            const float4 a = four(v), b = four(v + 4), c = four(v + 8);
            features[i] = {length(a.x, a.y, a.z), length(a.w, b.x, b.y), length(b.z, b.w, c.x), length(c.y, c.z, c.w)};
            mixed[i][0] = dot(mixed[i][0], mixing, {a.x, a.w, b.z, c.y});
            mixed[i][1] = dot(mixed[i][1], mixing, {a.y, b.x, b.w, c.z});
            mixed[i][2] = dot(mixed[i][2], mixing, {a.z, b.y, c.x, c.w});
        }
        multiply(sums, features, &stage.weights[x][DEPTH]);
    }

#pragma unroll
    for (int i = 0; i < NODES; ++i) {
        const int64_t node = first_node + y + i * DOWN;
        if (node >= layer.scalars.rows) return;
        float* scalars = layer.new_scalars + node * scalar_out + first_scalar;
#pragma unroll
        for (int j = 0; j < SCALARS; ++j) {
            if (first_scalar + j * ACROSS < scalar_out) scalars[j * ACROSS] = sums[i][j] + bias[j];
        }
        if (vector >= vector_out) continue;
        const float gate = 1.0f / (1.0f + expf(-sums[i][SCALARS] - bias[SCALARS]));
        float* axes = layer.new_vectors + (node * vector_out + vector) * 3;
        for (int axis = 0; axis < 3; ++axis) axes[axis] = gate * mixed[i][axis];
    }
}

template <int WIDTH>
__global__ void __launch_bounds__(2 * HALF, 2) fused_layer(const Layer layer, int steps) {
    extern __shared__ Stage stages[];
    if (threadIdx.x >= HALF) {
        fetch_steps<WIDTH>(stages, layer, steps);
    } else {
        multiply_steps(stages, layer, steps);
    }
}

int64_t tiles(int64_t size, int tile) { return (size + tile - 1) / tile; }

template <int WIDTH>
void launch(const Layer& layer) {
    const int steps = std::max(tiles(layer.scalars.columns, DEPTH), tiles(layer.mixing.columns, 4));
    const dim3 grid(tiles(layer.scalars.rows, NODES * DOWN),
                    std::max(tiles(layer.scalar_weight.rows, SCALARS * ACROSS), tiles(layer.mixing.rows, ACROSS)));
    if (grid.x == 0 || grid.y == 0) return;
    constexpr int bytes = STAGES * sizeof(Stage);
    C10_CUDA_CHECK(cudaFuncSetAttribute(fused_layer<WIDTH>, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes));
    fused_layer<WIDTH><<<grid, 2 * HALF, bytes, c10::cuda::getCurrentCUDAStream()>>>(layer, steps);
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
