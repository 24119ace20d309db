"""The part of the C preprocessor that a source decides alone: comments, its own macros, conditions, local includes."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable
from typing import NamedTuple

from kprobe.source.cuda.macros import Macro, Macros
from kprobe.source.file import Span
from kprobe.source.traced import Traced

FindInclude = Callable[[str, Traced], Traced | None]

_LEXICAL = re.compile(
    r"""//(?:\\\n|[^\n])*|/\*.*?(?:\*/|\Z)|R"(\w{0,16})\(.*?(?:\)\1"|\Z)|"(?:\\.|[^"\\\n])*"?|'(?:\\.|[^'\\\n])'""",
    re.DOTALL,
)
_DIRECTIVE = re.compile(r"(?m)^[ \t]*#[ \t]*(\w*)((?:\\\n|[^\n])*)")
_INCLUDED = re.compile(r'<([^>]+)>|"([^"]+)"')
_DEFINED = re.compile(r"\bdefined\s*(?:\(\s*(\w+)\s*\)|(\w+))")
_NAME = re.compile(r"\b[A-Za-z_]\w*")
_COMPARISON = re.compile(r"(!?)(\d{1,9})(?:(==|!=|<=|>=|<|>)(\d{1,9}))?")
_HARMLESS = {"", "pragma", "line", "warning", "error", "ident", "include_next", "import"}

# Attributes that say nothing to a rule, and that the grammar does not know.
_IGNORED = {
    **dict.fromkeys(
        ("__align__", "alignas", "__cluster_dims__", "__maxnreg__", "_Pragma"), Macro(("__VA_ARGS__",), "")
    ),
    **dict.fromkeys(("__attribute__", "__launch_bounds__", "C10_LAUNCH_BOUNDS_1"), Macro(("__VA_ARGS__",), "")),
    **dict.fromkeys(("__grid_constant__", "__restrict", "__inline__", "__noinline__"), Macro(None, "")),
    "C10_HOST_DEVICE": Macro(None, "__host__ __device__"),
    "C10_DEVICE": Macro(None, "__device__"),
}
_KERNEL_LOOP = Macro(("i", "n"), "for (long i = blockIdx.x * blockDim.x + threadIdx.x; i < (n); i += gridDim.x)")
# The usual values, to choose a branch by. Code under them stays doubtful, as they depend on the machine.
_TYPICAL = {
    "__CUDA_ARCH__": "900",
    "__cplusplus": "201703",
    "CUDA_VERSION": "12080",
    "__linux__": "1",
    "__GNUC__": "12",
}


class PreprocessError(NamedTuple):
    """Text that no compiler accepts."""

    span: Span | None
    message: str


class Include(NamedTuple):
    header: str
    offset: int
    """Where it takes effect in the preprocessed text."""
    is_quoted: bool


class _Condition(NamedTuple):
    active: bool
    taken: bool
    doubtful: bool


class Preprocessed:
    def __init__(self, source: Traced, *, is_cuda: bool, defines: Iterable[str], find_include: FindInclude) -> None:
        self.includes: list[Include] = []
        self.faults: list[PreprocessError] = []
        self.doubtful: list[tuple[int, int]] = []
        """Stretches of the preprocessed text whose presence depends on the machine."""
        self._skipped_at: list[int] = []
        self.skipped_names: set[str] = set()
        """Names in the branches that another machine may take."""
        self.macros = Macros(_IGNORED)
        for definition in ("__CUDACC__ 1",) * is_cuda + tuple(defines):
            self.macros.define(definition)
        self._find_include = find_include
        self._included: set[str] = set()
        self._conditions = [_Condition(True, True, False)]
        self._parts: list[Traced] = []
        self._size = 0
        self._read(source)
        self.source = Traced.join(self._parts)

    def varies(self, start: int, end: int) -> bool:
        """Whether another machine may compile other code within this stretch, or in its place."""
        is_within = bisect_left(self._skipped_at, start) < bisect_left(self._skipped_at, end)
        return is_within or self.is_doubtful_at(start)

    def is_doubtful_at(self, offset: int) -> bool:
        before = bisect_right(self.doubtful, offset, key=lambda stretch: stretch[0])
        return before > 0 and offset < self.doubtful[before - 1][1]

    def _read(self, source: Traced) -> None:
        unclosed: list[int] = []
        text = _LEXICAL.sub(lambda token: _blank_comment(token, unclosed), source.text)
        # One byte to a character, so that the parser's offsets are ours.
        source = Traced(text if text.isascii() else re.sub(r"[^\0-\x7f]", _ascii_stand_in, text), source.pieces)
        unclosed.reverse()
        done = 0
        for directive in _DIRECTIVE.finditer(source.text):
            self._code(source, done, directive.start(), unclosed)
            self._directive(source, directive)
            done = directive.end()
        self._code(source, done, len(text), unclosed)

    def _code(self, source: Traced, start: int, end: int, unclosed: list[int]) -> None:
        active, _, doubtful = self._conditions[-1]
        while unclosed and unclosed[-1] < end:
            if (at := unclosed.pop()) >= start and active:
                self.faults.append(
                    PreprocessError(source.span(at, at + 1), "this string literal is not closed on its line")
                )
        if not active:
            if doubtful and (names := _NAME.findall(source.text, start, end)):
                self.skipped_names.update(names)
                self._skipped_at.append(self._size)
        elif end - start > 1 or source.text[start:end].strip():
            part = self.macros.expand(source.slice(start, end))
            if doubtful:
                self.doubtful.append((self._size, self._size + len(part.text)))
            self._parts.append(part)
            self._size += len(part.text)

    def _directive(self, source: Traced, directive: re.Match[str]) -> None:
        word, rest = directive[1], directive[2].replace("\\\n", " ").strip()
        active, _, doubtful = self._conditions[-1]
        if word in ("if", "ifdef", "ifndef", "elif", "else", "endif"):
            self._branch(word, rest)
        elif not active:
            self.skipped_names.update(_NAME.findall(rest) if doubtful else ())
            if doubtful and word == "include":
                self._include(source, rest)
        elif word == "define":
            self.macros.define(rest)
        elif word == "undef":
            self.macros.pop(rest, None)
        elif word == "include":
            self._include(source, rest)
        elif word not in _HARMLESS and not word.isdigit():
            message = f"`#{word}` is not a preprocessor directive; C++ comments begin with `//`"
            self.faults.append(PreprocessError(source.span(directive.start(1), directive.end(1)), message))

    def _include(self, source: Traced, rest: str) -> None:
        match = _INCLUDED.match(rest)
        header = (match[1] or match[2]) if match else rest
        if header in self._included:
            return
        self._included.add(header)
        if local := self._find_include(header, source):
            self._read(local)
            return
        self.includes.append(Include(header, self._size, not rest.startswith("<")))
        if header.endswith("/KernelUtils.h"):
            self.macros["CUDA_KERNEL_LOOP"] = _KERNEL_LOOP

    def _branch(self, word: str, rest: str) -> None:
        previous = _Condition(False, False, False)
        if not word.startswith("if"):
            if len(self._conditions) == 1:
                return
            previous = self._conditions.pop()
        if word == "endif":
            return
        holds, doubtful = self._test(
            {"ifdef": f"defined({rest})", "ifndef": f"!defined({rest})", "else": "1"}.get(word, rest)
        )
        outer = self._conditions[-1]
        doubtful = outer.doubtful or (outer.active and (doubtful or previous.doubtful))
        self._conditions.append(
            _Condition(outer.active and holds and not previous.taken, previous.taken or holds, doubtful)
        )

    def _test(self, condition: str) -> tuple[bool, bool]:
        """Whether it holds, and whether that is a guess."""
        foreign = [name for name in _NAME.findall(condition) if name != "defined" and name not in self.macros]
        is_guard = all(re.search(r"(?i)_(?:cu)?h(?:pp)?_*$", name) for name in foreign)
        text = _DEFINED.sub(lambda m: str(int((m[1] or m[2]) in self.macros or (m[1] or m[2]) in _TYPICAL)), condition)
        text = _NAME.sub(lambda name: _TYPICAL.get(name[0], "0"), self.macros.expand(Traced(text)).text)
        value = _truth("".join(text.split()))
        return value is not False, value is None or not is_guard


def _truth(text: str) -> bool | None:
    for _ in range(8):
        text = re.sub(r"\(([^()]*)\)", lambda inner: {True: "1", False: "0", None: "?"}[_truth(inner[1])], text)
        if "(" not in text:
            break
    alternatives = [[_compare(term) for term in alternative.split("&&")] for alternative in text.split("||")]
    return None if any(None in terms for terms in alternatives) else any(all(terms) for terms in alternatives)


def _compare(term: str) -> bool | None:
    match = _COMPARISON.fullmatch(term)
    if match is None:
        return None
    left, operator, right = int(match[2]), match[3] or "!=", int(match[4] or 0)
    order = "<" if left < right else ">" if left > right else "="
    return bool(match[1]) != (order != "=" if operator == "!=" else order in operator)


def _blank_comment(token: re.Match[str], unclosed: list[int]) -> str:
    text = token[0]
    if text[0] == "/":
        return " " * len(text)
    if text[0] == "R":
        return '"' + " " * (len(text) - 2) + '"'
    if text[0] == '"' and (len(text) == 1 or text[-1] != '"'):
        unclosed.append(token.start())
    return text


def _ascii_stand_in(character: re.Match[str]) -> str:
    return chr(ord("a") + ord(character[0]) % 26) if character[0].isalnum() else " "
