"""Chooses the integers that a host may compile into a kernel, in place of passing them."""

from __future__ import annotations

from collections.abc import Sequence

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.dtypes import BOOL
from nuvecgen.codegen.graph.function import Param
from nuvecgen.codegen.graph.node import Node, walk
from nuvecgen.codegen.kernel.function import Kernel
from nuvecgen.codegen.schedule.products import is_inner

_PASSED = build.integer(-1)


def worth_fixing(kernel: Kernel, ints: Sequence[Node], params: Sequence[Param]) -> dict[Node, Node]:
    """Each, and its value where that is to be a constant. Every new value costs a compilation, so
    none of them follows the length of a sequence or a batch."""
    static = {own.name for own in params if own.is_static}
    fixed = {own: own for own in ints if own.op == "param" and own.name in static}
    if not fixed and not kernel.stage.contraction:
        return {}
    fixed |= {own: own for own in ints if own.type == BOOL}
    if not kernel.stage.contraction:
        return fixed
    inners = [*filter(is_inner, walk(write.value for write in kernel.stage.writes))]
    heads = [node.over for node in inners] + [*kernel.stage.frame.column_sets] * bool(inners)
    widths = {*map(kernel.plan.count, heads)}
    for own in ints:
        if own.op == "stride" and own.value >= len(kernel.plan.buffers[own.name].dims) - 2:
            fixed[own] = _if_among(own, 1)
        elif own in widths:
            fixed[own] = _if_among(own, 64, 128)
    return fixed


def _if_among(number: Node, *values: int) -> Node:
    is_among = build.any_of(build.apply("equal", number, build.integer(own)) for own in values)
    return build.where(is_among, number, _PASSED)
