"""Read declarations: variables, parameters, types and the heads of functions."""

import re

from tree_sitter import Node

from kprobe.source.cuda.expressions import ExpressionReader
from kprobe.source.cuda.tree import CudaFunction, Expr, Space, Variable

_NAMED_TYPES = {"type_identifier", "qualified_identifier", "template_type"}
_RECORDS = {"struct_specifier", "class_specifier", "union_specifier", "enum_specifier"}
_WRAPPERS = {"pointer_declarator", "reference_declarator", "parenthesized_declarator", "variadic_declarator"}
_LEAVES = {"identifier", "field_identifier", "type_identifier"}
_ARRAY_POINTER = re.compile(r"([\w:]+(?:<[^()]*>)?)\s*\(\s*([*&])\s*(\w+)\s*\)\s*\[")


class DeclarationReader(ExpressionReader):
    namespace = ""
    in_template = False
    in_record = False

    def statement(self, node: Node) -> None:
        raise NotImplementedError

    def specifiers(self, node: Node) -> tuple[str, list[str]]:
        """A declaration's type, and the other words before its first declarator."""
        type_node, declarator = node.child_by_field_name("type"), node.child_by_field_name("declarator")
        end = declarator.start_byte if declarator else node.end_byte
        if type_node is None:
            return "", self.text[node.start_byte : end].split()
        qualifiers = (
            f"{self.text[node.start_byte : type_node.start_byte]} {self.text[type_node.end_byte : end]}".split()
        )
        kind = type_node.type
        if kind in _NAMED_TYPES:
            self.name(type_node, "type")
        elif kind in _RECORDS:
            self.statement(type_node)
            return "struct", qualifiers
        type_name = " ".join(self.text_of(type_node).split())
        return self.unit.aliases.get(type_name, type_name), qualifiers

    def declaration(self, node: Node) -> None:
        type_name, qualifiers = self.specifiers(node)
        for declarator in node.children_by_field_name("declarator"):
            signature = find_signature(declarator) if declarator.type != "init_declarator" else None
            if signature and not (self.function.name and self._constructs(signature)):
                self.scopes.append({})
                self.function_head(node, signature, type_name, qualifiers)
                self.scopes.pop()
            else:
                self.variable(declarator, type_name, qualifiers)

    def array_pointer(self, node: Node) -> bool:
        """Declare `T (*rows)[n] = ...`, which the parser takes for an expression, if the node is that."""
        if node.type == "comma_expression":
            self.function.is_doubtful |= bool(_ARRAY_POINTER.match(self.text, node.start_byte, node.end_byte))
        if node.type not in ("assignment_expression", "subscript_expression"):
            return False
        found = _ARRAY_POINTER.match(self.text, node.start_byte, node.end_byte)
        if found is None or found[1] in self.unit.named:
            return False
        variable = Variable(found[3], found.start(3), self.unit.aliases.get(found[1], found[1]), is_array=True)
        variable.pointers, variable.is_reference = int(found[2] == "*"), found[2] == "&"
        if value := node.child_by_field_name("right"):
            variable.values = [self.read(value)]
        self.function.variables.append(self.declare(variable))
        return True

    def _constructs(self, signature: Node) -> bool:
        """Inside a function, `dim3 grid(a, b);` declares a variable, though it has the form of a prototype."""
        parameters = signature.child_by_field_name("parameters")
        first = (
            parameters.named_children[0].child_by_field_name("type")
            if parameters and parameters.named_children
            else None
        )
        if first is None or first.type in ("primitive_type", "sized_type_specifier"):
            return first is None
        return self.text_of(first) not in ("torch::Tensor", "at::Tensor")

    def variable(self, node: Node | None, type_name: str, qualifiers: list[str]) -> Variable:
        variable = Variable("", node.start_byte if node else 0, type_name or "auto", qualifiers)
        initialisers: list[Node] = []
        while node is not None:
            kind = node.type
            if kind in _LEAVES:
                variable.name, variable.start = self.text_of(node), node.start_byte
                break
            children = node.named_children
            variable.pointers += kind.endswith("pointer_declarator")
            variable.is_reference |= kind.endswith("reference_declarator")
            if kind == "structured_binding_declarator":
                for child in children:
                    self.declare(Variable(self.text_of(child), child.start_byte, "auto", changes=True))
                break
            if kind == "array_declarator":
                variable.is_array = True
                variable.sizes = [*variable.sizes, *map(self.read, children[1:])]
            elif kind in ("init_declarator", "function_declarator"):
                initialisers += children[1:2]
            node = (children[-1 if kind in _WRAPPERS else 0]) if children else None
        if self.function.name and self._is_taken(variable):
            self.function.redeclared.append(variable)
        self.declare(variable)
        variable.values = [self._initialiser(child) for child in initialisers]
        self.function.variables.append(variable)
        return variable

    def _is_taken(self, variable: Variable) -> bool:
        """The parameters lie in a scope of their own, but share their names with the body's outermost block."""
        earlier = self.scopes[-1].get(variable.name)
        if earlier is None:
            earlier = self.scopes[-2].get(variable.name) if len(self.scopes) > 1 else None
            return bool(variable.name) and earlier is not None and earlier in self.function.parameters
        return bool(variable.name and earlier.type) and "extern" not in earlier.qualifiers

    def _initialiser(self, node: Node) -> Expr:
        if node.type != "parameter_list":
            return self.read(node)
        # Arguments that the parser took for parameters. Only plain names among them keep their meaning.
        known = len(self.unit.undeclared)
        operands = [self.read(child) for child in node.named_children]
        operands = [e.operands[0] if len(e.operands) == 1 and e.operands[0].kind == "name" else e for e in operands]
        self.unit.undeclared[known:] = [use for use in self.unit.undeclared[known:] if use.name in operands]
        return Expr("other", "argument_list", node.start_byte, node.end_byte, operands)

    def function_head(self, node: Node, signature: Node, result: str, qualifiers: list[str]) -> CudaFunction:
        """Declare the function in the enclosing scope, and its parameters in the innermost."""
        name_node = signature.named_children[0]
        path, _, name = self.text_of(name_node).partition("<")[0].strip().rpartition("::")
        declarator = node.child_by_field_name("declarator")
        if declarator and declarator.type == "pointer_declarator":
            result += "*"
        function = CudaFunction(
            name, name_node.start_byte + (len(path) + 2 if path else 0), self.unit, _space(qualifiers)
        )
        function.result, function.qualifiers, function.namespace = result, qualifiers, self.namespace
        function.head = node.start_byte, signature.end_byte
        function.is_template = self.in_template
        function.is_member = self.in_record or bool(path)
        function.is_doubtful = node.has_error
        self.scopes[-2].setdefault(name, Variable(name, function.start))
        self.unit.declared.add(name)
        self.unit.functions.append(function)
        self.unit.named.setdefault(name, []).append(function)
        outer, self.function = self.function, function
        if parameters := signature.child_by_field_name("parameters"):
            function.is_variadic = "..." in self.text_of(parameters)
            function.parameters = (
                self.parameters(parameters) if result or function.is_member else self._macro(parameters)
            )
        self.function = outer
        return function

    def _macro(self, parameters: Node) -> list[Variable]:
        """The arguments of a macro that opens a function, such as `PYBIND11_MODULE(name, m)`."""
        return [self.declare(Variable(self.text_of(p), p.start_byte, "auto")) for p in parameters.named_children]

    def parameters(self, node: Node) -> list[Variable]:
        found = []
        for child in node.named_children:
            if child.type.endswith("type_parameter_declaration") or child.type.startswith("template_template"):
                self.declare_names(child)
                continue
            type_name, qualifiers = self.specifiers(child)
            parameter = self.variable(child.child_by_field_name("declarator"), type_name, qualifiers)
            parameter.is_parameter = True
            parameter.has_default = child.type == "optional_parameter_declaration"
            if type_name != "void" or parameter.pointers:
                found.append(parameter)
        return found

    def declare_names(self, node: Node) -> None:
        """Declare each name that stands directly in the node, as a type."""
        for child in node.named_children:
            if child.type in _LEAVES:
                self.declare(Variable(self.text_of(child), child.start_byte))

    def alias(self, node: Node) -> None:
        """`typedef`, `using A = B` and `namespace a = b`."""
        if node.type == "type_definition":
            target, qualifiers = self.specifiers(node)
            for declarator in node.children_by_field_name("declarator"):
                variable = self.variable(declarator, target, qualifiers)
                variable.type = ""
                if not variable.is_pointer and target != "struct" and len(self.scopes) == 1:
                    self.unit.aliases[variable.name] = target
            return
        name, meaning = node.named_children[0], node.named_children[-1]
        if node.type == "namespace_alias_definition":
            self.name(meaning, "type")
        else:
            self.read(meaning)
        self.declare(Variable(self.text_of(name), name.start_byte))
        if len(self.scopes) == 1 and not {"*", "&"} & set(self.text_of(meaning)):
            self.unit.aliases[self.text_of(name)] = self.text_of(meaning)

    def using(self, node: Node) -> None:
        name = self.name(node.named_children[-1], "type")
        if any(child.type == "namespace" for child in node.children):
            self.unit.opened.append(name.text)
        else:
            self.declare(Variable(name.text.rpartition(":")[2], name.start))


def find_signature(declarator: Node | None) -> Node | None:
    while declarator is not None and declarator.type in ("pointer_declarator", "reference_declarator"):
        declarator = declarator.named_children[-1] if declarator.named_children else None
    if declarator is None or declarator.type != "function_declarator":
        return None
    return None if declarator.named_children[0].type == "parenthesized_declarator" else declarator


def _space(qualifiers: list[str]) -> Space:
    if "__global__" in qualifiers:
        return "global"
    if "__device__" in qualifiers:
        return "both" if "__host__" in qualifiers else "device"
    return "host"
