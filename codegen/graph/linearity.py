"""Which operands each op is linear in, over the reals."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from nuvecgen.codegen.graph import build, cycles
from nuvecgen.codegen.graph.node import Node, walk


def linear_operands(node: Node) -> Sequence[int] | None:
    """The positions of the operands in which `node` is jointly linear; None if it is not.

    Where there is a choice, as in a product, it is the operand that depends on a seed.
    """
    match node.op:
        case "seed":
            return ()
        case "add" | "subtract" | "negative" | "stack" | "round":
            return range(len(node.args))
        case "complex" | "real" | "imag" | "conjugate":
            return range(len(node.args))
        case "where":
            return (1, 2)
        case "multiply":
            return (0,) if node.args[0].is_seeded else (1,)
        case "divide" | "take" | "scatter" | "placed" | "picked":
            return (0,)
        case "reduce" if node.name == "sum":
            return (0,)
        case "previous":
            return [at for at, arg in enumerate(node.args) if arg.is_seeded]
        case "recurrence":
            return (1,)
        case "put" if node.name == "set":
            return (0, 1)
    return None


def seeded_part(roots: Sequence[Node]) -> list[Node]:
    """The nodes that depend on a seed, operands first."""
    seeded = [root for root in roots if root.is_seeded]
    return walk(seeded, lambda node: [arg for arg in node.args if arg.is_seeded])


def is_linear(root: Node) -> bool:
    def is_term(node: Node) -> bool:
        return node.is_seeded or build.is_const(node, 0)

    (root,), knots = cycles.untied([root], {})
    roots = [root, *cycles.roots_of(knots)]
    for node in seeded_part(roots):
        linear = linear_operands(node)
        if linear is None or any(
            not is_term(arg) if position in linear else arg.is_seeded
            for position, arg in enumerate(node.args)
        ):
            return False
    return all(map(is_term, roots))


def with_linear_operands(node: Node, operands: Sequence[Node | None]) -> Node | None:
    """`node` with these operands at the positions where it is linear. None stands for zero."""
    linear = linear_operands(node) or ()
    if not any(operands[position] for position in linear):
        return None
    if node.op == "subtract" and operands[0] is None and operands[1]:
        return build.negative(operands[1])
    args = [
        (operands[position] or build.zero_like(arg)) if position in linear else arg
        for position, arg in enumerate(node.args)
    ]
    return build.rebuild(node, args)


def with_seeds(
    results: Sequence[Node | None], seeds: Mapping[Node | None, Node | None]
) -> list[Node | None]:
    """Linear graphs with other values for their seeds. A seed that has none is zero."""
    values = dict(seeds)
    for node in seeded_part([result for result in results if result]):
        if node.op != "seed":
            values[node] = with_linear_operands(node, [values.get(arg) for arg in node.args])
    return [result and values.get(result) for result in results]
