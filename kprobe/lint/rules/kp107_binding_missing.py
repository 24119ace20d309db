"""A function that Python is to call is not declared or not defined.

`load_inline` compiles `cpp_sources` and `cuda_sources` apart, and binds `functions` in the first. So each of them needs
a declaration in `cpp_sources` and a definition in either. `--fix` adds a missing declaration.

```diff candidate.py
 CUDA = "torch::Tensor run(torch::Tensor x) { return x; }"
-ext = load_inline("ext", "", CUDA, functions=["run"])
+ext = load_inline("ext", "torch::Tensor run(torch::Tensor x);", CUDA, functions=["run"])
```
"""

import re
from collections.abc import Iterator

from kprobe.lint.program import Program
from kprobe.lint.rule import Edit, Violation, rule
from kprobe.lint.wording import did_you_mean
from kprobe.source.cuda.extension import Binding
from kprobe.source.cuda.tree import CudaFunction
from kprobe.source.file import Span
from kprobe.source.python.values import Build, Text


@rule("error")
def check(program: Program) -> Iterator[Violation]:
    for build in program.trace.builds:
        extension = build.extension
        if not extension.is_sound:
            continue
        has_module = extension.listed is not None or extension.definitions("PYBIND11_MODULE")
        if not has_module and build.arguments.get("is_python_module", True) is True and not _has_own_init(build):
            help = (
                "pass `is_python_module=False`" if extension.registrars else "name its functions in `functions=[...]`"
            )
            yield Violation(build.site.span, "this extension defines no Python module, so importing it fails", help)
        for binding in extension.bindings:
            if binding.target and binding.registrar is None:
                yield from _listed(build, binding, binding.target)
        yield from _never_defined(build)


def _has_own_init(build: Build) -> bool:
    return any(re.search("PyInit_|PYBIND11_|NB_MODULE", unit.written.text) for unit in build.extension.units)


def _listed(build: Build, binding: Binding, name: str) -> Iterator[Violation]:
    extension = build.extension
    hosts = [unit for unit in extension.units if not unit.is_cuda]
    if not name.isidentifier() or any(name in unit.declared or name in unit.preprocessed.macros for unit in hosts):
        return
    if any(unit.opened_foreign or unit.has_own_headers for unit in hosts):
        return
    definitions = extension.definitions(name)
    if not definitions:
        known = (function.name for function in extension.functions)
        yield Violation(binding.span, f"no source defines `{name}`", did_you_mean(name, known))
    elif definitions[0].space != "host":
        yield Violation(
            binding.span, f"`{name}` is device code, which Python cannot call", "bind a wrapper that launches it"
        )
    else:
        declaration = _declaration(definitions[0])
        fix = _append(build, declaration) if len(definitions) == 1 and _is_portable(definitions[0]) else ()
        yield Violation(binding.span, f"`cpp_sources` does not declare `{name}`", f"add `{declaration}` to it", fix=fix)


def _never_defined(build: Build) -> Iterator[Violation]:
    extension = build.extension
    if build.arguments.get("extra_ldflags") and any(u.has_own_headers for u in extension.units):
        return
    for name in extension.needed_names:
        declared = extension.named(name)
        if declared and not extension.definitions(name) and "extern" not in declared[0].qualifiers:
            known = (function.name for function in extension.functions)
            yield Violation(
                declared[0].span, f"`{name}` is declared but no source defines it", did_you_mean(name, known)
            )


def _declaration(function: CudaFunction) -> str:
    return " ".join(function.unit.source.text[slice(*function.head)].split()) + ";"


def _is_portable(function: CudaFunction) -> bool:
    is_plain = not (function.is_template or function.namespace or function.qualifiers or function.is_doubtful)
    return is_plain and not {"'", '"', "\\", "{", "%"} & set(_declaration(function))


def _append(build: Build, declaration: str) -> tuple[Edit, ...]:
    """At the start of the string, where it is one plain literal."""
    source = build.arguments.get("cpp_sources")
    if not isinstance(source, Text) or not isinstance(source.origin, tuple):
        return ()
    span = source.origin[0].span(source.origin[1])
    opening = re.match(r"[rRuU]?('''|\"\"\"|'|\")", span.text)
    if opening is None or build.arguments.get("no_implicit_headers") or (len(opening[1]) == 1 and "#" in source):
        return ()
    at = span.start + opening.end()
    text = f"\n{declaration}" + "\n" * (not source.startswith("\n")) if len(opening[1]) == 3 else declaration
    return (Edit(Span(span.file, at, at), text),)
