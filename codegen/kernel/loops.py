"""Loop optimisations for both targets. Each is a rule from a statement to what replaces it."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.node import Node
from nuvecgen.codegen.kernel.distances import split_distances
from nuvecgen.codegen.kernel.full_tiles import split_full_tiles
from nuvecgen.codegen.kernel.function import Kernel
from nuvecgen.codegen.kernel.tree import (
    Block,
    Items,
    Loop,
    Start,
    Statement,
    rewritten,
    transformed,
    unbranched,
    under,
)


def optimize_loops(kernel: Kernel) -> Kernel:
    body = kernel.body
    for rule in (_unswitch, split_distances, split_full_tiles):
        body = transformed(body, partial(rule, kernel))
    return replace(kernel, body=rewritten(body, _without_spans, kernel.names))


def _without_spans(node: Node, args: list[Node]) -> Node:
    """The loops have their bounds now."""
    return args[0] if node.op == "spanned" else build.rebuild(node, args)


def _unswitch(kernel: Kernel, statement: Statement) -> Block:
    """A loop runs only under the conditions that all of its work shares."""
    if not isinstance(statement, Loop | Items):
        return (statement,)
    work = (when for own, when in unbranched(statement.body) if not isinstance(own, Start))
    first, *others = (build.terms("and", when) for when in work)
    shared = (term for term in first if all(term in terms for terms in others))
    return under(build.all_of(shared), statement)
