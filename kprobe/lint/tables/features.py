"""Symbols that need a header. `headers.json` says which other headers bring each one along."""

from typing import NamedTuple


class Feature(NamedTuple):
    header: str
    """The one to add."""
    witness: str
    """Text that stands in preprocessed code exactly when the symbols are available."""
    symbols: str
    """A pattern for the names, as written."""
    portable: tuple[str, ...] = ()
    """If any are given, other headers provide it only with some versions of CUDA."""


_CUDA = r"(?:at|c10|torch)::cuda::"

FEATURES = (
    Feature("cfloat", "#define FLT_MAX ", r"(?:FLT|DBL)_(?:MAX|MIN|EPSILON)", ("float.h",)),
    Feature("climits", "#define INT_MAX ", r"(?:U?INT|U?LONG|U?LLONG)_(?:MAX|MIN)"),
    Feature("cstdint", " uint32_t;", r"(?:std::)?uint(?:8|16|32|64|ptr)_t"),
    Feature("cassert", "#define assert(", r"assert"),
    Feature("vector", "class vector :", r"std::vector"),
    Feature("limits", "struct numeric_limits :", r"std::numeric_limits"),
    Feature("iostream", "extern ostream cout", r"std::c(?:out|err)"),
    Feature("random", "class mersenne_twister_engine", r"std::(?:mt19937(?:_64)?|random_device|\w+_distribution)"),
    Feature("math_constants.h", "#define CUDART_INF_F ", r"CUDART_(?:INF|NAN|PI|MAX_NORMAL|LN2|L2E|SQRT_\w+?)(?:_F)?"),
    Feature("cuda_runtime.h", " cudaGetLastError(", r"dim3|cuda(?:Stream_t|Error_t|GetLastError|DeviceSynchronize)"),
    Feature("cuda_fp16.h", " __half2float(", r"(?:__)?half2?|__half2float|__floats?2half\w*|__half22float2"),
    Feature("cuda_bf16.h", " __bfloat162float(", r"(?:__)?nv_bfloat162?|__bfloat162float|__floats?2bfloat16\w*"),
    Feature("cuda_fp8.h", " __nv_fp8_storage_t;", r"__nv_fp8\w+"),
    Feature("cuda_pipeline.h", " __pipeline_memcpy_async(", r"__pipeline_(?:memcpy_async|commit|wait_prior)"),
    Feature("mma.h", "namespace wmma", r"(?:nvcuda::)?wmma(?:::\w+)*"),
    Feature("cooperative_groups.h", " this_thread_block(", r"cooperative_groups(?:::\w+)*"),
    Feature("cooperative_groups/reduce.h", "#define _CG_REDUCE_H_", r"cooperative_groups::reduce"),
    Feature("cublas_v2.h", " cublasHandle_t;", r"cublas(?!Lt|Xt)[A-Z]\w+|CUBLAS_(?:OP|STATUS|COMPUTE|GEMM)_\w+"),
    Feature("cublasLt.h", " cublasLtHandle_t;", r"cublasLt\w+|CUBLASLT_\w+"),
    Feature("cudnn.h", "cudnnHandle_t;", r"cudnn[A-Z]\w+"),
    Feature("curand_kernel.h", " curandState;", r"curandState\w*|curand_(?:init|uniform\w*|normal\w*)"),
    Feature("cub/cub.cuh", "class BlockReduce ", r"cub::BlockReduce(?:::\w+)*"),
    Feature("cub/cub.cuh", "class BlockScan ", r"cub::BlockScan(?:::\w+)*"),
    Feature("cub/cub.cuh", "class WarpReduce ", r"cub::WarpReduce(?:::\w+)*"),
    Feature("cub/cub.cuh", "struct DeviceReduce ", r"cub::DeviceReduce::\w+"),
    Feature("cub/cub.cuh", "struct DeviceScan ", r"cub::DeviceScan::\w+"),
    Feature("cub/cub.cuh", "class BlockLoad ", r"cub::Block(?:Load|Store)(?:::\w+)*"),
    Feature("thrust/device_vector.h", "class device_vector :", r"thrust::device_vector"),
    Feature("thrust/device_ptr.h", "class device_ptr :", r"thrust::device_(?:ptr|pointer_cast)"),
    Feature("thrust/sort.h", " stable_sort_by_key(", r"thrust::(?:stable_)?sort(?:_by_key)?"),
    Feature("thrust/scan.h", " inclusive_scan_by_key(", r"thrust::(?:in|ex)clusive_scan(?:_by_key)?"),
    Feature("thrust/reduce.h", " reduce_by_key(", r"thrust::reduce(?:_by_key)?"),
    Feature("torch/extension.h", "constexpr auto kFloat32 ", r"torch::Tensor"),
    Feature("torch/extension.h", "#define PYBIND11_MODULE(", r"PYBIND11_MODULE"),
    Feature("torch/library.h", "#define TORCH_LIBRARY(", r"TORCH_LIBRARY(?:_IMPL|_FRAGMENT)?"),
    Feature("ATen/Dispatch.h", "#define AT_DISPATCH_FLOATING_TYPES(", r"AT_DISPATCH_(?:FLOATING|ALL|INTEGRAL)_\w+"),
    Feature("ATen/AccumulateType.h", "using acc_type =", r"at::acc_type"),
    Feature("ATen/OpMathType.h", "using opmath_type =", r"at::opmath_type"),
    Feature("ATen/ceil_div.h", " T ceil_div(", r"at::ceil_div"),
    Feature("ATen/cuda/Atomic.cuh", " gpuAtomicAdd(", r"gpuAtomic\w+"),
    Feature("ATen/cuda/Exceptions.h", "#define AT_CUDA_CHECK(", r"AT_CUDA_CHECK|TORCH_CUDABLAS_CHECK"),
    Feature("ATen/cuda/detail/KernelUtils.h", "#define CUDA_KERNEL_LOOP(", r"CUDA_KERNEL_LOOP(?:_TYPE)?"),
    Feature(
        "ATen/cuda/CUDAContext.h",
        " getCurrentCUDAStream(",
        _CUDA + r"(?:get(?:Current|Default)CUDAStream|setCurrentCUDAStream|getStreamFromPool|CUDAStream)",
    ),
    Feature(
        "ATen/cuda/CUDAContext.h",
        " getCurrentCUDABlasHandle(",
        _CUDA + r"(?:getCurrentCUDABlas(?:Lt)?Handle|get(?:Current)?DeviceProperties|warp_size)",
    ),
    Feature("c10/cuda/CUDAGuard.h", "struct OptionalCUDAGuard ", _CUDA + r"(?:Optional)?CUDA(?:Stream)?Guard"),
    Feature("c10/cuda/CUDAException.h", "#define C10_CUDA_CHECK(", r"C10_CUDA_(?:CHECK|KERNEL_LAUNCH_CHECK)"),
)
