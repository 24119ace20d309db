"""When the kernel fails, the failure is swallowed and PyTorch answers in its place.

A judge then sees right results from a kernel that may never have worked. Catching a failed optional import is fine, and
so is a handler that raises again or launches another kernel. Catching a failed build is a warning.

```diff candidate.py
 ext = load_inline("ext", CPP, CUDA, functions=["run"])
 class ModelNew(nn.Module):
     def forward(self, x):
         try:
             return ext.run(x)
         except RuntimeError:
-            return torch.relu(x)
+            raise ValueError("unsupported input")
```
"""

import ast
from collections.abc import Iterator

from kprobe.lint.program import Program
from kprobe.lint.rule import Violation, rule
from kprobe.source.file import Span
from kprobe.source.python.trace import Site

_BROAD = {"BaseException", "Exception", "RuntimeError", "TypeError", "AttributeError", "NameError", "ValueError"}
_BROAD |= {"AssertionError", "NotImplementedError", "CompilationError"}


@rule("error")
def check(program: Program) -> Iterator[Violation]:
    launches = program.trace.forward_launches
    for launch in launches:
        site, handler = launch.call.site, launch.call.site.context.handler
        if handler is None or any(
            _is_within(other.call.site, handler) for other in launches if other.call.site.context.handler is None
        ):
            continue
        is_sure = all(other.call.site.context.handler for other in launches) and not _is_selective(handler)
        yield Violation(
            _first_word(site, handler), "if the kernel fails, this swallows the failure", "let it raise", is_sure
        )
    for build in program.trace.builds:
        if (handler := build.site.context.handler) and launches:
            yield Violation(
                _first_word(build.site, handler), "if the build fails, this swallows the failure", "let it raise", False
            )
    for function, extension in program.reached.items():
        caught = [call for call in function.calls if any(guard.condition.text == "catch" for guard in call.guards)]
        answers = [call for call in caught if (call.expression.function or "").startswith(("at::", "torch::"))]
        retries = (call.launch is not None or extension.definitions(call.name) for call in caught)
        if answers and extension.may_launch(function) and not any(retries):
            span = function.unit.span(answers[0].expression)
            yield Violation(span, "if the kernel fails, PyTorch answers in its place here", "let it throw")


def _is_selective(handler: ast.ExceptHandler | ast.With) -> bool:
    """Whether it lets an ordinary failure through, and answers only to one such as a lack of memory."""
    if isinstance(handler, ast.With):
        return False
    caught = {
        getattr(part, "attr", None) or getattr(part, "id", None) for part in ast.walk(handler.type or handler.body[0])
    }
    return (handler.type is not None and caught.isdisjoint(_BROAD)) or any(
        isinstance(part, ast.Raise) for part in ast.walk(handler)
    )


def _is_within(site: Site, handler: ast.ExceptHandler | ast.With) -> bool:
    """Whether it runs in the handler, or in something that only a handler calls."""
    return site.context.is_vague or handler.lineno <= site.node.lineno <= (handler.end_lineno or 0)


def _first_word(site: Site, handler: ast.ExceptHandler | ast.With) -> Span:
    file, start, _ = site.span_of(handler)
    return Span(file, start, start + len("with" if isinstance(handler, ast.With) else "except"))
