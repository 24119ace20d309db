// The whole layer in one launch, where a column and the weights fit into shared memory. A block has half of a column's
// queries, and projects all of its keys and values itself: that costs less than waiting for another block would.
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAStream.h>
#include <cuda_pipeline.h>

#include <cfloat>

#include "common.cuh"

namespace {

constexpr int SIDE = 64;  // the channels, and the most sequences
constexpr int HEADS = 4, WIDTH = SIDE / HEADS;
constexpr int THREADS = 256, QUERIES = SIDE / 2;
constexpr int PARTS = 4;  // threads that share a pair of queries, each with its part of the keys

// A row's groups of four change places, so that neighbouring rows differ in their banks. Padding would do that too,
// but an asynchronous copy into rows that are not aligned takes three times as long.
struct alignas(128) Tile {
    float cells[SIDE][SIDE];
    __device__ float* at(int row, int column) { return &cells[row][column ^ (row % 8 * 4)]; }
};

// Each of the first four holds a layer's weights, and later what that layer gives.
enum { QUERY, GATE, KEY, VALUE, NORMED, TILES };

__device__ void fetch(Tile& tile, const float* weight) {
    for (int i = 0; i < SIDE * SIDE / (4 * THREADS); ++i) {
        const int row = threadIdx.x / 16 + 16 * i, column = threadIdx.x % 16 * 4;
        __pipeline_memcpy_async(tile.at(row, column), weight + row * SIDE + column, 16);
    }
    __pipeline_commit();
}

// A thread has the rows y, y + 8, ... and the columns x and x + 32 of each layer.
template <int LAYERS, int ROWS>
__device__ void multiply(float (&sums)[LAYERS][ROWS][2], Tile& inputs, Tile* weights, int x, int y) {
#pragma unroll 8
    for (int k = 0; k < SIDE; k += 4) {
        float4 input[ROWS];
        for (int i = 0; i < ROWS; ++i) input[i] = four(inputs.at(y, k) + 8 * i * SIDE);
        for (int layer = 0; layer < LAYERS; ++layer) {
            for (int j = 0; j < 2; ++j) {
                const float4 weight = four(weights[layer].at(x, k) + 32 * j * SIDE);
                for (int i = 0; i < ROWS; ++i) sums[layer][i][j] = dot(sums[layer][i][j], input[i], weight);
            }
        }
    }
}

template <int ROWS>
__device__ void store(float (&sums)[2][ROWS][2], Tile* tiles, int x, int y) {
    for (int layer = 0; layer < 2; ++layer) {
        for (int i = 0; i < ROWS; ++i) {
            for (int j = 0; j < 2; ++j) tiles[layer].at(y, x)[8 * i * SIDE + 32 * j] = sums[layer][i][j];
        }
    }
}

// 16 neighbouring threads share a row.
__device__ float4 normalise(float4 v, float4 w, float4 b, float eps) {
    const float mean = sum_of_lanes<1, 16>(v.x + v.y + v.z + v.w) / SIDE;
    v = {v.x - mean, v.y - mean, v.z - mean, v.w - mean};
    const float scale = rsqrtf(sum_of_lanes<1, 16>(dot(0.0f, v, v)) / SIDE + eps);
    return {v.x * scale * w.x + b.x, v.y * scale * w.y + b.y, v.z * scale * w.z + b.z, v.w * scale * w.w + b.w};
}

// Multiplies the gates by what their queries attend to. A thread has one head of two queries; scores stay in registers.
__device__ void attend(Tile* tiles, const bool* visible) {
    const int head = threadIdx.x / 64 * WIDTH, first = threadIdx.x / 32 % 2 * 16 + threadIdx.x % 8;
    const int part = threadIdx.x % 32 / 8;
    float scores[2][SIDE / PARTS] = {}, total[2] = {};
#pragma unroll 1
    for (int c = head; c < head + WIDTH; c += 4) {
        const float4 query[] = {four(tiles[QUERY].at(first, c)), four(tiles[QUERY].at(first + 8, c))};
        for (int i = 0; i < SIDE / PARTS; ++i) {
            const float4 key = four(tiles[KEY].at(part + i * PARTS, c));
            for (int q = 0; q < 2; ++q) scores[q][i] = dot(scores[q][i], query[q], key);
        }
    }
    for (int q = 0; q < 2; ++q) {
        float peak = -FLT_MAX;  // finite, so that a hidden key's share is exp(-inf) and never NaN
        for (int i = 0; i < SIDE / PARTS; ++i) {
            scores[q][i] = visible[part + i * PARTS] ? scores[q][i] * rsqrtf(WIDTH) : -INFINITY;
            peak = fmaxf(peak, scores[q][i]);
        }
        for (int step = 8; step < 32; step *= 2) peak = fmaxf(peak, __shfl_xor_sync(0xffffffff, peak, step));
        for (int i = 0; i < SIDE / PARTS; ++i) total[q] += scores[q][i] = __expf(scores[q][i] - peak);
        total[q] = sum_of_lanes<8, 32>(total[q]);
    }
#pragma unroll 1
    for (int c = head; c < head + WIDTH; c += 4) {
        float gathered[2][4] = {};
        for (int i = 0; i < SIDE / PARTS; ++i) {
            const float4 value = four(tiles[VALUE].at(part + i * PARTS, c));
            const float channels[] = {value.x, value.y, value.z, value.w};
            for (int q = 0; q < 2; ++q) {
                for (int j = 0; j < 4; ++j) gathered[q][j] += scores[q][i] * channels[j];
            }
        }
        for (int q = 0; q < 2; ++q) {
            float own = 0.0f;
            for (int j = 0; j < 4; ++j) {
                const float sum = sum_of_lanes<8, 32>(gathered[q][j]);
                if (j == part) own = sum;
            }
            // With nothing visible, a query attends to nothing.
            *tiles[GATE].at(first + 8 * q, c + part) *= total[q] > 0.0f ? __fdividef(own, total[q]) : 0.0f;
        }
    }
}

__global__ void __launch_bounds__(THREADS, 2)
whole_layer(const float* in, const bool* mask, float* out, const Norm norm, const Layers before, const Layers after,
            int sequences, int residues) {
    extern __shared__ Tile tiles[];
    __shared__ bool visible[SIDE];
    // The block's own queries are its first rows. Rows past the last sequence repeat it, and are hidden.
    const auto sequence = [&](int row) { return row ^ int(blockIdx.y * QUERIES); };
    const int64_t top = int64_t(blockIdx.x / residues) * sequences * residues + blockIdx.x % residues;
    const auto position = [&](int row) { return top + int64_t(min(sequence(row), sequences - 1)) * residues; };
    // In multiplying, neighbouring lanes read the same weights, and every second one the same rows.
    const int line = threadIdx.x / 16, lane = threadIdx.x % 16 * 4;
    const int x = threadIdx.x / 2 % 32, y = threadIdx.x / 64 * 2 + threadIdx.x % 2;

    // Everything is asked for before anything is used, so that all loads wait for memory together.
    const auto load = [&](const float* row) { return *reinterpret_cast<const float4*>(row + lane); };
    float4 input[4];
    for (int i = 0; i < 4; ++i) input[i] = load(in + position(line + 16 * i) * SIDE);
    const float4 norm_weight = load(norm.weight), norm_bias = load(norm.bias);
    const bool is_kept = mask[position(threadIdx.x % SIDE)];
    const float gate_bias[] = {before.bias[3][x], before.bias[3][x + 32]};
    const float out_bias[] = {after.bias[0][x], after.bias[0][x + 32]};
    fetch(tiles[KEY], before.weight[1]);
    fetch(tiles[VALUE], before.weight[2]);
    fetch(tiles[QUERY], before.weight[0]);
    fetch(tiles[GATE], before.weight[3]);
    for (int i = 0; i < 4; ++i) {
        four(tiles[NORMED].at(line + 16 * i, lane)) = normalise(input[i], norm_weight, norm_bias, norm.eps);
    }
    if (threadIdx.x < SIDE) visible[threadIdx.x] = is_kept && sequence(threadIdx.x) < sequences;
    __pipeline_wait_prior(0);
    __syncthreads();

    float keys_and_values[2][SIDE / 8][2] = {}, queries_and_gates[2][QUERIES / 8][2] = {};
    multiply(keys_and_values, tiles[NORMED], tiles + KEY, x, y);
    multiply(queries_and_gates, tiles[NORMED], tiles + QUERY, x, y);
    for (auto& gates : queries_and_gates[1]) {
        for (int j = 0; j < 2; ++j) gates[j] = __fdividef(1.0f, 1.0f + __expf(-gates[j] - gate_bias[j]));
    }
    __syncthreads();

    Tile& out_weight = tiles[NORMED];
    fetch(out_weight, after.weight[0]);
    store(keys_and_values, tiles + KEY, x, y);
    store(queries_and_gates, tiles + QUERY, x, y);
    __syncthreads();

    attend(tiles, visible);
    __pipeline_wait_prior(0);
    __syncthreads();

    float sums[1][QUERIES / 8][2] = {};
    multiply(sums, tiles[GATE], &out_weight, x, y);
    for (int i = 0; i < QUERIES / 8; ++i) {
        if (sequence(y + 8 * i) >= sequences) return;
        for (int j = 0; j < 2; ++j) out[position(y + 8 * i) * SIDE + x + 32 * j] = sums[0][i][j] + out_bias[j];
    }
}

}  // namespace

bool is_short_column(const torch::Tensor& msa, int heads) {
    return msa.numel() > 0 && msa.size(1) <= SIDE && msa.size(3) == SIDE && heads == HEADS;
}

torch::Tensor attend_in_one_launch(const torch::Tensor& msa, const torch::Tensor& mask, Norm norm, Layers before,
                                   Layers after) {
    const int sequences = msa.size(1), residues = msa.size(2);
    auto out = torch::empty(msa.sizes(), msa.options());
    const dim3 grid(msa.size(0) * residues, sequences > QUERIES ? 2 : 1);
    constexpr int bytes = TILES * sizeof(Tile);
    C10_CUDA_CHECK(cudaFuncSetAttribute(whole_layer, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes));
    whole_layer<<<grid, THREADS, bytes, c10::cuda::getCurrentCUDAStream()>>>(
        msa.data_ptr<float>(), mask.data_ptr<bool>(), out.data_ptr<float>(), norm, before, after, sequences, residues);
    C10_CUDA_KERNEL_LAUNCH_CHECK();
    return out;
}
