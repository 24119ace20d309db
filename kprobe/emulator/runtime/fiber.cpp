#include "fiber.h"

#include "pages.h"

namespace kpemu::fiber {

bool prepare_stacks(unsigned count) {
  static unsigned prepared = 0;
  if (!stacks_begin && !(stacks_begin = pages::reserve(kAllStacksBytes))) return false;
  const size_t guard = pages::round_up(1);
  for (; prepared < count; ++prepared) {
    if (!pages::open(stacks_begin + prepared * kStackBytes + guard, kStackBytes - guard)) return false;
  }
  return true;
}

// Staggered, or the tops of all stacks would compete for the same few cache sets.
uintptr_t stack_top(unsigned index) { return stacks_begin + (index + 1) * kStackBytes - (index * 320 % 4096) - 1024; }

#ifdef KPEMU_NATIVE_FIBERS

// A new fiber's return address is null, which is where a backtrace stops.
__asm__(R"(
  .pushsection .text
  .macro kpemu_suspend
    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
    mov %rsp, (%rdi)
    mov %rsi, %rsp
  .endm

  .globl kpemu_fiber_start, kpemu_fiber_resume
  .hidden kpemu_fiber_start, kpemu_fiber_resume
  .p2align 4
kpemu_fiber_start:
    kpemu_suspend
    push $0
    jmp *%rdx

  .p2align 4
kpemu_fiber_resume:
    kpemu_suspend
    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
    ret
  .popsection
)");

#else

void start(Context& from, unsigned stack, void (*entry)()) {
  static Context fresh;
  const uintptr_t bottom = stacks_begin + stack * kStackBytes;
  getcontext(&fresh.registers);
  fresh.registers.uc_stack.ss_sp = reinterpret_cast<void*>(bottom);
  fresh.registers.uc_stack.ss_size = stack_top(stack) - bottom;
  fresh.registers.uc_link = nullptr;
  makecontext(&fresh.registers, entry, 0);
  resume(from, fresh);
}

void resume(Context& from, Context& to) {
  constexpr size_t kOwnFrameBytes = 512;
  from.stack_pointer = reinterpret_cast<uintptr_t>(__builtin_frame_address(0)) - kOwnFrameBytes;
  swapcontext(&from.registers, &to.registers);
}

#endif

}  // namespace kpemu::fiber
