"""Moves slices of a product onto its operands, so that work that joins them is an epilogue.

`silu(both[0]) * both[1]` then reads two products of one kernel, and `both` is never stored.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import combinations

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.margins import weights_of
from nuvecgen.codegen.graph.node import Node, walk
from nuvecgen.codegen.graph.program import Program, roots_of
from nuvecgen.codegen.schedule.agreement import nearest_barriers
from nuvecgen.codegen.schedule.indexing import at_positions
from nuvecgen.codegen.schedule.products import inner_products, is_inner


def with_sliced_products(programs: Sequence[Program]) -> list[Program]:
    """The forward program, which comes first, decides for all."""
    rule = slicing_for(roots_of(programs[0]))
    return [program.rewritten(rule) for program in programs]


def slicing_for(roots: Sequence[Node]) -> Callable[[Node, list[Node]], Node]:
    """A rule for `rewrite`."""
    takes = defaultdict(list)
    for node in walk(roots):
        for product in _sliced(node):
            takes[product].append(node)

    def repeats_nothing(product: Node, own: Sequence[Node]) -> bool:
        is_used_whole = product in walk(roots, lambda node: () if node in own else node.args)
        return not is_used_whole and all(_are_apart(*pair) for pair in combinations(own, 2))

    chosen = (take for item in takes.items() if repeats_nothing(*item) for take in item[1])
    slices = {(take.over, take.args[1]) for take in chosen}

    def rule(node: Node, args: list[Node]) -> Node:
        node = build.rebuild(node, args)
        if slices and (products := _sliced(node)) and (node.over, node.args[1]) in slices:
            return at_positions(node.args[0], build.positions(node), through=products)
        return node

    return rule


def _sliced(take: Node) -> list[Node]:
    """The products of which it takes evenly spaced rows or columns."""
    if take.op != "take" or len(take.over) > 1:
        return []
    (dim,), position = take.over, take.args[1]
    terms = [term for term in weights_of(build.unclamped(position)) if term.dims]
    if len(terms) > 1 or any(term.op != "index" for term in terms):
        return []
    return [
        node
        for node in nearest_barriers(take.args[0])
        if node.op == "product"
        and not (is_inner(node) or inner_products(*node.args))
        and sum(dim in arg.dims for arg in node.args) == 1
        and dim in node.dims
        and position.dims.isdisjoint({*node.dims, *node.over} - {dim})
    ]


def _are_apart(first: Node, second: Node) -> bool:
    """Whether two slices interleave, or lie one after the other."""
    own, other = (weights_of(build.unclamped(take.args[1])) for take in (first, second))
    other.subtract(own)
    gaps = [(term, abs(weight)) for term, weight in other.items() if weight]
    if first.over != second.over or len(gaps) != 1:
        return False
    ((term, gap),), index = gaps, next((term for term in own if term.dims), None)
    if term.op == "const":
        return index is None or gap < abs(own[index])
    return index is not None and term is build.size(index.name) and gap >= abs(own[index])
