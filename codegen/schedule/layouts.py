"""Says which dimensions of a product lie along which axes of a kernel's tiles.

A dimension's part in the formula decides that. Its place in a tensor only breaks ties.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from nuvecgen.codegen.graph.margins import margin_of
from nuvecgen.codegen.graph.node import BARRIERS, Node, walk
from nuvecgen.codegen.schedule.agreement import nearest_barriers
from nuvecgen.codegen.schedule.plan import Contraction, Frame
from nuvecgen.codegen.schedule.products import inner_products, is_inner

Layout = tuple[Frame, Contraction]


@dataclass(frozen=True)
class Dimensions:
    order: Sequence[str]
    """Slowest in memory first."""
    minor: Collection[str]
    """`...`, and the factors of an axis such as `H*G`. They seldom count a sequence's positions."""
    covers: Collection[str] = ()
    """Those of sorted rows, and of a sequence's chunks."""

    def ordered(self, dims: Iterable[str]) -> tuple[str, ...]:
        return tuple(sorted(dims, key=self.order.index))

    def by_length(self, dims: Iterable[str], roots: Iterable[Node]) -> list[tuple[str, ...]]:
        """In classes, the likely longest first: those whose positions a mask compares."""
        tests = (node for node in _elementwise(roots) if margin_of(node))
        compared = {node.name for node in walk(tests) if node.op == "index"}
        ranks = {dim: (dim not in compared, dim in self.minor) for dim in self.ordered(dims)}
        return [
            tuple(dim for dim in ranks if ranks[dim] == rank) for rank in sorted({*ranks.values()})
        ]


def layout_of(node: Node, dims: Dimensions) -> Layout | None:
    if node.op not in ("product", "reduce") or is_inner(node):
        return None
    if inners := inner_products(*node.args):
        return _chained(node, inners, dims)
    if node.op == "product":
        return _plain(node, (), dims)
    blocks = nearest_barriers(*node.args)
    return blocked(blocks[0], node.over, dims) if sums_blocks(node, dims) else None


def is_sum_of_blocks(node: Node) -> bool:
    """Whether it adds up a function of products, along a dimension that all their operands have."""
    if (node.op, node.name) != ("reduce", "sum") or not (blocks := nearest_barriers(*node.args)):
        return False
    return all(
        block.op == "product"
        and not (is_inner(block) or inner_products(*block.args))
        and (block.dims, block.over) == (node.args[0].dims, blocks[0].over)
        and all({*node.over} <= arg.dims for arg in block.args)
        for block in blocks
    )


def sums_blocks(node: Node, dims: Dimensions) -> bool:
    """Whether those are the blocks of one axis, as with block scales."""
    return is_sum_of_blocks(node) and all(
        dim in dims.minor for dim in (*node.over, *nearest_barriers(*node.args)[0].over)
    )


def _plain(product: Node, laps: Sequence[str], dims: Dimensions) -> Layout:
    a, b = (product.dims.intersection(arg.dims).difference(laps) for arg in product.args)
    # The columns are the side that lies along memory in the result.
    rows, cols = (b - a, a - b) if {*dims.ordered(a ^ b)[-1:]} <= a else (a - b, b - a)
    parts = (a & b, laps, product.over)
    batch, laps, depth = map(dims.ordered, parts)
    frame = Frame(dims.ordered(rows), dims.ordered(cols))
    return frame, Contraction(batch, laps, depth)


def blocked(product: Node, laps: Sequence[str], dims: Dimensions) -> Layout:
    frame, tiles = _plain(product, laps, dims)
    return frame, replace(tiles, is_blocked=True)


def _chained(node: Node, inners: Sequence[Node], dims: Dimensions) -> Layout:
    """The rows are all that the streamed operands lack, so that grouped heads share their loads."""
    longest, *shorter = dims.by_length(node.over, node.args)
    # A page table's entries are slower than the places in a page.
    indirect = looked_up(node.args)
    depth = tuple(sorted(longest, key=lambda dim: dim not in indirect))
    laps = dims.ordered(dim for own in shorter for dim in own)

    scores = next(arg for arg in node.args if inner_products(arg))
    streamed = [arg for arg in node.args if arg is not scores]
    for left, right in (inner.args for inner in inners):
        streamed.append(right if left.dims.isdisjoint(depth) else left)
    kept = scores.dims & node.dims
    shared = kept.difference(*(arg.dims for arg in streamed))
    rows = tuple(dim for own in dims.by_length(shared, node.args) for dim in own)
    frame = Frame(rows, dims.ordered(node.dims - scores.dims))
    return frame, Contraction(dims.ordered(kept - shared), laps, depth)


def looked_up(roots: Iterable[Node]) -> set[str]:
    """The dimensions along which a tensor gives the position of a `take`."""
    positions = (arg for node in walk(roots) if node.op == "take" for arg in node.args[1:])
    return {dim for node in walk(positions) if node.op == "input" for dim in node.dims}


def _elementwise(roots: Iterable[Node]) -> list[Node]:
    return walk(roots, lambda node: () if node.op in BARRIERS else node.args)
