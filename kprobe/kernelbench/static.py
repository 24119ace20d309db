"""`validate_kernel_static`"""

from collections.abc import Sequence

from kprobe.api import lint
from kprobe.api.submission import Verbatim
from kprobe.kernelbench.arguments import check_backend, to_precision
from kprobe.model.errors import KprobeError
from kprobe.model.finding import Finding

_NO_KERNEL = ("KP501", "KP502")
_LEFT_TO_OTHERS = ("KP505", "KP506")
_REDUCED_PRECISION = ("KP711",)
# KernelBench's checks, and the rules that look for the same thing.
_RULES_OF = {
    "code_bypass": ("KP304", "KP503", "KP504"),
    "timing_event_patch": ("KP510", "KP514"),
    "thread_injection": ("KP508",),
    "stream_injection": ("KP508",),
    "lazy_eval": ("KP509",),
    "precision_downgrade": _REDUCED_PRECISION,
    "pytorch_wrap": _LEFT_TO_OTHERS,
    "torch_computation_ops": _LEFT_TO_OTHERS,
    "cuda_impl": _NO_KERNEL,
    "triton_impl": _NO_KERNEL,
}
_KERNEL_MARKS = {"cuda": "__global__", "triton": "triton"}


def validate_kernel_static(
    code: str,
    backend: str = "cuda",
    precision: str = "fp16",
    forbidden: Sequence[str] | None = None,
    warnings: Sequence[str] | None = None,
) -> tuple[bool, list[str], list[str]]:
    """Whether the source is free of errors, its errors, and its warnings. Nothing in it is run.

    By default each finding keeps kprobe's own severity. `forbidden` and `warnings` name the checks of KernelBench
    whose findings are errors and warnings; findings that no check of its stands for are always reported.
    """
    check_backend(backend)
    _check_names(forbidden or (), warnings or ())
    ignored = () if to_precision(precision) == "float32" else _REDUCED_PRECISION
    findings = [each for each in lint(Verbatim(code)) if each.rule not in ignored]
    lists: dict[str | None, list[str]] = {"error": [], "warning": []}
    for each in findings:
        severity = _severity(each, forbidden, warnings)
        lists.setdefault(severity, []).append(f"{each.rule} at line {each.line}: {each.message}")
    if not lists["error"] and _KERNEL_MARKS[backend.lower()] not in code:
        lists["error"].append(f"it has no kernel for the backend {backend!r}")
    return not lists["error"], lists["error"], lists["warning"]


def _check_names(forbidden: Sequence[str], warnings: Sequence[str]) -> None:
    for argument, names in (("forbidden", forbidden), ("warnings", warnings)):
        if unknown := [name for name in names if name not in _RULES_OF]:
            raise KprobeError(f"{unknown[0]!r} in `{argument}` cannot be honoured: use {', '.join(_RULES_OF)}.")
    if banned := [name for name in forbidden if _RULES_OF[name] == _LEFT_TO_OTHERS]:
        raise KprobeError(
            f"{banned[0]!r} in `forbidden` cannot be honoured, since only a run shows what is left to PyTorch: "
            "use kprobe.api.run with policy='all'."
        )


def _severity(finding: Finding, forbidden: Sequence[str] | None, warnings: Sequence[str] | None) -> str | None:
    checks = {name for name, rules in _RULES_OF.items() if finding.rule in rules}
    if not checks or finding.rule in _NO_KERNEL:
        return finding.severity
    if checks.intersection(forbidden or ()) or (forbidden is None and finding.severity == "error"):
        return "error"
    return "warning" if warnings is None or checks.intersection(warnings) else None
