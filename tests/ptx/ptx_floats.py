"""Floating-point instructions, comparisons and conversions.

An approximate instruction gives the rounded exact result, and flushes subnormals as the GPU does.
"""

import contextlib

import ml_dtypes
import numpy as np
from ptx_integers import elementwise, on_pairs
from ptx_native import library
from ptx_threads import F32, F64, TYPES, U32, bits_of, instruction, packed, stacked, unpacked

FLOAT = r"(f16|bf16|f32|f64)"
_MODES = ("rn", "rz", "rm", "rp")


@contextlib.contextmanager
def _rounding(mode):
    """Sets the processor's own mode, which NumPy's float32 and float64 arithmetic follows."""
    library().set_rounding(_MODES.index(mode))
    try:
        yield
    finally:
        library().set_rounding(0)


def rounded(x, dtype, mode="rn"):
    """`x` as a float of `dtype`, rounded once."""
    if dtype.itemsize >= 4:
        if mode == "rn":
            return x.astype(dtype, copy=False)
        with _rounding(mode):
            return x.astype(dtype)
    if x.dtype != F32:
        # Rounding to odd keeps what the second rounding needs to know.
        is_inexact = rounded(x, F32, "rm") < rounded(x, F32, "rp")
        x = (bits_of(rounded(x, F32, "rz")) | is_inexact).view(F32)
    nearest = x.astype(dtype)
    if mode == "rn":
        return nearest
    outward = {"rz": np.zeros(x.shape, bool), "rm": x < 0, "rp": x > 0}[mode]
    size, wanted = abs(nearest.astype(F32)), abs(x)
    return (bits_of(nearest) + (outward & (size < wanted)) - (~outward & (size > wanted))).view(
        dtype
    )


def flushed(x):
    smallest = ml_dtypes.finfo(x.dtype).smallest_normal
    is_tiny = abs(x) < smallest
    return np.where(is_tiny, np.copysign(np.zeros_like(x), x), x) if is_tiny.any() else x


def _canonical(x):
    """Below float64 the GPU makes only one NaN, whose bits are all set but the sign."""
    if x.dtype == F64 or not (is_nan := x != x).any():
        return x
    return np.where(is_nan, 2 ** (8 * x.itemsize - 1) - 1, bits_of(x)).view(x.dtype)


def _widened(x):
    return x.astype(F32) if x.itemsize < 4 and x.dtype.kind not in "iu" else x


def _fma(a, b, c):
    shape = np.broadcast_shapes(a.shape, b.shape, c.shape)
    arrays = np.empty((3, *shape), a.dtype)
    arrays[0], arrays[1], arrays[2] = a, b, c
    function = library().fma_float if a.dtype == F32 else library().fma_double
    function(arrays.ctypes, arrays[0].size)
    return arrays[0]


def _extreme(function, of_equals):
    # -0 counts as less than +0.
    def extreme(a, b):
        return np.where(a == b, of_equals(bits_of(a), bits_of(b)).view(a.dtype), function(a, b))

    return extreme


def _exactly(function):
    return lambda x: function(x.astype(F64)).astype(x.dtype)


_OPERATORS = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "fma": _fma,
    "div": np.divide,
    "div.full": np.divide,
    "div.approx": lambda a, b: a * flushed(1 / b),
    "rcp": np.reciprocal,
    "sqrt": np.sqrt,
    "rcp.approx": np.reciprocal,
    "sqrt.approx": np.sqrt,
    "rsqrt.approx": _exactly(lambda x: 1 / np.sqrt(x)),
    "ex2.approx": _exactly(np.exp2),
    "lg2.approx": _exactly(np.log2),
    "sin.approx": _exactly(np.sin),
    "cos.approx": _exactly(np.cos),
    "tanh.approx": _exactly(np.tanh),
    "neg": np.negative,
    "abs": np.abs,
    "min": _extreme(np.fmin, np.bitwise_or),
    "max": _extreme(np.fmax, np.bitwise_and),
}
_KEEPING_NAN = {
    "min": _extreme(np.minimum, np.bitwise_or),
    "max": _extreme(np.maximum, np.bitwise_and),
}


@instruction(r"(rcp|rsqrt)\.approx\.ftz\.f64")
def _first_guess(name):
    """These read and write only the upper half of a float64."""

    def upper_half(x):
        return flushed((bits_of(x) >> 32 << 32).view(F64))

    return elementwise(lambda x: upper_half(_OPERATORS[name + ".approx"](upper_half(x))), F64)


@instruction(
    rf"({'|'.join(_OPERATORS)})(?:\.(r[nzmp]))?(\.ftz)?(\.sat)?(\.NaN)?(\.xorsign\.abs)?"
    rf"\.{FLOAT}(x2)?"
)
def _arithmetic(name, mode, flushes, saturates, keeps_nan, xors_signs, kind, pairs):
    dtype, function = TYPES[kind], (_KEEPING_NAN if keeps_nan else _OPERATORS)[name]

    def compute(*xs):
        if flushes:
            xs = [flushed(x) for x in xs]
        if dtype.itemsize == 2:
            xs = [x.astype(F64 if name == "fma" else F32) for x in xs]
        if xors_signs:
            y = function(*map(abs, xs))
            y = np.where(np.signbit(xs[0]) ^ np.signbit(xs[1]), -y, y)
        elif mode in (None, "rn"):
            y = function(*xs)
        else:
            with _rounding(mode):
                y = function(*xs)
        y = rounded(_saturated(y) if saturates else y, dtype)
        return _canonical(flushed(y) if flushes else y)

    return on_pairs(compute, dtype) if pairs else elementwise(compute, dtype, dtype, dtype)


def _saturated(x):
    return np.where(x > 0, np.minimum(x, 1), 0)


@instruction(r"copysign\.(f32|f64)")
def _copysign(kind):
    return elementwise(lambda sign, x: np.copysign(x, sign), TYPES[kind], TYPES[kind])


_COMPARISONS = {
    "eq": np.equal,
    "ne": lambda a, b: (a < b) | (a > b),
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "equ": lambda a, b: ~((a < b) | (a > b)),
    "neu": np.not_equal,
    "ltu": lambda a, b: ~(a >= b),
    "leu": lambda a, b: ~(a > b),
    "gtu": lambda a, b: ~(a <= b),
    "geu": lambda a, b: ~(a < b),
    "num": lambda a, b: (a == a) & (b == b),
    "nan": lambda a, b: (a != a) | (b != b),
}


@instruction(rf"setp\.({'|'.join(_COMPARISONS)})(\.ftz)?\.(bf16|[bsuf](?:16|32|64))(x2)?")
def _compare(name, flushes, kind, pairs):
    dtype = TYPES[kind]

    def compare(*xs):
        xs = [unpacked(x, dtype) for x in xs] if pairs else xs
        return _COMPARISONS[name](*(_widened(flushed(x) if flushes else x) for x in xs))

    return elementwise(compare, *[U32 if pairs else dtype] * 2)


def _to_integer(x, dtype):
    """Saturates. NaN gives 0, or the top bit alone where either type has 64 bits."""
    limits, bits = np.iinfo(dtype), 8 * dtype.itemsize
    for_nan = np.array(1 << bits - 1 if 8 in (x.itemsize, dtype.itemsize) else 0).astype(dtype)
    x = x.astype(F64)
    y = np.where(x >= float(limits.max), limits.max, np.maximum(x, limits.min).astype(dtype))
    return np.where(x != x, for_nan, y)


_TO_WHOLE = {"rni": np.rint, "rzi": np.trunc, "rmi": np.floor, "rpi": np.ceil}


@instruction(r"cvt\.([su]\d+)\.([su]\d+)")
def _convert_integer(result, source):
    return elementwise(lambda x: x.astype(TYPES[result]), TYPES[source])


@instruction(
    r"cvt(?:\.(r[nzmp]i)|\.(r[nzmp]))?(\.ftz)?(\.sat|\.satfinite)?"
    r"\.([suf]\d+|bf16|e4m3|e5m2)(x2)?\.([suf]\d+|bf16|e4m3|e5m2)(x2)?"
)
def _convert(to_whole, mode, flushes, saturation, result, result_pairs, source, source_pairs):
    dtype, source = TYPES[result], TYPES[source]
    if result[0] in "su" and not to_whole:
        raise NotImplementedError("the PTX runner does not saturate integers")

    def convert(x):
        x = _widened(flushed(x) if flushes and x.dtype == F32 else x)
        x = _TO_WHOLE[to_whole](x) if to_whole else x
        if result[0] in "su":
            return _to_integer(x, dtype)
        if saturation == ".satfinite":
            largest = float(ml_dtypes.finfo(dtype).max)
            x = np.clip(x, -largest, largest)
        y = rounded(_saturated(x) if saturation == ".sat" else x, dtype, mode or "rn")
        if source == TYPES["bf16"] and dtype == F32:
            return y  # A shift, which keeps the bits of a NaN.
        return _canonical(flushed(y) if flushes and dtype == F32 else y)

    if source_pairs:
        whole = TYPES[f"b{16 * source.itemsize}"]
        return elementwise(lambda x: packed(convert(unpacked(x, source))), whole)
    if result_pairs:
        return elementwise(lambda high, low: packed(convert(stacked([low, high]))), source, source)
    return elementwise(convert, source)


@instruction(r"cvt\.rna\.tf32\.f32")
def _to_tf32():
    return elementwise(lambda x: np.where(x != x, 2**31 - 1, bits_of(x) + 4096) >> 13 << 13, F32)
