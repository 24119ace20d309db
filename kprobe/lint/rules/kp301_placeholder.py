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
from kprobe.lint.rule import Problem, rule
from kprobe.source.cuda.macros import STRING

_ELLIPSIS = re.compile(STRING + r"|(?:\A|[;{}])\s*(\.\.\.)")


@rule("error")
def check(program: Program) -> Iterator[Problem]:
    for unit in program.units:
        if unit.has_syntax_errors:
            for found in _ELLIPSIS.finditer(unit.source.text):
                if found[1]:
                    yield Problem(unit.source.span(*found.span(1)), "`...` stands where code should be")
    for build in program.trace.builds:
        extension = build.extension
        for name in ("cpp_sources", "cuda_sources"):
            if build.arguments.get(name) is Ellipsis:
                yield Problem(build.site.span, f"`{name}` is `...`")
        if (
            extension.is_sound
            and extension.listed
            and not any(
                unit.source.text.strip() for unit in extension.units if unit.is_cuda or len(extension.units) == 1
            )
        ):
            written = extension.units[-1].written if extension.units else None
            if written and (remark := re.search(r"/[/*].*", written.text)) and not extension.functions:
                yield Problem(written.span(*remark.span()), "this source holds no code, only remarks")
