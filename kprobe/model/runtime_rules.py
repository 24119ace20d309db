"""The rules that only a run can raise. Static rules document themselves, each in its own file."""

from typing import NamedTuple

from kprobe.model.verdict import Verdict


class RuntimeRule(NamedTuple):
    code: str
    name: str
    verdict: Verdict
    """What it proves on a valid input; `pass` for a remark that decides nothing."""
    summary: str
    help: str | None = None


RUNTIME_RULES: dict[str, RuntimeRule] = {}


def _rule(code: str, name: str, verdict: Verdict, summary: str, help: str | None = None) -> RuntimeRule:
    RUNTIME_RULES[code] = RuntimeRule(code, name, verdict, summary, help)
    return RUNTIME_RULES[code]


OUT_OF_BOUNDS = _rule(
    "KP401", "out-of-bounds", "wrong", "A kernel touches memory that is not its own.",
    "guard each access with the size of the tensor or array that it indexes",
)  # fmt: skip
