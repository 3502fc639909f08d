"""Sums that wait for another reduction on paper, and can be taken against a stand-in for it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.dtypes import BOOL, REAL
from nuvecgen.codegen.graph.node import Node, walk
from nuvecgen.codegen.graph.products import factors

_ONE = build.const(1, REAL)


@dataclass(frozen=True)
class Follower:
    """A sum over `element - center`, where `center` comes from the reduction `leader`."""

    leader: Node
    element: Node
    center: Node
    weight: Node | None
    """Its terms are `weight * exp(element - center)`, or with None `(element - center)**2`."""


def as_follower(total: Node) -> Follower | None:
    if (total.op, total.name, total.type) != ("reduce", "sum", REAL):
        return None
    (term,) = total.args
    found: list[tuple[Node, Node, Node | None]] = []
    if term.op == "square" and term.args[0].op == "subtract":
        found.append((term, build.reduce("sum", term.args[0].args[0], total.over), None))
    for power, peak in exponentials_in(term, total.over):
        if term is power or (term.op == "multiply" and power in term.args):
            found.append((power, peak, _ONE if term is power else term.args[term.args[0] is power]))
    for core, leader, weight in found:
        element, center = core.args[0].args
        if center.dims.isdisjoint(total.over) and leader in walk([center]):
            return Follower(leader, element, center, weight)
    return None


def exponentials_in(term: Node, over: Sequence[str]) -> Iterator[tuple[Node, Node]]:
    """Each `exp(x - center)` to which a sum's term is proportional, and the maximum of its `x`."""
    for power in factors(term, over):
        if power.op == "exp" and power.args[0].op == "subtract" and _is_linear_in(term, power):
            element, center = power.args[0].args
            if center.dims.isdisjoint(over):
                yield power, build.reduce("max", element, over)


def _is_linear_in(term: Node, factor: Node) -> bool:
    """Whether `term` has the factor exactly once, and not as a divisor."""

    def count(node: Node) -> int:
        if node is factor or node.op not in ("multiply", "negative", "divide", "where"):
            return node is factor
        if node.op == "divide" and node.args[1] is factor:
            return 2
        return sum(map(count, node.args[node.op == "where" :]))

    return count(term) == 1


def shift_of(peak: Node) -> Node:
    """What to subtract before an exponential. An infinite maximum would leave NaN."""
    return build.where(build.apply("isinf", peak, type=BOOL), build.ZERO, peak)
