"""The rules for the size of a kernel's tiles, and for its grid."""

import functools
from typing import Any

import torch

from nuvecgen.codegen.host.tile_sizes import RESIDENT_COLUMNS, TILE_COLUMNS
from nuvecgen.codegen.runtime.tensors import _IS_INTERPRETED

# The `grid`, Triton's launch options, a kernel's `rows` and `cols`, and the sizes of its tiles.
_Tiling = dict[str, Any]


def _cover(size: int) -> int:
    """The power of two that a tile needs to span `size`. Few values mean few compiles."""
    return 1 << (max(size, 2) - 1).bit_length()


def _tiling(
    rows: int,
    cols: int,
    tile_rows: int,
    tile_cols: int,
    across: int = 1,
    down: int | None = None,
    items: int = 16,
) -> _Tiling:
    """`across` and `down` count programs. By default each takes one tile's rows, whole."""
    grid = ((-(-rows // tile_rows) if down is None else down) * across,)
    # More items per thread spread its addressing and its share of each reduction more thinly.
    warps = min(max(tile_rows * tile_cols // (32 * items), 1), 16)
    sizes = {"rows": rows, "cols": cols, "strips": down, "ROWS": tile_rows, "COLS": tile_cols}
    return {"grid": grid, **sizes, "num_warps": warps}


def _items(cols: int, items: int, strips: int | None = None) -> int:
    # Where a row ends within a vector, each element takes a register and a predicate of its own.
    if cols % 16 == 0:
        return items
    return min(items, 16 if strips is None else 8)


@functools.lru_cache(maxsize=256)
def _pointwise_tiling(
    rows: int,
    cols: int,
    strips: int | None = None,
    items: int = 16,
    ragged: bool = False,
    tall: bool = False,
) -> _Tiling:
    if tall and min(rows, cols) >= 16:
        return _tiling(rows, cols, 64, 64, -(-cols // 64))
    items = _items(cols, items, strips)
    size = TILE_COLUMNS if strips is not None else 128 * items
    tile_cols = size if rows == 1 else min(_cover(cols), size)
    across = -(-(cols + 15 * (ragged and rows > 1)) // tile_cols)
    return _tiling(rows, cols, size // tile_cols, tile_cols, across, strips, items) | {
        "RAGGED": ragged
    }


@functools.lru_cache(maxsize=256)
def _row_tiling(rows: int, cols: int, strips: int | None = None, items: int = 16) -> _Tiling:
    # Narrow rows share a program, so that every thread still has whole vectors to load.
    size = 256 * _items(cols, items) if strips is not None and cols > 2048 else 2048
    items = _items(cols, items, strips)
    return _tiling(rows, cols, max(size // _cover(cols), 1), _cover(cols), 1, strips, items)


@functools.lru_cache(maxsize=256)
def _loop_tiling(
    rows: int,
    cols: int,
    accumulators: int,
    items: int = 16,
    ragged: bool = False,
    tall: bool = False,
) -> _Tiling:
    if tall:
        return _tall_tiling(rows, cols)
    # Each accumulator takes a register per element, so with many a thread gets fewer elements.
    items = _items(cols, items) // (1 if accumulators < 3 else 2)
    # A ragged row's first and last tiles go without vectors, so they should be small.
    tile_cols = 4096 if items > 8 and not ragged else 2048
    return _tiling(rows, cols, 1, tile_cols, items=items) | {"RAGGED": ragged}


def _pieces_tiling(rows: int, cols: int, pieces: int, width: int, tall: bool = False) -> _Tiling:
    tile_rows, tile_cols = (64, 32) if tall else (1, 1024 if width < 4096 else 2048)
    tiling = _tiling(rows, cols, tile_rows, tile_cols, items=8)
    return tiling | {"grid": (*tiling["grid"], pieces), "pieces": pieces, "width": width}


@functools.lru_cache(maxsize=256)
def _tall_tiling(rows: int, cols: int) -> _Tiling:
    # Neighbouring rows are neighbours in memory, so a tile needs many of them.
    tile_cols = 64 if cols > 8 else 8
    return _tiling(rows, cols, 2048 // tile_cols, tile_cols)


def _scan_tiling(rows: int, cols: int, tall: bool = False) -> _Tiling:
    tile_cols = min(_cover(cols), 64 if tall else 2048)
    return _tiling(rows, cols, 2048 // tile_cols, tile_cols, items=8)


def _steps_tiling(rows: int, cols: int, device: torch.device) -> _Tiling:
    # A step waits for the last, so each processor should have several warps to run meanwhile.
    tile_cols = _cover(cols) if cols > 1 else 1
    share = _cover(rows * tile_cols // (8 * _processors(device)))
    least = min(_cover(rows) * tile_cols, 2**14) if _IS_INTERPRETED else 32
    size = max(min(share, 512), least, tile_cols)
    return _tiling(rows, cols, size // tile_cols, tile_cols)


def _phases_tiling(sequences: int, rows: int, cols: int) -> _Tiling:
    # Each phase waits for memory, so a tile holds as much of one as registers allow.
    tile_cols = _cover(cols)
    tile_rows = min(_cover(rows) if rows > 1 else 1, RESIDENT_COLUMNS // tile_cols)
    return _tiling(rows, cols, tile_rows, tile_cols, down=sequences, items=8)


def _sort_tiling(rows: int, cols: int) -> _Tiling:
    tile_cols = min(_cover(cols), TILE_COLUMNS)
    return _tiling(rows, cols, TILE_COLUMNS // tile_cols, tile_cols, -(-cols // tile_cols), items=8)


@functools.cache
def _processors(device: torch.device) -> int:
    """Without a GPU, plan as for an H100."""
    is_gpu = device.type == "cuda"
    return torch.cuda.get_device_properties(device).multi_processor_count if is_gpu else 132


def _chunks(start: int, length: int, step: int, reverse: bool = False) -> list[tuple[int, int]]:
    """Where each starts, and how long it is."""
    chunks, end = [], start + length
    # Sizes may be symbols, which a `range` would not take.
    while start < end:
        chunks.append((start, min(step, end - start)))
        start += step
    return chunks[::-1] if reverse else chunks


@functools.lru_cache(maxsize=256)
def _strips(
    rows: int,
    cols: int,
    kept: int,
    device: torch.device,
    whole_rows: bool = False,
    widest: int = RESIDENT_COLUMNS,
) -> int:
    """Enough strips to fill the chip, and no more: each writes a row of partial sums."""
    is_resident = (TILE_COLUMNS if whole_rows else RESIDENT_COLUMNS) < cols <= widest
    tile = RESIDENT_COLUMNS if is_resident else max(cols, TILE_COLUMNS)
    filling = _processors(device) * 8192 // (tile * max(kept, 1))
    return min(rows, -(-rows * max(cols, 1) // 8192), max(filling, 1))
