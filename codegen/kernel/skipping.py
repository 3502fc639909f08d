"""Bounds a pass of a tiled product by its masks, so that whole tiles of zeros are skipped."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.margins import Margin, margin_of
from nuvecgen.codegen.graph.node import BARRIERS, Node, walk


@dataclass(frozen=True)
class Bound:
    """Under a static condition, no term counts from `edge` on, or before it."""

    when: Node
    margin: Margin
    """The ordering that gives it. Where that is not exact, nothing is skipped."""
    is_end: bool
    edge: Node
    grows_with_row: bool


def bounds(totals: Sequence[Node], row: str, depth: str, batch: Sequence[str]) -> list[Bound]:
    found = [*_all_bounds(totals, row, depth, batch)]
    # What holds for the row that reaches furthest adds nothing to what holds for each row.
    rises = [(own, own.margin.slope(row)) for own in found]
    loosest = [(own.when, own.margin.at(row, is_last=rise > 0)) for own, rise in rises if rise]
    return [own for own in found if (own.when, own.margin) not in loosest]


def _all_bounds(
    totals: Sequence[Node], row: str, depth: str, batch: Sequence[str]
) -> Iterator[Bound]:
    terms = walk(
        (a for total in totals for a in total.args), lambda n: () if n.op in BARRIERS else n.args
    )
    for test in terms:
        if margin_of(test) is None or not {depth} <= test.dims <= {depth, row, *batch}:
            continue
        for holds in (False, True):
            when = build.all_of(_Assuming(test, holds).adds_nothing(total) for total in totals)
            needed = build.negation(test) if holds else test
            if when is not build.FALSE and (bound := _bound(needed, when, row, depth)):
                yield bound


def _bound(needed: Node, when: Node, row: str, depth: str) -> Bound | None:
    margin = margin_of(needed)
    if margin is None or any(node.op in BARRIERS for node in walk([needed])):
        return None
    step, rise = margin.slope(depth), margin.slope(row)
    if step not in (1, -1) or rise is None:
        return None
    first = margin.at(depth, is_last=False)
    if step == -1:
        return Bound(when, margin, True, first.value(plus=1), rise > 0)
    return Bound(when, margin, False, first.value(sign=-1), rise < 0)


class _Assuming:
    """Each answer is the static condition under which it follows from one comparison."""

    def __init__(self, test: Node, holds: bool) -> None:
        self.known = {test: holds, build.negation(test): not holds}
        self.is_constant = cache(self._is_constant)

    def adds_nothing(self, total: Node) -> Node:
        identity = {"": 0.0, "sum": 0.0, "max": -math.inf, "min": math.inf}.get(total.name)
        if identity is None or total.type.kind != "float":
            return build.FALSE
        return build.any_of(self.is_constant(arg, identity) for arg in total.args)

    def _is_constant(self, node: Node, value: float) -> Node:
        if node.op == "const" or node in self.known:
            return build.TRUE if self.known.get(node, node.value) == value else build.FALSE
        if node.is_static:
            return node if value else build.negation(node)
        own = [self.is_constant(arg, value) for arg in node.args if node.op not in BARRIERS]
        match node.op:
            case "where":
                chooses = [self.is_constant(node.args[0], side) for side in (True, False)]
                ways = ((chooses[0], own[1]), (chooses[1], own[2]), own[1:])
                return build.any_of(map(build.all_of, ways))
            case "and" | "or":
                return (build.all_of if (node.op == "and") == value else build.any_of)(own)
            case "not":
                return self.is_constant(node.args[0], not value)
            case "exp" if value == 0:
                return self.is_constant(node.args[0], -math.inf)
            case "negative":
                return self.is_constant(node.args[0], -value)
            case "multiply" if value == 0:
                return build.any_of(own)
            case "divide" | "round" if value == 0:
                return own[0]
            case "add" | "subtract" if value == 0:
                return build.all_of(own)
            case "add":
                return build.any_of(own)
            case "subtract":
                return own[0]
        return build.FALSE
