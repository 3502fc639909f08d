"""Sums that wait for another reduction on paper, and can be taken against a stand-in for it."""

from __future__ import annotations

from dataclasses import dataclass

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.dtypes import BOOL, REAL
from nuvecgen.codegen.graph.node import Node, walk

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
    if (total.name, total.type) != ("sum", REAL):
        return None
    term = total.args[0]
    candidates: list[tuple[Node, Node | None]] = [(term, None if term.op == "square" else _ONE)]
    if term.op == "multiply":
        candidates = [(term.args[0], term.args[1]), (term.args[1], term.args[0])]
    for core, weight in candidates:
        if core.op != ("exp" if weight else "square") or core.args[0].op != "subtract":
            continue
        element, center = core.args[0].args
        leader = build.reduce("max" if weight else "sum", element, total.over)
        if center.dims.isdisjoint(total.over) and leader in walk([center]):
            return Follower(leader, element, center, weight)
    return None


def shift_of(peak: Node) -> Node:
    """What to subtract before an exponential. An infinite maximum would leave NaN."""
    return build.where(build.apply("isinf", peak, type=BOOL), build.ZERO, peak)
