"""Finds the comparisons that a term must pass to add anything to its sums."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import cache

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.host import HOST_OPS
from nuvecgen.codegen.graph.node import BARRIERS, Node, walk


def needed_tests(totals: Sequence[Node]) -> Iterator[tuple[Node, Node]]:
    """Each of integers, and the static condition under which it is needed."""
    roots = (arg for total in totals for arg in total.args)
    terms = walk(roots, lambda node: () if node.op in (*BARRIERS, "spanned") else node.args)
    for test in filter(_is_of_integers, terms):
        if any(node.op in BARRIERS for node in walk([test])):
            continue
        for holds in (False, True):
            when = build.all_of(_Assuming(test, holds).adds_nothing(total) for total in totals)
            if when is not build.FALSE:
                yield build.negation(test) if holds else test, when


def _is_of_integers(test: Node) -> bool:
    is_comparison = test.op in build.COMPARISONS and test.args[0].type.kind == "int"
    return is_comparison or test.op == "spanned"


class _Assuming:
    """Each answer is the static condition under which it follows from one comparison."""

    def __init__(self, test: Node, holds: bool) -> None:
        self.known = {test: holds, build.negation(test): not holds}
        self.is_constant = cache(self._is_constant)

    def adds_nothing(self, total: Node) -> Node:
        identity = {"": 0.0, "sum": 0.0, "max": -math.inf, "min": math.inf}.get(total.name)
        if identity is None or total.type.kind != "float":
            return build.FALSE
        return build.any_of(self.is_constant(arg, identity) for arg in total.args)

    def _is_constant(self, node: Node, value: float) -> Node:
        if node.op == "const" or node in self.known:
            return build.TRUE if self.known.get(node, node.value) == value else build.FALSE
        if node.is_static:
            return node if value else build.negation(node)
        own = [self.is_constant(arg, value) for arg in node.args if node.op not in BARRIERS]
        match node.op:
            case "where":
                chooses = [self.is_constant(node.args[0], side) for side in (True, False)]
                ways = ((chooses[0], own[1]), (chooses[1], own[2]), own[1:])
                return build.any_of(map(build.all_of, ways))
            case "and" | "or":
                return (build.all_of if (node.op == "and") == value else build.any_of)(own)
            case "not":
                return self.is_constant(node.args[0], not value)
            case "exp" | "exp2" if value == 0:
                return self.is_constant(node.args[0], -math.inf)
            case "round":
                return own[0]
            case "multiply" | "divide" if math.isinf(value):
                return self._is_scaled(node, own)
            case "negative":
                return self.is_constant(node.args[0], -value)
            case "multiply" if value == 0:
                return build.any_of(own)
            case "divide" if value == 0:
                return own[0]
            case "add" | "subtract" if value == 0:
                return build.all_of(own)
            case "fma":
                is_zero = build.all_of([own[2], build.any_of(own[:2])])
                return is_zero if value == 0 else build.any_of([own[2], self._is_scaled(node, own)])
            case "add":
                return build.any_of(own)
            case "subtract":
                return own[0]
        return build.FALSE

    def _is_scaled(self, node: Node, is_infinite: Sequence[Node]) -> Node:
        """A positive factor that the host knows leaves an infinity as it is."""
        ways = []
        for at in (0,) if node.op == "divide" else (0, 1):
            factor = node.args[1 - at]
            if factor.is_host and all(n.op in HOST_OPS for n in walk([factor]) if n.args):
                is_positive = build.flag(build.apply("greater", factor, build.ZERO))
                ways.append(build.all_of([is_infinite[at], is_positive]))
        return build.any_of(ways)
