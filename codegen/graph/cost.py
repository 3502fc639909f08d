"""How much arithmetic a graph takes, counted on the graph and so the same for every target."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from nuvecgen.codegen.graph.node import Node, walk

# These fold into a neighbouring instruction, or are addressing.
_FREE = ("negative", "convert", "flag", "take", "stack", "complex", "real", "imag", "conjugate")
_MOVES = ("placed", "picked")


@dataclass(frozen=True)
class Cost:
    operations: int
    """Those done for every element. A function counts as one, and so does a step of a sum."""
    phases: int
    """The longest chain of reductions in which each waits for the one before."""


def is_operation(node: Node) -> bool:
    is_settled = node.is_static or (node.op == "where" and node.args[0].is_static)
    return bool(node.args) and node.op not in (*_FREE, *_MOVES) and not is_settled


def extent(node: Node) -> frozenset[str]:
    """The dimensions over which the work of a node is repeated."""
    return node.dims.union(node.over) if node.op in ("reduce", "scatter") else node.dims


def cost_of(
    roots: Iterable[Node], saved: Collection[Node] = (), small: Collection[str] = ()
) -> Cost:
    """`saved` values cost nothing, and the positions of `small` dimensions count as one element."""
    nodes = walk(roots, lambda node: () if node in saved else node.args)
    work = [node for node in nodes if node not in saved and is_operation(node)]
    ranks = [len(extent(node).difference(small)) for node in work if not node.is_host]
    depth: dict[Node, int] = dict.fromkeys(saved, 0)
    for node in nodes:
        if node not in saved:
            depth[node] = max((depth[arg] for arg in node.args), default=0) + (node.op == "reduce")
    return Cost(ranks.count(max(ranks, default=0)), max(depth.values(), default=0))
