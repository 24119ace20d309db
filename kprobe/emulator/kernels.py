"""Kernels and their launches.

As with nvcc, a launch is an ordinary call that follows a configuration, so overloads, deduction and conversions are
C++'s own. The kernel's body becomes a closure that the runtime calls once for each thread:

    k<<<g, b>>>(x);                   (::kpemu::Launch(g, b), k(x));
    __global__ void k(T x) { ... }    __global__ void k(T x) { ::kpemu::run_kernel(__func__, 0, [=]() { ... }); }
"""

import re

from kprobe.emulator.text import CppText

_LAUNCH_END = re.compile(r">\s*>\s*>(?!\s*>)\s*")
_NAME_AT_END = re.compile(r"(?:\w|\s*##\s*)+$")
_QUALIFIER_AT_END = re.compile(r"\s*(?:::|\.|->)\s*(?:template\s+)?$")
_KEYWORDS = {"else", "do", "return"}
_OPENING = {">": "<", ")": "(", "]": "["}
_LONGEST_NAME = 200


def rewrite_launches(text: CppText) -> None:
    for match in text.find(r"(?<!operator)<<\s*<"):
        ends = (_LAUNCH_END.match(text.code, offset) for offset in text.outside_brackets(match.end()))
        end = next(filter(None, ends), None)
        if end is None or not text.code.startswith("(", end.end()) or (last := text.closing(end.end())) is None:
            continue
        start = _callee_start(text.code, len(text.code[: match.start()].rstrip()))
        text.replace(start, match.end(), "(::kpemu::Launch(")
        text.replace(*end.span(), f"), {text.on_one_line(start, match.start())}")
        text.insert(last + 1, ")")
    # Without the cast, the parameters' types are known, and so the array of arguments can be unpacked.
    for match in text.find(
        r"\bcudaLaunch(?:Cooperative)?Kernel\s*\(\s*"
        r"(\(\s*(?:const\s+)?void\s*\*\s*\)|reinterpret_cast\s*<\s*(?:const\s+)?void\s*\*\s*>)"
    ):
        text.replace(*match.span(1), "")


def _callee_start(code: str, end: int) -> int:
    """Where the expression that ends at `end` starts: `ns::k<T, (A > B)>`, `table[i]`, `(*pointer)`."""
    start = end
    while start and code[start - 1] in _OPENING:
        start = _opening(code, start - 1)
        if code[start] == "(" and not re.match(r"\w", code[start - 1 : start]):
            return start
        start = len(code[:start].rstrip())
    name = _NAME_AT_END.search(code, max(0, start - _LONGEST_NAME), start)
    if name is None or name[0] in _KEYWORDS:
        return start
    qualifier = _QUALIFIER_AT_END.search(code, max(0, name.start() - _LONGEST_NAME), name.start())
    if qualifier is None:
        return name.start()
    is_global_scope = qualifier[0][0].isspace() or code[qualifier.start() - 1] in ");{}"
    return qualifier.end() - len(qualifier[0].lstrip()) if is_global_scope else _callee_start(code, qualifier.start())


def _opening(code: str, closing: int) -> int:
    offset = closing - 1
    while offset > 0 and code[offset] != _OPENING[code[closing]]:
        is_nested = code[offset] in ")]" or code[offset] == code[closing]
        offset = (_opening(code, offset) if is_nested else offset) - 1
    return max(offset, 0)


def rewrite_kernels(text: CppText) -> None:
    aliases = [match[1] for match in text.find(r"#\s*define\s+(\w+)\b[^\n{]*\b__global__\b[^\n{]*$")]
    bodies: dict[int, int] = {}
    for match in text.find(rf"\b(?:{'|'.join(['__global__', *aliases])})\b"):
        limit = text.directive_end(match.start()) or len(text.code)
        body = next((offset for offset in text.outside_brackets(match.end()) if text.code[offset] in "{;"), limit)
        if body < limit and text.code[body] == "{":
            bodies.setdefault(body, match.start())
    for body, marker in bodies.items():
        if (end := text.closing_brace(body)) is not None:
            bound = _thread_bound(text, marker, body)
            text.insert(body + 1, f" ::kpemu::run_kernel(__func__, {bound}, [=]() KPEMU_THREAD_BODY {{")
            text.insert(end, "}); ")


def _thread_bound(text: CppText, marker: int, body: int) -> str:
    """The first argument of the kernel's `__launch_bounds__`, or 0."""
    start = max(text.code.rfind(character, 0, marker) for character in ";}\n") + 1
    bounds = re.compile(r"\b__launch_bounds__\s*\(").search(text.code, start, body)
    if bounds is None or "#" in text.code[start:body] or (end := text.closing(bounds.end() - 1)) is None:
        return "0"
    return f"::kpemu::first_of({text.on_one_line(bounds.end(), end)})"
