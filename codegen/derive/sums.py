"""Regroups the sums of a derivative, so that it takes few accumulators and few passes.

Only the derivative's own sums are touched. `primal` values keep their written form.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import reduce

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.linearity import with_linear_operands
from nuvecgen.codegen.graph.node import Names, Node, rewrite, walk
from nuvecgen.codegen.graph.products import as_products

# Each term takes an accumulator, so past a few a second pass is cheaper.
_MOST_TERMS = 4
_MOST_STEPS = 100


def merge_sums(roots: Sequence[Node], primal: Collection[Node], names: Names) -> list[Node]:
    """`sum(a) + sum(b)` as `sum(a + b)`: a weight that is used twice gets one accumulator, even
    on both sides of an `if`."""
    uses = Counter([*roots, *(arg for node in walk(roots) for arg in node.args)])

    shared: set[Node] = set()

    def sums(node: Node) -> list[Node] | None:
        """Those that `node` chooses among, if it is nothing else and they serve it alone."""
        if node in shared or node in primal or not _is_choice(node):
            is_own = _is_sum(node) and node not in shared and node not in primal
            return [node] if is_own else [] if build.is_const(node, 0) else None
        chosen, other = map(sums, node.args[1:])
        return None if chosen is None or other is None else chosen + other

    def term(node: Node) -> Node:
        if _is_choice(node):
            return build.where(node.args[0], *map(term, node.args[1:]))
        return node.args[0] if _is_sum(node) else node

    def merged(node: Node, args: list[Node]) -> Node:
        is_choice = _is_choice(node)
        if is_choice or node.op in ("add", "subtract"):
            first, second = map(sums, args[is_choice:])
            if first and second and len({(n.over, n.dims) for n in (*first, *second)}) == 1:
                terms = build.rebuild(node, [*args[:is_choice], *map(term, args[is_choice:])])
                return build.reduce("sum", terms, first[0].over)
        return build.rebuild(node, args)

    def rule(node: Node, args: list[Node]) -> Node:
        value = merged(node, args)
        shared.update([value] if uses[node] > 1 else [])
        return value

    new = rewrite(roots, rule, names, within=lambda node: node not in primal)
    return [new[root] for root in roots]


def merge_phases(roots: Sequence[Node], primal: Collection[Node], names: Names) -> list[Node]:
    """Splits a sum that waits for another over the same dimensions, so that both share a pass.

    In `sum(a * r + c * s, N)`, where `s` is itself a sum over N, the factors move out:
    `r * sum(a, N) + s * sum(c, N)`.
    """
    waits: dict[Node, frozenset[tuple[str, ...]]] = {}

    def waits_for(root: Node) -> frozenset[tuple[str, ...]]:
        """The dimensions of each of the derivative's own reductions that `root` depends on."""
        for node in walk([root], lambda node: () if node in waits or node in primal else node.args):
            if node in primal:
                waits[node] = frozenset()
            elif node not in waits:
                own = [node.over] if node.op == "reduce" else []
                waits[node] = frozenset(own).union(*(waits[arg] for arg in node.args))
        return waits[root]

    def rule(node: Node, args: list[Node]) -> Node:
        if node.is_seeded and any(
            a.is_seeded > b.is_seeded for a, b in zip(node.args, args, strict=True)
        ):
            live = with_linear_operands(node, [arg if arg.is_seeded else None for arg in args])
            return live or build.zero_like(node)
        # Each term of a matrix product would be a product of its own.
        is_waiting = _is_sum(node) and node.over in waits_for(args[0])
        if is_waiting and as_products(args[0], node.over) is None:
            split = _Split(node.over, lambda part: node.over in waits_for(part))
            return split.total(args[0]) or build.rebuild(node, args)
        return build.rebuild(node, args)

    new = rewrite(roots, rule, names, within=lambda node: node not in primal)
    return [new[root] for root in roots]


@dataclass
class _Split:
    over: tuple[str, ...]
    waits: Callable[[Node], bool]
    terms: int = 0
    steps: int = 0

    def total(self, node: Node, factors: tuple[Node, ...] = ()) -> Node | None:
        """The sum of `node` times `factors`, as sums that wait for nothing; or None."""
        if not self.waits(node) or not self._varies(node):
            self.terms += 1
            return self._term(node, factors) if self.terms <= _MOST_TERMS else None
        self.steps += 1
        if self.steps > _MOST_STEPS:
            return None
        moving = [position for position, arg in enumerate(node.args) if self._varies(arg)]
        if node.op == "multiply" and len(moving) == 2:
            ready, waiting = sorted(node.args, key=self.waits)
            return None if self.waits(ready) else self.total(waiting, (ready, *factors))
        if node.op in ("add", "subtract", "negative"):
            moving = list(range(len(node.args)))
        elif node.op == "where" and 0 not in moving:
            moving = [1, 2]
        elif node.op != "multiply" and (node.op, moving) != ("divide", [0]):
            return None

        args = list(node.args)
        for position in moving:
            part = self.total(args[position], factors)
            if part is None:
                return None
            args[position] = part
        is_zero = all(build.is_const(args[position], 0) for position in moving)
        return build.zero_like(node) if is_zero else build.rebuild(node, args)

    def _term(self, node: Node, factors: tuple[Node, ...]) -> Node:
        if build.is_const(node, 0) or (not factors and _is_centered(node, self.over)):
            return build.zero_like(node)
        if factors and not self._varies(node):
            rest = self._term(factors[0], factors[1:])
            return rest if build.is_const(rest, 0) else build.multiply(node, rest)
        return build.reduce("sum", reduce(build.multiply, factors, node), self.over)

    def _varies(self, node: Node) -> bool:
        return not node.dims.isdisjoint(self.over)


def _is_choice(node: Node) -> bool:
    return node.op == "where" and node.args[0].is_static


def _is_sum(node: Node) -> bool:
    return node.op == "reduce" and node.name == "sum"


def _is_centered(node: Node, over: tuple[str, ...]) -> bool:
    """Whether `node` is `x - mean(x)`, which sums to zero."""
    if node.op != "subtract" or node.args[1].op != "divide":
        return False
    x, (total, count) = node.args[0], node.args[1].args
    factors = walk([count], lambda n: n.args if n.op in ("convert", "multiply") else ())
    sizes = [n for n in factors if n.op not in ("convert", "multiply")]
    is_count = {*sizes} == {*map(build.size, over)} and len(factors) == 2 * len(over)
    return is_count and total is build.reduce("sum", x, over)
