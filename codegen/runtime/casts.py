"""For kernels: conversions that round and saturate as PyTorch's do."""

import triton
import triton.language as tl


@triton.jit
def _to_integer(x: tl.tensor, dtype: tl.constexpr) -> tl.tensor:
    # Truncates and saturates, and NaN gives 0. A plain cast is undefined out of range.
    lowest = tl.full((), dtype.get_int_min_value(), dtype)
    highest = tl.full((), dtype.get_int_max_value(), dtype)
    is_high, is_low = x >= highest.to(x.dtype), x <= lowest.to(x.dtype)
    whole = tl.where(is_high | is_low | ~(tl.abs(x) >= 0.0), 0.0, x).to(dtype)
    return tl.where(is_high, highest, tl.where(is_low, lowest, whole))


@triton.jit
def _widened(x: tl.tensor, compute: tl.constexpr) -> tl.tensor:
    # No instruction goes from an 8-bit float to float64.
    return x.to(tl.float32).to(compute) if x.dtype.is_fp8() else x.to(compute)


@triton.jit
def _narrowed(x: tl.tensor, dtype: tl.constexpr) -> tl.tensor:
    # Rounds once, to nearest even. float8_e4m3fn has no infinity, and saturates.
    if dtype.is_fp8() and x.dtype == tl.float64:
        # An odd last bit records that digits were lost, so that rounding again is still right.
        single = x.to(tl.float32)
        bits = single.to(tl.int32, bitcast=True) - (tl.abs(single) > tl.abs(x)).to(tl.int32)
        x = (bits | (single != x).to(tl.int32)).to(tl.float32, bitcast=True)
    if dtype == tl.float8e5:
        # The instruction would saturate. Adding `shift` drops all but two bits of the mantissa,
        # which leaves the upper byte of a float16.
        power = (x.to(tl.int32, bitcast=True) & 0x7F800000).to(tl.float32, bitcast=True)
        shift = tl.clamp(power, 2.0**-14, 2.0**16) * 2.0**21
        half = (tl.abs(x) + shift - shift).to(tl.float16).to(tl.uint16, bitcast=True)
        sign = (x.to(tl.uint32, bitcast=True) >> 24).to(tl.uint8) & 0x80
        return ((half >> 8).to(tl.uint8) | sign).to(dtype, bitcast=True)
    else:
        return x.to(dtype)


@triton.jit
def _toward_zero(x: tl.tensor, dtype: tl.constexpr, compute: tl.constexpr) -> tl.tensor:
    if x.dtype.is_int():
        # The digits that the compute float cannot hold go first, or they could round up.
        size = tl.where(x < 0, -x.to(tl.int64), x.to(tl.int64)).to(tl.uint64)
        lost = size >> (compute.fp_mantissa_width + 1)
        for step in tl.static_range(6):
            lost |= lost >> (1 << step)
        kept = (size - (size & lost)).to(compute)
        x = tl.where(x < 0, -kept, kept)
    nearest = _narrowed(x, dtype)
    bits = nearest.to(tl.core.get_int_dtype(dtype.primitive_bitwidth, False), bitcast=True)
    is_past = tl.abs(_widened(nearest, compute)) > tl.abs(x)
    return _widened((bits - is_past.to(bits.dtype)).to(dtype, bitcast=True), compute)
