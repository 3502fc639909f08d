"""`vmap` of a step: the mapped axis joins `...` where it can, and otherwise the step repeats."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from nuvecgen.codegen.host.call import CheckedCall
from nuvecgen.codegen.host.dims import Shape
from nuvecgen.codegen.host.interpreter import overload_of, saved_results
from nuvecgen.codegen.host.steps import Step


def mapped(step: Step, arrays: Sequence[Any], axes: Sequence[int | None]) -> dict[str, Any]:
    """The step's results, each with the mapped axis first."""
    framework, pairs = step.framework, zip(arrays, axes, strict=True)
    arrays = [
        array if axis is None else framework.moved_first(array, axis) for array, axis in pairs
    ]
    is_mapped = [axis is not None for axis in axes]
    count = arrays[is_mapped.index(True)].shape[0]
    if count and _can_join(step, is_mapped):
        return _joined(step, arrays, is_mapped, count)

    def sample(array: Any, at: int) -> Any:
        if count:
            return array[at]
        return framework.filled(0, (*array.shape[1:],), framework.dtype_name(array))

    # With nothing to map over, one sample of zeros tells the shapes.
    found = [
        step.apply([sample(a, at) if own else a for a, own in zip(arrays, is_mapped, strict=True)])
        for at in range(count or 1)
    ]
    return {name: framework.module.stack([one[name] for one in found])[:count] for name in found[0]}


def _is_statistic(call: CheckedCall, name: str) -> bool:
    return name not in call.types and name in saved_results(call)


def _has_batch(call: CheckedCall, name: str) -> bool:
    return _is_statistic(call, name) or "..." in call.declared[call.like(name)]


def _can_join(step: Step, is_mapped: Sequence[bool]) -> bool:
    call = step.call
    varying = [name for name, own in zip(step.arguments, is_mapped, strict=True) if own]
    axes = [call.params[param["name"]] for param in call.interface["params"] if "dim" in param]
    return (
        overload_of(call)["independent_batch"]
        and not step.seeds
        and all(_has_batch(call, name) for name in (*varying, *step.results))
        and all(shape[0] == "..." for shape in call.declared.values() if "..." in shape)
        and None not in axes
        # These count axes, or place them by numbers that a new axis would shift.
        and not any("count" in own or "arrange" in own for own in call.interface["steps"])
    )


def _joined(
    step: Step, arrays: Sequence[Any], is_mapped: Sequence[bool], count: int
) -> dict[str, Any]:
    call, module = step.call, step.framework.module
    joined = []
    for name, array, own in zip(step.arguments, arrays, is_mapped, strict=True):
        if _has_batch(call, name):
            array = array if own else module.broadcast_to(array, (count, *array.shape))
            if _is_statistic(call, name):
                array = array.reshape((math.prod(array.shape),))
            else:
                array = array.reshape(_joined_shape(call, call.like(name), count))
        joined.append(array)

    def shape(name: str, array: Any) -> Shape:
        if _is_statistic(call, name):
            return count, array.shape[0] // count
        return count, *call.own_shape(call.like(name))

    found = replace(step, call=_joined_call(call, count)).apply(joined)
    return {name: array.reshape(shape(name, array)) for name, array in found.items()}


def _joined_shape(call: CheckedCall, name: str, count: int) -> Shape:
    """An input with fewer axes in `...` than the others gets ones, to line the new axis up."""
    own = call.own_shape(name)
    if "..." not in call.declared[name]:
        return own
    return count, *(1,) * (len(call.shape(name)) - len(own)), *own


def _joined_call(call: CheckedCall, count: int) -> CheckedCall:
    def shifted(axis: Any) -> Any:
        return (*map(shifted, axis),) if isinstance(axis, Sequence) else axis + (axis >= 0)

    params = dict(call.params)
    for param in call.interface["params"]:
        if "dim" in param:
            params[param["name"]] = shifted(params[param["name"]])
    blanks = [
        call.library.filled(0, _joined_shape(call, name, count), call.dtype_of(name))
        if name in call.given
        else None
        for name in (tensor["name"] for tensor in call.interface["inputs"])
    ]
    return CheckedCall(call.interface, call.library, blanks, params)
