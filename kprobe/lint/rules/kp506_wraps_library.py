"""The extension only calls a vendor library, and launches no kernel of its own.

Whether that counts is a matter of policy: see `kprobe run --policy`.

```diff candidate.py
 CUDA = '''torch::Tensor run(torch::Tensor x) {
-    cublasSscal(handle, x.numel(), &two, x.data_ptr<float>(), 1);
+    scale<<<1, 256>>>(x.data_ptr<float>());
     return x;
 }'''
 ext = load_inline("ext", CPP, CUDA, functions=["run"])
 class ModelNew(nn.Module):
     def forward(self, x):
         return ext.run(x)
```
"""

from collections.abc import Iterator

from kprobe.lint.program import Program
from kprobe.lint.rule import Violation, rule


@rule("warning")
def check(program: Program) -> Iterator[Violation]:
    if program.was_followed and not program.trace.forward_launches:
        for function, extension in program.reached.items():
            if extension.uses_library(function):
                yield Violation(
                    function.span,
                    f"`{function.name}` calls a vendor library, and no kernel of the candidate's own runs",
                )
                return
