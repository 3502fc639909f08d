"""Finds the values that a result does not depend on, though it is computed from them.

A softmax subtracts a maximum, and any other number would do. Its derivative is then exactly zero,
and working that out would take a pass and a comparison for every element.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.dtypes import REAL
from nuvecgen.codegen.graph.node import Node, walk

_LOGARITHMS = {"log": "exp", "log2": "exp2"}

_Monomial = frozenset[tuple[Node | str, int]]


@dataclass(frozen=True)
class _Response:
    """If t is added to the shift, a value gains `rate * t`, or is multiplied by its exponential."""

    is_factor: bool
    rate: frozenset[tuple[_Monomial, int]]
    """A polynomial in the values that are the same throughout a call."""

    def plus(self, other: _Response, sign: int = 1) -> _Response:
        terms = Counter(dict(self.rate))
        terms.update({monomial: sign * count for monomial, count in other.rate})
        rate = frozenset(term for term in terms.items() if term[1])
        return _Response(self.is_factor or other.is_factor, rate) if rate else _STILL

    def times(self, factor: Node | str, power: int, *, is_factor: bool = False) -> _Response:
        def scaled(monomial: _Monomial) -> _Monomial:
            powers = Counter(dict(monomial))
            powers[factor] += power
            return frozenset(pair for pair in powers.items() if pair[1])

        return _Response(is_factor, frozenset((scaled(own), count) for own, count in self.rate))


_STILL = _Response(False, frozenset())


def idle_shifts(outputs: Sequence[Node]) -> Iterator[Node]:
    nodes = walk(outputs)
    for shift in dict.fromkeys(n.args[1] for n in nodes if n.op == "subtract" and n.type == REAL):
        if _is_a_peak(shift) and _is_idle(shift, nodes, outputs):
            yield shift


def _is_a_peak(shift: Node) -> bool:
    def operands(node: Node) -> Sequence[Node]:
        is_open = node.op not in ("reduce", "stop_gradient") and node.dims == shift.dims
        return node.args if is_open and node.type == REAL else ()

    return any(n.op == "reduce" and n.name in ("max", "min") for n in walk([shift], operands))


def _is_idle(shift: Node, nodes: Iterable[Node], outputs: Iterable[Node]) -> bool:
    found: dict[Node, _Response | None] = {shift: _Response(False, frozenset({(frozenset(), 1)}))}
    for node in nodes:
        responses = [found.get(arg, _STILL) for arg in _operands(node)]
        if any(own != _STILL for own in responses):
            known = [own for own in responses if own]
            is_known = known == responses and shift.dims.isdisjoint(node.over)
            found[node] = _respond(node, known) if is_known else None
    return all(found.get(output, _STILL) == _STILL for output in outputs)


def _operands(node: Node) -> Sequence[Node]:
    """In `sum(w * v) / where(total == 0, 1, total)`, the 1 only ever divides a zero."""
    if node.op != "divide" or node.args[1].op != "where":
        return node.args
    test, chosen, other = node.args[1].args
    total, spare = (other, chosen) if test.op == "equal" else (chosen, other)
    is_guard = test.op in ("equal", "not_equal", "greater") and test.args == (total, build.ZERO)
    if not is_guard or spare.op != "const" or (total.op, total.name) != ("reduce", "sum"):
        return node.args
    weight = total.args[0]
    is_positive = any(factor.op in _LOGARITHMS.values() for factor in _factors(weight, ("where",)))
    has_weight = weight in _factors(node.args[0], ("where", "multiply", "reduce"))
    return (node.args[0], total) if is_positive and has_weight else node.args


def _factors(root: Node, through: Collection[str]) -> list[Node]:
    """Values of which each, if it is zero throughout, makes `root` zero."""

    def operands(node: Node) -> Sequence[Node]:
        if node.op not in through or (node.op == "reduce" and node.name != "sum"):
            return ()
        if node.op == "where":
            return node.args[1:2] if build.is_const(node.args[2], 0) else ()
        return node.args

    return walk([root], operands)


def _respond(node: Node, operands: list[_Response]) -> _Response | None:
    first, last = operands[0], operands[-1]
    are_factors = all(own.is_factor or own == _STILL for own in operands)
    are_terms = not any(own.is_factor for own in operands)
    sign = -1 if node.op in ("subtract", "divide") else 1
    match node.op:
        case "add" | "subtract" if are_terms:
            return first.plus(last, sign)
        case "add" | "subtract" | "maximum" | "minimum" if first == last:
            return first
        case "negative":
            return first if first.is_factor else _STILL.plus(first, -1)
        case "multiply" | "divide" if are_factors:
            return first.plus(last, sign)
        case "multiply" | "divide" if node.args[1].is_host:
            return first.times(node.args[1], sign)
        case "multiply" if node.args[0].is_host:
            return last.times(node.args[0], 1)
        case "exp" | "exp2" if are_terms:
            return first.times(node.op, 1, is_factor=True)
        case "log" | "log2" if are_factors:
            return first.times(_LOGARITHMS[node.op], -1)
        case "reduce" if node.name in ("max", "min") or (node.name == "sum" and are_factors):
            return first
        case "round" if are_factors:
            return first
        case "steadied":
            return first
        case "where" if first == _STILL:
            return _common(node.args[1:], operands[1:])
        case "isinf" | "isnan":
            return _STILL
    if node.op in build.COMPARISONS:
        return _STILL if _common(node.args, operands) else None
    return None


def _common(nodes: Sequence[Node], responses: Sequence[_Response]) -> _Response | None:
    """What two values share. No factor moves 0, and no term moves an infinity."""
    for node, response in zip(nodes, responses[::-1], strict=True):
        if node.op == "const" and abs(node.value) == (0 if response.is_factor else math.inf):
            return response
    return responses[0] if responses[0] == responses[1] else None
