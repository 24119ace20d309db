// Decides whether two accesses that nothing orders are a race, and reports the first of each launch.
#pragma once
#include "order.h"
#include "region.h"

namespace kpemu::races {

// The later write changes the value.
void consider_writes(Stamp earlier, Stamp later, const Region& region, uintptr_t address);

// The write changes the value. Either may be the earlier.
void consider_read(Stamp write, Stamp read, const Region& region, uintptr_t address);

}  // namespace kpemu::races
