"""Bounds a pass of a tiled product by its masks, so that whole tiles of zeros are skipped."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.dtypes import REAL
from nuvecgen.codegen.graph.host import HOST_OPS
from nuvecgen.codegen.graph.margins import margin_of
from nuvecgen.codegen.graph.node import BARRIERS, Names, Node, rewrite, walk
from nuvecgen.codegen.kernel.axes import PIECE, ROW
from nuvecgen.codegen.kernel.edges import Edge, edge_of, essential, name_exactness, narrowed
from nuvecgen.codegen.kernel.elements import Elements
from nuvecgen.codegen.kernel.tile_views import TileViews
from nuvecgen.codegen.schedule.cutter import with_values
from nuvecgen.codegen.schedule.plan import Stage
from nuvecgen.codegen.schedule.product_stages import is_chained
from nuvecgen.codegen.schedule.products import inner_products, is_inner


def needed_edges(totals: Sequence[Node], views: TileViews, left: Elements) -> list[Edge]:
    """The orderings that a term must meet to count in any of the sums."""
    stage = views.stage
    assert stage.contraction is not None
    known = {*stage.contraction.batch, *stage.frame.rows, *stage.contraction.depth}
    needed = ((test, when) for test, when in _needed(totals) if test.dims <= known)
    solved = (edge_of(views.lower(left, test), when) for test, when in needed)
    return essential((own for own in solved if own and own.step), views.plan, stage)


def depth_range(needed: Sequence[Edge], views: TileViews) -> tuple[Node, Node]:
    """Where a pass starts and ends."""
    plan, stage = views.plan, views.stage
    assert stage.contraction is not None
    starts, ends = [build.integer(0)], [plan.count(stage.contraction.depth)]
    if pieces := stage.pieces:
        starts = [build.multiply(build.index(PIECE), pieces.width)]
        ends.append(build.multiply(build.add(build.index(PIECE), build.integer(1)), pieces.width))
    for edge in needed:
        own = starts if edge.step > 0 else ends
        position = edge.position(is_loosest=True)
        exact = build.where(name_exactness(edge, views.names), position, own[0])
        own.append(build.where(edge.when, exact, own[0]))
    return narrowed(starts, ends, views.names, "depth")


def favours_later_rows(needed: Sequence[Edge]) -> bool:
    """Whether they have more to do. A window's edge, which a param sets, is taken to be far."""
    fixed = (own for own in needed if all(node.op != "param" for node in walk(own.margin.weights)))
    rises = (
        weight for own in fixed for term, weight in own.margin.weights.items() if ROW in term.dims
    )
    return sum(rises) > 0


def with_one_mask(stage: Stage, names: Names) -> Stage:
    """Where no sum waits for another, the orderings that all need are tested once, on each term."""
    roots = [write.value for write in stage.writes]
    totals = [node for node in walk(roots) if node.op in BARRIERS and not is_inner(node)]
    are_sums = all(total.name in ("", "sum") and total.type == REAL for total in totals)
    inside = walk(arg for total in totals for arg in total.args)
    if not (are_sums and is_chained(stage) and {*totals}.isdisjoint(inside)):
        return stage
    assert stage.contraction is not None
    depth, rows = {*stage.contraction.depth}, {*stage.frame.rows}
    needed = [pair for pair in _needed(totals) if pair[0].dims & depth and pair[0].dims & rows]
    mask = build.all_of(build.where(when, test, build.TRUE) for test, when in needed)
    known = {test: build.where(when, build.TRUE, test) for test, when in needed}
    known |= {build.negation(t): build.where(w, build.FALSE, build.negation(t)) for t, w in needed}

    def masked(term: Node) -> Node:
        new = rewrite(
            [term],
            lambda node, args: known.get(node) or build.rebuild(node, args),
            names,
            within=lambda node: node.op not in BARRIERS,
        )
        return build.where(mask, new[term], build.ZERO)

    new = {
        total: build.rebuild(total, [masked(a) if inner_products(a) else a for a in total.args])
        for total in totals
    }
    return replace(stage, writes=(*with_values(stage.writes, build.substitute(roots, new, names)),))


def _needed(totals: Sequence[Node]) -> Iterator[tuple[Node, Node]]:
    """Each ordering that a term must meet to count, and the static condition for that."""
    terms = walk(
        (a for total in totals for a in total.args), lambda n: () if n.op in BARRIERS else n.args
    )
    for test in filter(margin_of, terms):
        if any(node.op in BARRIERS for node in walk([test])):
            continue
        for holds in (False, True):
            when = build.all_of(_Assuming(test, holds).adds_nothing(total) for total in totals)
            if when is not build.FALSE:
                yield build.negation(test) if holds else test, when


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
            case "exp" | "exp2" if value == 0:
                return self.is_constant(node.args[0], -math.inf)
            case "round":
                return own[0]
            case "multiply" | "divide" if math.isinf(value):
                return self._is_scaled(node, own)
            case "negative":
                return self.is_constant(node.args[0], -value)
            case "multiply" if value == 0:
                return build.any_of(own)
            case "divide" if value == 0:
                return own[0]
            case "add" | "subtract" if value == 0:
                return build.all_of(own)
            case "fma":
                is_zero = build.all_of([own[2], build.any_of(own[:2])])
                return is_zero if value == 0 else build.any_of([own[2], self._is_scaled(node, own)])
            case "add":
                return build.any_of(own)
            case "subtract":
                return own[0]
        return build.FALSE

    def _is_scaled(self, node: Node, is_infinite: Sequence[Node]) -> Node:
        """A positive factor that the host knows leaves an infinity as it is."""
        ways = []
        for at in (0,) if node.op == "divide" else (0, 1):
            factor = node.args[1 - at]
            if factor.is_host and all(n.op in HOST_OPS for n in walk([factor]) if n.args):
                is_positive = build.flag(build.apply("greater", factor, build.ZERO))
                ways.append(build.all_of([is_infinite[at], is_positive]))
        return build.any_of(ways)
