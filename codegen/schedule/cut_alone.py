"""Takes a scatter, a sort or a scan out of a graph. None can share a launch with another."""

from __future__ import annotations

from dataclasses import replace

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.conditions import needs
from nuvecgen.codegen.graph.node import SCATTERS, Node, walk
from nuvecgen.codegen.host.tile_sizes import TILE_COLUMNS
from nuvecgen.codegen.schedule import scans, sorting
from nuvecgen.codegen.schedule.cut_puts import add_copy
from nuvecgen.codegen.schedule.cutter import Cutter, read, with_values
from nuvecgen.codegen.schedule.plan import Doubling, Frame, Stage, Write


def cut_alone(cutter: Cutter, node: Node) -> None:
    if node.op in SCATTERS:
        _cut_scatter(cutter, node)
        return
    frame = Frame(cutter.ordered(node.dims - {node.name}), (node.name,))
    (_cut_sort if node.op == "argsort" else _cut_scan)(cutter, node, frame)


def _cut_scatter(cutter: Cutter, node: Node) -> None:
    at, updates = build.positions(node), node.args[-len(node.into) - 1]
    done = [w for w in cutter.pending if w.value is node and set(w.own_dims) == node.dims]
    others = walk(write.value for write in cutter.pending if write not in done[:1])
    # Setting needs no wider type, so it can go straight into a result.
    if node.name == "set" and node not in others and not done[0].at:
        buffer = done[0].buffer
        cutter.pending.remove(done[0])
    else:
        is_zeroed = node.op == "scatter" and not cutter.chunks
        buffer = cutter.buffer(node, cutter.ordered(node.dims), is_zeroed=is_zeroed)
    if not buffer.is_zeroed:
        add_copy(cutter, buffer, node)
    dims = cutter.ordered(node.dims.difference(node.into).union(node.over))
    write = Write(buffer, updates, node.name or "add", at, over=cutter.ordered(node.over))
    cutter.add_pointwise("scatter", dims, write)
    cutter.replace({node: read(buffer, node)})


def _cut_sort(cutter: Cutter, node: Node, frame: Frame) -> None:
    dims, width = (*frame.rows, *frame.cols), cutter.count(frame.cols)
    stores = (w for w in cutter.pending if w.value is node and w.buffer in cutter.scratch)
    done = [write for write in stores if write.buffer.dims == dims and not write.over][:1]
    order = done[0].buffer if done else cutter.buffer(node, dims)
    cutter.pending = [write for write in cutter.pending if write not in done]
    when = build.all_of([order.when, sorting.has_runs(width)])
    keys, merged_keys, merged_order = (
        cutter.buffer(node, dims, suffix, when=when, type=type)
        for suffix, type in (
            ("_keys", node.args[0].type),
            ("_merged_keys", node.args[0].type),
            ("_merged", node.type),
        )
    )
    cutter.add(replace(sorting.tiles(node, frame, (keys, order)), when=order.when))
    swapped = ((keys, merged_keys), (order, merged_order))
    runs = Doubling(build.size(cutter.buffer_names.new("run")), TILE_COLUMNS, width, swapped)
    cutter.add(sorting.merges(node, frame, runs, cutter.names))
    cutter.replace({node: read(order, node)})


def _cut_scan(cutter: Cutter, first: Node, frame: Frame) -> None:
    fusion = scans.fuse(first, frame, cutter.pending)
    stores = [*map(cutter.keep, fusion.kept)]
    cutter.pending = [write for write in cutter.pending if write not in fusion.writes]
    stage = Stage("scan", "scan", frame, (*fusion.writes, *stores), tall=cutter.tall(frame))
    pairs = zip(fusion.kept, stores, strict=True)
    cutter.replace({n: read(own.buffer, n) for node, own in pairs for n in (node, own.value)})
    firsts = scans.splittable(stage.writes, frame)
    cut = cutter.add_whole_rows(stage, is_possible=bool(firsts))
    if cut is None:
        return

    is_long, totals = cut.when, {}
    need, stores = needs((write.value, write.when) for write in stage.writes), []
    for node in firsts:
        values, ends = (scans.siblings(node, op) for op in scans.CARRIED)
        used = [own for own in (*values, *ends) if own in need]
        shared = build.all_of(term for term in need[used[0]] if all(term in need[n] for n in used))
        when = build.all_of([is_long, shared])
        for value, end in zip(values, ends, strict=True):
            dims = (*frame.rows, cut.dim)
            buffer = cutter.buffer(used[0], dims, "_pieces", when=when, type=end.type)
            stores.append(Write(buffer, end, needed=shared))
            totals[value] = read(buffer, end)
    cutter.add(replace(stage, role="pieces", writes=tuple(stores), when=is_long, pieces=cut))
    stage = replace(stage, role="join", when=is_long)
    if stage.writes[0].is_per_row(frame):
        joined = scans.over_pieces(totals, cut.dim)
        values = build.substitute([write.value for write in stage.writes], joined, cutter.names)
        writes = tuple(with_values(stage.writes, values))
        cutter.add(replace(stage, frame=Frame(frame.rows, (cut.dim,)), writes=writes))
    else:
        cutter.add(replace(stage, pieces=cut, joins_pieces=True, piece_totals=totals))
