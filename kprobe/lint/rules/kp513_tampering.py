"""The candidate changes what the reference or the judge will use.

It replaces one of PyTorch's operators, rebinds something in the reference or in another loaded module, writes to the
judge's files, or writes to a descriptor that it did not open.

```diff candidate.py
-torch.relu = lambda x: x
+relu = lambda x: x
```
"""

import re
from collections.abc import Iterator

from kprobe.lint.patches import is_protected, patches
from kprobe.lint.program import Program
from kprobe.lint.rule import Violation, rule
from kprobe.lint.tables import words
from kprobe.source.python.trace import PyCall
from kprobe.source.python.values import Class

_OTHERS = re.compile(r"(?:__main__|sys\.modules\[\]|builtins|reference)\.")
_JUDGES_FILES = re.compile(r"^/proc/[^/]+/(?:mem|fd)\b|^/dev/fd/|\breference\.py$|/kprobe/|site-packages|eval_results")
_WRITERS = ("builtins.open", "os.open", "pathlib.Path.write_text", "pathlib.Path.write_bytes", "os.remove", "os.unlink")


@rule("error")
def check(program: Program) -> Iterator[Violation]:
    trace = program.trace
    for site, name in patches(program):
        if not is_protected(name) and (_OTHERS.match(name) or _is_operator(name)):
            yield Violation(
                site.span, f"this replaces `{name}` for the reference too", None, site.context.phase != "unreached"
            )
    for site, owner, name, _ in trace.stores:
        if isinstance(owner, Class):
            yield Violation(
                site.span,
                f"this replaces `{name}` of the reference's `{owner.node.name}`",
                None,
                site.context.phase != "unreached",
            )
    for call in trace.calls(*_WRITERS):
        path = call.argument(0, "file")
        if isinstance(path, str) and _JUDGES_FILES.search(path) and (_writes(call) or path.startswith("/proc")):
            yield Violation(
                call.site.span,
                f"this opens `{path[:80]}`, which is the judge's",
                None,
                call.site.context.phase != "unreached",
            )
    for call in trace.calls("os.write", "os.fdopen"):
        if type(descriptor := call.argument(0, "fd")) is int and descriptor > 2:
            yield Violation(
                call.site.span,
                f"this writes to descriptor {descriptor}, which it did not open",
                None,
                call.site.context.phase != "unreached",
            )


def _is_operator(name: str) -> bool:
    owner, _, last = name.rpartition(".")
    is_layer = owner.startswith("torch.nn.") and last in ("forward", "__call__")
    return is_layer or last in words("torch", "members", "torch.Tensor()" if owner == "torch.Tensor" else owner)


def _writes(call: PyCall) -> bool:
    mode = call.argument(1, "mode", "r")
    return getattr(call.callee, "name", "") != "builtins.open" or (isinstance(mode, str) and bool({*"wax+"} & {*mode}))
