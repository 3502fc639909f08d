"""Has the kernels that work on a cover store their results where those belong."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.dtypes import REAL
from nuvecgen.codegen.graph.node import BARRIERS, CYCLES, Node, walk
from nuvecgen.codegen.schedule.agreement import nearest_barriers
from nuvecgen.codegen.schedule.cutter import Cutter, read
from nuvecgen.codegen.schedule.indexing import at_positions
from nuvecgen.codegen.schedule.names import purposes
from nuvecgen.codegen.schedule.plan import Write
from nuvecgen.codegen.schedule.products import is_chunked, is_inner


def cut_placed(cutter: Cutter, cut: Callable[[Cutter], None]) -> None:
    """Takes the first `placed` values, with the elementwise work after them."""
    local, later = set[Node](), set[Node]()
    nodes = walk(write.value for write in cutter.pending)
    for node in nodes:
        is_after = not local.isdisjoint(node.args)
        if not later.isdisjoint(node.args) or (is_after and node.op in (*BARRIERS, "take")):
            later.add(node)
        elif is_after or node.op == "placed":
            local.add(node)
    firsts = [node for node in nodes if node in local and node.op == "placed"]
    beside = (arg for node in nodes if node in local and node not in firsts for arg in node.args)
    needed = (node for node in beside if node not in local)
    sources = walk(needed, lambda node: () if node.op in BARRIERS else node.args)
    if earlier := [node for node in sources if node.op in BARRIERS and not _is_huge(node)]:
        cut_ahead(cutter, [], earlier, cut)
        return

    def is_done(write: Write) -> bool:
        is_direct = write.buffer.name not in cutter.overwriting
        return write.value not in later and (is_direct or write.value not in local)

    done = [*filter(is_done, cutter.pending)]
    rest = [write.value for write in cutter.pending if write not in done]

    def exits(can_leave: Callable[[Node], bool]) -> list[Node]:
        reached = walk(rest, lambda node: () if node in local and can_leave(node) else node.args)
        return [node for node in reached if node in local and can_leave(node)]

    def cost(stored: Sequence[Node]) -> tuple[int, int]:
        return len({*stored} - {write.value for write in done}), sum(
            node.op != "stored" for node in stored
        )

    shapes = {node.dims for node in firsts}
    early = exits(lambda node: node.op in ("placed", "stored"))
    late = exits(lambda node: node.dims in shapes and (node.type == REAL or node in firsts))
    purpose = purposes(rest, cutter.names)
    for node in late:
        cutter.names.setdefault(node, f"{purpose[node]}_term")
    cut_ahead(cutter, done, min(late, early, key=cost), cut, local)


def cut_ahead(
    cutter: Cutter,
    writes: Sequence[Write],
    nodes: Sequence[Node],
    cut: Callable[[Cutter], None],
    local: Collection[Node] = (),
) -> None:
    """Cuts these writes, and stores these nodes and whatever else the two sides would repeat."""
    ahead = {*walk([*(write.value for write in writes), *nodes])}

    def is_kept(node: Node) -> bool:
        return node in nodes or (node in ahead and node.op in BARRIERS and not _is_huge(node))

    rest = [write for write in cutter.pending if write not in writes]
    reached = walk((write.value for write in rest), lambda n: () if is_kept(n) else n.args)
    stores = {node: cutter.keep(node) for node in reached if is_kept(node)}
    every = (*writes, *(replace(own, needed=own.buffer.when) for own in stores.values()))
    cut(replace(cutter, pending=[_on_cover(w, cutter) if w.value in local else w for w in every]))
    cutter.pending = rest
    cutter.replace({node: read(store.buffer, node) for node, store in stores.items()})


def _is_huge(node: Node) -> bool:
    return is_inner(node) or is_chunked(node) or node.op in CYCLES


def _on_cover(write: Write, cutter: Cutter) -> Write:
    found = [node for node in nearest_barriers(write.value) if node.op == "placed"]
    at = build.positions(found[0])
    alike = {build.take(own, at): own.args[0] for own in found if build.positions(own) == at}
    (value,) = build.substitute([at_positions(write.value, at, cutter.names)], alike, cutter.names)
    return replace(write, value=value, at={**write.at, **at}, over=found[0].over)
