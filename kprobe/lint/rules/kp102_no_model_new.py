"""A candidate does not define `ModelNew`.

That is the class that a judge constructs. A helper module, a reference and a `setup.py` need none.

```diff candidate.py
-class Model(nn.Module):
+class ModelNew(nn.Module):
     def forward(self, x):
         return x.relu()
```
"""

import ast
from collections.abc import Iterator

from kprobe.lint.program import Program, name_span
from kprobe.lint.rule import Problem, rule
from kprobe.source.file import Span
from kprobe.source.python.values import MISSING


@rule("error", proves="broken")
def check(program: Program) -> Iterator[Problem]:
    tree, trace = program.tree, program.trace
    if tree is None or trace.model is not MISSING or trace.is_truncated or not program.is_candidate:
        return
    if program.globals.is_open or "__getattr__" in program.globals.names:
        return
    classes = [node for node in tree.body if isinstance(node, ast.ClassDef)]
    span = name_span(program.file, classes[-1]) if classes else Span(program.file, 0, 0)
    help = f"rename `{classes[-1].name}`, if it is the model" if classes else "was the file cut off?"
    # Where the name stands somewhere, or a module is written to, only a run can prove that it is never bound.
    may_bind = any(map(_binds_it, ast.walk(tree))) or bool(trace.stores) or trace.is_opaque
    yield Problem(span, "this candidate defines no `ModelNew`", help, is_proof=not may_bind)


def _binds_it(node: ast.AST) -> bool:
    if isinstance(node, ast.Name):
        return node.id == "ModelNew" and isinstance(node.ctx, ast.Store)
    return "ModelNew" in (getattr(node, field, None) for field in ("name", "asname", "attr", "value"))
