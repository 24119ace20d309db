// The launch that is running. There is one at a time.
#pragma once
#include <kpemu/abi.h>

#include "faults.h"

namespace kpemu {

struct RunningLaunch {
  Kernel kernel;
  Configuration configuration;
  size_t shared_limit;      // Static and dynamic together.
  uint64_t watched_poison;  // A read of this word is reported, once.
  bool has_raced, has_diverged;

  Site site() const { return {0, configuration.file, configuration.line}; }

  // Abandons the launch if the shared variables seen so far do not fit beside its dynamic shared memory.
  void check_shared_bytes() const;
};

inline RunningLaunch launch;

}  // namespace kpemu
