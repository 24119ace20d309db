"""Read a translation unit, in one walk of its syntax tree."""

from collections.abc import Callable, Iterable
from functools import cache

import tree_sitter_cuda
from tree_sitter import Language, Node, Parser

from kprobe.source.cuda.declarations import DeclarationReader, find_signature
from kprobe.source.cuda.preprocess import FindInclude, Preprocessed
from kprobe.source.cuda.tree import Expr, Guard, Return, Unit, Variable
from kprobe.source.limits import MAX_DEPTH, TOO_DEEP, LimitError
from kprobe.source.traced import Traced

_NEVER = Guard(Expr("number", "false", 0, 0), True, False)


def read_unit(
    source: Traced, *, is_cuda: bool, headers: tuple[str, ...], defines: Iterable[str], find_include: FindInclude
) -> Unit:
    """`headers` are those that the build includes by itself."""
    preprocessed = Preprocessed(source, is_cuda=is_cuda, defines=defines, find_include=find_include)
    unit = Unit(source, preprocessed, is_cuda, headers)
    root = _parser().parse(preprocessed.source.text.encode()).root_node
    unit.is_doubtful, unit.unparsed_at = root.is_error, _first_error(root) if root.has_error else None
    _Reader(unit).members(root)
    return unit


def _first_error(node: Node) -> int:
    while inner := next((child for child in node.children if child.has_error or child.is_missing), None):
        node = inner
    return node.start_byte


@cache
def _parser() -> Parser:
    return Parser(Language(tree_sitter_cuda.language()))


class _Reader(DeclarationReader):
    def statement(self, node: Node) -> None:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise LimitError(TOO_DEEP, self.unit.source.span(node.start_byte, node.start_byte + 1))
        _STATEMENTS.get(node.type, _Reader._other_statement)(self, node)
        self.depth -= 1

    def members(self, node: Node) -> None:
        for child in node.named_children:
            if not self.function.name and child.has_error and not _only_body_is_faulty(child):
                self.unit.is_doubtful = True
            self.statement(child)

    def _other_statement(self, node: Node) -> None:
        if node.type.endswith(("_statement", "_clause", "_list", "linkage_specification", "ERROR")):
            self.members(node)
        elif node.type not in ("template_instantiation", "friend_declaration", "statement_identifier"):
            self.read(node)

    def _block(self, node: Node) -> None:
        self.scopes.append({})
        outer = self.guards
        for child in node.named_children:
            kind = child.type
            if kind in ("labeled_statement", "case_statement"):
                self.guards = outer
            self.statement(child)
            if kind == "return_statement":
                self.guards = (*outer, _NEVER)
        self.guards = outer
        self.scopes.pop()

    def read_block(self, node: Node) -> Expr:
        known = len(self.function.mentions)
        self._block(node)
        return Expr("other", "block", node.start_byte, node.end_byte, self.function.mentions[known:])

    def _expression(self, node: Node) -> None:
        for child in node.named_children:
            if self.array_pointer(child):
                continue
            if child.type == "call_expression":
                self.read_call(child, is_used=False)
            else:
                self.read(child)

    def _return(self, node: Node) -> None:
        value = self.read(node.named_children[0]) if node.named_child_count else None
        if value and value.kind == "call" and (self.lambdas or self.function.result in ("void", "auto")):
            self.function.calls[-1] = self.function.calls[-1]._replace(is_used=False)
        if not self.lambdas:
            self.function.returns.append(Return(value, node.start_byte, self.guards))

    def _condition(self, node: Node | None) -> Expr:
        if node is not None and node.type == "condition_clause":
            for child in node.named_children:
                if child.type in ("init_statement", "declaration"):
                    self.statement(child)
            node = node.child_by_field_name("value")
        if node is None or node.type == "declaration":
            return Expr("other", "", 0, 0)
        self.function.conditions.append(self.read(node))
        return self.function.conditions[-1]

    def _under(self, guard: Guard, node: Node | None) -> None:
        outer = self.guards
        self.guards = (*outer, guard)
        if node is not None:
            self.scopes.append({})
            self.statement(node)
            self.scopes.pop()
        self.guards = outer

    def _if(self, node: Node) -> None:
        self.scopes.append({})
        condition = self._condition(node.child_by_field_name("condition"))
        self._under(Guard(condition, True, False), node.child_by_field_name("consequence"))
        if alternative := node.child_by_field_name("alternative"):
            self.depth -= 2  # a chain of `else if` is flat to its writer
            self._under(Guard(condition, False, False), alternative)
            self.depth += 2
        self.scopes.pop()

    def _loop(self, node: Node) -> None:
        self.scopes.append({})
        if initialiser := node.child_by_field_name("initializer"):
            self.statement(initialiser)
        if collection := node.child_by_field_name("right"):
            element = self.variable(node.child_by_field_name("declarator"), *self.specifiers(node))
            element.values, element.changes = [self.read(collection)], True
        condition = self._condition(node.child_by_field_name("condition"))
        if update := node.child_by_field_name("update"):
            self.statement(update)
        self._under(Guard(condition, True, True), node.child_by_field_name("body"))
        self.scopes.pop()

    def _catch(self, node: Node) -> None:
        self.scopes.append({})
        if parameters := node.child_by_field_name("parameters"):
            self.parameters(parameters)
        self._under(Guard(Expr("other", "catch", 0, 0), True, False), node.child_by_field_name("body"))
        self.scopes.pop()

    def _function(self, node: Node) -> None:
        signature, body = find_signature(node.child_by_field_name("declarator")), node.child_by_field_name("body")
        if signature is None or (self.function.name and not self.in_record):
            self.function.is_doubtful = True
            self.unit.is_doubtful |= not self.function.name and not self.in_record
            return
        result, qualifiers = self.specifiers(node)
        self.scopes.append({})
        function = self.function_head(node, signature, result, qualifiers)
        function.is_defined = True
        function.varies = self.unit.preprocessed.varies(node.start_byte, node.end_byte)
        outer, self.function = self.function, function
        if body:
            self._block(body)
        self.function = outer
        self.scopes.pop()

    def read_lambda(self, node: Node) -> Expr:
        self.scopes.append({})
        self.lambdas += 1
        known = len(self.function.mentions)
        for child in node.named_children:
            if child.type == "compound_statement":
                self._block(child)
            elif child.type == "template_parameter_list":
                self.parameters(child)
            elif child.type == "lambda_capture_specifier":
                for capture in child.named_children:
                    self.declare_names(capture)
            elif parameters := child.child_by_field_name("parameters"):
                self.parameters(parameters)
        self.lambdas -= 1
        self.scopes.pop()
        return Expr("other", "lambda", node.start_byte, node.end_byte, self.function.mentions[known:])

    def _template(self, node: Node) -> None:
        outer, self.in_template = self.in_template, True
        self.scopes.append({})
        own: set[str] = set()
        for child in node.named_children:
            if child.type == "template_parameter_list":
                self.parameters(child)
                own = set(self.scopes[-1])
            else:
                self.statement(child)
        for name, variable in self.scopes.pop().items():
            if name not in own:
                self.scopes[-1].setdefault(name, variable)
        self.in_template = outer

    def _namespace(self, node: Node) -> None:
        """Its names count as visible everywhere after it, which can only hide a fault."""
        name, outer = node.child_by_field_name("name"), self.namespace
        if name:
            self.namespace += self.text_of(name) + "::"
            self.declare(Variable(self.text_of(name), name.start_byte))
        if body := node.child_by_field_name("body"):
            self.members(body)
        self.namespace = outer

    def _record(self, node: Node) -> None:
        self.declare_names(node)
        body = node.child_by_field_name("body")
        if body and node.type == "enum_specifier":
            for enumerator in body.named_children:
                self.declare_names(enumerator)
        elif body:
            outer, self.in_record = self.in_record, True
            self._block(body)
            self.in_record = outer


def _only_body_is_faulty(node: Node) -> bool:
    if node.type == "template_declaration":
        node = node.named_children[-1]
    return node.type == "function_definition" and not any(
        child.has_error or child.is_missing for child in (*node.children[:-1], *node.children[-1].children[-1:])
    )


_STATEMENTS: dict[str, Callable[[_Reader, Node], None]] = {
    "compound_statement": _Reader._block,
    "expression_statement": _Reader._expression,
    "return_statement": _Reader._return,
    "if_statement": _Reader._if,
    "switch_statement": _Reader._loop,
    "for_statement": _Reader._loop,
    "for_range_loop": _Reader._loop,
    "while_statement": _Reader._loop,
    "do_statement": _Reader._loop,
    "catch_clause": _Reader._catch,
    "declaration": _Reader.declaration,
    "field_declaration": _Reader.declaration,
    "function_definition": _Reader._function,
    "template_declaration": _Reader._template,
    "namespace_definition": _Reader._namespace,
    "type_definition": _Reader.alias,
    "alias_declaration": _Reader.alias,
    "namespace_alias_definition": _Reader.alias,
    "using_declaration": _Reader.using,
    **dict.fromkeys(("struct_specifier", "class_specifier", "union_specifier", "enum_specifier"), _Reader._record),
}
