// Shared variables live in their libraries' own data, between red zones. One block at a time uses them.
#pragma once
#include <vector>

#include "region.h"

namespace kpemu::shared_memory {

// The variable whose bytes or red zones hold the address.
Region* nearest(uintptr_t address);

// Narrows [begin, end) around `address` until no variable's red zones are left in it.
void exclude_from(uintptr_t address, uintptr_t& begin, uintptr_t& end);

void begin_launch(size_t dynamic_bytes);
void begin_block();

// Which variables a kernel has is learnt as it touches them.
void note_use(Region& region);
size_t static_bytes_in_use();

// For a block that is set aside while others run.
std::vector<char> save();
void restore(const std::vector<char>& saved);

}  // namespace kpemu::shared_memory
