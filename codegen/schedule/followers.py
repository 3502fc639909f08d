"""Sums that wait for another reduction on paper, and can be taken against a stand-in for it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.dtypes import BOOL, REAL
from nuvecgen.codegen.graph.node import Node, walk
from nuvecgen.codegen.graph.products import factors, is_linear_in

_ONE = build.const(1, REAL)


@dataclass(frozen=True)
class Follower:
    """A sum over `element - center`, where `center` comes from the reduction `leader`."""

    leader: Node
    element: Node
    center: Node
    weight: Node | None
    """Its terms are `weight * exp(element - center)`, or with None `(element - center)**2`."""
    power: Node
    """The exponential, or the square."""


def as_follower(total: Node) -> Follower | None:
    if (total.op, total.name, total.type) != ("reduce", "sum", REAL):
        return None
    (term,) = total.args
    found = []
    if term.op == "square" and term.args[0].op == "subtract":
        element, center = term.args[0].args
        found.append(
            Follower(build.reduce("sum", element, total.over), element, center, None, term)
        )
    for own in exponentials_in(term, total.over):
        if term is own.power:
            found.append(own)
        elif term.op == "multiply" and own.power in term.args:
            found.append(replace(own, weight=term.args[term.args[0] is own.power]))
    is_led = (own for own in found if own.leader in walk([own.center]))
    return next((own for own in is_led if own.center.dims.isdisjoint(total.over)), None)


def exponentials_in(term: Node, over: Sequence[str]) -> Iterator[Follower]:
    """Each `exp(x - center)` to which a sum's term is proportional, led by the maximum of `x`."""
    for power in factors(term, over):
        exponent = _exponent(power)
        if exponent and exponent.op == "subtract" and is_linear_in(term, power):
            element, center = exponent.args
            if center.dims.isdisjoint(over):
                yield Follower(build.reduce("max", element, over), element, center, _ONE, power)


def _exponent(power: Node) -> Node | None:
    """The base is e or 2, or a static choice of them."""
    if power.op == "where" and power.args[0].is_static:
        first, second = map(_exponent, power.args[1:])
        return first if first is second else None
    return power.args[0] if power.op in ("exp", "exp2") else None


def raised(power: Node, exponent: Node) -> Node:
    """The base of `power`, to another exponent."""
    if power.op == "where":
        return build.where(power.args[0], *(raised(side, exponent) for side in power.args[1:]))
    return build.apply(power.op, exponent)


def shift_of(peak: Node) -> Node:
    """What to subtract before an exponential. An infinite maximum would leave NaN."""
    return build.where(build.apply("isinf", peak, type=BOOL), build.ZERO, peak)
