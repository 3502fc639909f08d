"""Bounds a pass of a tiled product by its masks, so that whole tiles of zeros are skipped."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.dtypes import REAL
from nuvecgen.codegen.graph.node import BARRIERS, Names, Node, rewrite, walk
from nuvecgen.codegen.kernel.axes import PIECE, ROW
from nuvecgen.codegen.kernel.edges import Edge, edge_of, essential, name_exactness, narrowed
from nuvecgen.codegen.kernel.elements import Elements
from nuvecgen.codegen.kernel.tile_views import TileViews
from nuvecgen.codegen.schedule.cutter import with_values
from nuvecgen.codegen.schedule.needed import needed_tests
from nuvecgen.codegen.schedule.plan import Stage
from nuvecgen.codegen.schedule.product_stages import is_chained
from nuvecgen.codegen.schedule.products import inner_products, is_inner

_ZERO = build.integer(0)


def needed_edges(totals: Sequence[Node], views: TileViews, left: Elements) -> list[Edge]:
    """The orderings that a term must meet to count in any of the sums."""
    stage = views.stage
    assert stage.contraction is not None
    known = {*stage.contraction.batch, *stage.frame.rows, *stage.contraction.depth}
    needed = ((test, when) for test, when in needed_tests(totals) if test.dims <= known)
    solved = (edge_of(views.lower(left, test), when) for test, when in needed)
    return essential(
        (own for own in solved if own and (own.step or _has_data(own))), views.plan, stage
    )


def _has_data(edge: Edge) -> bool:
    """A length for each sequence may leave a whole tile of rows with nothing to do."""
    return any(node.op == "load" for node in walk(edge.margin.weights))


def needed_spans(totals: Sequence[Node], views: TileViews, left: Elements) -> list[Node]:
    return [views.lower(left, test) for test, _ in needed_tests(totals) if test.op == "spanned"]


def depth_range(
    needed: Sequence[Edge], spans: Sequence[Node], views: TileViews
) -> tuple[Node, Node]:
    """Where a pass starts and ends."""
    plan, stage = views.plan, views.stage
    assert stage.contraction is not None
    starts, ends = [build.integer(0)], [plan.count(stage.contraction.depth)]
    if pieces := stage.pieces:
        starts = [build.multiply(build.index(PIECE), pieces.width)]
        ends.append(build.multiply(build.add(build.index(PIECE), build.integer(1)), pieces.width))
    starts += (span.args[1] for span in spans)
    ends += (span.args[2] for span in spans)
    for edge in needed:
        own = starts if edge.step > 0 else ends
        position = edge.position(is_loosest=True)
        if not edge.step:
            margin = edge.across_tile(is_loosest=True).value()
            position = build.where(build.apply("less", margin, _ZERO), _ZERO, own[0])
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
    needed = [pair for pair in needed_tests(totals) if pair[0].dims & depth and pair[0].dims & rows]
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
