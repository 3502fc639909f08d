"""What the scheduler decides. It is the same for every target."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.dtypes import BOOL
from nuvecgen.codegen.graph.function import Derived, Overload
from nuvecgen.codegen.graph.node import Names, Node, make, walk
from nuvecgen.codegen.graph.own_kernel import OwnKernel
from nuvecgen.codegen.graph.program import Buffer, Chunks, innermost

# Metal binds 31, of which its hosts need some.
_MOST_BUFFERS = 20

CROSSED = make("crossed", (), BOOL)
"""Whether the strides of a call's tensors run along the rows."""

OUTER, INNER = "outer", "inner"
"""The two parts of `...`, where its last axis serves as the columns."""


@dataclass(frozen=True)
class Frame:
    """Every kernel sees its dimensions as a matrix, and reduces along the columns."""

    rows: tuple[str, ...]
    cols: tuple[str, ...]
    other_cols: tuple[str, ...] = ()
    """In a kernel of products, those of further results with the same rows."""

    @property
    def column_sets(self) -> tuple[tuple[str, ...], ...]:
        return (self.cols, self.other_cols) if self.other_cols else (self.cols,)

    @property
    def dims(self) -> frozenset[str]:
        return frozenset((*self.rows, *self.cols))


@dataclass(frozen=True)
class Strips:
    """How a kernel sums across rows: each program adds up a strip, for a later kernel to finish."""

    dim: str
    """The dimension that counts strips. Each target sizes it to fill its chip."""
    frame: Frame
    """The rows that are summed, and the columns."""
    kept: tuple[str, ...]
    """The row dimensions that are not summed, and so are fixed within a strip."""
    tiles: str
    """The dimension that counts column tiles, for sums that cover the columns too."""
    chunks: tuple[Chunks, ...] = ()


@dataclass(frozen=True)
class Pieces:
    """How a few long rows are cut, so that each gives work to many programs."""

    dim: str
    """The dimension that counts a row's pieces."""
    width: Node
    when: Node
    """The sizes at which they are."""


@dataclass(frozen=True, eq=False)
class Write:
    buffer: Buffer
    value: Node
    kind: str = "store"
    """store; partial, for the value's sum over this program's strip; row partial, for the same
    with one term per row; set, where several may write one place; or a primitive such as add,
    which joins it atomically with what is there."""
    at: Mapping[str, Node] = field(default_factory=dict)
    """The position along each dimension where it is not the kernel's own."""
    only: Node = build.TRUE
    """Picks one writer, where many hold the same value."""
    needed: Node | None = None
    """What decides in this launch whether the buffer exists, where that is known."""
    is_added: bool = False
    """It is one chunk's share of a sum, and joins those before it."""
    over: tuple[str, ...] = ()
    """The kernel's dimensions that the buffer lacks, along which the positions in `at` run."""
    phase: int = 0
    """Which part of a step it belongs to."""

    def is_per_row(self, frame: Frame) -> bool:
        cols = (*frame.cols, *frame.other_cols)
        return self.kind == "store" and {*self.buffer.dims, *self.over}.isdisjoint(cols)

    @property
    def own_dims(self) -> tuple[str, ...]:
        return (*self.over, *(dim for dim in self.buffer.dims if dim not in self.at))

    @property
    def nodes(self) -> tuple[Node, ...]:
        return self.value, *self.at.values(), self.only

    @property
    def when(self) -> Node:
        if self.needed is not None:
            return self.needed
        return build.given(self.buffer.name) if self.buffer.may_be_absent else build.TRUE


@dataclass(frozen=True)
class Contraction:
    """What a kernel of tiled products has besides the rows and columns of its result."""

    batch: tuple[str, ...]
    """Each program takes one position of these."""
    laps: tuple[str, ...]
    """Summed over, one position at a time."""
    depth: tuple[str, ...]
    """Summed over, a tile at a time."""
    is_blocked: bool = False
    """Each lap's products end with it, and what is summed over the laps is a function of them.
    Each has a depth of its own."""
    is_by_vectors: bool = False
    """The rows are a matrix's, which one vector meets. There are no columns."""


@dataclass(frozen=True)
class Steps:
    """How a kernel over rows goes along a dimension that its frame lacks, carrying states."""

    dim: str
    reverse: Node
    spares: tuple[str | None, ...] = ()
    """For each state and then each sum along the steps, any buffer that stands in for registers."""
    batch: tuple[str, ...] = ()
    phases: tuple[Frame, ...] = ()
    """Where a step mixes rows: its parts in turn. A program then has one position of `batch`."""


@dataclass(frozen=True)
class Doubling:
    """A launch that is repeated, with `size` doubled each time, for as long as it is too small."""

    size: Node
    start: int
    below: Node
    swapped: tuple[tuple[Buffer, Buffer], ...]
    """After each launch, the buffers of a pair exchange names."""


@dataclass(frozen=True)
class Stage:
    """One launch."""

    family: str
    """pointwise: tiles, with no reduction. row: whole rows in registers. loop: rows of any width,
    a piece at a time. scan: the same, carrying values from one tile to the next. sort: tiles, each
    sorted on its own. product: tiles of matrix products, and reductions along their depth."""
    role: str
    """Tells this kernel from the others of its program."""
    frame: Frame
    writes: tuple[Write, ...]
    when: Node = build.TRUE
    strips: Strips | None = None
    tall: Node = build.FALSE
    """The condition that neighbouring rows, and not columns, are neighbours in memory."""
    pieces: Pieces | None = None
    """Each program takes one piece of a row, and a reduction along the columns covers only that."""
    joins_pieces: bool = False
    """Its reductions are over what an earlier launch stored for each piece."""
    stands_alone: bool = False
    """It has too little in common with the launch for whole rows to share a kernel with it."""
    piece_totals: Mapping[Node, Node] = field(default_factory=dict)
    """For each value of a scan in pieces, how to read what a piece comes to."""
    doubling: Doubling | None = None
    contraction: Contraction | None = None
    steps: Steps | None = None
    is_needless_in_place: bool = False
    """It only copies an input to the output that overwrites it."""
    overwritten: frozenset[str] = frozenset()
    """The inputs into whose memory it may store."""
    chunks: tuple[Chunks, ...] = ()
    """The host's loops around it, outermost first. Neighbours that have the same share them."""

    @property
    def counters(self) -> frozenset[Node]:
        """The sizes that the host changes as it repeats this launch."""
        sizes = (size for own in self.chunks for size in (own.start, own.length))
        return frozenset((*sizes, *([self.doubling.size] if self.doubling else [])))

    @property
    def phases(self) -> list[Stage]:
        """Each part of its step, as if that were a launch."""
        frames = enumerate(self.steps.phases if self.steps else ())
        steps = self.steps and replace(self.steps, phases=())
        return [
            replace(
                self,
                role="phase",
                frame=frame,
                steps=steps,
                writes=tuple(w for w in self.writes if w.phase == at),
            )
            for at, frame in frames
        ]

    @property
    def is_tall(self) -> bool:
        return self.tall is build.TRUE

    @property
    def is_usual(self) -> bool:
        """Whether a call at a model's ordinary sizes may run it."""
        return self.role in ("", "finish", "steps", "phases")

    @property
    def is_tiled(self) -> bool:
        return self.family in ("pointwise", "sort")

    @property
    def is_looped(self) -> bool:
        return self.family in ("loop", "scan")


def _can_share(stages: Sequence[Stage]) -> bool:
    shapes = {(s.family, s.frame, s.contraction, s.tall, s.overwritten, s.chunks) for s in stages}
    is_one_cut = (
        not stages[-1].stands_alone
        and len(shapes) == len({own.pieces for own in stages} - {None}) == 1
    )
    writes = [write for own in stages for write in own.writes]
    read = {n.name for n in walk(n for write in writes for n in write.nodes) if n.op == "input"}
    return is_one_cut and len(read) + len({write.buffer for write in writes}) <= _MOST_BUFFERS


@dataclass(frozen=True)
class OwnLaunch:
    """That of a hand-written kernel."""

    kernel: OwnKernel
    buffers: Mapping[str, Buffer]
    """By the names that the kernel knows them under."""
    inputs: tuple[Buffer, ...]
    outputs: tuple[Buffer, ...]
    row_major: tuple[str, ...]
    """What the caller gives, and the host must lay out so, at its full shape."""


@dataclass(frozen=True)
class Plan:
    mode: str
    inputs: tuple[Buffer, ...]
    outputs: tuple[Buffer, ...]
    scratch: tuple[Buffer, ...]
    stages: tuple[Stage, ...]
    seeds: tuple[str, ...]
    """The tangents or cotangents that it reads. With none of them given it has nothing to do."""
    sizes: tuple[Derived | Strips, ...]
    """Sizes that only scratch buffers have, and what the host works out from lists. Each may use
    those before it."""
    strided: tuple[Buffer, ...]
    """The buffers that kernels address by strides. The others are dense."""
    stretchable: tuple[Buffer, ...]
    """Gradients that, where their input was broadcast, are stored at full size and precision for
    the host to sum."""
    twins: Mapping[Buffer, Buffer]
    """Gradients that equal an earlier one. If their inputs have one shape, they need no store."""
    is_peeled: bool
    fixed_sizes: Mapping[str, int]
    groups: tuple[str, ...]
    constants: frozenset[str]
    """The sizes and params that kernels are compiled for."""
    lists: frozenset[str]
    split_axes: Mapping[str, Sequence[tuple[str, ...]]]
    """For each input and output, the dimensions of each axis such as `H*G`."""
    precision: Node
    """How Triton multiplies float32 matrices."""
    dtypes: Mapping[str, tuple[str, ...]]
    """What each type variable may be in this overload."""
    names: Names
    chunks: tuple[Chunks, ...] = ()
    """Where it is seen from one of its stages: the loops around that."""
    own: OwnLaunch | None = None
    """It follows the stages."""

    def seen_from(self, stage: Stage) -> Plan:
        return replace(self, chunks=stage.chunks) if stage.chunks else self

    def choices(self, dtype: str) -> tuple[str, ...]:
        return self.dtypes.get(dtype, (dtype,))

    def is_float(self, dtype: str) -> bool:
        return not self.choices(dtype)[0].startswith(("int", "uint", "bool"))

    @property
    def buffers(self) -> dict[str, Buffer]:
        return {buffer.name: buffer for buffer in (*self.inputs, *self.outputs, *self.scratch)}

    @property
    def kernels(self) -> list[list[Stage]]:
        """The stages in order. One that takes rows in pieces shares the kernel for whole rows."""
        kernels: list[list[Stage]] = []
        for stage in self.stages:
            if kernels and stage.pieces and _can_share([*kernels[-1], stage]):
                kernels[-1].append(stage)
            else:
                kernels.append([stage])
        return kernels

    def count(self, dims: Sequence[str]) -> Node:
        """Within a loop over chunks, of the chunk at hand."""
        return self._count(dims, {own.dim: own.length for own in self.chunks})

    def room(self, dims: Sequence[str], chunks: Sequence[Chunks] = ()) -> Node:
        """The most that there can be: of a whole dimension, or in one of these chunks."""
        return self._count(dims, {own.dim: own.step for own in chunks})

    def _count(self, dims: Sequence[str], sizes: Mapping[str, Node]) -> Node:
        total = build.integer(1)
        for dim in dims:
            fixed = self.fixed_sizes.get(dim)
            whole = build.size(dim) if fixed is None else build.integer(fixed)
            total = build.multiply(total, sizes.get(dim, whole))
        return total

    def span(self, loops: Sequence[Chunks]) -> tuple[Node, Node]:
        """The start and the length of what the last of these loops goes over."""
        outer = innermost(loops[:-1], loops[-1].dim)
        return (
            (outer.start, outer.length) if outer else (build.integer(0), self.room([loops[-1].dim]))
        )

    def start(self, dim: str, buffer: Buffer | None = None) -> Node:
        """Where the chunk at hand starts along a dimension, or within a buffer."""
        own, held = (
            innermost(loops, dim) for loops in (self.chunks, buffer.chunks if buffer else ())
        )
        if own is None or own == held:
            return build.integer(0)
        return build.subtract(own.start, held.start) if held else own.start


@dataclass(frozen=True)
class Decision:
    """Whether a value that one of the plans uses goes through memory, or is computed again."""

    mode: str
    value: Node
    name: str
    is_stored: bool
    reason: str
    when: Node = build.TRUE
    """The static condition under which the plan needs the value."""


@dataclass(frozen=True)
class Plans:
    overload: Overload
    forward: Plan
    vjp: Plan
    jvp: Plan
    saved: tuple[str, ...]
    """What the VJP needs kept: inputs, outputs, and results of the forward kernels."""
    second: tuple[Plan, ...]
    may_fuse: Node
    """The static condition under which a product and a sum may be rounded as one."""
    decisions: tuple[Decision, ...]

    @property
    def all(self) -> tuple[Plan, ...]:
        return self.forward, self.vjp, self.jvp, *self.second
