// The gates and the new scalars are one matrix product: [scalars, lengths] times [gate weights, scalar weights].
// Neither side is ever joined in memory: each is put together as its tile is loaded. The thread that ends up with a
// gate also mixes that gate's vector.
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/cuda/CUDAStream.h>
#include <torch/extension.h>

constexpr int SIDE = 16;                  // a block is SIDE x SIDE threads
constexpr int NODES = 4, COLUMNS = 9;     // results to a thread, SIDE apart
constexpr int DEPTH = 48;                 // features to a tile
constexpr int PADDED_DEPTH = DEPTH + 4;   // so that neighbouring rows start in different banks

struct Layer {
    const float *scalars, *vectors, *scalar_weight, *scalar_bias, *vector_weight, *gate_weight, *gate_bias;
    float *new_scalars, *new_vectors;
    int64_t nodes;
    int scalar_in, vector_in, scalar_out, vector_out;
};

// Both loaders give zero outside their matrix, so a ragged tile needs no other care.
__device__ float feature(const Layer& layer, int64_t node, int k) {
    if (node >= layer.nodes || k >= layer.scalar_in + layer.vector_in) return 0.0f;
    if (k < layer.scalar_in) return __ldg(layer.scalars + node * layer.scalar_in + k);
    const float* v = layer.vectors + (node * layer.vector_in + k - layer.scalar_in) * 3;
    const float x = __ldg(v), y = __ldg(v + 1), z = __ldg(v + 2);
    return sqrtf(x * x + y * y + z * z);
}

__device__ float weight(const Layer& layer, int column, int k) {
    const int features = layer.scalar_in + layer.vector_in;
    if (column >= layer.vector_out + layer.scalar_out || k >= features) return 0.0f;
    const bool is_gate = column < layer.vector_out;
    const int64_t row = is_gate ? column : column - layer.vector_out;
    return __ldg((is_gate ? layer.gate_weight : layer.scalar_weight) + row * features + k);
}

__device__ __noinline__ void write_vector(const float* __restrict__ vectors, const float* __restrict__ weights,
                                          int count, float logit, float* __restrict__ out) {
    float x = 0.0f, y = 0.0f, z = 0.0f;
#pragma unroll 8
    for (int i = 0; i < count; ++i) {
        x += weights[i] * vectors[3 * i];
        y += weights[i] * vectors[3 * i + 1];
        z += weights[i] * vectors[3 * i + 2];
    }
    const float gate = 1.0f / (1.0f + __expf(-logit));
    out[0] = gate * x;
    out[1] = gate * y;
    out[2] = gate * z;
}

__device__ void write_result(const Layer& layer, int64_t node, int column, float sum) {
    const int scalar = column - layer.vector_out;
    if (node >= layer.nodes || scalar >= layer.scalar_out) return;
    if (scalar >= 0) {
        layer.new_scalars[node * layer.scalar_out + scalar] = sum + __ldg(layer.scalar_bias + scalar);
    } else {
        write_vector(layer.vectors + node * layer.vector_in * 3, layer.vector_weight + column * layer.vector_in,
                     layer.vector_in, sum + __ldg(layer.gate_bias + column),
                     layer.new_vectors + (node * layer.vector_out + column) * 3);
    }
}

__global__ void __launch_bounds__(SIDE * SIDE, 2) fused_layer(const Layer layer) {
    __shared__ __align__(16) float features[SIDE * NODES][PADDED_DEPTH];
    __shared__ __align__(16) float weights[SIDE * COLUMNS][PADDED_DEPTH];
    const int x = threadIdx.x, y = threadIdx.y;
    const int64_t first_node = int64_t(blockIdx.x) * SIDE * NODES;
    const int first_column = blockIdx.y * SIDE * COLUMNS;

    float sums[NODES][COLUMNS] = {};
    for (int start = 0; start < layer.scalar_in + layer.vector_in; start += DEPTH) {
#pragma unroll
        for (int part = 0; part < DEPTH / SIDE; ++part) {
            const int k = x + part * SIDE;
#pragma unroll
            for (int i = 0; i < NODES; ++i) features[y + i * SIDE][k] = feature(layer, first_node + y + i * SIDE, start + k);
#pragma unroll
            for (int j = 0; j < COLUMNS; ++j) weights[y + j * SIDE][k] = weight(layer, first_column + y + j * SIDE, start + k);
        }
        __syncthreads();

        // 13 loads of 16 bytes feed 144 multiplications.
        for (int k = 0; k < DEPTH; k += 4) {
            float4 a[NODES];
#pragma unroll
            for (int i = 0; i < NODES; ++i) a[i] = *reinterpret_cast<const float4*>(&features[y + i * SIDE][k]);
#pragma unroll
            for (int j = 0; j < COLUMNS; ++j) {
                const float4 b = *reinterpret_cast<const float4*>(&weights[x + j * SIDE][k]);
#pragma unroll
                for (int i = 0; i < NODES; ++i) {
                    sums[i][j] = sums[i][j] + a[i].x * b.x + a[i].y * b.y + a[i].z * b.z + a[i].w * b.w;
                }
            }
        }
        __syncthreads();
    }

#pragma unroll
    for (int i = 0; i < NODES; ++i) {
#pragma unroll
        for (int j = 0; j < COLUMNS; ++j) write_result(layer, first_node + y + i * SIDE, first_column + x + j * SIDE, sums[i][j]);
    }
}

std::tuple<torch::Tensor, torch::Tensor> gvp_linear(torch::Tensor scalars, torch::Tensor vectors,
                                                    torch::Tensor scalar_weight, torch::Tensor scalar_bias,
                                                    torch::Tensor vector_weight, torch::Tensor gate_weight,
                                                    torch::Tensor gate_bias) {
    TORCH_CHECK(scalars.dim() == 3, "scalars must be [batch, nodes, features]");
    const int64_t batch = scalars.size(0), nodes = scalars.size(1);
    const int scalar_in = scalars.size(2), scalar_out = scalar_weight.size(0);
    const int vector_in = vector_weight.size(1), vector_out = vector_weight.size(0);
    const auto data = [&](torch::Tensor& tensor, c10::IntArrayRef shape) {
        TORCH_CHECK(tensor.is_cuda() && tensor.device() == scalars.device(), "all tensors must be on one GPU");
        TORCH_CHECK(tensor.dtype() == torch::kFloat, "only float32 is supported");
        TORCH_CHECK(tensor.sizes() == shape, "expected the shape ", shape, ", not ", tensor.sizes());
        tensor = tensor.contiguous();
        return tensor.data_ptr<float>();
    };

    auto new_scalars = torch::empty({batch, nodes, scalar_out}, scalars.options());
    auto new_vectors = torch::empty({batch, nodes, vector_out, 3}, scalars.options());
    const Layer layer{data(scalars, {batch, nodes, scalar_in}),
                      data(vectors, {batch, nodes, vector_in, 3}),
                      data(scalar_weight, {scalar_out, scalar_in + vector_in}),
                      data(scalar_bias, {scalar_out}),
                      data(vector_weight, {vector_out, vector_in}),
                      data(gate_weight, {vector_out, scalar_in + vector_in}),
                      data(gate_bias, {vector_out}),
                      new_scalars.data_ptr<float>(),
                      new_vectors.data_ptr<float>(),
                      batch * nodes, scalar_in, vector_in, scalar_out, vector_out};
    const dim3 grid((layer.nodes + SIDE * NODES - 1) / (SIDE * NODES),
                    (vector_out + scalar_out + SIDE * COLUMNS - 1) / (SIDE * COLUMNS));
    if (grid.x > 0 && grid.y > 0) {
        const c10::cuda::CUDAGuard guard(scalars.device());
        fused_layer<<<grid, dim3(SIDE, SIDE), 0, c10::cuda::getCurrentCUDAStream()>>>(layer);
        C10_CUDA_KERNEL_LAUNCH_CHECK();
    }
    return {new_scalars, new_vectors};
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) { module.def("gvp_linear", &gvp_linear); }
