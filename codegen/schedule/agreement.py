"""Finds the values that must come out the same, to the last bit, wherever they are computed.

A maximum is one of the values that it was taken of, and formulas rely on that: they compare the
two, or subtract one from the other and take the exponential.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.dtypes import REAL
from nuvecgen.codegen.graph.node import BARRIERS, Node, walk

_SELECTS_NOTHING = ("reduce", "sum"), ("reduce", "prod"), ("scatter", ""), ("put", "set")
_NEVER_FUSED = ("add", "subtract", "negative", "abs", "maximum", "minimum", "fmax", "fmin", "take")
_ROUNDED = (*BARRIERS, "round", "convert", "bitcast")


def nearest_barriers(*roots: Node) -> list[Node]:
    """Those that the roots are elementwise functions of."""
    nodes = walk(roots, lambda node: () if node.op in (*BARRIERS, "take") else node.args)
    return [node for node in nodes if node.op in BARRIERS]


def compared(roots: Iterable[Node]) -> set[Node]:
    """The sums that are compared with a selection from themselves. Another kernel would add their
    terms in another order, so they are computed once and stored."""
    found: set[Node] = set()
    for test in walk(roots):
        if test.op not in build.COMPARISONS or test.args[0].type != REAL:
            continue
        for own, other in (test.args, test.args[::-1]):
            if sums := nearest_barriers(own):
                found |= {*sums}.intersection(walk(selected_from(walk([other]))))
    return found


def may_fuse(roots: Iterable[Node]) -> Node:
    """The static condition under which a compiler may fuse products into the sums after them.
    That skips a rounding in some uses of a value, and not in others."""
    operands = selected_from(walk(roots))
    fusable: dict[Node, Node] = {}
    for node in walk(operands):
        if node.type != REAL or node.op in _ROUNDED or not node.args or node.is_host:
            fusable[node] = build.FALSE
        elif node.op == "where" and node.args[0].op == "flag":
            fusable[node] = build.where(node.args[0], *(fusable[side] for side in node.args[1:]))
        elif node.op == "where" or node.op in _NEVER_FUSED:
            fusable[node] = build.any_of(fusable[arg] for arg in node.args)
        else:
            fusable[node] = build.TRUE
    return build.negation(build.any_of(fusable[operand] for operand in operands))


def selected_from(nodes: Sequence[Node]) -> list[Node]:
    """The operands of each maximum, minimum, sort and the like."""
    barriers = (n for n in nodes if n.op in BARRIERS and n.op not in ("product", "recurrence"))
    selections = (n for n in barriers if (n.op, n.name) not in _SELECTS_NOTHING)
    return [arg for node in selections for arg in node.args if arg.type == REAL]
