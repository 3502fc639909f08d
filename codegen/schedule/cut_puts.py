"""Spares the launches around a `put`: the copy of what it replaces, and a pass for its updates."""

from __future__ import annotations

from dataclasses import replace

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.node import BARRIERS, Node, walk
from nuvecgen.codegen.graph.program import Buffer
from nuvecgen.codegen.schedule.cut_rows import cut_fused
from nuvecgen.codegen.schedule.cutter import Cutter
from nuvecgen.codegen.schedule.fusion import best_fusion
from nuvecgen.codegen.schedule.plan import Frame, Stage, Write


def add_copy(cutter: Cutter, buffer: Buffer, node: Node) -> None:
    """Starts a scatter's buffer from its base, unless the updates set every element."""
    base = node.args[0] if node.op == "put" else build.zero_like(node)
    covers = _covers(cutter, node) if node.name == "set" else build.FALSE
    frame = Frame(buffer.dims[:-1], buffer.dims[-1:])
    cutter.add(Stage("pointwise", "copy", frame, (Write(buffer, base),), build.negation(covers)))


def _covers(cutter: Cutter, put: Node) -> Node:
    """The static condition that each position is the index of another dimension, just as long."""
    unused = [*put.over]

    def holds(dim: str, position: Node) -> Node:
        if position.op == "where" and position.args[0].is_static:
            condition, chosen, other = position.args
            sides = ((condition, chosen), (build.negation(condition), other))
            return build.any_of([build.all_of([when, holds(dim, own)]) for when, own in sides])
        if position.op != "index" or position.name not in unused:
            return build.FALSE
        unused.remove(position.name)
        if position.name == dim:
            return build.TRUE
        return build.apply("equal", cutter.count([dim]), cutter.count([position.name]))

    each = build.all_of([holds(dim, at) for dim, at in build.positions(put).items()])
    return build.FALSE if unused else each


def cut_with_rows(cutter: Cutter) -> bool:
    """Whether it finished the graph, in a kernel that reduces rows and puts them in a result."""
    puts = [w for w in cutter.pending if (w.value.op, w.value.name) == ("put", "set")]
    if len(puts) != 1 or cutter.chunks:
        return False
    (whole,), node = puts, puts[0].value
    (base, updates), at = node.args[:2], build.positions(node)
    is_ready = not any(own.op in BARRIERS for own in walk([base, *at.values()]))
    if whole.at or {*whole.own_dims} != node.dims or not is_ready:
        return False
    placed = replace(whole, value=updates, kind="set", at=at, over=cutter.ordered(node.over))
    pending = [placed if write is whole else write for write in cutter.pending]
    if any(n.op in BARRIERS and n.op != "reduce" for n in walk(w.value for w in pending)):
        return False
    fusion = best_fusion(pending, cutter.order)
    if fusion.writes != pending or fusion.partials or {*placed.own_dims} != fusion.frame.dims:
        return False
    if not fusion.reductions:
        return False
    add_copy(cutter, whole.buffer, node)
    cutter.pending = pending
    cut_fused(cutter, fusion)
    return True
