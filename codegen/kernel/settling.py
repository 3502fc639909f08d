"""Takes out of a tree the conditions that hold whenever it is launched."""

from __future__ import annotations

from collections.abc import Iterable

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.node import Names, Node
from nuvecgen.codegen.kernel.tree import Block, Branch, Statement, rewritten, transformed, under


def given_that(conditions: Iterable[Node], body: Block, names: Names) -> Block:
    known = {term: build.TRUE for term in conditions if term.is_static}
    known |= {build.negation(term): build.FALSE for term in known}

    def value(node: Node, args: list[Node]) -> Node:
        return known.get(node) or build.rebuild(node, args)

    def statement(own: Statement) -> Block:
        if not isinstance(own, Branch):
            return (own,)
        return () if own.condition is build.FALSE else under(own.condition, *own.body)

    return transformed(rewritten(body, value, names), statement) if known else body
