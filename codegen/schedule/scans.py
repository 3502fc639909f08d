"""Finds the work that one scanning kernel can finish."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from nuvecgen.codegen.graph import build, combiner
from nuvecgen.codegen.graph.node import BARRIERS, Names, Node, make, rewrite, walk
from nuvecgen.codegen.schedule.plan import Frame, Write

CARRIED = ("scan", "total")
"""A `total` is the last value of a scan, with the scan's operands."""


@dataclass(frozen=True)
class ScanFusion:
    writes: list[Write]
    """The pending writes that it completes."""
    kept: list[Node]
    """The scans, totals and operands of products that later launches need."""


def siblings(node: Node, op: str) -> list[Node]:
    """The `scan` or the `total` of each value that is joined together with this one."""
    (own, _), dim = node.value, node.name
    along = {"over": (dim,)} if op == "total" else {"into": (dim,)}
    return [
        make(op, node.args, type, name=dim, value=(own, slot), **along)
        for slot, type in enumerate(own.types)
    ]


def without_reads_back(
    roots: Sequence[Node], sizes: dict[Node, Node], names: Names, stored: Collection[str]
) -> list[Node]:
    """The last value of a scan and the one before each are known without storing the scan.
    Those along some dimensions are `stored` in any case."""

    def rule(node: Node, args: list[Node]) -> Node:
        node = build.rebuild(node, args)
        if node.op != "take" or node.args[0].op != "scan" or node.over != (node.args[0].name,):
            return node
        source, position = node.args
        own, slot = source.value[0], int(source.value[1])
        dim, (*values, reverse) = source.name, source.args
        last = build.subtract(build.size(dim), build.integer(1))
        if reverse is build.FALSE and position is build.substitute([last], sizes)[0]:
            return siblings(source, "total")[slot]
        if position is build.step_back(dim, reverse) and dim not in stored:
            both = combiner.scan(combiner.exclusive(own), (*values, *own.identities), dim, reverse)
            return both[len(values) + slot]
        return node

    new = rewrite(roots, rule, names)
    return [new[root] for root in roots]


def fuse(first: Node, frame: Frame, pending: Sequence[Write]) -> ScanFusion:
    """Takes in every scan that runs as `first` does, and the elementwise work around them."""
    ready: set[Node] = set()
    ends: set[Node] = set()
    """What is known only once the whole row has been seen."""
    carried = []
    for node in walk(write.value for write in pending):
        if not ready.issuperset(node.args) or (node.op == "take" and node.args[0].op != "input"):
            continue
        is_late = not ends.isdisjoint(node.args)
        if node.op in BARRIERS:
            is_alike = node.op in CARRIED and node.args[-1] is first.args[-1]
            if not is_alike or is_late or (node.name,) != frame.cols:
                continue
            if node.dims.union(frame.cols) != frame.dims:
                continue
            carried.append(node)
        ready.add(node)
        ends.update([node] if is_late or node.op == "total" else [])

    def fits(write: Write) -> bool:
        own = set(frame.rows) if write.value in ends else frame.dims
        return write.value in ready and set(write.own_dims) == own

    writes = list(filter(fits, pending))
    rest = [write.value for write in pending if write not in writes]
    marked = (node for node in walk(rest) if node.op == "stored" and node in ready - ends)
    whole = (node for node in marked if node.dims == frame.dims)
    # All that need an operand's value read it as it was stored.
    kept = {node.args[0]: node for node in whole if not {*carried}.isdisjoint(walk([node]))}
    kept = dict(zip(carried, carried, strict=True)) | kept
    later = walk(rest, lambda node: () if node in kept else node.args)
    return ScanFusion(writes, [kept[node] for node in later if node in kept])


def splittable(writes: Sequence[Write], frame: Frame) -> list[Node]:
    """One value of each scan, if every piece of a row can be scanned on its own."""
    carried = [node for node in walk(write.value for write in writes) if node.op in CARRIED]
    is_chained = any(node.op in CARRIED for own in carried for node in walk(own.args))
    is_mixed = len({write.is_per_row(frame) for write in writes}) > 1
    firsts = dict.fromkeys(siblings(node, "scan")[0] for node in carried)
    return [] if is_chained or is_mixed else list(firsts)


def over_pieces(piece_totals: Mapping[Node, Node], dim: str) -> dict[Node, Node]:
    """Each total along a row, as one over what its pieces came to."""
    joined = {}
    for value in piece_totals:
        own, slot = value.value
        terms = [piece_totals[sibling] for sibling in siblings(value, "scan")]
        whole = combiner.scan(own, terms, dim, value.args[-1])[0]
        joined[siblings(value, "total")[slot]] = siblings(whole, "total")[slot]
    return joined
