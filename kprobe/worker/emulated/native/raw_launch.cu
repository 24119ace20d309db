// Follows the source of a kernel that a program compiles at run time. KPROBE_KERNEL is the kernel's name.
#include <cuda_runtime.h>

#include <stdexcept>

// `c` is the grid, the block, the bytes of dynamic shared memory, their limit or 0, and whether it is cooperative.
// Returns the name of an error, or null.
extern "C" const char* kprobe_launch(const unsigned* c, cudaStream_t stream, void** arguments) {
  const void* kernel = (const void*)KPROBE_KERNEL;
  cudaLaunchAttribute attribute{cudaLaunchAttributeCooperative};
  attribute.val.cooperative = c[8];
  const cudaLaunchConfig_t config{dim3(c[0], c[1], c[2]), dim3(c[3], c[4], c[5]), c[6], stream, &attribute, 1};
  try {
    if (c[7]) cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, c[7]);
    cudaLaunchKernelExC(&config, kernel, arguments);
  } catch (const std::runtime_error&) {
    return "the emulator has cut this launch short";
  }
  const cudaError_t error = cudaGetLastError();
  return error ? cudaGetErrorString(error) : nullptr;
}
