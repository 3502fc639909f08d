"""Bounds attention's loops by masks that read tensors, such as where each document starts.

For each block of rows, two small launches find the span of the depth in which the masks may hold,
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
    may, must = (blocks.holds(gated, is_sure=own) for own in (False, True))
    bounds = _bounds(may, must, tiles.depth, cutter)
    when = build.any_of(write.when for write in stage.writes)
    stores = []
    for bound, label in zip(bounds, _LABELS, strict=True):
        cutter.names[bound] = label
        stores.append(Write(cutter.buffer(bound, cutter.ordered(bound.dims), when=when), bound))
    cut(replace(cutter, pending=[*stores]))

    own = {blocks.dim: make("quotient", (build.index(row), build.integer(BLOCK_ROWS)), INDEX)}
    reads = [build.take(read(store.buffer, store.value), own) for store in stores]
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
        own = build.add(build.multiply(build.index(self.dim), size), build.index(self.place))
        self.row, self.names = row, cutter.names
        self.at = {row: build.apply("minimum", own, build.subtract(rows, build.integer(1)))}

    def holds(self, gated: Sequence[tuple[Node, _Ordering]], *, is_sure: bool) -> Node:
        """Where they may all hold for some row of a block, or surely do for every row."""
        tests = []
        for when, own in gated:
            is_highest = own.op.startswith("less") != is_sure
            extreme = self._over_rows("max" if is_highest else "min", own.across)
            test = build.apply(own.op, own.along, extreme)
            is_exact = build.all_of(map(self._in_every_row, build.terms("and", own.is_exact)))
            test = build.where(is_exact, test, build.const(not is_sure, BOOL))
            tests.append(build.where(when, test, build.TRUE))
        return build.all_of(tests)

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


def _bounds(may: Node, must: Node, depth: Sequence[str], cutter: Cutter) -> tuple[Node, ...]:
    position = zero = build.integer(0)
    for dim in depth:
        position = build.add(build.multiply(position, cutter.count([dim])), build.index(dim))
    following = build.add(position, build.integer(1))

    def span(holds: Node) -> tuple[Node, Node]:
        start = build.reduce("min", build.where(holds, position, cutter.count(depth)), depth)
        return start, build.reduce("max", build.where(holds, following, zero), depth)

    start, end = span(must)
    count = build.reduce("sum", build.convert(must, INDEX), depth)
    has_no_gaps = build.apply("equal", build.add(start, count), end)
    return *span(may), start, build.where(has_no_gaps, end, zero)
