// What would kill the process inside a kernel abandons the launch instead.
#pragma once

namespace kpemu::signals {

struct Guard {
  Guard();
  ~Guard();
};

}  // namespace kpemu::signals
