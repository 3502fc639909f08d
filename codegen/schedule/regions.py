"""Finds the part of a graph that can be done a chunk of one dimension at a time, and cuts it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

from nuvecgen.codegen.graph.dtypes import REAL
from nuvecgen.codegen.graph.node import BARRIERS, CYCLES, Node, walk
from nuvecgen.codegen.schedule.cutter import Cutter, read
from nuvecgen.codegen.schedule.names import purposes
from nuvecgen.codegen.schedule.plan import Write


@dataclass(frozen=True)
class Region:
    dim: str
    inside: frozenset[Node]
    """What depends on its sources, and on no other position along the dimension."""
    totals: frozenset[Node]
    """The sums along the dimension that it adds to."""
    needed_whole: frozenset[Node]
    """What is inside, and is read at other positions."""
    exits: tuple[Node, ...] = ()
    """What it stores for later launches, or as results."""
    is_last: bool = False
    """Nothing later needs any more of it."""

    def with_exits(self, pending: Sequence[Write], can_leave: Callable[[Node], bool]) -> Region:
        def leaves(node: Node) -> bool:
            is_own = node in self.inside and node.op != "stored"
            return node in self.totals or (is_own and can_leave(node))

        outside = walk((write.value for write in pending), lambda n: () if leaves(n) else n.args)
        is_last = all(leaves(node) for node in outside if node in self.inside)
        return replace(self, exits=tuple(filter(leaves, outside)), is_last=is_last)


def region_of(pending: Sequence[Write], dim: str, sources: Collection[Node]) -> Region:
    inside, totals, after, needed_whole = set[Node](), set[Node](), set[Node](), set[Node]()
    for node in walk([*(write.value for write in pending), *sources]):
        is_carried = node.op in CYCLES and node.name == dim
        if not after.isdisjoint(node.args) or not totals.isdisjoint(node.args):
            after.add(node)
        elif node in sources or is_carried:
            (inside if node in sources else after).add(node)
        elif inside.isdisjoint(node.args):
            continue
        elif _is_local(node, dim):
            inside.add(node)
        elif _is_sum(node):
            totals.add(node)
        else:
            after.add(node)
            operands = (arg.args[0] if arg.op == "stored" else arg for arg in node.args)
            needed_whole |= inside.intersection(operands)
    return Region(dim, frozenset(inside), frozenset(totals), frozenset(needed_whole))


def _is_local(node: Node, dim: str) -> bool:
    is_along = dim in node.over or (node.op in BARRIERS and dim in (node.name, *node.into))
    return not is_along and node.op not in CYCLES


def _is_sum(node: Node) -> bool:
    return node.op == "product" or (node.op, node.name, node.type) == ("reduce", "sum", REAL)


def store_first(
    cutter: Cutter, region: Region, cut: Callable[[Cutter], None], others: Sequence[Node] = ()
) -> bool:
    """Cuts the barriers that a region reads and does not own. Returns whether there were any."""

    def is_foreign(node: Node) -> bool:
        return node.op in BARRIERS and node not in region.inside and node not in region.totals

    nodes = walk([*region.exits, *others], lambda node: () if is_foreign(node) else node.args)
    foreign = [*filter(is_foreign, nodes)]
    store_all(cutter, foreign, cut)
    return bool(foreign)


def store_all(cutter: Cutter, nodes: Sequence[Node], cut: Callable[[Cutter], None]) -> None:
    stores = [_scratch(cutter, node) for node in nodes]
    cut(replace(cutter, pending=[*stores]))
    cutter.replace({store.value: read(store.buffer, store.value) for store in stores})


def _scratch(cutter: Cutter, node: Node, *, is_added: bool = False) -> Write:
    suffix = "_sum" * (is_added and not cutter.names[node].endswith("_sum"))
    buffer = cutter.buffer(node, cutter.ordered(node.dims), suffix, is_zeroed=is_added)
    return Write(buffer, node, is_added=is_added)


def leave(cutter: Cutter, region: Region) -> tuple[list[Write], dict[Node, Node]]:
    """The writes that take a region's values out of it, and how what is pending reads those."""
    roots = [write.value for write in cutter.pending]
    purpose = purposes(roots, cutter.names)
    for node in region.exits:
        cutter.names.setdefault(node, f"{purpose[node]}_term")
    done = [w for w in cutter.pending if w.value in region.exits and region.dim in w.value.dims]
    cutter.pending = [write for write in cutter.pending if write not in done]
    later = walk((w.value for w in cutter.pending), lambda n: () if n in region.exits else n.args)
    kept = (node for node in later if node in region.exits)
    stores = [_scratch(cutter, node, is_added=region.dim not in node.dims) for node in kept]
    return [*done, *stores], {store.value: read(store.buffer, store.value) for store in stores}
