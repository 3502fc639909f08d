"""From a kernel's row and column to positions along dimensions, and on to offsets in memory."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.dtypes import INDEX
from nuvecgen.codegen.graph.node import BATCH, PART, Names, Node, make
from nuvecgen.codegen.graph.program import Buffer, innermost
from nuvecgen.codegen.kernel.axes import COL, KEPT, PIECE, ROW, STEP, STRIP, TILE, inside
from nuvecgen.codegen.schedule.indexing import unflatten
from nuvecgen.codegen.schedule.plan import Plan, Stage


@dataclass(frozen=True)
class Checked:
    """The parts of a position that is -1 unless it is in range. An access needs no other test."""

    dim: str
    position: Node
    is_inside: Node


Run = tuple[tuple[str, ...], Node]
"""Some dimensions, and the index that runs over them all."""


def frame_runs(plan: Plan, stage: Stage) -> list[Run]:
    column, strips = build.index(COL), stage.strips
    runs = [((strips or stage).frame.rows, build.index(ROW)), (stage.frame.cols, column)]
    if strips:
        runs += [
            (strips.kept, build.index(KEPT)),
            ((strips.dim,), build.index(STRIP)),
            ((strips.tiles,), build.index(TILE) if stage.is_tiled else build.integer(0)),
        ]
    if stage.steps:
        dims, step = (stage.steps.dim,), build.index(STEP)
        left = build.subtract(build.subtract(plan.count(dims), build.integer(1)), step)
        runs.append((dims, build.where(stage.steps.reverse, left, step)))
        runs.append((stage.steps.batch, build.index(KEPT)))
    if stage.pieces:
        runs.append(((stage.pieces.dim,), column if stage.joins_pieces else build.index(PIECE)))
    return runs


class Addressing:
    def __init__(self, plan: Plan, stage: Stage, names: Names, runs: Sequence[Run]) -> None:
        self.plan, self.stage, self.runs = plan, stage, runs
        self.extents = {axis: inside(axis) for axis in (ROW, COL)}
        """For each axis of a tile, whether a position along it exists."""
        self.own_offsets: set[tuple[str, Node]] = set()
        self.checked: dict[Node, Checked] = {}
        self.positions: dict[str, Node] = {}
        for dims, flat in self.runs:
            self.positions |= unflatten(flat, dims, plan.count)
        for dim, position in self.positions.items():
            if position.args:
                names.setdefault(position, "batch" if dim == BATCH else dim.lower())

    def position(self, dim: str, buffer: Buffer | None = None) -> Node:
        """The kernel's own, along the whole dimension or within a buffer."""
        return build.add(self.plan.start(dim, buffer), self.positions[dim])

    def offset(self, buffer: Buffer, at: Mapping[str, Node]) -> Node:
        positions = [
            _within(buffer, dim, at[dim]) if dim in at else self.position(dim, buffer)
            for dim in buffer.dims
        ]
        for axis, dim in enumerate(buffer.dims):
            if (checked := self.checked.get(positions[axis])) and checked.dim == dim:
                positions[axis] = checked.position
        if buffer in self.plan.strided:
            offset = self._strided_offset(buffer, self._rejoined(buffer, positions))
        else:
            offset = self._dense_offset(buffer, positions)
        if not at and self._lies_as_in_frame(buffer):
            self.own_offsets.add((buffer.name, offset))
        return offset

    def _lies_as_in_frame(self, buffer: Buffer) -> bool:
        """Whether it starts where the kernel does, and has no room to spare between its rows."""
        cut = [own.dim for own in self.plan.chunks if own.dim in buffer.dims]
        starts = (self.plan.start(dim, buffer) for dim in cut)
        return {*cut}.isdisjoint(buffer.dims[1:]) and all(build.is_const(s, 0) for s in starts)

    def _rejoined(self, buffer: Buffer, positions: Sequence[Node]) -> list[Node | None]:
        """A product's tile that runs along a whole axis such as `H*G` need not take it apart."""
        found: list[Node | None] = [*positions]
        split_axes = self.plan.split_axes.get(buffer.like, ()) if self.stage.contraction else ()
        for dims, flat in (run for run in self.runs if run[0] in split_axes):
            axes = [buffer.dims.index(dim) for dim in dims]
            own = unflatten(flat, dims, self.plan.count)
            if all(positions[axis] is own[dim] for axis, dim in zip(axes, dims, strict=True)):
                found[axes[0] : axes[-1] + 1] = [*[None] * (len(dims) - 1), flat]
        return found

    def as_one_run(self, buffer: Buffer) -> tuple[Node, Node] | None:
        """Where the columns are several axes: whether a tensor holds them in order and side by
        side, and its offset if it does."""
        cols = self.stage.frame.cols
        has_axes = len(cols) > 1 or any(dim in self.plan.groups for dim in cols)
        has_axes &= not any(own.dim in cols for own in self.plan.chunks)
        if not has_axes or buffer not in self.plan.strided or not {*cols} <= {*buffer.dims}:
            return None
        checks = []
        for at, dim in enumerate(cols):
            axis, later = buffer.dims.index(dim), self.plan.count(cols[at + 1 :])
            op = "sole_stride" if dim in self.plan.groups else "stride"
            is_even = build.apply("equal", make(op, (), INDEX, name=buffer.name, value=axis), later)
            is_single = build.apply("equal", self.plan.count((dim,)), build.integer(1))
            checks.append(build.any_of([is_even, is_single]))
        rest = [None if dim in cols else self.position(dim, buffer) for dim in buffer.dims]
        return build.all_of(checks), build.add(self._strided_offset(buffer, rest), build.index(COL))

    def _strided_offset(self, buffer: Buffer, positions: Sequence[Node | None]) -> Node:
        terms = []
        for axis, (dim, position) in enumerate(zip(buffer.dims, positions, strict=True)):
            if position is None:
                continue
            if dim in self.plan.groups:
                terms.append(
                    make("offset", (position,), INDEX, name=buffer.name, value=(axis, dim))
                )
            elif dim != PART:
                stride = make("stride", (), INDEX, name=buffer.name, value=axis)
                terms.append(build.multiply(position, stride))
        total = build.integer(0)
        for term in sorted(terms, key=lambda term: COL in term.dims):
            total = build.add(total, term)
        part = positions[-1] if PART in buffer.dims else None
        if part is None:
            return total
        # Hosts count strides in whole elements, and a complex one is two reals.
        return build.add(build.multiply(total, build.integer(2)), part)

    def mask(self, buffer: Buffer, offset: Node, at: Mapping[str, Node]) -> Node:
        """Every computed position is checked, so no index can reach outside its tensor."""
        checks = []
        for dim, position in at.items():
            if (checked := self.checked.get(position)) and checked.dim == dim:
                checks.append(checked.is_inside)
                continue
            position = _within(buffer, dim, position)
            if position.op not in ("index", "quotient", "remainder"):
                checks.append(build.apply("greater_equal", position, build.integer(0)))
            checks.append(build.apply("less", position, self._length(buffer, dim)))
        axes = offset.dims.union(*(check.dims for check in checks))
        return build.all_of([*checks, *(own for axis, own in self.extents.items() if axis in axes)])

    def _length(self, buffer: Buffer, dim: str) -> Node:
        held = innermost(buffer.chunks, dim)
        return held.length if held else self.plan.room([dim])

    def _dense_offset(self, buffer: Buffer, positions: list[Node]) -> Node:
        dims, total, start = buffer.dims, build.integer(0), 0
        cut = {own.dim for own in self.plan.chunks}
        while start < len(dims):
            span, position = dims[start : start + 1], positions[start]
            # Dimensions that lie in memory as they do in the frame need not be taken apart.
            for run, flat in self.runs:
                own = list(map(unflatten(flat, run, self.plan.count).get, run))
                end = start + len(run)
                is_same = dims[start:end] == run and positions[start:end] == own
                if run and is_same and cut.isdisjoint(run[1:]):
                    span, position = run, flat
            total = build.add(build.multiply(total, self.plan.room(span, buffer.chunks)), position)
            start += len(span)
        return total


def _within(buffer: Buffer, dim: str, position: Node) -> Node:
    """A position along a whole dimension, in a buffer that may hold only a chunk of it."""
    held = innermost(buffer.chunks, dim)
    return build.subtract(position, held.start) if held else position
