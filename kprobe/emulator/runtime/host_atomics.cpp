// Under -fsanitize=thread, C++'s own atomics become calls too. Host code uses them, for reference counts above all.
#include <kpemu/abi.h>

#define KPEMU_DEFINE_UPDATE(bits, name, builtin)                                                               \
  KPEMU_API uint##bits##_t __tsan_atomic##bits##_##name(volatile uint##bits##_t* at, uint##bits##_t value, int) { \
    return builtin(at, value, __ATOMIC_SEQ_CST);                                                               \
  }

#define KPEMU_DEFINE_COMPARE(bits, name)                                                                \
  KPEMU_API bool __tsan_atomic##bits##_##name(volatile uint##bits##_t* at, uint##bits##_t* expected,    \
                                              uint##bits##_t value, int, int) {                         \
    return __atomic_compare_exchange_n(at, expected, value, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST); \
  }

#define KPEMU_DEFINE_ATOMICS(bits)                                                                    \
  KPEMU_API uint##bits##_t __tsan_atomic##bits##_load(const volatile uint##bits##_t* at, int) {       \
    return __atomic_load_n(at, __ATOMIC_SEQ_CST);                                                     \
  }                                                                                                   \
  KPEMU_API void __tsan_atomic##bits##_store(volatile uint##bits##_t* at, uint##bits##_t value, int) { \
    __atomic_store_n(at, value, __ATOMIC_SEQ_CST);                                                    \
  }                                                                                                   \
  KPEMU_DEFINE_UPDATE(bits, exchange, __atomic_exchange_n)                                            \
  KPEMU_DEFINE_UPDATE(bits, fetch_add, __atomic_fetch_add)                                            \
  KPEMU_DEFINE_UPDATE(bits, fetch_sub, __atomic_fetch_sub)                                            \
  KPEMU_DEFINE_UPDATE(bits, fetch_and, __atomic_fetch_and)                                            \
  KPEMU_DEFINE_UPDATE(bits, fetch_or, __atomic_fetch_or)                                              \
  KPEMU_DEFINE_UPDATE(bits, fetch_xor, __atomic_fetch_xor)                                            \
  KPEMU_DEFINE_UPDATE(bits, fetch_nand, __atomic_fetch_nand)                                          \
  KPEMU_DEFINE_COMPARE(bits, compare_exchange_strong)                                                 \
  KPEMU_DEFINE_COMPARE(bits, compare_exchange_weak)

KPEMU_DEFINE_ATOMICS(8)
KPEMU_DEFINE_ATOMICS(16)
KPEMU_DEFINE_ATOMICS(32)
KPEMU_DEFINE_ATOMICS(64)

KPEMU_API void __tsan_atomic_thread_fence(int) { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
KPEMU_API void __tsan_atomic_signal_fence(int) {}
