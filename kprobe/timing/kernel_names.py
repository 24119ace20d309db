"""Kernels' names, which the GPU, the emulator and the profiler each spell in their own way."""

import mmap
import re
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path

_TEMPLATE_ARGUMENTS = re.compile(r"<[^<>]*>")


def plain_name(spelled: str) -> str:
    """`scale` for `void (anonymous namespace)::scale<float, 4>(float*)`."""
    text, removed = spelled.replace("(anonymous namespace)", ""), 1
    while removed:
        text, removed = _TEMPLATE_ARGUMENTS.subn("", text)
    return "".join(re.findall(r"\w+", re.split(r"[(<]", text.lstrip("("))[0])[-1:])


@cache
def is_in_pytorch(spelled: str) -> bool:
    """For those outside `at::`. One without any namespace is never PyTorch's, however common its name."""
    name = plain_name(spelled)
    if f"::{name}" in spelled:
        with suppress(OSError), _cuda_library().open("rb") as file:
            content = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
            return content.find(f"{len(name)}{name}".encode()) >= 0  # as in a mangled name
    return False


def _cuda_library() -> Path:
    spec = find_spec("torch")
    return Path(spec.origin if spec and spec.origin else "").parent / "lib" / "libtorch_cuda.so"
