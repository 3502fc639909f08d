"""Prints the launchers of the phases that run on shards of the classes, and declares them."""

from __future__ import annotations

from collections.abc import Iterator

from nuvecgen.codegen.emit.description import Compiled
from nuvecgen.codegen.emit.host_python import literal, tuple_of
from nuvecgen.codegen.host.modes import Operands
from nuvecgen.codegen.schedule.plan import Plan, Plans
from nuvecgen.codegen.schedule.shards import Phase, Sharded


def phases(compiled: Compiled, plans: Plans) -> Iterator[tuple[str, Plan, Operands]]:
    """Each one's tag, plan and operands: the inputs, any seeds, and the shares joined so far."""
    sharded, signature = compiled.sharded_of(plans), compiled.signature
    inputs, outputs = ([t.name for t in side] for side in (signature.inputs, signature.outputs))
    joined: list[str] = []
    for number, phase in enumerate((*sharded.forward, *sharded.vjp) if sharded else (), 1):
        is_vjp = phase.plan.mode == "vjp"
        seeds = [f"grad_{name}" for name in outputs if is_vjp]
        shares = [share.result.buffer.name for share in phase.shares]
        results = shares or ([f"grad_{name}" for name in inputs] if is_vjp else outputs)
        operands = Operands((*inputs, *seeds, *joined), (), (*results,), "")
        yield _tag(compiled.suffix(plans), number), phase.plan, operands
        joined += shares


def declared(sharded: Sharded, suffix: str) -> str:
    every = [*enumerate((*sharded.forward, *sharded.vjp), 1)]
    texts = [_phase(phase, _tag(suffix, number)) for number, phase in every]
    count, shares = len(sharded.forward), [share for _, own in every for share in own.shares]
    facts = {
        "peaks": {s.result.buffer.name: s.peak.result.buffer.name for s in shares if s.peak},
        "partial": sharded.partial,
        "is_indexed": sharded.is_indexed,
    }
    arguments = [literal(sharded.dim), tuple_of(texts[:count]), tuple_of(texts[count:])]
    arguments += [f"{name}={literal(value)}" for name, value in facts.items() if value]
    return f"_Sharded({', '.join(arguments)})"


def _tag(suffix: str, number: int) -> str:
    return f"{suffix}_shard{number}"


def _phase(phase: Phase, tag: str) -> str:
    buffers = ((share.join, share.result.buffer) for share in phase.shares)
    shares = {buffer.name: (join, buffer.dtype, *buffer.dims) for join, buffer in buffers}
    return tuple_of([f"{tag}_{phase.plan.mode}", literal(shares)])
