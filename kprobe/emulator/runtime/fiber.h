// Stacks for a block's threads, and the switch between them.
#pragma once
#include <kpemu/abi.h>

#if defined(__x86_64__) && !defined(KPEMU_PORTABLE_FIBERS)
#define KPEMU_NATIVE_FIBERS 1
#else
#include <ucontext.h>
#endif

namespace kpemu::fiber {

constexpr size_t kStackBytes = 256 * 1024;
constexpr size_t kAllStacksBytes = kMaxBlockThreads * kStackBytes;
inline uintptr_t stacks_begin = 0;

struct Context {
  uintptr_t stack_pointer;  // Nothing below it is in use.
#ifndef KPEMU_NATIVE_FIBERS
  ucontext_t registers;
#endif
};

// False if there is no memory for so many.
bool prepare_stacks(unsigned count);
uintptr_t stack_top(unsigned index);

inline bool is_stack(uintptr_t address) { return stacks_begin && address - stacks_begin < kAllStacksBytes; }
inline unsigned stack_index(uintptr_t address) { return (address - stacks_begin) / kStackBytes; }

// Both return when something resumes `from`. `entry` must never return.
void start(Context& from, unsigned stack, void (*entry)());
void resume(Context& from, Context& to);

#ifdef KPEMU_NATIVE_FIBERS
extern "C" __attribute__((visibility("hidden"))) void kpemu_fiber_start(uintptr_t* from, uintptr_t top, void (*)());
extern "C" __attribute__((visibility("hidden"))) void kpemu_fiber_resume(uintptr_t* from, uintptr_t to);

inline void start(Context& from, unsigned stack, void (*entry)()) {
  kpemu_fiber_start(&from.stack_pointer, stack_top(stack), entry);
}

inline void resume(Context& from, Context& to) { kpemu_fiber_resume(&from.stack_pointer, to.stack_pointer); }
#endif

}  // namespace kpemu::fiber

namespace kpemu {

// Host code in the same file as a kernel is instrumented too, and may run on other threads meanwhile.
KPEMU_INLINE bool in_kernel() { return fiber::is_stack(reinterpret_cast<uintptr_t>(__builtin_frame_address(0))); }

}  // namespace kpemu
