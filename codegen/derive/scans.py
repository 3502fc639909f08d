"""Turns recurrences into scans or cycles, once derivation has no more need of their linearity."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import partial

from nuvecgen.codegen.graph import build, combiner, cycles
from nuvecgen.codegen.graph.cycles import Knot
from nuvecgen.codegen.graph.node import Names, Node, rewrite, walk

Shapes = Collection[frozenset[str]]


def reduced_states(forward: Sequence[Node], tensors: Shapes) -> set[frozenset[str]]:
    """The dimensions of each recurrence that outgrows every tensor, and feeds a reduction across
    its states. A scan would store those for every step."""
    found = set()
    for total in (node for node in walk(forward) if node.op == "reduce"):
        for node in walk(total.args, lambda own: () if own.op == "reduce" else own.args):
            is_across = node.dims.issuperset(total.over) and node.name not in total.over
            if (
                node.op == "recurrence"
                and is_across
                and not any(node.dims <= own for own in tensors)
            ):
                found.add(node.dims)
    return found


def without_recurrences(roots: Sequence[Node], names: Names, carried: Shapes = ()) -> list[Node]:
    """Those with the dimensions that are `carried` become cycles."""
    earlier: dict[Node, Node] = {}

    def rule(node: Node, args: list[Node]) -> Node:
        if node.op == "previous":
            in_step = partial(without_recurrences, names=names)
            return cycles.with_new_step(build.rebuild(node, args), in_step, names)
        if node.op == "take" and node.args[0] in earlier and _steps_back(node):
            return earlier[node.args[0]]
        if node.op != "recurrence":
            return build.rebuild(node, args)
        (factor, term, reverse), dim, zero = args, node.name, build.zero_like(node)
        if build.is_const(factor, 1) and node.dims not in carried:
            return combiner.scan(combiner.of_primitive("add", zero), [term], dim, reverse)[0]
        if not build.is_const(factor, 1):
            # No state comes before the first, so its factor is unused, even if it is NaN.
            factor = build.where(build.is_first(dim, reverse), zero, factor)
        if node.dims not in carried:
            return combiner.scan(combiner.affine(node.type), [factor, term], dim, reverse)[1]
        state = cycles.placeholder("0", node.dims, node.type, is_seeded=False)
        update = build.add(build.multiply(factor, state), term)
        names.setdefault(update, names.get(node, "state"))
        knot = Knot(state, update, zero, dim, reverse)
        earlier[node], value = cycles.tied([knot], [state, update], names)
        return value

    new = rewrite(roots, rule, names)
    return [new[root] for root in roots]


def _steps_back(take: Node) -> bool:
    dim, reverse = take.args[0].name, take.args[0].args[2]
    return build.positions(take) == {dim: build.step_back(dim, reverse)}
