"""A Python function of a Triton file, while its lines are being written."""

from __future__ import annotations

import keyword
from collections.abc import Mapping, Sequence
from functools import reduce

from nuvecgen.codegen.emit import host_python
from nuvecgen.codegen.emit.code import Binding, Code, binary
from nuvecgen.codegen.emit.host_python import literal
from nuvecgen.codegen.emit.identifiers import Identifiers
from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.node import Node, dim_name

_RESERVED = (
    *keyword.kwlist,
    *("abs", "float", "int", "max", "min", "bool", "math", "torch", "triton", "tl", "l", "O", "I"),
    *("call", "inputs", "wanted", "save", "tiling", "keepdims", "ragged"),
    *("len", "range", "sum", "tuple", "all", "op", "in_place"),
)


class HostFunction:
    """The lines of one host function, which fetches sizes and params as it first needs them."""

    def __init__(self, tensors: Mapping[str, str] | None = None) -> None:
        self.tensors = tensors or {}
        """The text of each tensor that is no variable of its own."""
        self.identifiers = Identifiers(_RESERVED)
        self.lines: list[str] = []
        self.known: set[Node] = set()
        self._firsts: dict[str, str] = {}
        self.conditions: dict[Node, str] = {}
        self.handed: Sequence[str] = ()
        """The results that are also its arguments."""
        self.defining: Node | None = None
        """A size whose formula is being written. Only an optional input can have set it yet."""

    def variable(self, name: str) -> str:
        return self.identifiers.get(name, dim_name(name))

    def code(self, node: Node) -> Code:
        return host_python.expression(node, self._leaf)

    def assign(self, target: Node, value: str) -> None:
        self.known.add(target)
        name = self.code(target).text if target.op == "const" else self.variable(target.name)
        self.lines.append(f"{name} = {value}")

    def once(self, hint: str, value: str) -> str:
        """A variable that holds `value` for the rest of the function."""
        name = self.identifiers.get(("once", value), hint)
        if f"{name} = {value}" not in self.lines:
            self.lines.append(f"{name} = {value}")
        return name

    def shortened(self, hint: str, value: str) -> str:
        """The first value with this hint gets it as a variable. Any other is written out."""
        return self.once(hint, value) if self._firsts.setdefault(hint, value) == value else value

    def name_condition(self, condition: Node, hint: str) -> None:
        if condition not in self.conditions:
            self.conditions[condition] = self.once(hint, self.code(condition).text)

    def terms(self, condition: Node) -> list[Node]:
        """Those that must all hold, with a named condition in place of its own."""
        found = build.terms("and", condition)
        for named in self.conditions:
            if (own := {*build.terms("and", named)}) <= {*found}:
                found = [named, *(term for term in found if term not in own)]
        return found

    def _leaf(self, node: Node) -> Code | None:
        if node is self.defining:
            return Code(f"call.size_of({literal(node.name)})")
        if node in self.conditions:
            return Code(self.conditions[node])
        if node.op == "and" and self.conditions and len(terms := self.terms(node)) > 1:
            return reduce(lambda a, b: binary(a, "and", b), map(self.code, terms))
        if node.op == "given":
            tensor = self.tensors.get(node.name) or self.variable(node.name)
            return Code(f"{tensor} is not None", Binding.COMPARISON, "is not")
        if node.op == "crossed":
            return Code("call.is_crossed")
        if node.op == "entry":
            return Code(self.identifiers.get(node, node.name.lower()))
        if node.op == "kind":
            return Code(f"_kind(call.dtype[{literal(node.name)}])")
        if node.op == "pitch":
            return Code(f"_pitch(call.axes[{literal(node.name)}])")
        if node.op == "shape":
            name = self.identifiers.get(node, f"{node.name.lower()}_sizes")
            if node not in self.known:
                self.known.add(node)
                self.lines.append(f"{name} = call.axes[{literal(node.name)}]")
            return Code(name)
        if node.op == "const" and node in self.known:
            return Code(self.identifiers.get(node, node.name))
        if node.op not in ("size", "param"):
            return None
        if node not in self.known:
            table = "size" if node.op == "size" else "params"
            self.assign(node, f"call.{table}[{literal(node.name)}]")
        return Code(self.variable(node.name))
