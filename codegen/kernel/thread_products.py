"""Maps tiled products to threads.

A threadgroup takes 32 rows, with a team of eight threads for each. Operands are computed into
threadgroup memory, from where SIMD groups multiply them.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.conditions import needs
from nuvecgen.codegen.graph.dtypes import REAL
from nuvecgen.codegen.graph.node import Node, make, walk
from nuvecgen.codegen.graph.primitive import Primitives
from nuvecgen.codegen.kernel.axes import COL, DEPTH, LANE, ROW
from nuvecgen.codegen.kernel.elements import identity_of
from nuvecgen.codegen.kernel.function import Kernel
from nuvecgen.codegen.kernel.threads import SHARED, TEAM, array, builtin, by_one_thread, element
from nuvecgen.codegen.kernel.tree import (
    Block,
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

ROWS, LANES = 32, 8
LENGTHS = {COL: "ITEMS", DEPTH: str(ROWS // LANES)}
"""How many positions of a tile's second axis each thread has."""
SHARED_WORDS = (ROWS * ROWS + ROWS * LANES * 16) // 2
"""Both operands as floats, the right one for 16 items."""

_BARRIER = Call("threadgroup_barrier", (builtin("mem_flags::mem_threadgroup"),))


def map_products(kernel: Kernel, primitives: Primitives) -> Kernel:
    mapper = _Mapper(kernel, primitives)
    body = transformed(rewritten(kernel.body, mapper.value, mapper.names), mapper.statement)
    return replace(kernel, body=_with_columns(body), names=mapper.names)


class _Mapper:
    def __init__(self, kernel: Kernel, primitives: Primitives) -> None:
        self.kernel, self.primitives, self.names = kernel, primitives, dict(kernel.names)
        starts = (own for own, _ in descend(kernel.body) if isinstance(own, Start))
        self.tiles = {start.state: start.shape[1] for start in starts if start.shape[1:]}
        """The variables that SIMD groups hold, and the second axis of each."""
        self.terms: dict[Node, tuple[str, Node]] = {}
        """For a thread's own total: the reduction, and what it takes of each position."""

    def _spilled(self, tile: Node) -> Node:
        items = array(tile, REAL, LENGTHS[self.tiles[tile]])
        self.names[items] = f"{self.names[tile].removesuffix('_so_far')}_items"
        return items

    def value(self, node: Node, args: list[Node]) -> Node:
        if node.op == "settled" and args[0] in self.tiles:
            return element(self._spilled(args[0]), self.tiles[args[0]])
        if node.op == "reduce":
            total = make("state", (), node.type, into=(LANE, ROW), value=node)
            self.terms[total] = node.name, args[0]
            self.names[total] = self.names[node].replace("tile_", "lane_", 1)
            return make("reduce", (total,), node.type, name=node.name, into=(LANE,))
        return build.rebuild(node, args)

    def statement(self, statement: Statement) -> Block:
        match statement:
            case Start(state) if state in self.tiles:
                return statement, Start(self._spilled(state), None)
            case Update(state, value) if state in self.tiles:
                return tuple(self._multiply(state, value))
            case Loop(body=body):
                calls = (own for own, _ in unbranched(body) if isinstance(own, Call))
                tiles = (call.arguments[0] for call in calls if call.name == "multiply_add")
                spills = [Call("spill", (self._spilled(t), t, TEAM, SHARED)) for t in tiles]
                return replace(statement, body=tuple(self._with_totals(body))), *spills
            case Store():
                return (by_one_thread(statement),)
        return (statement,)

    def _multiply(self, tile: Node, dot: Node) -> Iterator[Statement]:
        (left, right, start), across = dot.args, self.tiles[tile]
        if start is not tile:
            yield Call("scale_rows", (tile, start.args[1], TEAM, SHARED))
        yield _BARRIER
        yield Items(dot.over[:1], (Call("set_left", (SHARED, TEAM, builtin("i"), left)),))
        put = Call("set_right", (SHARED, builtin("cell"), right), LENGTHS[across])
        yield Items((dot.over[1], across), (put,), self._lies_along(right, dot.over[1]))
        yield Call("multiply_add", (tile, TEAM, SHARED))

    def _with_totals(self, body: Block) -> Iterator[Statement]:
        """Each thread reduces its own positions, ahead of the first statement that needs that."""
        roots = [(node, when) for own, when in descend(body) for node in operands_of(own)]
        need, done = needs(roots), set[Node]()

        def terms(node: Node) -> tuple[Node, ...]:
            return self.terms[node][1:] if node in self.terms else node.args

        for statement in body:
            own = (node for inner, _ in descend([statement]) for node in operands_of(inner))
            for total in (node for node in walk(own, terms) if node in self.terms.keys() - done):
                done.add(total)
                kind, term = self.terms[total]
                joined = make("join", (total, term), total.type, name=kind)
                yield Start(total, identity_of(self.primitives[kind].identity, total.type))
                when = build.all_of(need.get(total, ()))
                yield from under(when, Items((DEPTH,), (Update(total, joined),)))
            yield statement

    def _lies_along(self, operand: Node, axis: str) -> bool:
        """Whether this axis is the last dimension of the tensor that it reads."""
        for load in (node for node in walk([operand]) if node.op == "load" and axis in node.dims):
            last = ("stride", load.name, len(self.kernel.plan.buffers[load.name].dims) - 1)
            for step in walk(load.args[:1]):
                if any((arg.op, arg.name, arg.value) == last for arg in step.args):
                    return axis in step.dims
        return False


def _with_columns(body: Block) -> Block:
    """The stores of whole tiles share a loop over each thread's columns."""
    kept: list[Statement] = []
    stores: list[Statement] = []
    for statement, when in unbranched(body):
        is_wide = isinstance(statement, Store) and COL in statement.mask.dims
        (stores if is_wide else kept).extend(under(when, statement))
    return (*kept, Items((COL,), tuple(stores))) if stores else tuple(kept)
