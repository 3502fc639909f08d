"""Finds the launches that compute each line of a formula.

A line's value is traced by its name. Scheduling rewrites the graph, so a name may be gone, and the
line then goes with the lines that use it.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence

from nuvecgen.codegen.graph.node import walk
from nuvecgen.codegen.review.mathml import Equation
from nuvecgen.codegen.schedule.plan import Plan, Stage


def launches_of(lines: Sequence[Equation], plan: Plan, usual: Collection[int]) -> list[list[int]]:
    """Positions in `plan.stages`. Where a line has some in `usual`, it gets only those."""
    stages = dict(enumerate(plan.stages))
    written = {at: {write.buffer.name for write in stage.writes} for at, stage in stages.items()}
    computed = {at: _computed(plan, stage) for at, stage in stages.items()}
    reads = {at: _reads(stage) for at, stage in stages.items()}
    partial = {at: _partial_results(stage) for at, stage in stages.items()}
    shares = set().union(*partial.values())
    joins = {at for at in stages if reads[at] and reads[at] <= shares}

    found: list[set[int]] = []
    for line in lines:
        writers = {at for at in stages if written[at] & line.assigned}
        own = writers or {at for at in stages if computed[at] & line.assigned}
        behind = set().union(*(reads[at] for at in own & joins))
        whole = own | {at for at in stages if partial[at] & behind}
        found.append(whole if own.isdisjoint(usual) else whole.intersection(usual))

    traced = {index for index, own in enumerate(found) if own}
    for index in (own for own in reversed(range(len(lines))) if own not in traced):
        users = (found[at] for at, user in enumerate(lines) if user.used & lines[index].assigned)
        theirs = set[int]().union(*users)
        theirs = theirs - joins or theirs
        found[index] = theirs.intersection(usual) or theirs
    return list(map(sorted, found))


def _reads(stage: Stage) -> set[str]:
    nodes = walk(node for write in stage.writes for node in write.nodes)
    return {node.name for node in nodes if node.op == "input"}


def _computed(plan: Plan, stage: Stage) -> set[str]:
    nodes = walk(node for write in stage.writes for node in write.nodes)
    return {plan.names[node] for node in nodes if node in plan.names and node.op != "input"}


def _partial_results(stage: Stage) -> set[str]:
    """The scratch buffers that a later launch only adds up, joins or rounds."""
    return {
        write.buffer.name
        for write in stage.writes
        if not write.buffer.like and (stage.pieces or write.kind != "store" or write.is_added)
    }
