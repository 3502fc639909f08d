"""Takes carried state out of a graph, in sweeps along its dimension.

One kernel may carry a state all the way and finish the work on it. Otherwise the host goes over
segments, and keeps a checkpoint of each state after each. A later sweep, in either direction,
replays a segment from its checkpoint. So only one segment's states exist at a time.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from nuvecgen.codegen.graph import build, cycles
from nuvecgen.codegen.graph.dtypes import INDEX, REAL
from nuvecgen.codegen.graph.function import Derived
from nuvecgen.codegen.graph.node import CYCLES, Node, dim_name, rewrite, walk
from nuvecgen.codegen.graph.program import Buffer
from nuvecgen.codegen.schedule import steps
from nuvecgen.codegen.schedule.cut_steps import cut_steps, cut_together
from nuvecgen.codegen.schedule.cutter import Cutter, read, with_values
from nuvecgen.codegen.schedule.indexing import at_positions
from nuvecgen.codegen.schedule.plan import Write
from nuvecgen.codegen.schedule.regions import Region, leave, region_of, store_first

# A segment is at least long enough to hold this many states, so that launches are few.
_LEAST_ELEMENTS = 2**22


def cut_cycles(cutter: Cutter, cut: Callable[[Cutter], None]) -> None:
    dim = cycles.leaders(walk(write.value for write in cutter.pending))[0].name
    if any(own.dim == dim for own in cutter.chunks):
        cut_steps(cutter, cut)
        return
    sweeps = _Sweeps(cutter, dim, cut)
    while sweeps.remaining():
        sweeps.take_one()


class _Sweeps:
    def __init__(self, cutter: Cutter, dim: str, cut: Callable[[Cutter], None]) -> None:
        self.cutter, self.dim, self.cut = cutter, dim, cut
        self.segments = cutter.buffer_names.new("segments")
        self.step: Node | None = None

    def remaining(self) -> list[Node]:
        found = cycles.leaders(walk(write.value for write in self.cutter.pending))
        return [node for node in found if node.name == self.dim]

    def take_one(self) -> None:
        cutter, leaders = self.cutter, self.remaining()
        fresh = [node for node in leaders if not self._has_checkpoints(node)]
        reverse = fresh[0].args[-1] if fresh else build.FALSE
        possible = [node for node in leaders if node not in fresh or node.args[-1] is reverse]
        region = self._region(leaders, possible, fresh)
        swept = [node for node in fresh if node in region.inside]
        if store_first(cutter, region, self.cut, swept):
            return
        fusion = steps.fuse(swept[0], cutter) if fresh == leaders else None
        if fusion and not any(node.op == "previous" for node in fusion.kept):
            cut_together(cutter, fusion)
        else:
            self._sweep(region, swept, reverse)

    def _has_checkpoints(self, node: Node) -> bool:
        return self.segments in cycles.initials(node)[0].dims

    def _region(
        self, leaders: Sequence[Node], possible: Sequence[Node], fresh: Sequence[Node]
    ) -> Region:
        """While another sweep must follow, a value is worked out again there, and not kept."""
        pending, states = self.cutter.pending, [own for n in leaders for own in cycles.family(n)]
        sources = [own for node in possible for own in cycles.family(node)]
        region = region_of(pending, self.dim, sources)
        is_last, results = region.inside.issuperset(fresh), {write.value for write in pending}

        def can_leave(node: Node) -> bool:
            is_small = not any(state.dims <= node.dims for state in states)
            return node in results or node in region.needed_whole or (is_last and is_small)

        return region.with_exits(pending, can_leave)

    def _sweep(self, region: Region, swept: Sequence[Node], reverse: Node) -> None:
        cutter = self.cutter
        chunks = cutter.new_chunks(self.dim, self._step(), reverse)
        segment = {self.segments: build.apply("floor_divide", chunks.start, chunks.step)}
        ends = [end for node in swept for end in cycles.family(node, "final")]
        saves = [Write(self._checkpoints(end), end, at=segment) for end in ends]
        stored = {save.value: read(save.buffer, save.value) for save in saves}

        def restarted(node: Node, args: list[Node]) -> Node:
            new = build.rebuild(node, args)
            if node.op not in CYCLES or cycles.family(node)[0] not in swept:
                return new
            pairs = zip(cycles.family(node, "final"), cycles.initials(new), strict=True)
            firsts = (
                build.previous(stored[end], self.segments, reverse, own) for end, own in pairs
            )
            return cycles.with_initials(new, [*firsts])

        def ended(node: Node, args: list[Node]) -> Node:
            if node not in stored:
                return restarted(node, args)
            last = build.subtract(build.size(self.segments), build.integer(1))
            at = build.where(reverse, build.integer(0), last)
            initial = cycles.initials(build.rebuild(node, args))[node.value[1]]
            value = build.take(stored[node], {self.segments: at})
            return build.where(build.in_range(at, self.segments), value, initial)

        def in_segment(node: Node, args: list[Node]) -> Node:
            new = restarted(node, args)
            if node.op not in CYCLES or node.name != self.dim:
                return new
            return cycles.with_initials(
                new, [at_positions(n, segment) for n in cycles.initials(new)]
            )

        writes, reads = leave(cutter, region)
        self.cut(cutter.within(chunks, _rewritten([*writes, *saves], in_segment, cutter)))
        cutter.pending = _rewritten(
            cutter.pending, lambda n, args: reads.get(n) or ended(n, args), cutter
        )
        cutter.replace({})

    def _checkpoints(self, end: Node) -> Buffer:
        cutter = self.cutter
        name = cutter.buffer_names.new(f"{steps.label(end, cutter.names)}_checkpoints")
        dims = (self.segments, *cutter.ordered(end.dims))
        cutter.scratch.append(Buffer(name, end.type.name, dims, when=cutter.when))
        return cutter.scratch[-1]

    def _step(self) -> Node:
        """At the square root of the length, all checkpoints take no more than one segment."""
        if self.step is None:
            cutter, one = self.cutter, build.integer(1)
            length = cutter.count([self.dim])
            largest = max((node.dims for node in self.remaining()), key=len) - {self.dim}
            states = build.apply("maximum", cutter.count(cutter.ordered(largest)), one)
            root = build.convert(build.apply("sqrt", build.convert(length, REAL)), INDEX)
            least = build.apply("floor_divide", build.integer(_LEAST_ELEMENTS), states)
            step = build.apply("minimum", build.apply("maximum", root, least), length)
            self.step = build.size(cutter.buffer_names.new(f"{dim_name(self.dim).lower()}_step"))
            cutter.sizes += [
                Derived(self.step, build.apply("maximum", step, one)),
                Derived(build.size(self.segments), build.ceil_divide(length, self.step)),
            ]
            cutter.order = [self.segments, *cutter.order]
        return self.step


def _rewritten(
    writes: Sequence[Write], rule: Callable[[Node, list[Node]], Node], cutter: Cutter
) -> list[Write]:
    new = rewrite((write.value for write in writes), rule, cutter.names)
    return with_values(writes, [new[write.value] for write in writes])
