"""Spares the launches and the scratch that serve only gradients which a call does not ask for.

The condition of a value that has two uses keeps only what they share. So without this pass, one
that serves either of two gradients would also be made for a third.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.node import Node, walk
from nuvecgen.codegen.graph.program import Buffer
from nuvecgen.codegen.schedule.plan import Plan, Stage

Wanted = frozenset[str]
"""The results of which at least one is asked for."""


def without_unwanted_work(plan: Plan) -> Plan:
    every = frozenset(buffer.name for buffer in plan.outputs)
    if len(every) < 2 or not all(buffer.is_optional and buffer.like for buffer in plan.outputs):
        return plan

    def implied(condition: Node) -> Wanted:
        if condition.op == "given" and condition.name in every:
            return frozenset([condition.name])
        if condition.op == "given" and (own := plan.buffers.get(condition.name)) in plan.scratch:
            return implied(own.when)
        if condition.op == "or":
            return _union(map(implied, condition.args))
        return min(map(implied, condition.args), key=len) if condition.op == "and" else every

    def narrowed(condition: Node, wanted: Wanted) -> Node:
        if not wanted or wanted >= implied(condition):
            return condition
        asked = (build.given(own.name) for own in plan.outputs if own.name in wanted)
        return build.all_of([condition, build.any_of(asked)])

    # Within a loop over chunks, a launch may serve one that comes before it.
    reads, served = [*map(_reads, plan.stages)], [Wanted()] * len(plan.stages)
    while True:
        before = [*served]
        for at, stage in reversed([*enumerate(plan.stages)]):
            written = _written(stage)
            readers = (own for own, names in zip(served, reads, strict=True) if names & written)
            served[at] = min(implied(stage.when), _union([written & every, *readers]), key=len)
            served[at] |= before[at]
        if served == before:
            break

    # A launch that is left to run finds all of its buffers.
    stages = [
        replace(s, when=narrowed(s.when, own)) for s, own in zip(plan.stages, served, strict=True)
    ]
    buffers = {}
    for buffer in plan.scratch:
        users = (
            s for s, own in zip(stages, reads, strict=True) if buffer.name in own | _written(s)
        )
        wanted = _union(implied(stage.when) for stage in users)
        buffers[buffer] = replace(buffer, when=narrowed(buffer.when, wanted))
    stages = [with_buffers(stage, buffers) for stage in stages]
    return replace(plan, stages=tuple(stages), scratch=tuple(buffers.values()))


def _union(sets: Iterable[Wanted]) -> Wanted:
    return Wanted().union(*sets)


def _held(stage: Stage) -> set[str]:
    """The buffers that it both reads and writes, with no node or write to show for it."""
    swapped = (
        own.name for pair in (stage.doubling.swapped if stage.doubling else ()) for own in pair
    )
    return {*swapped, *filter(None, stage.steps.spares if stage.steps else ())}


def _written(stage: Stage) -> Wanted:
    return frozenset(write.buffer.name for write in stage.writes) | _held(stage)


def _reads(stage: Stage) -> Wanted:
    roots = (
        *(node for write in stage.writes for node in write.nodes),
        *stage.piece_totals.values(),
    )
    return frozenset(node.name for node in walk(roots) if node.op == "input") | _held(stage)


def with_buffers(stage: Stage, buffers: dict[Buffer, Buffer]) -> Stage:
    """A write keeps its condition: the buffer exists as before whenever this launch runs."""
    writes = tuple(
        write
        if buffers.get(write.buffer, write.buffer) == write.buffer
        else replace(write, buffer=buffers[write.buffer], needed=write.when)
        for write in stage.writes
    )
    doubling = stage.doubling and replace(
        stage.doubling,
        swapped=tuple((buffers.get(a, a), buffers.get(b, b)) for a, b in stage.doubling.swapped),
    )
    return replace(stage, writes=writes, doubling=doubling)
