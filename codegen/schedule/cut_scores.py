"""Takes out a result that has a value for each score, such as the gradient of a bias or a table.

A program makes one tile of the scores, for each position that is summed over in turn.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.node import BARRIERS, Node, walk
from nuvecgen.codegen.graph.products import product
from nuvecgen.codegen.schedule.agreement import nearest_barriers
from nuvecgen.codegen.schedule.cutter import Cutter, read
from nuvecgen.codegen.schedule.layouts import Layout, blocked
from nuvecgen.codegen.schedule.plan import Stage, Write
from nuvecgen.codegen.schedule.products import is_inner


def cut_scores(cutter: Cutter) -> bool:
    """Returns whether there was such a result."""
    nodes = walk(write.value for write in cutter.pending)
    scatters = (node for node in nodes if node.op == "scatter" and not cutter.chunks)
    if any(_cut_scatter(cutter, node) for node in scatters):
        return True
    for node in nodes:
        if _is_sum(node) and (layout := _layout(cutter, node.args[0], node.over)):
            _cut_sum(cutter, node, layout)
            return True
    for write in cutter.pending:
        layout = _layout(cutter, write.value, ())
        if layout and {*write.own_dims} == write.value.dims:
            cutter.pending.remove(write)
            _add(cutter, layout, [write])
            return True
    return False


def _is_sum(node: Node) -> bool:
    return (node.op, node.name) == ("reduce", "sum")


def _layout(cutter: Cutter, term: Node, laps: Iterable[str]) -> Layout | None:
    """That of a function of scores alone, if the laps leave them rows and columns."""
    inners = nearest_barriers(term)
    if not inners or not all(is_inner(own) and own.dims == term.dims for own in inners):
        return None
    if any(n.op in (*BARRIERS, "stored") for n in walk(a for own in inners for a in own.args)):
        return None
    if any(node.op == "take" and node.args[0] in inners for node in walk([term])):
        return None
    frame, tiles = blocked(inners[0], [*laps], cutter.dimensions)
    sides = {frozenset(frame.rows), frozenset(frame.cols)}
    fits = all({arg.dims & frame.dims for arg in own.args} == sides for own in inners)
    return (frame, tiles) if frame.rows and frame.cols and fits else None


def _cut_sum(cutter: Cutter, total: Node, layout: Layout) -> None:
    def is_done(write: Write) -> bool:
        is_taken = any(n.op == "take" and n.args[0] is total for n in walk([write.value]))
        is_own = {*write.own_dims} == total.dims and not is_taken
        return is_own and nearest_barriers(write.value) == [total]

    writes = [*filter(is_done, cutter.pending)]
    cutter.pending = [write for write in cutter.pending if write not in writes]
    if total in walk(write.value for write in cutter.pending):
        writes.append(Write(cutter.buffer(total, cutter.ordered(total.dims)), total))
        cutter.replace({total: read(writes[-1].buffer, total)})
    _add(cutter, layout, writes)


def _cut_scatter(cutter: Cutter, node: Node) -> bool:
    """Updates that share their place are added up first."""
    at, updates = build.positions(node), node.args[0]
    laps = [dim for dim in node.over if not any(dim in own.dims for own in at.values())]
    total = build.reduce("sum", updates, laps)
    sums = nearest_barriers(total)
    term, over = (sums[0].args[0], sums[0].over) if [*map(_is_sum, sums)] == [True] else (total, ())
    layout, dims = _layout(cutter, term, over), node.dims.difference(at).union(node.over)
    is_placed = not any(own.op in BARRIERS for own in walk(at.values()))
    if not (layout and is_placed and term.dims.difference(over) == dims.difference(laps)):
        return False
    buffer = cutter.buffer(node, cutter.ordered(node.dims), "_sum", is_zeroed=True)
    cutter.names.setdefault(total, f"{cutter.names[node]}_term")
    _add(cutter, layout, [Write(buffer, total, "add", at)])
    cutter.replace({node: read(buffer, node)})
    return True


def _add(cutter: Cutter, layout: Layout, writes: list[Write]) -> None:
    inners = filter(is_inner, walk(write.value for write in writes))
    plain = {own: product(own.args[0], own.args[1], own.over) for own in inners}
    values = build.substitute([write.value for write in writes], plain, cutter.names)
    writes = [replace(write, value=value) for write, value in zip(writes, values, strict=True)]
    cutter.add(Stage("product", "", layout[0], (*writes,), contraction=layout[1]))
