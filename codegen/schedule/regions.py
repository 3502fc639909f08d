"""Finds the part of a graph that can be done a chunk of one dimension at a time, and cuts it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.dtypes import REAL
from nuvecgen.codegen.graph.node import BARRIERS, SCATTERS, Node, walk
from nuvecgen.codegen.graph.program import Chunks
from nuvecgen.codegen.schedule.cutter import Cutter, read, with_values
from nuvecgen.codegen.schedule.names import purposes
from nuvecgen.codegen.schedule.plan import Write


@dataclass(frozen=True)
class Region:
    dim: str
    inside: frozenset[Node]
    """What depends on its sources, and on no other position along the dimension."""
    exits: tuple[Node, ...]
    """Those that are needed outside it, and the sums along the dimension that it adds to."""
    is_last: bool
    """Nothing later needs its sources again."""


def region_of(
    pending: Sequence[Write],
    dim: str,
    sources: Collection[Node],
    large: frozenset[str] | None = None,
) -> Region:
    """No value that has all the `large` dimensions leaves it."""
    roots = [write.value for write in pending]
    inside, totals, after = set[Node](), set[Node](), set[Node]()
    for node in walk(roots):
        if not after.isdisjoint(node.args) or not totals.isdisjoint(node.args):
            after.add(node)
        elif node in sources or not inside.isdisjoint(node.args):
            own = inside if node in sources or _is_local(node, dim) else after
            (totals if dim in node.over and _is_sum(node) else own).add(node)

    def can_leave(node: Node) -> bool:
        is_small = large is None or not large <= node.dims
        return node in totals or (node in inside and is_small and node.op != "stored")

    outside = walk(roots, lambda node: () if can_leave(node) else node.args)
    is_last = not any(node in sources and not can_leave(node) for node in outside)
    return Region(dim, frozenset(inside | totals), tuple(filter(can_leave, outside)), is_last)


def _is_local(node: Node, dim: str) -> bool:
    """A scatter would need its zeros again for each chunk."""
    is_along = dim in node.over or (node.op in BARRIERS and node.name == dim)
    return not is_along and node.op not in SCATTERS


def _is_sum(node: Node) -> bool:
    return node.op == "product" or (node.op, node.name, node.type) == ("reduce", "sum", REAL)


def store_first(cutter: Cutter, region: Region, cut: Callable[[Cutter], None]) -> bool:
    """Cuts the barriers that a region reads and does not own. Returns whether there were any."""

    def is_foreign(node: Node) -> bool:
        return node.op in BARRIERS and node not in region.inside

    nodes = walk(region.exits, lambda node: () if is_foreign(node) else node.args)
    stores = [_scratch(cutter, node) for node in filter(is_foreign, nodes)]
    cut(replace(cutter, pending=[*stores]))
    cutter.replace({store.value: read(store.buffer, store.value) for store in stores})
    return bool(stores)


def _scratch(cutter: Cutter, node: Node, *, is_added: bool = False) -> Write:
    suffix = "_sum" * (is_added and not cutter.names[node].endswith("_sum"))
    buffer = cutter.buffer(node, cutter.ordered(node.dims), suffix, is_zeroed=is_added)
    return Write(buffer, node, is_added=is_added)


def cut_region(
    cutter: Cutter,
    region: Region,
    chunks: Chunks,
    replacements: Mapping[Node, Node],
    cut: Callable[[Cutter], None],
) -> None:
    """Adds the launches of one chunk, in which the sources become `replacements`."""
    writes = leave(cutter, region)
    values = build.substitute([write.value for write in writes], replacements, cutter.names)
    cut(cutter.within(chunks, with_values(writes, values)))


def leave(cutter: Cutter, region: Region) -> list[Write]:
    """The writes that take a region's values out of it. What is still pending reads them."""
    roots = [write.value for write in cutter.pending]
    purpose = purposes(roots, cutter.names)
    for node in region.exits:
        cutter.names.setdefault(node, f"{purpose[node]}_term")
    done = [w for w in cutter.pending if w.value in region.exits and region.dim in w.value.dims]
    cutter.pending = [write for write in cutter.pending if write not in done]
    later = walk((w.value for w in cutter.pending), lambda n: () if n in region.exits else n.args)
    kept = (node for node in later if node in region.exits)
    stores = [_scratch(cutter, node, is_added=region.dim not in node.dims) for node in kept]
    cutter.replace({store.value: read(store.buffer, store.value) for store in stores})
    return [*done, *stores]
