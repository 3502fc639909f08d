"""Prints each launch: its tiling, and those of its arguments that the runtime cannot fill in."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import groupby

from nuvecgen.codegen.emit.code import Binding
from nuvecgen.codegen.emit.host_python import literal, tuple_of
from nuvecgen.codegen.emit.triton import footprint, products
from nuvecgen.codegen.emit.triton.host_function import HostFunction
from nuvecgen.codegen.emit.triton.kernels import KernelText
from nuvecgen.codegen.emit.triton.syntax import COMPUTE
from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.function import Derived, Signature
from nuvecgen.codegen.graph.node import BATCH, PART, Node
from nuvecgen.codegen.graph.program import Buffer
from nuvecgen.codegen.kernel.function import Kernel
from nuvecgen.codegen.schedule.plan import Doubling


def launch_all(
    function: HostFunction, signature: Signature, kernels: Sequence[KernelText], may_fuse: Node
) -> None:
    # Each line is made before any is added, so that sizes are fetched outside the `if`s.
    lines = []
    for when, group in groupby(kernels, key=lambda kernel: kernel.kernel.stage.when):
        calls = [line for own in group for line in _launch(function, signature, own, may_fuse)]
        if when is not build.TRUE:
            calls = [f"if {function.code(when).text}:", *(f"    {line}" for line in calls)]
        lines += calls
    function.lines += lines


def _launch(
    function: HostFunction, signature: Signature, text: KernelText, may_fuse: Node
) -> list[str]:
    kernel, stage = text.kernel, text.kernel.stage
    function.known |= {stage.doubling.size} if stage.doubling else set()
    keywords = dict(_keywords(function, signature, text))
    lines = []
    if bulk := footprint.bulk(kernel):
        shape = (function.code(kernel.extents[name]).text for name in ("rows", "cols"))
        tensors = (function.variable(buffer.name) for buffer in bulk)
        lines.append(f"ragged = call.is_ragged({', '.join([*shape, *tensors])})")
        keywords["RAGGED"] = "ragged"
    if text.asks_precision:
        keywords["PRECISE"] = _is_precise(function, kernel)
    if stage.contraction:
        keywords["PRECISION"] = function.code(kernel.plan.precision).text
    if may_fuse is not build.TRUE:
        keywords["enable_fp_fusion"] = function.code(may_fuse).text
    lines.append(f"tiling = {_tiling(function, kernel)}")

    pointers = tuple_of(_pointer(function, own) for own in (*kernel.inputs, *kernel.outputs))
    given = "".join(f", {name}={value}" for name, value in keywords.items())
    launch = f"call.launch({text.name}, tiling, {pointers}{given})"
    if stage.is_needless_in_place:
        return ["if not in_place:", *(f"    {line}" for line in (*lines, launch))]
    return [*lines, *(_repeated(function, stage.doubling, launch) if stage.doubling else [launch])]


def _keywords(
    function: HostFunction, signature: Signature, text: KernelText
) -> Iterator[tuple[str, str]]:
    """All but what the tiling has, and what `_Call.argument` finds by its name."""
    arguments, plan = text.arguments, text.kernel.plan
    for buffer in arguments.strided:
        if (name := arguments.strides(buffer.name)) != f"{buffer.name}_strides":
            yield name, f"call.stride[{literal(buffer.name)}]"
    for group in arguments.groups:
        usual = "batch_axes" if group == BATCH else f"{group}_axes"
        if (name := arguments.axes(group)) != usual or group == "batch":
            yield name, f"call.merged[{literal(group)}]"

    local = {
        step.target if isinstance(step, Derived) else build.size(step.dim) for step in plan.sizes
    }
    local |= {stage.doubling.size for stage in plan.stages if stage.doubling}
    params = {param.name for param in signature.params}
    scalars = (*arguments.sizes, *arguments.ints, *arguments.floats)
    for name, node in (*arguments.extents.items(), *((arguments.bound[n], n) for n in scalars)):
        is_plain = name == node.name and name.rpartition("_")[2] not in ("strides", "axes")
        is_held = node.op == ("param" if name in params else "size") and node not in local
        if name not in ("rows", "cols") and not (is_plain and is_held):
            yield name, function.code(node).text
    for name, flag in text.flags.items():
        yield name, function.code(flag).text
    for name, dtype in text.dtypes.items():
        if name != COMPUTE:
            yield name, f"call.tl_dtype[{literal(dtype)}]"


def _repeated(function: HostFunction, doubling: Doubling, launch: str) -> list[str]:
    size, limit = (function.code(node).text for node in (doubling.size, doubling.below))
    pairs = ([function.variable(buffer.name) for buffer in pair] for pair in doubling.swapped)
    body = [launch, *(f"{a}, {b} = {b}, {a}" for a, b in pairs), f"{size} *= 2"]
    return [f"{size} = {doubling.start}", f"while {size} < {limit}:", *(f"    {s}" for s in body)]


def _tiling(function: HostFunction, kernel: Kernel) -> str:
    stage = kernel.stage
    if stage.contraction:
        return products.tiling(kernel, lambda node: function.code(node).text)
    extents = {name: function.code(node) for name, node in kernel.extents.items()}
    options = [extents["rows"].text, extents["cols"].text]
    tall = [] if stage.tall is build.FALSE else [f"tall={function.code(stage.tall).text}"]
    if stage.pieces:
        options += [extents["pieces"].text, function.code(stage.pieces.width).text]
        return f"_pieces_tiling({', '.join([*options, *tall])})"
    if stage.is_tall and stage.family == "loop":
        return f"_tall_tiling({', '.join(options)})"
    if stage.is_matrix_vector:
        return f"_vector_tiling({', '.join(options)})"
    if stage.strips:
        counts = (extents[name] for name in ("strips", "kept_rows") if name in extents)
        options.append(" * ".join(count.at(Binding.PRODUCT) for count in counts))
    if stage.family == "loop":
        options.append(f"accumulators={footprint.accumulators(kernel)}")
    if footprint.is_light(kernel):
        precise = _is_precise(function, kernel)
        options += [] if precise == "True" else [f"items=16 if {precise} else 32"]
    elif stage.family == "pointwise" and any(PART in b.dims for b in footprint.tiles(kernel)):
        options.append("items=4")
    if stage.family == "pointwise" and footprint.bulk(kernel):
        options.append("ragged=ragged")
    return f"_{stage.family}_tiling({', '.join([*options, *tall])})"


def _is_precise(function: HostFunction, kernel: Kernel) -> str:
    dtypes = sorted({buffer.dtype for buffer in footprint.tiles(kernel) if buffer.like})
    value = f"call.is_precise({', '.join(map(literal, dtypes))})"
    return function.once("precise", value) if dtypes else "True"


def _pointer(function: HostFunction, buffer: Buffer) -> str:
    tensor = function.variable(buffer.name)
    return f"call.do(_parts, {tensor})" if PART in buffer.dims else tensor
