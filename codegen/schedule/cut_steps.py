"""Takes one cycle out of a graph: in a kernel that takes all its steps, or a step at a time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from nuvecgen.codegen.graph import build, cycles
from nuvecgen.codegen.graph.function import Derived
from nuvecgen.codegen.graph.node import BARRIERS, Names, Node, rewrite, walk
from nuvecgen.codegen.graph.program import Buffer, innermost
from nuvecgen.codegen.host.tile_sizes import RESIDENT_COLUMNS
from nuvecgen.codegen.schedule import steps
from nuvecgen.codegen.schedule.cutter import Cutter, read
from nuvecgen.codegen.schedule.indexing import push_down_takes
from nuvecgen.codegen.schedule.phases import add_phases
from nuvecgen.codegen.schedule.plan import Stage, Steps, Write
from nuvecgen.codegen.schedule.products import with_plain_products
from nuvecgen.codegen.schedule.regions import store_all
from nuvecgen.codegen.schedule.slicing import slicing_for


def cut_steps(cutter: Cutter, cut: Callable[[Cutter], None]) -> None:
    """Within a segment, whose states may be stored."""
    leader = cycles.leaders(walk(write.value for write in cutter.pending))[0]
    operands = walk(leader.args, lambda node: () if node.op in BARRIERS else node.args)
    if fusion := steps.fuse(leader, cutter):
        cut_together(cutter, fusion)
    elif barriers := [node for node in operands if node.op in BARRIERS]:
        store_all(cutter, barriers, cut)
    else:
        _cut_in_turn(cutter, leader, cut)


def cut_together(cutter: Cutter, fusion: steps.StepFusion) -> None:
    """Adds the launch that holds its states in registers, and one for rows too wide for that."""
    frame, dim = fusion.frame, fusion.leader.name
    for node in (node for node in fusion.kept if node.op in ("previous", "final")):
        cutter.names[node] = f"{node.op}_{steps.label(node, cutter.names)}"
    stores = [
        Write(cutter.buffer(node, _step_first(cutter, node, dim)), node) for node in fusion.kept
    ]
    cutter.pending = [write for write in cutter.pending if write not in fusion.writes]
    cutter.replace({store.value: read(store.buffer, store.value) for store in stores})
    writes, own = (*fusion.writes, *stores), Steps(dim, fusion.leader.args[-1])
    fits = build.apply("less_equal", cutter.count(frame.cols), build.integer(RESIDENT_COLUMNS))
    cutter.add(Stage("row", "steps", frame, writes, fits, steps=own))
    if fits is build.TRUE:
        return

    nodes, is_wide = walk(write.value for write in writes), build.negation(fits)
    ends = [end for node in cycles.leaders(nodes) for end in cycles.family(node, "final")]
    ends += [node for node in nodes if node.op == "reduce" and steps.is_end(node, dim)]
    sides = cutter.buffer_names.new("sides")
    cutter.sizes.append(Derived(build.size(sides), build.integer(2)))
    spares = []
    for end in ends:
        name = cutter.names[end] if end.op == "reduce" else steps.label(end, cutter.names)
        dims = (sides, *frame.rows, *frame.cols)
        spare = Buffer(cutter.buffer_names.new(f"{name}_spare"), end.type.name, dims, when=is_wide)
        spares.append(spare if end.dims == frame.dims else None)
    cutter.scratch += filter(None, spares)
    wide = replace(own, spares=tuple(spare.name if spare else None for spare in spares))
    cutter.add(Stage("loop", "wide_steps", frame, writes, is_wide, steps=wide))


def _step_first(cutter: Cutter, node: Node, dim: str) -> tuple[str, ...]:
    """What one step stores then lies together."""
    return tuple(sorted(cutter.ordered(node.dims), key=dim.__ne__))


def _cut_in_turn(cutter: Cutter, leader: Node, cut: Callable[[Cutter], None]) -> None:
    """A step mixes positions that no one tile holds. If it is large, the host launches each."""
    dim, reverse, names = leader.name, leader.args[-1], cutter.names
    segment, states = innermost(cutter.chunks, dim), cycles.family(leader)
    assert segment is not None
    buffers = []
    for state in states:
        names[state] = steps.label(state, names)
        dims = _step_first(cutter, state, dim)
        buffers.append(cutter.buffer(state, dims, "_steps", when=build.TRUE))
    after = [*map(read, buffers, states)]

    end = build.subtract(build.add(segment.start, segment.length), build.integer(1))
    first, last = build.where(reverse, end, segment.start), build.where(reverse, segment.start, end)
    is_first = build.apply("equal", build.index(dim), first)
    before = [
        build.where(is_first, initial, build.take(own, {dim: build.step_back(dim, reverse)}))
        for own, initial in zip(after, cycles.initials(leader), strict=True)
    ]
    updates = cycles.updates(leader, before, names)
    plain = [*map(Write, buffers, push_down_takes(updates, names))]
    is_small = add_phases(cutter, plain, Steps(dim, reverse))
    if is_small is not build.TRUE:
        # A loop with nothing to launch takes one turn.
        one_step = cutter.new_chunks(
            dim, build.where(is_small, segment.step, build.integer(1)), reverse
        )
        large = replace(cutter, when=build.all_of([cutter.when, build.negation(is_small)]))
        cut(large.within(one_step, [*map(Write, buffers, _with_products(updates, names))]))

    finals = (build.take(own, {dim: last}) for own in after)
    known = _with_products(cycles.updates(leader), names)
    nodes = (*known, *states, *cycles.family(leader, "final"))
    cutter.replace(dict(zip(nodes, (*after, *before, *finals), strict=True)))


def _with_products(updates: Sequence[Node], names: Names) -> list[Node]:
    """A step gets what the rest of its graph has had."""
    tiled = with_plain_products(updates, names)
    sliced = rewrite(tiled, slicing_for(tiled), names)
    return push_down_takes([sliced[update] for update in tiled], names)
