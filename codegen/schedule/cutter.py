"""What is left of a graph while it is cut into launches, and what has been cut so far."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.conditions import Need, needs, without_settled_choices
from nuvecgen.codegen.graph.dtypes import REAL, Type
from nuvecgen.codegen.graph.function import Derived
from nuvecgen.codegen.graph.node import BARRIERS, Names, Node, dim_name, walk
from nuvecgen.codegen.graph.program import Buffer, Chunks
from nuvecgen.codegen.schedule import pieces
from nuvecgen.codegen.schedule.indexing import push_down_takes
from nuvecgen.codegen.schedule.layouts import Dimensions
from nuvecgen.codegen.schedule.names import UniqueNames, barrier_names
from nuvecgen.codegen.schedule.plan import (
    CROSSED,
    Frame,
    Pieces,
    Stage,
    Strips,
    Write,
)


@dataclass
class Cutter:
    results: Sequence[Buffer]
    pending: list[Write]
    order: list[str]
    """All dimensions, slowest in memory first."""
    minor: frozenset[str]
    """As in `Dimensions`."""
    fixed_sizes: dict[Node, Node]
    names: Names
    buffer_names: UniqueNames
    is_arranged: bool
    """The caller chooses axes, so the columns may be any of a tensor's."""
    is_forward: bool
    inputs: Mapping[str, Buffer]
    features: frozenset[str]
    """What inner products sum over. A head has too few to be worth cutting into pieces."""
    ranks: Mapping[str, Node]
    """The number of axes of each group for which a formula gives it."""
    overwriting: frozenset[str]
    """The results that replace an input, which a thread may store only at its own position."""
    stages: list[Stage] = field(default_factory=list)
    scratch: list[Buffer] = field(default_factory=list)
    sizes: list[Derived | Strips] = field(default_factory=list)
    strip_dims: set[str] = field(default_factory=set)
    covers: set[str] = field(default_factory=set)
    """The dimensions along which rows are sorted, or a sequence is cut."""
    chunks: tuple[Chunks, ...] = ()
    """The host's loops around what it cuts."""
    when: Node = build.TRUE
    """The static condition under which a call runs what it cuts."""
    slight: set[str] = field(default_factory=set)
    """The dimensions of tables that take so little time that one kernel may serve all sizes."""
    narrow: set[str] = field(default_factory=set)
    """Those that are sure to fit in registers."""

    @property
    def dimensions(self) -> Dimensions:
        return Dimensions(self.order, self.minor, self.covers)

    def buffer(
        self,
        node: Node,
        dims: tuple[str, ...],
        suffix: str = "",
        *,
        when: Node | None = None,
        type: Type | None = None,
        is_zeroed: bool = False,
        multiplies: tuple[str, ...] = (),
    ) -> Buffer:
        if when is None:
            when = build.all_of(self._needs()[node])
        name, when = (
            self.buffer_names.new(self.names[node] + suffix),
            build.all_of([self.when, when]),
        )
        dtype, when = (type or node.type).name, build.all_of([self.when, when])
        buffer = Buffer(name, dtype, dims, when=when, is_zeroed=is_zeroed, multiplies=multiplies)
        buffer = replace(buffer, chunks=tuple(own for own in self.chunks if own.dim in dims))
        self.scratch.append(buffer)
        return buffer

    def _needs(self) -> dict[Node, Need]:
        roots = []
        for write in self.pending:
            # A saved value exists only under its own condition, which a `given` does not show.
            when = (
                write.when if write.buffer.like else build.all_of([write.when, write.buffer.when])
            )
            # A result is stored through its positions even in a call that skips its product.
            nodes = walk([write.value]) if self.covers else []
            positions = (at for node in nodes if node.op == "placed" for at in node.args[1:])
            roots += [(node, when) for node in (write.value, *positions)]
        return needs(roots)

    def keep(self, node: Node) -> Write:
        """Stores a barrier or a `stored` operand for later launches."""
        dims = self.ordered(node.dims)
        if node.op != "stored":
            return Write(self.buffer(node, dims), node.args[0] if node.op == "table" else node)
        (operand,) = node.args
        self.names.setdefault(operand, "operand" if self.is_forward else "grad_product")
        return Write(self.buffer(operand, dims, multiplies=self._partner_dtypes(node)), operand)

    def _partner_dtypes(self, operand: Node) -> tuple[str, ...]:
        def parts(node: Node) -> list[Node]:
            return walk([node], lambda n: () if n.op in (*BARRIERS, "stored") else n.args)

        products = (n for n in walk(write.value for write in self.pending) if n.op == "product")
        pairs = (pair for node in products for pair in (node.args, node.args[::-1]))
        partners = walk(other for own, other in pairs if operand in parts(own))
        reads = (node.name for node in partners if node.op == "input" and node.type == REAL)
        return tuple(dict.fromkeys(self.inputs[n].dtype for n in reads if n in self.inputs))

    def new_dim(self, label: str, size: Node, *, before: str = "", after: str = "") -> str:
        """A dimension that only scratch buffers have, next to another in memory."""
        dim, at = self.buffer_names.new(label), self.order.index(before or after) + bool(after)
        self.sizes.append(Derived(build.size(dim), size))
        self.order = [*self.order[:at], dim, *self.order[at:]]
        return dim

    def add(self, stage: Stage) -> None:
        stage = replace(stage, when=build.all_of([self.when, stage.when]))
        buffers = [write.buffer for write in stage.writes]
        asked = [
            build.given(b.name) if b in self.results and b.may_be_absent else b.when
            for b in buffers
        ]
        # The stage's own condition is known to hold, and hosts launch nothing if nothing is wanted.
        own = dict.fromkeys(build.terms("and", stage.when), build.TRUE)
        wanted = build.any_of(build.substitute(asked, own))
        every = {build.given(buffer.name) for buffer in self.results}
        is_implied = len(every) > 1 and every <= {*build.terms("or", wanted)}
        when = stage.when if is_implied else build.all_of([stage.when, wanted])
        if when is not build.FALSE:
            self.stages.append(replace(stage, when=when, chunks=self.chunks))

    def add_pointwise(self, role: str, dims: tuple[str, ...], write: Write) -> None:
        self.add(Stage("pointwise", role, Frame(dims[:-1], dims[-1:]), (write,)))

    def add_whole_rows(self, stage: Stage, *, is_possible: bool) -> Pieces | None:
        """Adds the launch for whole rows. Returns how a few long rows are cut instead."""
        rows, cols = self.count(stage.frame.rows), self.count(stage.frame.cols)
        is_possible &= not self.features.union(self.narrow).issuperset(stage.frame.cols)
        is_possible &= self.covers.isdisjoint(stage.frame.dims)
        is_long = pieces.are_few_and_long(stage, rows, cols) if is_possible else build.FALSE
        self.add(replace(stage, when=build.all_of([stage.when, build.negation(is_long)])))
        if is_long is build.FALSE:
            return None
        cut = self.new_pieces(is_long)
        self.sizes += pieces.sizes(stage, cut, rows, cols)
        return cut

    def new_pieces(self, when: Node) -> Pieces:
        new = self.buffer_names.new
        return Pieces(new("pieces"), build.size(new("width")), when)

    def new_chunks(self, dim: str, step: Node, reverse: Node = build.FALSE) -> Chunks:
        label = dim_name(dim).lower()
        if step.args:
            named = Derived(build.size(self.buffer_names.new(f"{label}_step")), step)
            self.sizes.append(named)
            step = named.target
        start, length = (self.buffer_names.new(f"{label}_{own}") for own in ("start", "length"))
        return Chunks(dim, step, build.size(start), build.size(length), reverse)

    def within(self, chunks: Chunks, pending: list[Write]) -> Cutter:
        """One that cuts these writes for a chunk, and adds to the same plan."""
        sizes = self.fixed_sizes | {build.size(chunks.dim): chunks.step}
        return replace(self, pending=pending, fixed_sizes=sizes, chunks=(*self.chunks, chunks))

    def replace(self, replacements: dict[Node, Node]) -> None:
        values = build.substitute([w.value for w in self.pending], replacements, self.names)
        values = push_down_takes(values, self.names)
        conditions = (write.buffer.when for write in self.pending)
        values = without_settled_choices(list(zip(values, conditions, strict=True)), self.names)
        self.names |= barrier_names(values, self.names)
        self.pending = with_values(self.pending, values)

    def ordered(self, dims: frozenset[str] | Sequence[str]) -> tuple[str, ...]:
        return tuple(sorted(dims, key=self.order.index))

    def count(self, dims: Sequence[str]) -> Node:
        return build.substitute([build.count(dims)], self.fixed_sizes)[0]

    def tall(self, frame: Frame) -> Node:
        if frame.cols and self.ordered(frame.dims)[-1] not in frame.cols:
            return build.TRUE
        return CROSSED if frame.rows and self.is_arranged else build.FALSE


def with_values(writes: Sequence[Write], values: Sequence[Node]) -> list[Write]:
    return [replace(write, value=value) for write, value in zip(writes, values, strict=True)]


def read(buffer: Buffer, node: Node) -> Node:
    return build.tensor(buffer.name, buffer.dims, node.type)
