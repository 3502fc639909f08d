"""Finds the matrix products of a program, and marks as inner those that are never stored."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.node import Names, Node, rewrite, walk
from nuvecgen.codegen.graph.products import (
    CHUNKED,
    INNER,
    as_products,
    factors,
    is_linear_in,
    product,
    without_invariants,
)
from nuvecgen.codegen.graph.program import Program, Programs
from nuvecgen.codegen.schedule.agreement import nearest_barriers

Scores = Collection[frozenset[str]]
"""The dimensions of each matrix that is only a step from one product to the next."""


def is_inner(node: Node) -> bool:
    return (node.op, node.name) == ("product", INNER)


def is_chunked(node: Node) -> bool:
    return (node.op, node.name) == ("product", CHUNKED)


def in_chunks(program: Program, shapes: Scores) -> Program:
    """Marks the products of these shapes. A cotangent leaves the sums of them where it can, so
    that the forward pass can take those."""

    def rule(node: Node, args: list[Node]) -> Node:
        node = build.rebuild(node, args)
        if node.op == "product" and node.dims in shapes and not is_inner(node):
            return product(args[0], args[1], node.over, CHUNKED)
        is_statistic = _is_sum(node) and any(map(is_chunked, nearest_barriers(*node.args)))
        return without_invariants(node) if is_statistic and program.mode == "vjp" else node

    return program.rewritten(rule) if shapes else program


def inner_products(*roots: Node) -> list[Node]:
    """Those that the roots are elementwise functions of."""
    return [node for node in nearest_barriers(*roots) if is_inner(node)]


def _is_sum(node: Node) -> bool:
    return (node.op, node.name) == ("reduce", "sum")


def with_products(program: Program, programs: Programs, scores: Scores) -> Program:
    primal = set(walk(result.value for result in programs.forward.results))

    def exchanged(node: Node, args: list[Node]) -> Node:
        return _exchanged(build.rebuild(node, args), primal)

    def found(node: Node, args: list[Node]) -> Node:
        total = build.rebuild(node, args)
        if not _is_sum(total):
            return total
        if products := as_products(total.args[0], total.over):
            own = (
                n for n in nearest_barriers(products) if n.op == "product" and n.over == node.over
            )
            marked = {
                n: product(n.args[0], n.args[1], n.over, INNER) for n in own if n.dims in scores
            }
            return build.substitute([products], marked)[0]
        total = _merged_with_inner_sum(total)
        return _along_one_side(total) if inner_products(*total.args) else total

    return program.rewritten(exchanged).rewritten(found)


def with_plain_products(roots: Sequence[Node], names: Names) -> list[Node]:
    """For graphs that hold no scores, such as the step of a cycle."""

    def found(node: Node, args: list[Node]) -> Node:
        total = build.rebuild(node, args)
        return (as_products(total.args[0], total.over) if _is_sum(total) else None) or total

    new = rewrite(roots, found, names)
    return [new[root] for root in roots]


def _merged_with_inner_sum(total: Node) -> Node:
    """Scores that are summed over the batch alone would have to be stored for the next sum."""
    (term,) = total.args
    for own in filter(_is_sum, factors(term, total.over)):
        inners = inner_products(*own.args)
        is_matrix = inners and all(side & own.dims for side in _sides(inners[0]))
        others = (factor for factor in factors(term, total.over) if factor is not own)
        is_factor = is_linear_in(term, own) and own not in walk(others)
        if is_matrix and is_factor and term.dims.isdisjoint(own.over):
            (inlined,) = build.substitute([term], {own: own.args[0]})
            return build.reduce("sum", inlined, (*total.over, *own.over))
    return total


def _sides(inner: Node) -> tuple[frozenset[str], frozenset[str]]:
    """The dimensions that only the right operand has, and only the left."""
    left, right = (operand.dims for operand in inner.args)
    return right - left, left - right


def _along_one_side(total: Node) -> Node:
    """A kernel sums scores along their rows or their columns. Any further sum comes after it."""
    sides = _sides(inner_products(*total.args)[0])
    first = next((side.intersection(total.over) for side in sides if side & {*total.over}), None)
    if first is None:
        return total
    rows = without_invariants(build.reduce("sum", total.args[0], first))
    return build.reduce("sum", rows, {*total.over} - first)


def _exchanged(total: Node, primal: Collection[Node]) -> Node:
    """`sum(sum(g * v, E) * p, K)` as `sum(g * sum(p * v, K), E)`, if the forward pass has that."""
    if not _is_sum(total) or total in primal or total.args[0].op != "multiply":
        return total
    for inner, weight in (total.args[0].args, total.args[0].args[::-1]):
        if not _is_sum(inner) or inner.args[0].op != "multiply" or weight.dims & {*inner.over}:
            continue
        if inner.dims.isdisjoint(total.over):
            # It is no matrix, so nothing is gained, and two forms of it would not cancel exactly.
            continue
        for g, v in (inner.args[0].args, inner.args[0].args[::-1]):
            terms = (build.multiply(weight, v), build.multiply(v, weight))
            for known in (build.reduce("sum", term, total.over) for term in terms):
                if known in primal and g.dims.isdisjoint(total.over):
                    return build.reduce("sum", build.multiply(g, known), inner.over)
    return total
