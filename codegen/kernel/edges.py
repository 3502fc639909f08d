"""Solves a kernel's orderings of positions for the depth, over all of a tile's rows and columns."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.dtypes import BOOL
from nuvecgen.codegen.graph.margins import Margin, margin_of, weights_of
from nuvecgen.codegen.graph.node import Names, Node, make, walk
from nuvecgen.codegen.kernel import axes
from nuvecgen.codegen.kernel.axes import COL, DEPTH, DEPTH_T, ROW
from nuvecgen.codegen.schedule.indexing import unflatten
from nuvecgen.codegen.schedule.plan import Plan, Stage

_DEPTH, _ZERO, _ONE = build.index(DEPTH), build.integer(0), build.integer(1)
_MOVING = axes.TILE_AXES | {axes.LAP, axes.LANE}
_ENDS = {ROW: (axes.FIRST_ROW, axes.LAST_ROW), COL: (axes.FIRST_COL, axes.LAST_COL)}


@dataclass(frozen=True)
class Edge:
    """An ordering that holds on one side of some depth, or at every depth or none."""

    when: Node
    """The static condition under which it matters."""
    margin: Margin

    @property
    def step(self) -> int:
        return _rise(self.margin)

    def across_tile(self, *, is_loosest: bool) -> Margin:
        """Without the depth, at the row and column where it is greatest, or least."""
        weights = Counter[Node]()
        for term, weight in self.margin.weights.items():
            if term is not _DEPTH and (ends := _extremes(term)):
                own = weights_of(ends[(weight > 0) == is_loosest])
                weights.update({part: weight * factor for part, factor in own.items()})
        return replace(self.margin, weights={term: own for term, own in weights.items() if own})

    def position(self, *, is_loosest: bool) -> Node:
        """The first depth at which it holds, or the first at which it no longer does."""
        rest = self.across_tile(is_loosest=is_loosest)
        return rest.value(sign=-1) if self.step > 0 else rest.value(plus=1)

    def as_limit(self) -> Node:
        """The ordering, as one between the depth and a limit for each row."""
        rest = replace(
            self.margin, weights={t: w for t, w in self.margin.weights.items() if t is not _DEPTH}
        )
        limit = rest.value(sign=-1) if self.step > 0 else rest.value(plus=1)
        is_before = make("before", (limit,), BOOL, into=(DEPTH,))
        return build.negation(is_before) if self.step > 0 else is_before


def edge_of(test: Node, when: Node) -> Edge | None:
    positions = (node for node in walk([test]) if node.op in ("index", "thinned") and node.dims)
    plain = {node: build.index(node.name.replace(DEPTH_T, DEPTH)) for node in positions}
    margin = margin_of(build.substitute([test], plain)[0])
    if margin is None or not margin.is_exact.dims.isdisjoint(_MOVING):
        return None
    is_even = all(term is _DEPTH or _extremes(term) for term in margin.weights)
    return Edge(when, margin) if is_even and abs(_rise(margin)) <= 1 else None


def _extremes(term: Node) -> tuple[Node, Node] | None:
    """The least and the greatest value of a term within a tile."""
    if term.dims.isdisjoint(_MOVING):
        return term, term
    if term.op == "index" and term.name in _ENDS:
        first, last = map(build.index, _ENDS[term.name])
        return first, last
    if term.op not in ("quotient", "remainder") or not (ends := _extremes(term.args[0])):
        return None
    if term.op == "remainder":
        return _ZERO, build.subtract(term.args[1], _ONE)
    first, last = (build.rebuild(term, [end, term.args[1]]) for end in ends)
    return first, last


def essential(edges: Iterable[Edge], plan: Plan, stage: Stage) -> list[Edge]:
    distinct: list[Edge] = []
    for edge in edges:
        distinct += [edge] * (edge not in distinct)
    return [edge for edge in distinct if not is_implied(edge, distinct, plan, stage)]


def is_implied(weak: Edge, edges: Sequence[Edge], plan: Plan, stage: Stage) -> bool:
    """Whether it says no more than that the others hold for some row, or at some depth."""
    gate, exact = ({*build.terms("and", own)} for own in (weak.when, weak.margin.is_exact))
    usable = [
        own.margin
        for own in edges
        if {*build.terms("and", own.when)} <= gate
        and exact <= {*build.terms("and", own.margin.is_exact)}
    ]
    found = [a.without(DEPTH, b).weights for a in usable for b in usable if _rise(a) > 0 > _rise(b)]
    for dim, position in unflatten(build.index(ROW), stage.frame.rows, plan.count).items():
        for weights in (Counter(margin.weights) for margin in usable if position in margin.weights):
            rise = weights.pop(position)
            last = weights_of(build.subtract(plan.count([dim]), _ONE)) if rise > 0 else {}
            weights.update({term: rise * weight for term, weight in last.items()})
            found.append({term: weight for term, weight in weights.items() if weight})
    return weak.margin.weights in found


def _rise(margin: Margin) -> int:
    return margin.weights.get(_DEPTH, 0)


def narrowed(
    starts: Sequence[Node], ends: Sequence[Node], names: Names, label: str
) -> tuple[Node, Node]:
    start = reduce(partial(build.apply, "maximum"), dict.fromkeys(starts))
    end = reduce(partial(build.apply, "minimum"), dict.fromkeys(ends))
    for node, name in ((start, f"{label}_start"), (end, f"{label}_end")):
        names.setdefault(node, name)
    return start, end


def name_exactness(edge: Edge, names: Names) -> Node:
    is_exact = edge.margin.is_exact
    for term in (term for term in edge.margin.weights if term.op == "maximum"):
        params = (node.name for node in walk([term]) if node.op == "param")
        names.setdefault(term, f"{next(params, 'limit')}_clamped")
    names |= {is_exact: "cannot_wrap", build.negation(is_exact): "may_wrap"}
    return is_exact
