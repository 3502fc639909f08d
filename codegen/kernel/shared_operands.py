"""Reads a tile once, where one product masks positions of it that no product makes use of."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import permutations

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.node import walk
from nuvecgen.codegen.kernel.edges import Edge, edge_of, is_implied
from nuvecgen.codegen.kernel.tile_views import TileViews
from nuvecgen.codegen.kernel.tree import Block, reads, rewritten


def with_shared_operands(body: Block, needed: Sequence[Edge], views: TileViews) -> Block:
    """No term counts unless it meets the `needed` orderings."""
    loads = [node for node in walk(reads(body)) if node.op == "load" and node.value]
    replacements = {}
    for plain, masked in permutations(loads, 2):
        own, more = ({*build.terms("and", load.args[1])} for load in (plain, masked))
        if (plain.name, plain.args[0]) != (masked.name, masked.args[0]) or not own < more:
            continue
        gated = (
            term.args[1::-1]
            if term.op == "where" and term.args[2] is build.TRUE
            else (term, build.TRUE)
            for term in more - own
        )
        edges = (edge_of(test, when) for test, when in gated)
        if all(edge and is_implied(edge, needed, views.plan, views.stage) for edge in edges):
            replacements[plain] = masked
    return rewritten(
        body, lambda node, args: replacements.get(node) or build.rebuild(node, args), views.names
    )
