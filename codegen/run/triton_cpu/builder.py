"""The interpreter's instructions, where the stock ones differ from a GPU or are slow."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import triton.language as tl
from triton._C.libtriton import ir
from triton.runtime.interpreter import InterpreterBuilder, TensorHandle

from nuvecgen.codegen.run.triton_cpu import numerics
from nuvecgen.codegen.run.triton_cpu.memory import Region, RegionPointer, split_by_region
from nuvecgen.codegen.run.triton_cpu.numerics import Array, numpy_dtype

_COMPARISONS = frozenset(
    (np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal)
)
_ERF = numerics.elementwise(math.erf)


class MendedBuilder(InterpreterBuilder):  # type: ignore[misc]
    """Holds bfloat16 and fp8 as ml_dtypes arrays, where the stock builder holds raw bits.

    Trailing arguments that differ between Triton versions are cache hints, and are ignored.
    """

    regions: Sequence[Region] = ()

    # Casts

    def get_bf16(self, value: float) -> TensorHandle:
        return self.cast_impl(self.get_fp32(value), tl.bfloat16)

    def get_all_ones_value(self, dtype: tl.dtype) -> TensorHandle:
        return TensorHandle(~np.zeros(1, numpy_dtype(dtype)), dtype.scalar)

    def cast_impl(self, source: TensorHandle, to: tl.dtype) -> TensorHandle:
        return TensorHandle(numerics.convert(source.data, numpy_dtype(to)), to.scalar)

    def create_fp_to_fp(self, source: TensorHandle, to: tl.dtype, rounding: Any) -> TensorHandle:
        if rounding != ir.ROUNDING_MODE.RTZ:
            return self.cast_impl(source, to)
        return TensorHandle(numerics.convert_toward_zero(source.data, numpy_dtype(to)), to.scalar)

    def create_bitcast(self, source: TensorHandle, to: tl.dtype) -> TensorHandle:
        to = to.scalar
        if isinstance(source.dtype, RegionPointer) and to.is_ptr():
            to = RegionPointer(to.element_ty, source.dtype.region)
        return TensorHandle(source.data.view(numpy_dtype(to)), to)

    # Arithmetic

    def binary_op(
        self, left: TensorHandle, right: TensorHandle, operation: Callable[..., Array]
    ) -> TensorHandle:
        if operation in _COMPARISONS:
            return TensorHandle(operation(left.data, right.data), tl.int1)
        dtype = left.data.dtype
        if dtype.kind == "b":
            # A one-bit integer wraps round, where NumPy's bool saturates.
            result = operation(left.data.view(np.int8), right.data.view(np.int8)) & 1
        else:
            result = operation(left.data, right.data)
        return TensorHandle(result.astype(dtype, copy=False), left.dtype)

    def create_ashr(self, left: TensorHandle, right: TensorHandle) -> TensorHandle:
        signed = f"i{left.data.itemsize}"
        shifted = left.data.view(signed) >> right.data.astype(signed)
        return TensorHandle(shifted.view(left.data.dtype), left.dtype)

    def create_maxnumf(self, left: TensorHandle, right: TensorHandle) -> TensorHandle:
        return self.binary_op(left, right, np.fmax)

    def create_minnumf(self, left: TensorHandle, right: TensorHandle) -> TensorHandle:
        return self.binary_op(left, right, np.fmin)

    def create_clampf(
        self, value: TensorHandle, low: TensorHandle, high: TensorHandle, propagate_nan: Any
    ) -> TensorHandle:
        if propagate_nan == ir.PROPAGATE_NAN.NONE:
            return self.create_minnumf(self.create_maxnumf(value, low), high)
        return self.binary_op(self.binary_op(value, low, np.maximum), high, np.minimum)

    def create_select(
        self, condition: TensorHandle, left: TensorHandle, right: TensorHandle
    ) -> TensorHandle:
        dtype = right.dtype
        if isinstance(dtype, RegionPointer) and dtype is not left.dtype:
            dtype = tl.pointer_type(dtype.element_ty)
        return TensorHandle(np.where(condition.data, left.data, right.data), dtype)

    def create_fma(self, x: TensorHandle, y: TensorHandle, z: TensorHandle) -> TensorHandle:
        return TensorHandle(numerics.fused_multiply_add(x.data, y.data, z.data), z.dtype)

    def create_erf(self, value: TensorHandle) -> TensorHandle:
        return TensorHandle(_ERF(value.data).astype(value.data.dtype), value.dtype)

    def call_libdevice(
        self, name: str, function: Callable[..., Array], operands: Sequence[Array]
    ) -> Array:
        """`function` in float64, rounded to the type of its first operand."""
        wide = (x.astype(np.float64) if x.dtype.kind == "f" else x for x in operands)
        return function(*wide).astype(operands[0].dtype)

    def create_dot(
        self, left: TensorHandle, right: TensorHandle, total: TensorHandle, *precision: Any
    ) -> TensorHandle:
        # On a GPU, equal rows give equal sums. BLAS adds in an order that depends on their place.
        dtype = total.data.dtype
        wide = np.dtype(np.float64) if dtype.kind == "f" else dtype
        result = left.data.astype(wide) @ right.data.astype(wide) + total.data.astype(wide)
        return TensorHandle(result.astype(dtype), total.dtype)

    # Shapes. Filling a new array is several times quicker than NumPy's broadcasting helpers.

    def create_broadcast(self, value: TensorHandle, shape: Sequence[int]) -> TensorHandle:
        result = np.empty(tuple(shape), value.data.dtype)
        result[...] = value.data
        return TensorHandle(result, value.dtype)

    def create_splat(self, block: tl.block_type, value: TensorHandle) -> TensorHandle:
        return self.create_broadcast(value, block.shape)

    def create_expand_dims(self, value: TensorHandle, axis: int) -> TensorHandle:
        shape = value.data.shape
        return TensorHandle(value.data.reshape(*shape[:axis], 1, *shape[axis:]), value.dtype)

    # Memory

    def create_masked_load(
        self,
        pointers: TensorHandle,
        mask: TensorHandle,
        other: TensorHandle | None,
        *hints: Any,
        **named_hints: Any,
    ) -> TensorHandle:
        element_type = pointers.get_element_ty()
        dtype = numpy_dtype(element_type)
        result = np.empty(pointers.data.shape, dtype)
        result[...] = _poison(dtype) if other is None else other.data
        for lanes, elements, indices in self._locate(pointers, mask, writes=False):
            result[lanes] = elements[indices]
        return TensorHandle(result, element_type)

    def create_masked_store(
        self, pointers: TensorHandle, value: TensorHandle, mask: TensorHandle, *hints: Any
    ) -> None:
        for lanes, elements, indices in self._locate(pointers, mask, writes=True):
            elements[indices] = value.data[lanes]

    def create_atomic_rmw(
        self,
        operation: Any,
        pointers: TensorHandle,
        value: TensorHandle,
        mask: TensorHandle,
        *ordering: Any,
    ) -> TensorHandle:
        parts = self._locate(pointers, mask, writes=True)
        if value.dtype != tl.bfloat16 or operation != ir.ATOMIC_OP.FADD:
            # The native routine ignores strides.
            dense = (TensorHandle(h.data.copy(), h.dtype) for h in (pointers, value, mask))
            return super().create_atomic_rmw(operation, *dense, *ordering)
        previous = np.full_like(value.data, np.nan)
        for lanes, elements, indices in parts:
            seen = []
            for index, addend in zip(indices, value.data[lanes], strict=True):
                seen.append(elements[index])
                elements[index] += addend
            previous[lanes] = seen
        return TensorHandle(previous, value.dtype)

    def create_atomic_cas(self, pointers: TensorHandle, *rest: Any) -> TensorHandle:
        everywhere = TensorHandle(np.ones(pointers.data.shape, np.bool_), tl.int1)
        self._locate(pointers, everywhere, writes=True)
        return super().create_atomic_cas(pointers, *rest)

    def _locate(
        self, pointers: TensorHandle, mask: TensorHandle | Array, writes: bool
    ) -> list[tuple[Array, Array, Array]]:
        """For each argument touched: its lanes, its storage, and where the lanes fall in it."""
        # Triton 3.6 passes a bare array for block pointers and descriptors.
        active = mask if isinstance(mask, np.ndarray) else mask.data
        dtype = numpy_dtype(pointers.get_element_ty())
        return [
            (lanes, *region.locate(pointers.data[lanes], dtype, writes))
            for region, lanes in split_by_region(
                pointers.dtype, pointers.data, active, self.regions
            )
        ]


def _poison(dtype: np.dtype[Any]) -> float:
    """A GPU leaves masked lanes undefined, so fill them with something that shows if used."""
    return math.nan if numerics.is_float(dtype) else (1 << 8 * dtype.itemsize - 1) - 1
