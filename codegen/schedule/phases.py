"""Keeps a step that mixes positions within one launch, as a small cell or a dynamic program does.

A program owns one sequence. It takes the step in phases, each a tile of rows at a time, and its
threads meet between them. What one phase hands to the next stays in that processor's cache.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.node import BARRIERS, Node, rewrite, walk
from nuvecgen.codegen.host.tile_sizes import RESIDENT_COLUMNS
from nuvecgen.codegen.schedule.cutter import Cutter, read, with_values
from nuvecgen.codegen.schedule.fusion import best_fusion
from nuvecgen.codegen.schedule.plan import Frame, Stage, Steps, Write

# Past this many terms in a phase, a launch for each step is quicker: it has the whole chip.
_MOST_TERMS = 2**16
_MOST_BUFFERS = 24


def add_phases(cutter: Cutter, states: Sequence[Write], steps: Steps) -> Node:
    """Adds that launch if there can be one. Returns the sizes at which a call runs it."""
    values = rewrite((write.value for write in states), _scatter_as_sum, cutter.names)
    states = with_values(states, [values[write.value] for write in states])
    nodes = walk(write.value for write in states)
    reductions = [node for node in nodes if node.op in BARRIERS]
    read_buffers = {node.name for node in nodes if node.op == "input"}
    has_room = len(read_buffers) + len(reductions) <= _MOST_BUFFERS
    if not has_room or any(node.op != "reduce" for node in reductions):
        return build.FALSE
    batch = _unmixed(states, nodes) - {steps.dim}
    fixed = {*batch, steps.dim}
    shapes = [(node.dims.union(node.over), node.over) for node in reductions]
    shapes += [(frozenset(write.own_dims), write.own_dims) for write in states]
    limits = ((_MOST_TERMS, 0), (RESIDENT_COLUMNS, 1))
    fits = build.all_of(
        build.apply(
            "less_equal",
            cutter.count(cutter.ordered(frozenset(shape[at]) - fixed)),
            build.integer(most),
        )
        for shape in shapes
        for most, at in limits
    )

    own = replace(cutter, pending=[*states], when=build.all_of([cutter.when, fits]))
    own.replace({})
    frames: list[Frame] = []
    writes: list[Write] = []
    while own.pending:
        frame, done = _next_phase(own, fixed)
        writes += (replace(write, phase=len(frames)) for write in done)
        frames.append(frame)
    steps = replace(steps, batch=cutter.ordered(batch), phases=tuple(frames))
    own.add(Stage("row", "phases", frames[0], tuple(writes), steps=steps))
    return fits


def _scatter_as_sum(node: Node, args: list[Node]) -> Node:
    """At these sizes each place may as well look at every update."""
    node = build.rebuild(node, args)
    if node.op != "scatter" or not {*node.into}.isdisjoint(node.over):
        return node
    at = build.positions(node).items()
    is_here = build.all_of(build.apply("equal", build.index(dim), own) for dim, own in at)
    return build.reduce("sum", build.where(is_here, args[0], build.zero_like(node)), node.over)


def _unmixed(states: Sequence[Write], nodes: Sequence[Node]) -> frozenset[str]:
    """The dimensions along which no position needs another's results."""
    carried = {write.buffer.name for write in states}
    dims = frozenset.intersection(*(frozenset(write.own_dims) for write in states))
    for node in nodes:
        source = node.args[0] if node.op == "take" else node
        if source.op == "reduce" or (source.op == "input" and source.name in carried):
            dims = dims.intersection(source.dims).difference(node.over)
    return dims


def _next_phase(cutter: Cutter, fixed: set[str]) -> tuple[Frame, list[Write]]:
    fusion = best_fusion(cutter.pending, cutter.order)
    cutter.pending = [write for write in cutter.pending if write not in fusion.writes]
    values = (write.value for write in cutter.pending)
    later = walk(values, lambda node: () if node in fusion.reductions else node.args)
    stores = [cutter.keep(node) for node in later if node in fusion.reductions]
    cutter.replace({store.value: read(store.buffer, store.value) for store in stores})
    writes, dims = [*fusion.writes, *stores], cutter.ordered(fusion.frame.dims - fixed)
    reduces = any(node.op == "reduce" for node in walk(write.value for write in writes))
    cols = fusion.frame.cols if reduces else dims[-1:]
    return Frame(tuple(dim for dim in dims if dim not in cols), cols), writes
