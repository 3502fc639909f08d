"""For kernels: the steps of tiled matrix products."""

import triton
import triton.language as tl

# Triton's interpreter multiplies the bits of bfloat16 as if they were integers.
_WIDENS_OPERANDS = tl.constexpr(triton.knobs.runtime.interpret)
# Triton 3.6 may overwrite a left tile in registers while its product is still in flight
# (triton-lang/triton#9433).
_IS_TRITON_3_6 = tl.constexpr(triton.__version__.startswith("3.6."))


@triton.jit
def _find_tile(
    rows: tl.tensor, cols: tl.tensor, tile_rows: tl.constexpr, tile_cols: tl.constexpr
) -> tl.tuple:
    # Programs go through bands of eight tiles' rows, so that those that run together share loads.
    down, across = (rows - 1) // tile_rows + 1, (cols - 1) // tile_cols + 1
    program = tl.program_id(0).to(tl.int64)
    matrix, tile = program // across // down, program % (tl.cast(down, tl.int64) * across)
    band = tile // (8 * across) * 8
    height, within = tl.minimum(down - band, 8), tile % (8 * across)
    return matrix, (band + within % height) * tile_rows, within // height * tile_cols


@triton.jit
def _both_ways(start: tl.tensor, count: tl.constexpr) -> tl.tuple:
    # Positions along a sum, across a tile for the left operand and down one for the right.
    across, down = tl.arange(0, count)[None, :], tl.arange(0, count)[:, None]
    return start + across.to(tl.int64), start + down.to(tl.int64)


@triton.jit
def _thinned(count: tl.constexpr, run: tl.constexpr, axis: tl.constexpr) -> tl.tensor:
    # Neighbours that share a value are a run, and only the first of them reads it.
    return tl.expand_dims(tl.arange(0, count // run) * run, 1 - axis).to(tl.int64)


@triton.jit
def _repeated(x: tl.tensor, run: tl.constexpr, axis: tl.constexpr) -> tl.tensor:
    rows: tl.constexpr = x.shape[0]
    cols: tl.constexpr = x.shape[1]
    if axis == 0:
        return tl.broadcast_to(x[:, None, :], (rows, run, cols)).reshape(rows * run, cols)
    else:
        return tl.broadcast_to(x[:, :, None], (rows, cols, run)).reshape(rows, cols * run)


@triton.jit
def _rounded_down(position: tl.tensor, step: tl.constexpr) -> tl.tensor:
    return position // step * step


@triton.jit
def _dot(
    a: tl.tensor,
    b: tl.tensor,
    total: tl.tensor,
    operand: tl.constexpr,
    precision: tl.constexpr,
    bounded: tl.constexpr = True,
) -> tl.tensor:
    # A computed tile may not fit float16. TF32, Triton's default, has its digits and more range.
    widens: tl.constexpr = operand == tl.float16 and not bounded
    dtype: tl.constexpr = tl.float32 if widens else operand
    left = tl.broadcast_to(a, (total.shape[0], a.shape[1])).to(dtype)
    right = tl.broadcast_to(b, (b.shape[0], total.shape[1])).to(dtype)
    if _IS_TRITON_3_6 and dtype == tl.float64:
        # That version also cannot compile float64 tiles that it traces to a narrower load, such as
        # a mask's. It does not look through a sum.
        left, right = tl.sum(left[:, :, None], 2), tl.sum(right[:, :, None], 2)
    if _WIDENS_OPERANDS:
        left, right = left.to(total.dtype), right.to(total.dtype)
        total = tl.dot(left, right, total, "ieee", out_dtype=total.dtype)
    else:
        total = tl.dot(left, right, total, None if widens else precision, out_dtype=total.dtype)
    if _IS_TRITON_3_6 and (a.dtype != dtype or dtype == tl.float32):
        total += 0.0
    return total
