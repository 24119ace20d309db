// Linked into every split extension: does for its device images what the code that nvcc generates would do.
#include <cuda_runtime_api.h>

#include <cstdint>

#include "stub.h"

extern "C" {
void** __cudaRegisterFatBinary(void* wrapper);
void __cudaRegisterFatBinaryEnd(void** module);
void __cudaRegisterFunction(void** module, const void* host, const char* device, const char* name, int thread_limit,
                            void*, void*, void*, void*, void*);
void __cudaRegisterVar(void** module, const void* host, const char* device, const char* name, int external,
                       size_t size, int constant, int global);
cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared_bytes, void* stream);
#if CUDART_VERSION >= 13000
cudaError_t __cudaGetKernel(cudaKernel_t* kernel, const void* stub);
cudaError_t __cudaLaunchKernel(cudaKernel_t kernel, dim3 grid, dim3 block, void** arguments, size_t shared_bytes,
                               cudaStream_t stream);
#endif
}

namespace kprobe {

// registration.py writes these tables.
enum Kind : uint64_t { kKernel, kVariable, kConstant };

struct Symbol {
  const void* host;
  const char* device_name;
  Kind kind;
  uint64_t size;
  Stub* stub;
};

struct Image {
  void* wrapper;
  const Symbol* first;
  const Symbol* end;
};

extern "C" const Image kprobe_images[], kprobe_images_end[];

// Before the extension's own constructors, which may launch kernels.
__attribute__((constructor(101))) static void register_images() {
  for (const Image* image = kprobe_images; image != kprobe_images_end; ++image) {
    void** module = __cudaRegisterFatBinary(image->wrapper);
    for (const Symbol* symbol = image->first; symbol != image->end; ++symbol) {
      const char* name = symbol->device_name;
      if (symbol->kind == kKernel) {
        symbol->stub->function = symbol->host;
        __cudaRegisterFunction(module, symbol->host, name, name, -1, nullptr, nullptr, nullptr, nullptr, nullptr);
      } else {
        __cudaRegisterVar(module, symbol->host, name, name, 0, symbol->size, symbol->kind == kConstant, 0);
      }
    }
    __cudaRegisterFatBinaryEnd(module);
  }
}

void launch(Stub& stub, void** arguments) {
  dim3 grid, block;
  size_t shared_bytes;
  cudaStream_t stream;
  if (__cudaPopCallConfiguration(&grid, &block, &shared_bytes, &stream) != cudaSuccess) return;
#if CUDART_VERSION >= 13000
  auto* kernel = reinterpret_cast<cudaKernel_t*>(&stub.handle);
  if (*kernel == nullptr) __cudaGetKernel(kernel, stub.function);
  __cudaLaunchKernel(*kernel, grid, block, arguments, shared_bytes, stream);
#else
  cudaLaunchKernel(stub.function, grid, block, arguments, shared_bytes, stream);
#endif
}

}  // namespace kprobe
