#include "lines.h"

#include <kpemu/abi.h>

#include <mutex>
#include <utility>
#include <vector>

namespace kpemu {
namespace {

std::mutex mutex;
std::vector<std::pair<std::string, bool>> noted;

}  // namespace

void note_line(std::string site, bool has_run) {
  const std::lock_guard lock(mutex);
  noted.emplace_back(std::move(site), has_run);
}

}  // namespace kpemu

KPEMU_API void kpemu_take_lines(void (*receive)(const char* site, bool has_run)) {
  const std::lock_guard lock(kpemu::mutex);
  for (const auto& [site, has_run] : std::exchange(kpemu::noted, {})) receive(site.c_str(), has_run);
}
