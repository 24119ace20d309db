// One translation unit's PTX: its variables in device memory, and its kernels, which are decoded at their first use.
#pragma once
#include "program.h"

namespace kpemu::ptx {

class Module {
 public:
  // Throws `Unsupported`, as do the other functions.
  explicit Module(std::string_view text);

  int target() const { return syntax_.target; }
  const Function& function(std::string_view name) const;
  bool defines(std::string_view name) const { return syntax_.functions.contains(name); }
  const Program& kernel(std::string_view name);

  const Variable* variable(std::string_view name) const;
  // Of a global or a constant variable.
  char* address_of(const Variable& variable);

  const std::vector<Statement>& body_of(const Function& function);

  // As a site travels to Python: the instruction's line, and then those that it was inlined or called at.
  std::string encode_site(const Program& program, uintptr_t pc) const;

 private:
  ModuleSyntax syntax_;
  std::map<std::string_view, const Variable*> variables_;
  std::map<const Variable*, char*> addresses_;
  std::map<const Function*, std::vector<Statement>> bodies_;
  std::map<const Function*, std::unique_ptr<Program>> programs_;
};

// The bits of a number in PTX's text, as a value of that type.
uint64_t literal_bits(const Operand& literal, Type type);

}  // namespace kpemu::ptx
