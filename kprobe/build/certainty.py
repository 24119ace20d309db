"""Which errors of the fast route the stock build would raise too, so that it need not be run to find out.

Only a first error counts, and only one that no header or declaration left out of a half could have prevented.
"""

import re

from kprobe.build.diagnostics import Log

_OF_NVCC = re.compile(
    r"a value of type .* cannot be|expression must (?:have|be)|.* has already been (?:declared|defined)"
    r"|argument of type .* is incompatible|too (?:few|many) arguments in function call|calling a __host__ function"
    r"|no operator .* matches|no suitable (?:\S+ )?(?:conversion|constructor)|no instance of overloaded function"
    r"|more than one (?:conversion|operator|instance)|Entry function .* uses too much"
)
# PyTorch and the C++ library spread the overloads for their types over many headers.
_HAS_MORE_OVERLOADS = re.compile(r"\b(?:std|at|c10|torch)::")
_OF_GCC = re.compile(
    r"too (?:few|many) arguments to function|cannot convert|invalid conversion from|redeclaration of"
    r"|conflicting declaration|assignment of read-only|void value not ignored|invalid operands of types"
    r"|'(?:const )?(?:class )?at::Tensor' has no member named"
)
# The stand-ins, and the types that have more conversions under nvcc.
_DIFFERS_ON_HOST = re.compile(
    r"native/(?:lean|facade|gpu)/\S+: (?:note|error)|error: .*(?:kprobe|pybind|[Hh]alf|loat16)"
)
_UNDECLARED = re.compile(
    r"""identifier "(\w+)" is undefined|'(?!__)(\w+)' was not declared in this scope"""
    r"|'(\w+)' (?:is not a member of|in namespace) '(?:at|c10)::cuda'"
)
_MISSING_FILE = re.compile(r"^kp_\w+:\d+:\d+: fatal error: \S+: No such file", re.MULTILINE)
_LINE_MARKER = re.compile(r'^# \d+ "(.*)".*\n', re.MULTILINE)
_IN_NAMESPACES = re.compile(r"/torch/include/|/c\+\+/")


def is_certain(log: Log, *, from_nvcc: bool) -> bool:
    first = log.errors[0]
    if first.place is None and not first.message.startswith("Entry function"):
        return False
    if _MISSING_FILE.search(log.text) and "No such file" in first.message:
        return True
    if from_nvcc:
        return _OF_NVCC.match(first.message) is not None and not _HAS_MORE_OVERLOADS.search(log.first_error_text)
    return _OF_GCC.match(first.message) is not None and not _DIFFERS_ON_HOST.search(log.first_error_text)


def undeclared_name(log: Log) -> str | None:
    found = _UNDECLARED.match(log.errors[0].message) if log.errors[0].place else None
    return next(filter(None, found.groups())) if found else None


def headers_may_declare(name: str, preprocessed: str) -> bool:
    """`preprocessed` is a whole unit as the stock build reads it, with the definitions of its macros."""
    _, *parts = _LINE_MARKER.split(preprocessed)
    regions = [
        (file, text) for file, text in zip(parts[::2], parts[1::2], strict=True) if name in text or "kp_" in file
    ]
    own = "".join(text for file, text in regions if file.startswith("kp_"))
    # A call also finds functions in the namespaces of its arguments.
    sees_namespaces = re.search(rf"\busing\s+namespace\s+(?:std|at|c10|torch)\b|\b{name}\s*[(<]|::\s*{name}\b", own)
    for file, text in regions:
        is_hidden = _IN_NAMESPACES.search(file) and not sees_namespaces
        if not file.startswith("kp_") and re.search(rf"^#define {name}\b" if is_hidden else rf"\b{name}\b", text, re.M):
            return True
    return False
