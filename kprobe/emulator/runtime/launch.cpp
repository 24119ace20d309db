#include "launch.h"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <deque>
#include <mutex>
#include <stdexcept>
#include <utility>

#include "block.h"
#include "device_model.h"
#include "edges.h"
#include "graphs.h"
#include "poison.h"
#include "shared_memory.h"
#include "signals.h"
#include "windows.h"
#include "work.h"

namespace kpemu {
namespace {

thread_local int last_error = 0;
thread_local bool is_own_work = false;

std::mutex launch_mutex;
std::vector<const char*> launched_names;
std::vector<void*> device_heap;
std::atomic<uint64_t> launch_count{0};
std::atomic<bool> skipping{false};
uint64_t unwatched_progress;
volatile uint64_t* finished_blocks = &unwatched_progress;
bool cut_ends_the_call = true;

uint64_t resident_blocks(const LaunchRequest& request) {
  const size_t shared_bytes = request.configuration.shared_bytes + request.static_shared_bytes;
  return kpemu_device_model()->multiprocessors * blocks_per_multiprocessor(volume(request.configuration.block), shared_bytes, 0);
}

int refuse(const LaunchRequest& request, int error, const std::string& reason) {
  report(FaultKind::invalid_launch, format("`%s` is launched with ", request.name) + reason, request.site);
  return last_error = error;
}

int validate(const LaunchRequest& request) {
  constexpr int kInvalid = kErrorInvalidConfiguration;
  const Configuration& configuration = request.configuration;
  const dim3 grid = configuration.grid, block = configuration.block, cluster = request.cluster;
  const std::string blocks = format("a grid of %u x %u x %u blocks", grid.x, grid.y, grid.z);
  const std::string threads = format("blocks of %u x %u x %u threads", block.x, block.y, block.z);
  if (!volume(grid)) return refuse(request, kInvalid, blocks + ", which is empty");
  if (grid.x > 2147483647 || grid.y > 65535 || grid.z > 65535) {
    return refuse(request, kInvalid, blocks + ", and the limit is 2147483647 x 65535 x 65535");
  }
  if (!volume(block)) return refuse(request, kInvalid, threads + ", which are empty");
  if (std::max(block.x, block.y) > kMaxBlockThreads || block.z > 64 || volume(block) > kMaxBlockThreads) {
    return refuse(request, kInvalid, threads + ", and the limit is 1024 in all and 64 along z");
  }
  if (request.thread_bound && volume(block) > request.thread_bound) {
    return refuse(request, kErrorInvalidValue, threads + format(", and its __launch_bounds__ allow %u", request.thread_bound));
  }
  if (!blocks_per_multiprocessor(volume(block), 0, request.registers)) {
    return refuse(request, kErrorLaunchOutOfResources,
                  threads + format(" of %u registers each, and a block can have %u in all", request.registers, kRegistersPerMultiprocessor));
  }
  if (configuration.shared_bytes > request.dynamic_shared_limit) {
    return refuse(request, kErrorInvalidValue, format("%zu bytes of dynamic shared memory, and its limit is %zu",
                                                      configuration.shared_bytes, request.dynamic_shared_limit));
  }
  if (!volume(cluster) || volume(cluster) > kMaxClusterBlocks || grid.x % cluster.x || grid.y % cluster.y || grid.z % cluster.z) {
    return refuse(request, kErrorInvalidClusterSize, blocks + format(" in clusters of %u x %u x %u", cluster.x, cluster.y, cluster.z));
  }
  if (configuration.cooperative && volume(grid) > resident_blocks(request)) {
    return refuse(request, kErrorCooperativeLaunchTooLarge, blocks + ", too many to cooperate");
  }
  return 0;
}

// Once a fair sample of blocks shows that the launch will pass the limit, its steps are counted as taken.
void project_steps(uint64_t at_start, uint64_t started, uint64_t count) {
  const uint64_t taken = work::steps - at_start;
  if (!work::most_steps || taken < work::most_steps / 32) return;
  const double projected = at_start + double(taken) / started * count;
  if (projected > work::most_steps) work::steps = std::min(projected, 0x1p60);
}

// Clusters run one after the other. One that waits for others is set aside, as long as a GPU could hold them all.
void run_grid(Executor& executor, uint64_t count) {
  const uint64_t capacity = std::max<uint64_t>(1, resident_blocks(launch) / volume(launch.cluster));
  const uint64_t steps_at_start = work::steps;
  std::deque<Executor::Suspended> runnable, at_barrier;
  for (uint64_t next = 0; next < count || !runnable.empty() || !at_barrier.empty();) {
    history::rewind_clock_if_late();
    const bool starts = next < count && runnable.size() + at_barrier.size() < capacity;
    launch.has_waiting_clusters = next + starts < count;
    if (!starts && runnable.empty()) runnable.swap(at_barrier);
    const Outcome outcome = starts ? executor.run(next++) : executor.resume(runnable.front());
    if (!starts) runnable.pop_front();
    if (outcome == Outcome::abandoned) return;
    if (outcome == Outcome::finished) {
      *finished_blocks = *finished_blocks + 1;
      project_steps(steps_at_start, next, count);
      if (work::is_over_limit()) return;
    } else {
      (outcome == Outcome::spinning ? runnable : at_barrier).push_back(executor.suspend());
    }
  }
}

// The last block has the largest offsets. One that waits for others is dropped, since they will never run.
void run_edges(Executor& executor, uint64_t count) {
  const uint64_t chosen = std::min(count, 2 * edges::kBlocksAtEachEnd);
  for (uint64_t turn = 0; turn < chosen && (turn == 0 || !work::is_over_limit()); ++turn) {
    edges::pages_left = edges::kPagesPerBlock;
    executor.run(turn < edges::kBlocksAtEachEnd ? count - 1 - turn : turn - edges::kBlocksAtEachEnd);
    *finished_blocks = *finished_blocks + 1;
  }
}

void run(const LaunchRequest& request, cudaStream_t stream) {
  const std::lock_guard lock(launch_mutex);
  // Zero is too common to be a sign of anything.
  launch = {request, poison::word ? poison::word : poison::kNone, false, false, false};
  kpemu_note_work(stream);
  Executor& executor = *launch.executor;
  const signals::Guard guard;
  history::begin_launch();
  if (!executor.begin_launch()) return;
  const uint64_t count = volume(launch.configuration.grid) / volume(launch.cluster);
  edges::only ? run_edges(executor, count) : run_grid(executor, count);
  windows::end_launch();
  executor.end_launch();
  for (void* allocation : device_heap) kpemu_release(allocation);
  device_heap.clear();
  // The host must not go on to work with half a result.
  if (work::is_over_limit() && cut_ends_the_call && !edges::only) {
    throw std::runtime_error("the emulator has cut this launch short");
  }
}

// False if launches are being skipped.
bool admit(const char* name) {
  if (is_own_work) return true;
  const std::lock_guard lock(launch_mutex);
  ++launch_count;
  if (std::find(launched_names.begin(), launched_names.end(), name) == launched_names.end()) launched_names.push_back(name);
  return !skipping;
}

}  // namespace

int submit(LaunchRequest request) {
  graphs::Graph* graph = graphs::capturing(request.configuration.stream);
  // A graph that is captured without its kernels would stay so.
  if (!admit(request.name) && !graph) return 0;
  if (const int error = validate(request)) return error;
  if (!graph) return run(request, request.configuration.stream), 0;
  graph->push_back([request = std::move(request)](cudaStream_t stream) {
    if (admit(request.name)) run(request, stream);
  });
  return 0;
}

uint3 RunningLaunch::block_index(uint64_t cluster_index, unsigned rank) const {
  const unsigned across = configuration.grid.x / cluster.x, down = configuration.grid.y / cluster.y;
  const uint64_t row = cluster_index / across;
  return {unsigned(cluster_index % across) * cluster.x + rank % cluster.x,
          unsigned(row % down) * cluster.y + rank / cluster.x % cluster.y,
          unsigned(row / down) * cluster.z + rank / cluster.x / cluster.y};
}

void RunningLaunch::check_shared_bytes() const {
  const size_t static_bytes = shared_memory::static_bytes_in_use();
  if (static_bytes + configuration.shared_bytes <= shared_limit) return;
  refuse(*this, kErrorInvalidValue, format("%zu bytes of static and %zu of dynamic shared memory, and its limit is %zu in all",
                                           static_bytes, configuration.shared_bytes, shared_limit));
  block::abandon();
}

}  // namespace kpemu

using namespace kpemu;

int* kpemu_last_error() { return &last_error; }

void* kpemu_malloc(size_t size) { return in_kernel() ? kpemu_allocate(size) : std::malloc(size); }

// Not reused before the launch ends, or its next owner would seem to race with this one.
void kpemu_free(void* address) {
  if (!in_kernel()) return std::free(address);
  device_heap.push_back(address);
}

KPEMU_API uint64_t kpemu_launch_count() { return launch_count; }

KPEMU_API void kpemu_skip_launches(bool skip) { skipping = skip; }

// While on, this thread's launches are kprobe's own: they are neither counted nor skipped.
KPEMU_API void kpemu_own_work(bool on) { is_own_work = on; }

KPEMU_API void kpemu_edges_only(bool on) { edges::only = on; }

KPEMU_API bool kpemu_take_pending_error() { return std::exchange(last_error, 0) != 0; }

// Returns the steps since the last call.
KPEMU_API uint64_t kpemu_limit_steps(uint64_t limit, bool ends_the_call) {
  cut_ends_the_call = ends_the_call;
  work::most_steps = limit;
  return std::exchange(work::steps, 0);
}

KPEMU_API void kpemu_count_blocks_into(uint64_t* counter) { finished_blocks = counter ? counter : &unwatched_progress; }

KPEMU_API uint64_t kpemu_exchange_poison(uint64_t word) { return std::exchange(poison::word, word); }

KPEMU_API void kpemu_take_names(void (*receive)(const char* name)) {
  std::vector<const char*> taken;
  {
    const std::lock_guard lock(launch_mutex);
    taken.swap(launched_names);
  }
  for (const char* name : taken) receive(name);
}
