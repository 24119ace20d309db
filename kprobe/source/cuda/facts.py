"""What an expression is worth, what it depends on, and which memory it names."""

import operator
import re
from collections.abc import Callable, Iterator, Mapping

from kprobe.source.cuda.tree import CudaFunction, Expr, Guards, Store, Variable

Number = int | float
_OPERATORS: dict[str, Callable[[Number, Number], Number]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": lambda a, b: a // b if isinstance(a, int) and isinstance(b, int) else a / b,
    "<<": lambda a, b: int(a) << min(int(b), 64),
    "<": operator.lt,
    ">": operator.gt,
    "<=": operator.le,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
_MAX_HOPS = 8
_SAME_MEMORY = re.compile(
    r"(?:const_|mutable_)?data(?:_ptr)?|(?:packed_)?accessor\d*|contiguous|view(?:_as)?|reshape|flatten|(?:un)?squeeze"
    r"|to|cuda|detach|t|transpose|permute|expand(?:_as)?|select|slice|narrow|value|get|at|find|begin|end|\w+_"
)
METADATA = frozenset(
    {"size", "sizes", "numel", "dim", "stride", "strides", "options", "device", "dtype", "scalar_type", "type"}
    | {"is_cuda", "is_contiguous", "defined", "has_value", "get_device", "element_size", "ndimension"}
)


def literal(text: str) -> Number | None:
    text = {"true": "1", "false": "0"}.get(text, text).replace("'", "").lower()
    try:
        if re.fullmatch(r"[-+]?(?:0x[\da-f]+|0b[01]+|\d+)[ul]*", text):
            digits = text.rstrip("ul")
            return int(digits, 8 if re.fullmatch(r"0\d+", digits) else 0)
        return float(text.rstrip("fl"))
    except ValueError:
        return None


def definition(expression: Expr) -> Expr:
    """What it stands for, looking through casts and through variables that are set once."""
    for _ in range(_MAX_HOPS):
        variable = expression.variable
        if expression.kind == "cast":
            expression = expression.operands[0]
        elif variable and len(variable.values) == 1 and not variable.changes and not variable.is_parameter:
            expression = variable.values[0]
        else:
            break
    return expression


def constant(expression: Expr, hops: int = _MAX_HOPS) -> Number | None:
    expression = definition(expression)
    if expression.kind == "number":
        return literal(expression.text)
    if hops == 0 or expression.kind not in ("binary", "unary"):
        return None
    if expression.text in ("&&", "||"):
        deciding = expression.text == "||"
        sides = [constant(operand, hops - 1) for operand in expression.operands]
        is_decided = any(side is not None and bool(side) == deciding for side in sides)
        return deciding if is_decided else None if None in sides else not deciding
    values = []
    for operand in expression.operands:
        if (value := constant(operand, hops - 1)) is None:
            return None
        values.append(value)
    if expression.kind == "unary":
        return {"-": -values[0], "!": not values[0]}.get(expression.text)
    try:
        return _OPERATORS[expression.text](*values)
    except (KeyError, ArithmeticError, ValueError):
        return None


def is_dead(guards: Guards) -> bool:
    """Whether one of the conditions can never be as it must."""
    return any(not g.is_loop and (v := constant(g.condition)) is not None and bool(v) != g.holds for g in guards)


def influences(expression: Expr) -> Iterator[Expr]:
    """It, its parts, and all that is ever assigned to a variable among them, transitively."""
    pending, seen = [expression], set()
    while pending:
        part = pending.pop()
        yield part
        pending += part.operands
        if part.variable and part.variable not in seen:
            seen.add(part.variable)
            pending += part.variable.values


def mentions(expression: Expr, name: str) -> bool:
    return any(part.kind == "name" and part.text == name for part in influences(expression))


def owners(expression: Expr) -> set[Variable]:
    """The pointers and tensors whose memory this pointer, tensor or element may lie in."""
    found: set[Variable] = set()
    pending = [expression]
    while pending:
        part = pending.pop()
        variable = part.variable
        if variable:
            if variable not in found and variable.type and (not variable.is_scalar or variable.is_reference):
                found.add(variable)
                pending += variable.values
        elif part.method:
            pending += [part.receiver] if _SAME_MEMORY.fullmatch(part.method) else []
        elif part.kind == "call":
            pending += [] if re.match(r"(?:torch|at)::", part.function or "") else part.operands
        else:
            pending += part.operands[:1] if part.kind == "index" else part.operands
    return found


def is_blank(tensor: Variable) -> bool:
    """Whether it comes from `torch::empty`, and from nowhere else."""
    made = tensor.values[0].function if len(tensor.values) == 1 and not tensor.is_parameter else None
    return made in ("torch::empty", "at::empty", "torch::empty_like", "at::empty_like")


def is_memory(target: Expr) -> bool:
    """Whether assigning to it writes through a pointer or a reference, and not to a variable of the function's own."""
    while target.kind == "member":
        target = target.operands[0]
    return target.kind != "name" or bool(target.variable and target.variable.is_reference)


def output_stores(kernel: CudaFunction) -> list[Store]:
    """Its assignments to memory that the caller handed in."""
    stores = [store for store in kernel.stores if is_memory(store.target)]
    return [store for store in stores if any(owner.is_parameter for owner in owners(store.target))]


def shape_of(expression: Expr, renamed: Mapping[Variable, Variable]) -> str:
    """A text that is equal for expressions that are equal up to the order of commuting operands."""
    if expression.variable:
        return renamed.get(expression.variable, expression.variable).name
    operands = [shape_of(operand, renamed) for operand in expression.operands]
    if expression.kind == "binary" and expression.text in ("+", "*", "==", "!=", "&&", "||", "&", "|", "^"):
        nested = f"{expression.text}("
        parts = [
            part
            for text in operands
            for part in (_split(text[len(nested) : -1]) if text.startswith(nested) else [text])
        ]
        operands = sorted(parts)
    elif re.fullmatch(r"(?:std::)?(?:f?m(?:ax|in)f?|__h(?:add|mul)2?|hypotf?)", expression.function or ""):
        operands = sorted(operands)
    return f"{expression.text}({','.join(operands)})"


def _split(text: str) -> list[str]:
    parts, depth, start = [], 0, 0
    for index, character in enumerate(text):
        depth += (character == "(") - (character == ")")
        if character == "," and depth == 0:
            parts.append(text[start:index])
            start = index + 1
    return [*parts, text[start:]]
