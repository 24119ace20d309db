#pragma once

namespace kprobe {

// In the host half, a kernel's body is a call of `launch` with a static one of these, which registration fills in.
struct Stub {
  const void* function;
  void* handle;
};

__attribute__((visibility("hidden"))) void launch(Stub& stub, void** arguments);

}  // namespace kprobe
