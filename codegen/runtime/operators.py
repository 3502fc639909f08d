"""Operators of `torch.library`, which tracers, dispatch modes, subclasses and meta tensors see."""

import functools
import hashlib
import itertools
import linecache
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from nuvecgen.codegen.runtime.call import _Call, _checked, _launch, _traced
from nuvecgen.codegen.runtime.declaration import _Declaration
from nuvecgen.codegen.runtime.tensors import _PRIVATE, _needs_gradient, _Results
from nuvecgen.codegen.runtime.transforms import _Step

# PyTorch allows an operator 64, and ours start with a mode, what is wanted, and the tensors.
_MOST_ARGUMENTS = 61

# Each kind of param in a schema. All may be None, which is for our own checks to judge.
_SCHEMA_TYPES = {
    "float": "float",
    "int": "SymInt",
    "bool": "bool",
    "choice": "str",
    "axis": "int",
    "axes": "int[1]",
    "ints": "SymInt[1]",
    "dtype": "str",
    "itemsize": "int",
}


def _number_slots(op: _Declaration) -> int:
    """How many of the inputs an operator can take as Python numbers."""
    return min(len(op.inputs), _MOST_ARGUMENTS - len(op.params))


def _schema(op: _Declaration, takes_numbers: bool) -> str:
    """The author's names could be any that Python allows, and a schema allows fewer."""
    scalars = [f"Scalar? x{at}" for at in range(_number_slots(op) * takes_numbers)]
    params = [f"{_SCHEMA_TYPES[kind]}? p{at}" for at, kind in enumerate(op.params.values())]
    return ", ".join(["Tensor?[] tensors", *scalars, *params])


def _packed(op: _Declaration, operands: Sequence[Any], params: Sequence[Any]) -> _Results:
    """The arguments of a schema that takes numbers."""
    tensors = [x if isinstance(x, torch.Tensor) else None for x in operands]
    scalars = [None if isinstance(x, torch.Tensor) else x for x in operands[: len(op.inputs)]]
    slots = _number_slots(op)
    if any(x is not None for x in scalars[slots:]):
        raise TypeError(f"Under torch.compile, only the first {slots} inputs may be numbers")
    return tensors, *scalars[:slots], *op.for_operator(params)


def _unpacked(op: _Declaration, tensors: Any, *rest: Any) -> tuple[list[Any], _Results]:
    scalars, params = rest[: _number_slots(op)], rest[_number_slots(op) :]
    return [x if t is None else t for t, x in itertools.zip_longest(tensors, scalars)], params


def _blank(call: _Call, name: str) -> Any:
    if name in call.overload.statistics:
        dtype, *dims = call.overload.statistics[name]
        return call.scratch(math.prod(call.size[dim] for dim in dims), dtype)
    like = call.op.like(name)
    return call.allocated(call.own_shape(like), call.dtype_of(like))


def _on_device(op: _Declaration, mode: str, wanted: str, tensors: Any, *params: Any) -> list[Any]:
    """An operator's results are all there, contiguous, and share no memory."""
    call, names = _checked(op, tensors[: len(op.inputs)], params)[0], tuple(wanted.split())
    results: list[Any] = []
    for name, result in zip(names, _launch(call, mode, names, tensors), strict=True):
        if result is None:
            # The forward pass leaves out only what the VJP will not use.
            result = _blank(call, name) if mode == "forward" else _blank(call, name).zero_()
        elif any(t is not None and _PRIVATE.is_alias_of(t, result) for t in tensors + results):
            result = _blank(call, name).copy_(result)
        results.append(result.contiguous())
    return results


def _on_meta(op: _Declaration, mode: str, wanted: str, tensors: Any, *params: Any) -> list[Any]:
    call = _traced(op, tensors, params)
    return [_blank(call, name) for name in wanted.split()]


def _on_autograd(op: _Declaration, mode: str, wanted: str, tensors: Any, *params: Any) -> Any:
    """For a graph that holds the launch itself, as an export does once it is decomposed."""
    is_tracked = op.is_differentiable and (_PRIVATE.has_duals() or _needs_gradient(tensors))
    if is_tracked or _PRIVATE.is_transformed():
        call, names = _traced(op, tensors, params), tuple(wanted.split())
        results = zip(names, _Step.apply(call, mode, names, *tensors), strict=True)
        return [_blank(call, name).zero_() if r is None else r for name, r in results]
    with _PRIVATE.below_autograd():
        return op.launch_operator(mode, wanted, tensors, *params)


def _operator_name(op: _Declaration) -> str:
    """It follows from the op's text and this one, so only identical copies share operators."""
    modules = (op.prepare.__globals__, globals())
    source = "".join(line for own in modules for line in linecache.getlines(own["__file__"], own))
    stem = op.name.encode("ascii", "ignore").decode().lstrip("_0123456789") or "op"
    return f"{stem}_{hashlib.sha256(source.encode()).hexdigest()[:12]}"


def _operator(name: str, define: Callable[[str], None]) -> Any:
    if not hasattr(torch.ops.nuvecgen, name):
        define(f"nuvecgen::{name}")
    return getattr(torch.ops.nuvecgen, name).default


def _define(name: str, arguments: str) -> None:
    schema = f"(str mode, str wanted, {arguments}) -> Tensor[]"
    torch.library.define(name, schema, tags=(torch.Tag.pt2_compliant_tag,))


def _define_call(op: _Declaration, serve: Callable[..., _Results], name: str) -> None:
    """A whole call, which decomposes into launches."""

    def on_call(mode: str, wanted: str, *arguments: Any) -> list[Any]:
        results = serve(mode, wanted.split(), *_unpacked(op, *arguments))
        return [torch.empty(0, dtype=torch.bool) if r is None else r for r in results]

    _define(name, _schema(op, takes_numbers=True))
    for key in ("CompositeImplicitAutograd", "FuncTorchDynamicLayerFrontMode"):
        torch.library.impl(name, key, on_call)


def _define_launch(op: _Declaration, name: str) -> None:
    _define(name, _schema(op, takes_numbers=False))
    for key in ("Autograd", "FuncTorchDynamicLayerFrontMode"):
        torch.library.impl(name, key, functools.partial(_on_autograd, op))
    torch.library.register_kernel(name, None, functools.partial(_on_device, op))
    torch.library.register_fake(name, functools.partial(_on_meta, op))
