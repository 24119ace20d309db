"""C++ or CUDA code uses a name that is not declared where it stands.

Typical are a variable of another function or block, a helper that is defined further down, `scalar_t` outside
`AT_DISPATCH`, and macros such as `CHECK_INPUT` that tutorials define and PyTorch does not.

```diff kernel.cu
-__global__ void scale(float* y) {
+__global__ void scale(float* y, int n) {
     if (threadIdx.x < n) y[threadIdx.x] *= 2;
 }
```
"""

from collections.abc import Iterator

from kprobe.lint import headers
from kprobe.lint.program import Program
from kprobe.lint.rule import Violation, rule
from kprobe.lint.tables import VENDOR_NAME, words
from kprobe.lint.wording import did_you_mean
from kprobe.source.cuda.tree import Unit, Use

_BUILT_IN = {"this", "nullptr", "typeid", "decltype", "static_assert", "defined", "size_t", "wchar_t", "operator"}
_BUILT_IN |= {"static_cast", "reinterpret_cast", "const_cast", "dynamic_cast", "void", "auto", "const", "unsigned"}
_DISPATCH_TYPES = {"scalar_t": "AT_DISPATCH", "index_t": "AT_DISPATCH", "underlying_t": "AT_DISPATCH"}


@rule("error")
def check(program: Program) -> Iterator[Violation]:
    for unit in program.units:
        if not unit.is_sound:
            continue
        reported = set()
        for use in unit.undeclared:
            name = use.name.text
            if name not in reported and _is_ours_to_declare(unit, use) and (problem := _problem(unit, use)):
                reported.add(name)
                yield problem


def _is_ours_to_declare(unit: Unit, use: Use) -> bool:
    name, function = use.name.text, use.function
    if not name.isidentifier() or name in _BUILT_IN or name in words("headers", "known", "names"):
        return False
    if function.is_doubtful or function.is_member or (not function.name and use.role != "call"):
        return False
    if name in _DISPATCH_TYPES and any("DISPATCH" in call.name for call in function.calls):
        return False
    preprocessed = unit.preprocessed
    is_known = VENDOR_NAME.match(name) or name in preprocessed.macros or name in preprocessed.skipped_names
    return not is_known and not headers.feature_of(name) and not _is_macro_argument(use)


def _is_macro_argument(use: Use) -> bool:
    """A library's macro may declare the name, or never evaluate it."""
    macros = (call for call in use.function.calls if call.name.isupper() and not call.name.startswith("TORCH_CHECK"))
    return any(argument.text == use.name.text for call in macros for argument in call.arguments)


def _problem(unit: Unit, use: Use) -> Violation | None:
    name, function, span = use.name.text, use.function, unit.span(use.name)
    later = unit.named.get(name)
    if later and not later[0].is_member:
        if function.is_template or use.role != "call" or (function.space == "host" and _has_tensors(use)):
            return None  # found when the template is instantiated, or in the namespace of an argument
        return Violation(span, f"`{name}` is used before it is declared", "move it up, or declare it first")
    is_variable = use.role == "value" and name in unit.declared and not unit.opened_foreign
    if not is_variable:
        if unit.opened_foreign or not headers.knows_all_headers(unit) or (unit.has_unknown_flags and name.isupper()):
            return None
        if use.role == "call" and not name.isupper() and (function.space == "host" and _has_tensors(use)):
            return None
    known = {variable.name for variable in function.variables if variable.start < use.name.start}
    if name in known:
        return Violation(span, f"`{name}` is not declared here: its block has ended")
    return Violation(span, f"`{name}` is not declared", did_you_mean(name, known))


def _has_tensors(use: Use) -> bool:
    """Whether the call may have an argument of one of PyTorch's types, whose namespace is then searched too."""
    call = next((call for call in use.function.calls if call.expression.operands[0] is use.name), None)
    if call is None or call.launch is not None:
        return call is None
    return any(
        not (a.kind == "number" or (a.variable and (a.variable.is_scalar or a.variable.is_pointer)))
        for a in call.arguments
    )
