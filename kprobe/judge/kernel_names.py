"""Kernels' names, which the GPU, the emulator and the profiler each spell in their own way."""

import re

_TEMPLATE_ARGUMENTS = re.compile(r"<[^<>]*>")


def plain_name(spelled: str) -> str:
    """`scale` for `void (anonymous namespace)::scale<float, 4>(float*)`."""
    text, removed = spelled.replace("(anonymous namespace)", ""), 1
    while removed:
        text, removed = _TEMPLATE_ARGUMENTS.subn("", text)
    return "".join(re.findall(r"\w+", re.split(r"[(<]", text.lstrip("("))[0])[-1:])
