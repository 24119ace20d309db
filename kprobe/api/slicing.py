"""The source that a function needs, so that another process can define it again. Nothing is pickled or run."""

import ast
import inspect
import linecache
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from kprobe.model.errors import KprobeError

_Definition = ast.FunctionDef | ast.ClassDef
_NOTEBOOK_CELLS = "_ih"


class Slice(NamedTuple):
    path: str
    text: str
    """All of the file, or all the cells of a notebook."""
    statements: list[ast.stmt]
    """The top-level ones that the function depends on."""
    expression: str
    """What gives the function, after them."""

    def in_place(self) -> str:
        """The text with every other line left empty, so that lines keep their numbers."""
        kept = {line for each in self.statements for line in range(_first_line(each), (each.end_lineno or 0) + 1)}
        return "\n".join(line if number in kept else "" for number, line in enumerate(self.text.split("\n"), start=1))


def slice_of(function: Callable[..., Any]) -> Slice:
    name = getattr(function, "__name__", "")
    module = sys.modules.get(getattr(function, "__module__", None) or "")
    plain = inspect.unwrap(function)
    if module and getattr(module, name, None) is function and (_is_installed(module) or not inspect.isfunction(plain)):
        text = f"import {module.__name__}\n"
        return Slice(module.__name__, text, ast.parse(text).body, f"{module.__name__}.{name}")
    if not inspect.isfunction(plain):
        raise KprobeError(f"{function!r:.80} is not a plain function: wrap it in one.")
    if captured := plain.__code__.co_freevars:
        raise KprobeError(f"`{name}` uses `{captured[0]}` of the function around it: move that to the top level.")
    path, text = _source_of(plain)
    body = ast.parse(text).body
    if plain.__qualname__ == name and name.isidentifier() and any(name in _bound(each) for each in body):
        return Slice(path, text, _needed(body, {name}), name)
    node = _inner_node(plain)
    statements = _needed(body, _read(node))
    if isinstance(node, ast.Lambda):
        return Slice(path, text, statements, f"({ast.unparse(node)})")
    return Slice(path, text, [*statements, node], name)


def _is_installed(module: object) -> bool:
    return any(folder in (getattr(module, "__file__", None) or "") for folder in ("site-packages", "dist-packages"))


def _source_of(function: Any) -> tuple[str, str]:
    if isinstance(cells := function.__globals__.get(_NOTEBOOK_CELLS), list):
        return "<notebook>", "\n".join(filter(_parses, cells))
    path = function.__code__.co_filename
    if not (text := "".join(linecache.getlines(path, function.__globals__))) or not _parses(text):
        raise KprobeError(f"the source of `{function.__name__}` cannot be found: define it in a file or a notebook.")
    return path, text


def _parses(text: str) -> bool:
    try:
        ast.parse(text)
    except (SyntaxError, ValueError):
        return False
    return True


def _inner_node(function: Any) -> ast.Lambda | ast.FunctionDef:
    """A lambda, or a function inside another, by its line and its parameters."""
    code = function.__code__
    text = "".join(linecache.getlines(code.co_filename, function.__globals__))
    nodes = [
        node
        for node in ast.walk(ast.parse(text if _parses(text) else ""))
        if isinstance(node, ast.Lambda | ast.FunctionDef)
        and (getattr(node, "name", "<lambda>"), _first_line(node)) == (code.co_name, code.co_firstlineno)
        and tuple(each.arg for each in (*node.args.posonlyargs, *node.args.args))
        == code.co_varnames[: code.co_argcount]
    ]
    if len(nodes) != 1:
        raise KprobeError(
            f"`{code.co_name}` cannot be told apart in its source: define it with `def` at the top level."
        )
    return nodes[0]


def _needed(body: list[ast.stmt], names: set[str]) -> list[ast.stmt]:
    chosen = {index for index, each in enumerate(body) if _is_always_needed(each)}
    wanted = [(name, len(body)) for name in names]
    while wanted:
        for index in set(_makers(body, *wanted.pop())) - chosen:
            chosen.add(index)
            # A function's body reads the final value of a name, and its decorators and defaults the one before it.
            ends = (index, len(body)) if _runs_later(body[index]) else (index,)
            wanted += [(name, end) for name in _read(body[index]) for end in ends]
    return [body[index] for index in sorted(chosen)]


def _makers(body: list[ast.stmt], name: str, end: int) -> Iterator[int]:
    """The statements before `end` that give a name its value, back to the last one that surely binds it."""
    for index in reversed(range(end)):
        statement = body[index]
        if name in _bound(statement) and not _is_main_block(statement):
            yield index
            if isinstance(statement, _Definition) or _is_assignment_of(statement, name):
                return


def _is_assignment_of(statement: ast.stmt, name: str) -> bool:
    return isinstance(statement, ast.Assign) and any(getattr(each, "id", None) == name for each in statement.targets)


def _bound(node: ast.AST) -> set[str]:
    """The names that a top-level statement binds, or changes in place."""
    match node:
        case ast.FunctionDef(name=name) | ast.ClassDef(name=name) | ast.Name(id=name, ctx=ast.Store()):
            return {name}
        case ast.alias():
            return {node.asname or node.name.partition(".")[0]}
        case ast.Subscript(ctx=ast.Store()) | ast.Attribute(ctx=ast.Store()):
            return _root(node)
        case ast.Expr(value=ast.Call(func=ast.Attribute(attr="append" | "extend" | "insert" | "update") as method)):
            return _root(method)
        case ast.Lambda() | ast.comprehension():
            return set()
    return {name for child in ast.iter_child_nodes(node) for name in _bound(child)}


def _root(node: ast.expr) -> set[str]:
    while isinstance(node, ast.Subscript | ast.Attribute):
        node = node.value
    return {node.id} if isinstance(node, ast.Name) else set()


def _read(node: ast.AST) -> set[str]:
    """The names that it takes from outside. A parameter or a local variable is none."""
    if isinstance(node, ast.Name):
        return {node.id} if isinstance(node.ctx, ast.Load) else set()
    if not isinstance(node, ast.FunctionDef | ast.Lambda):
        return {name for child in ast.iter_child_nodes(node) for name in _read(child)}
    body = node.body if isinstance(node.body, list) else [node.body]
    inside = [part for statement in body for part in ast.walk(statement)]
    own = {each.arg for each in ast.walk(node.args) if isinstance(each, ast.arg)}
    own |= {each.id for each in inside if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)}
    own -= {name for each in inside if isinstance(each, ast.Global) for name in each.names}
    return {
        name for child in ast.iter_child_nodes(node) for name in _read(child) if child not in body or name not in own
    }


def _runs_later(statement: ast.stmt) -> bool:
    return any(isinstance(each, ast.FunctionDef | ast.Lambda) for each in ast.walk(statement))


def _is_always_needed(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.ImportFrom) and (
        statement.module == "__future__" or statement.names[0].name == "*"
    )


def _is_main_block(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.If) and "__name__" in _read(statement.test)


def _first_line(node: ast.stmt | ast.Lambda) -> int:
    return min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
