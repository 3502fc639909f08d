"""The rules for the tiles of matrix products."""

import triton
import triton.language as tl

from nuvecgen.codegen.runtime.tensors import _IS_INTERPRETED
from nuvecgen.codegen.runtime.tiling import _cover, _Tiling


def _run_length(step: int, divisor: int) -> int:
    """For how many positions in a row `position * step // divisor` keeps its value."""
    return divisor // step if 0 < step <= divisor and divisor % step == 0 else 1


def _shared_memory() -> int:
    """What one program may use. Without a GPU, plan as for an H100."""
    target = None if _IS_INTERPRETED else triton.runtime.driver.active.get_current_target()
    if target is not None and target.backend != "cuda":
        return 64 * 1024
    return {80: 163, 90: 227, 100: 227}.get(target.arch if target else 90, 99) * 1024


def _product_tiling(
    matrices: int,
    rows: int,
    cols: int,
    operand: tl.dtype,
    held: tuple[int, int],
    loads: tuple[int, int, int, int],
    features: int = 0,
    pieces: int = 1,
    width: int = 1,
    stats: bool = False,
) -> _Tiling:
    """`held` counts the products and the inner ones, and `loads` the tiles of each side."""
    products, inners = held
    size: int = operand.primitive_bitwidth // 8
    most = 128 if size == 2 else 64 if size == 4 else 32
    tile_rows, tile_cols, span = (min(max(_cover(n), 16), most) for n in (rows, cols, features))
    tile_depth = most // (2 if inners < 2 else 4) if size == 2 else 16
    if stats and span > 64:
        # A statistic of each position along the depth takes registers in every thread.
        tile_depth //= 2
    # Every accumulator stays in registers.
    while tile_rows * tile_cols * products > most * most and max(tile_rows, tile_cols) > 16:
        if tile_rows >= tile_cols:
            tile_rows //= 2
        else:
            tile_cols //= 2

    def memory(stages: int) -> int:
        left, right, own, other = loads
        moving = tile_depth * (left * tile_rows + right * tile_cols + other * span)
        return size * (stages * moving + own * tile_rows * span + 2 * tile_rows * tile_depth)

    stages = 2 if inners > 1 and tile_depth > 16 else 3 if inners or size > 2 else 4
    limit = _shared_memory()
    while memory(stages) > limit and (stages > 1 or tile_rows > 16):
        if stages > 2 or (stages > 1 and tile_depth == 16):
            stages -= 1
        elif tile_depth > 16:
            tile_depth //= 2
        else:
            tile_rows //= 2
    return {
        "grid": (matrices * -(-rows // tile_rows) * -(-max(cols, 1) // tile_cols), pieces),
        **{"rows": rows, "cols": cols, "ROWS": tile_rows, "COLS": tile_cols},
        **{"DEPTH": tile_depth, "FEATURES": span, "OPERAND": operand},
        **{"pieces": pieces, "width": width},
        "num_warps": 8 if tile_rows * max(tile_cols, span) >= most * most // 2 else 4,
        "num_stages": stages,
    }
