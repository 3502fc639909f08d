"""Joins the accesses to a complex number's two parts, so that a tile of them moves in vectors.

It adds three ops to a pointwise kernel's, and the offset of a joined access counts whole pairs:

    load, of type PAIR     reads both parts
    part                   one of them
    pair                   two values that one store writes
"""

from __future__ import annotations

from dataclasses import replace

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.dtypes import REAL, Type
from nuvecgen.codegen.graph.node import PART, Node, make
from nuvecgen.codegen.graph.program import Buffer
from nuvecgen.codegen.kernel.axes import COL
from nuvecgen.codegen.kernel.function import Kernel
from nuvecgen.codegen.kernel.tree import Block, Statement, Store, rewritten, unbranched, under

PAIR = Type("pair", "pair")


def join_pairs(kernel: Kernel) -> Kernel:
    if kernel.stage.family != "pointwise" or kernel.stage.strips:
        return kernel
    names = dict(kernel.names)

    def rule(node: Node, args: list[Node]) -> Node:
        place = _place(kernel.plan.buffers[node.name], args[0]) if node.op == "load" else None
        if place is None:
            return build.rebuild(node, args)
        both = make("load", (place[0], args[1]), PAIR, name=node.name)
        return make("part", (both,), REAL, value=place[1])

    return replace(kernel, body=_joined(rewritten(kernel.body, rule, names)), names=names)


def _joined(body: Block) -> Block:
    statements, parts = unbranched(body), {}
    for store, when in statements:
        if not isinstance(store, Store) or store.combine not in ("", "set"):
            continue
        if place := _place(store.buffer, store.offset):
            parts[store.buffer, store.mask, when, *place] = store
    joined: dict[Statement, Block] = {}
    for (buffer, mask, when, offset, part), real in parts.items():
        if part == 0 and (imag := parts.get((buffer, mask, when, offset, 1))):
            value = make("pair", (real.value, imag.value), PAIR)
            joined |= {real: (replace(real, value=value, offset=offset),), imag: ()}
    return tuple(new for own, when in statements for new in under(when, *joined.get(own, (own,))))


def _place(buffer: Buffer, offset: Node) -> tuple[Node, int] | None:
    """The number of the pair and of its part, if an access takes one part of a tile of pairs."""
    if not buffer.like or PART not in buffer.dims or COL not in offset.dims:
        return None
    is_second = offset.op == "add" and build.is_const(offset.args[1], 1)
    first = offset.args[0] if is_second else offset
    is_doubled = first.op == "multiply" and build.is_const(first.args[1], 2)
    return (first.args[0], int(is_second)) if is_doubled else None
