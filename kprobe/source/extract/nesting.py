"""The ways in which a flat run of statements can nest and still make sense.

Beyond the grammar, sense means: no statement is unreachable; a function that returns a value does so on every path;
methods sit directly in a class, and nothing else follows them there; a function's parameters are used only inside it.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from kprobe.source.extract.statements import Statement

_FOLLOWS = {
    "elif": ("if",),
    "else": ("if", "loop", "except"),
    "except": ("try", "except"),
    "finally": ("try", "except", "else"),
}
_KINDS = {"elif": "if", "for": "loop", "while": "loop"}
_METHOD = re.compile(r"(?:async\s+)?def\s+\w+\s*\(\s*(?:self|cls|ctx)\b")
_NAME = re.compile(r"(?<![\w.])[A-Za-z_]\w*")
_MOST_STEPS = 30_000


class TooTangledError(Exception):
    """The search has used up its steps."""


class OpenBlock(NamedTuple):
    """An open block."""

    kind: str
    owner: int = -1
    """For a function, its `def`."""
    ended: bool = False
    """Whether control cannot reach the block's next statement."""
    earlier_ended: bool = True
    """The same, for all of the earlier branches of its statement."""
    marked: bool = False
    """A function has returned a value; a class has a method."""
    sealed: bool = False
    """Its body shared the header's line."""


Stack = tuple[OpenBlock, ...]
MODULE: Stack = (OpenBlock("module"),)


class _Facts(NamedTuple):
    keyword: str
    kind: str
    opens: bool
    is_compound: bool
    ending: str
    is_method: bool
    is_definition: bool
    inside: int | None
    """The `def` that it must be within."""
    is_indented: bool | None


class Nesting:
    def __init__(self, statements: list[Statement], *, sensible: bool) -> None:
        self._sensible = sensible
        self._facts = list(_facts(statements, sensible))
        self._viable: dict[tuple[int, Stack], bool] = {}
        self._steps = 0

    def readings(self, index: int, stack: Stack) -> list[tuple[int, Stack]]:
        """Each depth that the statement can have in some complete reading, shallowest first, with what is then open."""
        found = [(depth, after) for depth, after in self._moves(index, stack) if self._completes(index + 1, after)]
        facts = self._facts[index]
        # A definition or an import that nothing ties to a block stands on its own.
        stands_alone = facts.is_definition or facts.keyword in ("import", "from", "__main__")
        return found[:1] if self._sensible and stands_alone and found and found[0][0] == 0 else found

    def _completes(self, index: int, stack: Stack) -> bool:
        path: list[tuple[tuple[int, Stack], Iterator[tuple[int, Stack]]]] = []
        state: tuple[int, Stack] | None = (index, stack)
        while state or path:
            if state:
                self._steps += 1
                if self._steps > _MOST_STEPS:
                    raise TooTangledError
                known = self._can_end(state[1]) if state[0] == len(self._facts) else self._viable.get(state)
                if known:
                    self._viable.update((earlier, True) for earlier, _ in path)
                    return True
                if known is None:
                    path.append((state, self._moves(*state)))
            state = None
            if path and (move := next(path[-1][1], None)):
                state = (path[-1][0][0] + 1, move[1])
            elif path:
                self._viable[path.pop()[0]] = False
        return False

    def _can_end(self, stack: Stack) -> bool:
        return not self._facts[-1].opens and self._close(stack, 1) is not None

    def _moves(self, index: int, stack: Stack) -> Iterator[tuple[int, Stack]]:
        facts, previous = self._facts[index], self._facts[index - 1] if index else None
        deepest = len(stack) - 1
        if previous and (previous.opens or previous.keyword == "@"):
            depths = range(deepest, deepest + 1)
        else:
            depths = range(deepest + (not stack[-1].sealed))
        for depth in depths:
            if facts.is_indented in (None, depth > 0) and (after := self._place(index, stack, depth)):
                yield depth, after

    def _place(self, index: int, stack: Stack, depth: int) -> Stack | None:
        facts = self._facts[index]
        earlier_ended = True
        if facts.keyword in _FOLLOWS:
            branch = self._close(stack, depth + 2) if len(stack) > depth + 1 else None
            if not branch or branch[-1].kind not in _FOLLOWS[facts.keyword]:
                return None
            around: Stack | None = branch[:-1]
            last = branch[-1]
            earlier_ended = last.ended and last.earlier_ended and last.kind != "loop"
        else:
            around = self._close(stack, depth + 1)
        if not around or not self._fits(facts, around):
            return None
        if facts.is_method:
            around = (*around[:-1], around[-1]._replace(marked=True))
        if facts.is_compound:
            owner = index if facts.kind == "def" else -1
            around = (*around, OpenBlock(facts.kind, owner, earlier_ended=earlier_ended, sealed=not facts.opens))
        return _after_ending(around, facts.ending) if facts.ending else around

    def _fits(self, facts: _Facts, around: Stack) -> bool:
        top = around[-1]
        scope = max(depth for depth, frame in enumerate(around) if frame.kind in ("module", "class", "def"))
        if (top.kind == "match") != (facts.kind == "case"):
            return False
        if facts.ending in ("break", "continue") and facts.kind != "loop":
            if not any(frame.kind in ("loop", "forever") for frame in around[scope:]):
                return False
        elif facts.ending.startswith("return") and facts.kind != "def" and around[scope].kind != "def":
            return False
        if facts.inside is not None and all(frame.owner != facts.inside for frame in around):
            return False
        if not self._sensible:
            return True
        if facts.is_method:
            return top.kind == "class"
        return not top.ended and not (top.kind == "class" and (top.marked or facts.kind not in ("", "class", "def")))

    def _close(self, stack: Stack, length: int) -> Stack | None:
        """None where a block cannot end here."""
        while len(stack) > length:
            *rest, parent, frame = stack
            if frame.kind == "try" or (self._sensible and frame.kind == "def" and frame.marked and not frame.ended):
                return None
            if frame.kind in ("forever", "finally", "match"):  # the function may be over, or may not
                stack = tuple(f._replace(marked=False) if f.kind == "def" else f for f in (*rest, parent))
            elif frame.kind in ("else", "except", "with") and frame.ended and frame.earlier_ended:
                stack = (*rest, parent._replace(ended=True))
            else:
                stack = (*rest, parent)
        return stack


def _after_ending(stack: Stack, ending: str) -> Stack:
    frames = [*stack[:-1], stack[-1]._replace(ended=True)]
    if ending == "return value":
        function = max(depth for depth, frame in enumerate(frames) if frame.kind == "def")
        frames[function] = frames[function]._replace(marked=True)
    return tuple(frames)


def _facts(statements: list[Statement], sensible: bool) -> Iterator[_Facts]:
    has_hints = any(statement.indent for statement in statements)
    inside = _enclosing_functions(statements) if sensible else {}
    for index, statement in enumerate(statements):
        keyword = "__main__" if re.match(r"if\s+__name__\b", statement.code) else statement.keyword
        kind = _KINDS.get(statement.keyword, statement.keyword) if statement.is_compound else ""
        yield _Facts(
            keyword,
            "forever" if re.match(r"while\s+(True|1)\s*:", statement.code) else kind,
            statement.opens,
            statement.is_compound,
            statement.ending,
            _is_method(statements, index),
            keyword in ("def", "class", "@"),
            inside.get(index),
            bool(statement.indent) if has_hints else None,
        )


def _is_method(statements: list[Statement], index: int) -> bool:
    """A decorator counts as what it decorates."""
    start = end = index
    while end < len(statements) - 1 and statements[end].keyword == "@":
        end += 1
    while start and statements[start - 1].keyword == "@":
        start -= 1
    decorators = [statement.code for statement in statements[start:end]]
    return bool(_METHOD.match(statements[end].code)) or "@staticmethod" in decorators


def _enclosing_functions(statements: list[Statement]) -> dict[int, int]:
    """Up to the next `def`, a function reaches at least as far as the uses of its parameters."""
    inside: dict[int, int] = {}
    function, reached, parameters = -1, 0, set[str]()
    for index, statement in enumerate(statements):
        if statement.keyword in ("def", "class", "@"):
            function, reached = index, index + 1
            parameters = set(
                re.findall(r"[(,]\s*\**(\w+)\s*(?=[,:=)])", statement.code) if statement.keyword == "def" else ()
            )
            continue
        targets, assigns, value = re.sub(r"(?<=[(,])\s*\w+\s*=(?!=)", "", statement.code).partition(" = ")
        rebinds = bool(assigns) and bool(re.fullmatch(r"[\w\s,]+", targets))
        if parameters & set(_NAME.findall(value if rebinds else targets + " " + value)):
            inside |= dict.fromkeys(range(reached, index + 1), function)
            reached = index + 1
        elif rebinds:
            parameters -= set(_NAME.findall(targets))  # from here on, it may be a global of the same name
    return inside
