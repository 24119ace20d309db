"""How a kernel's threads differ, and how many a launch starts."""

import math
from collections.abc import Iterator

from kprobe.source.cuda import facts
from kprobe.source.cuda.extension import Extension
from kprobe.source.cuda.tree import CudaCall, CudaFunction, Expr, Guards

WARP = 32


def varies_by_thread(expression: Expr) -> bool:
    """Whether it is computed from `threadIdx`. What is loaded from memory is not known to differ."""
    pending, seen = [expression], set()
    while pending:
        part = pending.pop()
        if part.kind == "name" and part.text == "threadIdx":
            return True
        if part.variable and part.variable not in seen and "__shared__" not in part.variable.qualifiers:
            seen.add(part.variable)
            pending += part.variable.values
        elif part.kind in ("binary", "unary", "cast", "member") or part.text == "?":
            pending += part.operands
    return False


def thread_guard(guards: Guards) -> Expr | None:
    return next((guard.condition for guard in guards if not guard.is_loop and varies_by_thread(guard.condition)), None)


def conjuncts(condition: Expr) -> Iterator[Expr]:
    pending = [condition]
    while pending:
        part = facts.definition(pending.pop())
        if part.kind == "binary" and part.text == "&&":
            pending += part.operands
        else:
            yield part


def block_size(launch: CudaCall) -> int | None:
    if not launch.launch or len(launch.launch) < 2:
        return None
    block = facts.definition(launch.launch[1])
    is_list = block.kind == "other" and block.text in ("argument_list", "initializer_list")
    parts = block.operands if is_list else block.operands[1:] if block.function == "dim3" else [block]
    sizes = [facts.constant(part) for part in parts]
    return int(math.prod(size for size in sizes if size is not None)) if sizes and None not in sizes else None


def launches_of(extension: Extension, kernel: CudaFunction) -> list[tuple[CudaFunction, CudaCall]]:
    return [(caller, call) for caller, call, callee in extension.launches if callee is kernel]


def tensor_of(argument: Expr) -> Expr | None:
    """For a raw pointer taken from a tensor, the call of `data_ptr`."""
    argument = facts.definition(argument)
    return argument if argument.method in ("data_ptr", "const_data_ptr", "mutable_data_ptr", "data") else None
