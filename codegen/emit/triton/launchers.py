"""Prints the Python functions that allocate a call's tensors and launch its kernels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from itertools import groupby

from nuvecgen.codegen.emit.code import Binding, Code, binary, python_choice
from nuvecgen.codegen.emit.host_python import literal, tuple_of
from nuvecgen.codegen.emit.triton import footprint, products
from nuvecgen.codegen.emit.triton.host_function import HostFunction
from nuvecgen.codegen.emit.triton.kernels import KernelText
from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.dtypes import REAL
from nuvecgen.codegen.graph.function import (
    Signature,
)
from nuvecgen.codegen.graph.node import PART, Node
from nuvecgen.codegen.graph.program import Buffer, Operands, operands
from nuvecgen.codegen.schedule.plan import Doubling, Plan, Plans, Stage, Strips

_BY_PRECISION = "items=16 if precise else 32"


def _operands(signature: Signature, plans: Plans, mode: str) -> Operands:
    """A VJP takes what was saved in place of the inputs."""
    inputs, outputs = (
        tuple(t.name for t in side) for side in (signature.inputs, signature.outputs)
    )
    if mode == "forward":
        return Operands(inputs, (), tuple(buffer.name for buffer in plans.forward.outputs), "")
    own = operands(mode, inputs, outputs)
    return replace(own, held=plans.saved) if mode == "vjp" else own


def print_launcher(
    name: str, signature: Signature, plans: Plans, plan: Plan, kernels: Sequence[KernelText]
) -> list[str]:
    function = HostFunction()
    lines, variable = function.lines, function.variable
    own = _operands(signature, plans, plan.mode)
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
    if "wanted" in options and not plan.outputs[0].is_optional:
        lines += [f"if {_target(plan.outputs[0])} not in wanted:", nothing]

    function.handed = handed
    _allocate_results(function, plan, nothing)
    _allocate_scratch(function, plan, kernels)
    _launch_all(function, list(zip(plan.stages, kernels, strict=True)), plans.may_fuse)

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
    """Also finds the strides, which settle the sizes of a peeled `...`."""
    lines, variable = function.lines, function.variable
    for buffer in plan.outputs:
        if twin := plan.twins.get(buffer):
            pair = f"{literal(twin.like)}, {literal(buffer.like)}"
            lines.append(f"{_is_shared(function, buffer)} = call.can_share({pair}, wanted)")
        if buffer.like:
            _allocate(function, plan, buffer)
    if len(plan.outputs) > 1 and all(buffer.may_be_absent for buffer in plan.outputs):
        idle = " and ".join(f"{variable(buffer.name)} is None" for buffer in plan.outputs)
        lines += [f"if {idle}:", nothing]
    strided = ", ".join(f"{literal(b.name)}: {variable(b.name)}" for b in plan.strided)
    if strided or plan.is_peeled:
        lines.append(f"call = call.laid_out({{{strided}}}{', peel=True' * plan.is_peeled})")


def _allocate_scratch(function: HostFunction, plan: Plan, kernels: Sequence[KernelText]) -> None:
    light = [
        stage
        for stage, kernel in zip(plan.stages, kernels, strict=True)
        if footprint.is_light(kernel.kernel)
    ]
    for step in plan.sizes:
        if not isinstance(step, Strips):
            function.assign(step.target, function.code(step.value).text)
            continue
        extents = (step.frame.rows, step.frame.cols, step.kept)
        rows, cols, kept = (function.code(plan.count(dims)).text for dims in extents)
        is_resident = any((s.strips, s.family) == (step, "row") for s in light)
        options = "call.device" + ", whole_rows=True" * is_resident
        function.assign(build.size(step.dim), f"_strips({rows}, {cols}, {kept}, {options})")
    for buffer in (*plan.outputs, *plan.scratch):
        if not buffer.like:
            _allocate(function, plan, buffer)


def _results(items: list[str]) -> str:
    joined = ", ".join(items)
    return joined if len(items) > 1 and len(joined) < 80 else tuple_of(items)


def _allocate(function: HostFunction, plan: Plan, buffer: Buffer) -> None:
    if buffer in plan.stretchable:
        value = f"call.empty_gradient({literal(buffer.like)})"
    elif buffer.name in function.handed:
        value = f"call.destination({literal(buffer.like)}, {function.variable(buffer.name)})"
    elif buffer.like:
        value = f"call.empty({literal(buffer.like)})"
    else:
        count = function.code(plan.count(buffer.dims)).text
        options = [] if buffer.dtype == REAL.name else [literal(buffer.dtype)]
        if buffer.multiplies:
            options = [f"call.operand_storage({', '.join(map(literal, buffer.multiplies))})"]
        options += ["allocate=torch.zeros"] if buffer.is_zeroed else []
        value = f"call.scratch({', '.join([count, *options])})"
    conditions = [function.code(term) for term in build.terms("and", buffer.when)]
    if buffer.is_optional:
        asked = "save" if plan.mode == "forward" else f"{_target(buffer)} in wanted"
        conditions.insert(0, Code(asked))
    if buffer in plan.twins:
        conditions.append(Code(f"not {_is_shared(function, buffer)}", Binding.NOT))
    if conditions:
        condition = reduce(lambda a, b: binary(a, "and", b), conditions)
        value = python_choice(condition, Code(value), Code("None")).text
    function.lines.append(f"{function.variable(buffer.name)} = {value}")


def _launch_all(
    function: HostFunction, launches: list[tuple[Stage, KernelText]], may_fuse: Node
) -> None:
    # Each line is made before any is added, so that sizes are fetched outside the `if`s.
    lines = []
    for when, group in groupby(launches, key=lambda launch: launch[0].when):
        calls = [
            line for stage, kernel in group for line in _launch(function, stage, kernel, may_fuse)
        ]
        if when is not build.TRUE:
            calls = [f"if {function.code(when).text}:", *(f"    {line}" for line in calls)]
        lines += calls
    function.lines += lines


def _launch(function: HostFunction, stage: Stage, kernel: KernelText, may_fuse: Node) -> list[str]:
    arguments, doubling = kernel.arguments, stage.doubling
    function.known |= {doubling.size} if doubling else set()
    extents = {name: function.code(node) for name, node in arguments.extents.items()}
    scalars = (*arguments.sizes, *arguments.ints, *arguments.floats)
    values = [
        *(_pointer(function, buffer) for buffer in (*arguments.inputs, *arguments.outputs)),
        *(f"call.stride[{literal(buffer.name)}]" for buffer in arguments.strided),
        *(f"call.merged[{literal(group)}]" for group in arguments.groups),
        *(code.text for code in extents.values()),
        *(function.code(node).text for node in scalars),
        *(f"{name}={function.code(flag).text}" for name, flag in kernel.flags.items()),
        *(f"{name}=call.tl_dtype[{literal(dtype)}]" for name, dtype in kernel.dtypes.items()),
        *(["PRECISE=precise"] if kernel.asks_precision else []),
        *(["RAGGED=ragged"] if footprint.bulk(kernel.kernel) else []),
        *(["OPERAND=operand"] if stage.contraction else []),
        *(
            [f"PRECISION={function.code(kernel.kernel.plan.precision).text}"]
            if stage.contraction
            else []
        ),
        "**tiling",
    ]
    lines, shape = [], f"{extents['rows'].text}, {extents[arguments.cols].text}"
    if footprint.bulk(kernel.kernel):
        tensors = ", ".join(
            function.variable(buffer.name) for buffer in footprint.bulk(kernel.kernel)
        )
        lines.append(f"ragged = call.is_ragged({shape}, {tensors})")
    lines += [f"operand = {products.operand_dtype(kernel.kernel)}"] if stage.contraction else []
    tiling = _tiling(function, stage, kernel, extents)
    if kernel.asks_precision or _BY_PRECISION in tiling:
        lines.append(f"precise = {_is_precise(kernel)}")
    lines.append(f"grid, tiling = {tiling}")
    if may_fuse is not build.TRUE:
        lines.append(f'tiling = tiling | {{"enable_fp_fusion": {function.code(may_fuse).text}}}')
    launch = f"call.launch({kernel.name}, grid, {', '.join(values)})"
    if stage.is_needless_in_place:
        return ["if not in_place:", *(f"    {line}" for line in (*lines, launch))]
    return [*lines, *(_repeated(function, doubling, launch) if doubling else [launch])]


def _repeated(function: HostFunction, doubling: Doubling, launch: str) -> list[str]:
    size, limit = (function.code(node).text for node in (doubling.size, doubling.below))
    pairs = ([function.variable(buffer.name) for buffer in pair] for pair in doubling.swapped)
    body = [launch, *(f"{a}, {b} = {b}, {a}" for a, b in pairs), f"{size} *= 2"]
    return [f"{size} = {doubling.start}", f"while {size} < {limit}:", *(f"    {s}" for s in body)]


def _tiling(
    function: HostFunction, stage: Stage, kernel: KernelText, extents: dict[str, Code]
) -> str:
    rows, cols = extents["rows"].text, extents[kernel.arguments.cols].text
    if stage.contraction:
        return products.tiling(kernel.kernel, lambda node: function.code(node).text)
    tall = [] if stage.tall is build.FALSE else [f"tall={function.code(stage.tall).text}"]
    if stage.pieces:
        width = function.code(stage.pieces.width).text
        return f"_pieces_tiling({', '.join([rows, extents['pieces'].text, width, *tall])})"
    if stage.is_tall and stage.family == "loop":
        return f"_tall_tiling({rows}, {cols})"
    if stage.is_matrix_vector:
        return f"_vector_tiling({rows})"
    options = [rows, cols]
    if stage.strips:
        counts = (extents[name] for name in ("strips", "kept_rows") if name in extents)
        options.append(" * ".join(count.at(Binding.PRODUCT) for count in counts))
    options += (
        [f"accumulators={footprint.accumulators(kernel.kernel)}"] if stage.family == "loop" else []
    )
    if footprint.is_light(kernel.kernel):
        options.append(_BY_PRECISION)
    elif stage.family == "pointwise" and any(
        PART in buffer.dims for buffer in footprint.tiles(kernel.kernel)
    ):
        options.append("items=4")
    options += (
        ["ragged=ragged"] if footprint.bulk(kernel.kernel) and stage.family == "pointwise" else []
    )
    return f"_{stage.family}_tiling({', '.join([*options, *tall])})"


def _is_precise(kernel: KernelText) -> str:
    dtypes = dict.fromkeys(
        literal(buffer.dtype) for buffer in footprint.tiles(kernel.kernel) if buffer.like
    )
    return f"call.is_precise({', '.join(dtypes)})" if dtypes else "True"


def _pointer(function: HostFunction, buffer: Buffer) -> str:
    tensor = function.variable(buffer.name)
    return f"call.do(_parts, {tensor})" if PART in buffer.dims else tensor
