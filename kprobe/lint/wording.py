"""Small parts of messages."""

from collections.abc import Iterable


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def listed(names: Iterable[str]) -> str:
    *rest, last = (f"`{name}`" for name in names)
    return f"{', '.join(rest)} and {last}" if rest else last


def did_you_mean(name: str, known: Iterable[str]) -> str | None:
    from difflib import get_close_matches  # only a faulty file needs it

    close = get_close_matches(name[:80], sorted(known)[:3000], 1, 0.75)
    return f"did you mean `{close[0]}`?" if close else None
