"""Shortens the work that is done for every score, which is most of an attention kernel's.

All programs of an op are rewritten alike, so a score has the same bits wherever it is computed.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.dtypes import REAL
from nuvecgen.codegen.graph.node import BARRIERS, Names, Node, walk
from nuvecgen.codegen.graph.program import Program, roots_of
from nuvecgen.codegen.schedule.agreement import selected_from
from nuvecgen.codegen.schedule.names import barrier_names
from nuvecgen.codegen.schedule.products import is_inner

_ONE, _LOG2_E, _LN_2 = (build.const(x, REAL) for x in (1, math.log2(math.e), math.log(2)))
# Times log2(e), a larger constant would overflow float32.
_LARGEST = 2.0**127


def per_score(roots: Iterable[Node]) -> set[Node]:
    """The inner products, and the elementwise functions of them."""
    found: set[Node] = set()
    for node in walk(roots):
        is_elementwise = node.op not in (*BARRIERS, "take")
        if is_inner(node) or (is_elementwise and not found.isdisjoint(node.args)):
            found.add(node)
    return found


def with_cheaper_scores(programs: Sequence[Program]) -> list[Program]:
    if not (scores := per_score(roots_of(*programs))):
        return [*programs]

    def with_reciprocal(node: Node, args: list[Node]) -> Node:
        if node in scores and node.op == "divide" and node.args[1].dims < node.dims:
            return build.multiply(args[0], build.apply("divide", _ONE, args[1]))
        return build.rebuild(node, args)

    programs = [
        program.rewritten(with_reciprocal, _with_inner_names(program)) for program in programs
    ]
    powers = _softmax_powers(roots_of(*programs))
    return _with_fused_sums([_BaseTwo(powers, own.names).program(own) for own in programs])


def _with_fused_sums(programs: Sequence[Program]) -> list[Program]:
    """A compiler would fuse a product into some of its uses and not others, so it is told not to.
    Here all fuse but those of which a maximum is taken."""
    roots = roots_of(*programs)
    scores = per_score(roots)
    selected = {*walk(selected_from(walk(roots)), lambda n: n.args[1:] if n.op == "where" else ())}

    def fused(old: Node, term: Node, rest: Node) -> Node | None:
        if old not in scores or old in selected or old.op != term.op:
            return None
        if term.op == "multiply":
            return build.apply("fma", *term.args, rest)
        is_masked = term.op == "where" and build.is_const(term.args[2], 0)
        inner = fused(old.args[1], term.args[1], rest) if is_masked else None
        return inner and build.where(term.args[0], inner, rest)

    def rule(node: Node, args: list[Node]) -> Node:
        found = None
        if node.op == "add":
            found = fused(node.args[0], *args) or fused(node.args[1], *args[::-1])
        elif node.op == "subtract":
            found = fused(node.args[0], args[0], build.negative(args[1]))
        return found or build.rebuild(node, args)

    return [program.rewritten(rule) for program in programs]


def _with_inner_names(program: Program) -> Names:
    """Inner products are named now, after values that are still as their author wrote them."""
    names = barrier_names(roots_of(program), program.names)
    return {node: name for node, name in names.items() if node in program.names or is_inner(node)}


def _softmax_powers(roots: Sequence[Node]) -> dict[Node, Node]:
    """Each `exp(x - center)` of scores, and the maximum of `x` that its center comes from.

    That maximum will be off in its last bit, so no other exponential of scores may rely on it.
    """
    scores, powers = per_score(roots), dict[Node, Node]()
    nodes = walk(roots)
    exponentials = [node for node in nodes if node in scores and node.op == "exp"]
    for peak in (node for node in nodes if (node.op, node.name) == ("reduce", "max")):
        exponents = [own.args[0] for own in exponentials if peak in walk([own])]
        sides = [own.args for own in exponents if own.op == "subtract"]
        fits = (x is peak.args[0] and center.dims.isdisjoint(peak.over) for x, center in sides)
        if len(sides) == len(exponents) and all(fits):
            powers |= {build.apply("exp", own): peak for own in exponents}
    return powers


@dataclass(frozen=True)
class _Scaled:
    value: Node
    is_binary: Node
    """The static condition under which it is log2(e) times the original, and not the original."""

    def either(self, binary: Node, natural: Node) -> Node:
        return build.where(self.is_binary, binary, natural)


class _BaseTwo:
    """The hardware's exponential is `exp2`, and a scale that the scores have anyway can hold
    log2(e) too. Not so a sum: a mask of the lowest float would overflow."""

    def __init__(self, powers: dict[Node, Node], names: Names) -> None:
        self.powers, self.peaks, self.names = powers, {*powers.values()}, dict(names)
        self.new: dict[Node, Node] = {}
        self.scaled: dict[Node, _Scaled] = {}

    def program(self, program: Program) -> Program:
        return program.rewritten(self._rule, self.names)

    def _rule(self, node: Node, args: list[Node]) -> Node:
        new = build.rebuild(node, args)
        if node in self.peaks:
            x = self.scaled[node] = _scaled(args[0], per_score(args), self._label)
            highest = self._label(build.reduce("max", x.value, node.over), node)
            new = x.either(build.multiply(highest, _LN_2), highest)
        elif peak := self.powers.get(node):
            x, old = self.scaled[peak], node.args[0].args[1]
            highest, center = build.reduce("max", x.value, peak.over), self.new[old]
            # Where the center is the maximum, it must come back to the last bit.
            is_peak = build.apply("equal", center, self.new[peak])
            binary = build.where(is_peak, highest, build.multiply(center, _LOG2_E))
            center = highest if old is peak else self._label(x.either(binary, center), old)
            exponent = build.subtract(x.value, center)
            new = x.either(build.apply("exp2", exponent), build.apply("exp", exponent))
        self.new[node] = new
        return new

    def _label(self, new: Node, old: Node) -> Node:
        name = self.names.get(old, "scale" if old.is_host else "")
        if name and new is not old and new is not self.new.get(old):
            self.names.setdefault(new, f"{name}_log2")
        return new


def _scaled(x: Node, scores: Collection[Node], label: Callable[[Node, Node], Node]) -> _Scaled:
    if x.op == "multiply":
        for score, factor in (x.args, x.args[::-1]):
            if score in scores and factor.dims < x.dims and factor not in scores:
                value = build.multiply(score, label(build.multiply(factor, _LOG2_E), factor))
                return _Scaled(label(value, x), build.TRUE)
    if x.op != "where":
        return _Scaled(x, build.FALSE)
    condition, *sides = x.args
    own = [_scaled(side, scores, label) for side in sides]
    for at, side in enumerate(sides):
        if side.op == "const" and (math.isinf(side.value) or abs(side.value) < _LARGEST):
            other = own[1 - at]
            own[at] = _Scaled(other.either(build.multiply(side, _LOG2_E), side), other.is_binary)
    first, second = own
    if first.is_binary is not second.is_binary and not condition.is_static:
        return _Scaled(x, build.FALSE)
    value = label(build.where(condition, first.value, second.value), x)
    return _Scaled(value, build.where(condition, first.is_binary, second.is_binary))
