"""What a mask says of a whole row or column of itself."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.combiner import of_primitive, scan
from nuvecgen.codegen.graph.cost import is_operation
from nuvecgen.codegen.graph.dtypes import REAL
from nuvecgen.codegen.graph.margins import Margin, margin_of
from nuvecgen.codegen.graph.node import Node, walk

# A random mask takes more, and no one can rely on it to drop a whole row.
_MOST_OPERATIONS = 40
# Each dimension that is eliminated can square their number.
_MOST_ORDERINGS = 6

_SUM = ("reduce", "sum")

_Gated = tuple[Node, Margin]
"""A static condition, and an ordering that must hold under it."""


def somewhere(condition: Node, over: Collection[str], *, at_any_cost: bool = False) -> Node:
    """True wherever `condition` holds at some position along `over`.

    Orderings of positions are solved, and other masks searched. Unless `at_any_cost`, a test that
    is not worth a search counts as true.
    """
    dims = sorted(condition.dims.intersection(over))
    if not dims:
        return condition
    if condition.op == "or" and len(terms := build.terms("or", condition)) > 1:
        settled = build.any_of(term for term in terms if term.is_static)
        rest = (somewhere(t, dims, at_any_cost=at_any_cost) for t in terms if not t.is_static)
        return build.where(settled, build.TRUE, build.any_of(rest))

    fixed: list[Node] = []
    orderings: list[_Gated] = []
    searched, needs_search = [], build.FALSE
    for when, test in _tests(condition, build.TRUE):
        gated, margin = build.where(when, test, build.TRUE), margin_of(test)
        if test.dims.isdisjoint(dims):
            fixed.append(gated)
        elif margin and _is_unit(margin, dims) and len(orderings) < _MOST_ORDERINGS:
            orderings.append((when, margin))
            searched.append(gated)
        elif at_any_cost or _is_worth_a_search(test):
            searched.append(gated)
            needs_search = build.any_of([needs_search, when])
    mask = build.all_of(searched)
    found = None if at_any_cost else _covered(mask, dims)
    found = found or build.anywhere(mask, dims if at_any_cost else mask.dims.intersection(dims))
    return build.all_of([*fixed, build.where(needs_search, found, _solved(orderings, dims))])


def _tests(condition: Node, when: Node) -> Iterator[tuple[Node, Node]]:
    """What must hold, each under a static condition."""
    for term in build.terms("and", condition):
        if term.op == "where" and term.args[0].is_static:
            choice, chosen, other = term.args
            yield from _tests(chosen, build.all_of([when, choice]))
            yield from _tests(other, build.all_of([when, build.negation(choice)]))
        elif term.op == "not" and len(ways := build.terms("or", term.args[0])) > 1:
            yield from _tests(build.all_of(map(build.negation, ways)), when)
        else:
            yield when, term


def _is_unit(margin: Margin, over: Sequence[str]) -> bool:
    """With longer steps, two bounds can have room between them and yet no whole position."""
    return all(margin.slope(dim) in (-1, 0, 1) for dim in over)


def _solved(orderings: Sequence[_Gated], over: Sequence[str]) -> Node:
    """Fourier-Motzkin elimination: each lower bound must lie below each upper one."""
    for dim in over:
        slopes = [(when, margin, margin.slope(dim) or 0) for when, margin in orderings]
        orderings = [(when, margin.at(dim, is_last=slope > 0)) for when, margin, slope in slopes]
        orderings += [
            (build.all_of([when, also]), lower.without(dim, upper))
            for when, lower, rise in slopes
            for also, upper, fall in slopes
            if rise > 0 > fall
        ]
    tests = ((when, [own.holds(), build.negation(own.is_exact)]) for when, own in orderings)
    return build.all_of(build.where(when, build.any_of(ways), build.TRUE) for when, ways in tests)


def _covered(mask: Node, over: Sequence[str]) -> Node | None:
    """Where each row keeps a range of one other dimension: the positions that some range covers.
    That takes a count of the ranges' ends, where a search would try every pair."""
    tests = [(when, margin_of(test)) for when, test in _tests(mask, build.TRUE)]
    margins = [(when, margin) for when, margin in tests if margin]
    indexed = {t.name for _, own in margins for t in own.weights if t.op == "index"} - {*over}
    if len(margins) < len(tests) or len(indexed) != 1:
        return None
    (dim,) = indexed
    if not all(_is_unit(own, [dim]) for _, own in margins):
        return None
    start, end, live = build.integer(0), build.size(dim), []
    for when, own in margins:
        rest, is_sure = own.at(dim, is_last=False), build.all_of([when, own.is_exact])
        if own.slope(dim) == 1:
            start = build.where(is_sure, build.apply("maximum", start, rest.value(sign=-1)), start)
        elif own.slope(dim) == -1:
            end = build.where(is_sure, build.apply("minimum", end, rest.value(plus=1)), end)
        else:
            live.append(build.any_of([build.negation(is_sure), own.holds()]))
    count = build.convert(build.all_of([*live, build.apply("less", start, end)]), REAL)
    rows = count.dims.intersection(over)
    change = build.subtract(*(build.scatter(count, rows, {dim: own}) for own in (start, end)))
    (ranges,) = scan(of_primitive("add", build.ZERO), [change], dim, build.FALSE)
    return build.apply("greater", ranges, build.ZERO)


def _is_worth_a_search(test: Node) -> bool:
    """One that is worked out from a product, as a relu's is, has read the values it could hide."""
    nodes = walk([test], lambda node: node.args if node.dims >= test.dims else ())
    wide = [node for node in nodes if node.dims >= test.dims]
    sums = (node for node in wide if node.op == "product" or (node.op, node.name) == _SUM)
    terms = walk(sums, lambda node: [arg for arg in node.args if arg.type == REAL])
    is_given = not any(node.op == "input" for node in terms)
    return is_given and sum(map(is_operation, wide)) <= _MOST_OPERATIONS
