"""Cuts a graph into launches, one at a time, storing what crosses from one to the next."""

from __future__ import annotations

from nuvecgen.codegen.graph.node import BARRIERS, CYCLES, Node, walk
from nuvecgen.codegen.schedule import finishing
from nuvecgen.codegen.schedule.cut_alone import cut_alone
from nuvecgen.codegen.schedule.cut_choices import costly_choice, cut_each_side
from nuvecgen.codegen.schedule.cut_chunks import cut_chunks
from nuvecgen.codegen.schedule.cut_cycles import cut_cycles
from nuvecgen.codegen.schedule.cut_placed import cut_ahead, cut_placed
from nuvecgen.codegen.schedule.cut_products import cut_products
from nuvecgen.codegen.schedule.cut_puts import cut_with_rows
from nuvecgen.codegen.schedule.cut_rows import cut_fused, cut_padded
from nuvecgen.codegen.schedule.cutter import Cutter
from nuvecgen.codegen.schedule.fusion import best_fusion
from nuvecgen.codegen.schedule.products import is_chunked


def cut(cutter: Cutter) -> None:
    cutter.replace({})
    if condition := costly_choice(cutter.pending):
        cut_each_side(cutter, condition, cut)
    while cutter.pending and not cut_with_rows(cutter):
        nodes = walk(write.value for write in cutter.pending)
        if table := next((node for node in nodes if node.op == "table"), None):
            cut_ahead(cutter, [], [table], cut)
        elif any(node.op == "placed" for node in nodes):
            cut_placed(cutter, cut)
        elif node := _ready_alone(cutter):
            cut_alone(cutter, node)
        elif any(node.op in CYCLES for node in nodes):
            cut_cycles(cutter, cut)
        elif any(map(is_chunked, nodes)):
            cut_chunks(cutter, cut)
        elif not _has_plain_work(cutter) and _has_products(cutter):
            cut_products(cutter, cut)
        elif not cutter.chunks and finishing.needs_padding(cutter.pending, cutter.strip_dims):
            cut_padded(cutter)
        else:
            cut_fused(cutter, best_fusion(cutter.pending, cutter.order))


def _ready_alone(cutter: Cutter) -> Node | None:
    """A scatter, scan or sort whose operands need no other kernel first."""
    blocked: set[Node] = set()
    for node in walk(write.value for write in cutter.pending):
        is_waiting = not blocked.isdisjoint(node.args)
        if node.op in BARRIERS and node.op not in ("reduce", "product", *CYCLES) and not is_waiting:
            return node
        if is_waiting or node.op in BARRIERS:
            blocked.add(node)
    return None


def _has_products(cutter: Cutter) -> bool:
    return any(n.op in ("product", "stored") for n in walk(w.value for w in cutter.pending))


def _has_plain_work(cutter: Cutter) -> bool:
    """Whether a product waits for a reduction that can be done now."""
    nodes = walk(write.value for write in cutter.pending)
    operands = walk(arg for node in nodes if node.op == "product" for arg in node.args)
    return any(
        node.op == "reduce" and not any(part.op in BARRIERS for part in walk(node.args))
        for node in operands
    )
