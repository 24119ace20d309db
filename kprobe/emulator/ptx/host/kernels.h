// The kernels and variables that extensions have registered.
#pragma once
#include <optional>

#include "api.h"
#include "executor.h"
#include "runtime/device_image.h"

namespace kpemu::ptx {

struct RegisteredImage {
  DeviceImage image;
  std::optional<Module> parsed;

  // Throws `Unsupported`.
  Module& module() { return parsed ? *parsed : parsed.emplace(image.ptx); }
};

struct RegisteredKernel {
  RegisteredImage* image;
  std::string mangled_name, name;
  std::optional<size_t> dynamic_shared_limit;
  bool allows_large_clusters = false;

  // These three are there once `find_kernel` has returned it.
  const Function* function = nullptr;
  const Program* program = nullptr;
  std::unique_ptr<PtxExecutor> executor;

  unsigned registers() const;
  size_t most_dynamic_shared_bytes() const { return dynamic_shared_limit.value_or(kDefaultSharedBytes - program->static_shared_bytes()); }
};

// Its address is its handle, and `host` finds it too unless that is null.
RegisteredKernel* register_kernel(RegisteredImage* image, const std::string& mangled_name, const void* host);

// By its host function or by its handle. Null, with a fault at `caller`, if it is unknown or cannot be decoded.
RegisteredKernel* find_kernel(const void* identity, uintptr_t caller);

}  // namespace kpemu::ptx
