"""Reads a value once for a run of neighbours that share it, such as a word of packed weights.

A kernel would load every element of a tile, even from one address. So the value is worked out on a
tile that has one element for each run, and then repeated.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.dtypes import INDEX
from nuvecgen.codegen.graph.node import Node, make, rewrite, walk
from nuvecgen.codegen.kernel.axes import COL, DEPTH, DEPTH_T, inside
from nuvecgen.codegen.kernel.function import Kernel
from nuvecgen.codegen.kernel.run_sums import summed_by_runs
from nuvecgen.codegen.kernel.thread_shapes import VECTOR_ITEMS
from nuvecgen.codegen.kernel.tree import Block, Statement, Update, transformed

# What one thread holds side by side.
_LONGEST = 8
# Unless a run fills a tile, as the columns that share a block's scale do.
_WHOLE_TILE = 128
_QUOTIENTS = ("floor_divide", "quotient")
_OF_CONSTANTS = ("const", "convert", "add", "subtract", "multiply", "shift_right")
_NOT_ELEMENTWISE = ("index", "inside", "fold", "thinned", "repeated", "dot", "search")


def share_runs(kernel: Kernel, *, on_tiles: bool) -> Kernel:
    """A thread's items are neighbours only in a vector, and down a right operand."""
    stage, plan, tiles = kernel.stage, kernel.plan, kernel.stage.contraction
    if tiles is None or stage.frame.other_cols:
        return kernel
    counts = dict.fromkeys((DEPTH, DEPTH_T), plan.count(tiles.depth))
    if on_tiles:
        counts[COL] = plan.count(stage.frame.cols)
    elif not tiles.is_by_vectors:
        del counts[DEPTH]
    body = kernel.body
    for axis, count in counts.items():
        body = transformed(body, _Runs(kernel, axis, count, on_tiles=on_tiles).shared)
    return replace(kernel, body=body)


class _Runs:
    def __init__(self, kernel: Kernel, axis: str, count: Node, *, on_tiles: bool) -> None:
        self.kernel, self.axis, self.count, self.on_tiles = kernel, axis, count, on_tiles
        self.index = build.index(axis)
        self.exists = inside(axis) if axis == COL else build.apply("less", self.index, count)
        self.lengths: dict[Node, tuple[Node, ...]] = {}
        """For each value that is constant along runs: what their length must divide."""

    def shared(self, statement: Statement) -> Block:
        if not isinstance(statement, Update):
            return (statement,)
        for node in walk([statement.value]):
            if (lengths := self._lengths(node)) is not None:
                self.lengths[node] = lengths

        def rule(node: Node, args: list[Node]) -> Node:
            if not self.lengths.get(node):
                return build.rebuild(node, args)
            is_read = any(own.op == "load" and self.axis in own.dims for own in walk([node]))
            return self._repeated(node) if is_read else node

        new = rewrite([statement.value], rule, self.kernel.names)
        value, tiles = new[statement.value], self.kernel.stage.contraction
        if tiles and tiles.is_by_vectors and self.axis == DEPTH and value.op == "add":
            total = summed_by_runs(value.args[1], self.kernel.names)
            value = build.add(value.args[0], total) if total else value
        return (replace(statement, value=value),)

    def _lengths(self, node: Node) -> tuple[Node, ...] | None:
        if self.axis not in node.dims:
            return ()
        if length := self._quotient(node):
            return (length,)
        operands: Sequence[Node] = node.args
        if node.op == "load" and not node.value:
            # If any element of a run exists, so does its first.
            terms = (term for term in build.terms("and", node.args[1]) if term is not self.exists)
            operands = (node.args[0], *terms)
        is_choice = node.op == "where" and node.args[0].is_static
        if node.op in _NOT_ELEMENTWISE or is_choice or not operands:
            return None
        if any(operand not in self.lengths for operand in operands):
            return None
        return tuple(dict.fromkeys(n for operand in operands for n in self.lengths[operand]))

    def _quotient(self, node: Node) -> Node | None:
        """The length of the runs of `index * step // divisor`, where both are compiled in."""
        if node.op != "shift_right" and (node.op not in _QUOTIENTS or node.type != INDEX):
            return None
        (scaled, divisor), one = node.args, build.integer(1)
        position, step = scaled.args if scaled.op == "multiply" else (scaled, one)
        if position.op == "convert" and position.type.name in ("int32", "uint32", "uint64"):
            position = position.args[0]
        if position is not self.index or not all(map(self._is_compiled_in, walk([step, divisor]))):
            return None
        if node.op == "shift_right" and divisor.op == "const":
            divisor = build.integer(1 << min(max(divisor.value, 0), 62))
        elif node.op == "shift_right":
            count = build.apply("maximum", build.convert(divisor, INDEX), build.integer(0))
            divisor = make("shift_left", (one, count), INDEX)
        return make("run_length", [build.convert(own, INDEX) for own in (step, divisor)], INDEX)

    def _is_compiled_in(self, node: Node) -> bool:
        if node.op == "param":
            return node.name in self.kernel.plan.constants
        return node.type.kind == "int" and node.op in _OF_CONSTANTS

    def _repeated(self, node: Node) -> Node:
        lengths = self.lengths[node]
        steps = ((own.args[0].value, own.args[1].value or 1) for own in lengths)
        fills = self.axis == COL and all(a == 1 and b % _WHOLE_TILE == 0 for a, b in steps)
        is_vector = self.axis == DEPTH and not self.on_tiles
        longest = build.integer(_WHOLE_TILE if fills else VECTOR_ITEMS if is_vector else _LONGEST)
        common = reduce(lambda a, b: make("gcd", (b, a), INDEX), lengths, longest)
        # Triton needs it as a constant, which the launcher works out.
        run = make("flag", (common,), INDEX) if self.on_tiles else common
        firsts = make("thinned", (run,), INDEX, name=self.axis, into=(self.axis,))
        exists = build.apply("less", firsts, self.count)
        names = self.kernel.names
        names |= (
            {firsts: f"run_{self.axis}", exists: "run_inside"} if self.on_tiles else {run: "run"}
        )
        (thin,) = build.substitute([node], {self.index: firsts, self.exists: exists}, names)
        return make("repeated", (thin, run), node.type, name=self.axis)
