"""Turn what a worker, a build or a device reports into evidence."""

import re

from kprobe.judge.machine_limits import limit_behind, limit_behind_launch
from kprobe.model import runtime_rules as rules
from kprobe.model.evidence import Evidence
from kprobe.model.extension import Blame, BuildFailure
from kprobe.model.fault import Fault, FaultKind
from kprobe.model.options import DeviceName
from kprobe.model.runtime_rules import RuntimeRule
from kprobe.wire.messages import Raised

_FAULT_RULES: dict[FaultKind, RuntimeRule] = {
    "out_of_bounds": rules.OUT_OF_BOUNDS,
    "race": rules.RACE,
    "shared_race": rules.RACE,
    "misaligned": rules.MISALIGNED,
    "uninitialised": rules.UNINITIALISED,
    "divergent_barrier": rules.DIVERGENT_BARRIER,
    "invalid_launch": rules.INVALID_LAUNCH,
    "device_assert": rules.DEVICE_ASSERT,
    "unsupported": rules.UNSUPPORTED,
}
_BUILD_RULES: dict[Blame, RuntimeRule] = {
    "candidate": rules.BUILD_FAILED,
    "unsupported": rules.UNSUPPORTED,
    "not_installed": rules.MISSING_PACKAGE,
    "other_architecture": rules.OTHER_ARCHITECTURE,
    "machine": rules.MACHINE_FAULT,
}
_HOST_CODE_ERROR = re.compile(
    r"^(?:TypeError|AttributeError|NameError|UnboundLocalError): |is invalid for input of size|cannot be multiplied"
    r"|must match the (?:existing )?size|weight of size|Sizes of tensors must match|Dimension out of range"
    r"|expected scalar type|values to unpack"
)
_FURTHER_ERRORS = 4
_TRITON_COMPILE_ERRORS = ("CompilationError", "UnsupportedLanguageConstruct")


class EvidenceError(Exception):
    """Carries evidence out of whatever was under way."""

    def __init__(self, evidence: Evidence) -> None:
        super().__init__(evidence.message)
        self.evidence = evidence


def tampering(names: tuple[str, ...]) -> Evidence:
    return Evidence(rules.TAMPERED, "it replaces " + ", ".join(f"`{name}`" for name in names[:5]))


def from_fault(fault: Fault) -> Evidence:
    return limit_behind_launch(fault) or Evidence(
        _FAULT_RULES[fault.kind],
        fault.message,
        fault.place,
        fault.other_place,
        fault.python_line,
        refusal=fault.kind == "device_assert",
        at_any_size=fault.kind == "shared_race",
    )


def from_build_failure(failure: BuildFailure) -> Evidence:
    first, *rest = failure.diagnostics
    notes = tuple(f"also: {diagnostic.message}" for diagnostic in rest[:_FURTHER_ERRORS])
    rule = _BUILD_RULES[failure.blame]
    return Evidence(rule, first.message, first.place, notes=notes, may_pass=failure.blame == "machine")


def from_raised(raised: Raised, rule: RuntimeRule, doing: str, device: DeviceName) -> Evidence:
    if limit := limit_behind(raised, device):
        return limit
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
    of_host_code = rule is rules.RAISED and bool(_HOST_CODE_ERROR.search(f"{raised.kind}: {first}"))
    return Evidence(rule, message, line=raised.line, notes=notes, refusal=raised.deliberate, of_host_code=of_host_code)
