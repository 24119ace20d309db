"""Recognise a candidate under a new name."""

import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

# Candidates share much boilerplate. A failing newcomer must not pass for an old one, so the bar is higher than git's.
_LIKENESS = 0.6
_LIKENESS_ACROSS_PROBLEMS = 0.9
_MOST_PAIRS = 250_000


class Content(NamedTuple):
    text: str
    problem: str
    """Equal for candidates whose references are equal."""


def find_renames(removed: Mapping[str, Content], added: Mapping[str, Content]) -> dict[str, str]:
    """The old name for each new one that has one. Among very many files, only unedited ones are matched."""
    renames: dict[str, str] = {}
    by_content: defaultdict[Content, list[str]] = defaultdict(list)
    for name, content in removed.items():
        by_content[content].append(name)
    for name, content in added.items():
        if content.text and by_content[content]:
            renames[name] = by_content[content].pop(0)
    gone = {name: content for content, names in by_content.items() for name in names}
    new = {name: content for name, content in added.items() if name not in renames}
    if len(gone) * len(new) <= _MOST_PAIRS:
        for _, new_name, old_name in sorted(_alike(gone, new), reverse=True):
            if new_name not in renames and old_name in gone:
                del gone[old_name]
                renames[new_name] = old_name
    return renames


def _alike(gone: Mapping[str, Content], new: Mapping[str, Content]) -> Iterator[tuple[float, str, str]]:
    old_lines = {name: _lines(content) for name, content in gone.items()}
    for new_name, content in new.items():
        lines = _lines(content)
        for old_name, old in old_lines.items():
            likeness = len(lines & old) / max(len(lines), len(old), 1)
            if likeness >= (_LIKENESS if content.problem == gone[old_name].problem else _LIKENESS_ACROSS_PROBLEMS):
                yield likeness, new_name, old_name


def _lines(content: Content) -> set[str]:
    """Repeats are numbered, since sets intersect far faster than counters."""
    counts = Counter(filter(None, map(str.strip, content.text.splitlines())))
    return {sys.intern(f"{repeat} {line}") for line, count in counts.items() for repeat in range(count)}
