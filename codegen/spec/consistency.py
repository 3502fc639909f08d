"""Checks a spec's declarations against each other, once each is sound by itself."""

from __future__ import annotations

import graphlib
import math
from collections.abc import Iterator, Sequence

from nuvecgen.codegen.errors import Faults, SpecError
from nuvecgen.codegen.graph.dtypes import DTYPES, holds, variable_in
from nuvecgen.codegen.graph.function import Tensor, may_all_be_numbers
from nuvecgen.codegen.graph.node import BATCH
from nuvecgen.codegen.graph.program import PREFIXES
from nuvecgen.codegen.spec import limits
from nuvecgen.codegen.spec.model import Spec
from nuvecgen.codegen.spec.source import Text


def check_names(spec: Spec) -> Iterator[SpecError]:
    reserved = dict.fromkeys(spec.dims, "a dimension")
    for tensor in reversed(spec.tensors):
        reserved |= dict.fromkeys(tensor.dims, f"a dimension, on line {tensor.location.line}")
    for prefix in filter(None, PREFIXES):
        reserved |= {prefix + t.name: f"a derivative of `{t.name}`" for t in spec.tensors}
    if any(entry.param.is_axis for entry in spec.params):
        reserved["keepdims"] = "an argument of every op with an axis param"
    if may_all_be_numbers(spec.inputs):
        reserved["device"] = "an argument of every op that needs no tensor"
    declared = [(tensor.name, tensor.location) for tensor in spec.tensors]
    for name, location in (*declared, *((p.param.name, p.location) for p in spec.params)):
        if name in reserved:
            message = (
                f"`{name}` is already {reserved[name]}. Choose another name, such as `{name}_`."
            )
            yield SpecError(location, message)
        reserved[name] = f"declared on line {location.line}"


def check_declarations(spec: Spec, variables: Sequence[Text]) -> Iterator[SpecError]:
    """`variables` are the keys under `dtypes`."""
    yield from (excess := _check_amounts(spec))
    if excess:
        return
    for key in variables:
        if key.value not in spec.dtypes:
            hint = f"To let the caller choose it, add the param `dtype: dtype[{key.value}]`."
            yield key.error(f"No input has the type `{key.value}`. {hint}")
    for tensor in spec.tensors:
        is_output = tensor in spec.outputs
        named = {key.value for key in variables}
        fault = _output_fault(spec, tensor, named) if is_output else _input_fault(spec, tensor)
        if fault := fault or _arrangement_fault(spec, tensor):
            yield SpecError(tensor.location, fault)
    yield from _check_axis_params(spec)
    yield from _check_cycles(spec)
    if both := sorted({*spec.groups} & {*spec.lists}):
        yield SpecError(spec.location, f"`{both[0]}` cannot be both a group and a rank.")


def _check_amounts(spec: Spec) -> Faults:
    faults = Faults()
    amounts = [
        (limits.TENSORS, len(spec.tensors), spec.tensors[-1].location),
        (limits.PARAMS, len(spec.params), (spec.params or spec.tensors)[-1].location),
        (limits.DIMENSIONS, len(spec.dims), spec.location),
        (limits.VARIANTS, math.prod(map(len, spec.dtypes.values())), spec.location),
    ]
    faults.each(lambda amount: amount[0].check(*amount[1:]), amounts)
    return faults


def _output_fault(spec: Spec, tensor: Tensor, declared: set[str]) -> str:
    variable = variable_in(tensor.dtype)
    if tensor.default is not None:
        return f"The output `{tensor.name}` cannot have a default."
    if variable not in (*DTYPES, *spec.dtypes, *declared):
        return f"No input has the type `{variable}` of `{tensor.name}`. Write a dtype in its place."
    return "Only an input can have `?`." if tensor.flexible else ""


def _input_fault(spec: Spec, tensor: Tensor) -> str:
    if variable_in(tensor.dtype) != tensor.dtype:
        return f"Only an output can be `{tensor.dtype}`."
    if tensor.default is None:
        return ""
    unfit = [dtype for dtype in spec.choices(tensor.dtype) if not holds(dtype, tensor.default)]
    # A float default is never stored, so `-1e9` serves float16 if it serves any other float.
    is_served = any("float" in d and d not in unfit for d in spec.choices(tensor.dtype))
    if unfit := [dtype for dtype in unfit if not (is_served and "float" in dtype)]:
        return f"{unfit[-1]} cannot hold {tensor.default}, the default of `{tensor.name}`."
    return "An optional input has no rank." if tensor.name in spec.ranks else ""


def _arrangement_fault(spec: Spec, tensor: Tensor) -> str:
    if not {*spec.lists}.isdisjoint(tensor.dims):
        return (
            "A list's dimension cannot be an axis. Give the tensor one of its own, and `take` "
            "from that."
        )
    if any(dim in spec.groups for axis in tensor.axes if "*" in axis for dim in axis.split("*")):
        return "A group of axes cannot be a factor of a split axis."
    if spec.is_arranged(tensor) and any(entry.param.is_axis for entry in spec.params):
        return (
            "An op with an axis param cannot also have `@`, `?` or `ranks`. Place the axis with "
            "`N @ axis`, where `axis` is an int."
        )
    return ""


def _check_axis_params(spec: Spec) -> Iterator[SpecError]:
    required, placed = [tensor for tensor in spec.inputs if tensor.default is None], set()
    for entry in spec.params:
        for dim in entry.param.options if entry.param.is_axis else ():
            if dim in placed or not any({BATCH, dim} <= set(t.axes) for t in required):
                message = f"`{dim}` needs one axis param, and an input with both `...` and `{dim}`."
                yield SpecError(entry.location, message)
            placed.add(dim)


def _check_cycles(spec: Spec) -> Iterator[SpecError]:
    needs = {dim: sorted(size.mentions & spec.sizes.keys()) for dim, size in spec.sizes.items()}
    # An optional input may bring a size, as in `N: N if given(x) else B`.
    for tensor in (tensor for tensor in spec.inputs if tensor.default is not None):
        for dim in (d for d in needs if d in tensor.axes and tensor.name in spec.sizes[d].mentions):
            needs[dim] = [other for other in needs[dim] if other != dim]
    try:
        graphlib.TopologicalSorter(needs).prepare()
    except graphlib.CycleError as error:
        cycle = error.args[1][::-1]
        message = f"`{cycle[0]}` depends on itself: {' -> '.join(cycle)}."
        yield SpecError(spec.sizes[cycle[0]].locate(), f"{message} To check a size, use `require`.")
