"""Python's logical lines, found without trusting their indentation."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

_TOKEN = re.compile(
    r"""(?P<string>\"\"\"(?:[^\\]|\\.)*?(?:\"\"\"|\Z)|'''(?:[^\\]|\\.)*?(?:'''|\Z)|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*')
    |(?P<comment>\#[^\n]*)|(?P<joined>\\\n)|(?P<newline>\n)|(?P<open>[(\[{])|(?P<close>[)\]}])|[^"'\#\\\n()\[\]{}]+|.""",
    re.S | re.X,
)
_COMPOUND = ("if", "elif", "else", "for", "while", "try", "except", "finally", "with", "def", "class")
_ENDINGS = re.compile(r"(?:^|[:;])\s*(return|raise|break|continue)\b([^;]*)$")


@dataclass(frozen=True)
class Statement:
    first: int
    """Its first line, from 0."""
    continuations: tuple[int, ...]
    """Its other lines, but for those that start inside a string."""
    code: str
    """Without comments, and with its strings emptied."""
    indent: int
    comments: int
    """How many lines before it hold only a comment, or nothing."""

    @property
    def keyword(self) -> str:
        match = re.match(r"(?:async\s+)?(\w+|@)", self.code)
        return match[1] if match else ""

    @property
    def opens(self) -> bool:
        """Whether its body follows on the next lines."""
        return self.code.endswith(":")

    @property
    def is_compound(self) -> bool:
        return self.opens or self.keyword in _COMPOUND

    @property
    def ending(self) -> str:
        """`return`, `raise`, `break` or `continue`; `return value` for one that has a value."""
        match = _ENDINGS.search(self.code)
        if match is None:
            return ""
        return "return value" if match[1] == "return" and match[2].strip() not in ("", "None") else match[1]


def statements(text: str) -> Iterator[Statement]:
    line = first = depth = comments = 0
    parts: list[str] = []
    continuations: list[int] = []
    for token in _TOKEN.finditer(text + "\n"):
        kind = token.lastgroup
        line += token[0].count("\n")
        depth += (kind == "open") - (kind == "close" and depth > 0)
        if kind == "newline" and not depth:
            code = "".join(parts)
            if code.strip():
                yield Statement(first, tuple(continuations), code.strip(), len(code) - len(code.lstrip()), comments)
            comments = 0 if code.strip() else comments + 1
            first, parts, continuations = line, [], []
        elif kind in ("newline", "joined"):
            continuations.append(line)
            parts.append(" ")
        elif kind != "comment":
            parts.append('""' if kind == "string" else token[0])
