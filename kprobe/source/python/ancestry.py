"""What may have gone into a value."""

from collections.abc import Iterable, Iterator

from kprobe.source.python.values import Data, Method, PyInstance, Symbol, Text, Value

_WITHOUT_PARENTS = {int, float, bool, type(None), Text, Symbol}


def ancestry(value: Value) -> Iterator[Data]:
    """All the data that may have gone into a value."""
    pending, seen = [value], set()
    while pending:
        part = pending.pop()
        if (identity := id(part)) in seen:
            continue
        seen.add(identity)
        if isinstance(part, Data):
            yield part
            pending += part.sources
            pending += part.bases
        elif type(part) in (tuple, list):
            pending += part
        elif type(part) not in _WITHOUT_PARENTS:
            pending += _parents(part)


def _parents(part: Value) -> Iterable[Value]:
    if isinstance(part, Data):
        return (*part.sources, *part.bases) if part.bases else part.sources
    if isinstance(part, (tuple, list)):
        return part
    if isinstance(part, dict):
        return part.values()
    if isinstance(part, PyInstance):
        return part.attributes.values()
    return (part.receiver,) if isinstance(part, Method) else ()


def marks(value: Value, wanted: int) -> int:
    """Those of the wanted marks that its ancestry bears."""
    found = 0
    for data in ancestry(value):
        found |= data.mark & wanted
        if found == wanted:
            break
    return found


def bearers(value: Value, mark: int) -> set[Data]:
    """All in its ancestry whose own ancestry bears the mark, in one pass where `marks` would take one for each."""
    heirs: dict[int, list[Value]] = {id(value): []}
    parts = [value]
    for part in parts:
        for parent in _parents(part):
            if id(parent) not in heirs:
                parts.append(parent)
            heirs.setdefault(id(parent), []).append(part)
    found = [part for part in parts if isinstance(part, Data) and part.mark & mark]
    for part in found:
        found += heirs.pop(id(part), ())
    return {part for part in found if isinstance(part, Data)}
