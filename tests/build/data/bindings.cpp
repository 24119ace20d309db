#include <torch/extension.h>

#include <string>
#include <vector>

torch::Tensor shifted(const torch::Tensor& x, double by, c10::optional<torch::Tensor> weight) {
  return (weight ? x * *weight : x) + by;
}

std::tuple<torch::Tensor, torch::Tensor> both(torch::Tensor x, at::IntArrayRef size) {
  return {x, torch::zeros(size, torch::kFloat32)};
}

std::string describe_integer(int) { return "integer"; }
std::string describe_list(std::vector<int64_t> values) { return "list of " + std::to_string(values.size()); }
void refuse(bool by_value) {
  TORCH_CHECK_VALUE(!by_value, "a bad value");
  TORCH_CHECK(false, "refused");
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
  m.doc() = "Bindings";
  m.def("shifted", &shifted, "Shift it", py::arg("x"), py::arg("by") = 1.5, py::arg("weight") = c10::nullopt);
  m.def("both", &both);
  m.def("describe", &describe_integer);
  m.def("describe", &describe_list);
  m.def("refuse", torch::wrap_pybind_function(refuse));
  m.def("warn", torch::wrap_pybind_function([] { TORCH_WARN("careful"); }));
  m.def("halve", [](double value) { return value / 2; });
}
