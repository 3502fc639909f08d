"""For kernels: the steps of scans and sorts."""

import triton
import triton.language as tl


@triton.jit
def _tile_start(
    done: tl.tensor, first: tl.tensor, end: tl.tensor, cols: tl.constexpr, reverse: tl.constexpr
) -> tl.tensor:
    # A reversed scan meets the same tiles in the other order, so its accesses stay aligned.
    return first + (end - 1 - done) // cols * cols if reverse else done


@triton.jit
def _last(x: tl.tensor, cols: tl.constexpr, reverse: tl.constexpr) -> tl.tensor:
    is_last = tl.arange(0, cols)[None, :] == (0 if reverse else cols - 1)
    return tl.sum(tl.where(is_last, x, tl.zeros_like(x)), 1, keep_dims=True).to(x.dtype)


@triton.jit
def _precedes(a: tl.tensor, b: tl.tensor, wins_ties: tl.tensor) -> tl.tensor:
    # NaN comes last, and ties with NaN.
    a_is_nan, b_is_nan = a != a, b != b
    return tl.where(wins_ties, (a <= b) | b_is_nan, (a < b) | (b_is_nan & ~a_is_nan))


@triton.jit
def _partner(x: tl.tensor, distance: tl.constexpr) -> tl.tensor:
    # The element whose column differs from its own in the one bit `distance`.
    bits = x.to(tl.core.get_int_dtype(x.dtype.primitive_bitwidth, True), bitcast=True)
    # Rows keep their own axis. Merged into one, those of a column-major tile give a layout that
    # Triton 3.6 reduces wrongly (triton-lang/triton#9219).
    pairs = tl.reshape(bits, (x.shape[0], x.shape[1] // (2 * distance), 2, distance))
    others = pairs ^ tl.xor_sum(pairs, 2, keep_dims=True)
    return tl.reshape(others, x.shape).to(x.dtype, bitcast=True)


@triton.jit
def _sort_tile(keys: tl.tensor, col: tl.tensor) -> tl.tuple:
    # A bitonic network. Equal keys keep the order of their columns, which makes it stable.
    lane = tl.arange(0, keys.shape[1])[None, :]
    source = tl.broadcast_to(lane, keys.shape)
    for stage in tl.static_range(1, 12):
        if (1 << stage) <= keys.shape[1]:
            for bit in tl.static_range(stage - 1, -1, -1):
                other_keys, other_source = _partner(keys, 1 << bit), _partner(source, 1 << bit)
                wants_first = ((lane >> bit) & 1) == ((lane >> stage) & 1)
                stays = _precedes(keys, other_keys, source < other_source) == wants_first
                keys = tl.where(stays, keys, other_keys)
                source = tl.where(stays, source, other_source)
    return keys, col - lane + source


@triton.jit
def _count_before(
    keys_ptr: tl.tensor, length: tl.tensor, key: tl.tensor, wins_ties: tl.tensor, longest: tl.tensor
) -> tl.tensor:
    # A binary search. `longest` is a power of two that no run exceeds.
    count, step = tl.zeros(key.shape, tl.int64), tl.cast(longest, tl.int64)
    while step > 0:
        is_inside = count + step <= length
        other = tl.load(keys_ptr + (count + step - 1), is_inside)
        count += tl.where(is_inside & _precedes(other, key, wins_ties), step, 0)
        step //= 2
    return count
