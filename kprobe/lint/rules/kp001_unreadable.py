"""The file is not text that can be read.

It cannot be opened, is larger than 2,000,000 bytes, holds null bytes, or is neither UTF-8 nor what it declares.
Byte-order marks, UTF-16, coding lines and every line ending are read as usual.

```diff candidate.py
-# coding: utf-9
+# coding: utf-8
 import torch
```
"""

from collections.abc import Iterator

from kprobe.lint.program import Program
from kprobe.lint.rule import Violation, rule
from kprobe.source.file import File, Span


@rule("error", proves="broken")
def check(program: Program) -> Iterator[Violation]:
    if error := program.unreadable:
        end = len(error.readable)
        span = Span(File(program.file.path, error.readable), end, end)
        yield Violation(span, f"this file cannot be read: {str(error).rstrip('.')}")
