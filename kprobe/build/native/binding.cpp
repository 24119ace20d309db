// The binding library: pybind11's templates, instantiated once for every extension to come.
#include <torch/csrc/Exceptions.h>
#include <torch/csrc/autograd/variable.h>
#include <torch/csrc/utils/pybind.h>

#include "facade/kprobe/function.h"

namespace torch::autograd {

__attribute__((visibility("default"))) at::Tensor make_variable(at::Tensor data, bool requires_grad) {
  return make_variable(std::move(data), requires_grad, /*allow_tensor_metadata_change=*/true);
}

}  // namespace torch::autograd

namespace kprobe::binding {

struct alignas(std::max_align_t) Slot {
  char bytes[96];
};

struct Type {
  const char* name;
  void (*construct)(Slot& caster);
  // The converted value, which lives in the caster; null if the object does not convert.
  void* (*load)(Slot& caster, py::handle object, bool convert);
  void (*destroy)(Slot& caster);
  py::handle (*cast)(void* value);
};

namespace {

template <class T>
struct Erased {
  using Caster = py::detail::make_caster<T>;
  // Some casters make their value on demand, so it needs a home.
  struct Held {
    Caster caster;
    std::optional<T> value;
  };
  static constexpr bool kHoldsValue = std::is_convertible_v<Caster&, T&>;
  using Stored = std::conditional_t<kHoldsValue, Caster, Held>;
  static_assert(sizeof(Stored) <= sizeof(Slot));

  static Stored& in(Slot& slot) { return *std::launder(reinterpret_cast<Stored*>(&slot)); }
  static void construct(Slot& slot) { new (&slot) Stored(); }
  static void destroy(Slot& slot) { in(slot).~Stored(); }

  static void* load(Slot& slot, py::handle object, bool convert) {
    Stored& stored = in(slot);
    if constexpr (kHoldsValue) {
      return stored.load(object, convert) ? &static_cast<T&>(stored) : nullptr;
    } else {
      return stored.caster.load(object, convert) ? &stored.value.emplace(py::detail::cast_op<T>(stored.caster)) : nullptr;
    }
  }

  static py::handle cast(void* value) {
    return Caster::cast(std::move(*static_cast<T*>(value)), py::return_value_policy::move, py::handle());
  }

  static constexpr auto kName = Caster::name;
  static constexpr Type kType{kName.text, construct, load, destroy, cast};
};

class Arguments {
 public:
  explicit Arguments(const Function& function) : function_(function) {}

  ~Arguments() {
    for (int index = 0; index < constructed_; ++index) function_.parameters[index]->destroy(slots_[index]);
  }

  bool load(py::detail::function_call& call) {
    for (int index = 0; index < function_.parameter_count; ++index) {
      const Type& type = *function_.parameters[index];
      type.construct(slots_[index]);
      ++constructed_;
      values_[index] = type.load(slots_[index], call.args[index], call.args_convert[index]);
      if (values_[index] == nullptr) return false;
    }
    return true;
  }

  PyObject* call() { return function_.call(function_.target, values_); }

 private:
  const Function& function_;
  int constructed_ = 0;
  Slot slots_[kMostParameters];
  void* values_[kMostParameters];
};

py::handle dispatch(py::detail::function_call& call) {
  const auto& function = *static_cast<const Function*>(call.func.data[0]);
  Arguments arguments(function);
  if (!arguments.load(call)) return PYBIND11_TRY_NEXT_OVERLOAD;
  if (!function.translates_errors) return arguments.call();
  HANDLE_TH_ERRORS
  return arguments.call();
  END_HANDLE_TH_ERRORS_PYBIND
}

// In pybind11's notation.
std::string signature(const Function& function) {
  std::string text = "(";
  for (int index = 0; index < function.parameter_count; ++index) {
    text += (index ? ", {" : "{") + std::string(function.parameters[index]->name) + "}";
  }
  return text + ") -> " + function.result->name;
}

void add_keyword(const Keyword& keyword, py::detail::function_record* record) {
  if (keyword.default_value == nullptr) {
    py::detail::process_attribute<py::arg>::init(py::arg(keyword.name), record);
  } else {
    py::arg_v with_default(keyword.name, py::reinterpret_borrow<py::object>(keyword.default_value));
    py::detail::process_attribute<py::arg_v>::init(with_default, record);
  }
}

struct BoundFunction : py::cpp_function {
  BoundFunction(py::handle module, const Function& function) {
    py::object earlier_overload = py::getattr(module, function.name, py::none());
    auto record = make_function_record();
    record->data[0] = new Function(function);
    record->free_data = [](py::detail::function_record* owner) { delete static_cast<Function*>(owner->data[0]); };
    record->impl = dispatch;
    record->nargs_pos = static_cast<std::uint16_t>(function.parameter_count);
    record->name = const_cast<char*>(function.name);
    record->doc = const_cast<char*>(function.doc);
    record->scope = module;
    record->sibling = earlier_overload;
    for (int index = 0; index < function.keyword_count; ++index) add_keyword(function.keywords[index], record.get());
    const std::type_info* no_classes[] = {nullptr};
    initialize_generic(std::move(record), signature(function).c_str(), no_classes, function.parameter_count);
  }
};

}  // namespace

#define KPROBE_DEFINE(...)          \
  template <>                       \
  const Type* type<__VA_ARGS__>() { \
    return &Erased<__VA_ARGS__>::kType; \
  }
KPROBE_BOUND_TYPES(KPROBE_DEFINE)

template <>
const Type* type<void>() {
  static constexpr Type kNone{"None", nullptr, nullptr, nullptr, [](void*) { return py::none().release(); }};
  return &kNone;
}

PyObject* to_python(const Type* type, void* value) { return type->cast(value).ptr(); }

void define(PyObject* module, const Function& function) {
  py::setattr(module, function.name, BoundFunction(module, function));
}

void set_doc(PyObject* module, const char* doc) { py::setattr(module, "__doc__", py::str(doc)); }

PyObject* create_module(const char* name, void (*fill)(PyObject*)) {
  py::detail::get_internals();
  auto* definition = new PyModuleDef{PyModuleDef_HEAD_INIT, name, nullptr, -1};
  auto module = py::reinterpret_steal<py::object>(PyModule_Create(definition));
  if (!module) return nullptr;
  try {
    fill(module.ptr());
    return module.release().ptr();
  } catch (py::error_already_set& error) {
    py::raise_from(error, PyExc_ImportError, "initialization failed");
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_ImportError, error.what());
  }
  return nullptr;
}

}  // namespace kprobe::binding
