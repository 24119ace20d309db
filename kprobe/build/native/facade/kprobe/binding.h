// The common uses of pybind11, at no cost to the compiler. A function is described by plain data; the binding
// library, built once, hands that to the real pybind11, so conversions, overloads, keywords and errors are its own.
// Any other use fails to compile.
#pragma once

#include <kprobe/function.h>

namespace kprobe::binding {

template <class T>
using Plain = std::remove_cv_t<std::remove_reference_t<T>>;

template <class Target>
struct Guarded {
  Target target;
};

template <class Indices, class Result, class... Parameters>
struct Caller;

template <size_t... Index, class Result, class... Parameters>
struct Caller<std::index_sequence<Index...>, Result, Parameters...> {
  static _object* call(void (*erased)(), void** arguments) {
    auto target = reinterpret_cast<Result (*)(Parameters...)>(erased);
    if constexpr (std::is_void_v<Result>) {
      target(static_cast<Parameters&&>(*static_cast<Plain<Parameters>*>(arguments[Index]))...);
      return to_python(type<void>(), nullptr);
    } else {
      Plain<Result> result = target(static_cast<Parameters&&>(*static_cast<Plain<Parameters>*>(arguments[Index]))...);
      return to_python(type<Plain<Result>>(), &result);
    }
  }
};

template <class Result, class... Parameters>
Function describe(Result (*target)(Parameters...), bool translates_errors = false) {
  using Call = Caller<std::index_sequence_for<Parameters...>, Result, Parameters...>;
  return {nullptr, nullptr, translates_errors, reinterpret_cast<void (*)()>(target), &Call::call,
          type<Plain<Result>>(), sizeof...(Parameters), {type<Plain<Parameters>>()...}, 0, {}};
}

template <class Result, class... Parameters>
std::integral_constant<int, sizeof...(Parameters)> arity(Result (*)(Parameters...));

}  // namespace kprobe::binding

namespace pybind11 {
// Keeps these names apart from those of the real pybind11, which other files of the extension may use.
inline namespace kprobe_facade {

struct arg : kprobe::binding::Keyword {
  explicit arg(const char* name) : Keyword{name, nullptr} {}

  template <class T>
  arg operator=(T value) const {
    return defaulting_to(kprobe::binding::type<T>(), &value);
  }
  arg operator=(const char* value) const { return *this = std::string(value); }
  arg operator=(std::nullopt_t) const { return defaulting_to(kprobe::binding::type<void>(), nullptr); }

 private:
  arg defaulting_to(const kprobe::binding::Type* type, void* value) const {
    arg result(name);
    result.default_value = kprobe::binding::to_python(type, value);
    return result;
  }
};

class module_ {
 public:
  explicit module_(_object* module) : module_object(module) {}

  template <class Target, class... Extras>
  module_& def(const char* name, Target target, const Extras&... extras) {
    return add(name, +target, false, extras...);
  }

  template <class Target, class... Extras>
  module_& def(const char* name, kprobe::binding::Guarded<Target> guarded, const Extras&... extras) {
    return add(name, +guarded.target, true, extras...);
  }

  struct Doc {
    _object* module;
    void operator=(const char* text) const { kprobe::binding::set_doc(module, text); }
  };
  Doc doc() const { return {module_object}; }

 private:
  template <class Target, class... Extras>
  module_& add(const char* name, Target target, bool translates_errors, const Extras&... extras) {
    constexpr int keywords = (0 + ... + std::is_same_v<Extras, arg>);
    static_assert(keywords == 0 || keywords == decltype(kprobe::binding::arity(target))::value);
    auto function = kprobe::binding::describe(target, translates_errors);
    function.name = name;
    (annotate(function, extras), ...);
    kprobe::binding::define(module_object, function);
    return *this;
  }

  static void annotate(kprobe::binding::Function& function, const char* doc) { function.doc = doc; }
  static void annotate(kprobe::binding::Function& function, const arg& keyword) {
    function.keywords[function.keyword_count++] = keyword;
  }

  _object* module_object;
};

using module = module_;

}  // namespace kprobe_facade
}  // namespace pybind11

namespace py = pybind11;

namespace torch {

template <class Target>
kprobe::binding::Guarded<Target> wrap_pybind_function(Target target) {
  return {target};
}

}  // namespace torch

#define KPROBE_MODULE(name, variable)                                                   \
  static void kprobe_fill_module(::pybind11::module_&);                                 \
  extern "C" __attribute__((visibility("default"))) _object* PyInit_##name() {          \
    return ::kprobe::binding::create_module(#name, [](_object* object) {                \
      ::pybind11::module_ wrapped(object);                                              \
      kprobe_fill_module(wrapped);                                                      \
    });                                                                                 \
  }                                                                                     \
  void kprobe_fill_module(::pybind11::module_& variable)
#define PYBIND11_MODULE(name, variable) KPROBE_MODULE(name, variable)
