"""A running value, while its loop is being built."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.node import Node
from nuvecgen.codegen.kernel.axes import COL, ROW
from nuvecgen.codegen.kernel.tree import Block, Start, Update, under

PER_ROW, PER_ELEMENT = (ROW,), (ROW, COL)


@dataclass(frozen=True)
class Accumulator:
    state: Node
    initial: Node
    update: Node
    """May read its own state, and those of the accumulators listed after it."""
    when: Node = build.TRUE
    shape: tuple[str, ...] = PER_ELEMENT


def starts(accumulators: Sequence[Accumulator]) -> Block:
    return tuple(Start(own.state, own.initial, own.shape) for own in accumulators)


def updates(accumulators: Sequence[Accumulator]) -> Block:
    return tuple(s for own in accumulators for s in under(own.when, Update(own.state, own.update)))
