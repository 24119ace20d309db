// Runs PTX that kprobe has written, one thread to a record, without a trace among the launches.
#include <cuda.h>
#include <cuda_runtime.h>

#include <stdexcept>

extern "C" void kpemu_own_work(bool on);
extern "C" cudaStream_t kpemu_current_stream();

extern "C" CUfunction kprobe_load(const char* ptx) {
  CUmodule module;
  CUfunction function;
  return cuModuleLoadData(&module, ptx) || cuModuleGetFunction(&function, module, "run") ? nullptr : function;
}

extern "C" void kprobe_run(CUfunction function, void* records, unsigned warps, size_t bytes) {
  const cudaStream_t stream = kpemu_current_stream();
  void* copy;
  void* arguments[] = {&copy};
  cudaMalloc(&copy, bytes);
  cudaMemcpyAsync(copy, records, bytes, cudaMemcpyHostToDevice, stream);
  kpemu_own_work(true);
  try {
    cuLaunchKernel(function, warps, 1, 1, 32, 1, 1, 0, stream, arguments, nullptr);
  } catch (const std::runtime_error&) {  // It has been cut short, which the count of steps shows.
  }
  kpemu_own_work(false);
  cudaMemcpyAsync(records, copy, bytes, cudaMemcpyDeviceToHost, stream);
  cudaFree(copy);
}
