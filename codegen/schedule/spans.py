"""Bounds attention's loops by masks that read tensors, such as where each document starts.

For each block of rows, small launches find the span of the depth in which the masks may hold,
and that in which they must. No tensor has to be sorted for that, and the host reads none.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import dataclass, replace

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.dtypes import BOOL, INDEX
from nuvecgen.codegen.graph.margins import margin_of
from nuvecgen.codegen.graph.node import BARRIERS, Node, make, walk
from nuvecgen.codegen.schedule.cutter import Cutter, read, with_values
from nuvecgen.codegen.schedule.indexing import at_positions
from nuvecgen.codegen.schedule.needed import needed_tests
from nuvecgen.codegen.schedule.plan import Stage, Write
from nuvecgen.codegen.schedule.product_stages import is_chained
from nuvecgen.codegen.schedule.products import is_inner

BLOCK_ROWS = 64

_ZERO, _ONE = build.integer(0), build.integer(1)

_MIRRORED = {
    "less": "greater",
    "less_equal": "greater_equal",
    "greater": "less",
    "greater_equal": "less_equal",
}
_LABELS = ("span_start", "span_end", "full_span_start", "full_span_end")


@dataclass(frozen=True)
class _Ordering:
    """One side varies along the depth, and the other along the rows."""

    op: str
    along: Node
    across: Node
    is_exact: Node = build.TRUE
    """Otherwise it says nothing of the test that it came from."""


_Gated = tuple[Node, _Ordering]
"""The static condition under which it is needed, and an ordering."""


def with_spans(cutter: Cutter, stage: Stage, cut: Callable[[Cutter], None]) -> Stage:
    """Adds those launches, and marks each such test as `spanned`."""
    tiles = stage.contraction
    if not (tiles and is_chained(stage) and stage.frame.rows):
        return stage
    roots, row, depth = [write.value for write in stage.writes], stage.frame.rows[0], {*tiles.depth}
    totals = [node for node in walk(roots) if node.op in BARRIERS and not is_inner(node)]
    tests = {
        test: (when, orderings)
        for test, when in needed_tests(totals)
        if test.dims <= {row, *depth, *tiles.batch}
        and _needs_a_search(test, row, depth)
        and (orderings := [*_separated(test, row, depth)])
    }
    if not tests or cutter.chunks:
        return stage
    blocks = _Blocks(cutter, row)
    gated = [(when, own) for when, orderings in tests.values() for own in orderings]
    may, must = (blocks.widened(gated, is_sure=own) for own in (False, True))
    along = _Depth(cutter, tiles.depth)
    bounds = (*along.span(may), *along.span(must, has_no_gaps=True))
    when = build.any_of(write.when for write in stage.writes)
    stores: dict[Node, Write] = {}
    for bound, label in zip(bounds, _LABELS, strict=True):
        if not bound.is_host and bound not in stores:
            cutter.names[bound] = label
            stores[bound] = Write(
                cutter.buffer(bound, cutter.ordered(bound.dims), when=when), bound
            )
    cut(replace(cutter, pending=[*stores.values()]))

    own = {blocks.dim: make("quotient", (build.index(row), build.integer(BLOCK_ROWS)), INDEX)}
    reads = [build.take(read(stores[n].buffer, n), own) if n in stores else n for n in bounds]
    marked = {test: make("spanned", (test, *reads), BOOL) for test in tests}
    marked |= {build.negation(test): build.negation(new) for test, new in marked.items()}
    values = build.substitute(roots, marked, cutter.names)
    return replace(stage, writes=tuple(with_values(stage.writes, values)))


def _needs_a_search(test: Node, row: str, depth: Set[str]) -> bool:
    """A kernel solves the others itself, such as those with one length for each sequence."""
    read = {dim for node in walk([test]) if node.op == "input" for dim in node.dims}
    return not test.dims.isdisjoint(depth) and not read.isdisjoint({row, *depth})


def _separated(test: Node, row: str, depth: Set[str]) -> Iterator[_Ordering]:
    for op, (along, across) in ((test.op, test.args), (_MIRRORED.get(test.op), test.args[::-1])):
        if row not in along.dims and depth.isdisjoint(across.dims):
            both = ("less_equal", "greater_equal") if test.op == "equal" else ()
            yield from (_Ordering(own, along, across) for own in both or [op] if own in _MIRRORED)
            return
    margin = margin_of(test)
    if margin and not any(row in term.dims and term.dims & depth for term in margin.weights):
        moving, rest = (
            replace(
                margin,
                weights={t: w for t, w in margin.weights.items() if bool(t.dims & depth) == side},
            )
            for side in (True, False)
        )
        yield _Ordering("greater_equal", moving.value(), rest.value(sign=-1), margin.is_exact)


class _Blocks:
    def __init__(self, cutter: Cutter, row: str) -> None:
        size, rows = build.integer(BLOCK_ROWS), cutter.count([row])
        self.dim = cutter.new_dim("row_blocks", build.ceil_divide(rows, size), before=row)
        self.place = cutter.new_dim("block_rows", size, after=cutter.order[-1])
        cutter.slight.add(self.dim)
        cutter.narrow.add(self.place)
        own = build.add(build.multiply(build.index(self.dim), size), build.index(self.place))
        self.row, self.names = row, cutter.names
        self.at = {row: build.apply("minimum", own, build.subtract(rows, build.integer(1)))}

    def widened(self, gated: Sequence[_Gated], *, is_sure: bool) -> list[_Gated]:
        """Each ordering as it may hold for some row of a block, or surely does for every row."""
        found = []
        for when, own in gated:
            is_highest = own.op.startswith("less") != is_sure
            extreme = self._over_rows("max" if is_highest else "min", own.across)
            is_exact = build.all_of(map(self._in_every_row, build.terms("and", own.is_exact)))
            found.append((when, replace(own, across=extreme, is_exact=is_exact)))
        return found

    def _over_rows(self, reduction: str, value: Node) -> Node:
        if self.row not in value.dims:
            return value
        extreme = build.reduce(reduction, at_positions(value, self.at), [self.place])
        self.names.setdefault(extreme, f"{reduction}_{self.names.get(value, 'limit')}")
        return extreme

    def _in_every_row(self, condition: Node) -> Node:
        if self.row not in condition.dims:
            return condition
        least = self._over_rows("min", build.convert(condition, INDEX))
        return build.apply("greater", least, build.integer(0))


class _Depth:
    def __init__(self, cutter: Cutter, dims: Sequence[str]) -> None:
        self.dims, self.size, self.names = dims, cutter.count(dims), cutter.names
        self.position = _ZERO
        for dim in dims:
            earlier = build.multiply(self.position, cutter.count([dim]))
            self.position = build.add(earlier, build.index(dim))

    def span(self, gated: Sequence[_Gated], *, has_no_gaps: bool = False) -> tuple[Node, Node]:
        """Where the orderings first hold, and where they end. Some may say nothing. A span that
        `has_no_gaps` is then empty, and the other goes without them."""
        if all(own.along is self.position and own.is_exact is build.TRUE for _, own in gated):
            return self._solved(gated)
        unknown = build.const(not has_no_gaps, BOOL)
        tests = ((when, build.apply(own.op, own.along, own.across), own) for when, own in gated)
        holds = build.all_of(
            build.where(when, build.where(own.is_exact, test, unknown), build.TRUE)
            for when, test, own in tests
        )
        following = build.add(self.position, _ONE)
        start = build.reduce("min", build.where(holds, self.position, self.size), self.dims)
        end = build.reduce("max", build.where(holds, following, _ZERO), self.dims)
        self.names.setdefault(holds, "all_rows_see" if has_no_gaps else "some_row_sees")
        if not has_no_gaps:
            return start, end
        count = build.reduce("sum", build.convert(holds, INDEX), self.dims)
        is_whole = build.apply("equal", build.add(start, count), end)
        self.names |= {end: "seen_end", count: "seen_count", is_whole: "has_no_gaps"}
        return start, build.where(is_whole, end, _ZERO)

    def _solved(self, gated: Sequence[_Gated]) -> tuple[Node, Node]:
        """Limits on the position itself need no search."""
        start, end = _ZERO, self.size
        for when, own in gated:
            limit = build.apply("minimum", own.across, self.size)
            limit = build.add(limit, _ONE) if own.op in ("less_equal", "greater") else limit
            if own.op.startswith("less"):
                end = build.where(when, build.apply("minimum", end, limit), end)
            else:
                start = build.where(when, build.apply("maximum", start, limit), start)
        return start, end
