// What translated source refers to. It declares none of CUDA's own functions.
#pragma once
#include <kpemu/abi.h>
#include <kpemu/pytorch.h>

// Declared constant, these cost no call into the sanitizer, and within one thread they are.
extern "C" const char kpemu_parameters[kpemu::kMaxParameterBytes];

namespace kpemu {

// Lives until the end of the expression that calls the kernel.
class Launch : Configuration {
 public:
  Launch(dim3 grid, dim3 block = 1, size_t shared_bytes = 0, cudaStream_t stream = nullptr, bool cooperative = false,
         const char* file = __builtin_FILE(), int line = __builtin_LINE())
      : Configuration{grid, block, shared_bytes, stream, cooperative, file, line, nullptr} {
    kpemu_push_configuration(this);
  }
  Launch(const Launch&) = delete;
  ~Launch() { kpemu_pop_configuration(this); }
};

template <class Body>
void run_thread() {
  Body own_parameters = *reinterpret_cast<const Body*>(kpemu_parameters);
  own_parameters();
}

template <class Body>
KPEMU_INLINE void run_kernel(const char* name, unsigned thread_bound, const Body& body) {
  static_assert(sizeof(Body) <= kMaxParameterBytes, "the kernel's parameters are too large");
  const Kernel kernel{name, &run_thread<Body>, &body, sizeof(Body), thread_bound};
  kpemu_run_kernel(&kernel);
}

constexpr unsigned first_of(unsigned first, unsigned = 0, unsigned = 0) { return first; }

template <class T, class Name>
struct SharedVariable {
  static_assert(sizeof(T) <= kDefaultSharedBytes, "a kernel uses too much static shared memory (48 KiB at most)");
  union Storage {
    constexpr Storage() : unset() {}
    ~Storage() {}
    char unset;
    T value;
  };
  static inline Guarded<Storage> guarded{};
  static inline const bool registered = kpemu_register_shared(&guarded.value, sizeof(T), Name::text());
};

KPEMU_INLINE void unsupported(const char* construct, const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
  kpemu_unsupported(construct, file, line);
}

KPEMU_INLINE void compiler_barrier() { __asm__ __volatile__("" ::: "memory"); }

}  // namespace kpemu

#define KPEMU_THREAD_BODY mutable __attribute__((always_inline)) -> void

#define KPEMU_JOIN(prefix, name) prefix##name
#define KPEMU_TYPE(name) KPEMU_JOIN(kpemu_type_, name)
#define KPEMU_SHARED(name) KPEMU_SHARED_AS(name, KPEMU_TYPE(name), KPEMU_JOIN(kpemu_name_, name))
#define KPEMU_SHARED_AS(name, Type, Name)                                                    \
  struct Name {                                                                              \
    static const char* text() { return #name; }                                              \
  };                                                                                         \
  static constexpr Type& name = ((void)&::kpemu::SharedVariable<Type, Name>::registered,     \
                                 ::kpemu::SharedVariable<Type, Name>::guarded.value.value)
#define KPEMU_DYNAMIC_SHARED(name) \
  static KPEMU_TYPE(name)& name = *reinterpret_cast<KPEMU_TYPE(name)*>(kpemu_dynamic_shared.value)
