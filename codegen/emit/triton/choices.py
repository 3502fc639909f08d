"""Writes static choices as `if` statements, where a conditional expression would read worse."""

from __future__ import annotations

from collections.abc import Container
from typing import NamedTuple

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.dtypes import REAL
from nuvecgen.codegen.graph.node import Node


class Step(NamedTuple):
    """One assignment to the variable that ends up with the value."""

    condition: Node
    operator: str
    value: Node


def is_choice(node: Node) -> bool:
    return node.op == "where" and node.args[0].is_static


def choice_steps(choice: Node) -> list[Step]:
    condition, chosen, other = choice.args
    unless = build.TRUE if other.op == "const" else build.negation(condition)
    steps = [Step(unless, "=", other), Step(condition, "=", chosen)]
    return steps if other.op == "const" else steps[::-1]


def sum_steps(total: Node, named: Container[Node]) -> list[Step]:
    """For a sum with terms that may be absent, as those of a JVP are. Otherwise nothing."""

    def is_optional(term: Node) -> bool:
        return term not in named and is_choice(term) and build.is_const(term.args[2], 0)

    if (total.op, total.type) != ("add", REAL) or total in named:
        return []
    first, last = total.args if is_optional(total.args[1]) else total.args[::-1]
    if not is_optional(last):
        return []
    start = choice_steps(first) if is_optional(first) else [Step(build.TRUE, "=", first)]
    return [*(sum_steps(first, named) or start), Step(last.args[0], "+=", last.args[1])]
