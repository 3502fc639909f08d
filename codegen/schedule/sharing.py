"""Lets a value that is saved for the VJP, or kept for two later launches, have one buffer."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.node import Node, rewrite
from nuvecgen.codegen.graph.program import Buffer
from nuvecgen.codegen.schedule.plan import Plan, Stage, Write


def with_shared_buffers(plan: Plan) -> Plan:
    for spare in reversed(plan.scratch):
        spare = plan.buffers[spare.name]
        others = (b for b in (*plan.outputs, *plan.scratch) if not b.like and b is not spare)
        if kept := next((other for other in others if _can_serve(other, spare, plan.stages)), None):
            plan = _merged(plan, spare, kept)
    return plan


def _contents(buffer: Buffer, stages: Sequence[Stage]) -> set[tuple[object, ...]]:
    return {
        (at, write.value, write.kind, write.is_added, write.only, *write.at.items())
        for at, stage in enumerate(stages)
        for write in stage.writes
        if write.buffer == buffer
    }


def _can_serve(kept: Buffer, spare: Buffer, stages: Sequence[Stage]) -> bool:
    if replace(spare, name=kept.name, when=kept.when, is_optional=kept.is_optional) != kept:
        return False
    needed, held = _contents(spare, stages), _contents(kept, stages)
    often, seldom = ({*build.terms("and", buffer.when)} for buffer in (kept, spare))
    swapped = (b for s in stages if s.doubling for pair in s.doubling.swapped for b in pair)
    if not needed or spare in swapped:
        return False
    # A saved value is then stored in every call, so every call must need it anyway.
    return (
        (needed, seldom) == (held, often)
        if kept.is_optional
        else needed <= held and often <= seldom
    )


def _merged(plan: Plan, spare: Buffer, kept: Buffer) -> Plan:
    always = replace(kept, is_optional=False)

    def rule(node: Node, args: list[Node]) -> Node:
        if node.op == "given" and node.name in (spare.name, kept.name):
            return build.given(kept.name) if always.may_be_absent else build.TRUE
        if (node.op, node.name) == ("input", spare.name):
            return build.tensor(kept.name, node.dims, node.type)
        return build.rebuild(node, args)

    def renamed(node: Node) -> Node:
        return rewrite([node], rule, plan.names)[node]

    def buffer(own: Buffer) -> Buffer:
        return always if own == kept else replace(own, when=renamed(own.when))

    def write(own: Write) -> Write:
        at = {dim: renamed(position) for dim, position in own.at.items()}
        value, only, needed = (
            renamed(own.value),
            renamed(own.only),
            own.needed and renamed(own.needed),
        )
        return replace(own, buffer=buffer(own.buffer), value=value, at=at, only=only, needed=needed)

    def stage(own: Stage) -> Stage:
        writes = tuple(write(w) for w in own.writes if w.buffer != spare)
        totals = {renamed(value): renamed(read) for value, read in own.piece_totals.items()}
        doubling = own.doubling and replace(
            own.doubling, swapped=tuple((buffer(a), buffer(b)) for a, b in own.doubling.swapped)
        )
        return replace(
            own, writes=writes, when=renamed(own.when), piece_totals=totals, doubling=doubling
        )

    return replace(
        plan,
        outputs=tuple(map(buffer, plan.outputs)),
        scratch=tuple(buffer(own) for own in plan.scratch if own != spare),
        stages=tuple(map(stage, plan.stages)),
    )
