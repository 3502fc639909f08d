"""Prints each launch: its tiling, and those of its arguments that the runtime cannot fill in."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from nuvecgen.codegen.emit.code import Binding, Code, binary
from nuvecgen.codegen.emit.host_python import dict_of, literal, tuple_of
from nuvecgen.codegen.emit.triton import footprint, products
from nuvecgen.codegen.emit.triton.host_function import HostFunction
from nuvecgen.codegen.emit.triton.kernels import KernelText
from nuvecgen.codegen.emit.triton.syntax import COMPUTE
from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.function import Derived, Signature
from nuvecgen.codegen.graph.node import BATCH, PART, Node, walk
from nuvecgen.codegen.graph.program import Buffer, Chunks
from nuvecgen.codegen.kernel.axes import HOLDS
from nuvecgen.codegen.kernel.function import Kernel, Launch
from nuvecgen.codegen.schedule.plan import Doubling, Plan, Stage
from nuvecgen.codegen.schedule.product_stages import is_chained
from nuvecgen.codegen.schedule.residency import raisable_limit


@dataclass(frozen=True)
class _Printed:
    stage: Stage
    text: KernelText
    preparations: list[str]
    tensors: str
    keywords: dict[str, str]
    moving: frozenset[str]
    """The keywords that change with each turn of a loop around the launch."""


def launch_all(
    function: HostFunction, signature: Signature, kernels: Sequence[KernelText], may_fuse: Node
) -> None:
    # Each line is made before any is added, so that sizes are fetched outside the `if`s.
    launches = [
        _launch(function, signature, text, launch, may_fuse)
        for text in kernels
        for launch in text.kernel.launches
    ]
    common = _common(launches)
    shared = function.once("options", dict_of(common)) if common else ""

    def in_turn(launches: Iterable[_Printed]) -> Iterator[str]:
        conditions = groupby(launches, lambda own: (own.stage.when, own.stage.is_needless_in_place))
        for (when, is_needless), group in conditions:
            calls: list[str] = []
            for launch in group:
                own = _lines(function, launch, common, shared)
                # The tiling of the launch before may still serve.
                calls += own[1:] if own[:1] == calls[-2:-1] else own
            tests = [] if when is build.TRUE else [function.code(when)]
            tests += [Code("not in_place", Binding.NOT)] * is_needless
            test = binary(tests[0], "and", tests[1]) if tests[1:] else next(iter(tests), None)
            yield from _under(f"if {test.text}", calls) if test else calls

    def looped(launches: Iterable[_Printed], depth: int) -> Iterator[str]:
        for loops, group in groupby(launches, key=lambda own: own.stage.chunks[: depth + 1]):
            if len(loops) == depth:
                yield from in_turn(group)
            else:
                header = _chunks_header(function, kernels[0].kernel.plan, loops)
                yield from _under(header, looped(group, depth + 1))

    lines = [*looped(launches, 0)]
    function.lines += lines


def _under(header: str, lines: Iterable[str]) -> list[str]:
    return [f"{header}:", *(f"    {line}" for line in lines)]


def _chunks_header(function: HostFunction, plan: Plan, loops: Sequence[Chunks]) -> str:
    own = loops[-1]
    start, length, *arguments = (
        function.code(node).text for node in (own.start, own.length, *plan.span(loops), own.step)
    )
    if own.reverse is not build.FALSE:
        arguments.append(f"reverse={function.code(own.reverse).text}")
    return f"for {start}, {length} in _chunks({', '.join(arguments)})"


def _common(launches: Sequence[_Printed]) -> dict[str, str]:
    """The arguments and options that mean the same to all kernels, if those are worth naming."""
    counts = Counter(
        pair for own in launches for pair in own.keywords.items() if pair[0] not in own.moving
    )

    def is_common(name: str, value: str) -> bool:
        takers = (own for own in launches if name in (*own.text.by_name, "enable_fp_fusion"))
        return counts[name, value] == len([*takers]) > 1

    common = dict(pair for pair in counts if is_common(*pair))
    return common if len(common) > 1 else {}


def _lines(
    function: HostFunction, own: _Printed, common: Collection[str], shared: str
) -> list[str]:
    given = [f"{name}={value}" for name, value in own.keywords.items() if name not in common]
    given += [f"**{shared}"] if len(given) < len(own.keywords) else []
    method = "launch_if_fits" if raisable_limit(own.text.kernel.plan, own.stage) else "launch"
    call = f"call.{method}({', '.join([own.text.name, 'tiling', own.tensors, *given])})"
    doubling = own.stage.doubling
    return [*own.preparations, *(_repeated(function, doubling, call) if doubling else [call])]


def _launch(
    function: HostFunction, signature: Signature, text: KernelText, launch: Launch, may_fuse: Node
) -> _Printed:
    kernel, stage = launch.alone, launch.alone.stage
    function.known |= stage.counters
    keywords = dict(_keywords(function, signature, text, launch))
    lines = []
    if bulk := footprint.bulk(kernel):
        shape = (function.code(kernel.extents[name]).text for name in ("rows", "cols"))
        tensors = (function.variable(buffer.name) for buffer in bulk)
        lines.append(f"ragged = call.is_ragged({', '.join([*shape, *tensors])})")
    if "PRECISE" in text.by_name:
        keywords["PRECISE"] = _is_precise(function, kernel)
    if "PRECISION" in text.by_name:
        keywords["PRECISION"] = function.code(kernel.plan.precision).text
    for name, load in text.padded.items():
        axes = ", ".join(map(str, products.paddable(text.kernel)[load].axes))
        strides = f"call.stride[{literal(load.name)}]"
        keywords[name] = f"_padded_axis({function.variable(load.name)}, {strides}, {axes})"
    if may_fuse is not build.TRUE:
        keywords["enable_fp_fusion"] = function.code(may_fuse).text
    lines.append(f"tiling = {_tiling(function, kernel)}")

    bound, buffers = text.kernel.bound_in(launch), kernel.plan.buffers
    pointers = tuple_of(_pointer(function, buffers[name]) if name else "None" for name in bound)
    arguments = text.arguments
    named = {name: node for node, name in arguments.bound.items()} | arguments.extents | text.flags
    moving = (name for name, node in named.items() if not stage.counters.isdisjoint(walk([node])))
    return _Printed(stage, text, lines, pointers, keywords, frozenset(moving))


def _keywords(
    function: HostFunction, signature: Signature, text: KernelText, launch: Launch
) -> Iterator[tuple[str, str]]:
    """All but what the tiling has, and what `_Call.argument` finds by its name."""
    arguments, plan = text.arguments, text.kernel.plan
    constant = products.constant_strides(launch.alone)
    for buffer in arguments.strided:
        name, strides = arguments.strides(buffer.name), f"call.stride[{literal(buffer.name)}]"
        if buffer.name in constant:
            yield name, f"_constant_at({strides}, {constant[buffer.name]})"
        elif name != f"{buffer.name}_strides":
            yield name, strides
    for group in arguments.groups:
        usual = "batch_axes" if group == BATCH else f"{group}_axes"
        if (name := arguments.axes(group)) != usual:
            yield name, f"call.merged[{literal(group)}]"

    local = {
        step.target if isinstance(step, Derived) else build.size(step.dim) for step in plan.sizes
    }
    local |= text.kernel.stage.counters
    params = {param.name for param in signature.params}
    tiled = {"rows", "cols", "pieces", "width"}
    tiled |= set() if "kept_rows" in arguments.extents else {"strips"}
    scalars = (*arguments.sizes, *arguments.ints, *arguments.floats)
    for name, node in (*arguments.extents.items(), *((arguments.bound[n], n) for n in scalars)):
        is_plain = name == node.name and name.rpartition("_")[2] not in ("strides", "axes")
        is_held = node.op == ("param" if name in params else "size") and node not in local
        if name not in tiled and not (is_plain and is_held):
            yield name, function.code(node).text
    for name, flag in text.flags.items():
        if launch.flags.get(flag, True) and flag is not HOLDS:
            yield name, function.code(*launch.specialised([flag])).text
    for name, dtype in text.dtypes.items():
        if name != COMPUTE:
            yield name, f"call.tl_dtype[{literal(dtype)}]"


def _repeated(function: HostFunction, doubling: Doubling, launch: str) -> list[str]:
    size, limit = (function.code(node).text for node in (doubling.size, doubling.below))
    pairs = ([function.variable(buffer.name) for buffer in pair] for pair in doubling.swapped)
    body = [launch, *(f"{a}, {b} = {b}, {a}" for a, b in pairs), f"{size} *= 2"]
    return [f"{size} = {doubling.start}", *_under(f"while {size} < {limit}", body)]


def _tiling(function: HostFunction, kernel: Kernel) -> str:
    stage = kernel.stage
    if stage.contraction:
        return products.tiling(kernel, lambda node: function.code(node).text)
    extents = {name: function.code(node) for name, node in kernel.extents.items()}
    options = [extents["rows"].text, extents["cols"].text]
    tall = [] if stage.tall is build.FALSE else [f"tall={function.code(stage.tall).text}"]
    if stage.steps and stage.phases:
        batch = function.code(kernel.plan.count(stage.steps.batch)).text
        return f"_phases_tiling({', '.join([batch, *options])})"
    if stage.steps and not stage.is_looped:
        return f"_steps_tiling({', '.join(options)}, call.device)"
    if stage.pieces:
        options += [extents["pieces"].text, extents["width"].text]
        return f"_pieces_tiling({', '.join([*options, *tall])})"
    if stage.is_tall and stage.family == "loop":
        return f"_tall_tiling({', '.join(options)})"
    ragged = ["ragged=ragged"] if footprint.bulk(kernel) else []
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
    return f"_{stage.family}_tiling({', '.join([*options, *ragged, *tall])})"


def _is_precise(function: HostFunction, kernel: Kernel) -> str:
    dtypes = sorted({buffer.dtype for buffer in footprint.tiles(kernel) if buffer.like})
    if is_chained(kernel.stage) and kernel.stage.frame.cols:
        # What comes of the scores is rounded to the operands' dtype, whatever a mask's may be.
        dtypes = [own for own in dtypes if own in products.operand_dtypes(kernel)] or dtypes
    value = f"call.is_precise({', '.join(map(literal, dtypes))})"
    return function.shortened("precise", value) if dtypes else "True"


def _pointer(function: HostFunction, buffer: Buffer) -> str:
    tensor = function.variable(buffer.name)
    return f"call.do(_parts, {tensor})" if PART in buffer.dims else tensor
