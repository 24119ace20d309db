"""Turn the parser's expressions into the model's, resolving names and noting calls and stores on the way."""

import re
from collections.abc import Callable
from typing import Literal

from tree_sitter import Node

from kprobe.source.cuda.tree import CudaCall, CudaFunction, Expr, Guard, Guards, Store, Unit, Use, Variable
from kprobe.source.limits import MAX_DEPTH, TOO_DEEP, LimitError

Role = Literal["value", "call", "type"]
_CASTS = {"static_cast", "reinterpret_cast", "const_cast", "dynamic_cast"}
_TEMPLATE_ARGUMENTS = re.compile(r"<[^<>]*>|\btypename\b|\btemplate\b|\s")
_NAMES = {"identifier", "qualified_identifier", "template_function"}


class ExpressionReader:
    def __init__(self, unit: Unit) -> None:
        self.unit = unit
        self.text = unit.source.text
        self.function = CudaFunction("", 0, unit)
        self.scopes: list[dict[str, Variable]] = [{}]
        self.guards: Guards = ()
        self.lambdas = 0
        self.depth = 0

    def text_of(self, node: Node) -> str:
        return self.text[node.start_byte : node.end_byte]

    def declare(self, variable: Variable) -> Variable:
        self.scopes[-1][variable.name] = variable
        self.unit.declared.add(variable.name)
        return variable

    def look_up(self, name: str) -> Variable | None:
        for scope in reversed(self.scopes):
            if name in scope:
                return scope[name]
        return None

    def read(self, node: Node) -> Expr:
        kind = node.type
        if kind == "identifier":
            return self.name(node)
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise LimitError(TOO_DEEP, self.unit.source.span(node.start_byte, node.start_byte + 1))
        expression = _READERS.get(kind, ExpressionReader._other)(self, node)
        self.depth -= 1
        return expression

    def read_lambda(self, node: Node) -> Expr:
        raise NotImplementedError

    def read_block(self, node: Node) -> Expr:
        """Statements that stand for a value, as in `({ ... })`."""
        raise NotImplementedError

    def name(self, node: Node, role: Role = "value") -> Expr:
        start, end = node.start_byte, node.end_byte
        text, template = self.text[start:end], ""
        if not text.isidentifier():
            text, template = self._plain_name(node, text)
        variable = self.look_up(text)
        expression = Expr("name", text, start, end, (), variable, template)
        self.function.mentions.append(expression)
        if variable is None:
            self.unit.undeclared.append(Use(expression, self.function, role))
        return expression

    def _plain_name(self, node: Node, text: str) -> tuple[str, str]:
        """Without its template arguments, and those."""
        template = text[text.find("<") + 1 : text.rfind(">")].strip() if "<" in text else ""
        if template:
            self._template_arguments(node)
        count = 1
        while count:
            text, count = _TEMPLATE_ARGUMENTS.subn("", text)
        return text.removeprefix("::"), template

    def _template_arguments(self, node: Node) -> None:
        for child in node.named_children:
            if child.type == "template_argument_list":
                self._other(child)
            elif child.named_child_count:
                self._template_arguments(child)

    def _other(self, node: Node) -> Expr:
        return Expr("other", node.type, node.start_byte, node.end_byte, [self.read(c) for c in node.named_children])

    def _type(self, node: Node) -> Expr:
        return self.name(node, "type")

    def _number(self, node: Node) -> Expr:
        return Expr("number", self.text_of(node), node.start_byte, node.end_byte)

    def _string(self, node: Node) -> Expr:
        text = "".join(re.findall(r'"((?:\\.|[^"\\])*)"', self.text_of(node)))
        return Expr("string", text, node.start_byte, node.end_byte)

    def _parenthesized(self, node: Node) -> Expr:
        children = node.named_children
        return self.read(children[0]) if len(children) == 1 else self._other(node)

    def _binary(self, node: Node) -> Expr:
        children = node.children
        if len(children) != 3:
            return self._other(node)
        left, operator, right = children
        operands = self.read(left), self.read(right)
        expression = Expr("binary", operator.type, node.start_byte, node.end_byte, operands)
        if operands[1].text == "null" and expression.text in ("==", "!="):
            self.function.accesses.append(expression)
        return expression

    def _unary(self, node: Node) -> Expr:
        operator, operand = node.children[0], node.children[-1]
        if operator.is_named:
            operator, operand = operand, operator
        expression = Expr("unary", operator.type, node.start_byte, node.end_byte, (self.read(operand),))
        if operator.type in ("++", "--"):
            self._store(expression.operands[0], operator.type, None)
        elif operator.type == "&" and (variable := expression.operands[0].variable):
            variable.changes = True
        return expression

    def _assignment(self, node: Node) -> Expr:
        assignment = self._binary(node)
        if assignment.kind == "binary":
            assignment.kind = "assign"
            self._store(assignment.operands[0], assignment.text, assignment.operands[1])
        return assignment

    def _store(self, target: Expr, operator: str, value: Expr | None) -> None:
        self.function.stores.append(Store(target, operator, value, self.guards))
        whole = target
        while whole.kind == "member":
            whole = whole.operands[0]
        if whole.variable:
            whole.variable.changes = True
            if value:
                whole.variable.values.append(value)

    def _conditional(self, node: Node) -> Expr:
        condition, *branches = node.named_children
        operands = [self.read(condition)]
        self.function.conditions.append(operands[0])
        outer = self.guards
        for branch, holds in zip(branches, (True, False), strict=False):
            self.guards = (*outer, Guard(operands[0], holds, False))
            operands.append(self.read(branch))
        self.guards = outer
        return Expr("other", "?", node.start_byte, node.end_byte, operands)

    def _index(self, node: Node) -> Expr:
        array, *rest = node.named_children
        operands = [self.read(array), *(self.read(index) for child in rest for index in child.named_children)]
        if len(operands) != 2:
            return Expr("other", "[]", node.start_byte, node.end_byte, operands)
        # `T (*rows)[n]` reads as a call to a parser that does not know which names are types.
        self.function.is_doubtful |= operands[0].kind == "call" and _may_declare(operands[0])
        return self._access(Expr("index", "[]", node.start_byte, node.end_byte, operands))

    def _access(self, expression: Expr) -> Expr:
        self.function.accesses.append(expression)
        return expression

    def _member(self, node: Node) -> Expr:
        children = node.children
        name, template = self.text_of(children[-1]), ""
        if not name.isidentifier():
            name, template = self._plain_name(children[-1], name)
        owner = self.read(children[0])
        if children[1].type == "->":
            owner = Expr("unary", "*", owner.start, owner.end, (owner,))
        return self._access(Expr("member", name, node.start_byte, node.end_byte, (owner,), None, template))

    def _cast(self, node: Node) -> Expr:
        operands = [self.read(child) for child in node.named_children]
        type_name = self.text[operands[0].start : operands[0].end]
        # `(n) - 1` reads as a cast to a parser that does not know which names are types.
        if (variable := self.look_up(type_name)) and variable.type:
            return Expr("other", "", node.start_byte, node.end_byte, operands)
        return self._converted(node, type_name, operands[-1])

    def _converted(self, node: Node, type_name: str, operand: Expr) -> Expr:
        if "const" not in type_name and (operand.kind != "index" or "&" in type_name):
            self.function.recast.append(operand)
        return Expr("cast", type_name, node.start_byte, node.end_byte, (operand,))

    def read_call(self, node: Node, is_used: bool = True) -> Expr:
        children = node.named_children
        head = children[0]
        callee = self.name(head, "call") if head.type in _NAMES else self.read(head)
        arguments = [self.read(child) for child in children[-1].named_children]
        if len(arguments) == 1 and (callee.text in _CASTS or head.type == "primitive_type"):
            return self._converted(node, callee.template or self.text_of(head), arguments[0])
        launch = [self.read(child) for child in children[1].named_children] if len(children) == 3 else None
        expression = Expr("call", "", node.start_byte, node.end_byte, [callee, *arguments])
        is_function = callee.kind == "name" and not (callee.variable and callee.variable.type)
        name = callee.text.rpartition(":")[2] if is_function else ""
        self.function.calls.append(CudaCall(expression, name, launch, self.guards, is_used, self.lambdas > 0))
        return expression

    def _assembly(self, node: Node) -> Expr:
        self.function.has_assembly = True
        return self._other(node)


def _may_declare(call: Expr) -> bool:
    inner = call.operands[-1]
    is_declarator = len(call.operands) == 2 and inner.kind == "unary" and inner.text in "*&"
    return is_declarator and inner.operands[0].kind == "name" and inner.operands[0].variable is None


_READERS: dict[str, Callable[[ExpressionReader, Node], Expr]] = {
    "qualified_identifier": ExpressionReader.name,
    "template_function": ExpressionReader.name,
    "type_identifier": ExpressionReader._type,
    "template_type": ExpressionReader._type,
    "number_literal": ExpressionReader._number,
    "true": ExpressionReader._number,
    "false": ExpressionReader._number,
    "string_literal": ExpressionReader._string,
    "concatenated_string": ExpressionReader._string,
    "parenthesized_expression": ExpressionReader._parenthesized,
    "binary_expression": ExpressionReader._binary,
    "unary_expression": ExpressionReader._unary,
    "pointer_expression": ExpressionReader._unary,
    "update_expression": ExpressionReader._unary,
    "assignment_expression": ExpressionReader._assignment,
    "conditional_expression": ExpressionReader._conditional,
    "subscript_expression": ExpressionReader._index,
    "field_expression": ExpressionReader._member,
    "cast_expression": ExpressionReader._cast,
    "call_expression": ExpressionReader.read_call,
    "gnu_asm_expression": ExpressionReader._assembly,
    "compound_statement": lambda reader, node: reader.read_block(node),
    "lambda_expression": lambda reader, node: reader.read_lambda(node),
}
