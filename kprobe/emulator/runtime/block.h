// Runs the threads of one block. They run as plain calls, and one keeps a stack only while it waits for others.
#pragma once
#include <memory>

#include "fiber.h"

namespace kpemu::block {

enum class Outcome {
  finished,
  abandoned,
  spinning,  // It may be waiting for another block.
  at_grid_barrier,
};

// A block that is set aside while others run.
struct Suspended;

void begin_launch();
Outcome run(uint64_t index);
std::shared_ptr<Suspended> suspend();
Outcome resume(const Suspended& suspended);

// The rest is for the running thread.
unsigned running_thread();
uint64_t running_block();

[[noreturn]] void abandon();

// Lets the warp's other lanes catch up, as if they ran in lockstep. Returns the lanes that go on together.
unsigned step_with_warp(uintptr_t pc);

// The thread did something that a waiting loop does. If it goes on so, others get their turn.
void note_possible_spin(uintptr_t pc);

}  // namespace kpemu::block
