"""One thing that was seen to go wrong, before it is weighed."""

import re
from dataclasses import dataclass

from kprobe.model import runtime_rules as rules
from kprobe.model.extension import BuildFailure, Place
from kprobe.model.fault import Fault, FaultKind
from kprobe.model.result import ErrorMap
from kprobe.model.runtime_rules import RuntimeRule
from kprobe.wire.messages import Raised

_FAULT_RULES: dict[FaultKind, RuntimeRule] = {
    "out_of_bounds": rules.OUT_OF_BOUNDS,
    "race": rules.RACE,
    "misaligned": rules.MISALIGNED,
    "uninitialised": rules.UNINITIALISED,
    "divergent_barrier": rules.DIVERGENT_BARRIER,
    "invalid_launch": rules.INVALID_LAUNCH,
    "device_assert": rules.DEVICE_ASSERT,
    "unsupported": rules.UNSUPPORTED,
}
_BUILD_RULES = {"candidate": rules.BUILD_FAILED, "unsupported": rules.UNSUPPORTED, "machine": rules.MACHINE_FAULT}
_FURTHER_ERRORS = 4
_OLD_LIBRARY = re.compile(r"(lib[\w+]+\.so[.\d]*): version `(?:GLIBC|CXXABI|GCC)\S+ not found")
_TRITON_COMPILE_ERRORS = ("CompilationError", "UnsupportedLanguageConstruct")
# A candidate may count on these. That one is missing says something about the machine.
_GPU_PACKAGES = frozenset(
    {"triton", "cupy", "numba", "cuda", "pycuda", "cutlass", "tilelang", "flash_attn", "xformers", "einops"}
    | {"scipy", "torchvision", "transformers", "warp", "helion"}
)


@dataclass(frozen=True)
class Evidence:
    rule: RuntimeRule
    message: str
    place: Place | None = None
    other_place: Place | None = None
    line: int | None = None
    """In the candidate's Python, where there is no `place`."""
    notes: tuple[str, ...] = ()
    error_map: ErrorMap | None = None
    refusal: bool = False
    """On a stretch input this is a clear refusal, and no fault."""


class DecisiveError(Exception):
    """Carries evidence out of whatever was under way."""

    def __init__(self, evidence: Evidence) -> None:
        super().__init__(evidence.message)
        self.evidence = evidence


def from_fault(fault: Fault) -> Evidence:
    return Evidence(
        _FAULT_RULES[fault.kind],
        fault.message,
        fault.place,
        fault.other_place,
        fault.python_line,
        refusal=fault.kind == "device_assert",
    )


def from_build_failure(failure: BuildFailure) -> Evidence:
    first, *rest = failure.diagnostics
    notes = tuple(f"also: {diagnostic.message}" for diagnostic in rest[:_FURTHER_ERRORS])
    return Evidence(_BUILD_RULES[failure.blame], first.message, first.place, notes=notes)


def from_raised(raised: Raised, rule: RuntimeRule, doing: str) -> Evidence:
    if raised.out_of_shared_resources:
        return Evidence(rules.MACHINE_FAULT, "the GPU's memory ran out while others were using it", line=raised.line)
    if lacking := _OLD_LIBRARY.search(raised.message):
        message = f"the compiler is newer than this machine's {lacking[1]}: set CXX to the system's g++"
        return Evidence(rules.MACHINE_FAULT, message, line=raised.line)
    package = (raised.missing_module or "").partition(".")[0]
    if package in _GPU_PACKAGES and package == raised.missing_module:
        message = f"it imports `{package}`, which is not installed here"
        return Evidence(rules.MISSING_PACKAGE, message, line=raised.line)
    if raised.kind in _TRITON_COMPILE_ERRORS:
        *_, reason = raised.message.splitlines() or [raised.kind]
        return Evidence(
            rules.TRITON_FAILED,
            f"Triton cannot compile it: {reason}",
            line=raised.line,
            notes=tuple(raised.message.splitlines()[-5:-1]),
        )
    first, *rest = raised.message.splitlines() or [""]
    message = f"{doing} raises {raised.kind}" + (f": {first}" if first else "")
    notes = tuple(line for line in rest if line.strip())[-_FURTHER_ERRORS:]
    return Evidence(rule, message, line=raised.line, notes=notes, refusal=raised.deliberate)
