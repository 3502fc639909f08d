"""Finds the frame in which one kernel of tiled products can finish the most work."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from nuvecgen.codegen.graph.dtypes import REAL
from nuvecgen.codegen.graph.node import BARRIERS, Node, walk
from nuvecgen.codegen.schedule.agreement import nearest_barriers
from nuvecgen.codegen.schedule.layouts import Dimensions, Layout, layout_of, sums_blocks
from nuvecgen.codegen.schedule.plan import Contraction, Frame, Write
from nuvecgen.codegen.schedule.products import inner_products, is_inner

# Each holds a tile in registers.
_MOST_PRODUCTS = 8


@dataclass(frozen=True)
class Tiled:
    frame: Frame
    contraction: Contraction
    writes: list[Write]
    """The pending writes that it completes."""
    results: list[Node]
    """The products and reductions that it can store for a later launch."""
    epilogue: list[Node]
    """The elementwise functions of a chunk's products that it can store too."""


def best_contraction(pending: Sequence[Write], dims: Dimensions) -> Tiled | None:
    nodes = walk(write.value for write in pending)
    layouts = {node: layout for node in nodes if (layout := layout_of(node, dims))}
    distinct = dict.fromkeys(_with_partner(node, layouts) for node in layouts)
    found = (_fuse(*_with_any_depth(own, layouts, dims), nodes, pending, dims) for own in distinct)
    useful = (tiled for tiled in found if tiled.results)

    def merit(tiled: Tiled) -> tuple[bool, bool, int, bool]:
        sums_blocks = tiled.contraction.is_blocked and bool(tiled.contraction.laps)
        return not is_early(tiled), sums_blocks, len(tiled.results), bool(tiled.frame.cols)

    def is_early(tiled: Tiled) -> bool:
        """Whether a chunk's product that could share its kernel is still to come."""
        shapes = {own.dims for own in tiled.results if not own.dims.isdisjoint(dims.covers)}
        alike = (node for node in layouts if node.op == "product" and node.dims in shapes)
        return any({*tiled.results}.isdisjoint(walk([node])) for node in alike)

    return max(useful, key=merit, default=None)


def sides(node: Node, own: Iterable[str], other: Iterable[str]) -> tuple[Node, Node] | None:
    """A product's operands: the one with no dimension but `own`, and then the other."""
    for left, right in (node.args, node.args[::-1]):
        if left.dims <= {*own, *node.over} and right.dims <= {*other, *node.over}:
            return left, right
    return None


def _with_partner(node: Node, layouts: dict[Node, Layout]) -> Layout:
    """Products of the same scores share a kernel though their columns differ, as the gradients of
    keys and values do."""
    frame, tiles = layouts[node]
    scores = {*inner_products(*node.args)}
    for other, (its, their_tiles) in layouts.items():
        is_beside = (its.rows, their_tiles) == (frame.rows, tiles) and frame.cols and its.cols
        is_apart = {*its.cols}.isdisjoint(frame.cols)
        if is_beside and is_apart and not scores.isdisjoint(inner_products(*other.args)):
            return replace(frame, other_cols=its.cols), tiles
    return frame, tiles


def _with_any_depth(layout: Layout, layouts: dict[Node, Layout], dims: Dimensions) -> Layout:
    """A chunk's products are short. Those with the same tiles share a kernel, whatever they sum."""
    frame, tiles = layout
    depths = {
        own.depth for its, own in layouts.values() if (its, own.batch) == (frame, tiles.batch)
    }
    is_short = any(dim in dims.covers for dim in tiles.batch) and not tiles.laps
    return frame, replace(tiles, is_blocked=True) if is_short and len(depths) > 1 else tiles


def _fuse(
    frame: Frame, tiles: Contraction, nodes: list[Node], pending: Sequence[Write], dims: Dimensions
) -> Tiled:
    per_row, over = {*tiles.batch, *frame.rows}, {*tiles.laps, *tiles.depth}
    wholes = {frozenset((*per_row, *cols)): cols for cols in frame.column_sets if cols}
    shapes = [per_row, *wholes]
    ready: set[Node] = set()
    fused: set[Node] = set()
    """What depends on a product or a reduction of this kernel."""
    results: list[Node] = []

    def fits(node: Node) -> bool:
        if is_inner(node):
            pair = sides(node, per_row, {*tiles.batch, *over})
            return pair is not None and fused.isdisjoint(node.args) and not tiles.is_blocked
        if tiles.is_blocked:
            return is_block(node) or is_sum_of_blocks(node)
        if {*node.over} != over:
            return False
        if node.op == "reduce":
            return node.dims <= per_row
        cols = wholes.get(node.dims)
        pair = sides(node, per_row, {*tiles.batch, *cols}) if cols else None
        has_room = sum(result.op == "product" for result in results) < _MOST_PRODUCTS
        return pair is not None and pair[1] not in fused and has_room

    def is_block(node: Node) -> bool:
        is_along = {*node.over} == {*tiles.depth} or not tiles.laps
        is_whole = is_along and node.dims == {*shapes[-1], *tiles.laps}
        own, other = {*per_row, *tiles.laps}, {*tiles.batch, *tiles.laps, *frame.cols}
        is_product = node.op == "product" and is_whole and sides(node, own, other) is not None
        return is_product and fused.isdisjoint(node.args)

    def is_sum_of_blocks(node: Node) -> bool:
        is_own = {*node.over} == {*tiles.laps} and sums_blocks(node, dims)
        return is_own and all(map(is_block, nearest_barriers(*node.args)))

    for node in nodes:
        if not ready.issuperset(node.args) or (node.op == "take" and node.args[0].op != "input"):
            continue
        if node.op in BARRIERS and not (node.op in ("product", "reduce") and fits(node)):
            continue
        ready.add(node)
        if node.op in BARRIERS or not fused.isdisjoint(node.args):
            fused.add(node)
        is_kept = node.op in (*BARRIERS, "stored") and node in fused and not is_inner(node)
        if is_kept and node.dims in shapes:
            results.append(node)

    def is_done(write: Write) -> bool:
        is_own = {*write.own_dims} in shapes and not inner_products(write.value)
        return write.value in fused and is_own

    if frame.other_cols and len({node.dims for node in results} & wholes.keys()) < 2:
        return _fuse(replace(frame, other_cols=()), tiles, nodes, pending, dims)
    # Plain reductions alone are better served by a kernel of their own.
    needs_tiles = any(node.op == "product" or inner_products(*node.args) for node in results)
    writes = list(filter(is_done, pending))
    whole = (node for node in nodes if node in fused and node.dims in wholes and node.type == REAL)
    plain = (node for node in whole if all(own.op != "stored" for own in walk([node])))
    epilogue = [*plain] if any(dim in dims.covers for dim in tiles.batch) else []
    useful = results if needs_tiles or tiles.is_blocked else []
    return Tiled(frame, tiles, writes, useful, epilogue)
