"""The rules for the tiles of matrix products."""

import torch
import triton
import triton.language as tl

from nuvecgen.codegen.runtime.tensors import _IS_INTERPRETED
from nuvecgen.codegen.runtime.tiling import _cover, _processors, _Tiling

# Rows, columns, and the relative cost of a multiplication: a small tile loads more for each.
_PRODUCT_TILES = ((128, 256, 100), (128, 128, 112), (64, 128, 135), (64, 64, 170), (64, 32, 240))
# Past this many terms, a sum of int8 products could overflow 32 bits.
_LONGEST_WHOLE_SUM = 2**17 - 1


def _run_length(step: int, divisor: int) -> int:
    """For how many positions in a row `position * step // divisor` keeps its value."""
    return divisor // step if 0 < step <= divisor and divisor % step == 0 else 1


def _architecture() -> int:
    """NVIDIA's compute capability, or 0 for another maker's GPU. Without one, an H100's."""
    target = None if _IS_INTERPRETED else triton.runtime.driver.active.get_current_target()
    return 90 if target is None else target.arch if target.backend == "cuda" else 0


def _shared_memory() -> int:
    """What one program may use."""
    return {0: 64, 80: 163, 90: 227, 100: 227}.get(_architecture(), 99) * 1024


def _buffers(stages: int) -> int:
    """Where matrix instructions read registers, one stage of a pipeline is held in those."""
    return stages if _architecture() in (90, 100) else max(stages - 1, 1)


def _tiled(
    sizes: tuple[int, int, int], tile: tuple[int, int, int], pieces: int = 1, width: int = 1
) -> _Tiling:
    (matrices, rows, cols), (tile_rows, tile_cols, tile_depth) = sizes, tile
    return {
        "grid": (matrices * -(-rows // tile_rows) * -(-max(cols, 1) // tile_cols), pieces),
        **{"rows": rows, "cols": cols, "pieces": pieces, "width": width},
        **{"ROWS": tile_rows, "COLS": tile_cols, "DEPTH": tile_depth},
    }


def _vector_tiling(vectors: int, rows: int, tall: bool = False) -> _Tiling:
    # Rows share the vector's loads, and each thread unpacks one word of each.
    tile, warps = ((32, 1, 128), 4) if tall else ((8, 1, 1024), 4)
    return _tiled((vectors, rows, 1), tile) | {"num_warps": warps, "num_stages": 1}


def _product_tiling(
    matrices: int,
    rows: int,
    cols: int,
    depth: int,
    operand: tl.dtype,
    device: torch.device,
    sums: int = 1,
    left: int = 1,
    right: int = 1,
    computes: bool = False,
    finishes: bool = False,
    gathers: bool = False,
    stored: tl.dtype | None = None,
    pieces: int = 1,
    width: int = 1,
) -> _Tiling:
    """`sums` counts the tiles of results that stay in registers, and `left` and `right` those that
    each step loads. With `computes`, an operand passes through registers too, and with
    `finishes` the epilogue needs some. With `gathers`, each step loads its addresses first.
    `stored` is the operands' own dtype, if that has 8 bits."""
    if stored and stored.is_fp8() and _architecture() >= 89:
        # Each step's sum has registers of its own.
        operand, sums = stored, max(sums, 2)
    elif stored == tl.int8 and _architecture() and depth <= _LONGEST_WHOLE_SUM:
        operand = stored
    size: int = operand.primitive_bitwidth // 8
    # Rows of odd length are stored an element at a time, which takes registers too.
    is_wide = _architecture() in (90, 100) and not (computes or finishes) and cols % 16 == 0
    room = {8: 32 * 32, 4: 64 * 64}.get(size, 128 * 256 if is_wide or sums > 1 else 128 * 128)

    def fitted(tile_rows: int, tile_cols: int, cost: int) -> tuple[int, int, int]:
        tile_rows, tile_cols = (
            min(max(_cover(rows), 16), tile_rows),
            min(max(_cover(cols), 16), tile_cols),
        )
        while tile_rows * tile_cols * sums > room and max(tile_rows, tile_cols) > 16:
            halves = (tile_rows // 2, tile_cols), (tile_rows, tile_cols // 2)
            tile_rows, tile_cols = halves[tile_cols >= tile_rows]
        programs = matrices * pieces * -(-rows // tile_rows) * -(-cols // tile_cols)
        return (
            -(-programs // _processors(device)) * tile_rows * tile_cols * cost,
            tile_rows,
            tile_cols,
        )

    # The chip works in waves, and a wave that is mostly empty takes as long as a full one.
    tiles = _PRODUCT_TILES[:2] if _IS_INTERPRETED else _PRODUCT_TILES
    _, tile_rows, tile_cols = min((fitted(*own) for own in tiles), key=lambda own: own[0])
    tile_depth = min(max(_cover(depth), 32), 128 // size) if size <= 2 else 16
    stages = 4 if size <= 2 else 3

    def memory() -> int:
        loaded = _buffers(stages) * (left * tile_rows + right * tile_cols)
        return size * tile_depth * (loaded + computes * tile_cols)

    while memory() > _shared_memory() and stages > 1:
        is_deep = stages <= 3 and tile_depth > max(32 // size, 16) * 2
        stages, tile_depth = (stages, tile_depth // 2) if is_deep else (stages - 1, tile_depth)
    # Triton shares the stages between the addresses and the operands.
    stages = 2 * stages - 1 if gathers else stages
    is_large = tile_rows * tile_cols * sums * max(size // 2, 1) ** 2 >= 128 * 128
    tiling = _tiled((matrices, rows, cols), (tile_rows, tile_cols, tile_depth), pieces, width)
    return tiling | {"OPERAND": operand, "num_warps": 8 if is_large else 4, "num_stages": stages}


def _chain_tiling(
    matrices: int,
    rows: int,
    cols: int,
    features: int,
    operand: tl.dtype,
    device: torch.device,
    sums: int = 1,
    inners: int = 1,
    streams: int = 1,
    biases: int = 0,
    heavy: bool = False,
    pieces: int = 1,
    width: int = 1,
) -> _Tiling:
    """For attention. A step makes `inners` tiles of scores, from `streams` tensors that it loads,
    and reads `biases` more that are as large as the scores. `heavy` functions of scores take
    registers of their own."""
    size: int = operand.primitive_bitwidth // 8
    usual = 256 // size
    holds = bool(max(features, cols) <= (2 * usual if size == 2 else usual))
    tile_cols, span = (max(_cover(n if holds else min(n, usual)), 16) for n in (cols, features))
    tile_rows = min(max(_cover(rows), 16), usual)
    reads_registers = _architecture() not in (90, 100)
    is_light = inners + biases == 1 and tile_rows == 128 and holds and not reads_registers
    tile_depth = 16 if size > 2 else 128 if is_light else 64

    def registers() -> int:
        """What a thread's share of the sums and the scores takes, with 16 rows to a warp."""
        return (sums * tile_cols + tile_depth * (inners + biases) + span * reads_registers) // 2

    while registers() > 192 - 16 * heavy and tile_depth > 16 + 16 * (sums * tile_cols > 256):
        tile_depth //= 2
    if sums * tile_cols > 256:
        tile_rows = min(tile_rows, 64)
    stages = 3

    def memory() -> int:
        moving = tile_depth * (streams * max(span, tile_cols) + biases * tile_rows)
        return size * (_buffers(stages) * moving + inners * tile_rows * span)

    while memory() > _shared_memory() and (stages > 1 or tile_rows > 16):
        if tile_depth > 64 or (stages <= 2 and tile_depth > 16):
            tile_depth //= 2
        elif stages > 1:
            stages -= 1
        else:
            tile_rows //= 2
    is_large = tile_rows == 128 or tile_rows * tile_cols * sums * size // 2 > 64 * 256
    tiling = _tiled((matrices, rows, cols), (tile_rows, tile_cols, tile_depth), pieces, width)
    options = {"num_warps": 8 if is_large else 4, "num_stages": stages}
    return tiling | {"OPERAND": operand, "FEATURES": span, "HOLDS": holds} | options
