"""What the launcher of a kernel of tiled products tells its tiling."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from nuvecgen.codegen.emit.host_python import literal
from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.dtypes import REAL
from nuvecgen.codegen.graph.node import Node, walk
from nuvecgen.codegen.graph.program import Buffer
from nuvecgen.codegen.kernel.axes import (
    COL,
    DEPTH,
    DEPTH_T,
    FEATURE,
    IS_FULL,
    ROW,
    TILE_AXES,
    inside,
)
from nuvecgen.codegen.kernel.function import Kernel
from nuvecgen.codegen.kernel.tree import Loop, loops
from nuvecgen.codegen.schedule.plan import Plan
from nuvecgen.codegen.schedule.product_stages import is_chained

_LONGEST_IMPRECISE = 128
_MOST_LIGHT_STEPS = 1
_LIGHT = ("state", "settled", "add", "subtract", "multiply", "where", "maximum", "round")


def _dots(kernel: Kernel) -> list[Node]:
    return [node for node in kernel.nodes if node.op == "dot"]


def _is_stored(operand: Node) -> bool:
    return operand.op == "load" and bool(operand.value)


def _is_gathered(node: Node) -> bool:
    """Whether it is an operand whose addresses each step must load first."""
    sources = walk(node.args[:1]) if _is_stored(node) else []
    return any(own.op == "load" and own.dims & {DEPTH, DEPTH_T} for own in sources)


def byte_dots(kernel: Kernel, kind: str = "") -> list[Node]:
    """All of its products, if they multiply tensors as they are stored and each may be 8-bit."""
    dots = _dots(kernel)
    operands = [arg for dot in dots for arg in dot.args[:2]]
    if not all(_is_stored(own) for own in operands) or any(FEATURE in d.dims for d in dots):
        return []
    choices = [kernel.plan.choices(kernel.plan.buffers[own.name].dtype) for own in operands]
    fits = {
        "int": all("int8" in own for own in choices),
        "float": all(any(dtype.startswith("float8") for dtype in own) for own in choices),
    }
    return dots if fits.get(kind, any(fits.values())) else []


def has_short_blocks(kernel: Kernel) -> bool:
    """Whether each 8-bit product ends so soon that its digits need no help."""
    tiles = kernel.stage.contraction
    count = kernel.plan.count(tiles.depth) if tiles and tiles.is_blocked else build.size("")
    return count.op == "const" and count.value <= _LONGEST_IMPRECISE and bool(byte_dots(kernel))


def operand_dtypes(kernel: Kernel) -> list[str]:
    """What is multiplied decides them: not a mask or a bias on scores, nor what a cast rounds."""

    def sources(operand: Node) -> list[Node]:
        nodes = walk([operand], lambda node: () if node.op == "round" else node.args)
        is_score = any(node.op == "settled" and DEPTH in node.dims for node in nodes)
        return (
            [] if is_score else [n for n in nodes if n.op in ("load", "round") and n.type == REAL]
        )

    found = [node for dot in _dots(kernel) for arg in dot.args[:2] for node in sources(arg)]
    tiles = [node for node in found if len(node.dims & TILE_AXES) > 1] or found
    dtypes = []
    for node in tiles:
        buffer = kernel.plan.buffers.get(node.name) if node.op == "load" else None
        if buffer is None or (buffer.like and kernel.plan.is_float(buffer.dtype)):
            dtypes.append(buffer.dtype if buffer else node.name)
    return [*dict.fromkeys(dtypes)]


def _count(kernel: Kernel, axes: Iterable[str], host: Callable[[Node], str]) -> str:
    """How many tensors it reads such a tile of. What the op itself stored may be twice as wide."""
    loads = (node for node in kernel.nodes if node.op == "load" and node.dims >= {*axes})
    buffers = dict.fromkeys(kernel.plan.buffers[load.name] for load in loads)
    optional = [own for own in buffers if own.is_optional and own.like == own.name]
    sure = sum(1 if own.like or own.multiplies else 2 for own in buffers if own not in optional)
    terms = [f"int({host(build.given(own.name))})" for own in optional]
    return " + ".join([str(sure)] * bool(sure or not terms) + terms)


def _work_on_scores(kernel: Kernel) -> int:
    """How many functions besides an exponential it applies to each."""
    scores = (node for node in kernel.nodes if node.dims >= {ROW, DEPTH} and node.type == REAL)
    plain = (*_LIGHT, "dot", "load", "distance", "negative", "fma", "exp", "exp2")
    return sum(node.op not in plain for node in scores)


def _has_long_epilogue(kernel: Kernel) -> bool:
    """Whether what follows the sums would not fit beside the widest tile of them."""
    stores = [store for store in kernel.stores if COL in store.mask.dims]
    nodes = walk(store.value for store in stores)
    work = (node for node in nodes if node.dims >= {ROW, COL} and node.type == REAL)
    is_heavy = any(node.op not in _LIGHT for node in work)
    return len(stores) > 1 or is_heavy or any(store.combine for store in stores)


def constant_strides(kernel: Kernel) -> dict[str, int]:
    """For each tensor that attention streams, the axis along which it does. Likewise the rows of
    packed weights, whose lengths are a model's own."""
    tiles, plan = kernel.stage.contraction, kernel.plan
    if tiles and tiles.is_by_vectors:
        runs = walk(node for node in kernel.nodes if node.op == "repeated")
        packed = (plan.buffers[node.name] for node in runs if node.op == "load")
        matrices = (own for own in packed if own in plan.strided and len(own.dims) > 1)
        return {own.name: len(own.dims) - 2 for own in matrices if own.dims[-2] not in plan.groups}
    if tiles is None or not is_chained(kernel.stage) or tiles.depth[-1] in plan.groups:
        return {}
    loads = (node for node in kernel.nodes if node.op == "load" and DEPTH_T in node.dims)
    buffers = (plan.buffers[load.name] for load in loads if len(load.dims & TILE_AXES) > 1)
    streamed = (own for own in buffers if own in plan.strided and tiles.depth[-1] in own.dims)
    return {buffer.name: buffer.dims.index(tiles.depth[-1]) for buffer in streamed}


@dataclass(frozen=True)
class Paddable:
    reuse: Node
    """How many elements of the other operand each of its own meets."""
    axes: tuple[int | None, ...]
    """For each axis of its tile, the axis of the tensor that it runs along from end to end."""


def paddable(kernel: Kernel) -> dict[Node, Paddable]:
    """The operands that the launcher may copy into longer rows.

    They are tensors that a plain product takes whole. One that is overwritten stays the caller's.
    """
    plan, frame, tiles = kernel.plan, kernel.stage.frame, kernel.stage.contraction
    if not tiles or tiles.is_blocked or plan.is_peeled:
        return {}
    if any(own.overwritten or is_chained(own) for own in plan.stages):
        return {}
    takes = (n for n in walk(write.value for write in kernel.stage.writes) if n.op == "take")
    taken, depth = {node.args[0].name for node in takes}, plan.count(tiles.depth)
    ends = {build.apply("less", build.index(axis), depth) for axis in (DEPTH, DEPTH_T)}
    ends |= {inside(ROW), inside(COL), IS_FULL}
    sides = ((frame.rows, tiles.depth), frame.cols), ((tiles.depth, frame.cols), frame.rows)
    found = {}
    for dot in _dots(kernel):
        for load, (along, others) in zip(dot.args[:2], sides, strict=True):
            tests = walk(load.args[1:], lambda n: n.args if n.op in ("and", "or") else ())
            is_whole = ends.issuperset(n for n in tests if n.op not in ("and", "or"))
            if not _is_stored(load) or not is_whole or load.name in taken:
                continue
            axes = tuple(_axis_of(plan, plan.buffers[load.name], dims) for dims in along)
            if axes != (None, None):
                found[load] = Paddable(plan.room(others), axes)
    return found


def _axis_of(plan: Plan, buffer: Buffer, dims: Sequence[str]) -> int | None:
    parts = {dim for axis in plan.split_axes.get(buffer.like, ()) for dim in axis}
    parts |= {own.dim for own in plan.chunks}
    plain = {*buffer.dims}.difference(parts, plan.groups) if buffer in plan.strided else ()
    return buffer.dims.index(dims[0]) if len(dims) == 1 and dims[0] in plain else None


def tiling(kernel: Kernel, host: Callable[[Node], str]) -> str:
    plan, stage, tiles = kernel.plan, kernel.stage, kernel.stage.contraction
    assert tiles is not None
    sizes = [host(plan.count(tiles.batch)), host(kernel.extents["rows"])]
    if tiles.is_by_vectors:
        return f"_vector_tiling({', '.join(sizes)}{', tall=True' * stage.is_tall})"
    dots = _dots(kernel)
    operand = f"call.operand_dtype({', '.join(map(literal, operand_dtypes(kernel)))})"
    sizes += [host(kernel.extents["cols"])]
    options = {"sums": str(sum(DEPTH in dot.over for dot in dots) * (1 + tiles.is_blocked))}
    nested = (loop for loop in loops(kernel.body) if isinstance(loop, Loop))
    if features := [host(loop.end) for loop in nested if loop.axis == FEATURE]:
        widest = ", ".join(dict.fromkeys(features))
        rule, last = "_chain_tiling", f"max({widest})" if len({*features}) > 1 else widest
        options |= {"inners": str(len(features)), "streams": _count(kernel, [DEPTH_T], host)}
        options |= {"heavy": str(_work_on_scores(kernel) > _MOST_LIGHT_STEPS)}
        options |= {"biases": _count(kernel, [ROW, DEPTH], host)}
    else:
        rule, last = "_product_tiling", host(plan.count(tiles.depth))
        options |= {
            "left": _count(kernel, [ROW, DEPTH], host),
            "right": _count(kernel, [DEPTH_T, COL], host),
        }
        operands = (arg for dot in dots for arg in dot.args[:2])
        options |= {"computes": str(not all(map(_is_stored, operands)))}
        options |= {"gathers": str(any(map(_is_gathered, kernel.nodes)))}
        options |= {"finishes": str(_has_long_epilogue(kernel))}
    arguments = [*sizes, last, operand, "call.device"]
    usual = {"biases": "0"} | dict.fromkeys(("computes", "finishes", "gathers", "heavy"), "False")
    arguments += [f"{name}={n}" for name, n in options.items() if n != usual.get(name, "1")]
    if stored := [arg for dot in byte_dots(kernel) for arg in dot.args[:2]]:
        dtypes = dict.fromkeys(literal(plan.buffers[own.name].dtype) for own in stored)
        arguments.append(f"stored=call.byte_dtype({', '.join(dtypes)})")
    arguments += [f"{n}={host(kernel.extents[n])}" for n in ("pieces", "width") if stage.pieces]
    return f"{rule}({', '.join(arguments)})"
