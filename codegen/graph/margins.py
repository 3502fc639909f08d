"""Reads an ordering of integers as a weighted sum, which says along what it changes and how."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.dtypes import INDEX
from nuvecgen.codegen.graph.node import Node, walk

ORDERINGS = ("less", "less_equal", "greater", "greater_equal")

# Within these, no sum of a formula's terms comes near the ends of 64 bits.
_LARGEST_WEIGHT, _LARGEST_TERM = 2**16, 2**31 - 1
_SIGNS = {"add": (1, 1), "subtract": (1, -1), "negative": (-1,)}
_NARROW = ("int8", "int16", "int32", "uint8", "uint16", "uint32")
_ONE, _FAR = build.integer(1), build.integer(2**59)


@dataclass(frozen=True)
class Margin:
    """The ordering holds where the sum of each term times its weight is not negative."""

    weights: Mapping[Node, int]
    """The constant is the weight of 1."""
    is_exact: Node
    """Neither side wraps around. Otherwise the margin says nothing about the ordering."""

    def slope(self, dim: str) -> int | None:
        """How much it grows with each step along `dim`, if that is a constant."""
        index = build.index(dim)
        is_even = all(t is index or dim not in t.dims for t in (*self.weights, self.is_exact))
        return self.weights.get(index, 0) if is_even else None

    def at(self, dim: str, *, is_last: bool) -> Margin:
        """At the first or the last position of a dimension that has a slope."""
        weights = Counter(self.weights)
        slope = weights.pop(build.index(dim), 0) * is_last
        weights.update({build.size(dim): slope, _ONE: -slope})
        return replace(self, weights={term: weight for term, weight in weights.items() if weight})

    def without(self, dim: str, other: Margin) -> Margin:
        """Where this one grows along `dim` and the other falls: what must hold if both do."""
        index, weights = build.index(dim), Counter[Node]()
        for own, scale in ((self, -other.weights[index]), (other, self.weights[index])):
            weights.update({term: weight * scale for term, weight in own.weights.items()})
        is_exact = build.all_of([self.is_exact, other.is_exact])
        return Margin({term: weight for term, weight in weights.items() if weight}, is_exact)

    def value(self, sign: int = 1, plus: int = 0) -> Node:
        weights = Counter({term: sign * weight for term, weight in self.weights.items()})
        weights[_ONE] = weights.pop(_ONE, 0) + plus
        total = build.integer(0)
        for term, weight in sorted(weights.items(), key=lambda pair: pair[1] < 0):
            join = build.add if weight >= 0 else build.subtract
            total = join(total, build.multiply(build.integer(abs(weight)), term))
        return total

    def holds(self) -> Node:
        least = self
        for dim in (term.name for term in self.weights if term.op == "index"):
            least = least.at(dim, is_last=self.weights[build.index(dim)] < 0)
        if {*least.weights} <= {_ONE} and least.weights.get(_ONE, 0) >= 0:
            return build.TRUE
        return build.apply("greater_equal", self.value(), build.integer(0))


def margin_of(test: Node) -> Margin | None:
    if test.op not in ORDERINGS or test.args[0].type != INDEX:
        return None
    sides = test.args if test.op.startswith("less") else test.args[::-1]
    small, large = (weights_of(_clamped_if_alone(*own)) for own in (sides, sides[::-1]))
    for term, weight in (*large.items(), *small.items()):
        if abs(weight) > (_LARGEST_TERM if term is _ONE else _LARGEST_WEIGHT):
            return None
    is_exact = build.all_of(map(_is_modest, (*large, *small)))
    large.subtract(small)
    large[_ONE] -= not test.op.endswith("equal")
    return Margin({term: weight for term, weight in large.items() if weight}, is_exact)


def _clamped_if_alone(side: Node, other: Node) -> Node:
    """A param that is only compared with positions may as well be smaller, and then cannot wrap."""
    is_alone = not side.dims and not _parts(side) and _is_modest(side) is not build.TRUE
    if is_alone and all(_is_modest(term) is build.TRUE for term in weights_of(other)):
        return build.apply("maximum", build.apply("minimum", side, _FAR), build.negative(_FAR))
    return side


def weights_of(root: Node) -> Counter[Node]:
    """An integer as a weighted sum of terms."""
    weights = Counter({root: 1})
    for node in reversed(walk([root], lambda node: [part for part, _ in _parts(node)])):
        if parts := _parts(node):
            weight = weights.pop(node)
            for part, factor in parts:
                weights[part] += weight * factor
    return Counter({node: weights[node] for node in walk([root, _ONE]) if node in weights})


def _parts(node: Node) -> list[tuple[Node, int]]:
    """What a node is a weighted sum of, or nothing if it is a term."""
    if node.op == "const":
        return [] if node is _ONE else [(_ONE, node.value)]
    if node.op == "multiply":
        pairs = (node.args, node.args[::-1])
        return [(part, factor.value) for factor, part in pairs if factor.op == "const"][:1]
    return list(zip(node.args, _SIGNS.get(node.op, ()), strict=False))


def _is_modest(term: Node) -> Node:
    is_narrow = term.op == "convert" and term.args[0].type.name in _NARROW
    is_clamped = term.op == "maximum" and term.args[0].op == "minimum" and _FAR in term.args[0].args
    if (
        is_narrow
        or (is_clamped and build.negative(_FAR) in term.args)
        or term.op in ("const", "index", "size", "quotient", "remainder")
    ):
        return build.TRUE
    low, high = build.integer(-_LARGEST_TERM), build.integer(_LARGEST_TERM)
    return build.all_of([build.apply("greater", term, low), build.apply("less", term, high)])
