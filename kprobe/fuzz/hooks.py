"""The optional functions with which a reference adds cases, or rules some out."""

from typing import Any

from kprobe.fuzz.instance import InvalidCaseError
from kprobe.fuzz.reference import Namespace
from kprobe.model.case import Case

_MAKER = "get_inputs_"
_GROUP = "custom/"
_RESTRICTION = "is_valid_input"


def custom_families(namespace: Namespace) -> list[str]:
    makers = [name for name, value in namespace.items() if name.startswith(_MAKER) and callable(value)]
    return [_GROUP + name.removeprefix(_MAKER) for name in makers]


def maker_of(case: Case) -> str:
    """The function of the reference that makes this case's inputs."""
    return _MAKER + case.family.removeprefix(_GROUP) if case.family.startswith(_GROUP) else "get_inputs"


def check_restriction(namespace: Namespace, inputs: list[Any]) -> None:
    if _RESTRICTION in namespace and not namespace[_RESTRICTION](*inputs):
        raise InvalidCaseError(f"The reference's {_RESTRICTION}() rules this case out.")
