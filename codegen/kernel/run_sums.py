"""Applies what a run of neighbours shares to their sum, as a group's scale and bias can be.

`sum(x * (code * scale + bias))` is `scale * sum(x * code) + bias * sum(x)`, and all rows of a
matrix share the last sum.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import reduce

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.dtypes import REAL
from nuvecgen.codegen.graph.node import Names, Node, make, walk
from nuvecgen.codegen.kernel.axes import DEPTH

_ONE = build.const(1, REAL)
_MOST_TERMS = 4


@dataclass(frozen=True)
class _Term:
    shared: Node
    """A factor with one value for each run."""
    rest: Node
    when: Node = build.TRUE


def summed_by_runs(term: Node, names: Names) -> Node | None:
    """One value for each run, if the runs' sums have factors to take out."""
    runs = {node.args[1] for node in walk([term]) if (node.op, node.type) == ("repeated", REAL)}
    if len(runs) != 1:
        return None
    (run,) = runs
    first = make("thinned", (run,), build.index(DEPTH).type, name=DEPTH, into=(DEPTH,))
    terms, parts = _terms(term, first), []
    if all(own.shared is _ONE for own in terms):
        return None
    for own in terms:
        total = make("run_sum", (own.rest, run), REAL)
        read = (node.name for node in walk([own.rest])[::-1] if node.op == "load")
        names.setdefault(total, f"{next(read, 'run')}_sum")
        parts.append(build.where(own.when, build.multiply(own.shared, total), build.ZERO))
    return reduce(build.add, parts)


def _terms(node: Node, first: Node) -> list[_Term]:
    """`node` as a sum of products."""
    whole = [_Term(_ONE, node)]
    if node.op == "repeated" and node.type == REAL:
        return [_Term(node.args[0], _ONE)]
    if not any(own.op == "repeated" and own.type == REAL for own in walk([node])):
        return whole
    if node.op == "where":
        return _selected(node, first) or whole
    if node.op not in ("add", "subtract", "multiply"):
        return whole
    left, right = (_terms(arg, first) for arg in node.args)
    if node.op == "multiply":
        terms = [
            _Term(
                build.multiply(a.shared, b.shared),
                build.multiply(a.rest, b.rest),
                build.all_of([a.when, b.when]),
            )
            for a in left
            for b in right
        ]
    elif node.op == "subtract":
        terms = [*left, *(replace(own, shared=build.negative(own.shared)) for own in right)]
    else:
        terms = [*left, *right]
    return terms if len(terms) <= _MOST_TERMS else whole


def _selected(node: Node, first: Node) -> list[_Term] | None:
    condition, chosen, other = node.args
    if condition.is_static:
        sides = ((condition, chosen), (build.negation(condition), other))
        return [
            replace(own, when=build.all_of([when, own.when]))
            for when, side in sides
            if not build.is_const(side, 0)
            for own in _terms(side, first)
        ]
    tests, depth = build.terms("and", condition), build.index(DEPTH)
    limits = [test for test in tests if DEPTH in test.dims]
    # A run that starts past a limit is dropped whole, whatever its factors hold.
    are_limits = all(t.op == "less" and t.args[0] is depth and t.args[1].is_host for t in limits)
    if not build.is_const(other, 0) or not are_limits:
        return None
    (at_first,) = build.substitute([condition], {depth: first})
    return [
        replace(
            own,
            shared=build.where(at_first, own.shared, build.ZERO),
            rest=build.where(build.all_of(limits), own.rest, build.ZERO),
        )
        if own.shared is not _ONE
        else replace(own, rest=build.where(condition, own.rest, build.ZERO))
        for own in _terms(chosen, first)
    ]
