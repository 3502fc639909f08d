"""A kernel: its statements, and what they need of the host."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.conditions import Need, needs
from nuvecgen.codegen.graph.dtypes import BOOL
from nuvecgen.codegen.graph.node import Names, Node, walk
from nuvecgen.codegen.graph.program import Buffer
from nuvecgen.codegen.kernel.tree import Block, Let, Store, descend, operands_of
from nuvecgen.codegen.schedule.plan import Plan, Stage

_READS = ("load", "run", "address", "search")


def largest(sizes: Iterable[Node]) -> Node:
    return reduce(partial(build.apply, "maximum"), dict.fromkeys(sizes) or [build.integer(1)])


@dataclass(frozen=True)
class Launch:
    """One use of a kernel."""

    alone: Kernel
    """What the kernel comes to in this launch."""
    flags: Mapping[Node, bool]
    originals: Mapping[str, str]
    """The plan's name for each buffer that the kernel calls by another."""

    def specialised(self, nodes: Sequence[Node]) -> list[Node]:
        flags = {flag: build.const(value, BOOL) for flag, value in self.flags.items()}
        return build.substitute(nodes, flags) if flags else [*nodes]


@dataclass(frozen=True)
class Kernel:
    plan: Plan
    stage: Stage
    body: Block
    names: Names
    own_offsets: frozenset[tuple[str, Node]] = frozenset()
    """Each buffer's offset at the kernel's own row and column."""
    variants: tuple[Launch, ...] = ()
    """The launches that it was merged from, if there were several."""
    is_upward: bool = False
    """Its later rows take longer, and so should start first."""

    @property
    def launches(self) -> tuple[Launch, ...]:
        return self.variants or (Launch(self, {}, {}),)

    @cached_property
    def extents(self) -> dict[str, Node]:
        """The sizes that its grid needs."""
        plan, stage, strips = self.plan, self.stage, self.stage.strips
        extents = {"rows": (strips or stage).frame.rows, "cols": stage.frame.cols}
        if strips:
            extents |= {"strips": (strips.dim,)}
            extents |= {"kept_rows": strips.kept} if strips.kept else {}
        found = {name: plan.count(dims) for name, dims in extents.items()}
        if phases := stage.phases:
            sides = {
                "rows": [own.frame.rows for own in phases],
                "cols": [own.frame.cols for own in phases],
            }
            found = {
                name: largest(map(plan.count, filter(None, own))) for name, own in sides.items()
            }
        if other := stage.frame.other_cols:
            found["cols"] = build.apply("maximum", found["cols"], plan.count(other))
        if pieces := stage.pieces:
            found |= {"pieces": build.size(pieces.dim), "width": pieces.width}
        return found

    def operands(self, node: Node) -> tuple[Node, ...]:
        """Flags and extents arrive ready."""
        return () if node.op == "flag" or node in self.extents.values() else node.args

    @cached_property
    def roots(self) -> list[tuple[Node, Node]]:
        """Each node that a statement reads, and the condition of that statement."""
        effects = (pair for pair in descend(self.body) if not isinstance(pair[0], Let))
        return [(node, when) for effect, when in effects for node in operands_of(effect)]

    @cached_property
    def nodes(self) -> list[Node]:
        return walk((node for node, _ in self.roots), self.operands)

    @cached_property
    def need(self) -> dict[Node, Need]:
        """A value is computed only under the static conditions that all of its uses share."""
        return needs(self.roots, self.operands)

    @cached_property
    def stores(self) -> list[Store]:
        return [statement for statement, _ in descend(self.body) if isinstance(statement, Store)]

    @cached_property
    def inputs(self) -> list[Buffer]:
        loaded = {node.name for node in self.nodes if node.op in _READS}
        loaded -= {buffer.name for buffer in self.outputs}
        return [buffer for name, buffer in self.plan.buffers.items() if name in loaded]

    @cached_property
    def outputs(self) -> list[Buffer]:
        stored = {store.buffer.name for store in self.stores}
        return [buffer for name, buffer in self.plan.buffers.items() if name in stored]

    def bound_in(self, launch: Launch) -> list[str | None]:
        """The plan's buffer for each input and output, or None if this launch cannot touch it."""
        alone = launch.alone
        own = {buffer.name for buffer in alone.outputs}
        touched = {node.name for node in alone.nodes if node.op in (*_READS, "given")}
        # A load that the other launches share may stand ahead of their branches.
        loads = (node for node in self.nodes if node.op in _READS and node.name not in touched)
        touched |= {n.name for n in loads if build.FALSE not in launch.specialised(self.need[n])}
        inputs = [buffer.name if buffer.name in touched else None for buffer in self.inputs]
        outputs = {b.name: launch.originals.get(b.name, b.name) for b in self.outputs}
        return [*inputs, *(b if b in own or a in touched else None for a, b in outputs.items())]

    @cached_property
    def settled(self) -> Need:
        """It runs only when its condition holds, and something that it writes is wanted."""
        if self.variants:
            first, *others = (own.alone.settled for own in self.variants)
            return tuple(term for term in first if all(term in own for own in others))
        known = build.terms("and", self.stage.when)
        buffers = [buffer for buffer in self.outputs if not buffer.is_optional]
        present = [b for b in buffers if {*build.terms("and", b.when)} <= {*known}]
        present += self.outputs if len(self.outputs) == 1 else []
        return (*known, *(build.given(buffer.name) for buffer in present))

    @cached_property
    def accesses(self) -> list[tuple[str, Node]]:
        """The buffer and the offset of each load, and of each store that has a place to itself."""
        loads = [(node.name, node.args[0]) for node in self.nodes if node.op == "load"]
        return loads + [(s.buffer.name, s.offset) for s in self.stores if not s.combine]

    def is_bulk(self, buffer: str, offset: Node) -> bool:
        """Whether an access takes a whole tile of a tensor that is laid out as the frame is, in a
        kernel whose tiles may start at any column."""
        if self.variants:
            return any(own.alone.is_bulk(buffer, offset) for own in self.variants)
        stage, frame = self.stage, self.stage.frame
        if stage.family not in ("pointwise", "loop") or stage.strips or stage.pieces or stage.steps:
            return False
        is_run = (
            len(frame.cols) == 1 and frame.cols[0] not in self.plan.groups and not stage.is_tall
        )
        is_own = (buffer, offset) in self.own_offsets and is_run and not stage.doubling
        return is_own and self.plan.buffers[buffer].dims == frame.rows + frame.cols
