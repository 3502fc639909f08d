"""Finds the work that one kernel can finish while it carries states from step to step."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from nuvecgen.codegen.graph import build, cycles
from nuvecgen.codegen.graph.dtypes import REAL
from nuvecgen.codegen.graph.node import BARRIERS, CYCLES, Names, Node, rewrite, walk
from nuvecgen.codegen.schedule.cutter import Cutter
from nuvecgen.codegen.schedule.indexing import push_down_takes
from nuvecgen.codegen.schedule.plan import Frame, Write


@dataclass(frozen=True)
class StepFusion:
    frame: Frame
    leader: Node
    writes: list[Write]
    """The pending writes that it completes."""
    kept: list[Node]
    """The states and reductions that later launches need."""


def updates(node: Node, names: Names) -> list[Node]:
    return push_down_takes(cycles.updates(node, names=names), names)


def label(node: Node, names: Names) -> str:
    """What a state is called."""
    return str(names.get(cycles.updates(node, names=names)[node.value[1]], "state"))


def is_end(node: Node, dim: str) -> bool:
    """Whether it is known only after the last step."""
    return node.op == "final" or (node.op == "reduce" and dim in node.over)


def with_ends(roots: Sequence[Node], sizes: Mapping[Node, Node], names: Names) -> list[Node]:
    """A state at one step is picked up on the way, and so not stored for all steps."""
    finals: dict[Node, Node] = {}
    for node in cycles.leaders(walk(roots)):
        size, reverse = build.size(node.name), node.args[-1]
        last = build.where(reverse, build.integer(0), build.subtract(size, build.integer(1)))
        clamped = build.clamped(build.where(reverse, build.integer(0), build.integer(-1)), size)
        for at in build.substitute([last, clamped], sizes):
            picked = [build.take(own, {node.name: at}) for own in cycles.updates(node)]
            # With no steps, the final state is the initial one.
            has_steps = build.substitute([build.in_range(at, node.name)], sizes)[0]
            filled = map(partial(build.where, has_steps), picked, cycles.initials(node))
            for spellings in (picked, filled):
                finals |= zip(spellings, cycles.family(node, "final"), strict=True)
    carried, new = cycles.carried_dims(roots), dict[Node, Node]()

    def rule(node: Node, args: list[Node]) -> Node:
        new[node] = build.rebuild(node, args)
        if node in finals:
            new[node] = build.rebuild(finals[node], [new[arg] for arg in finals[node].args])
        elif node.op == "take" and node.type == REAL and len(node.over) == 1:
            (dim,), (x, position) = node.over, args
            if dim in carried[node.args[0]] and position.dims <= x.dims - {dim}:
                is_there = build.apply("equal", build.index(dim), position)
                new[node] = build.reduce("sum", build.where(is_there, x, build.ZERO), [dim])
        return new[node]

    rewrite(roots, rule, names)
    return [new[root] for root in roots]


def fuse(leader: Node, cutter: Cutter) -> StepFusion | None:
    """None if no frame holds this cycle's step, or the cycle waits for another launch."""
    pending, dim = cutter.pending, leader.name
    nodes = walk([leader, *(write.value for write in pending)])
    frame = _frame(leader, nodes, cutter)
    if frame is None:
        return None
    rows, shapes = {*frame.rows, dim}, (frame.dims, frozenset(frame.rows))
    ready, ends, fused = set[Node](), set[Node](), set[Node]()

    def fits(node: Node) -> bool:
        if node.op in CYCLES:
            is_alike = (node.name, node.args[-1]) == (dim, leader.args[-1])
            starts_at_once = not any(n.op in BARRIERS for n in walk(cycles.initials(node)))
            return is_alike and starts_at_once and _holds(frame, node, cutter.names)
        if node.op == "reduce" and node.over == (dim,):
            is_own = node.args[0] in fused and node.dims in shapes
            return is_own and (node.name, node.type) == ("sum", REAL)
        return node.op == "reduce" and {*node.over} == {*frame.cols} and node.dims <= rows

    for node in nodes:
        is_late = not ends.isdisjoint(node.args)
        if not ready.issuperset(node.args) or (node.op == "take" and node.args[0].op != "input"):
            continue
        if (is_late and dim in node.dims) or (node.op in BARRIERS and (is_late or not fits(node))):
            continue
        ready.add(node)
        fused.update([node] if node.op in CYCLES or not fused.isdisjoint(node.args) else [])
        ends.update([node] if is_late or is_end(node, dim) else [])
    if leader not in ready:
        return None

    def is_done(write: Write) -> bool:
        dims = frozenset(write.own_dims)
        is_timely = (dim in dims) != (write.value in ends)
        return write.value in fused and is_timely and dims - {dim} in shapes

    def can_keep(node: Node) -> bool:
        return node in fused and node.op in BARRIERS and node.dims - {dim} in shapes

    writes = [*filter(is_done, pending)]
    rest = (write.value for write in pending if write not in writes)
    later = walk(rest, lambda node: () if can_keep(node) else node.args)
    return StepFusion(frame, leader, writes, [*filter(can_keep, later)])


def _step(node: Node, names: Names) -> list[Node]:
    """The nodes of a cycle's step that depend on its states."""
    knots = cycles.opened(node, "in frame")
    pushed = push_down_takes([knot.update for knot in knots], names)
    return cycles.carried_part([replace(k, update=u) for k, u in zip(knots, pushed, strict=True)])


def _frame(leader: Node, nodes: Sequence[Node], cutter: Cutter) -> Frame | None:
    """The columns are what the step reduces, or else what its readers do. Rows never mix."""
    step = _step(leader, cutter.names)
    dims = frozenset[str]().union(*(node.dims for node in step)) - {leader.name}
    readers = (node for node in nodes if leader.dims <= node.dims.union(node.over))
    for own in (step, [node for node in readers if {*node.over} < dims]):
        if sets := [cutter.ordered(node.over) for node in own if node.op == "reduce"]:
            cols = max(sets, key=lambda over: (-len(over), cutter.order.index(over[-1])))
            break
    else:
        cols = ()
    frame = Frame(cutter.ordered(dims.difference(cols)), cols)
    return frame if _holds(frame, leader, cutter.names) else None


def _holds(frame: Frame, node: Node, names: Names) -> bool:
    """Whether a program that has some of the rows needs no others for a step."""
    step, shapes = _step(node, names), (frame.dims, frozenset(frame.rows))
    for own in step:
        is_reduced = own.op == "reduce" and {*own.over} == {*frame.cols}
        is_moved = own.op == "take" and own.args[0] in step
        if is_moved or (own.op in BARRIERS and not is_reduced):
            return False
    return all(own.dims - {node.name} in shapes for own in step)
