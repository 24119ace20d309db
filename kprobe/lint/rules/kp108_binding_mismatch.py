"""A bound function is declared otherwise than it is defined.

Both sources compile, and the import then fails on an undefined symbol. `torch::Tensor` and `const torch::Tensor&` are
different parameters, as are `int` and `int64_t`.

```diff candidate.py
 CUDA = "torch::Tensor run(torch::Tensor x, int64_t dim) { return x; }"
-CPP = "torch::Tensor run(torch::Tensor x, int dim);"
+CPP = "at::Tensor run(const at::Tensor input, long);"
 ext = load_inline("ext", CPP, CUDA, functions=["run"])
```
"""

import re
from collections.abc import Iterator

from kprobe.lint.program import Program
from kprobe.lint.rule import Violation, rule
from kprobe.lint.wording import count
from kprobe.source.cuda.tree import SCALARS, CudaFunction, Variable

_SYNONYMS = {
    "int64_t": "long",
    "long int": "long",
    "int32_t": "int",
    "size_t": "unsigned long",
    "unsigned": "unsigned int",
}
_SYNONYMS |= {"uint64_t": "unsigned long", "uint32_t": "unsigned int", "IntArrayRef": "ArrayRef<long>"}
_UNDERSTOOD = SCALARS | {"Tensor", "void", "string", "vector", "optional", "ArrayRef", "tuple"}


@rule("error")
def check(program: Program) -> Iterator[Violation]:
    for extension in program.extensions:
        for name in extension.needed_names if extension.is_sound else ():
            definitions = extension.definitions(name)
            if len(definitions) != 1 or definitions[0].is_template or definitions[0].is_member:
                continue
            declared = [f for f in extension.named(name) if f.unit is not definitions[0].unit and not f.is_doubtful]
            differences = [_difference(declaration, definitions[0]) for declaration in declared]
            if differences and all(differences):
                yield Violation(declared[0].span, f"`{name}` is {differences[0]}", "make the two agree")


def _difference(declared: CudaFunction, defined: CudaFunction) -> str | None:
    if defined.space != "host" and defined.space != declared.space:
        return "declared as a host function but defined as device code" if defined.space != "both" else None
    if "static" in defined.qualifiers:
        return "defined `static`, so the other source cannot link to it"
    if len(declared.parameters) != len(defined.parameters):
        return (
            f"declared with {count(len(declared.parameters), 'parameter')} but defined with {len(defined.parameters)}"
        )
    for ours, theirs in zip(declared.parameters, defined.parameters, strict=True):
        first, second = _spelled(ours), _spelled(theirs)
        if first and second and first != second:
            return f"declared with `{first}` but defined with `{second}` for `{theirs.name or ours.name}`"
    first, second = _canonical(declared.result), _canonical(defined.result)
    return (
        f"declared to return `{first}` but defined to return `{second}`"
        if first and second and first != second
        else None
    )


def _canonical(type_name: str) -> str | None:
    """None for a type that may have other names."""
    bare = re.sub(r"\b(?:torch|at|c10|std)::|(?<=[<,]) | (?=[>,])", "", type_name)
    bare = re.sub(r"\w+(?: \w+)*", lambda word: _SYNONYMS.get(word[0], word[0]), bare)
    return bare if bare and set(re.findall(r"\w+(?: \w+)*", bare)) <= _UNDERSTOOD else None


def _spelled(parameter: Variable) -> str | None:
    type_name = _canonical(parameter.type)
    indirection = "*" * (parameter.pointers + parameter.is_array) + "&" * parameter.is_reference
    return type_name and "const " * bool(indirection and "const" in parameter.qualifiers) + type_name + indirection
