// The runtime API: kernels' attributes, occupancy, and the functions that launch.
#pragma once
#include <kpemu/api_device.h>
#include <kpemu/launch.h>

#include <utility>

template <class Kernel>
cudaError_t cudaFuncSetAttribute(Kernel* kernel, cudaFuncAttribute attribute, int value) {
  if (attribute != cudaFuncAttributeMaxDynamicSharedMemorySize) return cudaSuccess;
  if (value < 0 || size_t(value) > kpemu::kMaxSharedBytes) return kpemu::failure(cudaErrorInvalidValue);
  return kpemu_allow_shared_bytes((const void*)kernel, value), cudaSuccess;
}

template <class Kernel>
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, Kernel*) { return *attributes = {}, cudaSuccess; }

template <class Kernel>
cudaError_t cudaFuncSetCacheConfig(Kernel*, cudaFuncCache) { return cudaSuccess; }

template <class Kernel>
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, Kernel, int threads, size_t shared_bytes) {
  return *blocks = kpemu_blocks_per_multiprocessor(threads, shared_bytes), cudaSuccess;
}

template <class Kernel>
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, Kernel kernel, int threads,
                                                                   size_t shared_bytes, unsigned) {
  return cudaOccupancyMaxActiveBlocksPerMultiprocessor(blocks, kernel, threads, shared_bytes);
}

template <class Kernel>
cudaError_t cudaOccupancyMaxPotentialBlockSize(int* blocks, int* threads, Kernel, size_t shared_bytes = 0, int limit = 0) {
  *threads = limit > 0 && limit < int(kpemu::kMaxBlockThreads) ? limit : kpemu::kMaxBlockThreads;
  return *blocks = kpemu::kMultiprocessors * kpemu_blocks_per_multiprocessor(*threads, shared_bytes), cudaSuccess;
}

namespace kpemu {

template <class... Parameters, size_t... kIndices>
cudaError_t call_unpacked(void (*kernel)(Parameters...), void** arguments, std::index_sequence<kIndices...>) {
  const cudaError_t earlier = cudaGetLastError();
  kernel(*static_cast<Parameters*>(arguments[kIndices])...);
  const cudaError_t error = cudaPeekAtLastError();
  return failure(error ? error : earlier), error;
}

// No default argument can follow a pack, so the caller's place comes in with the configuration.
struct PlacedConfig {
  PlacedConfig(const cudaLaunchConfig_t* config, const char* file = __builtin_FILE(), int line = __builtin_LINE())
      : config(*config), file(file), line(line) {}

  Launch launch() const {
    bool cooperative = false;
    for (unsigned i = 0; i < config.numAttrs; ++i) {
      cooperative |= config.attrs[i].id == cudaLaunchAttributeCooperative && config.attrs[i].val.cooperative;
    }
    return {config.gridDim, config.blockDim, config.dynamicSmemBytes, config.stream, cooperative, file, line};
  }

  const cudaLaunchConfig_t& config;
  const char* file;
  int line;
};

}  // namespace kpemu

template <class... Parameters, class... Arguments>
cudaError_t cudaLaunchKernelEx(kpemu::PlacedConfig config, void (*kernel)(Parameters...), Arguments&&... arguments) {
  return [&](Parameters... converted) {
    void* addresses[] = {(void*)&converted..., nullptr};
    const kpemu::Launch launch = config.launch();
    return kpemu::call_unpacked(kernel, addresses, std::index_sequence_for<Parameters...>());
  }(std::forward<Arguments>(arguments)...);
}

// Kernels never overlap here.
KPEMU_INLINE void cudaTriggerProgrammaticLaunchCompletion() {}
KPEMU_INLINE void cudaGridDependencySynchronize() {}

#define KPEMU_LAUNCH_FUNCTION(name, cooperative)                                                                  \
  template <class... Parameters>                                                                                  \
  cudaError_t name(void (*kernel)(Parameters...), dim3 grid, dim3 block, void** arguments, size_t shared_bytes = 0, \
                   cudaStream_t stream = nullptr, const char* file = __builtin_FILE(), int line = __builtin_LINE()) { \
    const kpemu::Launch launch(grid, block, shared_bytes, stream, cooperative, file, line);                       \
    return kpemu::call_unpacked(kernel, arguments, std::index_sequence_for<Parameters...>());                     \
  }                                                                                                               \
  inline cudaError_t name(const void*, dim3, dim3, void**, size_t = 0, cudaStream_t = nullptr,                    \
                          const char* file = __builtin_FILE(), int line = __builtin_LINE()) {                     \
    return kpemu_unsupported("a launch through a void pointer", file, line), cudaSuccess;                         \
  }

KPEMU_LAUNCH_FUNCTION(cudaLaunchKernel, false)
KPEMU_LAUNCH_FUNCTION(cudaLaunchCooperativeKernel, true)
