// What nvcc's generated code calls when an extension is loaded, and the variables that it registers.
#include <dlfcn.h>

#include <mutex>

#include "kernels.h"
#include "runtime/faults.h"

namespace kpemu::ptx {
namespace {

struct FatBinaryWrapper {
  uint32_t magic, version;
  const void* data;
};

struct RegisteredVariable {
  RegisteredImage* image;
  std::string name;
};

std::mutex mutex;
std::map<const void*, RegisteredKernel*> kernels;
std::map<const void*, RegisteredVariable> variables;

// The builder has written into the extension which GPU it is for.
void follow_target_of(const void* address) {
  Dl_info library;
  void* handle = dladdr(address, &library) ? dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : nullptr;
  if (const void* arch = handle ? dlsym(handle, "kpemu_device_arch") : nullptr) emulate_device_for(*static_cast<const int*>(arch));
}

void report_lack(const Unsupported& lack, uintptr_t caller) { report(FaultKind::unsupported, "the emulator does not support " + lack.what, {caller}); }

cudaError_t locate_symbol(const void* symbol, size_t offset, size_t count, char*& address, size_t* size = nullptr) {
  const std::lock_guard lock(mutex);
  const auto found = variables.find(symbol);
  try {
    if (found == variables.end()) throw Unsupported{"this reference to a device variable"};
    Module& module = found->second.image->module();
    const Variable* variable = module.variable(found->second.name);
    if (!variable) throw Unsupported{"a device variable that is not in the PTX"};
    if (offset + count > variable->bytes) return failure(cudaErrorInvalidValue);
    if (size) *size = variable->bytes;
    return address = module.address_of(*variable) + offset, cudaSuccess;
  } catch (const Unsupported& lack) {
    return report_lack(lack, KPEMU_CALLER), failure(cudaErrorInvalidSymbol);
  }
}

}  // namespace

unsigned RegisteredKernel::registers() const {
  const auto found = image->image.registers.find(mangled_name);
  return found == image->image.registers.end() ? 0 : found->second;
}

RegisteredKernel* register_kernel(RegisteredImage* image, const std::string& mangled_name, const void* host) {
  auto* kernel = new RegisteredKernel{image, mangled_name, plain_name(mangled_name)};
  const std::lock_guard lock(mutex);
  return kernels[host ? host : kernel] = kernels[kernel] = kernel;
}

RegisteredKernel* find_kernel(const void* identity, uintptr_t caller) {
  const std::lock_guard lock(mutex);
  const auto found = kernels.find(identity);
  try {
    if (found == kernels.end()) throw Unsupported{"a kernel that nvcc has not registered"};
    RegisteredKernel& kernel = *found->second;
    if (kernel.executor) return &kernel;
    Module& module = kernel.image->module();
    kernel.function = &module.function(kernel.mangled_name);
    kernel.program = &module.kernel(kernel.mangled_name);
    kernel.executor = std::make_unique<PtxExecutor>(module, *kernel.program);
    return &kernel;
  } catch (const Unsupported& lack) {
    report_lack(lack, caller);
  } catch (const std::logic_error& error) {
    report_lack({std::string("this kernel's PTX (") + error.what() + ")"}, caller);
  }
  return nullptr;
}

}  // namespace kpemu::ptx

using namespace kpemu;
using namespace kpemu::ptx;

// Nothing is ever unregistered, since no extension is unloaded.
KPEMU_API void** __cudaRegisterFatBinary(void* wrapper) {
  follow_target_of(wrapper);
  return reinterpret_cast<void**>(new RegisteredImage{DeviceImage(static_cast<FatBinaryWrapper*>(wrapper)->data), {}});
}

KPEMU_API void __cudaRegisterFatBinaryEnd(void**) {}
KPEMU_API void __cudaUnregisterFatBinary(void**) {}
KPEMU_API char __cudaInitModule(void**) { return true; }

KPEMU_API void __cudaRegisterFunction(void** image, const void* host, char*, const char* name, int, void*, void*, void*, void*, void*) {
  register_kernel(reinterpret_cast<RegisteredImage*>(image), name, host);
}

KPEMU_API void __cudaRegisterVar(void** image, const void* host, char*, const char* name, int, size_t, int, int) {
  const std::lock_guard lock(mutex);
  variables[host] = {reinterpret_cast<RegisteredImage*>(image), name};
}

cudaError_t cudaGetSymbolAddress(void** address, const void* symbol) { return locate_symbol(symbol, 0, 0, *reinterpret_cast<char**>(address)); }

cudaError_t cudaGetSymbolSize(size_t* size, const void* symbol) {
  char* address;
  return locate_symbol(symbol, 0, 0, address, size);
}

cudaError_t cudaMemcpyToSymbolAsync(const void* symbol, const void* from, size_t count, size_t offset, cudaMemcpyKind kind, cudaStream_t stream) {
  char* to;
  const cudaError_t error = locate_symbol(symbol, offset, count, to);
  return error ? error : cudaMemcpyAsync(to, from, count, kind, stream);
}

cudaError_t cudaMemcpyFromSymbolAsync(void* to, const void* symbol, size_t count, size_t offset, cudaMemcpyKind kind, cudaStream_t stream) {
  char* from;
  const cudaError_t error = locate_symbol(symbol, offset, count, from);
  return error ? error : cudaMemcpyAsync(to, from, count, kind, stream);
}

cudaError_t cudaMemcpyToSymbol(const void* symbol, const void* from, size_t count, size_t offset, cudaMemcpyKind kind) {
  const cudaError_t error = cudaMemcpyToSymbolAsync(symbol, from, count, offset, kind, nullptr);
  return kpemu_synchronize_stream(nullptr), error;
}

cudaError_t cudaMemcpyFromSymbol(void* to, const void* symbol, size_t count, size_t offset, cudaMemcpyKind kind) {
  const cudaError_t error = cudaMemcpyFromSymbolAsync(to, symbol, count, offset, kind, nullptr);
  return kpemu_synchronize_stream(nullptr), error;
}
