"""C++ or CUDA code does with a value what its type does not allow.

It compares a tensor with `nullptr`, indexes a number, gives a flat pointer two indices or a method, sizes an array on
the device at run time, or asks `data_ptr` for a type that PyTorch does not have, such as CUDA's own `half`.

```diff kernel.cu
 __global__ void fill(float* y, int columns) {
-    y[blockIdx.x][threadIdx.x] = 1;
+    y[blockIdx.x * columns + threadIdx.x] = 1;
 }
```
"""

import re
from collections.abc import Iterator

from kprobe.lint.program import Program
from kprobe.lint.rule import Violation, rule
from kprobe.source.cuda.tree import SCALARS, CudaFunction, Expr

_NOT_A_DTYPE = re.compile(r"(?:__)?(?:half|nv_bfloat16)2?|__nv_fp8\w+|(?:float|double|u?int)[234]|long long")
_IN_CPP = {"shape": "sizes()", "ndim": "dim()"}


@rule("error")
def check(program: Program) -> Iterator[Violation]:
    for extension in program.extensions:
        for function in extension.functions:
            if function.is_member or not function.unit.is_sound:
                continue
            for access in function.accesses:
                if problem := _CHECKS[access.kind](function, access):
                    yield problem._replace(span=function.unit.span(access))
            for array in function.variables if function.space in ("global", "device") else ():
                if array.sizes and (name := next(_varying(function, list(array.sizes)), None)):
                    message = f"the size of `{array.name}` depends on `{name}`, which is not a constant"
                    help = "use a constant, or `extern __shared__` memory that the launch sizes"
                    yield Violation(function.unit.span(array), message, help)


def _index(function: CudaFunction, access: Expr) -> Violation | None:
    base, index = access.operands
    if variable := base.variable:
        is_number = index.kind == "number" or (index.variable is not None and index.variable.is_scalar)
        if is_number and variable.is_scalar and variable in function.variables:
            return Violation(None, f"`{variable.name}` is a number, which cannot be indexed")
    elif base.kind == "index" and (variable := base.operands[0].variable):
        is_flat = variable.pointers == 1 and not variable.is_array and variable.type in SCALARS
        if is_flat and variable in function.variables:
            return Violation(None, f"`{variable.name}` is a flat pointer, which takes one index", "compute the offset")
    return None


def _member(function: CudaFunction, access: Expr) -> Violation | None:
    if access.template and access.text == "data_ptr" and _NOT_A_DTYPE.fullmatch(access.template):
        is_emitted = not function.is_template and not {"static", "inline"} & {*function.qualifiers}
        if access.template not in function.unit.declared:
            message = f"PyTorch has no `data_ptr<{access.template}>`, so the extension fails to load"
            return Violation(None, message, f"write `static_cast<{access.template}*>(x.data_ptr())`", is_emitted)
    variable = access.operands[0].variable
    if variable is None:
        return None
    if variable.is_tensor and access.text in _IN_CPP:
        return Violation(None, f"a tensor has no `{access.text}` in C++", f"use `{_IN_CPP[access.text]}`")
    if variable.type in SCALARS and variable in function.variables:
        what = "a raw pointer" if variable.is_pointer else "a number"
        return Violation(None, f"`{variable.name}` is {what}, which has no `{access.text}`")
    return None


def _null_test(function: CudaFunction, access: Expr) -> Violation | None:
    variable = access.operands[0].variable
    if variable and variable.is_tensor and function.unit.text(access.operands[1]) == "nullptr":
        return Violation(None, f"the tensor `{variable.name}` cannot be compared with `nullptr`", "use `.defined()`")
    return None


_CHECKS = {"index": _index, "member": _member, "binary": _null_test}


def _varying(function: CudaFunction, pending: list[Expr]) -> Iterator[str]:
    """The names in these sizes whose values are known only at run time."""
    seen = set()
    for part in pending:
        variable = part.variable
        if part.kind == "member" and part.operands[0].text in ("blockDim", "gridDim", "threadIdx", "blockIdx"):
            yield function.unit.text(part)
        elif part.kind in ("binary", "cast"):
            pending += part.operands
        elif variable and variable.is_scalar and variable not in seen and variable in function.variables:
            seen.add(variable)
            if {"const", "constexpr"} & {*variable.qualifiers} and not variable.is_parameter:
                pending += variable.values
            elif variable in function.parameters or not variable.is_parameter:
                yield variable.name
