// A warp's lanes, what each waits for, and the primitives that they run together.
#pragma once
#include <kpemu/abi.h>

namespace kpemu {

// What a waiting lane has asked for, and its answer.
struct Request {
  WarpOp op;
  unsigned mask;
  unsigned source_lane;
  uintptr_t pc;
  uint64_t value;
  uint64_t result;
};

// Sets of lanes. A live lane that is not running is in exactly one of the others, or at the block's barrier.
struct Warp {
  unsigned alive;
  unsigned started;
  unsigned ready;
  unsigned in_collective;
  unsigned stepping;  // Waiting only so that the warp's other lanes can catch up.
  Request requests[kWarpSize];

  // Readies each group whose lanes have all arrived. False if there is none.
  bool finish_whole_collectives();

  // Readies the waiting group that is earliest in the code, although lanes that it names are elsewhere.
  void finish_earliest_collective();

  // Readies the stepping lanes that are earliest in the code, which is how diverged lanes meet again.
  void step_earliest();

  void step_all();
};

}  // namespace kpemu
