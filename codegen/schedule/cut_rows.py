"""Takes the next launches of elementwise work and reductions out of a graph."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.conditions import needs
from nuvecgen.codegen.graph.dtypes import BOOL, REAL
from nuvecgen.codegen.graph.function import Derived
from nuvecgen.codegen.graph.node import BARRIERS, Node, walk
from nuvecgen.codegen.host.tile_sizes import TILE_COLUMNS
from nuvecgen.codegen.schedule import finishing, pieces, residency
from nuvecgen.codegen.schedule.cutter import Cutter, read, with_values
from nuvecgen.codegen.schedule.fusion import Fusion
from nuvecgen.codegen.schedule.names import purposes, reciprocal_name
from nuvecgen.codegen.schedule.plan import CROSSED, Frame, Stage, Strips, Write
from nuvecgen.codegen.schedule.scores import per_score

# Beyond this many, the results of one kernel share a buffer. Metal binds only 31.
_MOST_SEPARATE = 6


def cut_fused(cutter: Cutter, fusion: Fusion) -> None:
    assert fusion.writes or fusion.reductions, "No frame finishes any of the work."
    frame, writes = fusion.frame, list(fusion.writes)
    if any(own.dim in frame.cols for own in cutter.chunks):
        # A shorter chunk has fewer tiles, and would leave the sums of the others unwritten.
        fusion = replace(fusion, partials=[n for n in fusion.partials if n.dims & {*frame.cols}])
    strips = _strips(cutter, fusion) if fusion.partials else None
    replacements = {}
    for node in fusion.partials:
        assert strips is not None
        spread = (strips.tiles,) if node.dims.isdisjoint(frame.cols) else frame.cols
        buffer = cutter.buffer(node, (strips.dim, *strips.kept, *spread), "_partial")
        kind = "partial" if node.dims.union(node.over) == frame.dims else "row partial"
        writes.append(Write(buffer, node.args[0], kind))
        unfinished = (dim for dim in buffer.dims if dim not in node.dims)
        replacements[node] = build.reduce("sum", read(buffer, node), unfinished)

    cutter.pending = [write for write in cutter.pending if write not in fusion.writes]
    statistics, dims = _statistics(cutter, fusion)
    cut = {*fusion.reductions, *replacements, *statistics}
    later = walk((w.value for w in cutter.pending), lambda node: () if node in cut else node.args)
    kept = [node for node in later if node in fusion.reductions or node in statistics]
    stores, reads = _keep(cutter, kept, dims, cutter.pending, build.TRUE)
    _add_variants(cutter, frame, writes + stores, strips)
    cutter.replace(replacements | reads)


def _statistics(cutter: Cutter, fusion: Fusion) -> tuple[list[Node], tuple[str, ...]]:
    """The values of its rows that later kernels apply to scores, and how to lay those out.

    A kernel that streams them would work each out again in every thread that meets it.
    """
    roots, rows = [write.value for write in cutter.pending], fusion.frame.rows
    scores = per_score(roots) if fusion.reductions else set[Node]()
    operands = (arg for node in walk(roots) if node in scores for arg in node.args)
    ready = [
        node
        for node in dict.fromkeys(operands)
        if (node.dims, node.type) == (frozenset(rows), REAL)
        and all(own in fusion.reductions for own in walk([node]) if own.op in (*BARRIERS, "stored"))
    ]
    if not any(own in fusion.reductions for own in walk(ready)):
        return [], rows
    longest = cutter.dimensions.by_length(rows, scores)[0]
    dims = tuple(sorted(rows, key=longest.__contains__))
    purpose = purposes(roots, cutter.names)
    for node in ready:
        label = reciprocal_name(node, cutter.names) or f"{purpose[node]}_offset"
        cutter.names.setdefault(node, node.name if node.op == "input" else label)
    stays = (name for name, buffer in cutter.inputs.items() if buffer.like or buffer.dims == dims)
    in_place = {*stays, *(buffer.name for buffer in cutter.scratch)}
    return [node for node in ready if node.op != "input" or node.name not in in_place], dims


def cut_padded(cutter: Cutter) -> None:
    frame = Frame((cutter.buffer_names.new("results"),), (cutter.buffer_names.new("terms"),))
    writes, sizes = finishing.pad(cutter.pending, frame, cutter.count, cutter.names)
    cutter.sizes += sizes
    cutter.add(Stage("loop", "finish", frame, tuple(writes), tall=build.TRUE))
    cutter.pending = []


def _keep(
    cutter: Cutter, nodes: list[Node], rows: tuple[str, ...], readers: Sequence[Write], when: Node
) -> tuple[list[Write], dict[Node, Node]]:
    """Writes that store a value per row for a later launch, and how that launch reads each."""
    floats = [node for node in nodes if node.type == REAL]
    packed = floats if len(floats) > _MOST_SEPARATE else []
    need = needs((write.value, write.when) for write in readers)
    writes, reads = [], {}
    for node in nodes:
        if node not in packed:
            suffix = "_copy" if node.op == "input" else ""
            buffer = cutter.buffer(node, rows, suffix, when=build.all_of([when, *need[node]]))
            writes.append(Write(buffer, node))
            reads[node] = read(buffer, node)
    if packed:
        slots = cutter.buffer_names.new("slots")
        cutter.sizes.append(Derived(build.size(slots), build.integer(len(packed))))
        buffer = cutter.buffer(packed[0], (slots, *rows), "_and_others", when=when)
        for slot, node in enumerate(packed):
            writes.append(Write(buffer, node, at={slots: build.integer(slot)}))
            reads[node] = build.take(read(buffer, node), writes[-1].at)
    return writes, reads


def _add_variants(cutter: Cutter, frame: Frame, writes: list[Write], strips: Strips | None) -> None:
    """Adds the launches for narrow rows and for wide ones. A call runs one set."""
    width, fits = cutter.count(frame.cols), build.TRUE
    if len(frame.cols) != 1 or frame.cols[0] not in cutter.narrow:
        fits = build.apply("less_equal", width, residency.widest_row(cutter, frame, writes))
    reduces = bool(_outer_reductions(writes))
    is_finishing = not cutter.strip_dims.isdisjoint(frame.cols)
    tall = build.FALSE if strips else cutter.tall(frame)
    if strips and any(strips.tiles in write.buffer.dims for write in writes):
        padded = build.add(width, build.integer(TILE_COLUMNS - 1))
        tiles = build.apply("floor_divide", padded, build.integer(TILE_COLUMNS))
        tiles = build.where(fits, build.integer(1), tiles) if reduces else tiles
        cutter.sizes.append(Derived(build.size(strips.tiles), tiles))

    if not reduces:
        # Any tensor may come transposed, and then a copy needs tiles that span both ways.
        tall = CROSSED if frame.rows and not strips else build.FALSE
        cutter.add(Stage("pointwise", "", frame, tuple(writes), strips=strips, tall=tall))
    elif not strips and fits is not build.TRUE and not cutter.slight.isdisjoint(frame.dims):
        cutter.add(Stage("loop", "", frame, tuple(writes)))
    elif not strips and is_finishing:
        tall = build.const(tall is build.TRUE, BOOL)
        cutter.add(Stage("loop", "finish", frame, tuple(writes), tall=tall))
    else:
        fits = build.all_of([fits, build.negation(tall)])
        cutter.add(Stage("row", "", frame, tuple(writes), fits, strips))
        if strips and fits is not build.TRUE:
            _add_wide_strips(cutter, frame, writes, strips, build.negation(fits))
        else:
            role, when = "wide" * (tall is not build.TRUE), build.negation(fits)
            _add_loop(cutter, Stage("loop", role, frame, tuple(writes), when, tall=tall))


def _add_loop(cutter: Cutter, stage: Stage) -> None:
    """Adds a launch with a program per row, and two that serve a few long rows instead."""
    cut = cutter.add_whole_rows(stage, is_possible=pieces.can_split(stage.writes, _MOST_SEPARATE))
    if cut is None:
        return
    is_long, frame, cols = cut.when, stage.frame, cutter.count(stage.frame.cols)
    need, stores = needs((write.value, write.when) for write in stage.writes), []

    def stored(total: Node, share: Node) -> Node:
        cutter.names.setdefault(share, f"piece_{cutter.names[total]}")
        when = build.all_of([is_long, *need[total]])
        buffer = cutter.buffer(total, (*frame.rows, cut.dim), "_pieces", when=when)
        stores.append(Write(buffer, share, needed=build.all_of(need[total])))
        return read(buffer, total)

    values = pieces.joined([w.value for w in stage.writes], cut, cols, stored, cutter.names)
    writes = tuple(with_values(stage.writes, values))
    cutter.add(replace(stage, role="pieces", writes=tuple(stores), when=is_long, pieces=cut))
    stage = replace(stage, role="join", writes=writes, when=is_long)
    if all(write.is_per_row(frame) for write in writes):
        cutter.add(replace(stage, frame=Frame(frame.rows, (cut.dim,))))
    else:
        is_apart = pieces.takes_two_passes(need)
        cutter.add(replace(stage, pieces=cut, joins_pieces=True, stands_alone=is_apart))


def _add_wide_strips(
    cutter: Cutter, frame: Frame, writes: list[Write], strips: Strips, when: Node
) -> None:
    """A strip's running sums must stay in registers, so wide rows are cut into tiles. Their
    reductions then need a launch of their own."""
    per_row = [write for write in writes if write.is_per_row(frame)]
    tiled = [write for write in writes if write not in per_row]
    stores, reads = _keep(cutter, _outer_reductions(tiled), frame.rows, tiled, when)
    _add_loop(cutter, Stage("loop", "statistics", frame, (*per_row, *stores), when))
    values = build.substitute([write.value for write in tiled], reads, cutter.names)
    cutter.add(Stage("pointwise", "wide", frame, tuple(with_values(tiled, values)), when, strips))


def _strips(cutter: Cutter, fusion: Fusion) -> Strips:
    rows = fusion.frame.rows
    summed = [dim for dim in rows if all(dim in node.over for node in fusion.partials)]
    frame = Frame(tuple(dim for dim in rows if dim in summed), fusion.frame.cols)
    dim, tiles = cutter.buffer_names.new("strips"), cutter.buffer_names.new("tiles")
    cutter.order = [dim, *cutter.order, tiles]
    cutter.strip_dims.add(dim)
    kept = tuple(dim for dim in rows if dim not in summed)
    strips = Strips(dim, frame, kept, tiles, cutter.chunks)
    cutter.sizes.append(strips)
    return strips


def _outer_reductions(writes: Sequence[Write]) -> list[Node]:
    nodes = walk((write.value for write in writes), lambda n: () if n.op == "reduce" else n.args)
    return [node for node in nodes if node.op == "reduce"]
