// The driver's modules, which a program loads from PTX of its own, and the one context that they live in.
#include <elf.h>

#include <fstream>
#include <sstream>

#include "kernels.h"
#include "runtime/faults.h"

namespace kpemu::ptx {
namespace {

struct LoadedModule : RegisteredImage {
  std::map<std::string, RegisteredKernel*> kernels;
};

char the_context;

// Nothing is ever unloaded: a graph may still hold its kernels.
CUresult load(CUmodule* handle, const void* image, uintptr_t caller) {
  auto* module = new LoadedModule{{DeviceImage(image), {}}, {}};
  const char* text = static_cast<const char*>(image);
  if (module->image.ptx.empty() && std::strncmp(text, ELFMAG, SELFMAG) != 0) module->image.ptx = text;
  module->image.ptx = *new std::string(module->image.ptx);
  if (module->image.ptx.find(".version") == std::string_view::npos) {
    report(FaultKind::unsupported, "the emulator does not support a module that holds no plain PTX", {caller});
    return CUDA_ERROR_NOT_SUPPORTED;
  }
  return *handle = reinterpret_cast<CUmodule>(module), CUDA_SUCCESS;
}

template <class Call>
CUresult with_module(CUmodule handle, uintptr_t caller, Call call) {
  try {
    return handle ? call(*reinterpret_cast<LoadedModule*>(handle)) : CUDA_ERROR_INVALID_HANDLE;
  } catch (const Unsupported& lack) {
    report(FaultKind::unsupported, "the emulator does not support " + lack.what, {caller});
  } catch (const std::logic_error& error) {
    report(FaultKind::unsupported, std::string("the emulator does not support this module's PTX (") + error.what() + ")", {caller});
  }
  return CUDA_ERROR_NOT_SUPPORTED;
}

}  // namespace
}  // namespace kpemu::ptx

using namespace kpemu;
using namespace kpemu::ptx;

CUresult cuModuleLoadData(CUmodule* module, const void* image) { return load(module, image, KPEMU_CALLER); }
CUresult cuModuleLoadDataEx(CUmodule* module, const void* image, unsigned, CUjit_option*, void**) { return load(module, image, KPEMU_CALLER); }
CUresult cuModuleLoadFatBinary(CUmodule* module, const void* image) { return load(module, image, KPEMU_CALLER); }
CUresult cuModuleUnload(CUmodule) { return CUDA_SUCCESS; }

CUresult cuModuleLoad(CUmodule* module, const char* path) {
  std::ostringstream contents;
  if (!(contents << std::ifstream(path, std::ios::binary).rdbuf())) return CUDA_ERROR_FILE_NOT_FOUND;
  return load(module, contents.str().append(sizeof(Elf64_Ehdr), '\0').c_str(), KPEMU_CALLER);
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule handle, const char* name) {
  return with_module(handle, KPEMU_CALLER, [&](LoadedModule& loaded) {
    if (!loaded.module().defines(name)) return CUDA_ERROR_NOT_FOUND;
    RegisteredKernel*& kernel = loaded.kernels[name];
    if (!kernel) kernel = register_kernel(&loaded, name, nullptr);
    return *function = reinterpret_cast<CUfunction>(kernel), CUDA_SUCCESS;
  });
}

CUresult cuModuleGetGlobal(CUdeviceptr* address, size_t* bytes, CUmodule handle, const char* name) {
  return with_module(handle, KPEMU_CALLER, [&](LoadedModule& loaded) {
    const Variable* variable = loaded.module().variable(name);
    if (!variable) return CUDA_ERROR_NOT_FOUND;
    if (address) *address = reinterpret_cast<CUdeviceptr>(loaded.module().address_of(*variable));
    if (bytes) *bytes = variable->bytes;
    return CUDA_SUCCESS;
  });
}

CUresult cuCtxGetCurrent(CUcontext* context) { return *context = reinterpret_cast<CUcontext>(&the_context), CUDA_SUCCESS; }
CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice) { return cuCtxGetCurrent(context); }
CUresult cuDevicePrimaryCtxRelease(CUdevice) { return CUDA_SUCCESS; }
CUresult cuCtxSetCurrent(CUcontext) { return CUDA_SUCCESS; }
CUresult cuCtxGetDevice(CUdevice* device) { return *device = 0, CUDA_SUCCESS; }
CUresult cuCtxSynchronize() { return CUresult(cudaDeviceSynchronize()); }
CUresult cuStreamSynchronize(CUstream stream) { return CUresult(cudaStreamSynchronize(stream)); }

CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, size_t bytes) {
  return CUresult(cudaMemcpy(reinterpret_cast<void*>(to), from, bytes, cudaMemcpyHostToDevice));
}

CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t bytes) {
  return CUresult(cudaMemcpy(to, reinterpret_cast<void*>(from), bytes, cudaMemcpyDeviceToHost));
}
