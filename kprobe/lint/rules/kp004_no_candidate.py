"""A reply or a transcript holds no candidate, or not plainly one.

Where its indentation was lost and has several readings, this is a warning, and only its CUDA is checked. What was
chosen or changed in taking the code out is shown as a note.

````diff reply.md
 Here is the kernel.
-I cannot write that.
+```python
+class ModelNew(nn.Module):
+    def forward(self, x):
+        return x.relu()
+```
````
"""

from collections.abc import Iterator

from kprobe.lint.program import Program
from kprobe.lint.rule import Violation, rule


@rule("error")
def check(program: Program) -> Iterator[Violation]:
    """`kprobe.lint.transcripts` reports it, as there is no program then."""
    return iter(())
