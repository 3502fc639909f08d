"""A lowered kernel: graphs over tiles, grouped into passes over the columns.

Its nodes vary along `row` and `col`, or along `lane` for running values, which have one slot per
column of a tile or per thread. It adds these ops to the graph's:

    inside                 whether a row or column of the tile exists
    covered                how many columns of the tile exist
    stride, offset         a buffer's stride; a position along several axes, times their strides
    sole_stride            that of a dimension of several axes, or -1 if they did not merge
    quotient, remainder    of integers that are not negative
    load, state            a masked read; the current value of an accumulator
    rough                  a tile's sum or maximum by the target's own routine, which may drop NaN
    dot                    adds the product of two tiles to a third; `value` says if both are bounded
    dots                   a tile of an inner product, summed over all of its features
    settled                an accumulator, once its pass has ended
    shared                 a result of a `Collective`
    thinned, repeated      the first position of each run; a run's value, at all its positions
    search                 how many keys of a sorted run in a buffer precede a key
"""

from __future__ import annotations

from dataclasses import dataclass

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.combiner import Combiner
from nuvecgen.codegen.graph.dtypes import BOOL, INDEX
from nuvecgen.codegen.graph.node import Names, Node, make, walk
from nuvecgen.codegen.graph.program import Buffer
from nuvecgen.codegen.schedule.plan import Plan, Stage

ROW, COL, LANE = "row", "col", "lane"
KEPT, STRIP, TILE, PIECE = "kept", "strip", "tile", "piece"

# A product's tiles are row by depth, and `depth_t` by col: a transposed axis is another axis. Those
# of an inner product are row by feature, and `feature_t` by depth.
DEPTH, DEPTH_T, FEATURE, FEATURE_T = "depth", "depth_t", "feature", "feature_t"
MATRIX, LAP, FIRST_ROW, LAST_ROW = "matrix", "lap", "first_row", "last_row"
IN_LOOP = (DEPTH, DEPTH_T, FEATURE, FEATURE_T, LAP, LANE)

COVERED = make("covered", (), INDEX, into=(LANE,))


def inside(axis: str) -> Node:
    return make("inside", (), BOOL, name=axis, into=(axis,))


def sure_axes(root: Node) -> frozenset[str]:
    """The axes that a value's tile has, whichever side each static choice takes."""
    sure: dict[Node, frozenset[str]] = {}
    for node in walk([root]):
        if node.op == "where" and node.args[0].is_static:
            sure[node] = sure[node.args[1]] & sure[node.args[2]]
        else:
            sure[node] = node.dims & frozenset(node.into).union(*map(sure.__getitem__, node.args))
    return sure[root]


@dataclass(frozen=True)
class Accumulator:
    state: Node
    initial: Node
    update: Node
    """May read its own state, and those of the accumulators listed after it."""
    when: Node = build.TRUE
    is_per_row: bool = False
    """It has one slot for all of a row's lanes."""


@dataclass(frozen=True)
class Store:
    buffer: Buffer
    offset: Node
    mask: Node
    value: Node
    when: Node
    combine: str = ""
    """Where several may write one place: `set`, or the primitive that joins them atomically."""

    @property
    def is_atomic(self) -> bool:
        return self.combine not in ("", "set")

    @property
    def nodes(self) -> tuple[Node, Node, Node]:
        return self.value, self.offset, self.mask


@dataclass(frozen=True)
class Collective:
    """A scan or a sort of a whole tile, for which all of its threads must meet."""

    operands: tuple[Node, ...]
    results: tuple[Node, ...]
    when: Node
    combiner: Combiner | None = None
    """A scan has one. A sort's operand is its keys, and it also gives their columns."""
    carries: tuple[Node, ...] = ()
    """The states that hold what a scan has come to."""


@dataclass(frozen=True)
class Sweep:
    """One pass over the columns."""

    accumulators: tuple[Accumulator, ...]
    stores: tuple[Store, ...] = ()
    bounds: tuple[Node, ...] = ()
    """Its first column and its end, unless it covers the whole row."""
    collectives: tuple[Collective, ...] = ()
    """These come before all else, in order."""

    @property
    def effects(self) -> tuple[Store | Accumulator, ...]:
        """Stores come first: they read the states as they were."""
        return (*self.stores, *self.accumulators)


@dataclass(frozen=True)
class Kernel:
    plan: Plan
    stage: Stage
    sweeps: tuple[Sweep, ...]
    row_stores: tuple[Store, ...]
    carried: tuple[Accumulator, ...]
    """Accumulators that last for a whole strip. The last sweep updates them."""
    strip_stores: tuple[Store, ...]
    names: Names
    own_offsets: frozenset[tuple[str, Node]]
    """Each buffer's offset at the kernel's own row and column."""
    reverse: Node = build.FALSE
    """The static condition under which its scans run from the last column to the first."""

    @property
    def laps(self) -> Node:
        """How many times each pass goes along the depth."""
        return self.plan.count(self.stage.contraction.laps if self.stage.contraction else ())

    @property
    def collectives(self) -> list[Collective]:
        return [collective for sweep in self.sweeps for collective in sweep.collectives]

    @property
    def stores(self) -> list[Store]:
        in_sweeps = (store for sweep in self.sweeps for store in sweep.stores)
        return [*in_sweeps, *self.row_stores, *self.strip_stores]

    @property
    def roots(self) -> list[tuple[Node, Node]]:
        """Each node that a statement needs, and the condition of that statement."""
        updates = [(a.update, a.when) for sweep in self.sweeps for a in sweep.accumulators]
        updates += [(bound, build.TRUE) for sweep in self.sweeps for bound in sweep.bounds]
        updates += [(node, own.when) for own in self.collectives for node in own.operands]
        updates += [(self.laps, build.TRUE)]
        updates += [] if self.reverse is build.FALSE else [(self.reverse, build.TRUE)]
        return updates + [(node, store.when) for store in self.stores for node in store.nodes]

    @property
    def nodes(self) -> list[Node]:
        """Everything that it computes. A flag arrives ready, so its operand is left out."""
        roots = [node for pair in self.roots for node in pair]
        return walk(roots, lambda node: () if node.op == "flag" else node.args)

    @property
    def inputs(self) -> list[Buffer]:
        loaded = {node.name for node in self.nodes if node.op in ("load", "search")}
        return [buffer for name, buffer in self.plan.buffers.items() if name in loaded]

    @property
    def outputs(self) -> list[Buffer]:
        stored = {store.buffer.name for store in self.stores}
        return [buffer for name, buffer in self.plan.buffers.items() if name in stored]

    def is_bulk(self, buffer: str, offset: Node) -> bool:
        """Whether an access takes a whole tile of a tensor that is laid out as the frame is, in a
        kernel whose tiles may start at any column."""
        stage, frame = self.stage, self.stage.frame
        if stage.family not in ("pointwise", "loop") or stage.strips or stage.pieces:
            return False
        is_run = (
            len(frame.cols) == 1 and frame.cols[0] not in self.plan.groups and not stage.is_tall
        )
        is_own = self.plan.buffers[buffer].dims == frame.rows + frame.cols
        return is_own and is_run and not stage.doubling and (buffer, offset) in self.own_offsets
