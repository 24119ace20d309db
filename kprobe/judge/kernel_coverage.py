"""Which of a candidate's kernels and lines its cases have reached. Only files in which a kernel ran count."""

from collections import defaultdict
from collections.abc import Iterator

from kprobe.judge.attempts import Seen
from kprobe.judge.places import Places
from kprobe.model.coverage import FileCoverage, KernelCoverage, LineState
from kprobe.model.extension import Place
from kprobe.source.kernels import Branch, native_kernels, python_kernels
from kprobe.timing.kernel_names import plain_name

_States = dict[str, dict[int, LineState]]


def measure_coverage(places: Places, *, with_lines: bool = True) -> dict[str, FileCoverage]:
    seen = places.seen
    ran = {plain_name(name) for each in seen for name in each.kernels}
    kernels: dict[str, set[KernelCoverage]] = defaultdict(set)
    for path, kernel in (*_in_python(places, seen, ran), *_in_native_code(places, ran)):
        kernels[path].add(kernel)
    in_python, in_native_code = _line_states(places) if with_lines else ({}, {})
    files = {}
    for path in dict.fromkeys([*kernels, *in_native_code]):
        found = kernels[path]
        branches = python_kernels(places.files()[path]).branches if path in in_python else ()
        reached, missed = _lines(branches, in_python.get(path, {}))
        for number, state in in_native_code.get(path, {}).items():
            (reached if state == LineState.RAN else missed).add(number)
        ordered = tuple(sorted(found, key=lambda kernel: kernel.line))
        files[path] = FileCoverage(ordered, tuple(sorted(reached)), tuple(sorted(missed - reached)))
    return files


def _line_states(places: Places) -> tuple[_States, _States]:
    """By file: of Python kernels, and of native ones, which may stand in a Python file too."""
    in_python: _States = defaultdict(dict)
    in_native_code: _States = defaultdict(dict)
    for line, state in sorted({item for each in places.seen for item in each.lines.items()}, key=lambda item: item[1]):
        if path := places.module_at(line.path):
            in_python[path][line.number] = state
        elif position := places.in_compiled_text(Place(line.path, line.number)):
            in_native_code[position[0]][position[1]] = state
    return in_python, in_native_code


def unreached(files: dict[str, FileCoverage]) -> list[str]:
    return list(dict.fromkeys(kernel.name for file in files.values() for kernel in file.kernels if not kernel.ran))


def _in_python(places: Places, seen: list[Seen], ran: set[str]) -> Iterator[tuple[str, KernelCoverage]]:
    for path in filter(None, {places.module_at(line.path) for each in seen for line in each.definitions.values()}):
        for name, line in python_kernels(places.files()[path]).kernels:
            yield path, KernelCoverage(name, line, name in ran)


def _in_native_code(places: Places, ran: set[str]) -> Iterator[tuple[str, KernelCoverage]]:
    for source in set(places.sources()):
        definitions = native_kernels(source.text)
        for name, line in definitions if any(each.name in ran for each in definitions) else ():
            if position := places.in_compiled_text(Place(source.unit, line)):
                yield position[0], KernelCoverage(name, position[1], name in ran)


def _lines(branches: tuple[Branch, ...], states: dict[int, LineState]) -> tuple[set[int], set[int]]:
    """A branch counts as a whole, since the optimiser merges and moves its lines."""
    reached, missed = set[int](), set[int]()
    for branch in branches:
        furthest = max((states[line] for line in branch.lines if line in states), default=None)
        if furthest == LineState.RAN:
            reached.update(branch.statements)
        elif furthest == LineState.COMPILED or (furthest is None and branch.computes):
            missed.update(branch.statements)
    return reached, missed
