"""Makes the interpreter as inexact in float32 as NVIDIA's documents allow a GPU to be.

The figures are those of the PTX ISA, for instructions, and of the CUDA C++ Programming Guide's
table of single-precision functions, for libdevice.
"""

import contextlib
import math
import zlib
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import triton.language as tl
from triton.runtime import interpreter as stock
from triton.runtime.interpreter import TensorHandle

from nuvecgen.codegen.run.triton_cpu import numerics
from nuvecgen.codegen.run.triton_cpu.builder import MendedBuilder
from nuvecgen.codegen.run.triton_cpu.interpreter import mend
from nuvecgen.codegen.run.triton_cpu.numerics import Array
from nuvecgen.codegen.run.triton_cpu.patches import Patches

Function = Callable[..., Array]

_EX2_ULPS = 2
_DIV_FULL_ULPS = 2
_SQRT_RELATIVE_ERROR = 2**-23
_RSQRT_RELATIVE_ERROR = 2**-22.9
_LIBDEVICE_ULPS = {
    name: ulps
    for ulps, names in enumerate(
        (
            "abs ceil copysign fdim floor fmod ldexp logb nearbyint remainder rint round saturatef"
            " scalbn trunc add_rn sub_rn mul_rn div_rn rcp_rn sqrt_rn rsqrt_rn",
            "cbrt cospi expm1 log log1p log2 rcbrt sinpi sqrt",
            "acos asin atan cos cosh erf erfinv exp exp10 exp2 log10 rhypot rsqrt sin tanh",
            "asinh atan2 atanh hypot sinh",
            "acosh erfc erfcinv erfcx pow tan",
            "normcdf normcdfinv tgamma",
            "cyl_bessel_i0 cyl_bessel_i1",
        )
    )
    for name in names.split()
}
# Triton links libdevice in its flushing mode, but the PTX of these scales a subnormal up first.
_SCALES_SUBNORMALS = ("log", "log2")
_SINGLE = np.finfo(np.float32)


@contextlib.contextmanager
def approximate(seed: int = 0) -> Iterator[None]:
    """Give each approximate instruction its largest documented error, in interpreted launches.

    Whether a result is too high or too low depends on `seed` and the operands alone.
    """
    mend()
    builder = stock.interpreter_builder
    patches = Patches()
    patches.set_attr(builder, "error_seed", seed)
    usual, builder.__class__ = builder.__class__, ApproximatingBuilder
    try:
        with patches:
            yield
    finally:
        builder.__class__ = usual


class ApproximatingBuilder(MendedBuilder):
    """Also flushes subnormals where the compiled PTX does, and fuses each product into a sum."""

    error_seed: int
    may_fuse: bool

    def create_fmul(self, left: TensorHandle, right: TensorHandle) -> TensorHandle:
        product = super().create_fmul(left, right)
        if product.dtype == tl.float32 and self.may_fuse:
            product.factors = left.data, right.data
        return product

    def create_fadd(self, left: TensorHandle, right: TensorHandle) -> TensorHandle:
        return _fused(left, right, 1) or super().create_fadd(left, right)

    def create_fsub(self, left: TensorHandle, right: TensorHandle) -> TensorHandle:
        return _fused(left, right, -1) or super().create_fsub(left, right)

    def create_fdiv(self, left: TensorHandle, right: TensorHandle) -> TensorHandle:
        quotient = super().create_fdiv(left, right)
        if quotient.dtype != tl.float32:
            return quotient
        signs = self._signs("div", (left.data, right.data))
        return TensorHandle(_stepped(quotient.data, _DIV_FULL_ULPS * signs), tl.float32)

    def create_exp(self, x: TensorHandle) -> TensorHandle:
        if x.dtype != tl.float32:
            return super().create_exp(x)
        # Unlike tl.exp2, this compiles to the form of ex2 that keeps subnormals.
        return TensorHandle(self._ex2(x.data * np.float32(math.log2(math.e))), tl.float32)

    def create_exp2(self, x: TensorHandle) -> TensorHandle:
        if x.dtype != tl.float32:
            return super().create_exp2(x)
        return TensorHandle(_flushed(self._ex2(_flushed(x.data))), tl.float32)

    def create_sqrt(self, x: TensorHandle) -> TensorHandle:
        return self._root("sqrt", np.sqrt, _SQRT_RELATIVE_ERROR, x)

    def create_rsqrt(self, x: TensorHandle) -> TensorHandle:
        return self._root("rsqrt", lambda x: 1 / np.sqrt(x), _RSQRT_RELATIVE_ERROR, x)

    # These compile to calls of libdevice.

    def create_ceil(self, x: TensorHandle) -> TensorHandle:
        return self._unary("ceil", np.ceil, x)

    def create_cos(self, x: TensorHandle) -> TensorHandle:
        return self._unary("cos", np.cos, x)

    def create_erf(self, value: TensorHandle) -> TensorHandle:
        return self._unary("erf", numerics.elementwise(math.erf), value)

    def create_floor(self, x: TensorHandle) -> TensorHandle:
        return self._unary("floor", np.floor, x)

    def create_log(self, x: TensorHandle) -> TensorHandle:
        return self._unary("log", np.log, x)

    def create_log2(self, x: TensorHandle) -> TensorHandle:
        return self._unary("log2", np.log2, x)

    def create_sin(self, x: TensorHandle) -> TensorHandle:
        return self._unary("sin", np.sin, x)

    def call_libdevice(self, name: str, function: Function, operands: Sequence[Array]) -> Array:
        if operands[0].dtype != np.float32:
            return super().call_libdevice(name, function, operands)
        if name not in _LIBDEVICE_ULPS:
            raise NotImplementedError(f"libdevice.{name} has no error bound in ULPs to inject")
        if name not in _SCALES_SUBNORMALS:
            operands = [_flushed(x) if x.dtype == np.float32 else x for x in operands]
        rounded = super().call_libdevice(name, function, operands)
        return _flushed(_stepped(rounded, _LIBDEVICE_ULPS[name] * self._signs(name, operands)))

    def _unary(self, name: str, function: Function, x: TensorHandle) -> TensorHandle:
        return TensorHandle(self.call_libdevice(name, function, [x.data]), x.dtype)

    def _ex2(self, x: Array) -> Array:
        rounded = np.exp2(x.astype(np.float64)).astype(np.float32)
        # The ISA lists 1 as the result for 0.
        return _stepped(rounded, np.where(x == 0, 0, _EX2_ULPS * self._signs("ex2", [x])))

    def _root(self, name: str, function: Function, error: float, x: TensorHandle) -> TensorHandle:
        if x.dtype != tl.float32:
            return TensorHandle(function(x.data), x.dtype)
        signs = self._signs(name, [x.data])
        limit = function(_flushed(x.data).astype(np.float64)) * (1 + error * signs)
        rounded = limit.astype(np.float32)
        is_beyond = (rounded - limit) * signs > 0
        return TensorHandle(_stepped(rounded, np.where(is_beyond, -signs, 0)), tl.float32)

    def _signs(self, name: str, operands: Sequence[Array]) -> Array:
        """1 or -1 for each element. As on a GPU, equal operands give equal results."""
        mixed: Array = np.array([zlib.crc32(f"{name} {self.error_seed}".encode())], np.uint32)
        for operand in operands:
            mixed = (mixed ^ operand.view(np.uint32)) * np.uint32(0x9E3779B1)
            mixed = (mixed ^ mixed >> 15) * np.uint32(0x85EBCA6B)
        return np.where(mixed >> 31, 1, -1)


def _fused(left: TensorHandle, right: TensorHandle, sign: int) -> TensorHandle | None:
    """`left + sign * right` with one rounding, if either is a product."""
    if factors := getattr(left, "factors", None):
        total = numerics.fused_multiply_add(factors[0], factors[1], sign * right.data)
    elif factors := getattr(right, "factors", None):
        total = numerics.fused_multiply_add(sign * factors[0], factors[1], left.data)
    else:
        return None
    return TensorHandle(total, tl.float32)


def _flushed(x: Array) -> Array:
    return np.where(np.abs(x) < _SINGLE.tiny, x * np.float32(0), x)


def _stepped(x: Array, steps: Array) -> Array:
    """`x`, that many floats further from zero. No result becomes or stops being 0 or infinite."""
    magnitude = np.clip(np.abs(x).view(np.int32) + steps, 1, _SINGLE.max.view(np.int32))
    moved = np.copysign(magnitude.astype(np.int32).view(np.float32), x)
    return np.where(np.isfinite(x) & (x != 0), moved, x)
