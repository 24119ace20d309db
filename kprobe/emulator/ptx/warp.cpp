#include "warp.h"

#include "cluster.h"

#ifdef __AVX2__
#include <immintrin.h>
#endif

namespace kpemu::ptx {
namespace {

// How often a loop goes round before other warps run, if it reads what they may change, and if it does not.
constexpr unsigned kLoopsWhilePolling = 64, kLoopsWhileWorking = 1024;

}  // namespace

Lanes lanes_where(const Row& predicate) {
  Lanes lanes = 0;
#ifdef __AVX2__
  for (unsigned first = 0; first < kWarpSize; first += 8) {
    lanes |= Lanes(_mm256_movemask_ps(_mm256_load_ps(reinterpret_cast<const float*>(predicate.lane + first)))) << first;
  }
#else
  for (unsigned lane = 0; lane < kWarpSize; ++lane) lanes |= predicate.lane[lane] >> 31 << lane;
#endif
  return lanes;
}

void assign_some(Row& __restrict to, const Row& __restrict from, Lanes lanes) {
  for (unsigned lane = 0; lane < kWarpSize; ++lane) {
    const uint32_t taken = -(lanes >> lane & 1);
    to.lane[lane] = (from.lane[lane] & taken) | (to.lane[lane] & ~taken);
  }
}

void fail_unsupported(const std::string& what, uintptr_t pc) { fail(FaultKind::unsupported, "the emulator does not support " + what, {pc}); }

void Warp::release_into(Clock& clock) {
  synchronise();
  clock.merge(known, cluster->agents);
}

void Warp::acquire(const Clock& clock) { known.merge(clock, cluster->agents); }

void Warp::start(const Instruction* first, Lanes lanes) {
  paths.assign(1, {first, alive = lanes, Path::ready});
  held = loops = store_unit = product_unit = 0;
  cluster_phase = poll_digest = last_poll_digest = 0;
  polled = stuck_on = Polled::nothing;
  handed_over.clear();
  products.clear();
  for (ThreadCopies& thread : copies) thread.bulk.clear();
}

void Warp::take_turn() {
  order.known = known.time;
  stuck_on = Polled::nothing;
  for (Path& path : paths) path.state = Path::ready;
  for (Path next; take_next_path(next) || (release_gathering() && take_next_path(next));) {
    if (!run_path(next)) return;
  }
}

bool Warp::take_next_path(Path& next) {
  const Instruction* lowest = nullptr;
  for (const Path& path : paths) {
    if (path.state == Path::ready && (!lowest || path.at->rank < lowest->rank)) lowest = path.at;
  }
  next = {lowest, 0, Path::ready};
  std::erase_if(paths, [&](const Path& path) { return path.at == lowest && (next.lanes |= path.lanes); });
  return lowest != nullptr;
}

// The lanes that are waited for will never come here. Those that are earliest in the code go on without them, together
// with any that synchronise with them from another place.
bool Warp::release_gathering() {
  const Instruction* earliest = nullptr;
  for (const Path& path : paths) {
    if (path.state == Path::yielded) return false;
    if (path.state == Path::gathering && (!earliest || path.at->rank < earliest->rank)) earliest = path.at;
  }
  if (!earliest) return false;
  const auto members = [&](const Path& path) { return row(*path.at, 0).lane[first_lane(path.lanes)]; };
  const Path leader = *std::find_if(paths.begin(), paths.end(), [&](const Path& path) { return path.at == earliest; });
  for (Path& path : paths) {
    if (path.state != Path::gathering || path.at->immediate != earliest->immediate || members(path) != members(leader)) continue;
    if (path.at != earliest && earliest->immediate) {
      fail_unsupported("lanes that exchange values from different places in the code", earliest->pc);
    }
    path = {path.at + 1, path.lanes, Path::ready};
  }
  synchronise();
  return true;
}

// At the end of a loop's body. One that has seen exactly what it saw last time is waiting for something.
bool Warp::should_yield() {
  const Polled what = std::exchange(polled, Polled::nothing);
  const bool repeats = what != Polled::nothing && std::exchange(last_poll_digest, poll_digest) == poll_digest;
  poll_digest = 0;
  cluster->has_progressed |= std::exchange(has_worked, false) || !repeats;
  if (!repeats && ++loops % (what == Polled::nothing ? kLoopsWhileWorking : kLoopsWhilePolling)) return false;
  stuck_on = std::max(stuck_on, what);
  return true;
}

// False if the warp's turn is over.
bool Warp::run_path(Path path) {
  const Program& program = cluster->program;
  const Instruction* const code = program.code.data();
  const Instruction* at = path.at;
  running = path.lanes;
  for (const Instruction* first = at;; ++at) {
    Lanes active = running;
    if (at->guard != kNoRow && !(active &= lanes_where(rows[at->guard]) ^ at->guard_inversion)) continue;
    const Flow flow = at->run(*this, *at, active);
    if (__builtin_expect(flow == Flow::next, true) || (flow == Flow::join && paths.empty())) continue;
    work::steps += at - first + 1;
    if (uint32_t& longest = program.longest_run[first - code]; at - first >= longest) longest = at - first + 1, program.has_run_further = true;
    if (flow == Flow::blocked || flow == Flow::gathering) {
      return paths.push_back({at, running, flow == Flow::blocked ? Path::blocked : Path::gathering}), true;
    }
    if (flow == Flow::join) return paths.push_back({at + 1, running, Path::ready}), true;
    if (active != running) paths.push_back({at + 1, running & ~active, Path::ready});
    if (flow == Flow::exit) return cluster->end_lanes(*this, active), true;
    const Instruction* target = code + at->target;
    if (target->rank <= at->rank && should_yield()) {
      paths.push_back({target, active, Path::yielded});
      // On a GPU the warp's other lanes wait where the paths meet again, unless that lasts too long.
      return stuck_on != Polled::nothing && cluster->lets_lanes_run_ahead();
    }
    if (!paths.empty()) return paths.push_back({target, active, Path::ready}), true;
    first = target;
    at = target - 1;
  }
}

}  // namespace kpemu::ptx
