"""The transpose of a linear graph with cycles: each becomes one that runs the other way."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from nuvecgen.codegen.graph import build, cycles
from nuvecgen.codegen.graph.cycles import Knot
from nuvecgen.codegen.graph.function import Linear
from nuvecgen.codegen.graph.node import Names, Node

Transpose = Callable[[Linear, Sequence[Node | None]], Linear]


def transposed(
    linear: Linear, seeds: Sequence[Node | None], names: Names, transpose: Transpose
) -> Linear:
    """Cut open, a state is one more seed and its update one more result. The cotangent of an update
    is that of its state one step later, and the initial value gets the first step's."""
    live = [result for result in linear.results if result]
    roots, knots = cycles.untied(live, names)
    if not knots:
        return transpose(linear, seeds)
    results = (result and roots[live.index(result)] for result in linear.results)
    later, firsts = (
        [
            cycles.placeholder(f"{role} {at}", knot.state.dims, knot.state.type, is_seeded=True)
            for at, knot in enumerate(knots)
        ]
        for role in ("later", "first")
    )
    opened = replace(
        linear,
        seeds=(*linear.seeds, *(knot.state for knot in knots)),
        results=(*results, *(knot.update for knot in knots), *(knot.initial for knot in knots)),
    )
    found, count = transpose(opened, [*seeds, *later, *firsts]), len(linear.seeds)
    totals = [
        total or build.zero_like(knot.state)
        for total, knot in zip(found.results[count:], knots, strict=True)
    ]
    gradients = [result for result in found.results[:count] if result]
    values = [*totals, *gradients]
    # An initial value may come from an earlier cycle, whose total then holds this one's.
    for at, knot in enumerate(knots):
        is_first = build.is_first(knot.dim, knot.reverse)
        first = build.where(is_first, values[at], build.zero_like(knot.state))
        values = cycles.substituted(values, {firsts[at]: first}, names)
    backward = [
        Knot(state, total, build.zero_like(state), knot.dim, build.negation(knot.reverse))
        for state, total, knot in zip(later, values, knots, strict=False)
    ]
    done = dict(zip(gradients, cycles.tied(backward, values[len(knots) :], names), strict=True))
    pulled = (result and done[result] for result in found.results[:count])
    seeded = tuple(own if own and own.is_seeded else None for own in pulled)
    return Linear(tuple(seeds), seeded, found.dims[:count])
