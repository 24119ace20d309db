// Device memory. Every allocation lies between red zones that are at least half as large as itself.
#pragma once
#include "region.h"

namespace kpemu::arena {

bool contains(uintptr_t address);

// The allocation, live or freed, whose bytes or red zones hold the address.
Region* nearest(uintptr_t address);

}  // namespace kpemu::arena
