"""Plant one fault at a time in CUDA source."""

import random
import re
from collections.abc import Iterator
from itertools import chain, zip_longest
from typing import NamedTuple

# For each kind of fault, what is replaced and by what.
EDITS = {
    "bound": [
        (r" < ", " <= "),
        (r" >= ", " > "),
        (r" <= ", " < "),
        (r" < (\w+);", r" < \1 - 1;"),
        (r"if \([^;]*\) (return|continue);", ";"),
        (r"\((\S+) \+ [\w *]+ - 1\) /", r"\1 /"),
    ],
    "barrier": [(r"__syncthreads\(\);", ";")],
    "index": [
        (r"(?<=[\w)])\](?!\[|;| = \{)", " + 1]"),
        (r"threadIdx\.x", "threadIdx.y"),
        (r"threadIdx\.y", "threadIdx.x"),
        (r"blockIdx\.[yz]", "0"),
        (r" \+ (start|first\w*)\b|\b(start|first\w*) \+ ", ""),
        (r" % ", " / "),
    ],
    "operator": [
        (r" \+ ", " - "),
        (r" - ", " + "),
        (r"(?<=[\w)\]]) \* ", " + "),
        (r" \+= ", " = "),
        (r" && ", " || "),
        (r" \|\| ", " && "),
        (r"fmaxf", "fminf"),
    ],
    "initial value": [(r"-INFINITY|-FLT_MAX", "0.0f"), (r"\b0\.0f", "1.0f"), (r"(?<== )0;", "1;"), (r"\] = \{\}", "]")],
    "swapped arguments": [(r"(?<=[( {])([a-z][\w.]*), ([a-z][\w.]*)(?=[,)}])", r"\2, \1")],
}
# Declarations, checks of the arguments and bindings: a fault there fails to compile, or refuses every input.
_NOT_LOGIC = re.compile(r"^\s*(#|//|template|constexpr|struct|__shared__|__align__)|TORCH_CHECK|PYBIND11|^\s*\"")


class Mutant(NamedTuple):
    kind: str
    line: int
    text: str
    """The changed line."""

    def applied_to(self, source: str) -> str:
        lines = source.split("\n")
        lines[self.line - 1] = self.text
        return "\n".join(lines)


def mutants(source: str, seed: int) -> list[Mutant]:
    """All of them, in a random order in which the kinds take turns."""
    by_kind = [list(dict.fromkeys(_of_kind(source, kind))) for kind in EDITS]
    for group in by_kind:
        random.Random(seed).shuffle(group)
    return [mutant for mutant in chain.from_iterable(zip_longest(*by_kind)) if mutant]


def _of_kind(source: str, kind: str) -> Iterator[Mutant]:
    for number, line in enumerate(source.split("\n"), 1):
        code = "" if _NOT_LOGIC.search(line) else line.partition("//")[0].rstrip()
        for pattern, replacement in EDITS[kind]:
            for match in re.finditer(pattern, code):
                changed = code[: match.start()] + match.expand(replacement) + code[match.end() :]
                if changed != code:
                    yield Mutant(kind, number, changed)
