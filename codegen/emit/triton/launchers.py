"""Prints the Python functions that allocate a call's tensors and launch its kernels."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from nuvecgen.codegen.emit.code import Binding, Code, binary, python_choice
from nuvecgen.codegen.emit.host_python import literal, tuple_of
from nuvecgen.codegen.emit.triton import footprint, products
from nuvecgen.codegen.emit.triton.host_function import HostFunction
from nuvecgen.codegen.emit.triton.kernels import KernelText
from nuvecgen.codegen.emit.triton.launches import launch_all
from nuvecgen.codegen.emit.triton.own_kernel import launch_own
from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.dtypes import REAL
from nuvecgen.codegen.graph.function import Signature
from nuvecgen.codegen.graph.program import Buffer
from nuvecgen.codegen.host.modes import Operands, operands
from nuvecgen.codegen.schedule.plan import Plan, Plans, Strips
from nuvecgen.codegen.schedule.residency import raisable_limit
from nuvecgen.codegen.schedule.reuse import donors


def _operands(signature: Signature, plans: Plans, mode: str) -> Operands:
    """A VJP takes what was saved in place of the inputs."""
    inputs, outputs = (
        tuple(t.name for t in side) for side in (signature.inputs, signature.outputs)
    )
    if mode == "forward":
        return Operands(inputs, (), tuple(buffer.name for buffer in plans.forward.outputs), "")
    own = operands(mode, inputs, outputs)
    return own._replace(held=plans.saved) if mode == "vjp" else own


def print_launcher(
    name: str,
    signature: Signature,
    plans: Plans,
    plan: Plan,
    kernels: Sequence[KernelText],
    own: Operands | None = None,
) -> list[str]:
    function = HostFunction()
    lines, variable = function.lines, function.variable
    own = own or _operands(signature, plans, plan.mode)
    tensors = [*own.held, *(own.prefix + source for source in own.sources)]
    options = {"forward": ["save"], "jvp": []}.get(plan.mode, ["wanted"])
    handed = [own.prefix + t.name for t in signature.outputs if _is_handed(signature, plan)]
    destinations = (f"{variable(name)}=None" for name in handed)
    parameters = ", ".join(["call", *options, *map(variable, tensors), *destinations])
    if any(stage.is_needless_in_place for stage in plan.stages):
        lines.append(f"in_place = {variable(next(iter(signature.overwrites)))} is not None")

    nothing = f"    return {_results(['None'] * len(own.targets))}"
    if plan.seeds:
        idle = " and ".join(f"{variable(seed)} is None" for seed in plan.seeds)
        lines += [f"if {idle}:", nothing]
    if "wanted" in options and plan.outputs[0].like and not plan.outputs[0].is_optional:
        lines += [f"if {_target(plan.outputs[0])} not in wanted:", nothing]

    function.handed = handed
    _allocate_results(function, plan, nothing)
    _lay_out(function, plan, kernels)
    _raise_limit(function, plan)
    _allocate_scratch(function, plan, kernels)
    launch_all(function, signature, kernels, plans.may_fuse)
    if plan.own:
        launch_own(function, signature.name, plan.own)

    for buffer, twin in plan.twins.items():
        shared = f"    {variable(buffer.name)} = {variable(twin.name)}"
        lines += [f"if {_is_shared(function, buffer)}:", shared]

    def result(target: str) -> str:
        buffer = next((b for b in plan.outputs if b.name == own.prefix + target), None)
        if buffer and buffer in plan.stretchable:
            return f"call.unstretch({literal(buffer.like)}, {variable(buffer.name)})"
        return variable(buffer.name) if buffer else "None"

    lines.append(f"return {_results(list(map(result, own.targets)))}")
    return [f"def {name}({parameters}):", *(f"    {line}" for line in lines)]


def _is_handed(signature: Signature, plan: Plan) -> bool:
    """Whether the launcher can be given the tensors that its results go into."""
    if signature.joined:
        return plan.mode in ("forward", "jvp")
    return plan.mode == "forward" and bool(signature.overwrites)


def _is_shared(function: HostFunction, buffer: Buffer) -> str:
    return function.identifiers.get(("shared", buffer.name), f"shares_{buffer.name}")


def _target(derivative: Buffer) -> str:
    return literal(derivative.name.partition("_")[2])


def _allocate_results(function: HostFunction, plan: Plan, nothing: str) -> None:
    lines, variable = function.lines, function.variable
    for buffer in plan.outputs:
        if twin := plan.twins.get(buffer):
            pair = f"{literal(twin.like)}, {literal(buffer.like)}"
            lines.append(f"{_is_shared(function, buffer)} = call.can_share({pair}, wanted)")
        if buffer.like:
            _allocate(function, plan, buffer)
    if len(plan.outputs) > 1 and all(own.like and own.may_be_absent for own in plan.outputs):
        idle = " and ".join(f"{variable(buffer.name)} is None" for buffer in plan.outputs)
        lines += [f"if {idle}:", nothing]


def _lay_out(function: HostFunction, plan: Plan, kernels: Sequence[KernelText]) -> None:
    """Finds the strides, which settle the sizes of a peeled `...`."""
    lines, variable = function.lines, function.variable
    operands = (pair for own in kernels for pair in products.paddable(own.kernel).items())
    for name, reuse in {load.name: own.reuse for load, own in operands}.items():
        count = function.code(reuse).text
        lines.append(f"{variable(name)} = _aligned(call, {variable(name)}, {count})")
    strided = ", ".join(f"{literal(b.name)}: {variable(b.name)}" for b in plan.strided)
    if strided or plan.is_peeled:
        lines.append(f"call = call.laid_out({{{strided}}}{', peel=True' * plan.is_peeled})")


def _raise_limit(function: HostFunction, plan: Plan) -> None:
    for stage in plan.stages:
        if limit := raisable_limit(plan, stage):
            cols = function.code(plan.count(stage.frame.cols)).text
            function.assign(limit, f"call.widest_row({cols})")


def _allocate_scratch(function: HostFunction, plan: Plan, kernels: Sequence[KernelText]) -> None:
    alone = (launch.alone for own in kernels for launch in own.kernel.launches)
    light = [kernel.stage for kernel in alone if footprint.is_light(kernel)]
    for step in plan.sizes:
        if not isinstance(step, Strips):
            function.assign(step.target, function.code(step.value).text)
            continue
        extents = (step.frame.rows, step.frame.cols, step.kept)
        rows, cols, kept = (function.code(plan.room(dims, step.chunks)).text for dims in extents)
        is_resident = any((s.strips, s.family) == (step, "row") for s in light)
        options = "call.device" + ", whole_rows=True" * is_resident
        limits = (raisable_limit(plan, stage) for stage in plan.stages if stage.strips == step)
        options += "".join(f", widest={function.code(own).text}" for own in limits if own)
        function.assign(build.size(step.dim), f"_strips({rows}, {cols}, {kept}, {options})")
    for pieces in (stage.pieces for stage in plan.stages if stage.pieces):
        function.name_condition(pieces.when, "is_split")
    reused = donors(plan)
    for buffer in (*plan.outputs, *plan.scratch):
        if not buffer.like:
            _allocate(function, plan, buffer, reused.get(buffer))


def _results(items: list[str]) -> str:
    joined = ", ".join(items)
    return joined if len(items) > 1 and len(joined) < 80 else tuple_of(items)


def _allocate(
    function: HostFunction, plan: Plan, buffer: Buffer, donor: Buffer | None = None
) -> None:
    if buffer in plan.stretchable:
        value = f"call.empty_gradient({literal(buffer.like)})"
    elif buffer.name in function.handed and not buffer.is_zeroed:
        value = f"call.destination({literal(buffer.like)}, {function.variable(buffer.name)})"
    elif buffer.like:
        value = f"call.empty({literal(buffer.like)}{', is_zeroed=True' * buffer.is_zeroed})"
    else:
        count = function.code(plan.room(buffer.dims, buffer.chunks)).text
        options = [] if buffer.dtype == REAL.name else [literal(buffer.dtype)]
        if buffer.multiplies:
            options = [f"call.operand_storage({', '.join(map(literal, buffer.multiplies))})"]
        options += ["is_zeroed=True"] if buffer.is_zeroed else []
        options += [f"reuse={function.variable(donor.name)}"] if donor else []
        value = f"call.scratch({', '.join([count, *options])})"
    conditions = [function.code(term) for term in function.terms(buffer.when)]
    if buffer.is_optional:
        asked = "save" if plan.mode == "forward" else f"{_target(buffer)} in wanted"
        conditions.insert(0, Code(asked))
    if buffer in plan.twins:
        conditions.append(Code(f"not {_is_shared(function, buffer)}", Binding.NOT))
    if conditions:
        condition = reduce(lambda a, b: binary(a, "and", b), conditions)
        value = python_choice(condition, Code(value), Code("None")).text
    function.lines.append(f"{function.variable(buffer.name)} = {value}")
