"""Translation units that are linked together: what they bind for Python, and what each function reaches and writes."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from kprobe.source.cuda.facts import METADATA, influences, is_dead, is_memory, owners
from kprobe.source.cuda.tree import CudaCall, CudaFunction, Expr, Unit, Variable
from kprobe.source.file import Span

_REGISTRARS = ("PYBIND11_MODULE", "TORCH_LIBRARY", "TORCH_LIBRARY_IMPL", "TORCH_LIBRARY_FRAGMENT")
_LAUNCHERS = re.compile(r"cu(?:da)?(?:Graph)?Launch\w*|gpu_(?:reduce_)?kernel\w*|nvrtc\w+")
_LIBRARIES = re.compile(
    r"(?:cublas|cudnn|cusparse|cusolver|cufft)(?!Create|Destroy|Set|Get)\w+|(?:thrust|cutlass|at::cuda::blas)::.*|cub::Device.*"
)
_READ_ONLY = re.compile(r"__ld\w+|printf|sizeof|(?:TORCH|AT|C10)_\w+|(?:torch|at)::\w*[a-z](?<!_out)")


class Binding(NamedTuple):
    """A name that Python can call: `name` on the module, or `namespace.name` under `torch.ops`."""

    name: str
    target: str | None
    """The C++ function's name; none for a lambda or a schema."""
    span: Span | None
    registrar: CudaFunction | None = None
    """The `PYBIND11_MODULE` or `TORCH_LIBRARY` that holds it; none for the argument `functions`."""
    call: Expr | None = None

    @property
    def is_operator(self) -> bool:
        return "." in self.name


class Extension:
    def __init__(self, units: list[Unit], listed: Mapping[str, Span | None] | None = None) -> None:
        self.units = units
        self.listed = listed
        """The argument `functions` of `load_inline`."""
        self.is_complete = True
        """Whether these are all of its sources, flags and names to bind."""
        self._written: dict[CudaFunction, set[Variable]] = {}
        self._reached: dict[CudaFunction, list[CudaFunction]] = {}

    @cached_property
    def functions(self) -> list[CudaFunction]:
        """Those with a body that was fully understood."""
        return [f for unit in self.units for f in unit.functions if f.is_defined and not f.is_doubtful]

    @cached_property
    def kernels(self) -> list[CudaFunction]:
        return [function for function in self.functions if function.space == "global"]

    @property
    def is_sound(self) -> bool:
        return self.is_complete and all(unit.is_sound for unit in self.units)

    def named(self, name: str) -> list[CudaFunction]:
        return [function for unit in self.units for function in unit.named.get(name, ())]

    def definitions(self, name: str) -> list[CudaFunction]:
        return [function for function in self.named(name) if function.is_defined]

    def callee(self, caller: CudaFunction, call: CudaCall) -> CudaFunction | None:
        """The one function of this extension that a call must mean, if that is plain."""
        name = call.expression.operands[0]
        if call.name not in caller.unit.named or caller.is_member or (name.variable is None and name.text == call.name):
            return None
        declared = caller.unit.named[call.name]
        found = self.definitions(call.name) or declared
        if len(found) > 1 or len({len(function.parameters) for function in [*declared, *found]}) > 1:
            return None
        function = found[0]
        is_ours = name.text == call.name or (function.namespace + call.name).endswith(name.text)
        return function if is_ours and not function.is_member and not function.is_doubtful else None

    @cached_property
    def calls(self) -> list[tuple[CudaFunction, CudaCall, CudaFunction]]:
        """Caller, call and callee, for each call or launch whose callee is plain."""
        return [
            (caller, call, callee)
            for caller in self.functions
            for call in caller.calls
            if call.name and (callee := self.callee(caller, call))
        ]

    @cached_property
    def launches(self) -> list[tuple[CudaFunction, CudaCall, CudaFunction]]:
        return [(caller, call, callee) for caller, call, callee in self.calls if call.launch is not None]

    @cached_property
    def registrars(self) -> list[CudaFunction]:
        return [function for name in _REGISTRARS for function in self.definitions(name)]

    @cached_property
    def bindings(self) -> list[Binding]:
        found = [Binding(name, name, span) for name, span in (self.listed or {}).items()]
        return found + [binding for registrar in self.registrars for binding in _registered(registrar)]

    def bound_as(self, name: str) -> list[Binding]:
        return self._bindings_by_name.get(name, [])

    @cached_property
    def _bindings_by_name(self) -> dict[str, list[Binding]]:
        found: dict[str, list[Binding]] = {}
        for binding in self.bindings:
            found.setdefault(binding.name, []).append(binding)
        return found

    @cached_property
    def needed_names(self) -> list[str]:
        """The functions that are bound, and those that they call."""
        names = {binding.target for binding in self.bindings}
        names |= {call.name for function in self.functions if function.name in names for call in function.calls}
        return sorted(filter(None, names))

    @cached_property
    def knows_its_names(self) -> bool:
        """Whether `bindings` is all that the module offers."""
        return self.is_sound and all(map(_only_binds_functions, self.registrars))

    def targets(self, name: str) -> list[CudaFunction]:
        """The definitions that calling a bound name may enter."""
        found: list[CudaFunction] = []
        for binding in self.bound_as(name):
            if binding.target:
                found += self.definitions(binding.target)
            elif binding.registrar and binding.call and len(binding.call.operands) > 2:
                found.append(binding.registrar)
        return found

    def reached(self, entry: CudaFunction) -> list[CudaFunction]:
        """It, and each definition that it names, transitively, outside branches that are never taken."""
        if entry not in self._reached:
            found = self._reached[entry] = [entry]
            seen: set[str] = set()
            for function in found:
                names = sorted(_named_by(function) - seen)
                seen.update(names)
                found += [other for name in names for other in self.definitions(name) if other is not entry]
        return self._reached[entry]

    def may_launch(self, entry: CudaFunction) -> bool:
        return any(_may_launch(function) for function in self.reached(entry))

    def uses_library(self, entry: CudaFunction) -> bool:
        names = (name.text for function in self.reached(entry) for name in function.mentions if not name.variable)
        return any(map(_LIBRARIES.match, names)) or any(f.unit.has_template_library for f in self.reached(entry))

    def written(self, function: CudaFunction) -> set[Variable]:
        """Its pointers and tensors whose memory it may write."""
        if function not in self._written:
            self._written[function] = set(function.variables)  # the answer while it calls itself
            if function.is_defined and not function.is_doubtful:
                targets = [store.target for store in function.stores if is_memory(store.target)]
                guessed = set(function.variables) if function.has_assembly or function.varies else set()
                for call in function.calls:
                    if callee := self.callee(function, call):
                        targets += self._written_through(call, callee)
                    else:
                        guessed.update(owner for part in _maybe_written_by(call) for owner in owners(part))
                self._written[function] = {o for t in targets for o in owners(t)} | _writable(function, guessed)
        return self._written[function]

    def _written_through(self, call: CudaCall, callee: CudaFunction) -> Iterator[Expr]:
        written = self.written(callee)
        yield from (a for a, p in zip(call.arguments, callee.parameters, strict=False) if p in written)
        yield from call.arguments[len(callee.parameters) - callee.is_variadic :]

    def returns_launched_data(self, function: CudaFunction) -> bool:
        """Whether its result may hold something that a kernel or a library wrote."""
        written = self.written(function)
        for value in (returned.value for returned in function.returns if returned.value):
            for part in influences(value):
                if part.variable in written or (part.variable and part.variable.changes and not part.variable.values):
                    return True
                if part.kind == "name" and any(map(self.may_launch, self.definitions(part.text.rpartition(":")[2]))):
                    return True
        return (
            function.is_doubtful
            or function.varies
            or any(call.expression.method in _GROWERS for call in function.calls)
        )


_GROWERS = ("push_back", "emplace_back", "copy_", "add_", "index_put_")


def _maybe_written_by(call: CudaCall) -> Sequence[Expr]:
    """For a callee that cannot be read."""
    if method := call.expression.method:
        return [call.expression.receiver] if method.endswith("_") else [] if method in METADATA else call.arguments
    return [] if _READ_ONLY.fullmatch(call.expression.function or "") else call.arguments


def _writable(function: CudaFunction, variables: set[Variable]) -> set[Variable]:
    """All but the pointers to `const` that no cast frees of it."""
    constant = {v for v in variables if v.pointers + v.is_array == 1 and "const" in v.qualifiers}
    return variables - constant.difference(*map(owners, function.recast)) if constant else variables


def _named_by(function: CudaFunction) -> set[str]:
    dead = {call.expression.operands[0] for call in function.calls if call.guards and is_dead(call.guards)}
    mentions = [name for name in function.mentions if name not in dead]
    tables = {name.variable for name in mentions if name.variable and name.variable.values} - {*function.variables}
    mentions += [part for table in tables for value in table.values for part in value.walk() if part.kind == "name"]
    names = {name.text.rpartition(":")[2] for name in mentions if not _is_data(name)}
    return names | {call.expression.method or "operator()" for call in function.calls if not call.name}


def _is_data(name: Expr) -> bool:
    return bool(name.variable and name.variable.type)


def _may_launch(function: CudaFunction) -> bool:
    if function.is_doubtful or function.varies or function.space == "global" or function.unit.has_own_headers:
        return True
    return any(
        (call.launch is not None or _LAUNCHERS.fullmatch(call.name)) and not is_dead(call.guards)
        for call in function.calls
    )


def _only_binds_functions(registrar: CudaFunction) -> bool:
    """Whether it does nothing with its module but to document it, and to bind names that are spelled out."""
    module = registrar.parameters[-1:]
    calls = [call for call in registrar.calls if call.expression.method in ("def", "impl", "doc")]
    plain = [call.expression.receiver for call in calls if not call.arguments or call.arguments[0].kind == "string"]
    uses = [name for name in registrar.mentions if name.variable in module]
    return not registrar.is_doubtful and len(plain) == len(calls) and set(uses) <= set(plain)


def _registered(registrar: CudaFunction) -> Iterator[Binding]:
    prefix = f"{registrar.parameters[0].name}." if registrar.name != "PYBIND11_MODULE" and registrar.parameters else ""
    for call in registrar.calls:
        if call.expression.method in ("def", "impl") and call.arguments and call.arguments[0].kind == "string":
            name, *rest = call.arguments
            target = rest[0] if rest else None
            while target and target.kind in ("unary", "cast", "call"):
                target = target.operands[-1]
            function = target.text.rpartition(":")[2] if target and target.kind == "name" else None
            bound = re.split(r"[(.]", name.text)[0].strip().rpartition(":")[2]
            yield Binding(prefix + bound, function, registrar.unit.span(name), registrar, call.expression)
