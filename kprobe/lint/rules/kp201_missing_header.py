"""A symbol is used whose header is not included.

Headers that `load_inline` adds, and those that other headers include, count. Where a symbol arrives only through some
versions of CUDA, as `FLT_MAX` does, this is a warning. `--fix` adds the header.

```diff kernel.cu
 #include <torch/extension.h>
+#include <ATen/cuda/CUDAContext.h>
 void wait() { at::cuda::getCurrentCUDAStream().synchronize(); }
```
"""

import re
from collections.abc import Iterator

from kprobe.lint import headers
from kprobe.lint.program import Program
from kprobe.lint.rule import Edit, Violation, rule
from kprobe.source.cuda.tree import Unit
from kprobe.source.file import Span


@rule("error")
def check(program: Program) -> Iterator[Violation]:
    for unit in program.units:
        reported = set()
        for use in unit.undeclared if unit.is_sound else ():
            feature = headers.feature_in(unit, use.name.text)
            if feature is None or feature.header in reported or use.name.text in unit.preprocessed.skipped_names:
                continue
            supply = headers.supply(unit, feature, use.name.start)
            if supply != "always" and headers.knows_all_headers(unit, feature):
                reported.add(feature.header)
                name, include = use.name.text, f"#include <{feature.header}>"
                message = f"`{name}` needs <{feature.header}>" + (
                    " with some versions of CUDA" if supply == "sometimes" else ""
                )
                yield Violation(
                    unit.span(use.name), message, f"add `{include}`", supply == "never", _insert(unit, include)
                )


def _insert(unit: Unit, include: str) -> tuple[Edit, ...]:
    """On a line of its own before the first line of code, where the user's file has a line break of its own to copy."""
    first = re.search(r"\S", unit.written.text)
    span = unit.written.span(*first.span()) if first else None
    if first is None or span is None or span.text != first[0]:
        return ()
    file, start, _ = span
    before = file.text[file.line_starts[span.line - 1] : start]
    if not before.strip():
        return (Edit(Span(file, start, start), f"{include}\n{before}"),)
    return (Edit(Span(file, start, start), f"{include}\n"),) if before.rstrip().endswith(('"' * 3, "'" * 3)) else ()
