"""Turns graphs into a formula's lines: which values get a name, and what it is."""

from __future__ import annotations

import keyword
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cache

from nuvecgen.codegen.emit.code import Binding, Code
from nuvecgen.codegen.emit.derivatives.syntax import OPERATORS, Phrase, Speller
from nuvecgen.codegen.graph import cycles
from nuvecgen.codegen.graph.node import Names, Node, walk
from nuvecgen.codegen.schedule.names import UniqueNames
from nuvecgen.codegen.spec.declarations import CONSTANTS
from nuvecgen.codegen.spec.library import PRIMITIVES

_WIDTH = 92
_LONGEST_REPEATED = 14
_NOUNS = {"reduce": "total", "take": "taken", "where": "chosen", "recurrence": "carried"}


def assignments(
    results: Mapping[str, Node | None],
    speller: Speller,
    known: Mapping[Node, str],
    hints: Names,
    taken: Collection[str],
) -> tuple[list[str], dict[str, Node]]:
    """The lines that assign `results`, and every name that they define. `known` is in scope."""
    writer = _Writer(speller, known, hints, {*taken, *results, *CONSTANTS, *keyword.kwlist})
    writer.write(results)
    return writer.lines, writer.defined


class _Writer:
    def __init__(
        self, speller: Speller, known: Mapping[Node, str], hints: Names, taken: set[str]
    ) -> None:
        self.hints, self.names = hints, UniqueNames(taken)
        self.codes = {node: Code(name) for node, name in known.items()}
        self.known, self.carried = known, Names()
        """The name of each value that a `previous` reads."""
        self.roles: Names = {}
        self.lines: list[str] = []
        self.defined: dict[str, Node] = {}

        @cache
        def phrase(node: Node) -> Phrase:
            if node in known:
                return Phrase((), lambda: Code(known[node]))
            return self._previous(node) if node.op == "previous" else speller.phrase(node)

        self.phrase, self.speller = phrase, speller

    def _previous(self, node: Node) -> Phrase:
        """It names what each step leaves, ahead of the line that assigns that."""
        update = cycles.updates(node, names=self.hints)[node.value[1]]
        if update not in self.carried:
            label = self.hints.get(update, "carried")
            self.carried[update] = self.known.get(update) or self.names.new(label)
        return self.speller.previous(node, self.carried[update])

    def write(self, results: Mapping[str, Node | None]) -> None:
        roots = [root for root in results.values() if root]
        nodes: list[Node] = []
        while missing := [root for root in (*roots, *self.carried) if root not in nodes]:
            nodes = walk([*nodes, *missing], lambda node: self.phrase(node).operands)
        uses = Counter(operand for node in nodes for operand in self.phrase(node).operands)
        for node in nodes:
            if _is_function(node) and len(node.args) == 1:
                self.roles.setdefault(node.args[0], f"{node.op}_input")
        for node in nodes:
            own = [name for name, root in results.items() if root is node]
            self.codes[node] = code = self._spell(node, len(own[0]) if own else 16)
            is_repeated = uses[node] > 1 and not self._reads_well_twice(node, code)
            if node in self.carried and node not in self.known:
                self._assign(self.carried[node], node)
            elif not own and (is_repeated or self._is_authored(node)):
                self._name(node)
            for name in own:
                self._assign(name, node)
        self.lines += [f"{name} = 0" for name, root in results.items() if root is None]

    def _spell(self, node: Node, name_length: int) -> Code:
        """Names the longest operands for as long as the line would not fit."""
        phrase = self.phrase(node)
        while True:
            code = phrase.spell(*(self.codes[operand] for operand in phrase.operands))
            long = [o for o in phrase.operands if len(self.codes[o].text) > _LONGEST_REPEATED]
            long = [operand for operand in long if self._can_name(operand)]
            if name_length + len(code.text) <= _WIDTH or not long:
                return code
            self._name(max(long, key=lambda o: (o in self.hints, len(self.codes[o].text))))

    def _reads_well_twice(self, node: Node, code: Code) -> bool:
        longest = _LONGEST_REPEATED + (len("take()") if node.op == "take" else 0)
        return len(code.text) <= longest and (node not in self.hints or node.op == "negative")

    def _is_authored(self, node: Node) -> bool:
        """A name from a rule or a callee says something. `grad_` and a name seldom does."""
        is_derived = self.hints.get(node, "grad_").startswith(("grad_", "tangent_"))
        return not is_derived or (node.op == "reduce" and node in self.hints)

    def _can_name(self, node: Node) -> bool:
        return node.op != "const" and not self.codes[node].text.isidentifier()

    def _name(self, node: Node) -> None:
        if not self._can_name(node):
            return
        self._assign(self.names.new(self.hints.get(node) or self._noun(node)), node)

    def _noun(self, node: Node) -> str:
        if node.type.kind == "bool":
            return "holds"
        if node.type.kind == "int":
            return "position"
        operand = self.codes.get(node.args[0]) if len(node.args) == 1 else None
        if operand and operand.text.isidentifier():
            return f"{node.name if node.op == 'reduce' else node.op}_{operand.text}"
        if node.is_seeded:
            return _NOUNS.get(node.op, "term")
        if _is_function(node):
            return f"{node.op}_value"
        return self.roles.get(node) or _NOUNS.get(node.op, "factor")

    def _assign(self, name: str, node: Node) -> None:
        code = self.codes[node]
        self.lines.append(f"{name} = {code.text}")
        self.defined[name] = node
        if self._can_name(node):
            self.codes[node] = replace(code, text=name, binding=Binding.ATOM, operator="")


def _is_function(node: Node) -> bool:
    return node.op in PRIMITIVES and node.op not in (*OPERATORS, "square", "pow")
