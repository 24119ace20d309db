// The device, its properties, and errors.
#include <cstring>
#include <utility>

#include "api.h"
#include "kpemu/device_attributes.h"
#include "runtime/faults.h"

namespace kpemu::ptx {
namespace {

struct ErrorText {
  cudaError_t error;
  const char *name, *description;
};

#define KPEMU_ERROR(name, description) {name, #name, description}
constexpr ErrorText kErrors[] = {
    KPEMU_ERROR(cudaSuccess, "no error"),
    KPEMU_ERROR(cudaErrorInvalidValue, "invalid argument"),
    KPEMU_ERROR(cudaErrorMemoryAllocation, "out of memory"),
    KPEMU_ERROR(cudaErrorInvalidConfiguration, "invalid configuration argument"),
    KPEMU_ERROR(cudaErrorInvalidDevice, "invalid device ordinal"),
    KPEMU_ERROR(cudaErrorLaunchOutOfResources, "too many resources requested for launch"),
    KPEMU_ERROR(cudaErrorCooperativeLaunchTooLarge, "too many blocks in cooperative launch"),
    KPEMU_ERROR(cudaErrorInvalidClusterSize, "a kernel launch error has occurred due to cluster misconfiguration"),
    KPEMU_ERROR(cudaErrorStreamCaptureUnsupported, "operation not permitted when stream is capturing"),
    KPEMU_ERROR(cudaErrorUnknown, "unknown error"),
};

const ErrorText& text_of(int error) {
  const ErrorText* text = kErrors;
  while (text->error != error && text->error != cudaErrorUnknown) ++text;
  return *text;
}

cudaDeviceProp properties() {
  const DeviceModel& model = *kpemu_device_model();
  cudaDeviceProp device{};
  std::strcpy(device.name, model.name);
  device.major = model.major, device.minor = model.minor;
  device.warpSize = kWarpSize;
  device.multiProcessorCount = model.multiprocessors;
  device.maxThreadsPerBlock = device.maxThreadsDim[0] = device.maxThreadsDim[1] = kMaxBlockThreads, device.maxThreadsDim[2] = 64;
  device.maxGridSize[0] = 2147483647, device.maxGridSize[1] = device.maxGridSize[2] = 65535;
  device.maxThreadsPerMultiProcessor = model.threads_per_multiprocessor;
  device.maxBlocksPerMultiProcessor = model.blocks_per_multiprocessor;
  device.regsPerBlock = device.regsPerMultiprocessor = kRegistersPerMultiprocessor;
  device.sharedMemPerBlock = kDefaultSharedBytes;
  device.sharedMemPerBlockOptin = model.max_shared_bytes;
  device.reservedSharedMemPerBlock = 1024;
  device.sharedMemPerMultiprocessor = model.max_shared_bytes + device.reservedSharedMemPerBlock;
  device.totalGlobalMem = size_t{80} << 30, device.totalConstMem = 65536;
  device.l2CacheSize = 50 << 20, device.persistingL2CacheMaxSize = 30 << 20, device.accessPolicyMaxWindowSize = 128 << 20;
  device.memoryBusWidth = 5120;
  device.cooperativeLaunch = device.concurrentKernels = device.unifiedAddressing = device.memoryPoolsSupported = 1;
  device.clusterLaunch = model.major >= 9;
  return device;
}

}  // namespace
}  // namespace kpemu::ptx

using namespace kpemu;
using namespace kpemu::ptx;

cudaError_t cudaPeekAtLastError() { return cudaError_t(*kpemu_last_error()); }
cudaError_t cudaGetLastError() { return cudaError_t(std::exchange(*kpemu_last_error(), 0)); }
const char* cudaGetErrorName(cudaError_t error) { return text_of(error).name; }
const char* cudaGetErrorString(cudaError_t error) { return text_of(error).description; }
CUresult cuGetErrorName(CUresult error, const char** name) { return *name = text_of(error).name, CUDA_SUCCESS; }
CUresult cuGetErrorString(CUresult error, const char** text) { return *text = text_of(error).description, CUDA_SUCCESS; }

// An emulated tensor's device index is -1.
cudaError_t cudaSetDevice(int device) { return device > 0 ? failure(cudaErrorInvalidDevice) : cudaSuccess; }
cudaError_t cudaGetDevice(int* device) { return *device = 0, cudaSuccess; }
cudaError_t cudaGetDeviceCount(int* count) { return *count = 1, cudaSuccess; }
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* device, int) { return *device = properties(), cudaSuccess; }
cudaError_t cudaRuntimeGetVersion(int* version) { return *version = CUDART_VERSION, cudaSuccess; }
cudaError_t cudaDriverGetVersion(int* version) { return cudaRuntimeGetVersion(version); }
cudaError_t cudaDeviceSynchronize() { return kpemu_synchronize_device(), cudaSuccess; }
// There is no cache to steer, and no heap or stack to size.
cudaError_t cudaDeviceSetCacheConfig(cudaFuncCache) { return cudaSuccess; }
cudaError_t cudaDeviceSetLimit(cudaLimit, size_t) { return cudaSuccess; }
cudaError_t cudaCtxResetPersistingL2Cache() { return cudaSuccess; }

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int) {
  const cudaDeviceProp device = properties();
#define KPEMU_ANSWER(name, field) case cudaDevAttr##name: return *value = int(device.field), cudaSuccess;
  switch (attribute) {
    KPEMU_DEVICE_ATTRIBUTES(KPEMU_ANSWER)
    KPEMU_ANSWER(ReservedSharedMemoryPerBlock, reservedSharedMemPerBlock)
    KPEMU_ANSWER(GlobalMemoryBusWidth, memoryBusWidth)
    KPEMU_ANSWER(UnifiedAddressing, unifiedAddressing)
    KPEMU_ANSWER(MemoryPoolsSupported, memoryPoolsSupported)
    KPEMU_ANSWER(ClusterLaunch, clusterLaunch)
    KPEMU_ANSWER(ConcurrentKernels, concurrentKernels)
    // In kHz. CUDA 13's properties no longer hold them.
    case cudaDevAttrClockRate: return *value = 1980000, cudaSuccess;
    case cudaDevAttrMemoryClockRate: return *value = 2619000, cudaSuccess;
    default: report(FaultKind::unsupported, format("the emulator does not support the device attribute %d", attribute), {KPEMU_CALLER});
  }
  return failure(cudaErrorInvalidValue);
}

CUresult cuInit(unsigned) { return CUDA_SUCCESS; }
CUresult cuDriverGetVersion(int* version) { return CUresult(cudaDriverGetVersion(version)); }
CUresult cuDeviceGet(CUdevice* device, int) { return *device = 0, CUDA_SUCCESS; }
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice) { return CUresult(cudaDeviceGetAttribute(value, cudaDeviceAttr(attribute), 0)); }
