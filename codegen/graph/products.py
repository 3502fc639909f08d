"""Sees a matrix product in a sum: two sides that each have a dimension which the other lacks."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.dtypes import REAL
from nuvecgen.codegen.graph.masks import somewhere
from nuvecgen.codegen.graph.node import Node, make, walk

INNER = "inner"
"""The name of a product that is never stored, because every kernel that needs it redoes it."""
CHUNKED = "chunked"
"""The name of one that is stored a chunk at a time."""

_MOST_STEPS = 128
"""A term that takes more to look through stays a plain sum."""
_ONE = build.const(1, REAL)


def product(left: Node, right: Node, over: Sequence[str], name: str = "") -> Node:
    return make("product", (left, right), REAL, name=name, over=sorted(over))


def as_products(term: Node, over: Sequence[str]) -> Node | None:
    """The sum of `term`, as products and elementwise steps after them; or None."""
    return _as_products(term, over, iter(range(_MOST_STEPS)))


def _as_products(term: Node, over: Sequence[str], budget: Iterator[int]) -> Node | None:
    if term.type != REAL or term.dims.isdisjoint(over) or next(budget, None) is None:
        return None
    if not _is_small(term, over):
        return None
    varying = [factor for factor in factors(term, over) if not factor.dims.isdisjoint(over)]
    widest = [own for own in varying if not any(own.dims < other.dims for other in varying)]
    sides = list(dict.fromkeys(factor.dims for factor in widest))
    if len(sides) == 2 and all(a.difference(b, over) for a, b in (sides, sides[::-1])):
        # What fits both sides joins the one that is computed anyway.
        first = max(widest, key=lambda factor: len(walk([factor]))).dims
        pair = _Sides(over, (first, sides[sides[0] == first]))
        return with_outer_factors(
            term, over, product(pair.operand(term, 0), pair.operand(term, 1), over)
        )

    is_choice = term.op == "where" and term.args[0].is_static
    if not is_choice and term.op not in ("add", "subtract"):
        # `scale * (a * b + c * d)` holds products too.
        core = varying_part(term, over)
        if core is term:
            return _as_masked_products(term, over, budget)
        total = _as_products(core, over, budget)
        return total and with_outer_factors(term, over, total)
    args = list(term.args[:is_choice])
    for part in term.args[is_choice:]:
        found = part if build.is_const(part, 0) else _as_products(part, over, budget)
        if found is None:
            return None
        args.append(found)
    return build.rebuild(term, args)


def _as_masked_products(term: Node, over: Sequence[str], budget: Iterator[int]) -> Node | None:
    """`where(keep, a * b + c * d, 0)`, with each product under the mask."""
    operands = _scaled_operands(term, over)
    if term.op != "where" or not operands or operands[0].op not in ("add", "subtract"):
        return None
    masked = [build.where(_holds(term), part, build.ZERO) for part in operands[0].args]
    return _as_products(build.rebuild(operands[0], masked), over, budget)


@dataclass(frozen=True)
class _Sides:
    over: Sequence[str]
    dims: tuple[frozenset[str], frozenset[str]]

    def operand(self, term: Node, side: int) -> Node:
        def is_own(factor: Node) -> bool:
            return self._side_of(factor) == side

        return _part(term, self.over, is_own, partial(self._mask, side), is_signed=side == 0)

    def _side_of(self, factor: Node) -> int | None:
        return None if factor.dims.isdisjoint(self.over) else int(not factor.dims <= self.dims[0])

    def _mask(self, side: int, tests: Sequence[Node], selected: Node) -> Node:
        """Zero times NaN is NaN, so a mask goes to every side that has a factor under it."""
        own, other = self.dims[side], self.dims[1 - side]
        varying = [test for test in tests if not test.dims.isdisjoint(self.over)]
        covered = {self._side_of(f) for f in factors(selected, self.over) if f.type == REAL}
        if side in covered:
            is_wide = any(not test.dims <= own for test in varying)
            rows = [t for t in tests if is_wide and t.dims <= other and not t.dims <= own]
            return somewhere(build.all_of([*varying, *rows]), other - own)
        done = other if 1 - side in covered else frozenset()
        return build.all_of(t for t in varying if self._side_of(t) == side and not t.dims <= done)


def _is_small(term: Node, over: Sequence[str]) -> bool:
    """Whether it has few factors, with a shared one counted at each use."""
    pending = [term]
    for _ in range(_MOST_STEPS):
        pending += _scaled_operands(pending.pop(), over)
        if not pending:
            return True
    return False


def without_invariants(total: Node) -> Node:
    """A sum, with the factors that do not vary within it moved outside."""
    (term,), over = total.args, total.over
    if not _is_small(term, over):
        return total
    return with_outer_factors(term, over, build.reduce("sum", varying_part(term, over), over))


def varying_part(term: Node, over: Sequence[str]) -> Node:
    def varies(factor: Node) -> bool:
        return not factor.dims.isdisjoint(over)

    return _part(term, over, varies, lambda tests, _: build.all_of(filter(varies, tests)))


def as_outer_product(term: Node, over: Sequence[str]) -> tuple[Node, Node]:
    """The factors that vary along `over`, and the others. A mask goes to each that it fits."""

    def varies(factor: Node) -> bool:
        return not factor.dims.isdisjoint(over)

    dims = frozenset[str]().union(*(own.dims for own in factors(term, over) if varies(own)))
    varying = _part(
        term, over, varies, lambda own, _: build.all_of(t for t in own if t.dims <= dims)
    )
    rest = _part(
        term,
        over,
        lambda factor: not varies(factor),
        lambda tests, _: build.all_of(test for test in tests if not varies(test)),
        is_signed=False,
    )
    return varying, rest


def factors(term: Node, over: Sequence[str]) -> list[Node]:
    """What `term` is multiplied by, divided by, or selected on."""
    found = []
    for node in walk([term], lambda node: _scaled_operands(node, over)):
        if not _scaled_operands(node, over):
            found.append(node)
        elif node.op == "divide":
            found.append(node.args[1])
        elif node.op == "where":
            found += build.terms("and", _holds(node))
    return found


def is_linear_in(term: Node, factor: Node) -> bool:
    """Whether `term` has the factor exactly once, and not as a divisor."""

    def count(node: Node) -> int:
        if node is factor or node.op not in ("multiply", "negative", "divide", "where"):
            return node is factor
        if node.op == "divide" and node.args[1] is factor:
            return 2
        return sum(map(count, node.args[node.op == "where" :]))

    return count(term) == 1


def _scaled_operands(node: Node, over: Sequence[str]) -> Sequence[Node]:
    """The operands that `node` is proportional to."""
    if node.dims.isdisjoint(over):
        return ()
    if node.op == "where":
        live = [side for side in node.args[1:] if not build.is_const(side, 0)]
        return live if len(live) == 1 else ()
    return {"multiply": node.args, "negative": node.args, "divide": node.args[:1]}.get(node.op, ())


def _holds(select: Node) -> Node:
    return select.args[0] if build.is_const(select.args[2], 0) else build.negation(select.args[0])


def _part(
    term: Node,
    over: Sequence[str],
    is_own: Callable[[Node], bool],
    mask: Callable[[Sequence[Node], Node], Node],
    *,
    start: Node = _ONE,
    is_signed: bool = True,
) -> Node:
    """`start` times some of the factors. `mask` gives what stays of the tests of a `where`, which
    it is shown with the value that is selected."""

    def part(node: Node, start: Node) -> Node:
        operands = _scaled_operands(node, over)
        if not operands:
            return build.multiply(start, node) if is_own(node) else start
        if node.op == "multiply" and start is _ONE:
            return build.multiply(*(part(operand, _ONE) for operand in operands))
        rest = part(operands[0], start)
        if node.op == "multiply":
            return part(operands[1], rest)
        if node.op == "negative":
            return build.negative(rest) if is_signed else rest
        if node.op == "divide":
            return build.apply("divide", rest, node.args[1]) if is_own(node.args[1]) else rest
        return build.where(mask(build.terms("and", _holds(node)), operands[0]), rest, build.ZERO)

    return part(term, start)


def with_outer_factors(term: Node, over: Sequence[str], total: Node) -> Node:
    """`total`, with the factors of `term` that stay outside the sum."""
    outside = [factor for factor in factors(term, over) if factor.dims.isdisjoint(over)]
    selects = [factor for factor in outside if factor.type != REAL]

    def is_own(factor: Node) -> bool:
        return factor.type == REAL and factor.dims.isdisjoint(over)

    def mask(tests: Sequence[Node], selected: Node) -> Node:
        """A sum whose every term is dropped is zero, whatever its factors hold."""
        is_covered = any(is_own(own) and not own.is_host for own in factors(selected, over))
        varying = build.all_of(test for test in tests if test not in selects)
        return somewhere(varying, over) if is_covered else build.TRUE

    scaled = _part(term, over, is_own, mask, start=total, is_signed=False)
    if any(factor.type == REAL and factor.op != "const" for factor in outside):
        # An empty sum is zero, even if a factor is then 1 / 0.
        scaled = build.where(
            build.apply("greater", build.count(over), build.integer(0)), scaled, build.ZERO
        )
    return build.where(build.all_of(selects), scaled, build.ZERO)
