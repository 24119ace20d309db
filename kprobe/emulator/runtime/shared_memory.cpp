#include "shared_memory.h"

#include <algorithm>
#include <cstring>
#include <deque>

#include "poison.h"

kpemu::Guarded<char[kpemu::kMaxSharedBytes]> kpemu_dynamic_shared;

namespace kpemu::shared_memory {
namespace {

std::deque<Region> variables{Region{reinterpret_cast<uintptr_t>(kpemu_dynamic_shared.value), 0, Space::shared}};
Region& dynamic = variables.front();
std::vector<Region*> in_use;

uintptr_t guarded_begin(const Region& region) { return region.begin - kSharedRedZone; }

uintptr_t guarded_end(const Region& region) {
  return region.begin + (&region == &dynamic ? kMaxSharedBytes : region.size) + kSharedRedZone;
}

}  // namespace

Region* nearest(uintptr_t address) {
  for (Region& region : variables) {
    if (guarded_begin(region) <= address && address < guarded_end(region)) return &region;
  }
  return nullptr;
}

void exclude_from(uintptr_t address, uintptr_t& begin, uintptr_t& end) {
  for (const Region& region : variables) {
    if (guarded_end(region) <= address) {
      begin = std::max(begin, guarded_end(region));
    } else {
      end = std::min(end, guarded_begin(region));
    }
  }
}

void begin_launch(size_t dynamic_bytes) {
  dynamic.size = dynamic_bytes;
  in_use.clear();
}

void begin_block() {
  for (const Region* region : in_use) poison::fill(region->begin, region->size);
}

void note_use(Region& region) {
  in_use.push_back(&region);
  poison::fill(region.begin, region.size);
}

size_t static_bytes_in_use() {
  size_t bytes = 0;
  for (const Region* region : in_use) bytes += region == &dynamic ? 0 : region->size;
  return bytes;
}

std::vector<char> save() {
  std::vector<char> saved;
  for (const Region* region : in_use) {
    const char* begin = reinterpret_cast<const char*>(region->begin);
    saved.insert(saved.end(), begin, begin + region->size);
  }
  return saved;
}

void restore(const std::vector<char>& saved) {
  begin_block();
  // The list has only grown since.
  for (size_t index = 0, offset = 0; offset < saved.size(); offset += in_use[index++]->size) {
    std::memcpy(reinterpret_cast<void*>(in_use[index]->begin), saved.data() + offset, in_use[index]->size);
  }
}

}  // namespace kpemu::shared_memory

bool kpemu_register_shared(const volatile void* address, size_t size, const char* name) {
  kpemu::shared_memory::variables.push_back({reinterpret_cast<uintptr_t>(address), size, kpemu::Space::shared, name});
  return true;
}
