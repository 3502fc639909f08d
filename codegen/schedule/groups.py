"""Finds the sums with an operand that each row picks, such as an expert's weight."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence, Set
from dataclasses import dataclass
from functools import cache, partial, reduce

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.node import BARRIERS, Node, rewrite, walk
from nuvecgen.codegen.graph.products import as_products, factors, is_linear_in, product
from nuvecgen.codegen.schedule.agreement import nearest_barriers
from nuvecgen.codegen.schedule.cutter import Cutter, with_values
from nuvecgen.codegen.schedule.products import inner_products
from nuvecgen.codegen.schedule.row_groups import PICK, Groups, sides


@dataclass(frozen=True)
class _Grouped:
    position: Node
    dim: str
    """What it picks from."""
    rows: frozenset[str]
    over: tuple[str, ...]
    total: Node
    """The sum along those, as products."""


def group_products(cutter: Cutter) -> None:
    groups = cache(partial(Groups, cutter))
    # What lies last in a tensor is a row's features, and no rows.
    features = {own.dims[-1] for own in cutter.inputs.values() if own.dims[1:]}

    def rule(node: Node, args: list[Node]) -> Node:
        node = build.rebuild(node, args)
        if own := _as_gradient(node, features):
            return _with_each_product(own, groups(own.position, own.dim, own.rows).summed)
        is_over_rows = node.op == "product" and features.isdisjoint(node.over)
        if not is_over_rows and (own := _as_grouped(node, cutter.order)):
            total = _with_each_product(own, groups(own.position, own.dim, own.rows).tiled)
            (total,) = build.substitute([total], {PICK: own.position}, cutter.names)
            return build.reduce("sum", total, {*node.over} - {*own.over})
        return node

    new = rewrite((write.value for write in cutter.pending), rule, cutter.names)
    cutter.pending = with_values(cutter.pending, [new[write.value] for write in cutter.pending])


def grouped_rows(roots: Sequence[Node], order: Sequence[str]) -> set[str]:
    found = (_as_grouped(node, order) for node in walk(roots))
    return {dim for own in found if own for dim in own.position.dims}


def _as_grouped(total: Node, order: Sequence[str]) -> _Grouped | None:
    is_sum = (total.op, total.name) in (("reduce", "sum"), ("product", ""))
    if not is_sum or inner_products(*total.args):
        return None
    term, found = reduce(build.multiply, total.args), {}
    for position, dim in _picks(term):
        over = tuple(own for own in total.over if own not in position.dims)
        if total.op == "product":
            operands = [_by_group(own, position, dim) for own in total.args]
            products = product(operands[0], operands[1], over) if over == total.over else None
        else:
            products = as_products(_by_group(term, position, dim), over)
        pairs = [sides(own, position.dims) for own in _products(products, over)] if products else []
        shapes = {_shape(picked.dims, other.dims, position.dims) for picked, other in pairs}
        if products and len(shapes) == 1 and (shape := shapes.pop()):
            rows, cols = shape
            found[max(map(order.index, cols))] = _Grouped(position, dim, rows, over, products)
    # Where both sides are picked, the one with the result's columns is the weight.
    return found[max(found)] if found else None


def _shape(
    picked: frozenset[str], other: frozenset[str], position: frozenset[str]
) -> tuple[frozenset[str], frozenset[str]] | None:
    """The rows and the columns, if one side varies along the rows only by what they pick."""
    # Where each head has its own experts, its rows are grouped apart.
    picking = position - picked
    cols, own = picked - other - position - {PICK.name}, other - picked - {PICK.name} - picking
    # Rows that one position serves may share tiles only with rows that see all the same operand.
    has_rows = picking <= other if own else not picking.isdisjoint(other)
    return (picking | own, cols) if PICK.name in picked and picking and cols and has_rows else None


def _as_gradient(scatter: Node, features: Set[str]) -> _Grouped | None:
    """Outer products that are added up by what each row picked."""
    if scatter.op != "scatter" or len(scatter.into) > 1 or inner_products(scatter.args[0]):
        return None
    (dim,), position = scatter.into, scatter.args[1]
    term, rows = _with_rows_inlined(scatter, features)
    products = None if dim in term.dims else as_products(term, rows)
    if products and not position.dims.isdisjoint(rows):
        return _Grouped(position, dim, frozenset(rows), rows, products)
    return None


def _picks(term: Node) -> Iterator[tuple[Node, str]]:
    """The positions that a tensor gives for the reads of a sum's term, and their dimensions."""
    nodes = walk([term], lambda node: () if node.op in (*BARRIERS, "take") else node.args)
    takes = (node for node in nodes if node.op == "take")
    places = (at for take in takes for at in build.positions(take).items())
    for dim, position in dict.fromkeys(places):
        if any(node.op == "input" and node.dims for node in walk([position])):
            yield position, dim


def _by_group(term: Node, position: Node, dim: str) -> Node:
    """Only where it is read at or tested for range, since all that are outside form one group."""
    tests = build.terms("and", build.in_range(position, dim))
    tests += map(build.negation, [*tests])

    def rule(node: Node, args: list[Node]) -> Node:
        if node.op == "take" or node in tests:
            args = [PICK if arg is position else arg for arg in args]
        return build.rebuild(node, args)

    return rewrite([term], rule, within=lambda node: node.op not in (*BARRIERS, "stored"))[term]


def _products(total: Node, over: Collection[str]) -> list[Node]:
    return [n for n in nearest_barriers(total) if n.op == "product" and {*n.over} == {*over}]


def _with_each_product(grouped: _Grouped, change: Callable[[Node], Node]) -> Node:
    changed = {own: change(own) for own in _products(grouped.total, grouped.over)}
    return build.substitute([grouped.total], changed)[0]


def _with_rows_inlined(scatter: Node, features: Set[str]) -> tuple[Node, tuple[str, ...]]:
    """Where a position serves a whole matrix of rows, its sum need not be stored on the way."""
    term, inner = scatter.args[0], nearest_barriers(scatter.args[0])
    if len(inner) != 1 or inner[0].op != "product" or inner[0].dims != term.dims:
        return term, scatter.over
    is_factor = inner[0] in factors(term, scatter.over) and is_linear_in(term, inner[0])
    if (
        not is_factor
        or not features.isdisjoint(inner[0].over)
        or not term.dims.isdisjoint(inner[0].over)
    ):
        return term, scatter.over
    (inlined,) = build.substitute([term], {inner[0]: build.multiply(*inner[0].args)})
    return inlined, (*scatter.over, *inner[0].over)
