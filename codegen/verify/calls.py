"""Trials as calls of a loaded op: arrays of real dtypes, with the axes that the spec declares."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import ml_dtypes
import numpy as np

from nuvecgen.codegen.graph.dtypes import choices_of
from nuvecgen.codegen.graph.function import Tensor
from nuvecgen.codegen.graph.node import BATCH
from nuvecgen.codegen.run.call import Call
from nuvecgen.codegen.run.evaluator import Array, numpy_dtype
from nuvecgen.codegen.run.op import Arrays
from nuvecgen.codegen.verify.subject import Subject
from nuvecgen.codegen.verify.trials import Trials

_POISONS = (math.nan, math.nan, math.inf, -math.inf)


@dataclass(frozen=True)
class SampleCall:
    names: tuple[str, ...]
    """Those of the inputs."""
    dtypes: Mapping[str, str]
    inputs: Arrays
    params: Mapping[str, Any]
    cotangents: Arrays
    """Empty if nothing is differentiable."""
    tangents: Arrays
    dropped: Mapping[str, Array] = field(default_factory=dict)
    """For the float inputs that have any, the places that no output depends on."""
    is_poisoned: bool = False

    @property
    def epsilon(self) -> float:
        """Of the coarsest float among the arrays."""
        arrays = (*self.inputs, *self.cotangents)
        return max((_epsilon(array) for array in arrays if array is not None), default=0)

    def shaken(self) -> SampleCall:
        """With the last bits of its floats changed."""
        random = np.random.default_rng(0)

        def shake(array: Array | None) -> Array | None:
            if array is None or not _epsilon(array):
                return array
            factor = 1 + _epsilon(array) * random.choice([-1, 1], array.shape)
            return np.asarray(array * factor).astype(array.dtype)

        return replace(self, inputs=tuple(map(shake, self.inputs)))

    def poisoned(self) -> SampleCall:
        """With NaN and inf in the dropped places of its inputs and their tangents."""

        def poison(name: str, array: Array | None) -> Array | None:
            if array is None or name not in self.dropped:
                return array
            poisons = np.resize(_POISONS, np.count_nonzero(self.dropped[name]))
            array = array.copy()
            array[self.dropped[name]] = poisons.astype(array.dtype)
            return array

        inputs, tangents = (
            (*map(poison, self.names, own),) for own in (self.inputs, self.tangents)
        )
        return replace(self, inputs=inputs, tangents=tangents, is_poisoned=bool(self.dropped))

    def __str__(self) -> str:
        shapes = ("None" if x is None else f"{x.dtype}{list(x.shape)}" for x in self.inputs)
        words = [*shapes, *(f"{name}={value!r}" for name, value in self.params.items())]
        if self.is_poisoned:
            words.append(f"with NaN and inf in the dropped places of {', '.join(self.dropped)}")
        return ", ".join(words)


def as_call(subject: Subject, trial: Trials, dtypes: dict[str, str]) -> SampleCall:
    signature = subject.signature
    placed = [param.options[0] for param in signature.params if param.is_axis]

    def array(tensor: Tensor, prefix: str = "") -> Array | None:
        if not trial.is_given(prefix + tensor.name)[0]:
            return None
        values = trial.values[prefix + tensor.name][0]
        if trial.call:
            values = _as_passed(trial.call, tensor.name, values)
        else:
            axes = _axes(tensor, placed)
            order = [tensor.dims.index(dim) for axis in axes for dim in axis.split("*")]
            shape = [math.prod(trial.sizes[dim] for dim in axis.split("*")) for axis in axes]
            values = np.transpose(values, order).reshape(shape)
        with np.errstate(over="ignore"):
            (dtype,) = choices_of(tensor.dtype, {name: (own,) for name, own in dtypes.items()})
            return np.array(values).astype(numpy_dtype(dtype))

    params = signature.dtype_arguments(dtypes)
    for param in signature.params:
        if trial.call and (param.is_axis or param.kind == "ints"):
            params[param.name] = trial.call.params[param.name]
        elif param.is_axis:
            holder = next(t for t in signature.inputs if {BATCH, *placed} <= {*t.axes})
            params[param.name] = _axes(holder, placed).index(param.options[0])
        elif param.is_value:
            params[param.name] = trial.values[param.name][0].item()
    is_differentiable = subject.inputs and subject.outputs
    return SampleCall(
        tuple(tensor.name for tensor in signature.inputs),
        dtypes,
        tuple(map(array, signature.inputs)),
        params,
        tuple(array(tensor, "grad_") for tensor in signature.outputs if is_differentiable),
        tuple(array(tensor, "tangent_") for tensor in signature.inputs),
    )


def _as_passed(call: Call, name: str, values: Array) -> Array:
    """An input that the call broadcasts keeps the first of each run of values."""
    full = call.as_tensor(name, values)
    stretched = call.stretched_axes(name) if name in call.shapes else ()
    kept = tuple(slice(1 if axis in stretched else None) for axis in range(full.ndim))
    return np.reshape(full[kept], call.own_shape(name))


def _axes(tensor: Tensor, placed: list[str]) -> list[str]:
    """The dimensions that axis params place go right after the one axis of `...`."""
    if BATCH not in tensor.axes:
        return list(tensor.axes)
    own = [dim for dim in placed if dim in tensor.axes]
    rest = (axis for axis in tensor.axes if axis not in own)
    return [name for axis in rest for name in ([axis, *own] if axis == BATCH else [axis])]


def float_limits(array: Array) -> Any:
    return ml_dtypes.finfo(array.dtype)  # type: ignore[no-untyped-call]


def _epsilon(array: Array) -> float:
    return 0 if array.dtype.kind in "biu" else float(float_limits(array).eps)
