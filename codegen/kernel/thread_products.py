"""Maps tiled products to threads.

Sums and left operands stay in registers, as arrays in the layout of SIMD-group matrices. A right
operand, which all rows share, goes through threadgroup memory.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.conditions import needs
from nuvecgen.codegen.graph.dtypes import REAL
from nuvecgen.codegen.graph.node import Node, make, walk
from nuvecgen.codegen.graph.primitive import Primitives
from nuvecgen.codegen.kernel.axes import COL, DEPTH, HOLDS, LANE, ROW
from nuvecgen.codegen.kernel.elements import identity_of
from nuvecgen.codegen.kernel.function import Kernel
from nuvecgen.codegen.kernel.settling import given_that
from nuvecgen.codegen.kernel.thread_items import ItemLoops
from nuvecgen.codegen.kernel.thread_shapes import shape_of
from nuvecgen.codegen.kernel.thread_staging import staged
from nuvecgen.codegen.kernel.threads import builtin, by_one_thread
from nuvecgen.codegen.kernel.tree import (
    Block,
    Branch,
    Call,
    Items,
    Loop,
    Start,
    Statement,
    Store,
    Update,
    descend,
    operands_of,
    rewritten,
    transformed,
    unbranched,
    under,
)


def map_products(kernel: Kernel, primitives: Primitives) -> Kernel:
    mapper = _Mapper(kernel, primitives)
    # Rows of the left operand are read again at each step, which leaves registers for the sums.
    body = given_that([build.negation(HOLDS)], kernel.body, mapper.names)
    mapper.shared = _shared_terms(body)
    body = transformed(rewritten(body, mapper.value, mapper.names), mapper.statement)
    return replace(kernel, body=mapper.with_stores(body), names=mapper.names)


def _shared_terms(body: Block) -> set[Node]:
    """The tiles that are reduced along the depth and used again, such as scores."""
    roots = [(node, when) for own, when in descend(body) for node in operands_of(own)]
    need = needs(roots)
    uses = Counter(arg for node in need for arg in node.args)
    terms = (node.args[0] for node in need if node.op == "reduce" and node.over == (DEPTH,))
    computed = (own for own in terms if own.op not in ("load", "settled") and not need[own])
    return {own for own in computed if uses[own] > 1 and own.dims >= {ROW, DEPTH}}


class _Mapper:
    def __init__(self, kernel: Kernel, primitives: Primitives) -> None:
        self.kernel, self.primitives, self.names = kernel, primitives, dict(kernel.names)
        self.shape = shape_of(kernel.stage)
        self.loops = ItemLoops(kernel, self.shape, self.names)
        self.is_by_vectors = not kernel.stage.frame.cols and self.shape.lanes != 4
        self.items: dict[Node, Node] = {}
        """For each variable that is a tile: the item that a thread's loops are at."""
        for start, _ in descend(kernel.body):
            if isinstance(start, Start) and start.shape[1:]:
                axis = None if self.is_by_vectors else start.shape[1]
                self.items[start.state] = self.loops.item(
                    start.state, self.names[start.state], axis
                )
        self.terms: dict[Node, tuple[str, Node]] = {}
        """For a thread's own total: the reduction, and what it takes of each position."""
        self.shared: set[Node] = set()
        self.kept: dict[Node, Node] = {}
        """For the item of an array that holds a shared term: that term."""

    def value(self, node: Node, args: list[Node]) -> Node:
        if node.op == "settled" and node.args[0] in self.items:
            self.names.pop(node, None)
            return args[0]
        if node.op == "reduce" and node.over == (DEPTH,):
            total = make("state", (), node.type, into=(LANE, ROW), value=node)
            self.terms[total] = node.name, args[0]
            self.names[total] = self.names[node].replace("tile_", "lane_", 1)
            return make("reduce", (total,), node.type, name=node.name, into=(LANE,))
        new = self.items.get(node) or build.rebuild(node, args)
        if node in self.shared:
            item = self.loops.item(node, self.names.get(node, "term") + "_items", DEPTH)
            self.names |= {new: self.names.pop(node)} if node in self.names else {}
            self.kept[item] = new
            return item
        return new

    def statement(self, statement: Statement) -> Block:
        match statement:
            case Start(state, initial) if state in self.items.values():
                return (Start(state.args[0], initial),)
            case Update(state, value) if value.op == "dot":
                return (Items((), tuple(self._multiply(state, value))),)
            case Update(state) if state in self.items.values():
                return self.loops.each(DEPTH if self.is_by_vectors else COL, (statement,))
            case Loop(axis, body=body) if axis == DEPTH:
                return (replace(statement, body=tuple(self._with_totals(body))),)
            case Store():
                return (by_one_thread(statement),)
        return (statement,)

    def _multiply(self, total: Node, dot: Node) -> Iterator[Statement]:
        (left, right, start), (axis, _) = dot.args, dot.over
        if start is not total:
            yield from self.loops.each(COL, (Update(total, start),))
        items, filling = self._left_items(left, dot, axis, self.names[total.args[0]])
        yield from filling
        tile, staging = staged(right, axis if dot.name else COL, dot, self.loops)
        yield from staging
        yield Call("multiply_add", (total.args[0], items, tile, builtin("has_rows")))

    def _left_items(self, left: Node, dot: Node, axis: str, total: str) -> tuple[Node, Block]:
        """The array that holds a left operand, and the statements that fill it."""
        line = self.loops.from_line(left, axis) if self.shape.has_one_row else None
        if left in self.kept or (line and line.type == REAL):
            return (line or left).args[0], ()
        label = self.names.get(left, total.removesuffix("_so_far") + "_left")
        item = self.loops.item((dot, "left"), f"{label}_items", axis)
        filling = Branch(builtin("has_rows"), self.loops.each(axis, (Update(item, left),)))
        return item.args[0], (Start(item.args[0], None), filling)

    def _with_totals(self, body: Block) -> Iterator[Statement]:
        """Each thread reduces its own positions, ahead of the first statement that needs that."""
        roots = [(node, when) for own, when in descend(body) for node in operands_of(own)]
        need, done = needs(roots), set[Node]()

        # An array leads to its item, an item to its term, and a total to what it takes.
        sources = {item.args[0]: item for item in self.kept} | self.kept
        sources |= {total: term for total, (_, term) in self.terms.items()}

        def terms(node: Node) -> tuple[Node, ...]:
            return (sources[node],) if node in sources else node.args

        for statement in body:
            own = (node for inner, _ in descend([statement]) for node in operands_of(inner))
            for node in walk(own, terms):
                totals = [key for key, (_, term) in self.terms.items() if node in (key, term)]
                if node not in done and (node in self.kept or node in self.terms):
                    done.update([node, *totals])
                    when = build.TRUE if node in self.kept else build.all_of(need.get(node, ()))
                    yield from self._totals(totals, when)
            yield statement

    def _totals(self, totals: Sequence[Node], when: Node) -> Iterator[Statement]:
        """All take the same term, and the loop that works it out keeps it if it is shared."""
        item = self.terms[totals[0]][1]
        term, steps = self.kept.get(item, item), []
        if item in self.kept:
            yield Start(item.args[0], None)
            steps.append(Update(item, term))
        for total in totals:
            kind = self.terms[total][0]
            yield Start(total, identity_of(self.primitives[kind].identity, total.type))
            steps.append(Update(total, make("join", (total, term), total.type, name=kind)))
        yield from under(when, *self.loops.each(DEPTH, tuple(steps)))

    def with_stores(self, body: Block) -> Block:
        """The stores of whole tiles share a loop over each thread's columns."""
        kept: list[Statement] = []
        wide: list[Statement] = []
        narrow: list[Statement] = []
        for statement, when in unbranched(body):
            own = kept if not isinstance(statement, Store) else narrow
            is_wide = isinstance(statement, Store) and COL in statement.mask.dims
            (wide if is_wide else own).extend(under(when, statement))
        return *kept, *self.loops.rows(tuple(narrow)), *self.loops.each(COL, tuple(wide))
