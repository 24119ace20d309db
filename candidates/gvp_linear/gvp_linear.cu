// The new scalars and the gates are one matrix product: [scalars, lengths] times [scalar weights, gate weights].
// Neither side is ever joined in memory. A block walks along the inputs in steps: half of its threads lay out the next
// step in shared memory while the others multiply. The thread that has a gate also mixes that gate's vector.
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/cuda/CUDAStream.h>
#include <cooperative_groups.h>
#include <torch/extension.h>

constexpr int HALF = 128;                               // of a block's threads
constexpr int NODES = 32, SCALARS = 128, VECTORS = 16;  // a block's results; a thread has 4, 8 and 1 of them
constexpr int DEPTH = 32;                               // scalars to a step, which also takes 4 vectors

// Each row has one input, for all nodes or all results: multiplying so is faster than by dot products, whose operands
// compete for the banks of the register file. The padding spreads a column over the banks of shared memory.
struct alignas(16) Stage {
    float features[DEPTH + 4][NODES + 4];             // the lengths come last
    float weights[DEPTH + 4][SCALARS + VECTORS + 4];  // and so do the gates
    float axes[3][4][NODES];
    float mixing[4][VECTORS];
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

// A thread's place in a matrix, moving along the rows. What lies outside reads as zero, so edges need no other care.
struct Cursor {
    const float* data;
    int rows, columns, stride;  // that are left

    __device__ Cursor(const Matrix& all, int64_t row, int column, int end_column)
        : data(all.data + row * all.stride + column), rows(min(all.rows - row, int64_t(SCALARS))),
          columns(end_column - column), stride(all.stride) {}

    __device__ void advance(int count) { data += count, columns -= count; }

    __device__ float one(int down, int right = 0) const {
        return down < rows && right < columns ? (data + down * stride)[right] : 0.0f;
    }

    template <bool ALIGNED>
    __device__ float4 four(int down) const {
        if (!ALIGNED) return {one(down), one(down, 1), one(down, 2), one(down, 3)};
        return down < rows && 0 < columns ? *reinterpret_cast<const float4*>(data + down * stride) : float4{};
    }
};

// The order of the inputs does not matter to a sum, and this one puts a warp's stores into different banks.
template <int COLUMNS>
__device__ void spread(float (&tile)[DEPTH + 4][COLUMNS], int row, int column, float4 values) {
    tile[row][column] = values.x;
    tile[row + 8][column] = values.y;
    tile[row + 16][column] = values.z;
    tile[row + 24][column] = values.w;
}

// Unlike __syncthreads, a group's barrier may be reached from two places. At the one for a step, that step is laid out,
// and the one before it is used up.
template <bool ALIGNED>
__device__ void lay_out_steps(Stage* stages, const Layer& layer, int steps) {
    const int scalar_in = layer.scalars.columns, inputs = layer.gate_weight.columns;
    const int64_t first_node = int64_t(blockIdx.x) * NODES;
    const int first_scalar = blockIdx.y * SCALARS, first_vector = blockIdx.y * VECTORS;
    const int row = threadIdx.x / 8, piece = threadIdx.x % 8;  // for the scalars, 4 to a piece
    Cursor scalars(layer.scalars, first_node + row, 4 * piece, scalar_in);
    Cursor weights(layer.scalar_weight, first_scalar + row, 4 * piece, scalar_in);
    Cursor gates(layer.gate_weight, first_vector + row, 4 * piece, scalar_in);
    const int line = threadIdx.x / 4, slot = threadIdx.x % 4;  // for the vectors
    Cursor vectors(layer.vectors, first_node + line, 3 * slot, layer.vectors.columns);
    Cursor length_weights(layer.scalar_weight, first_scalar + line, scalar_in + slot, inputs);
    Cursor others = line < VECTORS ? Cursor(layer.gate_weight, first_vector + line, scalar_in + slot, inputs)
                                   : Cursor(layer.mixing, first_vector + line - VECTORS, slot, layer.mixing.columns);

#pragma unroll 1
    for (int step = 0; step < steps; ++step) {
        // All loads come before the first store, so that they wait for memory together.
        float4 feature[2], weight[9];
        float axis[3], length_weight[4];
        for (int i = 0; i < 2; ++i) feature[i] = scalars.four<ALIGNED>(16 * i);
        for (int i = 0; i < 3; ++i) axis[i] = vectors.one(0, i);
        for (int i = 0; i < 8; ++i) weight[i] = weights.four<ALIGNED>(16 * i);
        weight[8] = gates.four<ALIGNED>(0);
        for (int i = 0; i < 4; ++i) length_weight[i] = length_weights.one(32 * i);
        const float other = others.one(0);
        scalars.advance(DEPTH), weights.advance(DEPTH), gates.advance(DEPTH);
        vectors.advance(3 * 4), length_weights.advance(4), others.advance(4);

        Stage& to = stages[step % 2];
        for (int i = 0; i < 9; ++i) spread(to.weights, piece, row + 16 * i, weight[i]);
        for (int i = 0; i < 4; ++i) to.weights[DEPTH + slot][line + 32 * i] = length_weight[i];
        (line < VECTORS ? to.weights[DEPTH + slot][SCALARS + line] : to.mixing[slot][line - VECTORS]) = other;
        for (int i = 0; i < 2; ++i) spread(to.features, piece, row + 16 * i, feature[i]);
        for (int i = 0; i < 3; ++i) to.axes[i][slot][line] = axis[i];
        to.features[DEPTH + slot][line] = sqrtf(axis[0] * axis[0] + axis[1] * axis[1] + axis[2] * axis[2]);
        cooperative_groups::this_thread_block().sync();
    }
}

__device__ void copy_four(float* to, const float* from) {
    const float4 values = *reinterpret_cast<const float4*>(from);
    to[0] = values.x, to[1] = values.y, to[2] = values.z, to[3] = values.w;
}

template <bool ALIGNED>
__device__ void multiply_steps(const Stage* stages, const Layer& layer, int steps) {
    // Neighbouring lanes read the same weights, and every second one the same nodes.
    const int x = threadIdx.x / 2 % VECTORS, y = threadIdx.x % HALF / 32 * 2 + threadIdx.x % 2;
    const int scalar_out = layer.scalar_weight.rows, vector_out = layer.mixing.rows;
    const int first_scalar = blockIdx.y * SCALARS + 4 * x, vector = blockIdx.y * VECTORS + x;
    const auto scalar = [&](int j) { return first_scalar + j / 4 * (SCALARS / 2) + j % 4; };

    float bias[9], sums[4][9], mixed[4][3] = {};
    for (int j = 0; j < 8; ++j) bias[j] = scalar(j) < scalar_out ? layer.scalar_bias[scalar(j)] : 0.0f;
    bias[8] = vector < vector_out ? layer.gate_bias[vector] : 0.0f;
    for (int i = 0; i < 4; ++i) {
        for (int j = 0; j < 9; ++j) sums[i][j] = bias[j];
    }

#pragma unroll 1
    for (int step = 0; step < steps; ++step) {
        cooperative_groups::this_thread_block().sync();
        const Stage& stage = stages[step % 2];
        float nodes[4], weights[9];
#pragma unroll 18  // more would be slower, as the code too has to come from memory
        for (int k = 0; k < DEPTH + 4; ++k) {
            copy_four(nodes, &stage.features[k][4 * y]);
            copy_four(weights, &stage.weights[k][4 * x]);
            copy_four(weights + 4, &stage.weights[k][SCALARS / 2 + 4 * x]);
            weights[8] = stage.weights[k][SCALARS + x];
            for (int j = 0; j < 9; ++j) {
                for (int turn = 0; turn < 4; ++turn) {
                    const int i = j % 2 ? 3 - turn : turn;  // back and forth, so that one operand is always at hand
                    sums[i][j] += nodes[i] * weights[j];
                }
            }
        }
        for (int k = 0; k < 4; ++k) {
            for (int axis = 0; axis < 3; ++axis) {
                copy_four(nodes, &stage.axes[axis][k][4 * y]);
                for (int i = 0; i < 4; ++i) mixed[i][axis] += nodes[i] * stage.mixing[k][x];
            }
        }
    }

#pragma unroll
    for (int i = 0; i < 4; ++i) {
        const int64_t node = int64_t(blockIdx.x) * NODES + 4 * y + i;
        if (node >= layer.scalars.rows) return;
#pragma unroll
        for (int j = 0; j < 8; j += ALIGNED ? 4 : 1) {
            if (scalar(j) >= scalar_out) break;
            float *to = layer.new_scalars + node * scalar_out + scalar(j), *sum = &sums[i][j];
            if (ALIGNED) {
                *reinterpret_cast<float4*>(to) = {sum[0], sum[1], sum[2], sum[3]};
            } else {
                *to = *sum;
            }
        }
        if (vector >= vector_out) continue;
        const float gate = 1.0f / (1.0f + expf(-sums[i][8]));
        float* axes = layer.new_vectors + (node * vector_out + vector) * 3;
        for (int axis = 0; axis < 3; ++axis) axes[axis] = gate * mixed[i][axis];
    }
}

template <bool ALIGNED>
__global__ void __launch_bounds__(2 * HALF, 2) fused_layer(const Layer layer, int steps) {
    extern __shared__ Stage stages[];
    if (threadIdx.x < HALF) {
        lay_out_steps<ALIGNED>(stages, layer, steps);
    } else {
        multiply_steps<ALIGNED>(stages, layer, steps);
    }
}

int64_t tiles(int64_t size, int tile) { return (size + tile - 1) / tile; }

template <bool ALIGNED>
void launch(const Layer& layer) {
    const int steps = std::max(tiles(layer.scalars.columns, DEPTH), tiles(layer.mixing.columns, 4));
    const dim3 grid(tiles(layer.scalars.rows, NODES),
                    std::max(tiles(layer.scalar_weight.rows, SCALARS), tiles(layer.mixing.rows, VECTORS)));
    if (grid.x == 0 || grid.y == 0) return;
    constexpr int bytes = 2 * sizeof(Stage);
    C10_CUDA_CHECK(cudaFuncSetAttribute(fused_layer<ALIGNED>, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes));
    fused_layer<ALIGNED><<<grid, 2 * HALF, bytes, c10::cuda::getCurrentCUDAStream()>>>(layer, steps);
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
    bool is_aligned = scalar_in % 4 == 0 && vector_in % 4 == 0 && scalar_out % 4 == 0;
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
    is_aligned ? launch<true>(layer) : launch<false>(layer);
    return {new_scalars, new_vectors};
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) { module.def("gvp_linear", &gvp_linear); }
