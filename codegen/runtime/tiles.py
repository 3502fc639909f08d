"""For kernels: finds, loads and stores tiles."""

import triton
import triton.language as tl


@triton.jit
def _offset(index: tl.tensor, sizes: tl.tuple, strides: tl.tuple) -> tl.tensor:
    # The index runs over several axes. The host has merged all that it can, usually into one.
    offset = 0
    for axis in tl.static_range(len(sizes) - 1, 0, -1):
        offset += index % sizes[axis] * strides[axis]
        index = index // sizes[axis]
    return offset + index * strides[0]


@triton.jit
def _at(strides: tl.tuple, positions: tl.tuple) -> tl.tensor:
    offset = positions[0] * strides[0]
    for axis in tl.static_range(1, len(positions)):
        offset = offset + positions[axis] * strides[axis]
    return offset


@triton.jit
def _find_corner(
    rows: tl.tensor,
    cols: tl.tensor,
    tile_rows: tl.constexpr,
    tile_cols: tl.constexpr,
    ragged: tl.constexpr = False,
) -> tl.tuple:
    # The first row and column of this program's tile.
    program, down = tl.program_id(0), (rows - 1) // tile_rows + 1
    first_row, tile = (program % down).to(tl.int64) * tile_rows, (program // down).to(tl.int64)
    return first_row, _first_column(first_row, cols, ragged) + tile * tile_cols


@triton.jit
def _rows(start: tl.tensor, end: tl.tensor, count: tl.constexpr) -> tl.tuple:
    # A tile's rows, and which of them exist.
    row = start + tl.arange(0, count)[:, None]
    return row, row < end


@triton.jit
def _columns(
    start: tl.tensor, end: tl.tensor, count: tl.constexpr, ragged: tl.constexpr = False
) -> tl.tuple:
    # A tile's columns, and which of them exist.
    return start + tl.arange(0, count)[None, :], _within(start, end, count, ragged)


@triton.jit
def _first_column(row: tl.tensor, cols: tl.tensor, ragged: tl.constexpr) -> tl.tensor:
    # A ragged row starts early, at a 16-element boundary in memory, so that its tiles are aligned.
    return -(row * cols % 16) if ragged else tl.zeros((), tl.int64)


@triton.jit
def _within(
    start: tl.tensor, end: tl.tensor, count: tl.constexpr, ragged: tl.constexpr = False
) -> tl.tensor:
    # Only `start` needs 64 bits, so each element's test is a 32-bit one.
    lane = tl.arange(0, count)[None, :]
    inside = lane < tl.minimum(end - start, count).to(tl.int32)
    if ragged:
        inside &= lane >= tl.maximum(-start, 0).to(tl.int32)
    return inside


@triton.jit
def _load(pointer: tl.tensor, offset: tl.tensor, mask: tl.tensor, span: tl.tuple) -> tl.tensor:
    # A mask that can end anywhere costs the vector access, so ragged rows' inner tiles go without.
    if span is None:
        value = tl.load(pointer + offset, mask)
    elif (span[0] >= 0) & (span[0] + mask.shape[1] <= span[1]):
        value = tl.load(tl.multiple_of(pointer + offset, (16, 16)))
    else:
        value = tl.load(pointer + offset, _within(span[0], span[1], mask.shape[1], True))
    return value


@triton.jit
def _store(
    pointer: tl.tensor, offset: tl.tensor, value: tl.tensor, mask: tl.tensor, span: tl.tuple
) -> None:
    if span is None:
        tl.store(pointer + offset, value, mask)
    elif (span[0] >= 0) & (span[0] + mask.shape[1] <= span[1]):
        tl.store(tl.multiple_of(pointer + offset, (16, 16)), value)
    else:
        tl.store(pointer + offset, value, _within(span[0], span[1], mask.shape[1], True))


@triton.jit
def _load_pair(pointer: tl.tensor, offset: tl.tensor, mask: tl.tensor) -> tl.tuple:
    # Triton finds no vectors across an axis of 2, so two float32 parts move as one 64-bit word.
    if pointer.dtype.element_ty == tl.float32:
        word = tl.load(pointer.to(tl.pointer_type(tl.int64)) + offset, mask)
        real, imag = word.to(tl.int32), (word >> 32).to(tl.int32)
        return real.to(tl.float32, bitcast=True), imag.to(tl.float32, bitcast=True)
    else:
        offset, mask = tl.broadcast(offset, mask)
        place = 2 * offset[:, :, None] + tl.arange(0, 2)
        real, imag = tl.split(tl.load(pointer + place, mask[:, :, None]))
        return real, imag


@triton.jit
def _store_pair(pointer: tl.tensor, offset: tl.tensor, parts: tl.tuple, mask: tl.tensor) -> None:
    offset, mask = tl.broadcast(offset, mask)
    real = tl.broadcast_to(parts[0].to(pointer.dtype.element_ty), offset.shape)
    imag = tl.broadcast_to(parts[1].to(pointer.dtype.element_ty), offset.shape)
    if pointer.dtype.element_ty == tl.float32:
        low = real.to(tl.uint32, bitcast=True).to(tl.int64)
        high = imag.to(tl.int32, bitcast=True).to(tl.int64)
        tl.store(pointer.to(tl.pointer_type(tl.int64)) + offset, high << 32 | low, mask)
    else:
        place = 2 * offset[:, :, None] + tl.arange(0, 2)
        tl.store(pointer + place, tl.join(real, imag), mask[:, :, None])


@triton.jit
def _increment(address: tl.tensor, value: tl.tensor, mask: tl.tensor = None) -> None:
    tl.store(address, tl.load(address, mask) + value, mask)


@triton.jit
def _atomic_maximum(pointer: tl.tensor, value: tl.tensor, mask: tl.tensor) -> None:
    # The bits are compared, among which only a NaN with no sign is the largest.
    tl.atomic_max(
        pointer, tl.where(tl.abs(value) >= 0.0, value, tl.abs(value)), mask, sem="relaxed"
    )


@triton.jit
def _is_column(col: tl.tensor, position: tl.tensor, cols: tl.tensor) -> tl.tensor:
    # `cols` arrives in 32 bits if it fits them, and then so does every column.
    zero = cols * tl.zeros((), tl.int32)
    found = tl.where((position >= 0) & (position < cols), position, -1)
    return col.to(zero.dtype) == found.to(zero.dtype)


@triton.jit
def _entry_at(entries: tl.tuple, position: tl.tensor) -> tl.tensor:
    found = tl.full((), 1, tl.int64)
    for at in tl.static_range(len(entries)):
        found = tl.where(position == at, entries[at], found)
    return found


@triton.jit
def _tile(
    value: tl.tensor, dtype: tl.constexpr, rows: tl.constexpr, cols: tl.constexpr
) -> tl.tensor:
    return tl.broadcast_to(tl.cast(value, dtype), (rows, cols))
