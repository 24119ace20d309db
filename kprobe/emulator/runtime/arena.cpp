// The arena has a zone for each power of two, cut into slots of that size. Data starts a quarter into its slot.
#include "arena.h"

#include <cstring>
#include <deque>
#include <mutex>
#include <vector>

#include "edges.h"
#include "pages.h"
#include "poison.h"
#include "reserved.h"

namespace kpemu::arena {
namespace {

constexpr unsigned kZoneShift = 36;
constexpr unsigned kSmallestShift = 13;
// Smaller slots are opened whole, so that neighbours merge: the kernel limits the number of mappings.
constexpr unsigned kSparseShift = 20;
// The first and the last zone stay empty, to catch negative and huge indices.
constexpr unsigned kZones = kZoneShift - kSmallestShift + 3;
constexpr size_t kMaxIdleBytes = size_t{256} << 20;

struct Slot {
  Region region;
  size_t open_bytes = 0;  // Of a sparse slot.
};

struct Zone {
  std::deque<Slot> slots;
  std::vector<Slot*> idle;
  size_t open_bytes = 0;  // Of a zone of small slots.
};

struct Arena {
  const uintptr_t base = pages::reserve(size_t{kZones} << kZoneShift);
  std::mutex mutex;
  Zone zones[kZones];
  size_t idle_bytes = 0;
};

// Never destroyed: tensors outlive static destructors.
Arena& the_arena() {
  static Arena& arena = *new Arena;
  return arena;
}

unsigned slot_shift(size_t zone) { return zone - 1 + kSmallestShift; }

Slot* find_slot(Arena& arena, uintptr_t address) {
  const size_t offset = address - arena.base, zone = offset >> kZoneShift;
  if (!arena.base || zone >= kZones) return nullptr;
  const size_t index = (offset - (zone << kZoneShift)) >> slot_shift(zone);
  return index < arena.zones[zone].slots.size() ? &arena.zones[zone].slots[index] : nullptr;
}

bool add_slot(Arena& arena, size_t zone_index) {
  Zone& zone = arena.zones[zone_index];
  const unsigned shift = slot_shift(zone_index);
  const uintptr_t start = arena.base + (zone_index << kZoneShift);
  const size_t offset = zone.slots.size() << shift, bytes = size_t{1} << shift;
  if (offset >> kZoneShift) return false;
  if (shift < kSparseShift && offset >= zone.open_bytes) {
    if (!pages::open(start + offset, size_t{1} << kSparseShift)) return false;
    zone.open_bytes += size_t{1} << kSparseShift;
  }
  Slot& slot = zone.slots.emplace_back();
  slot.region.begin = start + offset + bytes / 4;
  slot.region.freed = true;
  zone.idle.push_back(&slot);
  return true;
}

bool open_sparse(Arena& arena, Slot& slot, size_t size) {
  const size_t needed = pages::round_up(size), had = slot.open_bytes;
  if (needed > had) {
    if (!pages::open(slot.region.begin, needed)) return false;
    pages::prefer_huge(slot.region.begin, needed);
    slot.open_bytes = needed;
  }
  arena.idle_bytes -= had;
  return true;
}

uintptr_t take(size_t size) {
  Arena& arena = the_arena();
  if (!arena.base || size > size_t{1} << (kZoneShift - 1)) return 0;
  size_t index = 1;
  while (size > size_t{1} << (slot_shift(index) - 1)) ++index;
  const std::lock_guard lock(arena.mutex);
  Zone& zone = arena.zones[index];
  if (zone.idle.empty() && !add_slot(arena, index)) return 0;
  Slot& slot = *zone.idle.back();
  if (slot_shift(index) >= kSparseShift && !open_sparse(arena, slot, size)) return 0;
  zone.idle.pop_back();
  slot.region.size = size;
  slot.region.freed = false;
  slot.region.placement = Placement::unknown;
  return slot.region.begin;
}

}  // namespace

bool contains(uintptr_t address) {
  const uintptr_t base = the_arena().base;
  return (base && (address - base) >> kZoneShift < kZones) || reserved::contains(address);
}

Region* nearest(uintptr_t address) {
  if (reserved::contains(address)) return reserved::nearest(address);
  Arena& arena = the_arena();
  const std::lock_guard lock(arena.mutex);
  Slot* slot = find_slot(arena, address);
  return slot ? &slot->region : nullptr;
}

}  // namespace kpemu::arena

using namespace kpemu;

void* kpemu_allocate(size_t size) {
  if (edges::only && size >= edges::kLeastReservedBytes) return reinterpret_cast<void*>(reserved::take(size));
  const uintptr_t begin = arena::take(size);
  // What a skipped block would have written may serve as an index later, and zero is the likeliest to be valid.
  if (begin && edges::only) std::memset(reinterpret_cast<void*>(begin), 0, size);
  if (begin && !edges::only) poison::fill(begin, size);
  return reinterpret_cast<void*>(begin);
}

bool kpemu_release(void* pointer) {
  const auto address = reinterpret_cast<uintptr_t>(pointer);
  if (reserved::contains(address)) return reserved::release(address);
  arena::Arena& arena = arena::the_arena();
  const std::lock_guard lock(arena.mutex);
  arena::Slot* slot = arena::find_slot(arena, address);
  if (!slot || slot->region.freed || slot->region.begin != address) return false;
  slot->region.freed = true;
  if (slot->open_bytes && arena.idle_bytes + slot->open_bytes > arena::kMaxIdleBytes) {
    pages::close(address, slot->open_bytes);
    slot->open_bytes = 0;
  }
  arena.idle_bytes += slot->open_bytes;
  arena.zones[(address - arena.base) >> arena::kZoneShift].idle.push_back(slot);
  return true;
}

bool kpemu_is_device_memory(const void* address) { return arena::contains(reinterpret_cast<uintptr_t>(address)); }

// The start and the size of the live allocation that holds the address. False if there is none.
KPEMU_API bool kpemu_allocation_at(uintptr_t address, uintptr_t bounds[2]) {
  const Region* region = arena::contains(address) ? arena::nearest(address) : nullptr;
  if (!region || !region->holds(address, 1)) return false;
  return bounds[0] = region->begin, bounds[1] = region->size, true;
}
