"""How the tiles of a product are shared among a threadgroup's threads."""

from __future__ import annotations

from dataclasses import dataclass

from nuvecgen.codegen.graph.node import BARRIERS, walk
from nuvecgen.codegen.kernel.axes import COL, DEPTH, FEATURE
from nuvecgen.codegen.schedule.plan import Stage
from nuvecgen.codegen.schedule.product_stages import is_chained

THREADS = 256
"""For rows. Some chips allow a kernel far fewer than the nominal 1024."""
TILE_THREADS = 128
SHARED_WORDS = 128 * 36 // 2
"""A right operand of 128 by 32 floats, with padded rows."""
CELL_ITEMS, VECTOR_ITEMS = 8, 16


@dataclass(frozen=True)
class Shape:
    """A SIMD group takes some blocks of rows, and all of their columns. Sizes are text, since some
    depend on the `ITEMS` that a kernel is instantiated for."""

    threads: int
    lanes: int
    """How many threads share a row."""
    blocks: str
    """How many rows a thread has."""
    cols: str
    depth_items: int
    items: tuple[int, ...]

    @property
    def has_one_row(self) -> bool:
        return self.blocks == "1"

    def length(self, axis: str) -> str:
        """How many of a row's positions along this axis a thread has."""
        across = "ITEMS" if self.cols == "4 * ITEMS" else "16"
        return {DEPTH: str(self.depth_items), COL: across, FEATURE: across}[axis]


def shape_of(stage: Stage) -> Shape:
    assert stage.contraction is not None
    if stage.contraction.is_by_vectors:
        # Where neighbouring rows are neighbours in memory, threads spread over them.
        lanes, blocks = (1, "1") if stage.is_tall else (32, "8")
        return Shape(64, lanes, blocks, "1", VECTOR_ITEMS, (VECTOR_ITEMS,))
    totals = [node for node in walk(w.value for w in stage.writes) if node.op in BARRIERS]
    are_products = all(node.op == "product" for node in totals) or stage.contraction.is_blocked
    if is_chained(stage) or not are_products or len(totals) > 2:
        return Shape(TILE_THREADS, 4, "1", "4 * ITEMS", 8, (16, 32))
    # Rows share each load of the right operand, for as long as their sums fit in registers.
    return Shape(TILE_THREADS, 4, "ITEMS / 16", "64", 8, (16, 64 // len(totals)))
