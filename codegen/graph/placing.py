"""Moves values between a tensor's dimensions and others that cover them once, with room to spare.

Rows that are sorted into tiles are such a cover, and so are the chunks of a sequence. The two
nodes are each other's transpose. No spec can spell them.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.dtypes import BOOL
from nuvecgen.codegen.graph.node import Names, Node, make, rewrite


def placed(x: Node, cover: Iterable[str], at: Mapping[str, Node]) -> Node:
    """Each place gets exactly one value. Those whose position is out of range are spare."""
    into = sorted(at)
    return make("placed", (x, *(at[dim] for dim in into)), x.type, over=sorted(cover), into=into)


def picked(x: Node, cover: Iterable[str], at: Mapping[str, Node]) -> Node:
    """`x` along the cover, and zero where that is spare."""
    over = sorted(at)
    return make("picked", (x, *(at[dim] for dim in over)), x.type, over=over, into=sorted(cover))


def shifted(x: Node, dim: str, *, is_earlier: bool) -> Node:
    """A neighbour's value, which is zero at one end."""
    position = build.step_back(dim, build.const(not is_earlier, BOOL))
    return picked(x, [dim], {dim: position})


def transposed(node: Node, cotangent: Node) -> Node:
    if node.over == node.into:
        return shifted(cotangent, node.over[0], is_earlier=node.args[1].op == "add")
    op = "placed" if node.op == "picked" else "picked"
    return make(op, (cotangent, *node.args[1:]), node.type, over=node.into, into=node.over)


def picked_as_takes(roots: Sequence[Node], names: Names) -> list[Node]:
    """Until now the zeros were hidden, so that no pass took them for a mask to reason about."""

    def rule(node: Node, args: list[Node]) -> Node:
        if node.op != "picked":
            return build.rebuild(node, args)
        at = dict(zip(node.over, args[1:], strict=True))
        exists = build.all_of(build.in_range(position, dim) for dim, position in at.items())
        return build.where(exists, build.take(args[0], at), build.zero_like(node))

    new = rewrite(roots, rule, names)
    return [new[root] for root in roots]
