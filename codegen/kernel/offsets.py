"""Writes an offset along several strided axes as one step, where sums would take several lines."""

from __future__ import annotations

from dataclasses import replace

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.dtypes import INDEX
from nuvecgen.codegen.graph.node import Node, make
from nuvecgen.codegen.kernel.function import Kernel
from nuvecgen.codegen.kernel.tree import rewritten

_FEWEST_AXES = 3


def join_offsets(kernel: Kernel) -> Kernel:
    def rule(node: Node, args: list[Node]) -> Node:
        if node.op == "load" and not kernel.is_bulk(node.name, node.args[0]):
            args[0] = _joined(args[0], node.name, len(kernel.plan.buffers[node.name].dims))
        return build.rebuild(node, args)

    names = dict(kernel.names)
    return replace(kernel, body=rewritten(kernel.body, rule, names), names=names)


def _joined(offset: Node, buffer: str, rank: int) -> Node:
    """`strided` has a position for each of the buffer's axes."""
    terms, rest = [], offset
    while rest.op == "add":
        rest, last = rest.args
        terms.append(last)
    positions = {}
    for term in (*terms, rest):
        if term.op != "multiply" or (term.args[1].op, term.args[1].name) != ("stride", buffer):
            return offset
        positions[term.args[1].value] = term.args[0]
    if rank < _FEWEST_AXES or len(positions) != rank:
        return offset
    return make("strided", [positions[axis] for axis in range(rank)], INDEX, name=buffer)
