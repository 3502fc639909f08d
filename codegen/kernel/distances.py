"""Turns a distance between positions into a float with one addition, as a bias on scores needs.

Converting each 64-bit difference takes three instructions, one of them slow.
"""

from __future__ import annotations

from dataclasses import replace

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.dtypes import INDEX, REAL
from nuvecgen.codegen.graph.margins import Margin, weights_of
from nuvecgen.codegen.graph.node import Node, make
from nuvecgen.codegen.kernel.axes import DEPTH, ROW
from nuvecgen.codegen.kernel.function import Kernel
from nuvecgen.codegen.kernel.tree import Block, Loop, Statement, rewritten

_POSITIONS = ("const", "size", "index", "quotient", "remainder")


def split_distances(kernel: Kernel, statement: Statement) -> Block:
    if not isinstance(statement, Loop) or statement.axis != DEPTH:
        return (statement,)

    def rule(node: Node, args: list[Node]) -> Node:
        node = build.rebuild(node, args)
        if (node.op, node.type) != ("convert", REAL) or node.args[0].type != INDEX:
            return node
        weights = weights_of(node.args[0])
        step = weights.pop(build.index(DEPTH), 0)
        is_plain = all(term.op in _POSITIONS and DEPTH not in term.dims for term in weights)
        if abs(step) != 1 or not is_plain or ROW not in node.dims:
            return node
        origin = Margin(weights, build.TRUE).value(sign=-step)
        distance = make("distance", (origin,), REAL, into=(DEPTH,))
        return distance if step > 0 else build.negative(distance)

    return (replace(statement, body=rewritten(statement.body, rule, kernel.names)),)
