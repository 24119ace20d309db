#include "executor.h"

#include "runtime/lines.h"

namespace kpemu::ptx {
namespace {

constexpr unsigned kLeastUnits = 32;
constexpr size_t kWorkspaceBytes = 64, kIdleRunsBeforeGivingUp = 2000;

// What runs on the guarded stack can take no arguments.
Cluster* running_cluster = nullptr;

}  // namespace

uintptr_t grid_workspace() {
  static void* const workspace = kpemu_allocate(kWorkspaceBytes);
  return reinterpret_cast<uintptr_t>(workspace);
}

bool PtxExecutor::begin_launch() {
  if (launch.block_stride() * volume(launch.cluster) > (kMaxAgents - kLeastUnits) * kWarpSize || !fiber::prepare_stacks(1)) {
    report(FaultKind::unsupported, "the emulator has no room for a cluster of so many threads", launch.site);
    return false;
  }
  std::memcpy(program_.parameters, launch.parameters.data(), launch.parameters.size());
  if (launch.configuration.cooperative) std::memset(reinterpret_cast<void*>(grid_workspace()), 0, kWorkspaceBytes);
  idle_runs_ = 0;
  return true;
}

Outcome PtxExecutor::run(uint64_t index) {
  try {
    if (unused_.empty()) unused_.push_back(clusters_.emplace_back(std::make_unique<Cluster>(program_)).get());
  } catch (const std::bad_alloc&) {
    report(FaultKind::unsupported, "the emulator has no memory left for the blocks that wait for each other", launch.site);
    return Outcome::abandoned;
  }
  current_ = unused_.back();
  unused_.pop_back();
  current_->start(index);
  return run_current();
}

Executor::Suspended PtxExecutor::suspend() { return {Suspended(), current_}; }

Outcome PtxExecutor::resume(const Suspended& suspended) {
  current_ = static_cast<Cluster*>(suspended.get());
  order.sync_grid(current_->index);
  return run_current();
}

Outcome PtxExecutor::run_current() {
  running_cluster = current_;
  if (idle_runs_ > kIdleRunsBeforeGivingUp + 4 * clusters_.size()) {
    return block::run_guarded([]() -> Outcome { running_cluster->fail_stuck(); });
  }
  const Outcome outcome = block::run_guarded([] {
    try {
      return running_cluster->run();
    } catch (const std::bad_alloc&) {
    }
    fail(FaultKind::unsupported, "the emulator has no memory left", launch.site);
  });
  idle_runs_ = current_->was_idle ? idle_runs_ + 1 : 0;
  if (outcome == Outcome::finished) unused_.push_back(current_);
  return outcome;
}

void PtxExecutor::end_launch() {
  for (const std::unique_ptr<Cluster>& cluster : clusters_) cluster->land_copies();
  order.known = nullptr;
  unused_.clear();
  clusters_.clear();
  if (std::exchange(program_.has_run_further, false)) note_lines();
}

void PtxExecutor::note_lines() {
  for (size_t index = 0, run_end = 0; index < program_.code.size(); ++index) {
    run_end = std::max(run_end, index + program_.longest_run[index]);
    const int site = program_.site_of_instruction[index];
    const uint8_t state = 1 + (index < run_end);
    if (site >= 0 && told_[site] < state) note_line(encode(program_.code[index].pc), (told_[site] = state) == 2);
  }
}

}  // namespace kpemu::ptx
