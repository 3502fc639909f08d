"""Lets a large scratch buffer take the memory of one that no later launch touches."""

from __future__ import annotations

from nuvecgen.codegen.graph.node import walk
from nuvecgen.codegen.graph.program import Buffer
from nuvecgen.codegen.schedule.plan import Plan


def donors(plan: Plan) -> dict[Buffer, Buffer]:
    """For each buffer that has one. A host takes its memory if that exists and is large enough."""
    lives = _lives(plan)
    rank = max((len(buffer.dims) for buffer in plan.inputs if buffer.like), default=0)
    swapped = {b for s in plan.stages if s.doubling for pair in s.doubling.swapped for b in pair}
    large = [
        own
        for own in plan.scratch
        if len(own.dims) >= max(rank, 2) and own.name in lives and own not in swapped
    ]
    found: dict[Buffer, Buffer] = {}
    for at, buffer in enumerate(large):
        free = [
            own
            for own in large[:at]
            if (own.dtype, own.multiplies) == (buffer.dtype, buffer.multiplies)
            and len(own.dims) == len(buffer.dims)
            and lives[own.name][1] < lives[buffer.name][0]
            and own not in found.values()
        ]
        if free and not buffer.is_zeroed:
            found[buffer] = max(free, key=lambda own: len({*own.dims} & {*buffer.dims}))
    return found


def _lives(plan: Plan) -> dict[str, tuple[int, int]]:
    """The first and the last launch that touch each. A loop of the host's counts as one launch."""
    lives: dict[str, tuple[int, int]] = {}
    for at, stage in enumerate(plan.stages):
        loop = [n for n, own in enumerate(plan.stages) if own.chunks[:1] == stage.chunks[:1]]
        first, last = (loop[0], loop[-1]) if stage.chunks else (at, at)
        roots = [*(n for write in stage.writes for n in write.nodes), *stage.piece_totals.values()]
        names = {node.name for node in walk(roots) if node.op == "input"}
        for name in names | {write.buffer.name for write in stage.writes}:
            lives[name] = lives.get(name, (first,))[0], last
    return lives
