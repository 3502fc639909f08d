"""Counts the bytes that launches read and write, from the loads and stores of their kernels.

An element counts once for each pass that touches it. A kernel asks again for a value that it
broadcasts, such as a weight for each row, and those requests are left to the cache.
"""

from __future__ import annotations

import copy
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from nuvecgen.codegen.emit.manifest import expression
from nuvecgen.codegen.emit.metal.geometry import sizes as metal_sizes
from nuvecgen.codegen.graph.conditions import needs
from nuvecgen.codegen.graph.dtypes import PARTS, kind_of
from nuvecgen.codegen.graph.function import Signature, Tensor
from nuvecgen.codegen.graph.node import BATCH, PART, Node, dim_name, walk
from nuvecgen.codegen.graph.program import Buffer
from nuvecgen.codegen.host.backend import row_major
from nuvecgen.codegen.host.expressions import evaluate
from nuvecgen.codegen.host.views import _view_layout
from nuvecgen.codegen.kernel.axes import (
    CHANNEL,
    COL,
    DEPTH,
    DEPTH_T,
    FEATURE,
    FIRST_ROW,
    HOLDS,
    KEPT,
    LANE,
    LAP,
    LAST_ROW,
    MATRIX,
    PIECE,
    ROW,
    STEP,
    STRIP,
    TILE,
)
from nuvecgen.codegen.kernel.function import Kernel
from nuvecgen.codegen.kernel.lower import lower
from nuvecgen.codegen.kernel.settling import given_that
from nuvecgen.codegen.kernel.tree import Loop, Store, descend, operands_of
from nuvecgen.codegen.review.example import Example
from nuvecgen.codegen.run.call import Call
from nuvecgen.codegen.run.evaluator import numpy_dtype
from nuvecgen.codegen.schedule.plan import INNER, OUTER, Plan, Stage
from nuvecgen.codegen.schedule.products import is_inner
from nuvecgen.codegen.schedule.reuse import donors
from nuvecgen.codegen.spec.library import PRIMITIVES

Dims = tuple[str, ...]

_UNITS = ("B", "KiB", "MiB", "GiB", "TiB", "PiB")


@dataclass(frozen=True)
class Bytes:
    terms: Mapping[Dims, int] = field(default_factory=dict)
    """The factor before each product of dimensions."""
    count: int = 0
    """At the example's sizes."""

    def __add__(self, other: Bytes) -> Bytes:
        return Bytes(Counter(self.terms) + Counter(other.terms), self.count + other.count)

    def times(self, name: str, factor: int) -> Bytes:
        return Bytes({(*dims, name): own for dims, own in self.terms.items()}, self.count * factor)

    @property
    def formula(self) -> str:
        terms = sorted(self.terms.items(), key=lambda term: (-len(term[0]), term[0]))
        return " + ".join("*".join([str(factor), *dims]) for dims, factor in terms) or "0"

    def __str__(self) -> str:
        step = min(max(self.count.bit_length() - 1, 0) // 10, len(_UNITS) - 1)
        return f"{self.count / 1024**step:.4g} {_UNITS[step]}"


@dataclass(frozen=True)
class Traffic:
    """By buffer."""

    read: Mapping[str, Bytes]
    written: Mapping[str, Bytes]

    def __add__(self, other: Traffic) -> Traffic:
        sides = ((self.read, other.read), (self.written, other.written))
        return Traffic(
            *({n: a.get(n, Bytes()) + b.get(n, Bytes()) for n in (*a, *b)} for a, b in sides)
        )

    @property
    def total(self) -> Bytes:
        return sum((*self.read.values(), *self.written.values()), Bytes())


class PlanRun:
    """A plan in the example call, with every result wanted."""

    def __init__(self, plan: Plan, example: Example) -> None:
        self.plan, self.example = plan, example
        self.sizes = {**example.sizes, **plan.fixed_sizes}
        if plan.is_peeled:
            # The axes of contiguous tensors merge into one.
            self.sizes |= {OUTER: 1, INNER: self.sizes[BATCH]}
        self.is_crossed = False
        if example.call:
            self._follow_strides(copy.copy(example.call))
        for step in metal_sizes(plan):
            self.sizes[step.target.name] = self.value(step.value)
        for own in (own for stage in plan.stages for own in stage.chunks):
            self.sizes |= {own.start.name: 0, own.length.name: self.value(own.step)}

    def repeats(self, stage: Stage) -> int:
        """How often the call launches it."""
        if stage.is_needless_in_place or not self.holds(stage.when):
            return 0
        if not stage.doubling:
            return math.prod(self._turns(stage).values())
        return int((self.value(stage.doubling.below) - 1) // stage.doubling.start).bit_length()

    def _turns(self, stage: Stage) -> dict[str, int]:
        """How many chunks of each dimension it is launched for."""
        steps = {own.dim: self.value(own.step) for own in stage.chunks}
        return {dim: -(-self.sizes[dim] // step) for dim, step in steps.items()}

    @property
    def scratch(self) -> Bytes:
        """All that Triton's launcher allocates besides its results. It is all held at once."""
        reused, memory, total = donors(self.plan), dict[Buffer | None, int](), Bytes()
        for buffer in (buffer for buffer in self.plan.scratch if self.holds(buffer.when)):
            size, spare = self.size_of(buffer), memory.get(reused.get(buffer), 0)
            memory[buffer] = max(size.count, spare)
            total += size if size.count > spare else Bytes()
        return total

    def holds(self, condition: Node) -> bool:
        return bool(self.value(condition))

    def size_of(self, buffer: Buffer) -> Bytes:
        lengths = {own.dim: own.length.name for own in buffer.chunks}
        return self._bytes(buffer, tuple(lengths.get(dim, dim) for dim in buffer.dims))

    def size_of_tensor(self, tensor: Tensor) -> Bytes:
        return self.size_of(Buffer(tensor.name, tensor.dtype, tensor.dims))

    def traffic(self, stage: Stage) -> Traffic:
        if stage.phases:
            return sum(map(self.traffic, stage.phases), Traffic({}, {}))
        kernel = lower(self.plan, stage, PRIMITIVES, on_tiles=False)
        kernel = replace(kernel, body=given_that([HOLDS], kernel.body, kernel.names))
        read: dict[str, Bytes] = defaultdict(Bytes)
        for loads in self._passes(kernel):
            spans = [(load.name, load.args[0].dims) for load in loads]
            for name, amount in self._distinct(stage, spans).items():
                read[name] += amount

        stores = [
            s for s, when in descend(kernel.body) if isinstance(s, Store) and self.holds(when)
        ]
        written = self._distinct(stage, [(s.buffer.name, s.offset.dims) for s in stores])
        for store in stores:
            if store.is_atomic:
                written[store.buffer.name] = self._span(stage, store.buffer, {ROW, COL})
        sides = [{name: read[name] for name in self.plan.buffers if name in read}, written]
        for dim, turns in self._turns(stage).items():
            # What does not vary along the dimension is touched again for each chunk.
            self.sizes[label := f"{dim_name(dim).lower()}_chunks"] = turns
            for side in sides:
                again = (name for name in side if dim not in self.plan.buffers[name].dims)
                side |= {name: side[name].times(label, turns) for name in again}
        if stage.doubling:
            rounds = f"{stage.doubling.size.name}_doublings"
            self.sizes[rounds] = count = self.repeats(stage)
            sides = [{name: own.times(rounds, count) for name, own in s.items()} for s in sides]
        return Traffic(*sides)

    def _follow_strides(self, call: Call) -> None:
        """Placed axes may not merge, and may run across a kernel's columns."""
        call.size, call.merged = dict(call.size), {}
        shapes = {buffer: call.own_shape(buffer.like) for buffer in self.plan.strided}
        layouts = {b.name: (b.like, shape, row_major(shape)) for b, shape in shapes.items()}
        call.strides(layouts, self.plan.is_peeled)
        self.sizes |= {dim: call.size[dim] for dim in (OUTER, INNER) if dim in call.size}
        self.is_crossed = call.is_crossed

    def _passes(self, kernel: Kernel) -> list[list[Node]]:
        """The loads of each pass over memory. Only a kernel with loops makes more than one."""
        everything = self._loads(kernel.roots)
        if kernel.stage.steps or not (kernel.stage.is_looped or kernel.stage.contraction):
            return [everything]
        looped = {DEPTH, DEPTH_T, LAP} if kernel.stage.contraction else {COL}
        passes = []
        for loop in (statement for statement in kernel.body if isinstance(statement, Loop)):
            roots = [(node, when) for own, when in descend(loop.body) for node in operands_of(own)]
            passes.append([load for load in self._loads(roots) if load.dims & looped])
        return [*passes, [load for load in everything if not load.dims & looped]]

    def _loads(self, roots: Iterable[tuple[Node, Node]]) -> list[Node]:
        """Those that run, under the guards that the printers give them."""
        nodes = (
            n for n, need in needs(roots).items() if n.op == "load" and all(map(self.holds, need))
        )
        return [node for node in nodes if self._exists(node.name)]

    def _distinct(
        self, stage: Stage, accesses: Iterable[tuple[str, frozenset[str]]]
    ) -> dict[str, Bytes]:
        """Each access spans some axes of the kernel. Together they touch at most their buffer."""
        spanned: dict[str, Bytes] = defaultdict(Bytes)
        for name, axes in accesses:
            spanned[name] += self._span(stage, self.plan.buffers[name], axes)
        return {
            name: min(self._bytes(buffer, buffer.dims), spanned[name], key=lambda own: own.count)
            for name, buffer in self.plan.buffers.items()
            if name in spanned
        }

    def _span(self, stage: Stage, buffer: Buffer, axes: Iterable[str]) -> Bytes:
        return self._bytes(buffer, _dims(stage, buffer, axes))

    def _bytes(self, buffer: Buffer, dims: Dims) -> Bytes:
        dtype = self.example.dtype(buffer.dtype)
        width = numpy_dtype(PARTS.get(dtype, dtype) if PART in buffer.dims else dtype).itemsize
        fixed = self.plan.fixed_sizes
        factor = width * math.prod(fixed[dim] for dim in dims if dim in fixed)
        free = (dim for dim in unpeeled(dims) if dim not in fixed)
        product = tuple(map(dim_name, sorted(free, key=list(self.sizes).index)))
        return Bytes({product: factor}, width * math.prod(self.sizes[dim] for dim in dims))

    def _exists(self, name: str) -> bool:
        buffer = self.plan.buffers.get(name)
        if buffer in self.plan.twins or (buffer.like if buffer else name) in self.example.omitted:
            return False
        # An input that is only asked about, and never read, has no buffer.
        if buffer is None or (buffer.is_optional and buffer in self.plan.inputs):
            return True
        return bool(evaluate(expression(buffer.when), self._leaves(asking=name)))

    def value(self, node: Node) -> Any:
        return evaluate(expression(node), self._leaves())

    def _leaves(self, asking: str = "") -> dict[str, Any]:
        call = self.example.call
        return {
            **(call.leaves if call else {}),
            "kind": lambda variable: kind_of(self.example.dtypes[variable]),
            "crossed": lambda: self.is_crossed,
            "size": self.sizes.__getitem__,
            "param": self.example.params.__getitem__,
            "given": lambda name: name == asking or self._exists(name),
        }


def is_view(signature: Signature, example: Example) -> bool:
    """Whether every output shares the memory of a contiguous input, so that nothing is launched."""
    call = example.call
    if call is None or signature.joined or len(signature.views) < len(signature.outputs):
        return False
    for view in signature.views:
        moves = {
            dim: (*(evaluate(expression(n), call.leaves) for n in (m.start, m.step)), m.along)
            for dim, m in view.moves.items()
        }
        strides = row_major(call.own_shape(view.source))
        if _view_layout(call, view.output, view.source, strides, moves) is None:
            return False
    return True


def unpeeled(dims: Dims) -> Dims:
    return tuple(BATCH if dim == INNER else dim for dim in dims if dim != OUTER)


def _dims(stage: Stage, buffer: Buffer, axes: Iterable[str]) -> Dims:
    """The dimensions that lie along some of a kernel's axes. A list is its own axis."""
    along = {ROW: (stage.strips or stage).frame.rows, COL: stage.frame.cols, LANE: ()}
    along |= dict.fromkeys((FIRST_ROW, LAST_ROW), along[ROW])
    along |= {PIECE: (stage.pieces.dim,)} if stage.pieces else {}
    along |= {STEP: (stage.steps.dim,), KEPT: stage.steps.batch} if stage.steps else {}
    if strips := stage.strips:
        tiles = (strips.tiles,) if stage.family == "pointwise" else ()
        along |= {KEPT: strips.kept, STRIP: (strips.dim,), TILE: tiles}
    if product := stage.contraction:
        along |= {MATRIX: product.batch, LAP: product.laps}
        along |= dict.fromkeys((DEPTH, DEPTH_T), product.depth)
        along |= dict.fromkeys((FEATURE, CHANNEL), _features(stage, buffer))
    return (*dict.fromkeys(dim for axis in sorted(axes) for dim in along.get(axis, (axis,))),)


def _features(stage: Stage, buffer: Buffer) -> Dims:
    """What the inner product that reads this buffer sums over."""
    for node in filter(is_inner, walk(write.value for write in stage.writes)):
        if any((leaf.op, leaf.name) == ("input", buffer.name) for leaf in walk(node.args)):
            return node.over
    return ()
