"""What compilers and linkers print, as located messages."""

import re
from collections.abc import Iterator, Sequence

from kprobe.build.project import BINDINGS
from kprobe.model.extension import Diagnostic, Place, Source

_MOST_DIAGNOSTICS = 10
_LONGEST_MESSAGE = 600
_UNIT = r"kp_[0-9a-f]{16}"
_ERROR = re.compile(
    r"""(?P<file>\S[^:(]*) (?: :(?P<line>\d+)(?::(?P<column>\d+))? | \((?P<nvcc_line>\d+)\) )
        :\ (?:fatal\ |catastrophic\ )?error(?:\ \#[\w-]+)?:\ (?P<located>.*)
      | (?:nvcc|ptxas|nvlink|fatbinary)\b[^:]*?(?:error|fatal)\s*:\ (?P<tool>.*)
      | (?!collect2)[^\s:]+:\ (?:fatal\ )?error:\ (?P<driver>.*)
      | .*?(?P<linker>(?:multiple\ definition\ of|cannot\ find|unrecognized\ option|undefined\ reference\ to)\ .*)""",
    re.VERBOSE,
)
_REQUIRED_FROM = re.compile(rf"(?:In file included|\s+) from ({_UNIT}):(\d+)()|({_UNIT}):(\d+):(\d+): +required from")
_USED_AT = re.compile(rf"({_UNIT}):(\d+):(\d+): note: in expansion of macro|.* at line (\d+) of ({_UNIT})")
_NEXT_SUBJECT = re.compile(r"\S.*\b(?:error|warning)\b[^:]*:|\S+: In ")
_QUOTED_NAME = re.compile(r"""["'](?:[\w:]+::)?(\w+)""")
_UNDECLARED = re.compile(r"'(\w+)' was not declared in this scope")


class Log:
    def __init__(self, text: str, errors: Sequence[Diagnostic] | None = None) -> None:
        self.text = text
        self.errors = list(dict.fromkeys(_parse(text.splitlines()) if errors is None else errors))
        if not self.errors:
            self.errors = [Diagnostic(" ".join(text.split())[:_LONGEST_MESSAGE] or "the compiler failed silently")]

    @property
    def first_error_text(self) -> str:
        """With the notes that follow it."""
        lines = self.text.splitlines()
        first, second, *_ = [*(number for number, line in enumerate(lines) if _ERROR.match(line)), None, None]
        return "\n".join(lines[first:second])

    @property
    def undeclared_binding(self) -> str | None:
        """The name in `functions` that the first error is about."""
        first = next(filter(None, map(_ERROR.match, self.text.splitlines())), None)
        found = first and first["file"] == BINDINGS and _UNDECLARED.match(first["located"])
        return found[1] if found else None

    def diagnostics(self, sources: Sequence[Source]) -> tuple[Diagnostic, ...]:
        return tuple(_pointed(error, sources) for error in self.errors[:_MOST_DIAGNOSTICS])


def _parse(lines: list[str]) -> Iterator[Diagnostic]:
    context = None
    for number, line in enumerate(lines):
        if origin := _REQUIRED_FROM.match(line):
            unit, row, column = (group for group in origin.groups() if group is not None)
            context = Place(unit, int(row), int(column or 0))
        elif error := _ERROR.match(line):
            following = lines[number + 1 : number + 60]
            place = _own_place(error) or _place_of_use(following) or context
            yield Diagnostic(_message(error, following)[:_LONGEST_MESSAGE], place)


def _own_place(error: re.Match[str]) -> Place | None:
    if not re.fullmatch(_UNIT, error["file"] or ""):
        return None
    return Place(error["file"], int(error["line"] or error["nvcc_line"]), int(error["column"] or 0))


def _place_of_use(following: list[str]) -> Place | None:
    """Where the candidate used the macro or template that holds the error."""
    for line in following:
        if used := _USED_AT.match(line):
            return Place(used[1] or used[5], int(used[2] or used[4]), int(used[3] or 0))
        if _NEXT_SUBJECT.match(line):
            break
    return None


def _message(error: re.Match[str], following: list[str]) -> str:
    message = error["located"] or error["tool"] or error["driver"] or error["linker"] or "error"
    if error["file"] == BINDINGS and (name := _UNDECLARED.match(message)):
        return f"'{name[1]}' is listed in `functions`, but `cpp_sources` does not declare it"
    if following and following[0].lstrip().startswith("argument types are"):
        return f"{message}; {following[0].strip()}"
    return message


def _pointed(error: Diagnostic, sources: Sequence[Source]) -> Diagnostic:
    """With a column where the compiler gave none, and with a place where it gave only a name."""
    names = _QUOTED_NAME.findall(error.message)
    if error.place is None:
        return Diagnostic(error.message, _first_function(names[0], sources) if names else None)
    source = next((source for source in sources if source.unit == error.place.unit), None)
    if source is None:
        return Diagnostic(error.message)
    lines = source.text.split("\n")
    number = min(max(error.place.line, 1), len(lines))
    line = lines[number - 1]
    if 0 < error.place.column <= len(line.encode(errors="replace")):
        offset = len(line.encode(errors="replace")[: error.place.column - 1].decode(errors="ignore"))
    else:
        mention = next(filter(None, (re.search(rf"\b{name}\b", line) for name in names)), None)
        offset = mention.start() if mention else len(line) - len(line.lstrip())
    return Diagnostic(error.message, Place(source.unit, number, offset + 1))


def _first_function(name: str, sources: Sequence[Source]) -> Place | None:
    if mangled := re.match(r"_ZL?(\d+)(\w+)", name):
        name = mangled[2][: int(mangled[1])]
    for source in sources:
        if found := re.search(rf"\b{name}\s*[(<]", source.text):
            before = source.text[: found.start()]
            return Place(source.unit, before.count("\n") + 1, len(before) - before.rfind("\n"))
    return None
