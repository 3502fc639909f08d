"""Checks a call's arguments, and settles its device and dtypes."""

from collections.abc import Sequence
from typing import Any

import torch
import triton.language as tl

from nuvecgen.codegen.host.dims import _Dims, _scalar, _unify
from nuvecgen.codegen.runtime.declaration import _Declaration
from nuvecgen.codegen.runtime.tensors import _NUMBERS, _check_runnable, _kind, _tl_dtype


class _Arguments(_Dims):
    """A call's device, dtypes, sizes and params. Like calls share it: it holds no tensor."""

    def __init__(self, op: _Declaration, inputs: Sequence[Any], params: dict[str, Any]) -> None:
        super().__init__(op.shapes)
        self.op, self.params = op, params
        passed, tensors = dict(zip(op.inputs, inputs, strict=True)), {}
        for name, value in passed.items():
            is_number = isinstance(value, _NUMBERS)
            if isinstance(value, torch.Tensor):
                tensors[name], self.shapes[name] = value, tuple(value.shape)
            elif name in op.defaults and (value is None or is_number):
                continue
            elif is_number and op.shapes[name] in ((), ("...",)):
                self.shapes[name] = ()
            else:
                raise TypeError(f"`{name}` must be a tensor, not {type(value).__name__}")
        if not tensors:
            raise TypeError(f"`{op.inputs[0]}` or another input must be a tensor")
        self.has_numbers = any(isinstance(value, _NUMBERS) for value in inputs)

        self.first, self.device = next((name, t.device) for name, t in tensors.items())
        self.is_gpu = self.device.type == "cuda"
        for name, tensor in tensors.items():
            self.check_device(name, tensor)
        _check_runnable(self.first, self.device)

        found = {name: tensor.dtype for name, tensor in tensors.items()}
        found |= {name: value for name, value in params.items() if name in op.types}
        self.dtype: dict[str, torch.dtype] = _unify(found, op.types, op.dtypes, passed)
        self.dtype |= {f"real({name})": dtype.to_real() for name, dtype in self.dtype.items()}
        is_double = torch.float64 in self.dtype.values()
        self.dtype["real"] = torch.float64 if is_double else torch.float32
        self.tl_dtype = {name: _tl_dtype(dtype) for name, dtype in self.dtype.items()}
        self.narrow = {name for name, dtype in self.dtype.items() if dtype.itemsize <= 2}
        self.overload = op.overloads[tuple(_kind(self.dtype[name]) for name in op.variables)]

    def dtype_of(self, name: str) -> torch.dtype:
        return self.dtype[self.op.types[name]]

    def check_device(self, name: str, tensor: torch.Tensor) -> None:
        if tensor.device != self.device:
            raise ValueError(f"`{name}` is on {tensor.device}, and `{self.first}` on {self.device}")

    def seeds(self, prefix: str, names: Sequence[str], values: Sequence[Any]) -> list[Any]:
        seeds = list(values)
        for at, name in enumerate(names):
            if isinstance(seeds[at], _NUMBERS):
                seeds[at] = self.filled(prefix + name, name, seeds[at])
            if seeds[at] is not None:
                self.check_seed(prefix, name, seeds[at], torch.Tensor, self.dtype_of(name))
                self.check_device(prefix + name, seeds[at])
        return seeds

    def filled(self, name: str, like: str, number: Any) -> torch.Tensor:
        dtype = self.dtype_of(like)
        limits = torch.iinfo(dtype) if _kind(dtype) == "int" else None
        number = _scalar(name, number, limits, dtype.is_complex)
        scalar = torch.full((), number, dtype=dtype, device=self.device)
        return scalar.expand(self.own_shape(like))

    def tensors(self, inputs: Sequence[Any]) -> list[Any]:
        """Turns Python numbers into tensors. An optional input's own default costs nothing."""
        tensors = list(inputs)
        for at, (name, value) in enumerate(zip(self.op.inputs, inputs, strict=True)):
            if isinstance(value, _NUMBERS) and value == self.op.defaults.get(name):
                tensors[at] = None
            elif isinstance(value, _NUMBERS):
                self.shapes.setdefault(name, self.shape(name))
                tensors[at] = self.filled(name, name, value)
        return tensors

    def is_precise(self, *variables: str) -> bool:
        """Beside 16-bit floats, the last bits of a float32 function are not worth their cost."""
        return not self.narrow.issuperset(variables)

    def operand_dtype(self, *variables: str) -> tl.dtype:
        """Tiles are multiplied in the one 16-bit dtype that their tensors have, if there is one."""
        dtypes = {self.dtype.get(name) or getattr(torch, name) for name in variables}
        found = {dtype for dtype in dtypes if dtype.itemsize > 1}
        is_single = self.dtype["real"] == torch.float32
        if dtypes and not found:
            return tl.bfloat16 if is_single else tl.float64
        is_narrow = is_single and [dtype.itemsize for dtype in found] == [2]
        return _tl_dtype(found.pop() if is_narrow else self.dtype["real"])

    def byte_dtype(self, *variables: str) -> tl.dtype | None:
        """One of their dtypes, if they are all int8 or all 8-bit floats."""
        dtypes = [self.dtype[name] for name in variables]
        are_floats = all(own.itemsize == 1 and own.is_floating_point for own in dtypes)
        are_bytes = are_floats or {*dtypes} == {torch.int8}
        return _tl_dtype(dtypes[0]) if are_bytes and self.dtype["real"] == torch.float32 else None

    def operand_storage(self, *variables: str) -> str:
        """A computed operand is stored as it is multiplied, unless that could overflow."""
        return "bfloat16" if self.operand_dtype(*variables) == tl.bfloat16 else "real"
