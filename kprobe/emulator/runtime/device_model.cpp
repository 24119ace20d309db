#include "device_model.h"

#include <algorithm>

namespace kpemu {
namespace {

constexpr DeviceModel kModels[] = {
    {"NVIDIA H100 (emulated)", 9, 0, kMultiprocessors, kThreadsPerMultiprocessor, kBlocksPerMultiprocessor, kMaxSharedBytes},
    {"NVIDIA A100 (emulated)", 8, 0, 108, 2048, 32, 163 * 1024},
    {"NVIDIA A10 (emulated)", 8, 6, 72, 1536, 16, 99 * 1024},
    {"NVIDIA L40S (emulated)", 8, 9, 142, 1536, 24, 99 * 1024},
    {"NVIDIA B200 (emulated)", 10, 0, 148, 2048, 32, 227 * 1024},
    {"NVIDIA RTX PRO 6000 (emulated)", 12, 0, 188, 1536, 24, 99 * 1024},
};

DeviceModel model = kModels[0];

unsigned round_up(unsigned count, unsigned unit) { return (count + unit - 1) / unit * unit; }

}  // namespace

// One that is not listed gets the limits of the nearest one below it.
void emulate_device_for(int arch) {
  int nearest = 0;
  for (const DeviceModel& known : kModels) {
    const int number = known.major * 10 + known.minor;
    if (number <= arch && number > nearest) nearest = number, model = known;
  }
  if (nearest) model.major = arch / 10, model.minor = arch % 10;
}

unsigned blocks_per_multiprocessor(unsigned threads, size_t shared_bytes, unsigned registers) {
  constexpr size_t kReservedPerBlock = 1024;
  constexpr unsigned kSchedulers = 4, kRegisterUnit = 256;
  if (threads == 0 || threads > kMaxBlockThreads) return 0;
  const unsigned warps = round_up(threads, kWarpSize) / kWarpSize;
  const unsigned by_threads = model.threads_per_multiprocessor / kWarpSize / warps;
  const unsigned by_memory = (model.max_shared_bytes + kReservedPerBlock) / (shared_bytes + kReservedPerBlock);
  // Each scheduler has a quarter of the registers for its own warps.
  const unsigned per_warp = round_up(std::max(registers, 1u) * kWarpSize, kRegisterUnit);
  const unsigned by_registers = kRegistersPerMultiprocessor / kSchedulers / per_warp * kSchedulers / warps;
  return std::min({unsigned(model.blocks_per_multiprocessor), by_threads, by_memory, by_registers});
}

}  // namespace kpemu

const kpemu::DeviceModel* kpemu_device_model() { return &kpemu::model; }

KPEMU_API void kpemu_emulate_device(int arch) { kpemu::emulate_device_for(arch); }

unsigned kpemu_blocks_per_multiprocessor(unsigned threads, size_t shared_bytes) {
  return kpemu::blocks_per_multiprocessor(threads, shared_bytes, 0);
}
