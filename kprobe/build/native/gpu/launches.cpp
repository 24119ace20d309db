// Counts, names and skips launches. Extensions are linked with --wrap, so their calls of each entry point X arrive at
// __wrap_X here, while PyTorch's own launches do not.
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <cxxabi.h>
#include <dlfcn.h>

#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <mutex>
#include <set>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

namespace {

std::atomic<uint64_t> launch_count;
std::atomic<bool> skipping;
std::atomic<int> first_error;

// Kernels by whatever identifies them at a launch: a stub's address or a handle.
class Kernels {
 public:
  void name(const void* kernel, const std::string& mangled) {
    std::lock_guard guard(mutex_);
    names_[kernel] = mangled;
  }

  void alias(const void* handle, const void* stub) {
    std::lock_guard guard(mutex_);
    if (auto known = names_.find(stub); known != names_.end()) names_[handle] = std::string(known->second);
  }

  void saw(const void* kernel) {
    auto& recent = recent_[reinterpret_cast<uintptr_t>(kernel) / 16 % kRecent];
    if (recent.load(std::memory_order_relaxed) == kernel) return;
    std::lock_guard guard(mutex_);
    recent = kernel;
    if (seen_.insert(kernel).second) order_.push_back(kernel);
  }

  const char* take_names() {
    std::lock_guard guard(mutex_);
    std::set<std::string> listed;
    text_.clear();
    for (const void* kernel : order_) {
      auto known = names_.find(kernel);
      std::string name = known == names_.end() ? "unnamed kernel" : demangled(known->second);
      if (listed.insert(name).second) text_ += (text_.empty() ? "" : "\n") + name;
    }
    order_.clear();
    seen_.clear();
    for (auto& recent : recent_) recent = nullptr;
    return text_.c_str();
  }

 private:
  static std::string demangled(const std::string& mangled) {
    char* text = mangled.rfind("_Z", 0) == 0 ? abi::__cxa_demangle(mangled.c_str(), nullptr, nullptr, nullptr) : nullptr;
    std::string name = text ? text : mangled;
    std::free(text);
    return name;
  }

  static constexpr size_t kRecent = 61;
  std::atomic<const void*> recent_[kRecent]{};
  std::mutex mutex_;
  std::unordered_map<const void*, std::string> names_;
  std::unordered_set<const void*> seen_;
  std::vector<const void*> order_;
  std::string text_;
};

// Never destroyed, and ready for the constructors of other files.
Kernels& kernels() {
  static auto* instance = new Kernels;
  return *instance;
}

bool is_capturing(cudaStream_t stream) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  cudaStreamIsCapturing(stream, &status);
  return status != cudaStreamCaptureStatusNone;
}

// A null `kernel` stands for a graph. A launch that is being captured is never skipped, or its graph would stay empty.
template <class Status, class... Parameters, class... Arguments>
Status watched(const void* kernel, cudaStream_t stream, Status (*launch)(Parameters...), Arguments... arguments) {
  launch_count.fetch_add(1, std::memory_order_relaxed);
  if (kernel) kernels().saw(kernel);
  if (skipping.load(std::memory_order_relaxed) && !is_capturing(stream)) return Status{};
  Status status = launch(arguments...);
  if (int none = 0; status != Status{}) first_error.compare_exchange_strong(none, status);
  return status;
}

// The driver is looked up when it is first needed, so that this library loads without one.
template <class Function>
Function* from_driver(const char* name) {
  return reinterpret_cast<Function*>(dlsym(dlopen("libcuda.so.1", RTLD_LAZY), name));
}

}  // namespace

#define EXPORT extern "C" __attribute__((visibility("default")))

#define WRAP(entry, Kernel)                                                                                         \
  extern "C" cudaError_t __real_##entry(Kernel, dim3, dim3, void**, size_t, cudaStream_t);                          \
  EXPORT cudaError_t __wrap_##entry(Kernel kernel, dim3 grid, dim3 block, void** arguments, size_t shared_bytes,    \
                                    cudaStream_t stream) {                                                          \
    return watched(kernel, stream, __real_##entry, kernel, grid, block, arguments, shared_bytes, stream);           \
  }

#define WRAP_CONFIGURED(entry)                                                                                      \
  extern "C" cudaError_t __real_##entry(const cudaLaunchConfig_t*, const void*, void**);                            \
  EXPORT cudaError_t __wrap_##entry(const cudaLaunchConfig_t* config, const void* kernel, void** arguments) {       \
    return watched(kernel, config->stream, __real_##entry, config, kernel, arguments);                              \
  }

#define WRAP_DRIVER(entry)                                                                                          \
  EXPORT CUresult __wrap_##entry(CUfunction kernel, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, \
                                 unsigned bz, unsigned shared_bytes, CUstream stream, void** arguments,             \
                                 void** extra) {                                                                    \
    static auto* real = from_driver<decltype(cuLaunchKernel)>(#entry);                                              \
    return watched(kernel, stream, real, kernel, gx, gy, gz, bx, by, bz, shared_bytes, stream, arguments, extra);   \
  }

#define WRAP_DRIVER_CONFIGURED(entry)                                                                               \
  EXPORT CUresult __wrap_##entry(const CUlaunchConfig* config, CUfunction kernel, void** arguments, void** extra) { \
    static auto* real = from_driver<decltype(cuLaunchKernelEx)>(#entry);                                            \
    return watched(kernel, config->hStream, real, config, kernel, arguments, extra);                                \
  }

#define WRAP_GRAPH(entry)                                                                                           \
  extern "C" cudaError_t __real_##entry(cudaGraphExec_t, cudaStream_t);                                             \
  EXPORT cudaError_t __wrap_##entry(cudaGraphExec_t graph, cudaStream_t stream) {                                   \
    return watched(nullptr, stream, __real_##entry, graph, stream);                                                 \
  }

#define WRAP_DRIVER_GRAPH(entry)                                                                                    \
  EXPORT CUresult __wrap_##entry(CUgraphExec graph, CUstream stream) {                                              \
    static auto* real = from_driver<decltype(cuGraphLaunch)>(#entry);                                               \
    return watched(nullptr, stream, real, graph, stream);                                                           \
  }

WRAP_GRAPH(cudaGraphLaunch)
WRAP_GRAPH(cudaGraphLaunch_ptsz)
WRAP_DRIVER_GRAPH(cuGraphLaunch)
WRAP_DRIVER_GRAPH(cuGraphLaunch_ptsz)
WRAP(cudaLaunchKernel, const void*)
WRAP(cudaLaunchKernel_ptsz, const void*)
WRAP(cudaLaunchCooperativeKernel, const void*)
WRAP(cudaLaunchCooperativeKernel_ptsz, const void*)
WRAP_CONFIGURED(cudaLaunchKernelExC)
WRAP_CONFIGURED(cudaLaunchKernelExC_ptsz)
WRAP_DRIVER(cuLaunchKernel)
WRAP_DRIVER(cuLaunchKernel_ptsz)
WRAP_DRIVER_CONFIGURED(cuLaunchKernelEx)
WRAP_DRIVER_CONFIGURED(cuLaunchKernelEx_ptsz)

#if CUDART_VERSION >= 13000
WRAP(__cudaLaunchKernel, cudaKernel_t)
WRAP(__cudaLaunchKernel_ptsz, cudaKernel_t)

extern "C" cudaError_t __real___cudaGetKernel(cudaKernel_t*, const void*);
EXPORT cudaError_t __wrap___cudaGetKernel(cudaKernel_t* handle, const void* stub) {
  cudaError_t status = __real___cudaGetKernel(handle, stub);
  if (status == cudaSuccess) kernels().alias(*handle, stub);
  return status;
}
#endif

extern "C" void __real___cudaRegisterFunction(void**, const void*, const char*, const char*, int, void*, void*, void*,
                                              void*, void*);
EXPORT void __wrap___cudaRegisterFunction(void** module, const void* stub, const char* device, const char* name,
                                          int thread_limit, void* thread, void* block, void* block_size,
                                          void* grid_size, void* warp_size) {
  kernels().name(stub, name);
  __real___cudaRegisterFunction(module, stub, device, name, thread_limit, thread, block, block_size, grid_size,
                                warp_size);
}

EXPORT uint64_t kprobe_launch_count() { return launch_count.load(std::memory_order_relaxed); }

EXPORT void kprobe_skip_launches(int skip) { skipping = skip != 0; }

// Valid until the next call.
EXPORT const char* kprobe_take_kernel_names() { return kernels().take_names(); }

EXPORT int kprobe_take_launch_error() { return first_error.exchange(0); }
