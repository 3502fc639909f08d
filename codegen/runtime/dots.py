"""For kernels: the steps of tiled matrix products."""

import triton
import triton.language as tl

from nuvecgen.codegen.runtime.casts import _widened

# Triton's interpreter multiplies the bits of bfloat16 as if they were integers.
_WIDENS_OPERANDS = tl.constexpr(triton.knobs.runtime.interpret)
# Triton 3.6 may overwrite a left tile in registers while its product is still in flight
# (triton-lang/triton#9433).
_IS_TRITON_3_6 = tl.constexpr(triton.__version__.startswith("3.6."))


@triton.jit
def _opaque_zero() -> tl.tensor:
    # The grid has no third axis, which the compiler does not know.
    return tl.program_id(2)


@triton.jit
def _find_tile(
    rows: tl.tensor,
    cols: tl.tensor,
    tile_rows: tl.constexpr,
    tile_cols: tl.constexpr,
    upward: tl.constexpr = False,
) -> tl.tuple:
    # Programs go through bands of eight tiles' rows, so that those that run together share loads.
    # Going `upward` starts the longest programs first, where a mask gives later rows more to do.
    program = tl.program_id(0)
    down = tl.cast((rows - 1) // tile_rows + 1, tl.int32)
    across = tl.cast(tl.maximum(cols - 1, 0) // tile_cols + 1, tl.int32)
    matrix, tile = program // (down * across), program % (down * across)
    band = tile // across // 8 * 8
    height, within = tl.minimum(down - band, 8), tile - band * across
    row = band + within % height
    row = down - 1 - row if upward else row
    col = tl.where(across == 1, 0, within // height)
    return matrix.to(tl.int64), _corner(row, tile_rows, rows), _corner(col, tile_cols, cols)


@triton.jit
def _corner(tile: tl.tensor, count: tl.constexpr, size: tl.tensor) -> tl.tensor:
    # A size arrives in 32 bits if it fits them. Positions then take one register each, and not two.
    if (size * tl.zeros((), tl.int32)).dtype == tl.int32:
        return (tile * count).to(tl.uint32).to(tl.int64)
    else:
        return tile.to(tl.int64) * count


@triton.jit
def _tile_rows(start: tl.tensor, end: tl.tensor, count: tl.constexpr) -> tl.tuple:
    # A short tile repeats its last row, so that every row may be read without a mask.
    row = start + tl.arange(0, count)[:, None]
    return tl.minimum(row, end - 1) if count < 64 else row, row < end


@triton.jit
def _rows_again(start: tl.tensor, count: tl.constexpr) -> tl.tensor:
    # The compiler must not see that it has these rows already.
    return start + (tl.arange(0, count)[:, None] + _opaque_zero())


@triton.jit
def _is_interior(
    rows: tl.tensor, cols: tl.tensor, tile_rows: tl.constexpr, tile_cols: tl.constexpr
) -> tl.tensor:
    # `rows` and `cols` count from the tile's corner.
    return (rows >= (1 if tile_rows < 64 else tile_rows)) & (cols >= tile_cols)


@triton.jit
def _split_range(
    start: tl.tensor, end: tl.tensor, full_start: tl.tensor, full_end: tl.tensor, step: tl.constexpr
) -> tl.tuple:
    # The full steps, and then those that need masks. Each part has a first step and an end, and the
    # second part jumps over the first.
    end = tl.maximum(tl.cast(end, tl.int64), 0)
    start = tl.minimum(start, end)
    first = tl.cdiv(tl.minimum(tl.maximum(full_start, start), end), step).to(tl.int32)
    count = tl.maximum((tl.maximum(tl.minimum(full_end, end), 0) // step).to(tl.int32) - first, 0)
    last = tl.where(start < end, tl.cdiv(end, step).to(tl.int32) - count, 0)
    return (first, first + count), ((start // step).to(tl.int32), last)


@triton.jit
def _step_at(step: tl.tensor, parts: tl.tuple, part: tl.constexpr, count: tl.constexpr) -> tl.tuple:
    # Where a step of `_split_range` starts, and whether it is full.
    first, end = parts[0]
    tile = tl.where(step < first, step, step + end - first) if part else step
    return tile.to(tl.uint32).to(tl.int64) * count, tl.full((), 1 - part, tl.int1)


@triton.jit
def _both_ways(start: tl.tensor, count: tl.constexpr) -> tl.tuple:
    # Positions along a sum, across a tile for the left operand and down one for the right.
    across, down = tl.arange(0, count)[None, :], tl.arange(0, count)[:, None]
    return start + across.to(tl.int64), start + down.to(tl.int64)


@triton.jit
def _before(start: tl.tensor, limit: tl.tensor, count: tl.constexpr) -> tl.tensor:
    # Whether each position of a tile is below a limit. Only the limit needs 64 bits.
    ahead = tl.minimum(tl.maximum(tl.cast(limit, tl.int64) - start, 0), count)
    # Tensor cores spread two bits of a column over threads. The other bits are then constants.
    lane = tl.arange(0, count)[None, :]
    return lane & ~6 < ahead.to(tl.int32) - (lane & 6)


@triton.jit
def _distance(
    start: tl.tensor, origin: tl.tensor, count: tl.constexpr, dtype: tl.constexpr
) -> tl.tensor:
    # How far each position of a tile lies past the origin. Its bits are split as in `_before`.
    lane = tl.arange(0, count)[None, :]
    return (start - origin + (lane & 6)).to(dtype) + (lane & ~6).to(dtype)


@triton.jit
def _by_vectors(mask: tl.tensor, axis: tl.constexpr) -> tl.tensor:
    # Where rows go on with zeros, the first element of a vector can speak for all of it. A hint
    # needs an operation to hold it.
    if axis == 0:
        mask = tl.max_constancy(mask & (_opaque_zero() == 0), (16, 1))
    elif axis == 1:
        mask = tl.max_constancy(mask & (_opaque_zero() == 0), (1, 16))
    return mask


@triton.jit
def _masked(x: tl.tensor, mask: tl.tensor) -> tl.tensor:
    # With a zero that it can see, LLVM rounds `x` first, and then selects each half of a pair.
    return tl.where(mask, x, _opaque_zero().to(tl.float32, bitcast=True))


@triton.jit
def _thinned(count: tl.constexpr, run: tl.constexpr, axis: tl.constexpr) -> tl.tensor:
    # Neighbours that share a value are a run, and only the first of them reads it.
    return tl.expand_dims(tl.arange(0, (count + run - 1) // run) * run, 1 - axis).to(tl.int64)


@triton.jit
def _repeated(x: tl.tensor, run: tl.constexpr, axis: tl.constexpr) -> tl.tensor:
    rows: tl.constexpr = x.shape[0]
    cols: tl.constexpr = x.shape[1]
    if x.shape[axis] == 1:
        return x
    elif axis == 0:
        return tl.broadcast_to(x[:, None, :], (rows, run, cols)).reshape(rows * run, cols)
    else:
        return tl.broadcast_to(x[:, :, None], (rows, cols, run)).reshape(rows, cols * run)


@triton.jit
def _run_sums(x: tl.tensor, run: tl.constexpr, count: tl.constexpr) -> tl.tensor:
    rows: tl.constexpr = x.shape[0]
    runs = tl.broadcast_to(x, (rows, count)).reshape(rows, count // run, run)
    return _added_in_turn(tl.zeros((rows, count // run), x.dtype), runs)


@triton.jit
def _added_in_turn(total: tl.tensor, runs: tl.tensor) -> tl.tensor:
    # `tl.sum` adds in pairs, and then only half of the products fuse with an addition.
    if runs.shape[2] == 1:
        total += runs.reshape(total.shape)
    else:
        even, odd = runs.reshape(runs.shape[0], runs.shape[1], runs.shape[2] // 2, 2).split()
        total = _added_in_turn(_added_in_turn(total, even), odd)
    return total


@triton.jit
def _dot(
    a: tl.tensor,
    b: tl.tensor,
    total: tl.tensor,
    operand: tl.constexpr,
    precision: tl.constexpr,
    bounded: tl.constexpr = True,
    promotes: tl.constexpr = True,
) -> tl.tensor:
    # A computed tile may not fit float16. TF32, Triton's default, has its digits and more range.
    widens: tl.constexpr = operand == tl.float16 and not bounded
    dtype: tl.constexpr = tl.float32 if widens else operand
    left = tl.broadcast_to(a, (total.shape[0], a.shape[1]))
    right = tl.broadcast_to(b, (b.shape[0], total.shape[1]))
    if dtype == tl.int8:
        total = tl.dot(left, right, total, out_dtype=tl.int32)
    elif dtype.is_fp8() and not _WIDENS_OPERANDS:
        # An H100 adds these up in about 14 bits, so each tile's sum joins the total in float32.
        total = total + tl.dot(left, right) if promotes else tl.dot(left, right, total)
    elif dtype.is_fp8():
        total = tl.dot(left.to(total.dtype), right.to(total.dtype), total, "ieee")
    else:
        left, right = _widened(left, dtype), _widened(right, dtype)
        total = _float_dot(left, right, total, None if widens else precision)
        if _IS_TRITON_3_6 and (a.dtype != dtype or dtype == tl.float32):
            total = _awaited(total)
    return total


@triton.jit
def _float_dot(a: tl.tensor, b: tl.tensor, total: tl.tensor, precision: tl.constexpr) -> tl.tensor:
    if _IS_TRITON_3_6 and a.dtype == tl.float64:
        # That version also cannot compile float64 tiles that it traces to a narrower load, such as
        # a mask's. It does not look through a sum.
        a, b = tl.sum(a[:, :, None], 2), tl.sum(b[:, :, None], 2)
    if _WIDENS_OPERANDS:
        return tl.dot(a.to(total.dtype), b.to(total.dtype), total, "ieee", out_dtype=total.dtype)
    else:
        return tl.dot(a, b, total, precision, out_dtype=total.dtype)


@triton.jit
def _awaited(total: tl.tensor) -> tl.tensor:
    # Triton cannot see that this is -0.0, and so waits for the product. LLVM drops the sum.
    zero = (tl.program_id(0) >> 31 | -(2**31)).to(tl.float32, bitcast=True)
    return total + zero
