"""What a mask says of a whole row or column of itself."""

from __future__ import annotations

from collections.abc import Collection

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.cost import is_operation
from nuvecgen.codegen.graph.margins import margin_of
from nuvecgen.codegen.graph.node import BARRIERS, Node, walk

# A random mask takes more, and no one can rely on it to drop a whole row.
_MOST_OPERATIONS = 16


def somewhere(condition: Node, over: Collection[str]) -> Node:
    """True wherever `condition` holds at some position along `over`, and seldom elsewhere."""
    dims = condition.dims.intersection(over)
    if not dims:
        return condition
    if condition.op == "where" and condition.args[0].is_static:
        choice, *sides = condition.args
        return build.where(choice, *(somewhere(side, dims) for side in sides))
    if len(terms := build.terms("and", condition)) > 1:
        return build.all_of(somewhere(term, dims) for term in terms)
    if len(terms := build.terms("or", condition)) > 1:
        # As a static choice, the rest costs nothing in a call that has no such mask.
        settled = build.any_of(term for term in terms if term.is_static)
        rest = build.any_of(somewhere(term, dims) for term in terms if not term.is_static)
        return build.where(settled, build.TRUE, rest)
    return _at_best_corner(condition, dims) or _searched(condition, dims)


def _at_best_corner(test: Node, over: Collection[str]) -> Node | None:
    margin = margin_of(test)
    for dim in sorted(over):
        if margin is None or (slope := margin.slope(dim)) is None:
            return None
        margin = margin.at(dim, is_last=slope > 0)
    return margin and build.any_of([margin.holds(), build.negation(margin.is_exact)])


def _searched(condition: Node, over: Collection[str]) -> Node:
    """A mask that is worked out from a product, such as a relu's, is not worth a pass: it has
    read the very values that it could hide."""
    nodes = walk([condition], lambda node: node.args if node.dims >= condition.dims else ())
    wide = [node for node in nodes if node.dims >= condition.dims]
    is_given = not any(node.op in BARRIERS for node in wide)
    is_cheap = sum(map(is_operation, wide)) <= _MOST_OPERATIONS
    return build.anywhere(condition, over) if is_given and is_cheap else build.TRUE
