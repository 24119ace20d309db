// What an extension tells the binding library about a function.
#pragma once

#include <ATen/core/Tensor.h>

#include <array>
#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

struct _object;

#define KPROBE_BOUND_TYPES(X)                                                                                    \
  X(bool) X(int) X(unsigned) X(long) X(unsigned long) X(long long) X(unsigned long long) X(float) X(double)      \
  X(std::string) X(at::Tensor) X(at::Scalar) X(at::IntArrayRef)                                                  \
  X(std::optional<at::Tensor>) X(std::optional<bool>) X(std::optional<int>) X(std::optional<long>)               \
  X(std::optional<float>) X(std::optional<double>)                                                               \
  X(std::vector<at::Tensor>) X(std::vector<int>) X(std::vector<long>) X(std::vector<float>)                      \
  X(std::vector<double>) X(std::array<int, 2>) X(std::array<int, 3>) X(std::array<long, 2>)                      \
  X(std::array<long, 3>) X(std::tuple<int, int>) X(std::tuple<int, int, int>) X(std::pair<at::Tensor, at::Tensor>) \
  X(std::tuple<at::Tensor, at::Tensor>) X(std::tuple<at::Tensor, at::Tensor, at::Tensor>)                        \
  X(std::tuple<at::Tensor, at::Tensor, at::Tensor, at::Tensor>)

#pragma GCC visibility push(default)
namespace kprobe::binding {

constexpr int kMostParameters = 64;

struct Type;

template <class T>
const Type* type() = delete;
#define KPROBE_DECLARE(...) \
  template <>               \
  __attribute__((visibility("default"))) const Type* type<__VA_ARGS__>();
KPROBE_BOUND_TYPES(KPROBE_DECLARE)
KPROBE_DECLARE(void)
#undef KPROBE_DECLARE

// A new reference.
_object* to_python(const Type* type, void* value);

struct Keyword {
  const char* name;
  _object* default_value;
};

struct Function {
  const char* name;
  const char* doc;
  bool translates_errors;
  void (*target)();
  _object* (*call)(void (*target)(), void** arguments);
  const Type* result;
  int parameter_count;
  const Type* parameters[kMostParameters];
  int keyword_count;
  Keyword keywords[kMostParameters];
};

void define(_object* module, const Function& function);
void set_doc(_object* module, const char* doc);
_object* create_module(const char* name, void (*fill)(_object* module));

}  // namespace kprobe::binding
#pragma GCC visibility pop
