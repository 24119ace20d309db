"""`__shared__` declarations.

Each becomes a typedef, which keeps the declarator whatever it is, and a reference to storage between red zones:

    __shared__ float a[4], b;    typedef float KPEMU_TYPE(a)[4], KPEMU_TYPE(b); KPEMU_SHARED(a); KPEMU_SHARED(b);
"""

import re

from kprobe.emulator.text import CppText

_ALIGNMENT = r"(?:__align__|alignas|__attribute__)\s*\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)"
_DROPPED = re.compile(rf"\b(?:(?:extern|static)\b|{_ALIGNMENT})")
_SPECIFIERS = rf"(?:\b(?:extern|static|volatile|__device__)\s+|\b{_ALIGNMENT}\s*)*"
_NAME = re.compile(r"(?<!\w)[A-Za-z_]\w*(?:\s*##\s*\w+)*")


def rewrite_shared(text: CppText) -> None:
    for match in text.find(rf"{_SPECIFIERS}\b(__shared__)\b"):
        limit = text.directive_end(match.start(1)) or len(text.code)
        end = next((at for at in text.outside_brackets(match.end()) if at >= limit or text.code[at] == ";"), limit)
        end = min(end, limit)
        dropped = list(_DROPPED.finditer(text.code, match.start(), end))
        names = _declared_names(text, match.end(), end)
        if not names:
            text.replace(*match.span(1), '::kpemu::unsupported("this form of __shared__"); static')
            continue
        macro = "KPEMU_DYNAMIC_SHARED" if any(word[0] == "extern" for word in dropped) else "KPEMU_SHARED"
        text.replace(*match.span(1), "typedef")
        for word in dropped:
            if text.code.count("{", match.end(), word.start()) == 0:
                text.replace(*word.span(), "")
        for name in names:
            text.replace(*name.span(), f"KPEMU_TYPE({name[0]})")
        text.insert(end, "".join(f"; {macro}({name[0]})" for name in names))


def _declared_names(text: CppText, start: int, end: int) -> list[re.Match[str]]:
    """The last name outside all brackets in each declarator."""
    names: list[re.Match[str] | None] = [None]
    angles, skip_to = 0, start
    for offset in text.outside_brackets(start):
        character = text.code[offset : offset + 1]
        if offset >= end:
            break
        angles += (character == "<") - (character == ">")
        if angles or offset < skip_to:
            continue
        if character == ",":
            names.append(None)
        elif character == "{":
            names[-1] = None
        elif word := _DROPPED.match(text.code, offset):
            skip_to = word.end()
        elif name := _NAME.match(text.code, offset):
            names[-1], skip_to = name, name.end()
    return [name for name in names if name]
