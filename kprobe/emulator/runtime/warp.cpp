#include "warp.h"

#include <algorithm>

namespace kpemu {
namespace {

template <class Visit>
void for_each_lane(unsigned lanes, Visit visit) {
  for (; lanes; lanes &= lanes - 1) visit(__builtin_ctz(lanes));
}

template <class Test>
unsigned select_lanes(unsigned lanes, Test test) {
  unsigned selected = 0;
  for_each_lane(lanes, [&](unsigned lane) { selected |= unsigned{test(lane)} << lane; });
  return selected;
}

unsigned earliest_lane(const Warp& warp, unsigned lanes) {
  unsigned earliest = __builtin_ctz(lanes);
  for_each_lane(lanes, [&](unsigned lane) {
    if (warp.requests[lane].pc < warp.requests[earliest].pc) earliest = lane;
  });
  return earliest;
}

unsigned group_of(const Warp& warp, unsigned leader) {
  const Request& led = warp.requests[leader];
  return select_lanes(warp.in_collective, [&](unsigned lane) {
    return warp.requests[lane].mask == led.mask && warp.requests[lane].op == led.op;
  });
}

// Values arrive extended to 64 bits according to their own signedness.
int64_t combine(WarpOp op, int64_t a, int64_t b) {
  switch (op) {
    case WarpOp::add: return a + b;
    case WarpOp::min: return std::min(a, b);
    case WarpOp::max: return std::max(a, b);
    case WarpOp::bit_and: return a & b;
    case WarpOp::bit_or: return a | b;
    default: return a ^ b;
  }
}

uint64_t common_result(const Request* requests, unsigned group) {
  const Request& first = requests[__builtin_ctz(group)];
  if (first.op == WarpOp::sync) return group;
  if (first.op == WarpOp::ballot) return select_lanes(group, [&](unsigned lane) { return requests[lane].value != 0; });
  int64_t total = first.value;
  for_each_lane(group & (group - 1), [&](unsigned lane) { total = combine(first.op, total, requests[lane].value); });
  return total;
}

void finish(Warp& warp, unsigned group) {
  Request* requests = warp.requests;
  const WarpOp op = requests[__builtin_ctz(group)].op;
  if (op == WarpOp::shuffle) {
    // What an absent lane gives is undefined. GPUs give 0 for one that never existed, and sums rely on it.
    for_each_lane(group, [&](unsigned lane) {
      const unsigned source = requests[lane].source_lane;
      requests[lane].result = group >> source & 1 ? requests[source].value : 0;
    });
  } else if (op == WarpOp::match) {
    for_each_lane(group, [&](unsigned lane) {
      requests[lane].result = select_lanes(group, [&](unsigned other) { return requests[other].value == requests[lane].value; });
    });
  } else {
    const uint64_t result = common_result(requests, group);
    for_each_lane(group, [&](unsigned lane) { requests[lane].result = result; });
  }
  warp.in_collective &= ~group;
  warp.ready |= group;
}

}  // namespace

bool Warp::finish_whole_collectives() {
  for (unsigned waiting = in_collective; waiting;) {
    const unsigned leader = __builtin_ctz(waiting), group = group_of(*this, leader);
    waiting &= ~group;
    if ((requests[leader].mask & alive & ~group) == 0) finish(*this, group);
  }
  return ready != 0;
}

void Warp::finish_earliest_collective() { finish(*this, group_of(*this, earliest_lane(*this, in_collective))); }

void Warp::step_earliest() {
  const uintptr_t pc = requests[earliest_lane(*this, stepping)].pc;
  const unsigned group = select_lanes(stepping, [&](unsigned lane) { return requests[lane].pc == pc; });
  for_each_lane(group, [&](unsigned lane) { requests[lane].result = group; });
  stepping &= ~group;
  ready |= group;
}

void Warp::step_all() {
  while (stepping) step_earliest();
}

}  // namespace kpemu
