// What the matrix instructions have in common.
#pragma once
#include <cstdio>

#include "decoder.h"
#include "tiles.h"

namespace kpemu::ptx {

struct Shape {
  unsigned m = 0, n = 0, k = 0;

  // WMMA computes its widest product as the transpose of its tallest, which shows in the accumulator's layout.
  bool is_transposed_by_wmma() const { return n > 2 * m; }
  Shape transposed() const { return {n, m, k}; }
};

// `m16n8k16`, or `m8n8`. Also waits for the whole warp, as all of these instructions do.
inline Shape take_shape(Decoder& d) {
  d.ignore({"sync", "aligned"});
  Shape shape;
  if (std::sscanf(std::string(d.take_with_prefix("m")).c_str(), "%un%uk%u", &shape.m, &shape.n, &shape.k) < 2) d.refuse();
  d.gather(d.constant(kAllLanes), true);
  return shape;
}

// What the registers of absent lanes hold is undefined, and the emulator cannot say what a GPU would make of it.
inline void require_whole_warp(Lanes active, const Instruction& instruction) {
  if (active != kAllLanes) fail_unsupported("a matrix instruction that only a part of a warp runs", instruction.pc);
}

}  // namespace kpemu::ptx
