"""`...` or a remark stands where code should be.

Models shorten long sources to an ellipsis, or to a comment that says what would go there.

```diff candidate.py
-CUDA = "// ... the kernel goes here"
+CUDA = "torch::Tensor run(torch::Tensor x) { return x; }"
 ext = load_inline("ext", CPP, CUDA, functions=["run"])
```
"""

import re
from collections.abc import Iterator

from kprobe.lint.program import Program
from kprobe.lint.rule import Violation, rule
from kprobe.source.cuda.macros import STRING
from kprobe.source.cuda.tree import Unit

_ELLIPSIS = re.compile(STRING + r"|(?:\A|[;{}=]|<<<)\s*(\.\.\.)")
# Without parameter packs, a body has no other use for an ellipsis than in `catch` and in a range of cases.
_ANY_ELLIPSIS = re.compile(STRING + r"|catch\s*\(\s*\.\.\.|case [^:;]*:|(\.\.\.)")
_PACK = re.compile(r"\b(?:typename|class|auto|int|size_t|bool)\s*&*\s*\.\.\.")
_EMPTY_LAUNCH = re.compile(r"<<<\s*[,>]")


@rule("error")
def check(program: Program) -> Iterator[Violation]:
    for unit in program.units:
        if unit.has_syntax_errors:
            yield from _gaps(unit)
    for build in program.trace.builds:
        extension = build.extension
        for name in ("cpp_sources", "cuda_sources"):
            if build.arguments.get(name) is Ellipsis:
                yield Violation(build.site.span, f"`{name}` is `...`")
        if (
            extension.is_sound
            and extension.listed
            and not any(
                unit.source.text.strip() for unit in extension.units if unit.is_cuda or len(extension.units) == 1
            )
        ):
            written = extension.units[-1].written if extension.units else None
            if written and (remark := re.search(r"/[/*].*", written.text)) and not extension.functions:
                yield Violation(written.span(*remark.span()), "this source holds no code, only remarks")


def _gaps(unit: Unit) -> Iterator[Violation]:
    text = unit.source.text
    is_variadic = _PACK.search(text) or any(f.is_variadic and not f.is_doubtful for f in unit.functions)
    for found in (_ELLIPSIS if is_variadic else _ANY_ELLIPSIS).finditer(text):
        if found[1]:
            yield Violation(unit.source.span(*found.span(1)), "`...` stands where code should be")
    for found in _EMPTY_LAUNCH.finditer(text):
        yield Violation(unit.source.span(found.start(), found.start() + 3), "this launch is given no grid")
