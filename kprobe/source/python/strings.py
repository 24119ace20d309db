"""Build strings as the candidate does, keeping track of where each character was written."""

import ast
import re
import string
from collections.abc import Iterable, Sequence

from kprobe.source.limits import MAX_TEXT
from kprobe.source.literal import Literal
from kprobe.source.python.machine import EXPRESSIONS, LIBRARY, Machine, handles
from kprobe.source.python.trace import PyCall
from kprobe.source.python.values import HOLE, Data, Foreign, Items, Table, Text, Value, is_known, kind_of, traced
from kprobe.source.traced import Traced

_FORMAT_FIELD = re.compile(r"\{\{|\}\}|\{([^{}!:]*)(?:!([rsa]))?(?::([^{}]*))?\}|[{}]")
_PERCENT_FIELD = re.compile(r"%(?:\((\w+)\))?([-#0 +]*\d{0,3}(?:\.\d{1,3})?[a-zA-Z%])?")
_MAX_PIECES = 100_000
_PLAIN_METHODS = {"lower", "upper", "startswith", "endswith", "isdigit", "count", "find", "capitalize", "title"}


def concatenate(parts: Sequence[Value]) -> Value:
    if not all(isinstance(part, str) for part in parts) or sum(map(len, parts)) > MAX_TEXT:
        return Data("", parts)
    texts = list(map(traced, parts))
    if sum(len(text.pieces) for text in texts) > _MAX_PIECES:
        return Data("", parts)
    return Text.of(Traced.join(texts), any(getattr(part, "has_holes", False) for part in parts))


def cut(text: str, start: int, end: int | None = None) -> Text:
    return Text.of(traced(text).slice(start, end), HOLE in text[start:end])


def formatted(value: Value, place: Traced, specification: str = "", conversion: str = "s") -> Value:
    """A value as text; what is not a string already maps to `place`."""
    if isinstance(value, str) and not specification and conversion == "s":
        return value
    if not is_known(value):
        return Text.of(place.made_at(0, HOLE), True) if kind_of(value) == "number" else Data("", (value,))
    if re.search(r"\d{4}", specification):
        return Data()
    try:
        return Text.of(place.made_at(0, format(repr(value) if conversion != "s" else value, specification)))
    except (ValueError, TypeError, OverflowError):
        return Data()


@handles(EXPRESSIONS, ast.JoinedStr)
def _f_string(machine: Machine, node: ast.JoinedStr) -> Value:
    literal, index = Literal(machine.context.file, node), 0
    parts: list[Value] = []
    for part in node.values:
        if isinstance(part, ast.FormattedValue):
            specification = machine.evaluate(part.format_spec) if part.format_spec else ""
            conversion = chr(part.conversion) if part.conversion > 0 else "s"
            value, place = machine.evaluate(part.value), Traced.of("", literal, max(index - 1, 0))
            parts.append(formatted(value, place, specification, conversion) if is_known(specification) else Data())
        elif isinstance(part, ast.Constant):
            parts.append(Text.of(Traced.of(str(part.value), literal, index)))
            index += len(parts[-1])
    return concatenate(parts)


def _rewrite(text: str, replacements: Iterable[tuple[int, int, Value]]) -> Value:
    parts, done = [], 0
    for start, end, replacement in replacements:
        parts += [cut(text, done, start), replacement]
        done = end
    return concatenate([*parts, cut(text, done)])


def percent(template: str, values: Value) -> Value:
    positional = list(values) if type(values) is tuple else [values]

    def field(match: re.Match[str]) -> Value:
        place = traced(template).slice(match.start(), match.end())
        if match[2] == "%":
            return Text.of(place.slice(1))
        named = values.get(match[1], Data()) if isinstance(values, Table) else Data()
        value = named if match[1] or not positional or not match[2] else positional.pop(0)
        if match[2] == "s" or not is_known(value):
            return formatted(value, place)
        try:
            return Text.of(place.made_at(0, f"%{match[2]}" % (value,)))
        except (ValueError, TypeError, OverflowError):
            return Data()

    return _rewrite(template, ((*match.span(), field(match)) for match in _PERCENT_FIELD.finditer(template)))


def _format(machine: Machine, template: str, call: PyCall) -> Value:
    automatic = iter(range(len(template)))
    replacements = []
    for match in _FORMAT_FIELD.finditer(template):
        place = traced(template).slice(*match.span())
        if match[0] in ("{{", "}}"):
            replacements.append((*match.span(), Text.of(place.slice(1))))
            continue
        key = match[1] if match[1] != "" else str(next(automatic))
        value = call.argument(int(key) if key and key.isdecimal() and len(key) < 4 else len(call.arguments), key, call)
        if value is call:
            if (
                not call.is_open
                and not re.fullmatch(r"\w+[.\[]\S*", key or "")
                and not re.search(r"\{\w+:[^{}\s]*\{", template)
            ):
                machine.trace.bad_templates.append((call.site, place))
            return Data()
        replacements.append((*match.span(), formatted(value, place, match[3] or "", match[2] or "s")))
    return _rewrite(template, replacements)


def method(machine: Machine, text: str, name: str, call: PyCall) -> Value:
    arguments = call.arguments
    if name == "format":
        return _format(machine, text, call)
    if name == "join" and len(arguments) == 1 and isinstance(arguments[0], tuple | Items):
        parts = [part for item in arguments[0] for part in (text, item)][1:]
        return Data("", parts) if getattr(arguments[0], "is_open", False) else concatenate(parts)
    if call.keywords or not all(isinstance(argument, str) for argument in arguments):
        return Data("", (text, arguments))
    if name == "replace" and len(arguments) == 2 and arguments[0]:
        old, new = arguments
        return _rewrite(text, ((*match.span(), new) for match in re.finditer(re.escape(old), text)))
    if name in ("strip", "lstrip", "rstrip") and len(arguments) < 2:
        start = 0 if name == "rstrip" else len(text) - len(text.lstrip(*arguments))
        return cut(text, start, max(start, len(text) if name == "lstrip" else len(text.rstrip(*arguments))))
    if name in _PLAIN_METHODS and is_known(text):
        try:
            return getattr(str(text), name)(*arguments)
        except TypeError:
            return Data()
    return Data("", (text, arguments))


@handles(LIBRARY, "textwrap.dedent")
def _dedent(machine: Machine, call: PyCall) -> Value:
    text = call.argument(0, "text")
    if not isinstance(text, str):
        return Data("", call.arguments)
    margin = min(re.findall(r"(?m)^[ \t]*(?=[^ \t\n])", text), key=len, default="")
    pattern = r"(?m)^[ \t]+$" + (f"|^{margin}" if margin else "")
    return _rewrite(text, ((*match.span(), "") for match in re.finditer(pattern, text)))


def substitute(template: Foreign, call: PyCall) -> Value:
    """`string.Template.substitute`."""
    text = template.sources[0] if template.sources else None
    if not isinstance(text, str):
        return Data()
    values = {**(call.arguments[0] if call.arguments and isinstance(call.arguments[0], Table) else {}), **call.keywords}
    replacements = []
    for match in string.Template.pattern.finditer(text):
        value = "$" if match["escaped"] else values.get(match["named"] or match["braced"], Data())
        replacements.append((*match.span(), formatted(value, traced(text).slice(*match.span()))))
    return _rewrite(text, replacements)
