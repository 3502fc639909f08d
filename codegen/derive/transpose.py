"""The transpose of a linear graph: one reverse walk that accumulates and un-broadcasts.

It is the transpose under the inner product Re(conj(a) * b), which is PyTorch's convention.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from nuvecgen.codegen.derive.cycles import transposed
from nuvecgen.codegen.graph import build, placing
from nuvecgen.codegen.graph.dtypes import COMPLEX
from nuvecgen.codegen.graph.function import Linear
from nuvecgen.codegen.graph.linearity import seeded_part
from nuvecgen.codegen.graph.node import Names, Node


@dataclass(frozen=True)
class _Share:
    """Part of a cotangent. An `if` is differentiated as a branch: its other side gets no zeros."""

    value: Node
    when: tuple[Node, ...] = ()
    """The static conditions under which it is sent."""

    def without(self, conditions: Collection[Node]) -> _Share:
        return _Share(self.value, tuple(own for own in self.when if own not in conditions))

    def selected(self) -> Node:
        return build.where(build.all_of(self.when), self.value, build.zero_like(self.value))


def transpose(
    linear: Linear, seeds: Sequence[Node | None], names: Names, prefix: str = "grad_"
) -> Linear:
    """`seeds` has the cotangent of each result, with the dimensions that the result declares.

    A name that starts with `prefix` passes from a node to its cotangent.
    """
    return transposed(linear, seeds, names, partial(_transpose, names=names, prefix=prefix))


def _transpose(linear: Linear, seeds: Sequence[Node | None], names: Names, prefix: str) -> Linear:
    shares: defaultdict[Node, list[_Share]] = defaultdict(list)
    cotangents: dict[Node, Node] = {}

    def send(node: Node, share: _Share, domain: frozenset[str]) -> None:
        if node.is_seeded:
            total = build.reduce("sum", share.value, domain - node.dims)
            shares[node].append(_Share(total, share.when))

    for result, seed in zip(linear.results, seeds, strict=True):
        if result and seed:
            send(result, _Share(seed), seed.dims)
    for node in reversed(seeded_part([result for result in linear.results if result])):
        if not shares[node]:
            continue
        share = _total(shares[node])
        if names.get(node, "").startswith(prefix):
            names.setdefault(share.value, names[node])
        if node.op == "seed":
            cotangents[node] = share.selected()
        elif node.op == "where" and node.args[0].is_static:
            for side, holds in zip(node.args[1:], _both_ways(node.args[0]), strict=True):
                if build.all_of([*share.when, holds]) is not build.FALSE:
                    send(
                        side,
                        _Share(share.value, (*dict.fromkeys((*share.when, holds)),)),
                        node.dims,
                    )
        else:
            for operand, cotangent, domain in _pull_back(node, share.value):
                send(operand, _Share(cotangent, share.when), domain)

    results = tuple(seed and cotangents.get(seed) for seed in linear.seeds)
    dims = tuple(seed.dims if seed else frozenset() for seed in linear.seeds)
    return Linear(tuple(seeds), results, dims)


def _both_ways(condition: Node) -> tuple[Node, Node]:
    return condition, build.negation(condition)


def _total(shares: Sequence[_Share]) -> _Share:
    """Shares from the two sides of one `if` meet in a choice, and all others in a sum."""
    shared = tuple(own for own in shares[0].when if all(own in other.when for other in shares))
    rest = [share.without(shared) for share in shares]
    total: Node | None = None
    while rest:
        term, taken = rest[0].value, rest[:1]
        if rest[0].when:
            ways = _both_ways(rest[0].when[0])
            sides = [[share for share in rest if holds in share.when] for holds in ways]
            chosen, other = (
                _total([share.without(ways) for share in side]).selected()
                if side
                else build.zero_like(term)
                for side in sides
            )
            term, taken = build.where(ways[0], chosen, other), [*sides[0], *sides[1]]
        total = _accumulate(total, term)
        rest = [share for share in rest if not any(share is own for own in taken)]
    assert total is not None
    return _Share(total, shared)


def _accumulate(total: Node | None, term: Node) -> Node:
    if total is term:
        return build.multiply(build.const(2, term.type), term)
    return build.add(total, term) if total else term


def _pull_back(node: Node, g: Node) -> Iterator[tuple[Node, Node, frozenset[str]]]:
    """Each operand, its share of `g`, and the dimensions over which that share is spread."""
    args, dims = node.args, node.dims
    match node.op:
        case "add" | "round":
            yield from ((arg, g, dims) for arg in args)
        case "subtract":
            yield args[0], g, dims
            yield args[1], build.negative(g), dims
        case "negative":
            yield args[0], build.negative(g), dims
        case "multiply":
            variable, factor = args if args[0].is_seeded else reversed(args)
            yield variable, build.multiply(g, build.conjugate(factor)), dims
        case "divide":
            yield args[0], build.apply("divide", g, build.conjugate(args[1])), dims
        case "where":
            yield args[1], build.where(args[0], g, build.zero_like(g)), dims
            yield args[2], build.where(args[0], build.zero_like(g), g), dims
        case "complex":
            yield args[0], build.real(g), dims
            yield args[1], build.imag(g), dims
        case "real":
            yield args[0], build.convert(g, COMPLEX), dims
        case "imag":
            yield args[0], build.from_parts(build.ZERO, g), dims
        case "conjugate":
            yield args[0], build.conjugate(g), dims
        case "reduce":
            yield args[0], g, dims.union(node.over)
        case "stack":
            for position, part in enumerate(args):
                yield part, build.take(g, {node.name: build.integer(position)}), dims - {node.name}
        case "take":
            yield args[0], _put_back(node, g), args[0].dims
        case "scatter":
            yield args[0], _take_back(node, g), dims.difference(node.into).union(node.over)
        case "placed" | "picked":
            yield args[0], placing.transposed(node, g), dims.difference(node.into).union(node.over)
        case "recurrence":
            factor, backward = build.conjugate(args[0]), build.negation(args[2])
            if node.name in factor.dims:
                factor = build.previous(factor, node.name, backward, build.zero_like(g))
            yield args[1], build.recurrence(factor, g, node.name, backward), dims
        case "put":
            at = build.positions(node)
            yield args[0], build.put("set", g, build.zero_like(g), node.over, at), dims
            yield args[1], _take_back(node, g), dims.difference(node.into).union(node.over)


def _take_back(scatter: Node, g: Node) -> Node:
    """An update that was dropped gets no gradient."""
    at = build.positions(scatter)
    unclamped = (pair for pair in at.items() if not build.is_clamped(pair[1], pair[0]))
    inside = build.all_of(build.in_range(position, dim) for dim, position in unclamped)
    return build.where(inside, build.take(g, at), build.zero_like(g))


def _put_back(take: Node, g: Node) -> Node:
    """The transpose of a `take`: a comparison, another `take`, or failing those a scatter."""
    at = build.positions(take)
    brought = take.dims - take.args[0].dims.difference(at)
    matches: list[Node] = []
    solved: dict[str, Node] = {}
    for dim, position in at.items():
        moving = position.dims & brought
        variable = dim if dim in moving else min(moving, default="")
        if not moving:
            matches.append(build.apply("equal", build.index(dim), position))
            continue
        inverse = _solve(position, variable, build.index(dim))
        is_ambiguous = len(moving) > 1 and variable != dim
        is_shared = any(variable in at[other].dims for other in at if other != dim)
        if inverse is None or is_ambiguous or is_shared or (moving - {variable}) & set(at):
            return build.scatter(g, brought, at)
        solved[variable] = inverse
        matches.append(build.in_range(inverse, variable))
    spread = build.where(build.all_of(matches), build.take(g, solved), build.zero_like(g))
    return build.reduce("sum", spread, brought.difference(solved))


def _solve(position: Node, dim: str, target: Node) -> Node | None:
    """The `index(dim)` at which `position` equals `target`, if it only shifts or mirrors it."""
    while position is not build.index(dim):
        varying = [dim in arg.dims for arg in position.args]
        if position.op == "negative":
            position, target = position.args[0], build.negative(target)
        elif position.op not in ("add", "subtract") or all(varying):
            return None
        elif varying[0]:
            undo = build.subtract if position.op == "add" else build.add
            position, target = position.args[0], undo(target, position.args[1])
        elif position.op == "add":
            position, target = position.args[1], build.subtract(target, position.args[0])
        else:
            position, target = position.args[1], build.subtract(position.args[0], target)
    return target
