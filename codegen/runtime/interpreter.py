"""Mends Triton's interpreter, which runs kernels on the CPU, for the length of one launch."""

import contextlib
import functools
import inspect
from collections.abc import Mapping
from typing import Any

import torch
import triton.language as tl
from triton.language.extra import libdevice

_NARROW_FLOATS = {"bf16": "bfloat16", "fp8e4nv": "float8_e4m3fn", "fp8e5": "float8_e5m2"}
_LIBDEVICE = [name for name, value in vars(libdevice).items() if inspect.isfunction(value)]


@functools.cache
def _exact_builder() -> type:
    """Triton's interpreter truncates bfloat16, misreads 8-bit floats and mistypes comparisons."""
    from triton.runtime.interpreter import InterpreterBuilder, TensorHandle

    def as_torch(dtype: tl.dtype) -> Any:
        return getattr(torch, _NARROW_FLOATS.get(dtype.name, dtype.name.replace("fp", "float")))

    class Builder(InterpreterBuilder):
        def cast_impl(self, x: Any, to: tl.dtype) -> Any:
            source, to = x.dtype.scalar, to.scalar
            if source.name not in _NARROW_FLOATS and to.name not in _NARROW_FLOATS:
                return super().cast_impl(x, to)
            value = torch.from_numpy(x.data.copy())
            value = value.view(as_torch(source)).float() if source.name in _NARROW_FLOATS else value
            if to.name not in _NARROW_FLOATS:
                return super().cast_impl(TensorHandle(value.numpy(), tl.float32), to)
            # An odd last bit records that digits were lost, so that rounding again is still right.
            single, wide = value.float(), value.double()
            bits = single.view(torch.int32) - (single.abs() > wide.abs()).int() | (single != wide)
            single = bits.view(torch.float32)
            value = (single.clamp(-448, 448) if to.is_fp8e4nv() else single).to(as_torch(to))
            value = value.view(torch.uint8 if to.is_fp8() else torch.uint16)
            return TensorHandle(value.numpy(), to)

        def create_fp_to_fp(self, x: Any, to: tl.dtype, rounding: Any) -> Any:
            if str(rounding).endswith("RTZ"):
                return super().create_fp_to_fp(x, to, rounding)
            return self.cast_impl(x, to)

        def binary_op(self, a: Any, b: Any, operation: Any) -> Any:
            result = super().binary_op(a, b, operation)
            return TensorHandle(result.data, tl.int1) if result.data.dtype == bool else result

        def create_fma(self, a: Any, b: Any, c: Any) -> Any:
            if c.dtype.scalar != tl.float32:
                return super().create_fma(a, b, c)
            return TensorHandle((a.data.astype(float) * b.data + c.data).astype("f"), tl.float32)

    return Builder


def _by_torch(name: str, *operands: Any) -> tl.tensor:
    """Stands for a function of libdevice, which the interpreter lacks."""
    from triton.runtime.interpreter import TensorHandle

    function = getattr(torch, name, None) or getattr(torch.special, name, None)
    if function is None:
        raise NotImplementedError(f"libdevice.{name} cannot be interpreted. Run this op on a GPU.")
    like = functools.reduce(lambda a, b: a + b, operands)
    arrays = (torch.tensor(x.handle.data if hasattr(x, "handle") else x) for x in operands)
    result = function(*(x.double() for x in arrays)).numpy().astype(like.handle.data.dtype)
    return tl.tensor(TensorHandle(result, like.dtype), like.type)


def _interpret(kernel: Any, grid: Any, options: Mapping[str, Any], *arguments: Any) -> None:
    """Mends the interpreter for one launch, unless something else has."""
    from triton.runtime import interpreter, jit

    builder, normalize = interpreter.interpreter_builder, jit._normalize_ty
    convert, patch = interpreter._implicit_cvt, interpreter._patch_lang_tensor

    def converted(argument: Any) -> Any:
        # An integer just past 31 bits would be held as a uint32.
        value = convert(argument)
        if isinstance(argument, int) and value.dtype == tl.int64:
            value.handle.data = value.handle.data.astype("int64")
        return value

    def patched(tensor: Any, scope: Any) -> None:
        # Triton 3.6 reads a loop's bound in a way that NumPy no longer allows.
        patch(tensor, scope)
        tensor.__index__ = lambda x: int(x.handle.data.item())

    def normalized(annotation: Any) -> Any:
        # It reads annotations as text, and an op that is named `tl` has them as `_tl.constexpr`.
        return normalize(annotation.lstrip("_") if isinstance(annotation, str) else annotation)

    def swap(owner: Any, name: str, value: Any) -> None:
        stack.callback(setattr, owner, name, getattr(owner, name))
        setattr(owner, name, value)

    with contextlib.ExitStack() as stack:
        if type(builder) is interpreter.InterpreterBuilder:
            stack.enter_context(interpreter.np.errstate(all="ignore"))
            swap(builder, "__class__", _exact_builder())
            swap(interpreter, "_implicit_cvt", converted)
            swap(interpreter, "_patch_lang_tensor", patched)
            swap(jit, "_normalize_ty", normalized)
            for name in _LIBDEVICE:
                swap(libdevice, name, functools.partial(_by_torch, name))
        kernel[grid](*arguments, **options)
